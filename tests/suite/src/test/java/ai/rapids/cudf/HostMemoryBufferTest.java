package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.EOFException;
import java.io.File;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.ReadOnlyBufferException;
import java.nio.channels.FileChannel.MapMode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class HostMemoryBufferTest extends DeviceTest {
  @TempDir Path folder;

  @Test
  void valuesAreStoredInNativeOrderAtAnyOffset() {
    HostMemoryBuffer buffer = own(HostMemoryBuffer.allocate(29));
    buffer.setBoolean(0, true);
    buffer.setByte(1, (byte) -2);
    buffer.setShort(2, (short) -3);
    buffer.setInt(5, -4);
    buffer.setLong(9, -5L << 40);
    buffer.setFloat(17, 6.5f);
    buffer.setDouble(21, -7.25);
    List<Object> expected = List.of(true, (byte) -2, (short) -3, -4, -5L << 40, 6.5f, -7.25);
    assertEquals(expected, List.of(buffer.getBoolean(0), buffer.getByte(1), buffer.getShort(2), buffer.getInt(5),
        buffer.getLong(9), buffer.getFloat(17), buffer.getDouble(21)));
    ByteBuffer view = buffer.asByteBuffer();
    assertEquals(ByteOrder.nativeOrder(), view.order());
    assertEquals(expected, List.of(view.get(0) == 1, view.get(1), view.getShort(2), view.getInt(5), view.getLong(9),
        view.getFloat(17), view.getDouble(21)));
    assertThrows(AssertionError.class, () -> buffer.getLong(22));
    assertThrows(AssertionError.class, () -> buffer.setInt(-1, 0));
  }

  @Test
  void arraysOfSeveralMebibytesArriveWhole() {
    long[] values = new Random(1).longs(400_003).toArray();
    HostMemoryBuffer buffer = own(HostMemoryBuffer.allocate(8L * values.length));
    buffer.setLongs(3, values, 1, values.length - 1);
    assertEquals(values[300_001], buffer.getLong(3 + 8 * 300_000));
    long[] back = new long[values.length];
    back[0] = values[0];
    buffer.getLongs(back, 1, 3, values.length - 1);
    assertArrayEquals(values, back);
  }

  @Test
  void arrayOffsetsAreInElements() {
    HostMemoryBuffer buffer = own(HostMemoryBuffer.allocate(40));
    buffer.setInts(0, new int[] {1, 2, 3}, 1, 2);
    buffer.setLongs(8, new long[] {4, 5}, 1, 1);
    buffer.setShorts(16, new short[] {6, 7}, 1, 1);
    buffer.setFloats(20, new float[] {8, 9}, 1, 1);
    buffer.setDoubles(24, new double[] {10, 11}, 1, 1);
    int[] ints = new int[3];
    buffer.getInts(ints, 1, 0, 2);
    long[] longs = new long[2];
    buffer.getLongs(longs, 1, 8, 1);
    assertArrayEquals(new int[] {0, 2, 3}, ints);
    assertArrayEquals(new long[] {0, 5}, longs);
    assertEquals(List.of((short) 7, 9f, 11.0), List.of(buffer.getShort(16), buffer.getFloat(20), buffer.getDouble(24)));
    assertThrows(AssertionError.class, () -> buffer.getInts(ints, 2, 0, 2));
    assertThrows(AssertionError.class, () -> buffer.setLongs(0, longs, 0, 1L << 61));
  }

  @ParameterizedTest
  @CsvSource({"0, 5", "5, 0"})
  void longOverlappingCopiesAreRight(int from, int to) {
    byte[] bytes = new byte[3 << 20];
    new Random(1).nextBytes(bytes);
    HostMemoryBuffer buffer = own(HostMemoryBuffer.allocate(bytes.length));
    buffer.setBytes(0, bytes, 0, bytes.length);
    buffer.copyFromHostBuffer(to, buffer, from, bytes.length - 5);
    System.arraycopy(bytes, from, bytes, to, bytes.length - 5);
    assertEquals(ByteBuffer.wrap(bytes), own(buffer.sliceWithCopy(0, bytes.length)).asByteBuffer());
  }

  @Test
  void aShortStreamIsAnEofException() throws IOException {
    HostMemoryBuffer buffer = own(HostMemoryBuffer.allocate(300_000));
    byte[] bytes = new byte[299_999];
    bytes[299_998] = 9;
    buffer.copyFromStream(1, new ByteArrayInputStream(bytes), bytes.length);
    assertEquals(9, buffer.getByte(299_999));
    assertThrows(EOFException.class, () -> buffer.copyFromStream(0, new ByteArrayInputStream(bytes), 300_000));
  }

  @Test
  void filesAreMappedFromAnyOffset() throws IOException {
    File file = Files.write(folder.resolve("data"), new byte[5000]).toFile();
    try (HostMemoryBuffer mapped = HostMemoryBuffer.mapFile(file, MapMode.READ_WRITE, 4099, 1000)) {
      mapped.setByte(999, (byte) 7);
    }
    assertEquals(7, Files.readAllBytes(file.toPath())[5098]);
    HostMemoryBuffer readOnly = own(HostMemoryBuffer.mapFile(file, MapMode.READ_ONLY, 5098, 1));
    assertEquals(7, readOnly.getByte(0));
    assertThrows(ReadOnlyBufferException.class, () -> own(readOnly.slice(0, 1)).setByte(0, (byte) 1));
    assertTrue(readOnly.asByteBuffer().isReadOnly());
    assertThrows(IOException.class, () -> HostMemoryBuffer.mapFile(file, MapMode.READ_ONLY, 0, 100_000));
    assertThrows(IOException.class, () -> HostMemoryBuffer.mapFile(new File(file + "2"), MapMode.READ_WRITE, 0, 1));
  }

  @Test
  void unusualSizes() {
    assertEquals(0, own(HostMemoryBuffer.allocate(0)).asByteBuffer().capacity());
    assertThrows(IllegalArgumentException.class, () -> HostMemoryBuffer.allocate(-1));
    assertThrows(OutOfMemoryError.class, () -> HostMemoryBuffer.allocate(Long.MAX_VALUE));
  }

  @Test
  void theDefaultAllocatorCanBeReplaced() {
    HostMemoryAllocator original = DefaultHostMemoryAllocator.get();
    own(() -> DefaultHostMemoryAllocator.set(original));
    DefaultHostMemoryAllocator.set(new DefaultHostMemoryAllocator() {
      @Override
      public HostMemoryBuffer allocate(long bytes, boolean preferPinned) {
        return HostMemoryBuffer.allocateRaw(bytes + (preferPinned ? 1 : 2));
      }
    });
    assertEquals(11, own(HostMemoryBuffer.allocate(10)).getLength());
    assertEquals(12, own(PinnedMemoryPool.allocate(10)).getLength());
    setProperty("ai.rapids.cudf.prefer-pinned", "false");
    assertEquals(12, own(HostMemoryBuffer.allocate(10)).getLength());
  }

  @Test
  void printingShowsWords() {
    HostMemoryBuffer buffer = own(HostMemoryBuffer.allocate(9));
    buffer.setMemory(0, 9, (byte) 0xab);
    PrintStream original = System.out;
    own(() -> System.setOut(original));
    ByteArrayOutputStream printed = new ByteArrayOutputStream();
    System.setOut(new PrintStream(printed, true));
    buffer.printBuffer(2);
    assertEquals("BUFFER length = 9\nabababab abababab\nab\n", printed.toString());
  }

  @ParameterizedTest
  @CsvSource({"0, 0", "4096, 4096", "24GiB, 25769803776", "1.5 gib, 1610612736", "2k, 2048", "3MB, 3000000", "7 B, 7"})
  void sizesAreRead(String text, long bytes) {
    assertEquals(bytes, RmmByteSize.parse(text));
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "-1", "1.5", "GiB", "1,5GiB", "12 apples", "8EiB", "1e9"})
  void badSizesAreNamed(String text) {
    assertContains(assertThrows(IllegalArgumentException.class, () -> RmmByteSize.parse(text)).getMessage(),
        "'" + text + "'");
  }
}
