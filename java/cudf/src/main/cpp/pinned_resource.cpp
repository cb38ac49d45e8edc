// Our pinned memory, as the resource of cuDF's readers and its other C++ code.

#include <cuda_runtime_api.h>

#include <cuda/memory_resource>
#include <rmm/resource_ref.hpp>
#include <stdexcept>

#include "pool.hpp"
#include "resource.hpp"

// In libcudf.so, whose own headers the build does not fetch. It is weak, so that a cuDF without it keeps the rest.
namespace cudf {
[[gnu::weak]] rmm::host_device_async_resource_ref set_pinned_memory_resource(rmm::host_device_async_resource_ref);
}

namespace rmm_rs::cudf {
namespace {

// It has the methods of both of CCCL's interfaces, which were renamed for 25.10. Every block is aligned to 256 bytes.
class pinned_resource {
 public:
  explicit pinned_resource(bool per_thread_default_stream) : streams_{per_thread_default_stream} {}

  void* allocate_sync(std::size_t bytes, std::size_t = 0) {
    void* block = nullptr;
    throw_on_failure(rmm_rs_pinned_allocate(bytes, &block));
    return block;
  }

  void deallocate(cuda::stream_ref stream, void* block, std::size_t bytes, std::size_t = 0) noexcept {
    if (block == nullptr) { return; }
    report("free a pinned block", rmm_rs_pinned_free(block, bytes, streams_.resolve(stream.get())));
  }

  void* allocate(cuda::stream_ref, std::size_t bytes, std::size_t = 0) { return allocate_sync(bytes); }

  void deallocate_sync(void* block, std::size_t bytes, std::size_t = 0) noexcept {
    deallocate(cudaStream_t{}, block, bytes);
  }

  void* allocate(std::size_t bytes, std::size_t) { return allocate_sync(bytes); }

  void deallocate(void* block, std::size_t bytes, std::size_t) noexcept { deallocate_sync(block, bytes); }

  void* allocate_async(std::size_t bytes, std::size_t, cuda::stream_ref) { return allocate_sync(bytes); }

  void deallocate_async(void* block, std::size_t bytes, std::size_t, cuda::stream_ref stream) noexcept {
    deallocate(stream, block, bytes);
  }

  bool operator==(pinned_resource const&) const noexcept { return true; }

  [[maybe_unused]] friend void get_property(pinned_resource const&, cuda::mr::device_accessible) noexcept {}
  [[maybe_unused]] friend void get_property(pinned_resource const&, cuda::mr::host_accessible) noexcept {}

 private:
  default_stream streams_;
};

}  // namespace

// cuDF keeps only a reference, and each of its vectors a copy of that, so the resource is never destroyed.
void serve_readers(bool per_thread_default_stream) {
  if (&::cudf::set_pinned_memory_resource == nullptr) {
    throw std::runtime_error{"libcudf.so has no cudf::set_pinned_memory_resource of the expected type"};
  }
  static auto* const resource = new pinned_resource{per_thread_default_stream};
  ::cudf::set_pinned_memory_resource(rmm::host_device_async_resource_ref{*resource});
}

}  // namespace rmm_rs::cudf
