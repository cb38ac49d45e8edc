// An independent pool that fails as librmm's resources do.
#pragma once

#include <cuda_runtime_api.h>
#include <rmm_rs.h>

#include <cstddef>
#include <cstdio>
#include <rmm/error.hpp>
#include <string>

namespace rmm_rs::cudf {

class pool {
 public:
  pool(rmm_rs_pool handle, bool per_thread_default_stream)
    : handle_{handle}, default_stream_{per_thread_default_stream ? cudaStreamPerThread : cudaStreamLegacy} {}

  // cuDF runs its handlers for rmm::out_of_memory, and for nothing else.
  void* allocate(std::size_t bytes, void* stream) const {
    void* block = nullptr;
    rmm_rs_status const status = rmm_rs_pool_allocate(handle_, bytes, resolve(stream), &block);
    if (status == RMM_RS_OUT_OF_MEMORY) { throw rmm::out_of_memory{explanation()}; }
    if (status != RMM_RS_OK) { throw rmm::bad_alloc{explanation()}; }
    return block;
  }

  // cuDF frees a buffer to whichever resource is current, even if another one allocated it.
  void deallocate(void* block, std::size_t bytes, void* stream) const noexcept {
    if (block == nullptr) { return; }
    rmm_rs_status const status = rmm_rs_pool_free(handle_, block, bytes, resolve(stream));
    bool const is_unchanged = status == RMM_RS_INVALID_ARGUMENT || status == RMM_RS_WRONG_STATE;
    report("free a block", is_unchanged ? rmm_rs_free_to_owner(block, bytes, resolve(stream)) : status);
  }

  void destroy() const noexcept { report("release a pool", rmm_rs_pool_destroy(handle_)); }

 private:
  // What 0 means was fixed when cuDF was compiled, whatever this process has been set to.
  void* resolve(void* stream) const noexcept { return stream != nullptr ? stream : default_stream_; }

  static std::string explanation() { return std::string{"rmm-rs: "} + rmm_rs_last_error(); }

  // These run in destructors, which have nobody to tell.
  static void report(char const* action, rmm_rs_status status) noexcept {
    if (status != RMM_RS_OK) { std::fprintf(stderr, "rmm-rs: could not %s: %s\n", action, rmm_rs_last_error()); }
  }

  rmm_rs_pool handle_;
  void* default_stream_;
};

}  // namespace rmm_rs::cudf
