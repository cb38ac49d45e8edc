// Our pool as a native client has it: through the C API, under the tracker, and freeing by pointer.
#include <rmm_rs.h>

#include <cstdlib>
#include <string_view>

#include "cuda_subject.hpp"

namespace {
void require(rmm_rs_status status) {
  if (status != RMM_RS_OK) throw std::runtime_error(rmm_rs_last_error());
}

struct CApi final : CudaSubject {
  explicit CApi(std::uint64_t size) {
    const std::int32_t device = 0;
    require(rmm_rs_reinitialize(RMM_RS_MODE_POOL, size, size, &device, 1, nullptr));
  }
  ~CApi() override { rmm_rs_shutdown(); }
  // A dry run has no CUDA to make streams with.
  Stream create_stream() override {
    const char* backend = std::getenv("RMM_RS_BACKEND");
    return backend && std::string_view(backend) == "host" ? kPerThreadStream : CudaSubject::create_stream();
  }
  void* allocate(std::uint64_t size, Stream stream) override {
    void* block;
    if (auto status = rmm_rs_allocate(0, size, raw(stream), &block); status != RMM_RS_OUT_OF_MEMORY) require(status);
    return block;
  }
  void free(void* block, std::uint64_t, Stream stream) override { require(rmm_rs_free_on_stream(block, raw(stream))); }
};
}  // namespace

std::unique_ptr<Subject> make_subject(const std::string&, Memory memory, std::uint64_t size) {
  return memory == Memory::device || memory == Memory::bounded_device ? std::make_unique<CApi>(size) : nullptr;
}
