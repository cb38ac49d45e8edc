package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertThrowsExactly;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CudaTest extends DeviceTest {
  @Test
  void theDeviceDescribesItself() {
    assertTrue(Cuda.isEnvCompatibleForTesting());
    assertTrue(Cuda.getDevice() < Cuda.getDeviceCount());
    assertEquals(Cuda.isPtdsEnabled() ? 2 : 1, Cuda.DEFAULT_STREAM.getStream());
    assertEquals(16, Cuda.getGpuUuid().length);
    assertEquals(CudaComputeMode.DEFAULT, Cuda.getComputeMode());
    assertEquals(onHost(), Cuda.getComputeCapabilityMajor() == 0 && Cuda.getComputeCapabilityMinor() == 0);
    assertTrue(Cuda.getRuntimeVersion() <= Cuda.getDriverVersion());
    Cuda.freeZero();
    Cuda.profilerStart();
    Cuda.profilerStop();
    long free = Cuda.memGetInfo().free;
    own(Rmm.alloc(64 * MIB));
    assertTrue(Cuda.memGetInfo().free <= free - 64 * MIB && free <= Cuda.memGetInfo().total);
  }

  @Test
  void failuresCarryTheRuntimesError() {
    CudaException error = assertThrowsExactly(CudaException.class, () -> Cuda.memset(Long.MAX_VALUE, (byte) 0, KIB));
    assertEquals(CudaException.CudaError.cudaErrorInvalidValue, error.getCudaError());
    assertNotNull(error.getNativeStacktrace());
    assertEquals(CudaException.CudaError.cudaErrorInvalidDevice,
        assertThrows(CudaException.class, () -> Cuda.setDevice(99)).getCudaError());
    assertEquals(CudaException.CudaError.cudaErrorInvalidResourceHandle,
        assertThrows(CudaException.class, () -> Cuda.Stream.wrap(0x12340)).getCudaError());
    assertThrows(IllegalArgumentException.class,
        () -> Cuda.multiBufferCopyAsync(new long[1], new long[2], new long[1], null));
  }

  @Test
  void closedStreamsAndEventsAreRefused() {
    Cuda.Stream stream = new Cuda.Stream(false);
    Cuda.Event event = new Cuda.Event(true, true);
    stream.close();
    event.close();
    assertEquals(0, stream.getStream());
    assertThrows(IllegalStateException.class, stream::sync);
    assertThrows(IllegalStateException.class, () -> Rmm.alloc(1, stream));
    assertThrows(IllegalStateException.class, event::record);
    assertThrows(IllegalStateException.class, () -> Cuda.DEFAULT_STREAM.waitOn(event));
  }

  @Test
  void anEventOrdersOneStreamBehindAnother() throws InterruptedException {
    Cuda.Stream first = own(new Cuda.Stream(true));
    Cuda.Stream second = own(new Cuda.Stream(true));
    DeviceMemoryBuffer buffer = own(Rmm.alloc(KIB));
    Cuda.Event event = own(new Cuda.Event());
    assertTrue(event.hasCompleted());
    Gate gate = own(new Gate());
    gate.hold(first);
    fill(buffer, 1, first);
    event.record(first);
    second.waitOn(event);
    fill(buffer, 2, second);
    assertFalse(event.hasCompleted());
    gate.openLate();
    event.sync();
    assertTrue(event.hasCompleted());
    assertFilled(buffer, 2, second);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void onlyBlockingStreamsWaitForTheLegacyStream(boolean nonBlocking) throws InterruptedException {
    Cuda.Stream stream = own(new Cuda.Stream(nonBlocking));
    Cuda.Stream legacy = Cuda.Stream.wrap(1);
    DeviceMemoryBuffer buffer = own(Rmm.alloc(KIB));
    Gate gate = own(new Gate());
    gate.hold(legacy);
    fill(buffer, 1, legacy);
    fill(buffer, 2, stream);
    if (nonBlocking) {
      stream.sync();
    }
    gate.openLate();
    assertFilled(buffer, nonBlocking ? 1 : 2, stream);
  }

  @Test
  void aPanicBecomesAnException() {
    NativeLibrary.load();
    assertContains(assertThrows(CudfException.class, NativeLibrary::provokePanic).getMessage(), "on purpose");
  }
}
