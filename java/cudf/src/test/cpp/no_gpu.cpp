// Replaces the natives through which NVIDIA's Rmm asks for a GPU. The rest of its jar then runs on the host backend.

#include <dlfcn.h>
#include <jni.h>
#include <sys/mman.h>

#include <cstdint>

namespace {

jint nothing(JNIEnv*, jclass) { return 0; }

void silence(JNIEnv* env, jclass owner, char const* name, char const* signature) {
  JNINativeMethod const method{const_cast<char*>(name), const_cast<char*>(signature), reinterpret_cast<void*>(nothing)};
  if (!env->ExceptionCheck()) { env->RegisterNatives(owner, &method, 1); }
}

// The seam calls cuDF's own function for this native, so that is made to return at once. The tests' jars are for x86.
void silence_in_place(char const* symbol) {
  auto* const code = static_cast<unsigned char*>(dlsym(dlopen("libcudf.so", RTLD_LAZY | RTLD_NOLOAD), symbol));
  mprotect(code - reinterpret_cast<std::uintptr_t>(code) % 4096, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
  *code = 0xc3;
}

}  // namespace

extern "C" JNIEXPORT void JNICALL Java_rmmrs_cudf_NoGpu_rebind(JNIEnv* env, jclass, jclass cuda) {
  silence_in_place("Java_ai_rapids_cudf_Rmm_initDefaultCudaDevice");
  silence(env, cuda, "getDevice", "()I");
  silence(env, cuda, "setDevice", "(I)V");
  silence(env, cuda, "freeZero", "()V");
}
