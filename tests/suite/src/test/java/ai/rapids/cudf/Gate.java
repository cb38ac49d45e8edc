package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.fail;

import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** Keeps streams really busy: the work queued behind it cannot start until it is opened. */
public final class Gate implements AutoCloseable {
  /** compute-sanitizer makes some driver calls wait for a stream, so a wait proves nothing under it. */
  private static final boolean SANITIZED = Boolean.getBoolean("rmmrs.test.sanitized");
  private static final long SAFETY_SECONDS = SANITIZED ? 3 : 20;

  private final long flag = Rmm.allocFromFallbackPinnedPool(Integer.BYTES);
  private final CompletableFuture<Boolean> forcedOpen = new CompletableFuture<>();
  private volatile String placeOfWait;

  public Gate() {
    Thread test = Thread.currentThread();
    HostAccess.putInt(flag, 0);
    // A test that wrongly waits for a held stream must fail, not hang the device.
    forcedOpen.completeOnTimeout(true, SAFETY_SECONDS, TimeUnit.SECONDS).thenAccept(forced -> {
      if (forced) {
        placeOfWait = Arrays.stream(test.getStackTrace()).limit(8).toList().toString();
      }
      HostAccess.putInt(flag, 1);
    });
  }

  public void hold(Cuda.Stream stream) {
    StreamIdentity identity = stream.identity();
    NativeCuda.waitForFlag(flag, identity.handle, identity.idHere());
  }

  /** For a test in which waiting for the held stream is allowed. */
  public void openSoon() {
    forcedOpen.completeOnTimeout(false, 150, TimeUnit.MILLISECONDS);
  }

  /** First gives work that is wrongly unordered the time to overtake, and afterwards waits for the device. */
  public void openLate() throws InterruptedException {
    Thread.sleep(60);
    open();
  }

  private void open() {
    forcedOpen.complete(false);
    Cuda.deviceSynchronize();
    if (forcedOpen.join()) {
      String message = "The test waited for a held stream in " + placeOfWait;
      if (!SANITIZED) {
        fail(message);
      }
      System.err.println(message);
    }
  }

  @Override
  public void close() {
    open();
    Rmm.freeFromFallbackPinnedPool(flag, Integer.BYTES);
  }
}
