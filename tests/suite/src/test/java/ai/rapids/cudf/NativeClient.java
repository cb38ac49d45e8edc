package ai.rapids.cudf;

import java.nio.file.Path;

/** A JNI library that uses the C API: {@code tests/clients/jvm_client.cpp}. A failure is "status: message". */
final class NativeClient {
  static final long ANY_STREAM = -1;
  static final String FOLDER_PROPERTY = "rmmrs.test.clients";

  static {
    RmmNative.load();
    System.load(library("jvm_client").toString());
  }

  private NativeClient() {}

  static Path library(String name) {
    return Path.of(System.getProperty(FOLDER_PROPERTY), "lib" + name + ".so").toAbsolutePath();
  }

  static native long allocate(long size, long stream, boolean onNewThread);

  /** Returns the result code, or -1 if the driver has no such function. */
  static native int driver(String function, long first, long second, long third, long fourth);

  static native void free(long block, boolean onNewThread);

  static native void freeOnStream(long block, long stream);

  static native void throwAndFree(long block);

  /** A static destructor frees the first, and waits for a thread that frees the second. */
  static native void freeAtExit(long block, long workersBlock);

  static native void allocateInBackground(long size);

  static native long counter(int which);

  static native void shutdown();

  static native long addressOfAllocate();

  static native long torchAllocate(long size, long stream);

  static native void torchRecordStreamAndFree(long block, long stream);
}
