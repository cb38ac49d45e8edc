package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.FutureTask;
import java.util.function.BooleanSupplier;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.extension.TestExecutionExceptionHandler;

/** Helpers for tests that use a device, and a check that each leaves nothing behind. */
@Timeout(60)
public abstract class DeviceTest {
  protected static final long KIB = 1L << 10;
  protected static final long MIB = 1L << 20;
  protected static final long GIB = 1L << 30;
  protected static final int POOL = RmmAllocationMode.POOL;
  protected static final int ARENA = RmmAllocationMode.ARENA;
  static final int MANAGED = RmmAllocationMode.CUDA_MANAGED_MEMORY;
  protected static final int ASYNC = RmmAllocationMode.CUDA_ASYNC;

  protected interface Task {
    void run(int index) throws Exception;
  }

  private final Deque<AutoCloseable> owned = new ArrayDeque<>();

  /** JUnit would take an allocator's OutOfMemoryError for a full heap, and abandon the whole run. */
  @RegisterExtension
  static final TestExecutionExceptionHandler OUT_OF_MEMORY_FAILS_ONE_TEST = (context, thrown) -> {
    throw thrown instanceof OutOfMemoryError ? new AssertionError(thrown) : thrown;
  };

  /** Closes something when the test ends, newest first. */
  protected <T extends AutoCloseable> T own(T closeable) {
    owned.push(closeable);
    return closeable;
  }

  @AfterEach
  protected void shutDown() throws Exception {
    try {
      Rmm.clearEventHandler();
      while (!owned.isEmpty()) {
        owned.pop().close();
      }
      Rmm.shutdown();
    } finally {
      MemoryCleaner.cleanAllRmmBlockers();
      Rmm.shutdown();
      PinnedMemoryPool.shutdown();
    }
  }

  protected static boolean onHost() {
    return Cuda.getBackendName().equals("host");
  }

  protected static boolean onRealDevice() {
    return !onHost() && System.getenv("STAND_IN_DRIVER") == null;
  }

  protected static void assertContains(String text, String... parts) {
    for (String part : parts) {
      assertTrue(text.contains(part), () -> "'" + part + "' is missing from: " + text);
    }
  }

  protected static OutOfMemoryError assertOutOfMemory(long size, Cuda.Stream stream) {
    OutOfMemoryError error = assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(size, stream).close());
    assertTrue(error.getMessage().startsWith("Could not allocate native memory: "), error.getMessage());
    return error;
  }

  protected static void assertWholePoolIsAllocatable() {
    assertEquals(0, Rmm.getTotalBytesAllocated());
    try (DeviceMemoryBuffer everything = Rmm.alloc(Rmm.getPoolSize())) {
      assertEquals(Rmm.getPoolSize(), everything.getLength());
    }
  }

  protected static void fill(MemoryBuffer buffer, int value, Cuda.Stream stream) {
    Cuda.asyncMemset(buffer.getAddress(), (byte) value, buffer.getLength(), stream);
  }

  protected static byte[] read(MemoryBuffer buffer, Cuda.Stream stream) {
    byte[] bytes = new byte[(int) buffer.getLength()];
    try (HostMemoryBuffer host = HostMemoryBuffer.allocateRaw(bytes.length)) {
      host.copyFromMemoryBuffer(0, buffer, 0, bytes.length, stream);
      host.getBytes(bytes, 0, 0, bytes.length);
    }
    return bytes;
  }

  protected static void assertFilled(MemoryBuffer buffer, int value, Cuda.Stream stream) {
    byte[] expected = new byte[(int) buffer.getLength()];
    Arrays.fill(expected, (byte) value);
    byte[] actual = read(buffer, stream);
    int wrong = Arrays.mismatch(expected, actual);
    assertEquals(-1, wrong, () -> "byte " + wrong + " of " + buffer + " is " + actual[wrong] + ", not " + (byte) value);
  }

  static List<DeviceMemoryBuffer> allocateMany(int count, long size, Cuda.Stream stream) {
    List<DeviceMemoryBuffer> buffers = new ArrayList<>();
    for (int i = 0; i < count; i++) {
      buffers.add(Rmm.alloc(size, stream));
    }
    return buffers;
  }

  /** Runs a task on that many new threads at once, and rethrows the first failure. */
  protected static void inThreads(int count, Task task) throws Exception {
    CyclicBarrier start = new CyclicBarrier(count);
    List<FutureTask<Void>> results = new ArrayList<>();
    List<Thread> threads = new ArrayList<>();
    for (int i = 0; i < count; i++) {
      int index = i;
      results.add(new FutureTask<>(() -> {
        start.await();
        task.run(index);
        return null;
      }));
      threads.add(new Thread(results.get(i)));
      threads.get(i).setDaemon(true);
      threads.get(i).start();
    }
    for (Thread thread : threads) {
      thread.join();
    }
    for (FutureTask<Void> result : results) {
      result.get();
    }
  }

  protected static void collectUntil(BooleanSupplier done) throws InterruptedException {
    while (!done.getAsBoolean()) {
      System.gc();
      Thread.sleep(10);
    }
  }

  /** Returns what slf4j-simple logged while a task ran. */
  protected static String logged(Task task) throws Exception {
    PrintStream original = System.err;
    ByteArrayOutputStream captured = new ByteArrayOutputStream();
    System.setErr(new PrintStream(captured, true));
    try {
      task.run(0);
    } finally {
      System.setErr(original);
    }
    return captured.toString();
  }

  /** Sets a system property until the test ends. */
  protected void setProperty(String name, String value) {
    System.setProperty(name, value);
    own(() -> System.clearProperty(name));
  }
}
