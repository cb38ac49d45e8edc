// The natives of AllocatorClock: a timing resource between cuDF's tracker and whatever that is given to wrap.

#include <dlfcn.h>
#include <jni.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <exception>
#include <rmm/mr/device/device_memory_resource.hpp>

namespace {

using rmm::mr::device_memory_resource;

std::atomic<jlong> calls, total_nanos, longest_nanos, refusals, pool_refusals, refusal_nanos;

// Counts in its destructor, so that a refused request is timed too.
class stopwatch {
 public:
  ~stopwatch() {
    jlong nanos = std::chrono::nanoseconds(std::chrono::steady_clock::now() - start_).count();
    calls += 1;
    total_nanos += nanos;
    if (std::uncaught_exceptions() > unwinding_) refusals += 1, refusal_nanos += nanos;
    jlong longest = longest_nanos;
    while (nanos > longest && !longest_nanos.compare_exchange_weak(longest, nanos)) {
    }
  }

 private:
  int unwinding_ = std::uncaught_exceptions();
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

class timed_resource final : public device_memory_resource {
 public:
  explicit timed_resource(device_memory_resource* child) : child_(child) {}

 private:
  void* do_allocate(std::size_t bytes, rmm::cuda_stream_view stream) override {
    stopwatch running;
    try {
      return child_->allocate(bytes, stream);
    } catch (const std::bad_alloc& refusal) {
      // These are the words of cuDF's limiter.
      if (!std::strstr(refusal.what(), "Exceeded memory limit")) pool_refusals += 1;
      throw;
    }
  }

  void do_deallocate(void* pointer, std::size_t bytes, rmm::cuda_stream_view stream) override {
    stopwatch running;
    child_->deallocate(pointer, bytes, stream);
  }

  device_memory_resource* child_;
};

jlong (*new_tracker)(JNIEnv*, jclass, jlong, jlong);

// The resource is never deleted: an executor makes one tracker.
jlong new_timed_tracker(JNIEnv* env, jclass rmm, jlong child, jlong alignment) {
  device_memory_resource* timed = new timed_resource(reinterpret_cast<device_memory_resource*>(child));
  return new_tracker(env, rmm, reinterpret_cast<jlong>(timed), alignment);
}

}  // namespace

extern "C" {

JNIEXPORT jboolean JNICALL Java_rmmrs_bench_AllocatorClock_rebind(JNIEnv* env, jclass, jclass rmm) {
  // The file is deleted once it is loaded, so only its soname finds it.
  void* cudf = dlopen("libcudf.so", RTLD_LAZY | RTLD_NOLOAD);
  void* original = cudf ? dlsym(cudf, "Java_ai_rapids_cudf_Rmm_newTrackingResourceAdaptor") : nullptr;
  new_tracker = reinterpret_cast<decltype(new_tracker)>(original);
  char name[] = "newTrackingResourceAdaptor", signature[] = "(JJ)J";
  JNINativeMethod method{name, signature, reinterpret_cast<void*>(new_timed_tracker)};
  return original && env->RegisterNatives(rmm, &method, 1) == JNI_OK;
}

JNIEXPORT jlong JNICALL Java_rmmrs_bench_AllocatorClock_takeCalls(JNIEnv*, jclass) { return calls.exchange(0); }

JNIEXPORT jlong JNICALL Java_rmmrs_bench_AllocatorClock_takeNanos(JNIEnv*, jclass) { return total_nanos.exchange(0); }

JNIEXPORT jlong JNICALL Java_rmmrs_bench_AllocatorClock_takeLongestNanos(JNIEnv*, jclass) {
  return longest_nanos.exchange(0);
}

JNIEXPORT jlong JNICALL Java_rmmrs_bench_AllocatorClock_takeRefusals(JNIEnv*, jclass) { return refusals.exchange(0); }

JNIEXPORT jlong JNICALL Java_rmmrs_bench_AllocatorClock_takePoolRefusals(JNIEnv*, jclass) {
  return pool_refusals.exchange(0);
}

JNIEXPORT jlong JNICALL Java_rmmrs_bench_AllocatorClock_takeRefusalNanos(JNIEnv*, jclass) {
  return refusal_nanos.exchange(0);
}
}
