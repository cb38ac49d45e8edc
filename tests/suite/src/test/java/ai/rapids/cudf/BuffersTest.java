package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Reference counts, slices, bounds and copies. */
class BuffersTest extends DeviceTest {
  @BeforeEach
  void initialize() {
    Rmm.initialize(POOL, null, 32 * MIB);
  }

  private HostMemoryBuffer host(byte... bytes) {
    HostMemoryBuffer buffer = own(HostMemoryBuffer.allocate(bytes.length));
    buffer.setBytes(0, bytes, 0, bytes.length);
    return buffer;
  }

  @Test
  void aSliceKeepsItsParentAlive() {
    DeviceMemoryBuffer parent = DeviceMemoryBuffer.allocate(1000);
    DeviceMemoryBuffer slice = parent.slice(100, 200);
    DeviceMemoryBuffer inner = slice.slice(200, 0);
    assertEquals(parent.getAddress() + 300, inner.getAddress());
    assertEquals(2, parent.getRefCount());
    parent.close();
    slice.close();
    assertEquals(1000, Rmm.getTotalBytesAllocated());
    inner.close();
    assertEquals(0, Rmm.getTotalBytesAllocated());
  }

  @Test
  void onClosedRunsOnEveryCloseAfterTheMemoryIsFree() {
    List<String> calls = new ArrayList<>();
    MemoryBuffer.EventHandler handler = count -> calls.add(count + ":" + Rmm.getTotalBytesAllocated());
    DeviceMemoryBuffer buffer = Rmm.alloc(8);
    assertNull(buffer.setEventHandler(handler));
    assertSame(handler, buffer.getEventHandler());
    buffer.incRefCount();
    buffer.close();
    buffer.close();
    assertThrows(IllegalStateException.class, buffer::close);
    assertThrows(IllegalStateException.class, buffer::incRefCount);
    assertEquals(List.of("1:8", "0:0", "-1:0"), calls);
  }

  @Test
  void boundsAreAlwaysCheckedAndCannotOverflow() {
    DeviceMemoryBuffer device = own(Rmm.alloc(16));
    HostMemoryBuffer host = host(new byte[16]);
    long[][] ranges = {
      {-1, 1}, {0, -1}, {0, 17}, {16, 1}, {17, 0}, {1, Long.MAX_VALUE}, {Long.MAX_VALUE, 2}, {Long.MIN_VALUE, 1},
    };
    for (long[] range : ranges) {
      assertThrows(AssertionError.class, () -> device.slice(range[0], range[1]));
      assertThrows(AssertionError.class, () -> device.sliceWithCopy(range[0], range[1]));
      assertThrows(AssertionError.class, () -> device.copyFromHostBuffer(range[0], host, 0, range[1]));
      assertThrows(AssertionError.class, () -> device.copyFromHostBuffer(host, range[0], range[1]));
      assertThrows(AssertionError.class, () -> host.setMemory(range[0], range[1], (byte) 1));
      assertThrows(AssertionError.class, () -> host.setBytes(0, new byte[16], range[0], range[1]));
    }
    assertEquals(1, device.getRefCount());
  }

  @Test
  void useAfterCloseIsRefused() {
    DeviceMemoryBuffer device = Rmm.alloc(16);
    device.close();
    assertContains(assertThrows(AssertionError.class, () -> device.slice(0, 1)).getMessage(), "closed");
    assertThrows(AssertionError.class, () -> host(new byte[16]).copyFromDeviceBuffer(device));
  }

  @Test
  void copiesLandWhereTheyShould() {
    Cuda.Stream stream = own(new Cuda.Stream(true));
    HostMemoryBuffer source = host(new byte[] {1, 2, 3, 4});
    DeviceMemoryBuffer device = own(Rmm.alloc(8, stream));
    device.copyFromHostBuffer(source, stream);
    device.copyFromHostBuffer(4, source, 2, 2);
    device.copyFromHostBufferAsync(6, source, 0, 1, stream);
    device.copyFromDeviceBufferAsync(7, device, 1, 1, stream);
    HostMemoryBuffer back = host(new byte[8]);
    back.copyFromDeviceBufferAsync(device, stream);
    stream.sync();
    assertArrayEquals(new byte[] {1, 2, 3, 4, 3, 4, 1, 2}, read(back, null));

    DeviceMemoryBuffer copy = own(device.sliceWithCopy(3, 2));
    Cuda.memset(device.getAddress(), (byte) 0, 8);
    assertArrayEquals(new byte[] {4, 3}, read(copy, null));
    Cuda.multiBufferCopyAsync(new long[] {device.getAddress(), device.getAddress() + 7},
        new long[] {copy.getAddress(), copy.getAddress() + 1}, new long[] {2, 1}, stream);
    assertArrayEquals(new byte[] {4, 3, 0, 0, 0, 0, 0, 3}, read(device, stream));
  }

  @Test
  void aViewOwnsNothing() {
    DeviceMemoryBuffer owner = own(Rmm.alloc(4));
    owner.copyFromHostBuffer(host(new byte[] {1, 2, 3, 4}));
    DeviceMemoryBufferView view = new DeviceMemoryBufferView(owner.getAddress(), 4);
    view.close();
    view.close();
    assertArrayEquals(new byte[] {2, 3}, read(view.slice(1, 2), null));
  }

  @Test
  void aUsersOwnBufferClassIsCleanedOnce() {
    AtomicInteger cleaned = new AtomicInteger();
    MemoryBuffer.MemoryBufferCleaner cleaner = new MemoryBuffer.MemoryBufferCleaner() {
      @Override
      protected boolean cleanImpl(boolean log) {
        return cleaned.incrementAndGet() == 1;
      }

      @Override
      public boolean isClean() {
        return cleaned.get() > 0;
      }
    };
    MemoryBuffer buffer = new BaseDeviceMemoryBuffer(256, 1, cleaner) {
      @Override
      public MemoryBuffer slice(long offset, long len) {
        return this;
      }
    };
    assertThrows(RmmException.class, () -> Rmm.shutdown(0, 0, TimeUnit.SECONDS));
    buffer.close();
    Rmm.shutdown();
    assertEquals(1, cleaned.get());
  }
}
