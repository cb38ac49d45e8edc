// The C API beside a program that calls the driver itself. It needs a GPU, or the stand-in.
#define _POSIX_C_SOURCE 200809L
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "checks.h"

#define POOL (64 * MIB)
#define PER_THREAD ((void *)2)

// Calls a function of the driver whose arguments are up to four integers or pointers.
#define CU(...) CU_PADDED(__VA_ARGS__, 0, 0, 0, 0)
#define CU_PADDED(name, a, b, c, d, ...) CHECK(find(#name)((size_t)(a), (size_t)(b), (size_t)(c), (size_t)(d)) == 0)

typedef int (*entry_point)(size_t, size_t, size_t, size_t);

static const int32_t first_device = 0;
static void *driver, *primary;
// 0 stands for the device's own resource.
static rmm_rs_pool pool;

static entry_point find(const char *name) { return (entry_point)dlsym(driver, name); }

struct block {
  void *address;
  size_t size;
  int stamp;
};

static struct block allocate(size_t size, int stamp, void *stream) {
  struct block block = {NULL, size, stamp};
  OK(pool ? rmm_rs_pool_allocate(pool, size, stream, &block.address)
          : rmm_rs_allocate(HERE, size, stream, &block.address));
  CU(cuMemsetD8Async, block.address, stamp, size, stream);
  return block;
}

static void release(struct block block, void *stream) {
  OK(pool ? rmm_rs_pool_free(pool, block.address, block.size, stream) : rmm_rs_free_on_stream(block.address, stream));
}

static void verify(struct block block, void *stream) {
  unsigned char *bytes = malloc(block.size);
  CU(cuMemcpyAsync, bytes, block.address, block.size, stream);
  CU(cuStreamSynchronize, stream);
  CHECK(bytes[0] == block.stamp && memcmp(bytes, bytes + 1, block.size - 1) == 0);
  free(bytes);
}

static uint64_t figure(const char *name) {
  uint64_t value = 1;
  OK(pool ? rmm_rs_pool_read_figure(pool, name, &value) : rmm_rs_read_figure(HERE, name, &value));
  return value;
}

static void pause_briefly(void) { nanosleep(&(struct timespec){0, 1000000}, NULL); }

static void await_an_empty_pool(void) {
  for (int waited = 0; figure("poolAllocatedBytes") > 0; waited++) {
    CHECK(waited < 60000);
    pause_briefly();
  }
}

static atomic_int rounds_of_neighbour, neighbour_must_stop;

// Allocates on its own default stream throughout, also while the other thread is capturing.
static void *be_a_neighbour(void *unused) {
  int relaxed = 2;
  CU(cuCtxSetCurrent, primary);
  for (unsigned seed = 1; !neighbour_must_stop; rounds_of_neighbour++) {
    struct block block = allocate(1 + rand_r(&seed) % (seed % 4 ? 8192 : 3 * MIB), 1, PER_THREAD);
    // Its own waits would break the capture otherwise.
    CU(cuThreadExchangeStreamCaptureMode, &relaxed);
    verify(block, PER_THREAD);
    CU(cuThreadExchangeStreamCaptureMode, &relaxed);
    release(block, PER_THREAD);
  }
  return unused;
}

static void replay_among_other_allocations(void *stream, int replays) {
  void *graph = NULL, *executable = NULL, *elsewhere = NULL;
  CU(cuStreamCreate, &elsewhere, 1);
  struct block older = allocate(4096, 2, stream), leaving = allocate(MIB, 2, elsewhere);
  pthread_t neighbour;
  neighbour_must_stop = 0;
  // Only an announced capture is safe from other threads at its very beginning.
  int announces = pool == 0;
  if (announces) {
    CHECK(pthread_create(&neighbour, NULL, be_a_neighbour, NULL) == 0);
    OK(rmm_rs_announce_capture(HERE, stream));
  }

  CU(cuStreamBeginCapture_v2, stream, 0);
  struct block small = allocate(4096, 66, stream), large = allocate(3 * MIB, 66, stream);
  CHECK(announces || pthread_create(&neighbour, NULL, be_a_neighbour, NULL) == 0);
  struct block result = allocate(4096, 0, stream);
  CU(cuMemsetD8Async, older.address, 67, older.size, stream);
  CU(cuMemcpyAsync, result.address, older.address, result.size, stream);
  release(older, stream);
  release(small, stream);
  release(large, stream);
  // A free without a stream needs a fence over the device, which must wait until the capture has ended.
  OK(pool ? rmm_rs_pool_free(pool, leaving.address, MIB, RMM_RS_ANY_STREAM) : rmm_rs_free(leaving.address));
  for (int i = 0; i < 30; i++) {
    release(allocate(3 * MIB - i, 68, stream), stream);
  }
  for (int before = rounds_of_neighbour; rounds_of_neighbour < before + 50;) {
    pause_briefly();
  }
  CU(cuStreamEndCapture, stream, &graph);
  OK(rmm_rs_announce_capture(HERE, NULL));
  CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
  CU(cuGraphDestroy, graph);
  CHECK(figure("poolGraphBytes") == 3 * MIB + 2 * 4096);

  result.stamp = 67;
  for (int replay = 0; replay < replays; replay++) {
    void *on = replay % 2 ? stream : elsewhere;
    struct block others[] = {allocate(4096, 1, stream), allocate(4096, 1, stream), allocate(4096, 1, stream),
                             allocate(replay % 10 ? 256 : 3 * MIB, 1, stream)};
    CU(cuStreamSynchronize, stream);
    CU(cuGraphLaunch, executable, on);
    CU(cuStreamSynchronize, on);
    if (replay == replays / 2) {
      release(result, on);
    } else if (replay < replays / 2) {
      verify(result, on);
      CU(cuMemsetD8Async, result.address, 0, result.size, stream);
    }
    for (size_t i = 0; i < 4; i++) {
      verify(others[i], stream);
      release(others[i], stream);
    }
  }
  neighbour_must_stop = 1;
  CHECK(pthread_join(neighbour, NULL) == 0);
  CU(cuGraphExecDestroy, executable);
  await_an_empty_pool();
  release(allocate(POOL, 0, stream), stream);
  CU(cuStreamDestroy_v2, elsewhere);
}

static void a_graph_keeps_its_memory_on_every_route(void) {
  const uint32_t modes[] = {RMM_RS_MODE_POOL, RMM_RS_MODE_DIRECT, RMM_RS_MODE_MANAGED_POOL, RMM_RS_MODE_ASYNC};
  void *streams[] = {PER_THREAD, NULL};
  CU(cuStreamCreate, &streams[1], 1);
  for (size_t which = 0; which < 2; which++) {
    for (size_t i = 0; i < 4; i++) {
      OK(rmm_rs_reinitialize(modes[i], POOL, POOL, &first_device, 1, NULL));
      replay_among_other_allocations(streams[which], i == 0 ? 1000 : 20);
    }
    for (uint32_t flags = 0; flags <= RMM_RS_POOL_CONTIGUOUS; flags++) {
      OK(rmm_rs_pool_create(HERE, POOL, POOL, flags, &pool));
      replay_among_other_allocations(streams[which], flags == 0 ? 1000 : 20);
      OK(rmm_rs_pool_destroy(pool));
      pool = 0;
    }
  }
}

static void the_threads_own_stream_may_join_an_announced_capture(void) {
  void *stream = NULL, *event = NULL, *graph = NULL;
  OK(rmm_rs_reinitialize(RMM_RS_MODE_POOL, POOL, POOL, &first_device, 1, NULL));
  CU(cuStreamCreate, &stream, 1);
  CU(cuEventCreate, &event, 2);
  struct block older = allocate(MIB, 1, stream);
  OK(rmm_rs_announce_capture(HERE, stream));
  CU(cuStreamBeginCapture_v2, stream, 0);
  OK(rmm_rs_free(older.address));
  CU(cuEventRecord, event, stream);
  CU(cuStreamWaitEvent, PER_THREAD, event, 0);
  release(allocate(256, 1, PER_THREAD), PER_THREAD);
  CU(cuEventRecord, event, PER_THREAD);
  CU(cuStreamWaitEvent, stream, event, 0);
  CU(cuStreamEndCapture, stream, &graph);
  OK(rmm_rs_announce_capture(HERE, NULL));
  CU(cuStreamDestroy_v2, stream);
  CHECK(figure("poolGraphBytes") == MIB + 256);
  CU(cuGraphDestroy, graph);
  await_an_empty_pool();
}

static void a_broken_capture_loses_no_memory(void) {
  OK(rmm_rs_reinitialize(RMM_RS_MODE_POOL, POOL, POOL, &first_device, 1, NULL));
  CU(cuStreamBeginCapture_v2, PER_THREAD, 0);
  struct block before = allocate(MIB, 1, PER_THREAD);
  FAILS(RMM_RS_UNSUPPORTED, "graph is being captured", rmm_rs_trim(HERE, 0, NULL));
  CHECK(find("cuCtxSynchronize")(0, 0, 0, 0) != 0);
  void *after = NULL;
  OK(rmm_rs_allocate(HERE, MIB, PER_THREAD, &after));
  OK(rmm_rs_free(after));
  release(before, PER_THREAD);
  CHECK(find("cuStreamEndCapture")((size_t)PER_THREAD, (size_t)&(void *){NULL}, 0, 0) != 0);
  await_an_empty_pool();
  release(allocate(POOL, 0, PER_THREAD), PER_THREAD);
}

static void an_allocation_of_the_driver_goes_back_to_it(void) {
  char *block = NULL;
  CU(cuMemAlloc_v2, &block, 1000);
  FAILS(RMM_RS_INVALID_ARGUMENT, "another allocator", rmm_rs_free_to_owner(block, 256, NULL));
  FAILS(RMM_RS_INVALID_ARGUMENT, "another allocator", rmm_rs_free_to_owner(block + 256, 744, NULL));
  OK(rmm_rs_free_to_owner(block, 1024, NULL));
  FAILS(RMM_RS_INVALID_ARGUMENT, "freed already", rmm_rs_free_to_owner(block, 1024, NULL));
  CHECK(find("cuMemFree_v2")((size_t)block, 0, 0, 0) != 0);
}

int main(void) {
  OK(rmm_rs_initialize(0));
  driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  CHECK(driver != NULL);
  CU(cuDevicePrimaryCtxRetain, &primary, 0);
  CU(cuCtxSetCurrent, primary);
  a_graph_keeps_its_memory_on_every_route();
  the_threads_own_stream_may_join_an_announced_capture();
  a_broken_capture_loses_no_memory();
  an_allocation_of_the_driver_goes_back_to_it();
  puts("C API beside the driver: passed");
  return 0;
}
