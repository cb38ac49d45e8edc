// Up to cuDF 26.04, a handle points to an rmm::mr::device_memory_resource.

#if __has_include(<rmm/mr/device_memory_resource.hpp>)
#include <rmm/mr/device_memory_resource.hpp>
#else
#include <rmm/mr/device/device_memory_resource.hpp>
#endif

#include <rmm/error.hpp>

#include "pool.hpp"
#include "resource.hpp"

namespace rmm_rs::cudf {
namespace {

using rmm::mr::device_memory_resource;

class resource final : public device_memory_resource {
 public:
  explicit resource(pool memory) : memory_{memory} {}

  void destroy_pool() const noexcept { memory_.destroy(); }

 private:
  void* do_allocate(std::size_t bytes, rmm::cuda_stream_view stream) override {
    return memory_.allocate(bytes, stream.value());
  }

  void do_deallocate(void* block, std::size_t bytes, rmm::cuda_stream_view stream) noexcept override {
    memory_.deallocate(block, bytes, stream.value());
  }

  pool memory_;
};

}  // namespace

// Each series has its own shell, which was loaded only because cuDF has all of its symbols.
void verify(samples const&) {}

void throw_as_librmm(std::string const& explanation, bool is_out_of_memory) {
  if (is_out_of_memory) { throw rmm::out_of_memory{explanation}; }
  throw rmm::bad_alloc{explanation};
}

void* wrap(rmm_rs_pool handle, bool per_thread_default_stream) {
  return static_cast<device_memory_resource*>(new resource{pool{handle, per_thread_default_stream}});
}

// The object's three words are never deleted: a block that outlives the pool is still freed through them.
void release(void* handle) noexcept {
  static_cast<resource*>(static_cast<device_memory_resource*>(handle))->destroy_pool();
}

}  // namespace rmm_rs::cudf
