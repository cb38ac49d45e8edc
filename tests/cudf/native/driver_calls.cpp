// rmmrs.acceptance.Driver

#include <dlfcn.h>
#include <jni.h>

extern "C" JNIEXPORT jint JNICALL
Java_rmmrs_acceptance_Driver_invoke(JNIEnv* env, jclass, jstring name, jlong first, jlong second, jlong third) {
  char const* text = env->GetStringUTFChars(name, nullptr);
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), text);
  env->ReleaseStringUTFChars(name, text);
  return function == nullptr ? -1 : reinterpret_cast<int (*)(jlong, jlong, jlong)>(function)(first, second, third);
}
