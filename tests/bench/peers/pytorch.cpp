// PyTorch's caching allocator. It has no pool size, so it takes part in the speed workloads only.
#include <c10/cuda/CUDACachingAllocator.h>

#include "cuda_subject.hpp"

namespace {
namespace caching = c10::cuda::CUDACachingAllocator;

struct PyTorch final : CudaSubject {
  PyTorch() {
    check(cudaFree(nullptr));
    caching::init(1);
  }
  ~PyTorch() override { caching::emptyCache(); }
  void* allocate(std::uint64_t size, Stream stream) override { return caching::raw_alloc_with_stream(size, raw(stream)); }
  void free(void* block, std::uint64_t, Stream) override { caching::raw_delete(block); }
};
}  // namespace

std::unique_ptr<Subject> make_subject(const std::string&, Memory memory, std::uint64_t) {
  return memory == Memory::device ? std::make_unique<PyTorch>() : nullptr;
}
