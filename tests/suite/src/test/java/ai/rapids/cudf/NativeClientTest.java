package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillableBuffer;
import rmmrs.spill.SpillingTest;

/** The C API inside a JVM. */
class NativeClientTest extends SpillingTest {
  private static String failureOf(Executable call) {
    return assertThrows(IllegalStateException.class, call).getMessage();
  }

  private static DeviceMemoryBufferView view(long block, long size) {
    return new DeviceMemoryBufferView(block, size);
  }

  /** A block that outlived a failed test would block the shutdown after every later one. */
  private long ownedBlock(long size, long stream) {
    long block = NativeClient.allocate(size, stream, false);
    own(() -> NativeClient.free(block, false));
    return block;
  }

  @Test
  void aLinkedLibraryGetsTheJarsCopyWhoseAddressesJavaHandsOut() {
    assertEquals(RmmNative.getFunctionAddress("rmm_rs_allocate"), NativeClient.addressOfAllocate());
    assertContains(assertThrows(IllegalArgumentException.class, () -> RmmNative.getFunctionAddress("malloc"))
        .getMessage(), "'malloc'", "rmm_rs_free_on_stream");
  }

  @Test
  void nativeBlocksShareTheLimitTheCountersAndTheLogAndBlockShutdown() throws Exception {
    Path log = folder.resolve("log.csv");
    Rmm.initialize(POOL, Rmm.logTo(log.toFile()), MIB);
    long block = NativeClient.allocate(MIB - 1000, 0, true);
    try (DeviceMemoryBuffer rest = Rmm.alloc(700)) {
      assertEquals(MIB - 1000 + rest.getLength(), Rmm.getTotalBytesAllocated());
      assertEquals(Rmm.getTotalBytesAllocated(), NativeClient.counter(0));
      assertContains(assertOutOfMemory(KIB, null).getMessage(), "(700 B plain, ", "1023.02 KiB native)");
      assertTrue(RmmHolders.now().toCollapsedStacks().startsWith("[native] " + (MIB - 1000) + "\n"));
      assertOutOfMemory(1, null);
      assertContains(failureOf(() -> NativeClient.allocate(1, 0, false)), "1: requested 1 bytes");
      assertContains(failureOf(() -> NativeClient.free(rest.getAddress(), false)), "2: ", "not a live block");
    }
    assertContains(assertThrows(RmmException.class, () -> Rmm.shutdown(1, 0, TimeUnit.SECONDS)).getMessage(),
        "1 block(s) of 1047576 bytes");
    assertContains(failureOf(NativeClient::shutdown), "3: ", "in a JVM");
    NativeClient.free(block, false);
    assertWholePoolIsAllocatable();
    String hex = Long.toHexString(block);
    assertContains(Files.readString(log), ",allocate,0x" + hex + ",1047576,", ",free,0x" + hex + ",1047576,");
  }

  @Test
  void aBlockReturnsToTheResourceThatMadeIt() {
    long plain = NativeClient.allocate(100, 0, false);
    Rmm.initialize(POOL, null, MIB);
    long pooled = NativeClient.allocate(MIB, 0, false);
    RmmDeviceMemoryResource first = Rmm.setCurrentDeviceResource(new RmmCudaMemoryResource(), null, true);
    first.close();
    long later = NativeClient.allocate(2 * MIB, 0, false);
    NativeClient.free(plain, false);
    NativeClient.free(pooled, true);
    assertEquals(2 * MIB, Rmm.getTotalBytesAllocated());
    NativeClient.free(later, false);
  }

  @Test
  void theHandlerRunsOnADaemonThatLastsForOneCall() throws Exception {
    Rmm.initialize(POOL, null, MIB);
    DeviceMemoryBuffer cached = Rmm.alloc(MIB / 2);
    long nested = NativeClient.allocate(MIB / 2, 0, false);
    List<Thread> threads = new ArrayList<>();
    Rmm.setEventHandler(new Recorder() {
      @Override
      public boolean onAllocFailure(long size, int retries) {
        threads.add(Thread.currentThread());
        if (retries == 0) {
          NativeClient.free(nested, false);
        } else {
          cached.close();
        }
        return true;
      }
    });
    NativeClient.free(NativeClient.allocate(MIB, 0, true), true);
    assertEquals(List.of(threads.get(0), threads.get(0)), threads);
    assertNotSame(Thread.currentThread(), threads.get(0));
    assertTrue(threads.get(0).isDaemon());
    assertFalse(threads.get(0).isAlive());
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void whatTheHandlerThrowsIsAnErrorCode(boolean onNewThread) {
    Rmm.initialize(POOL, null, MIB);
    Rmm.setEventHandler(new Recorder() {
      @Override
      public boolean onAllocFailure(long size, int retries) {
        throw new ArithmeticException("no room");
      }
    });
    assertEquals("8: a Java callback threw java.lang.ArithmeticException: no room",
        failureOf(() -> NativeClient.allocate(2 * MIB, 0, onNewThread)));
  }

  @Test
  void aLaterHandlerHearsOfAFreeEvenWhileAnExceptionIsPending() {
    Rmm.initialize(POOL, null, MIB);
    long block = NativeClient.allocate(500, 0, false);
    Recorder recorder = new Recorder(new long[] {600}, new long[] {100});
    Rmm.setEventHandler(recorder);
    NativeClient.free(NativeClient.allocate(100, 0, true), true);
    assertEquals("the client's own failure", failureOf(() -> NativeClient.throwAndFree(block)));
    assertEquals(List.of("up 600", "down 0"), recorder.calls);
  }

  @Test
  void aNativeAllocationSpillsAndCanBeSplit() {
    install(MIB, options(MIB));
    SpillableBuffer buffer = stamped(MIB, 3, null);
    NativeClient.free(NativeClient.allocate(MIB, 0, true), true);
    assertContains(failureOf(() -> NativeClient.allocate(MIB + 1, 0, true)), "1: ");
    assertStamp(buffer, 3, null);
    MemoryTask task = own(store.openTask("native"));
    assertEquals(List.of(MIB, MIB), task.retry(2 * MIB, size -> List.of(size / 2, size / 2), size -> {
      try {
        NativeClient.free(NativeClient.allocate(size, 0, false), false);
        return size;
      } catch (IllegalStateException e) {
        throw new OutOfMemoryError(e.getMessage());
      }
    }));
  }

  @ParameterizedTest
  @ValueSource(strings = {"by pointer", "on another stream", "on its own stream", "destroyed",
      "on a reused handle", "any", "recorded"})
  void aBlockIsReusedOnlyAfterItsQueuedWork(String how) {
    Rmm.initialize(POOL, null, MIB);
    Cuda.Stream busy = own(new Cuda.Stream(true));
    Cuda.Stream next = own(new Cuda.Stream(true));
    boolean madeOnBusy = List.of("by pointer", "on its own stream", "destroyed", "on a reused handle").contains(how);
    long block = NativeClient.allocate(MIB, (madeOnBusy ? busy : next).getStream(), false);
    try (Gate gate = new Gate()) {
      gate.hold(busy);
      fill(view(block, MIB), 1, busy);
      switch (how) {
        case "on another stream", "on its own stream" -> NativeClient.freeOnStream(block, busy.getStream());
        case "any" -> NativeClient.freeOnStream(block, NativeClient.ANY_STREAM);
        case "recorded" -> NativeClient.torchRecordStreamAndFree(block, busy.getStream());
        case "destroyed" -> {
          busy.close();
          next = own(new Cuda.Stream(true));
          NativeClient.free(block, true);
        }
        case "on a reused handle" -> {
          long handle = busy.getStream();
          busy.close();
          next = own(new Cuda.Stream(true));
          // A driver may hold the handle back until the stream's work is done.
          NativeClient.freeOnStream(block, next.getStream() == handle ? handle : NativeClient.ANY_STREAM);
        }
        default -> NativeClient.free(block, false);
      }
      gate.openSoon();
      block = ownedBlock(MIB, next.getStream());
      fill(view(block, MIB), 2, next);
      next.sync();
    }
    assertFilled(view(block, MIB), 2, next);
  }

  @Test
  void aBlockForAnyStreamIsFreeOfEarlierWork() {
    Rmm.initialize(POOL, null, MIB);
    Cuda.Stream busy = own(new Cuda.Stream(true));
    Cuda.Stream other = own(new Cuda.Stream(true));
    long block;
    try (Gate gate = new Gate()) {
      try (DeviceMemoryBuffer earlier = Rmm.alloc(MIB, busy)) {
        gate.hold(busy);
        fill(earlier, 1, busy);
      }
      gate.openSoon();
      block = ownedBlock(MIB, NativeClient.ANY_STREAM);
      fill(view(block, MIB), 2, other);
      other.sync();
    }
    assertFilled(view(block, MIB), 2, other);
  }

  @Test
  void pyTorchGetsAnExceptionAndNotANullPointer() {
    Rmm.initialize(POOL, null, MIB);
    assertContains(failureOf(() -> NativeClient.torchAllocate(2 * MIB, 0)), "CUDA out of memory. rmm-rs: requested");
    Set.of(NativeClient.torchAllocate(0, 0), NativeClient.torchAllocate(0, 0))
        .forEach(empty -> NativeClient.torchRecordStreamAndFree(empty, 0));
    NativeClient.torchRecordStreamAndFree(0, 0);
    NativeClient.torchRecordStreamAndFree(NativeClient.torchAllocate(MIB, 0), 0);
    assertWholePoolIsAllocatable();
  }

  @Test
  void nativeCallsRaceWithSwapsAndShutdown() throws Exception {
    AtomicBoolean done = new AtomicBoolean();
    inThreads(4, index -> {
      for (int round = 0; index == 0 && round < 100; round++) {
        if (!Rmm.isInitialized()) {
          Rmm.initialize(POOL, null, MIB);
        }
        Rmm.setEventHandler(new Recorder(new long[] {1}, new long[] {1}));
        Rmm.setCurrentDeviceResource(new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), MIB, MIB), null, true)
            .close();
        try {
          Rmm.shutdown(1, 0, TimeUnit.SECONDS);
        } catch (RmmException blocked) {
          assertContains(blocked.getMessage(), "native librar");
        }
      }
      done.compareAndSet(false, index == 0);
      while (!done.get()) {
        try {
          NativeClient.free(NativeClient.allocate(1000, 2, index == 1), index == 2);
        } catch (IllegalStateException e) {
          assertEquals("3: RMM is being shut down", e.getMessage());
        }
        LockSupport.parkNanos(100_000);
      }
    });
    assertEquals(0, Rmm.getTotalBytesAllocated());
  }

  @ParameterizedTest
  @Tag("process")
  @ValueSource(strings = {"returnWithNativeCallsUnderWay", "exitWithNativeCallsUnderWay"})
  void nativeThreadsAndDestructorsDoNotHoldUpTheExit(String method) throws Exception {
    String folderOption = "-D" + NativeClient.FOLDER_PROPERTY + "=" + NativeClient.library("any").getParent();
    assertContains(new Jvm(folder).option(folderOption).run(NativeClientTest.class, method).succeeded().out(), "stuck");
  }

  static void returnWithNativeCallsUnderWay() throws InterruptedException {
    Rmm.initialize(POOL, null, MIB);
    CountDownLatch inHandler = new CountDownLatch(1);
    Rmm.setEventHandler(new Recorder(null, new long[] {1, MIB}) {
      @Override
      public boolean onAllocFailure(long size, int retries) {
        inHandler.countDown();
        LockSupport.park();
        return true;
      }
    });
    NativeClient.freeAtExit(NativeClient.allocate(MIB / 2, 0, false), NativeClient.allocate(MIB / 2, 0, false));
    NativeClient.allocateInBackground(1);
    inHandler.await();
    System.out.println("a native thread is stuck in the handler");
  }

  static void exitWithNativeCallsUnderWay() throws InterruptedException {
    returnWithNativeCallsUnderWay();
    System.exit(0);
  }
}
