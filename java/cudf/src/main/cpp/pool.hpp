// An independent pool that fails as librmm's resources do.
#pragma once

#include <cuda_runtime_api.h>
#include <rmm_rs.h>

#include <cstddef>
#include <cstdio>
#include <string>

#include "resource.hpp"

namespace rmm_rs::cudf {

inline void throw_on_failure(rmm_rs_status status) {
  if (status == RMM_RS_OK) { return; }
  throw_as_librmm(std::string{"rmm-rs: "} + rmm_rs_last_error(), status == RMM_RS_OUT_OF_MEMORY);
}

// For destructors, which have nobody to tell.
inline void report(char const* action, rmm_rs_status status) noexcept {
  if (status != RMM_RS_OK) { std::fprintf(stderr, "rmm-rs: could not %s: %s\n", action, rmm_rs_last_error()); }
}

// What stream 0 means was fixed when cuDF was compiled, whatever this process has been set to.
struct default_stream {
  bool is_per_thread;

  void* resolve(void* stream) const noexcept {
    return stream != nullptr ? stream : is_per_thread ? cudaStreamPerThread : cudaStreamLegacy;
  }
};

class pool {
 public:
  pool(rmm_rs_pool handle, bool per_thread_default_stream) : handle_{handle}, streams_{per_thread_default_stream} {}

  void* allocate(std::size_t bytes, void* stream) const {
    void* block = nullptr;
    throw_on_failure(rmm_rs_pool_allocate(handle_, bytes, streams_.resolve(stream), &block));
    return block;
  }

  // cuDF frees a buffer to whichever resource is current, even if another one allocated it.
  void deallocate(void* block, std::size_t bytes, void* stream) const noexcept {
    if (block == nullptr) { return; }
    rmm_rs_status const status = rmm_rs_pool_free(handle_, block, bytes, streams_.resolve(stream));
    bool const is_unchanged = status == RMM_RS_INVALID_ARGUMENT || status == RMM_RS_WRONG_STATE;
    report("free a block", is_unchanged ? rmm_rs_free_to_owner(block, bytes, streams_.resolve(stream)) : status);
  }

  void destroy() const noexcept { report("release a pool", rmm_rs_pool_destroy(handle_)); }

 private:
  rmm_rs_pool handle_;
  default_stream streams_;
};

}  // namespace rmm_rs::cudf
