package rmmrs.cudf;

/** What the program's settings say about new device pools. A null leaves the matter to the system property. */
final class DevicePlan {
  /** Whether our pools take the place of cuDF's. */
  boolean isEnabled = true;
  /** Why they must not remap, or null. */
  String contiguousBecause;
  /**
   * UCX registers its buffers with other hardware, which a remap would leave stale. It takes them from the pool, unless
   * that is in {@code CUDA_ASYNC} mode.
   */
  boolean servesUcx;
  /** How long they may keep idle memory. */
  Long decayMillis;
  /** Whether they map their memory in the background, as suits a program that has much else to start. */
  boolean mapsLater;
  /** How much host memory they may overflow to, as {@code Values.overflowBytes} has it. */
  Long overflowBytes;
  /** What the warning about overflow recommends, or null for general advice. */
  String overflowAdvice;
}
