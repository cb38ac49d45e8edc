// The natives of Seam and PinnedSeam, and those that go in place of ai.rapids.cudf.Rmm's. Java makes every decision.

#include <dlfcn.h>
#include <jni.h>
#include <rmm_rs.h>

#include <exception>
#include <new>
#include <string>
#include <type_traits>

#include "resource.hpp"

namespace {

// The global references also keep this library loaded for as long as cuDF may call it.
jclass seam, pinned_seam;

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
  void* original = nullptr;
  jmethodID hook = nullptr;
};

enum native {
  release_cuda, release_pool, release_arena, release_async, new_cuda, new_pool, new_arena, new_async, new_limiter,
  made_current, release_pinned, share_pinned, allocate_pinned, free_pinned, new_pinned, all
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

jlong make_plain_memory(JNIEnv* env, jclass rmm) {
  jlong const handle = call_original<jlong>(new_cuda, env, rmm);
  if (!env->ExceptionCheck()) { env->CallStaticVoidMethod(seam, bindings[new_cuda].hook, handle); }
  return handle;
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
  {"newCudaMemoryResource", "()J", address(make_plain_memory), "notePlainMemory", "(J)V"},
  {"newPoolMemoryResource", "(JJJ)J", address(make<new_pool, jlong, jlong, jlong>), "newPool", "(JJJ)J"},
  {"newArenaMemoryResource", "(JJZ)J", address(make<new_arena, jlong, jlong, jboolean>), "newArena", "(JJZ)J"},
  {"newCudaAsyncMemoryResource", "(JJZ)J", address(make<new_async, jlong, jlong, jboolean>), "newAsync", "(JJZ)J"},
  {"newLimitingResourceAdaptor", "(JJJ)J", address(make<new_limiter, jlong, jlong, jlong>), "newLimiter", "(JJJ)J"},
  {"initDefaultCudaDevice", "()V", address(init_device), "noteCurrent", "()V"},
  {"releasePinnedPoolMemoryResource", "(J)V", address(on_pinned_pool<release_pinned, void>), "release", "(J)V"},
  {"setCudfPinnedPoolMemoryResource", "(J)J", address(on_pinned_pool<share_pinned, jlong>), "serveReadersFrom", "(J)J"},
  {"allocFromPinnedPool", "(JJ)J", address(on_pinned_pool<allocate_pinned, jlong, jlong>), "allocate", "(JJ)J"},
  {"freeFromPinnedPool", "(JJJ)V", address(on_pinned_pool<free_pinned, void, jlong, jlong>), "free", "(JJJ)V"},
  {"newPinnedPoolMemoryResource", "(JJ)J", address(make<new_pinned, jlong, jlong>), "newPool", "(JJ)J"},
};

// Changes nothing in cuDF. False, with a Java error pending, if cuDF is not as the table expects.
bool look_up(JNIEnv* env, jclass rmm) {
  // The file is deleted once it is loaded, so only its soname finds it.
  void* const cudf = dlopen("libcudf.so", RTLD_LAZY | RTLD_NOLOAD);
  for (binding& each : bindings) {
    std::string const symbol = std::string{"Java_ai_rapids_cudf_Rmm_"} + each.name;
    each.original = cudf != nullptr ? dlsym(cudf, symbol.c_str()) : nullptr;
    if (each.original == nullptr) {
      raise(env, "java/lang/UnsatisfiedLinkError", ("libcudf.so has no " + symbol).c_str());
      return false;
    }
    if (env->GetStaticMethodID(rmm, each.name, each.signature) == nullptr) { return false; }
    each.hook = env->GetStaticMethodID(owner(&each - bindings), each.hook_name, each.hook_signature);
    if (each.hook == nullptr) { return false; }
  }
  return true;
}

}  // namespace

extern "C" {

JNIEXPORT void JNICALL Java_rmmrs_cudf_Seam_rebind(JNIEnv* env, jclass hooks, jclass rmm, jclass pinned_hooks) try {
  seam = static_cast<jclass>(env->NewGlobalRef(hooks));
  pinned_seam = static_cast<jclass>(env->NewGlobalRef(pinned_hooks));
  if (seam == nullptr || pinned_seam == nullptr) { throw std::bad_alloc{}; }
  if (!look_up(env, rmm)) { return; }
  for (binding const& each : bindings) {
    JNINativeMethod const method{const_cast<char*>(each.name), const_cast<char*>(each.signature), each.replacement};
    if (env->RegisterNatives(rmm, &method, 1) != JNI_OK) { return; }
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
