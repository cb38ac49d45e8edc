package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrowsExactly;

import ai.rapids.cudf.CudaException.CudaError;
import ai.rapids.cudf.StandIn.Held;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What each kind of driver code becomes. */
class DriverCodesTest extends StandInTest {
  private static final int[] STICKY = {214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
  private static final int DEINITIALIZED = 4;
  private static final int NOT_SUPPORTED = 801;
  private static final int FROM_THE_FUTURE = 31337;
  private static final Map<Integer, String> ALLOCATING_CALL = Map.of(RmmAllocationMode.CUDA_DEFAULT, "cuMemAlloc_v2",
      MANAGED, "cuMemAllocManaged", POOL, "cuMemCreate", ASYNC, "cuMemAllocFromPoolAsync");

  /** Asks for one more try. */
  private static final class Retrier extends Recorder {
    @Override
    public boolean onAllocFailure(long size, int retryCount) {
      super.onAllocFailure(size, retryCount);
      return retryCount == 0;
    }
  }

  /** Starts a mode in which the next allocation has to ask the driver. */
  private static Recorder initializeEmpty(int mode) {
    Rmm.initialize(mode, null, 8 * MIB);
    Rmm.trim();
    Recorder handler = new Retrier();
    Rmm.setEventHandler(handler);
    return handler;
  }

  @Test
  void stickyCodesAreFatalAndNeverRetried() throws Exception {
    run(jvm(), "failStickily");
  }

  static void failStickily() {
    ALLOCATING_CALL.forEach((mode, call) -> {
      for (int code : STICKY) {
        Recorder handler = initializeEmpty(mode);
        StandIn.failFrom(call, 1, code);
        for (Executable use : List.<Executable>of(() -> Rmm.alloc(MIB), () -> Rmm.alloc(1), Cuda::deviceSynchronize)) {
          assertContains(assertThrowsExactly(CudaFatalException.class, use).getMessage(), "(" + code + ")");
        }
        assertEquals(call, StandIn.recover());
        assertEquals(List.of(), handler.calls);
        Rmm.shutdown();
      }
    });
  }

  @Test
  void anyCodeIsFatalIfItPersists() throws Exception {
    run(jvm(), "failForGoodWithAnUnlistedCode");
  }

  static void failForGoodWithAnUnlistedCode() {
    initializeEmpty(POOL);
    StandIn.failFrom("cuCtxSynchronize", 1, FROM_THE_FUTURE);
    assertContains(assertThrowsExactly(CudaFatalException.class, Cuda::deviceSynchronize).getMessage(),
        "cuCtxSynchronize", "31337", "every later call");
    assertThrowsExactly(CudaFatalException.class, () -> Rmm.alloc(1));
    assertThrowsExactly(CudaFatalException.class, Cuda::memGetInfo);
  }

  @Test
  void theDriversOutOfMemoryIsRetriedThroughTheHandler() throws Exception {
    run(jvm(), "runOutOnce");
  }

  static void runOutOnce() {
    ALLOCATING_CALL.forEach((mode, call) -> {
      Recorder handler = initializeEmpty(mode);
      StandIn.failOnce(call, 1, StandIn.OUT_OF_MEMORY);
      Rmm.alloc(8 * MIB).close();
      assertEquals(call, StandIn.recover());
      assertEquals(List.of("failure#0 " + 8 * MIB), handler.calls, call);
      Rmm.shutdown();
    });
  }

  @Test
  void anUnknownCodeIsNeverSuccess() throws Exception {
    run(jvm(), "failWithAnUnknownCode");
  }

  static void failWithAnUnknownCode() {
    try (Cuda.Event event = new Cuda.Event()) {
      Map.<String, Executable>of("cuCtxSynchronize", Cuda::deviceSynchronize, "cuMemGetInfo_v2", Cuda::memGetInfo,
          "cuEventQuery", event::hasCompleted, "cuStreamCreate", () -> new Cuda.Stream(true)).forEach((call, use) -> {
            StandIn.failOnce(call, 1, FROM_THE_FUTURE);
            CudaException thrown = assertThrowsExactly(CudaException.class, use);
            assertEquals(CudaError.UnknownNativeError, thrown.getCudaError());
            assertContains(thrown.getMessage(), StandIn.recover(), "31337");
          });
    }
    StandIn.failOnce("cuMemAlloc_v2", 1, FROM_THE_FUTURE);
    assertContains(assertThrowsExactly(CudfException.class, () -> Rmm.alloc(1)).getMessage(), "31337");
  }

  @ParameterizedTest
  @ValueSource(ints = {RmmAllocationMode.CUDA_DEFAULT, ASYNC, POOL})
  void freeingIsSilentOnceTheDriverHasShutDown(int mode) throws Exception {
    assertEquals("", jvm().option("-Dmode=" + mode).run(getClass(), "freeDuringExit").succeeded().err());
  }

  static void freeDuringExit() {
    Rmm.initialize(Integer.getInteger("mode"), null, 8 * MIB);
    PinnedMemoryPool.initialize(MIB);
    List<MemoryBuffer> buffers = List.of(Rmm.alloc(4 * MIB), PinnedMemoryPool.tryAllocate(KIB));
    StandIn.failFrom(StandIn.ANY_CALL, 1, DEINITIALIZED);
    buffers.forEach(MemoryBuffer::close);
    PinnedMemoryPool.shutdown();
    assertEquals(0, Rmm.getTotalBytesAllocated());
    assertFalse(StandIn.recover().isEmpty());
  }

  @Test
  void aPinnedPoolWorksWithoutHugePagesAndSaysSoOnce() throws Exception {
    String log = jvm().withoutHugePages().run(getClass(), "pinTwice").succeeded().err();
    assertEquals(2, log.split("transparent huge pages are off").length, log);
  }

  static void pinTwice() {
    PinnedMemoryPool.initialize(64 * MIB);
    try (HostMemoryBuffer first = PinnedMemoryPool.tryAllocate(32 * MIB);
        HostMemoryBuffer second = PinnedMemoryPool.tryAllocate(32 * MIB)) {
      assertEquals(first.getLength(), second.getLength());
    }
  }

  @Test
  void aPinnedPoolSurvivesTheDriversRefusals() throws Exception {
    assertContains(jvm().run(getClass(), "refuseToRegister").succeeded().err(), "cuMemHostRegister_v2 failed");
  }

  static void refuseToRegister() {
    StandIn.failOnce("cuMemHostRegister_v2", 1, StandIn.UNKNOWN);
    PinnedMemoryPool.initialize(32 * MIB);
    assertNull(PinnedMemoryPool.tryAllocate(1));
    PinnedMemoryPool.shutdown();
    assertEquals(Map.of(), StandIn.held());

    StandIn.failOnce("cuMemHostRegister_v2", 1, NOT_SUPPORTED);
    PinnedMemoryPool.initialize(32 * MIB);
    try (HostMemoryBuffer everything = PinnedMemoryPool.tryAllocate(32 * MIB)) {
      assertNotNull(everything);
      assertEquals(Map.of(Held.ALLOCATIONS, 1), StandIn.held());
    }
  }

  @Test
  void hiddenDevicesAreNoUsableGpu() throws Exception {
    run(jvm().env("CUDA_VISIBLE_DEVICES", "-1"), "findNoDevice");
  }

  static void findNoDevice() {
    assertContains(assertThrowsExactly(CudfException.class, () -> Rmm.initialize(POOL, null, MIB)).getMessage(),
        "No usable GPU", "CUDA_ERROR_NO_DEVICE (100)", "backend=host");
  }
}
