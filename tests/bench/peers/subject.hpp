// An allocator under measurement.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

// 1 is the legacy default stream and 2 the calling thread's own.
using Stream = std::uint64_t;
constexpr Stream kLegacyStream = 1;
constexpr Stream kPerThreadStream = 2;

struct Subject {
  virtual ~Subject() = default;
  // A non-blocking stream that lives until the process ends.
  virtual Stream create_stream() = 0;
  // Null when out of memory.
  virtual void* allocate(std::uint64_t size, Stream stream) = 0;
  virtual void free(void* block, std::uint64_t size, Stream stream) = 0;
  // True where the destructor takes live blocks along, and freeing many would take minutes.
  virtual bool may_abandon_blocks() const { return false; }
};

enum class Memory { device, pinned, bounded_device, fixed_size, binning };

// Each program defines this for its own subjects. Null if that subject has no such pool.
std::unique_ptr<Subject> make_subject(const std::string& name, Memory memory, std::uint64_t size);
