package ai.rapids.cudf;

/** Throws on behalf of the native library. */
final class NativeFailure {
  private NativeFailure() {}

  static OutOfMemoryError outOfMemory(String explanation) {
    return new OutOfMemoryError("Could not allocate native memory: " + explanation);
  }

  /** Called from boundary.rs, which defines the kinds. */
  static void raise(int kind, int cudaCode, String message) {
    switch (kind) {
      case 0:
        throw outOfMemory(message);
      case 2:
        throw new CudaException(message, cudaCode);
      case 3:
        throw new CudaFatalException(message, cudaCode);
      case 4:
        throw new RmmException(message);
      case 5:
        throw new IllegalArgumentException(message);
      case 6:
        throw new IllegalStateException(message);
      default:
        throw new CudfException(message);
    }
  }
}
