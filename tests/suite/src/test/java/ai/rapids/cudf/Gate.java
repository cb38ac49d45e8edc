package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertFalse;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** Keeps streams really busy: the work queued behind it cannot start until it is opened. */
final class Gate implements AutoCloseable {
  private static final long SAFETY_SECONDS = 20;

  private final long flag = Rmm.allocFromFallbackPinnedPool(Integer.BYTES);
  private final CompletableFuture<Boolean> forcedOpen = new CompletableFuture<>();

  Gate() {
    HostMemory.put(flag, Integer.BYTES, 0);
    // A test that wrongly waits for a held stream must fail, not hang the device.
    forcedOpen.completeOnTimeout(true, SAFETY_SECONDS, TimeUnit.SECONDS)
        .thenRun(() -> HostMemory.put(flag, Integer.BYTES, 1));
  }

  void hold(Cuda.Stream stream) {
    StreamIdentity identity = stream.identity();
    NativeCuda.waitForFlag(flag, identity.handle, identity.id);
  }

  /** For a test in which waiting for the held stream is allowed. */
  void openSoon() {
    forcedOpen.completeOnTimeout(false, 150, TimeUnit.MILLISECONDS);
  }

  /** First gives work that is wrongly unordered the time to overtake, and afterwards waits for the device. */
  void openLate() throws InterruptedException {
    Thread.sleep(60);
    open();
  }

  private void open() {
    forcedOpen.complete(false);
    Cuda.deviceSynchronize();
    assertFalse(forcedOpen.join(), "the test waited for a held stream");
  }

  @Override
  public void close() {
    open();
    Rmm.freeFromFallbackPinnedPool(flag, Integer.BYTES);
  }
}
