// What the seam needs from a librmm interface. Each cuDF series is built with one of its two implementations.
#pragma once

#include <rmm_rs.h>

namespace rmm_rs::cudf {

// Returns what cuDF takes for a resource's handle, and which from then on owns the pool.
void* wrap(rmm_rs_pool pool, bool per_thread_default_stream);

// Undoes `wrap`. The pool's memory stays until its last block has been freed.
void release(void* handle) noexcept;

// Makes our pinned memory that of cuDF's C++ code. This one function serves both interfaces.
void serve_readers(bool per_thread_default_stream);

}  // namespace rmm_rs::cudf
