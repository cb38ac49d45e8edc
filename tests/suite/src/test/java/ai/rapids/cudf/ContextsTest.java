package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertThrowsExactly;
import static org.junit.jupiter.api.Assumptions.assumeFalse;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Another library in the JVM makes contexts of its own. */
class ContextsTest extends BesideAClientTest {
  private static final long SIZE = 4 * MIB;

  private static long createContext() {
    return get("cuCtxCreate_v2", 0, 0, 0);
  }

  private static long currentContext() {
    return get("cuCtxGetCurrent", 0, 0, 0);
  }

  @Test
  void aStreamOfAnotherContextIsRefused() throws Exception {
    runBesideAClient("offerForeignStreams");
  }

  static void offerForeignStreams() {
    Rmm.initialize(POOL, null, SIZE);
    long primary = currentContext();
    long accepted = createStream();
    Rmm.alloc(KIB, Cuda.Stream.wrap(accepted)).close();
    NativeClient.freeOnStream(NativeClient.allocate(KIB, accepted, false), accepted);
    // The next stream may get this handle.
    call("cuStreamDestroy_v2", accepted);
    long block = NativeClient.allocate(KIB, 0, false);

    long other = createContext();
    long stream = createStream();
    for (long current : new long[] {other, primary, 0}) {
      call("cuCtxSetCurrent", current);
      assertContains(assertThrowsExactly(CudaException.class, () -> Cuda.Stream.wrap(stream)).getMessage(),
          "is not of the primary context of device 0", "cuDevicePrimaryCtxRetain");
      assertContains(assertThrows(IllegalStateException.class, () -> NativeClient.allocate(KIB, stream, false))
          .getMessage(), "2: stream 0x");
      assertThrows(IllegalStateException.class, () -> NativeClient.freeOnStream(block, stream));
    }
    NativeClient.free(block, false);
    assertWholePoolIsAllocatable();
  }

  @Test
  void aWrappedStreamServesItsOwnDeviceFromAnyThread() throws Exception {
    assumeFalse(onRealDevice(), "needs two devices");
    runBesideAClient("wrapTheSecondDevicesStream");
  }

  static void wrapTheSecondDevicesStream() {
    StandIn.lack(StandIn.Feature.SOLE_GPU);
    StandIn.lack(StandIn.Feature.RIVAL_ON_SECOND_GPU);
    try (RmmDeviceMemoryResource first = new RmmCudaMemoryResource();
        RmmDeviceMemoryResource second = RmmDevices.callOn(1, RmmCudaMemoryResource::new)) {
      Cuda.Stream stream = Cuda.Stream.wrap(RmmDevices.callOn(1, BesideAClientTest::createStream));
      try (DeviceMemoryBuffer buffer = second.allocateBuffer(KIB, stream)) {
        fill(buffer, 3, stream);
        assertFilled(buffer, 3, stream);
      }
      assertContains(assertThrows(RuntimeException.class, () -> first.allocateBuffer(KIB, stream)).getMessage(),
          "is not of the primary context of device 0");
    }
  }

  @ParameterizedTest
  @CsvSource({"java,4194304", "java,256", "c,4194304", "c,256", "any,4194304"})
  void theDefaultStreamOfAnotherContextIsOrdered(String client, long size) throws Exception {
    runBesideAClient("freeBehindForeignWork", "-Dclient=" + client, "-Dsize=" + size);
  }

  static void freeBehindForeignWork() {
    String client = System.getProperty("client");
    long size = Long.getLong("size");
    Rmm.initialize(POOL, null, SIZE);
    Cuda.Stream next = new Cuda.Stream(true);
    long flag = Rmm.allocFromFallbackPinnedPool(Integer.BYTES);
    HostAccess.putInt(flag, 0);
    // The thread has allocated before, and its lane has what it needs.
    Rmm.alloc(size).close();
    createContext();

    DeviceMemoryBuffer buffer = client.equals("java") ? Rmm.alloc(size) : null;
    long address = buffer != null ? buffer.getAddress()
        : NativeClient.allocate(size, client.equals("c") ? 0 : NativeClient.ANY_STREAM, false);
    call("cuStreamWaitValue32_v2", 0, flag, 1, 1);
    call("cuMemsetD8Async", address, 1, size, 0);
    CompletableFuture<Void> opened = CompletableFuture.runAsync(() -> HostAccess.putInt(flag, 1),
        CompletableFuture.delayedExecutor(300, TimeUnit.MILLISECONDS));
    if (buffer != null) {
      buffer.close();
    } else {
      NativeClient.free(address, false);
    }
    try (DeviceMemoryBuffer reused = Rmm.alloc(SIZE, next)) {
      fill(reused, 2, next);
      next.sync();
      opened.join();
      call("cuCtxSynchronize");
      assertFilled(reused, 2, next);
    }
    next.close();
  }

  @Test
  void theAllocationThatFirstMeetsAnotherContextIsOrdered() throws Exception {
    runBesideAClient("allocateBehindHeldWork");
  }

  static void allocateBehindHeldWork() {
    Rmm.initialize(POOL, null, SIZE);
    try (Gate gate = new Gate(); Cuda.Stream earlier = new Cuda.Stream(true); Cuda.Event done = new Cuda.Event()) {
      DeviceMemoryBuffer buffer = Rmm.alloc(SIZE, earlier);
      gate.hold(earlier);
      fill(buffer, 1, earlier);
      done.record(earlier);
      buffer.close();
      createContext();
      gate.openSoon();
      try (DeviceMemoryBuffer reused = Rmm.alloc(SIZE)) {
        assertEquals(List.of(SIZE, true), List.of(reused.getLength(), done.hasCompleted()));
      }
    }
  }

  @Test
  void callsLeaveTheCallersContextCurrent() throws Exception {
    runBesideAClient("callFromAnotherContext");
  }

  static void callFromAnotherContext() {
    RmmNative.load();
    long other = createContext();
    List.<Runnable>of(() -> Rmm.initialize(POOL, null, SIZE), Cuda::getDevice, Cuda::autoSetDevice, Cuda::memGetInfo,
        Cuda::deviceSynchronize, Cuda::getComputeMode, () -> new Cuda.Stream(true).close(), () -> {
          try (DeviceBuffer bytes = DeviceBuffer.toDevice(new byte[] {7}); Cuda.Event event = new Cuda.Event()) {
            event.record();
            event.sync();
            assertEquals(7, bytes.toBytes()[0]);
          }
        }, () -> NativeClient.free(NativeClient.allocate(SIZE, 0, false), false), () -> Rmm.allocCuda(1, null).close(),
        () -> RmmDevices.callOn(0, Cuda::memGetInfo), Rmm::trim, Rmm::shutdown).forEach(use -> {
          use.run();
          assertEquals(other, currentContext());
        });
    Cuda.setDevice(0);
    assertNotEquals(other, currentContext(), "only this call is meant to change it");
  }

  @Test
  void aGreenContextsStreamIsOrdered() throws Exception {
    assumeTrue(onRealDevice() && Cuda.getDriverVersion() >= 12050, "needs green contexts");
    runBesideAClient("useAGreenStream");
  }

  static void useAGreenStream() throws InterruptedException {
    Rmm.initialize(POOL, null, SIZE);
    long green;
    try (HostMemoryBuffer processors = HostMemoryBuffer.allocateRaw(KIB)) {
      processors.setMemory(0, KIB, (byte) 0);
      call("cuDeviceGetDevResource", 0, processors.getAddress(), 1);
      green = get("cuGreenCtxCreate", get("cuDevResourceGenerateDesc", processors.getAddress(), 1, 0), 0, 1);
    }
    Cuda.Stream stream = Cuda.Stream.wrap(get("cuGreenCtxStreamCreate", green, 1, 0));
    try (Gate gate = new Gate(); Cuda.Stream next = new Cuda.Stream(true)) {
      try (DeviceMemoryBuffer buffer = Rmm.alloc(SIZE, stream)) {
        gate.hold(stream);
        fill(buffer, 1, stream);
      }
      try (DeviceMemoryBuffer reused = Rmm.alloc(SIZE, next)) {
        fill(reused, 2, next);
        gate.openLate();
        assertFilled(reused, 2, next);
      }
    }
  }

  @Test
  void aResetIsFatalAndNamed() throws Exception {
    runBesideAClient("resetTheDevice");
  }

  static void resetTheDevice() {
    Rmm.initialize(POOL, null, SIZE);
    Cuda.Event event = new Cuda.Event();
    call("cuDevicePrimaryCtxReset_v2", 0);
    for (boolean isRetainedAgain : new boolean[] {false, true}) {
      assertFalse(isRetainedAgain && get("cuDevicePrimaryCtxRetain", 0, 0, 0) == 0);
      assertContains(assertThrowsExactly(CudaFatalException.class, event::hasCompleted).getMessage(), "has been reset");
      assertThrowsExactly(CudaFatalException.class, Cuda::memGetInfo);
    }
  }
}
