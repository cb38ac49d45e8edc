// What the seam needs from a librmm interface. Each shell is built with one of its two implementations.
#pragma once

#include <rmm_rs.h>

#include <cstddef>
#include <functional>
#include <string>

namespace rmm_rs::cudf {

// cuDF's own natives, for the handles of two resources that need no GPU. Each throws if cuDF does.
struct samples {
  std::function<void*()> plain_memory;
  std::function<void*(void* child, std::size_t limit)> limiter;
};

// Throws std::runtime_error unless cuDF's resources are what this shell was built for. It comes before all the rest.
void verify(samples const& cudf);

// Throws rmm::out_of_memory, for which alone cuDF runs its handlers, or else an error that is final.
[[noreturn]] void throw_as_librmm(std::string const& explanation, bool is_out_of_memory);

// Returns what cuDF takes for a resource's handle, and which from then on owns the pool.
void* wrap(rmm_rs_pool pool, bool per_thread_default_stream);

// Undoes `wrap`. The pool's memory stays until its last block has been freed.
void release(void* handle) noexcept;

// Makes our pinned memory that of cuDF's C++ code. This one function serves both interfaces.
void serve_readers(bool per_thread_default_stream);

}  // namespace rmm_rs::cudf
