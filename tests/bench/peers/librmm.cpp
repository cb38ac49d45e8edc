// librmm's pool, arena and async resources, with no adaptor on top; and cudaHostAlloc.
#include <rmm/error.hpp>
#include <rmm/mr/arena_memory_resource.hpp>
#include <rmm/mr/binning_memory_resource.hpp>
#include <rmm/mr/cuda_async_memory_resource.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/fixed_size_memory_resource.hpp>
#include <rmm/mr/pinned_host_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

#include "cuda_subject.hpp"

namespace {
template <typename Resource>
struct Librmm final : CudaSubject {
  Resource resource;
  template <typename... Arguments>
  explicit Librmm(Arguments&&... arguments) : resource(std::forward<Arguments>(arguments)...) {}
  void* allocate(std::uint64_t size, Stream stream) override {
    try {
      return resource.allocate(cuda::stream_ref{raw(stream)}, size, 256);
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  }
  void free(void* block, std::uint64_t size, Stream stream) override {
    resource.deallocate(cuda::stream_ref{raw(stream)}, block, size, 256);
  }
  bool may_abandon_blocks() const override { return !std::is_same_v<Resource, rmm::mr::cuda_async_memory_resource>; }
};
}  // namespace

std::unique_ptr<Subject> make_subject(const std::string& name, Memory memory, std::uint64_t size) {
  using namespace rmm::mr;
  check(cudaFree(nullptr));
  if (name == "librmm pool") {
    if (memory == Memory::fixed_size) return std::make_unique<Librmm<fixed_size_memory_resource>>(cuda_memory_resource{}, 4 << 20, 128);
    if (memory == Memory::binning) return std::make_unique<Librmm<binning_memory_resource>>(cuda_memory_resource{}, 8, 22);
    // A pinned pool is one cudaHostAlloc of its size.
    if (memory == Memory::pinned) return std::make_unique<Librmm<pool_memory_resource>>(pinned_host_memory_resource{}, size, size);
    return std::make_unique<Librmm<pool_memory_resource>>(cuda_memory_resource{}, size, size);
  }
  if (name == "librmm arena" && (memory == Memory::device || memory == Memory::bounded_device)) {
    return std::make_unique<Librmm<arena_memory_resource>>(cuda_memory_resource{}, size);
  }
  if (name == "librmm async" && memory == Memory::device) {
    return std::make_unique<Librmm<cuda_async_memory_resource>>(size, size);
  }
  return nullptr;
}
