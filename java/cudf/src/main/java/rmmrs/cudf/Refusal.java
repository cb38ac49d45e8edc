package rmmrs.cudf;

/** A request that the pool had no room for, whatever became of it afterwards. */
final class Refusal {
  final long at = System.nanoTime();
  /** In the pool's words. Only the refused thread adds to it. */
  volatile String explanation;
  final Census census;
  final long liveBytes;

  Refusal(String explanation, Census census, long liveBytes) {
    this.explanation = explanation;
    this.census = census;
    this.liveBytes = liveBytes;
  }
}
