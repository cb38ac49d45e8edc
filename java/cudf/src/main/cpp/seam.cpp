// The natives of Seam, PinnedSeam and RapidsRetries, and those that go in place of NVIDIA's. Java makes every decision.

#include <dlfcn.h>
#include <jni.h>
#include <rmm_rs.h>

#include <exception>
#include <new>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "resource.hpp"

namespace {

// The global references also keep this library loaded for as long as cuDF may call it.
jclass seam, pinned_seam, rapids_retries;

void raise(JNIEnv* env, char const* type, char const* message) noexcept {
  if (jclass const found = env->FindClass(type)) { env->ThrowNew(found, message); }
}

// One native of Rmm, with cuDF's own implementation, and the method of Seam that is asked first.
struct binding {
  char const* name;
  char const* signature;
  void* replacement;
  char const* hook_name;
  char const* hook_signature;
  // Only some series have it.
  bool is_optional = false;
  void* original = nullptr;
  jmethodID hook = nullptr;
};

enum native {
  release_cuda, release_pool, release_arena, release_async, release_limiter, release_handler, new_cuda, new_pool,
  new_arena, new_async, new_async_with_pool, new_limiter, new_handler, made_current, release_pinned, share_pinned,
  allocate_pinned, free_pinned, new_pinned, new_parallel_pinned, all
};

extern binding bindings[all];

jclass owner(int which) { return which < release_pinned ? seam : pinned_seam; }

template <class Result, class... Arguments>
Result call_original(native which, JNIEnv* env, jclass rmm, Arguments... arguments) {
  return reinterpret_cast<Result (*)(JNIEnv*, jclass, Arguments...)>(bindings[which].original)(env, rmm, arguments...);
}

// A hook that answers 0 leaves the resource to cuDF.
template <native which, class... Arguments>
jlong make(JNIEnv* env, jclass rmm, Arguments... arguments) {
  jlong const ours = env->CallStaticLongMethod(owner(which), bindings[which].hook, arguments...);
  return env->ExceptionCheck() || ours != 0 ? ours : call_original<jlong>(which, env, rmm, arguments...);
}

// Later series take the kind of handle that the driver's pool exports, and also return that pool. Ours has none.
jlongArray make_async_with_pool(JNIEnv* env, jclass rmm, jlong size, jlong threshold, jint exported) {
  jlong const ours = env->CallStaticLongMethod(seam, bindings[new_async_with_pool].hook, size, threshold, exported != 0);
  if (env->ExceptionCheck()) { return nullptr; }
  if (ours == 0) { return call_original<jlongArray>(new_async_with_pool, env, rmm, size, threshold, exported); }
  jlongArray const handles = env->NewLongArray(2);
  if (handles != nullptr) { env->SetLongArrayRegion(handles, 0, 1, &ours); }
  return handles;
}

// Ours pins in the background, with threads of its own.
jlong make_parallel_pinned(JNIEnv* env, jclass rmm, jlong size, jint threads) {
  jlong const ours = env->CallStaticLongMethod(pinned_seam, bindings[new_parallel_pinned].hook, size, size);
  return env->ExceptionCheck() || ours != 0 ? ours : call_original<jlong>(new_parallel_pinned, env, rmm, size, threads);
}

jlong make_plain_memory(JNIEnv* env, jclass rmm) {
  jlong const handle = call_original<jlong>(new_cuda, env, rmm);
  if (!env->ExceptionCheck()) { env->CallStaticVoidMethod(seam, bindings[new_cuda].hook, handle); }
  return handle;
}

jlong make_limiter(JNIEnv* env, jclass rmm, jlong child, jlong limit, jlong alignment) {
  limit = env->CallStaticLongMethod(seam, bindings[new_limiter].hook, child, limit);
  return env->ExceptionCheck() ? 0 : call_original<jlong>(new_limiter, env, rmm, child, limit, alignment);
}

jlong make_handler(JNIEnv* env, jclass rmm, jlong child, jlong tracker, jobject handler, jobject rising,
                   jobject falling, jboolean debug) {
  handler = env->CallStaticObjectMethod(seam, bindings[new_handler].hook, handler);
  if (env->ExceptionCheck()) { return 0; }
  jlong const handle = call_original<jlong>(new_handler, env, rmm, child, tracker, handler, rising, falling, debug);
  if (!env->ExceptionCheck()) { env->CallStaticVoidMethod(seam, bindings[release_handler].hook, handle, handler); }
  return handle;
}

// Java declares a result that cuDF's own does not have.
jlong forget_handler(JNIEnv* env, jclass rmm, jlong handle, jboolean debug) {
  env->CallStaticVoidMethod(seam, bindings[release_handler].hook, handle, jobject{});
  if (!env->ExceptionCheck()) { call_original<void>(release_handler, env, rmm, handle, debug); }
  return 0;
}

// Rmm calls this native once it has a new current resource.
void init_device(JNIEnv* env, jclass rmm) {
  call_original<void>(made_current, env, rmm);
  if (!env->ExceptionCheck()) { env->CallStaticVoidMethod(seam, bindings[made_current].hook); }
}

template <native which>
void release(JNIEnv* env, jclass rmm, jlong handle) {
  jlong const pool = env->CallStaticLongMethod(seam, bindings[which].hook, handle);
  if (env->ExceptionCheck()) { return; }
  if (pool == 0) { return call_original<void>(which, env, rmm, handle); }
  // A block that survives then keeps only its own chunks, so that the next pool has room. A failure keeps them all.
  rmm_rs_pool_trim(pool, 0, nullptr);
  rmm_rs::cudf::release(reinterpret_cast<void*>(handle));
}

// A pinned pool from before the rebinding stays cuDF's. Its handle is an address, and ours are higher than any.
template <native which, class Result, class... Arguments>
Result on_pinned_pool(JNIEnv* env, jclass rmm, jlong pool, Arguments... arguments) {
  if (pool < jlong{1} << 61) { return call_original<Result>(which, env, rmm, pool, arguments...); }
  if constexpr (std::is_void_v<Result>) {
    env->CallStaticVoidMethod(pinned_seam, bindings[which].hook, pool, arguments...);
  } else {
    return env->CallStaticLongMethod(pinned_seam, bindings[which].hook, pool, arguments...);
  }
}

template <class Function>
void* address(Function* function) {
  return reinterpret_cast<void*>(function);
}

// Releases come first, so that cuDF's own can never be given a handle of ours.
binding bindings[all] = {
  {"releaseCudaMemoryResource", "(J)V", address(release<release_cuda>), "forget", "(J)J"},
  {"releasePoolMemoryResource", "(J)V", address(release<release_pool>), "forget", "(J)J"},
  {"releaseArenaMemoryResource", "(J)V", address(release<release_arena>), "forget", "(J)J"},
  {"releaseCudaAsyncMemoryResource", "(J)V", address(release<release_async>), "forget", "(J)J"},
  {"releaseLimitingResourceAdaptor", "(J)V", address(release<release_limiter>), "forget", "(J)J"},
  {"releaseEventHandlerResourceAdaptor", "(JZ)J", address(forget_handler), "noteHandler",
   "(JLai/rapids/cudf/RmmEventHandler;)V"},
  {"newCudaMemoryResource", "()J", address(make_plain_memory), "notePlainMemory", "(J)V"},
  {"newPoolMemoryResource", "(JJJ)J", address(make<new_pool, jlong, jlong, jlong>), "newPool", "(JJJ)J"},
  {"newArenaMemoryResource", "(JJZ)J", address(make<new_arena, jlong, jlong, jboolean>), "newArena", "(JJZ)J"},
  {"newCudaAsyncMemoryResource", "(JJZ)J", address(make<new_async, jlong, jlong, jboolean>), "newAsync", "(JJZ)J",
   true},
  {"newCudaAsyncMemoryResource", "(JJI)[J", address(make_async_with_pool), "newAsync", "(JJZ)J", true},
  {"newLimitingResourceAdaptor", "(JJJ)J", address(make_limiter), "limitFor", "(JJ)J"},
  {"newEventHandlerResourceAdaptor", "(JJLai/rapids/cudf/RmmEventHandler;[J[JZ)J", address(make_handler), "handlerFor",
   "(Lai/rapids/cudf/RmmEventHandler;)Lai/rapids/cudf/RmmEventHandler;"},
  {"initDefaultCudaDevice", "()V", address(init_device), "noteCurrent", "()V"},
  {"releasePinnedPoolMemoryResource", "(J)V", address(on_pinned_pool<release_pinned, void>), "release", "(J)V"},
  {"setCudfPinnedPoolMemoryResource", "(J)J", address(on_pinned_pool<share_pinned, jlong>), "serveReadersFrom", "(J)J"},
  {"allocFromPinnedPool", "(JJ)J", address(on_pinned_pool<allocate_pinned, jlong, jlong>), "allocate", "(JJ)J"},
  {"freeFromPinnedPool", "(JJJ)V", address(on_pinned_pool<free_pinned, void, jlong, jlong>), "free", "(JJJ)V"},
  {"newPinnedPoolMemoryResource", "(JJ)J", address(make<new_pinned, jlong, jlong>), "newPool", "(JJ)J"},
  {"newParallelPinnedPoolMemoryResource", "(JI)J", address(make_parallel_pinned), "newPool", "(JJ)J", true},
};

void block_until_ready(JNIEnv* env, jclass adaptor, jlong handle);

// A native of spark-rapids' SparkResourceAdaptor.
binding blocking = {
  "blockThreadUntilReady", "(J)V", address(block_until_ready), "takesPlaceOf", "(Ljava/lang/Throwable;)Z"};

// A thread that has rolled back learns here that it must split its work, or fail.
void block_until_ready(JNIEnv* env, jclass adaptor, jlong handle) {
  reinterpret_cast<void (*)(JNIEnv*, jclass, jlong)>(blocking.original)(env, adaptor, handle);
  if (jthrowable const thrown = env->ExceptionOccurred()) {
    env->ExceptionClear();
    bool const is_answered = env->CallStaticBooleanMethod(rapids_retries, blocking.hook, thrown);
    if (!env->ExceptionCheck() && !is_answered) { env->Throw(thrown); }
  }
}

// Changes nothing in cuDF. False, with a Java error pending, if cuDF is not as the binding expects.
bool look_up(JNIEnv* env, binding& each, jclass nvidias, char const* prefix, jclass hooks) {
  if (env->GetStaticMethodID(nvidias, each.name, each.signature) == nullptr) {
    if (each.is_optional) { env->ExceptionClear(); }
    return each.is_optional;
  }
  // The file is deleted once it is loaded, so only its soname finds it.
  void* const cudf = dlopen("libcudf.so", RTLD_LAZY | RTLD_NOLOAD);
  std::string const symbol = std::string{prefix} + each.name;
  each.original = cudf != nullptr ? dlsym(cudf, symbol.c_str()) : nullptr;
  if (each.original == nullptr) {
    raise(env, "java/lang/UnsatisfiedLinkError", ("libcudf.so has no " + symbol).c_str());
    return false;
  }
  each.hook = env->GetStaticMethodID(hooks, each.hook_name, each.hook_signature);
  return each.hook != nullptr;
}

// Throws std::exception, perhaps with a Java error pending, if cuDF is not as the shell expects.
void verify(JNIEnv* env, jclass rmm) {
  if (bindings[new_async].original == nullptr && bindings[new_async_with_pool].original == nullptr) {
    throw std::runtime_error{"its newCudaAsyncMemoryResource has an unknown signature"};
  }
  std::vector<std::pair<native, jlong>> made;
  auto const keep = [&](native releaser, jlong handle) {
    if (env->ExceptionCheck()) { throw std::runtime_error{"it could not make a resource"}; }
    made.emplace_back(releaser, handle);
    return reinterpret_cast<void*>(handle);
  };
  auto const plain_memory = [&] { return keep(release_cuda, call_original<jlong>(new_cuda, env, rmm)); };
  auto const limiter = [&](void* child, jlong limit) {
    auto const wrapped = reinterpret_cast<jlong>(child);
    return keep(release_limiter, call_original<jlong>(new_limiter, env, rmm, wrapped, limit, jlong{256}));
  };
  rmm_rs::cudf::verify({plain_memory, limiter});
  for (auto const& [releaser, handle] : made) { call_original<void>(releaser, env, rmm, handle); }
}

bool replace(JNIEnv* env, binding const& each, jclass nvidias) {
  if (each.original == nullptr) { return true; }
  JNINativeMethod const method{const_cast<char*>(each.name), const_cast<char*>(each.signature), each.replacement};
  return env->RegisterNatives(nvidias, &method, 1) == JNI_OK;
}

}  // namespace

extern "C" {

JNIEXPORT void JNICALL Java_rmmrs_cudf_Seam_rebind(JNIEnv* env, jclass hooks, jclass rmm, jclass pinned_hooks) try {
  seam = static_cast<jclass>(env->NewGlobalRef(hooks));
  pinned_seam = static_cast<jclass>(env->NewGlobalRef(pinned_hooks));
  if (seam == nullptr || pinned_seam == nullptr) { throw std::bad_alloc{}; }
  for (binding& each : bindings) {
    if (!look_up(env, each, rmm, "Java_ai_rapids_cudf_Rmm_", owner(&each - bindings))) { return; }
  }
  verify(env, rmm);
  for (binding const& each : bindings) {
    if (env->ExceptionCheck() || !replace(env, each, rmm)) { return; }
  }
} catch (std::exception const& difference) {
  if (!env->ExceptionCheck()) { raise(env, "java/lang/IncompatibleClassChangeError", difference.what()); }
}

JNIEXPORT void JNICALL Java_rmmrs_cudf_RapidsRetries_rebind(JNIEnv* env, jclass hooks, jclass adaptor) try {
  rapids_retries = static_cast<jclass>(env->NewGlobalRef(hooks));
  if (rapids_retries == nullptr) { throw std::bad_alloc{}; }
  if (look_up(env, blocking, adaptor, "Java_com_nvidia_spark_rapids_jni_SparkResourceAdaptor_", hooks)) {
    replace(env, blocking, adaptor);
  }
} catch (std::bad_alloc const&) {
  raise(env, "java/lang/OutOfMemoryError", "rmm-rs: the host has no memory left");
}

JNIEXPORT jlong JNICALL Java_rmmrs_cudf_Seam_wrap(JNIEnv* env, jclass, jlong pool, jboolean per_thread) try {
  return reinterpret_cast<jlong>(rmm_rs::cudf::wrap(pool, per_thread));
} catch (std::bad_alloc const&) {
  rmm_rs_pool_destroy(pool);
  raise(env, "java/lang/OutOfMemoryError", "rmm-rs: the host has no memory left");
  return 0;
}

JNIEXPORT void JNICALL Java_rmmrs_cudf_PinnedSeam_serveReaders(JNIEnv* env, jclass, jboolean per_thread) try {
  rmm_rs::cudf::serve_readers(per_thread);
} catch (std::exception const& failure) {
  raise(env, "java/lang/IllegalStateException", failure.what());
}
}
