// Our pool alone.
#include <cstdio>

#include "subject.hpp"

extern "C" {
void* bench_pool_create(std::uint64_t size, bool pinned);
void* bench_sized_create(bool binning);
std::uint64_t bench_pool_destroy(void* pool);
Stream bench_stream_create();
void* bench_allocate(void* pool, std::uint64_t size, Stream stream);
void bench_free(void* pool, void* block, std::uint64_t size, Stream stream);
}

namespace {
struct Native final : Subject {
  void* pool;
  Memory memory;
  Native(Memory memory, std::uint64_t size) : memory(memory) {
    bool sized = memory == Memory::fixed_size || memory == Memory::binning;
    pool = sized ? bench_sized_create(memory == Memory::binning) : bench_pool_create(size, memory == Memory::pinned);
  }
  ~Native() override {
    auto remaps = bench_pool_destroy(pool);
    if (memory == Memory::device) std::printf("native,speed remaps,%lu,count\n", remaps);
  }
  Stream create_stream() override { return bench_stream_create(); }
  void* allocate(std::uint64_t size, Stream stream) override { return bench_allocate(pool, size, stream); }
  void free(void* block, std::uint64_t size, Stream stream) override { bench_free(pool, block, size, stream); }
};
}  // namespace

std::unique_ptr<Subject> make_subject(const std::string&, Memory memory, std::uint64_t size) {
  return std::make_unique<Native>(memory, size);
}
