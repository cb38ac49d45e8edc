// From cuDF 26.06, a handle points to a cuda::mr::any_resource, of which the layers above keep copies.
// This file names nothing of librmm's, whose symbols change with each series.

#include <cuda/memory_resource>
#include <memory>

#include "pool.hpp"
#include "resource.hpp"

namespace rmm_rs::cudf {
namespace {

using any_resource = cuda::mr::any_resource<cuda::mr::device_accessible>;

struct owned_pool : pool {
  using pool::pool;
  owned_pool(owned_pool const&) = delete;
  ~owned_pool() { destroy(); }
};

// Every block is aligned to 256 bytes, and like the pools that this replaces it reads no alignment.
class resource {
 public:
  explicit resource(std::shared_ptr<owned_pool const> memory) : memory_{std::move(memory)} {}

  void* allocate(cuda::stream_ref stream, std::size_t bytes, std::size_t) {
    return memory_->allocate(bytes, stream.get());
  }

  void deallocate(cuda::stream_ref stream, void* block, std::size_t bytes, std::size_t) noexcept {
    memory_->deallocate(block, bytes, stream.get());
  }

  void* allocate_sync(std::size_t bytes, std::size_t) { return memory_->allocate(bytes, RMM_RS_ANY_STREAM); }

  void deallocate_sync(void* block, std::size_t bytes, std::size_t) noexcept {
    memory_->deallocate(block, bytes, RMM_RS_ANY_STREAM);
  }

  bool operator==(resource const&) const noexcept = default;

  [[maybe_unused]] friend void get_property(resource const&, cuda::mr::device_accessible) noexcept {}

 private:
  std::shared_ptr<owned_pool const> memory_;
};

}  // namespace

void* wrap(rmm_rs_pool handle, bool per_thread_default_stream) {
  return new any_resource{resource{std::make_shared<owned_pool>(handle, per_thread_default_stream)}};
}

void release(void* handle) noexcept { delete static_cast<any_resource*>(handle); }

}  // namespace rmm_rs::cudf
