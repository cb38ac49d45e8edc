// ai.rapids.cudf.NativeClient: a JNI library that links against the C API.
#include <dlfcn.h>
#include <jni.h>
#include <rmm_rs.h>

#include <stdexcept>
#include <string>
#include <thread>

#define EXPORT(type, name) extern "C" JNIEXPORT type Java_ai_rapids_cudf_NativeClient_##name

namespace {
void* pointer(jlong value) { return reinterpret_cast<void*>(value); }

void raise(JNIEnv* env, std::string const& message) {
  env->ThrowNew(env->FindClass("java/lang/IllegalStateException"), message.c_str());
}

// Throws "<status>: <message>" in Java if the call fails.
template <typename Call>
void run(JNIEnv* env, bool on_new_thread, Call call) {
  std::string failure;
  auto attempt = [&] {
    if (rmm_rs_status status = call()) { failure = std::to_string(status) + ": " + rmm_rs_last_error(); }
  };
  on_new_thread ? std::thread{attempt}.join() : attempt();
  if (!failure.empty()) { raise(env, failure); }
}

struct FreedAtExit {
  void* block = nullptr;
  void* workers_block = nullptr;
  ~FreedAtExit() {
    if (block != nullptr) {
      rmm_rs_free(block);
      std::thread{rmm_rs_free, workers_block}.join();
    }
  }
} freed_at_exit;
}  // namespace

EXPORT(jlong, allocate)(JNIEnv* env, jclass, jlong size, jlong stream, jboolean on_new_thread) {
  void* block = nullptr;
  run(env, on_new_thread, [&] { return rmm_rs_allocate(RMM_RS_CURRENT_DEVICE, size, pointer(stream), &block); });
  return reinterpret_cast<jlong>(block);
}

// Calls any function of the driver that takes integers and pointers, as another CUDA library in the JVM would.
EXPORT(jint, driver)(JNIEnv* env, jclass, jstring name, jlong a, jlong b, jlong c, jlong d) {
  char const* text = env->GetStringUTFChars(name, nullptr);
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), text);
  env->ReleaseStringUTFChars(name, text);
  return function == nullptr ? -1 : reinterpret_cast<int (*)(jlong, jlong, jlong, jlong)>(function)(a, b, c, d);
}

EXPORT(void, free)(JNIEnv* env, jclass, jlong block, jboolean on_new_thread) {
  run(env, on_new_thread, [&] { return rmm_rs_free(pointer(block)); });
}

EXPORT(void, freeOnStream)(JNIEnv* env, jclass, jlong block, jlong stream) {
  run(env, false, [&] { return rmm_rs_free_on_stream(pointer(block), pointer(stream)); });
}

EXPORT(void, throwAndFree)(JNIEnv* env, jclass, jlong block) {
  raise(env, "the client's own failure");
  rmm_rs_free(pointer(block));
}

EXPORT(void, freeAtExit)(JNIEnv*, jclass, jlong block, jlong workers_block) {
  freed_at_exit.block = pointer(block);
  freed_at_exit.workers_block = pointer(workers_block);
}

EXPORT(void, allocateInBackground)(JNIEnv*, jclass, jlong size) {
  std::thread{[size] {
    void* block = nullptr;
    rmm_rs_allocate(RMM_RS_CURRENT_DEVICE, size, nullptr, &block);
  }}.detach();
}

EXPORT(jlong, counter)(JNIEnv* env, jclass, jint which) {
  uint64_t value = 0;
  run(env, false, [&] { return rmm_rs_read_counter(RMM_RS_CURRENT_DEVICE, which, &value); });
  return static_cast<jlong>(value);
}

EXPORT(void, shutdown)(JNIEnv* env, jclass) { run(env, false, rmm_rs_shutdown); }

EXPORT(jlong, addressOfAllocate)(JNIEnv*, jclass) { return reinterpret_cast<jlong>(&rmm_rs_allocate); }

// As PyTorch calls it.
EXPORT(jlong, torchAllocate)(JNIEnv* env, jclass, jlong size, jlong stream) {
  try {
    return reinterpret_cast<jlong>(rmm_rs_torch_allocate(size, 0, pointer(stream)));
  } catch (std::runtime_error const& error) {
    raise(env, error.what());
    return 0;
  }
}

EXPORT(void, torchRecordStreamAndFree)(JNIEnv*, jclass, jlong block, jlong stream) {
  rmm_rs_torch_record_stream(pointer(block), pointer(stream));
  rmm_rs_torch_free(pointer(block), 0, 0, nullptr);
}
