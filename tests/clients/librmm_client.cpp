// ai.rapids.cudf.LibrmmTest: librmm code that gets our functions from Java. Under nvcc it runs Thrust.
#include <jni.h>

#include <rmm/mr/per_device_resource.hpp>
#include <rmm_rs/memory_resource.hpp>
#include <string>
#include <thread>

#ifdef __CUDACC__
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include <rmm/cuda_stream.hpp>
#include <rmm/device_uvector.hpp>
#include <rmm/exec_policy.hpp>
#endif

namespace {
#ifdef __CUDACC__
// Sorting takes scratch space from the resource too.
bool use(rmm_rs::memory_resource resource, std::size_t bytes) {
  rmm::mr::set_current_device_resource(resource);
  rmm::cuda_stream stream;
  auto const count = static_cast<std::int64_t>(bytes / sizeof(std::int64_t));
  rmm::device_uvector<std::int64_t> values(count, stream);
  thrust::sequence(rmm::exec_policy(stream), values.begin(), values.end(), count, std::int64_t{-1});
  thrust::sort(rmm::exec_policy(stream), values.begin(), values.end());
  auto const sum = thrust::reduce(rmm::exec_policy(stream), values.begin(), values.end());
  return sum == count * (count + 1) / 2 && values.front_element(stream) == 1 && values.back_element(stream) == count;
}
#else
// Names the device, since asking for the current one needs a driver.
bool use(rmm_rs::memory_resource resource, std::size_t bytes) {
  rmm::mr::set_per_device_resource(rmm::cuda_device_id{0}, resource);
  auto current = rmm::mr::get_per_device_resource_ref(rmm::cuda_device_id{0});
  cuda::stream_ref const stream{cudaStreamPerThread};
  void* ordered = current.allocate(stream, bytes, 256);
  void* synchronous = current.allocate_sync(bytes, 8);
  current.deallocate_sync(synchronous, bytes, 8);
  current.deallocate(stream, ordered, bytes, 256);
  current.deallocate(stream, current.allocate(stream, 0, 256), 0, 256);
  try {
    current.deallocate(stream, current.allocate(stream, 1, 512), 1, 512);
    return false;
  } catch (rmm::bad_alloc const&) {
    return ordered != nullptr && synchronous != nullptr && ordered != synchronous;
  }
}
#endif
}  // namespace

extern "C" JNIEXPORT jstring Java_ai_rapids_cudf_LibrmmTest_useOnNativeThread(
  JNIEnv* env, jclass, jlong allocate, jlong free_on_stream, jlong last_error, jlong bytes) {
  std::string outcome;
  std::thread{[&] {
    try {
      outcome = use({allocate, free_on_stream, last_error}, bytes) ? "right" : "wrong";
    } catch (rmm::out_of_memory const& error) {
      outcome = std::string{"rmm::out_of_memory: "} + error.what();
    } catch (std::exception const& error) {
      outcome = error.what();
    }
  }}.join();
  return env->NewStringUTF(outcome.c_str());
}
