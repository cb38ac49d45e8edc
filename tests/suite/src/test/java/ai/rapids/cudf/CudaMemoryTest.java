package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Driver-level memory calls, timing and NVTX. */
class CudaMemoryTest extends DeviceTest {
  @TempDir Path folder;

  private static CudaPointerInfo.Kind kind(MemoryBuffer buffer) {
    return CudaMemory.describe(buffer.getAddress()).getKind();
  }

  @Test
  void aPointerTellsItsKindAndExtent() {
    DeviceMemoryBuffer device = own(Rmm.alloc(2 * MIB));
    CudaPointerInfo info = CudaMemory.describe(device.getAddress() + 1000);
    assertEquals(List.of(CudaPointerInfo.Kind.DEVICE, device.getAddress(), 2 * MIB, Cuda.getDevice()),
        List.of(info.getKind(), info.getBaseAddress(), info.getSize(), info.getDevice()));
    assertEquals(CudaPointerInfo.Kind.MANAGED, kind(own(own(new RmmManagedMemoryResource()).allocateBuffer(KIB))));
    assertEquals(CudaPointerInfo.Kind.UNREGISTERED, CudaMemory.describe(4096).getKind());
  }

  @ParameterizedTest
  @EnumSource(CudaMemory.Flag.class)
  void pinnedAllocationsTakeFlags(CudaMemory.Flag flag) {
    HostMemoryBuffer buffer = own(CudaMemory.allocateHost(KIB, flag, CudaMemory.Flag.MAPPED));
    assertEquals(CudaPointerInfo.Kind.PINNED, kind(buffer));
    Cuda.memset(CudaMemory.describe(buffer.getAddress()).getDeviceAddress(), (byte) 5, KIB);
    assertEquals(5, buffer.getByte(KIB - 1));
    assertThrows(OutOfMemoryError.class, () -> CudaMemory.allocateHost(1L << 55, flag));
  }

  @Test
  void existingMemoryIsPinnedAndUnpinned() {
    HostMemoryBuffer buffer = own(HostMemoryBuffer.allocateRaw(MIB));
    CudaMemory.Pin pin = CudaMemory.pin(buffer, CudaMemory.Flag.MAPPED);
    assertEquals(CudaPointerInfo.Kind.PINNED, kind(buffer));
    Cuda.memset(CudaMemory.describe(buffer.getAddress()).getDeviceAddress(), (byte) 5, MIB);
    assertEquals(5, buffer.getByte(MIB - 1));
    assertThrows(CudaException.class, () -> CudaMemory.pin(buffer));
    assertThrows(IllegalArgumentException.class, () -> CudaMemory.pin(buffer, CudaMemory.Flag.WRITE_COMBINED));
    assertEquals(2, buffer.getRefCount());
    pin.close();
    assertEquals(1, buffer.getRefCount());
    assertEquals(CudaPointerInfo.Kind.UNREGISTERED, kind(buffer));
  }

  @Test
  void eventsMeasureTheTimeBetweenThem() throws InterruptedException {
    Cuda.Stream stream = own(new Cuda.Stream(true));
    Cuda.Event start = own(new Cuda.Event(true, false));
    Cuda.Event end = own(new Cuda.Event(true, false));
    start.record(stream);
    start.sync();
    Gate gate = own(new Gate());
    gate.hold(stream);
    end.record(stream);
    assertThrows(CudaException.class, () -> end.elapsedMillisSince(start));
    gate.openLate();
    assertTrue(end.elapsedMillisSince(start) >= 50);
    assertThrows(CudaException.class, () -> end.elapsedMillisSince(own(new Cuda.Event())));
  }

  @Test
  @Tag("process")
  void rangesReachAProfilerOnlyWhenEnabled() throws Exception {
    String standIn = System.getProperty("rmmrs.test.stand-in");
    assumeTrue(standIn != null);
    Jvm jvm = new Jvm(folder).env("NVTX_INJECTION64_PATH", standIn + "/libcuda.so.1");
    assertEquals("", jvm.run(CudaMemoryTest.class, "openRanges").succeeded().out());
    assertEquals("push outer ff00ff00\nstart overlapping 12345678\npush inner ffff0000\npop\npop\nend 77\n",
        jvm.set("nvtx.enabled", "true").run(CudaMemoryTest.class, "openRanges").succeeded().out());
  }

  @Test
  @Tag("process")
  void aVirtualThreadsRangesDoNotDependOnItsCarrier() throws Exception {
    String standIn = System.getProperty("rmmrs.test.stand-in");
    assumeTrue(standIn != null);
    assertEquals("start outer ff00ff00\nstart overlapping 12345678\nstart inner ffff0000\nend 77\nend 77\nend 77\n",
        new Jvm(folder).withVirtualThreads().env("NVTX_INJECTION64_PATH", standIn + "/libcuda.so.1")
            .set("nvtx.enabled", "true").run(CudaMemoryTest.class, "openRangesVirtually").succeeded().out());
  }

  static void openRangesVirtually() throws Exception {
    VirtualThreadsTest.inVirtualThreads(1, unused -> openRanges());
  }

  static void openRanges() {
    NvtxRange outer = new NvtxRange("outer", NvtxColor.GREEN);
    NvtxUniqueRange overlapping = new NvtxUniqueRange("overlapping", 0x12345678);
    NvtxRange.pushRange("inner", NvtxColor.RED);
    NvtxRange.popRange();
    outer.close();
    overlapping.close();
    assertThrows(IllegalStateException.class, overlapping::close);
  }
}
