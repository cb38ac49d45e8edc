package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertThrowsExactly;
import static org.junit.jupiter.api.Assumptions.assumeFalse;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Another library in the JVM makes contexts of its own. These run on the GPU if there is one, else on the stand-in. */
class ContextsTest extends StandInTest {
  private static final long SIZE = 4 * MIB;

  private void runBesideAClient(String method, String... options) throws Exception {
    Jvm jvm = (onRealDevice() ? new Jvm(folder) : jvm())
        .option("-D" + NativeClient.FOLDER_PROPERTY + "=" + System.getProperty(NativeClient.FOLDER_PROPERTY));
    List.of(options).forEach(jvm::option);
    run(jvm, method);
  }

  private static void call(String function, long... arguments) {
    long[] four = Arrays.copyOf(arguments, 4);
    assertEquals(0, NativeClient.driver(function, four[0], four[1], four[2], four[3]), function);
  }

  /** For a function whose first argument is where its result goes. */
  private static long get(String function, long second, long third, long fourth) {
    try (HostMemoryBuffer result = HostMemoryBuffer.allocateRaw(Long.BYTES)) {
      call(function, result.getAddress(), second, third, fourth);
      return result.getLong(0);
    }
  }

  private static long createContext() {
    return get("cuCtxCreate_v2", 0, 0, 0);
  }

  private static long createStream() {
    return get("cuStreamCreate", 1, 0, 0);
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
      Cuda.Stream stream = Cuda.Stream.wrap(RmmDevices.callOn(1, ContextsTest::createStream));
      try (DeviceMemoryBuffer buffer = second.allocateBuffer(KIB, stream)) {
        fill(buffer, 3, stream);
        assertFilled(buffer, 3, stream);
      }
      assertContains(assertThrows(RuntimeException.class, () -> first.allocateBuffer(KIB, stream)).getMessage(),
          "is not of the primary context of device 0");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"java", "c", "any"})
  void theDefaultStreamOfAnotherContextIsOrdered(String client) throws Exception {
    runBesideAClient("freeBehindForeignWork", "-Dclient=" + client);
  }

  static void freeBehindForeignWork() {
    String client = System.getProperty("client");
    Rmm.initialize(POOL, null, SIZE);
    Cuda.Stream next = new Cuda.Stream(true);
    long flag = Rmm.allocFromFallbackPinnedPool(Integer.BYTES);
    HostAccess.putInt(flag, 0);
    createContext();

    DeviceMemoryBuffer buffer = client.equals("java") ? Rmm.alloc(SIZE) : null;
    long address = buffer != null ? buffer.getAddress()
        : NativeClient.allocate(SIZE, client.equals("c") ? 0 : NativeClient.ANY_STREAM, false);
    call("cuStreamWaitValue32_v2", 0, flag, 1, 1);
    call("cuMemsetD8Async", address, 1, SIZE, 0);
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
