package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class DeviceBufferTest extends DeviceTest {
  @BeforeEach
  void initialize() {
    Rmm.initialize(POOL, null, 64 * MIB);
  }

  @Test
  void resizingKeepsTheContents() {
    DeviceBuffer buffer = own(DeviceBuffer.toDevice(new byte[] {1, 2, 3}));
    long address = buffer.getAddress();
    buffer.resize(2);
    buffer.reserve(1);
    assertEquals(List.of(address, 2L, 3L), List.of(buffer.getAddress(), buffer.getSize(), buffer.getCapacity()));
    buffer.reserve(MIB);
    assertEquals(MIB, Rmm.getTotalBytesAllocated());
    assertThrows(OutOfMemoryError.class, () -> buffer.resize(GIB));
    assertThrows(IllegalArgumentException.class, () -> buffer.resize(-1));
    buffer.prefetch();
    assertArrayEquals(new byte[] {1, 2}, buffer.toBytes());
  }

  @Test
  void aCopyIsIndependent() {
    DeviceBuffer original = own(DeviceBuffer.toDevice(new byte[] {1, 2, 3}));
    DeviceBuffer copy = own(original.copy());
    original.copyFrom(new byte[] {9});
    assertArrayEquals(new byte[] {1, 2, 3}, copy.toBytes());
    copy.copyFrom(own(original.slice()));
    byte[] larger = new byte[4];
    copy.copyTo(larger);
    assertArrayEquals(new byte[] {9, 2, 3, 0}, larger);
    assertThrows(IllegalArgumentException.class, () -> copy.copyFrom(larger));
    assertThrows(IllegalArgumentException.class, () -> copy.copyTo(new byte[2]));
  }

  @Test
  void longByteBuffersGoBothWays() {
    byte[] bytes = new byte[(int) (17 * MIB)];
    new Random(1).nextBytes(bytes);
    ByteBuffer source = ByteBuffer.wrap(bytes).position(5).asReadOnlyBuffer();
    DeviceBuffer buffer = own(DeviceBuffer.toDevice(source, own(new Cuda.Stream(true))));
    assertFalse(source.hasRemaining());
    ByteBuffer target = ByteBuffer.allocateDirect(bytes.length).put(bytes, 0, 5);
    buffer.copyTo(target);
    assertEquals(ByteBuffer.wrap(bytes), target.flip());
  }

  @Test
  void emptyAndClosedBuffers() {
    DeviceBuffer buffer = new DeviceBuffer(0);
    assertArrayEquals(new byte[0], buffer.toBytes());
    own(buffer.slice());
    buffer.close();
    assertThrows(IllegalStateException.class, buffer::close);
    assertThrows(AssertionError.class, () -> buffer.resize(1));
  }
}
