// Replaces the natives through which NVIDIA's jars ask for a GPU. The rest of them then runs on the host backend.

#include <dlfcn.h>
#include <jni.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

template <jint value>
jint answer(JNIEnv*, jclass) {
  return value;
}

jobject one_gibibyte(JNIEnv* env, jclass) {
  jclass const info = env->FindClass("ai/rapids/cudf/CudaMemInfo");
  return env->NewObject(info, env->GetMethodID(info, "<init>", "(JJ)V"), jlong{1} << 30, jlong{1} << 30);
}

// In place of NVIDIA's pools, with the virtual functions of a resource of cuDF 25.04.
struct heap_resource {
  virtual ~heap_resource() = default;
  virtual void* allocate(std::size_t bytes, void*) { return std::malloc(bytes); }
  virtual void deallocate(void* block, std::size_t, void*) { std::free(block); }
  virtual bool is_equal(heap_resource const& other) const { return this == &other; }
};

jint nvidias_pools;

jlong make_heap_resource(JNIEnv*, jclass) {
  static heap_resource resource;
  nvidias_pools++;
  return reinterpret_cast<jlong>(&resource);
}

template <class Function>
void bind(JNIEnv* env, jclass owner, char const* name, char const* signature, Function* to) {
  JNINativeMethod const method{const_cast<char*>(name), const_cast<char*>(signature), reinterpret_cast<void*>(to)};
  if (!env->ExceptionCheck()) { env->RegisterNatives(owner, &method, 1); }
}

// The seam calls cuDF's own function for such a native, so that is made to jump. The tests' jars are for x86.
template <class Function>
void divert(char const* native, Function* to) {
  std::string const symbol = std::string{"Java_ai_rapids_cudf_Rmm_"} + native;
  auto* const code = static_cast<char*>(dlsym(dlopen("libcudf.so", RTLD_LAZY | RTLD_NOLOAD), symbol.c_str()));
  mprotect(code - reinterpret_cast<std::uintptr_t>(code) % 4096, 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
  char jump[] = "\x48\xb8........\xff\xe0";
  std::memcpy(jump + 2, &to, sizeof to);
  std::memcpy(code, jump, sizeof jump - 1);
}

}  // namespace

extern "C" {

JNIEXPORT void JNICALL Java_rmmrs_cudf_NoGpu_rebind(JNIEnv* env, jclass, jclass cuda) {
  divert("initDefaultCudaDevice", answer<0>);
  bind(env, cuda, "getDevice", "()I", answer<0>);
  bind(env, cuda, "setDevice", "(I)V", answer<0>);
  bind(env, cuda, "freeZero", "()V", answer<0>);
}

JNIEXPORT void JNICALL Java_rmmrs_cudf_NoGpu_rebindForRapids(JNIEnv* env, jclass, jclass cuda) {
  divert("configureDefaultCudfPinnedPoolSize", answer<1>);
  bind(env, cuda, "getDeviceCount", "()I", answer<1>);
  bind(env, cuda, "getDriverVersion", "()I", answer<13000>);
  bind(env, cuda, "getRuntimeVersion", "()I", answer<12080>);
  bind(env, cuda, "deviceSynchronize", "()V", answer<0>);
  bind(env, cuda, "memGetInfo", "()Lai/rapids/cudf/CudaMemInfo;", one_gibibyte);
  for (std::string const kind : {"Pool", "Arena", "CudaAsync"}) {
    divert(("new" + kind + "MemoryResource").c_str(), make_heap_resource);
    divert(("release" + kind + "MemoryResource").c_str(), answer<0>);
  }
}

JNIEXPORT jint JNICALL Java_rmmrs_cudf_NoGpu_nvidiasPools(JNIEnv*, jclass) { return nvidias_pools; }
}
