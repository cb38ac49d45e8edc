// Makes rmm-rs a memory resource of librmm 26.10:
//
//   rmm::mr::set_current_device_resource(rmm_rs::memory_resource{});
#pragma once

#include <rmm_rs.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cuda/memory_resource>
#include <rmm/error.hpp>
#include <string>

namespace rmm_rs {

// Holds no memory itself, so copies are cheap and may free each other's blocks.
class memory_resource final {
 public:
  static constexpr std::size_t block_alignment = 256;

  // For code that links against librmm_rs.so.
  explicit memory_resource(std::int32_t device = RMM_RS_CURRENT_DEVICE)
    : allocate_{&rmm_rs_allocate}, free_{&rmm_rs_free_on_stream}, last_error_{&rmm_rs_last_error}, device_{device} {}

  // For code that does not. Java's RmmNative.getFunctionAddress gives the addresses of rmm_rs_allocate,
  // rmm_rs_free_on_stream and rmm_rs_last_error.
  memory_resource(std::intptr_t allocate, std::intptr_t free_on_stream, std::intptr_t last_error,
                  std::int32_t device = RMM_RS_CURRENT_DEVICE)
    : allocate_{reinterpret_cast<decltype(allocate_)>(allocate)},
      free_{reinterpret_cast<decltype(free_)>(free_on_stream)},
      last_error_{reinterpret_cast<decltype(last_error_)>(last_error)},
      device_{device} {
    if (allocate == 0 || free_on_stream == 0 || last_error == 0) {
      throw rmm::invalid_argument{"rmm-rs: a function address is 0"};
    }
  }

  // Throws rmm::out_of_memory once the handlers have given up, and rmm::bad_alloc for any other failure.
  [[nodiscard]] void* allocate(cuda::stream_ref stream, std::size_t bytes, std::size_t alignment = block_alignment) {
    return take(handle_of(stream), bytes, alignment);
  }

  void deallocate(cuda::stream_ref stream, void* block, std::size_t, std::size_t = block_alignment) noexcept {
    give_back(handle_of(stream), block);
  }

  [[nodiscard]] void* allocate_sync(std::size_t bytes, std::size_t alignment = block_alignment) {
    return take(RMM_RS_ANY_STREAM, bytes, alignment);
  }

  void deallocate_sync(void* block, std::size_t, std::size_t = block_alignment) noexcept {
    give_back(RMM_RS_ANY_STREAM, block);
  }

  bool operator==(memory_resource const& other) const noexcept { return free_ == other.free_; }
  bool operator!=(memory_resource const& other) const noexcept { return !(*this == other); }

  friend void get_property(memory_resource const&, cuda::mr::device_accessible) noexcept {}

 private:
  // In code compiled for per-thread streams, 0 is the thread's own whatever the process's default is.
  static void* handle_of(cuda::stream_ref stream) noexcept {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    return stream.get() != nullptr ? stream.get() : cudaStreamPerThread;
#else
    return stream.get();
#endif
  }

  void* take(void* stream, std::size_t bytes, std::size_t alignment) const {
    if (alignment == 0 || block_alignment % alignment != 0) {
      throw rmm::bad_alloc{"rmm-rs aligns to 256 bytes, which does not give " + std::to_string(alignment)};
    }
    void* block = nullptr;
    rmm_rs_status const status = allocate_(device_, bytes, stream, &block);
    if (status == RMM_RS_OUT_OF_MEMORY) { throw rmm::out_of_memory{last_error_()}; }
    if (status != RMM_RS_OK) { throw rmm::bad_alloc{last_error_()}; }
    return block;
  }

  void give_back(void* stream, void* block) const noexcept {
    if (block != nullptr && free_(block, stream) != RMM_RS_OK) {
      std::fprintf(stderr, "rmm-rs: freeing %p failed: %s\n", block, last_error_());
    }
  }

  decltype(&rmm_rs_allocate) allocate_;
  decltype(&rmm_rs_free_on_stream) free_;
  decltype(&rmm_rs_last_error) last_error_;
  std::int32_t device_;
};

static_assert(cuda::mr::resource_with<memory_resource, cuda::mr::device_accessible>);

}  // namespace rmm_rs
