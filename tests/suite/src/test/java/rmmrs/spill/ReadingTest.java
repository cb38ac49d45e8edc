package rmmrs.spill;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static rmmrs.spill.SpillableBuffer.Location.DEVICE;
import static rmmrs.spill.SpillableBuffer.Location.DISK;
import static rmmrs.spill.SpillableBuffer.Location.HOST;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Gate;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.MemoryBuffer;
import ai.rapids.cudf.Rmm;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Read-only pins, ranges, and buffers that start on the host. */
class ReadingTest extends SpillingTest {
  private static HostMemoryBuffer hostCopyOf(byte[] data) {
    HostMemoryBuffer host = HostMemoryBuffer.allocateRaw(data.length);
    host.setBytes(0, data, 0, data.length);
    return host;
  }

  private static void scan(SpillableBuffer buffer, int value) {
    try (DeviceMemoryBuffer pinned = buffer.pinReadOnly()) {
      assertFilled(pinned, value, null);
    }
  }

  @ParameterizedTest
  @CsvSource({"0, 40", "64, 40", "32, 40", "8, 60"})
  void tenScansWriteTheDataOnce(long hostMebibytes, long mostCopied) throws Exception {
    install(16 * MIB, options(hostMebibytes * MIB));
    List<SpillableBuffer> buffers = new ArrayList<>();
    for (int i = 0; i < 10; i++) {
      buffers.add(stamped(4 * MIB, i, null));
    }
    for (int i = 0; i < 100; i++) {
      scan(buffers.get(i % 10), i % 10);
      assertTrue(gauge("spillHostBytes") <= hostMebibytes * MIB);
    }
    assertTrue(gauge("spilledBytes") <= mostCopied * MIB, gauge("spilledBytes") + " bytes");
    assertTrue(gauge("spilledToDiskBytes") <= 40 * MIB, gauge("spilledToDiskBytes") + " bytes");
    assertEquals(424 * MIB, gauge("spilledBytes") + gauge("droppedUnchangedBytes"));
    buffers.forEach(SpillableBuffer::close);
    assertNothingIsLeft();
  }

  @ParameterizedTest
  @CsvSource({"0", "1048576"})
  void aWriteBesideAReadOnlyPinIsKept(long hostLimit) throws Exception {
    install(MIB, options(hostLimit));
    SpillableBuffer buffer = stamped(MIB, 1, null);
    store.spill(1);
    try (DeviceMemoryBuffer reader = buffer.pinReadOnly(); DeviceMemoryBuffer writer = buffer.pin()) {
      assertFilled(reader, 1, null);
      fill(writer, 2, null);
    }
    assertEquals(0, gauge("spillHostBytes") + gauge("spillDiskBytes"));
    store.spill(1);
    scan(buffer, 2);
    buffer.close();
    assertNothingIsLeft();
  }

  @Test
  void withoutADiskAKeptCopyMakesWayForABufferThatHasNone() {
    install(2 * MIB, options(MIB).withDirectories());
    SpillableBuffer clean = stamped(MIB, 1, null).setPriority(1);
    store.spill(1);
    scan(clean, 1);
    SpillableBuffer dirty = stamped(MIB, 2, null);
    Rmm.alloc(MIB).close();
    assertEquals(List.of(DEVICE, HOST), List.of(clean.getLocation(), dirty.getLocation()));
    assertStamp(dirty, 2, null);
    assertStamp(clean, 1, null);
  }

  @ParameterizedTest
  @CsvSource({"DEVICE, false", "HOST, false", "DISK, false", "DISK, true"})
  void aRangeIsReadFromWhereTheBufferIs(SpillableBuffer.Location location, boolean encrypted) throws Exception {
    install(32 * MIB, options(location == DISK ? 0 : GIB).withEncryption(encrypted));
    Random random = new Random(1);
    byte[] data = new byte[9_437_201];
    random.nextBytes(data);
    SpillableBuffer buffer = store.adoptFromHost(hostCopyOf(data));
    if (location == DEVICE) {
      buffer.pin().close();
    }
    for (int i = 0; i < 40; i++) {
      int count = i == 0 ? data.length : i == 1 ? 0 : random.nextInt(1 << random.nextInt(24));
      int offset = i % 4 == 1 ? data.length - count : random.nextInt(data.length - count + 1);
      try (MemoryBuffer target = i % 2 == 0 ? Rmm.alloc(count + 3) : HostMemoryBuffer.allocateRaw(count + 3)) {
        buffer.read(offset, target, 3, count, null);
        assertArrayEquals(Arrays.copyOfRange(data, offset, offset + count),
            Arrays.copyOfRange(read(target, null), 3, count + 3));
      }
    }
    assertEquals(location, buffer.getLocation());
    HostMemoryBuffer small = own(HostMemoryBuffer.allocateRaw(8));
    for (long[] range : new long[][] {{-1, 0, 1}, {data.length, 0, 1}, {0, 1, 8}, {0, 0, -1}, {Long.MAX_VALUE, 0, 2}}) {
      assertThrows(IndexOutOfBoundsException.class, () -> buffer.read(range[0], small, range[1], range[2], null));
    }
    buffer.close();
    assertThrows(IllegalStateException.class, () -> buffer.read(0, small, 0, 1, null));
    assertNothingIsLeft();
  }

  @ParameterizedTest
  @CsvSource({"true", "false"})
  void aReadComesAfterQueuedWritesToTheBufferAndToTheTarget(boolean spilled) {
    install(2 * MIB, options(MIB));
    Cuda.Stream slow = own(new Cuda.Stream(true));
    Cuda.Stream reader = spilled ? slow : own(new Cuda.Stream(true));
    SpillableBuffer buffer = stamped(MIB, spilled ? 2 : 1, null);
    store.spill(spilled ? 1 : 0);
    DeviceMemoryBuffer target = own(Rmm.alloc(MIB, reader));
    try (Gate gate = new Gate()) {
      gate.hold(slow);
      if (spilled) {
        fill(target, 3, slow);
      } else {
        try (DeviceMemoryBuffer pinned = buffer.pin(slow)) {
          fill(pinned, 2, slow);
        }
      }
      gate.openSoon();
      buffer.read(0, target, 0, MIB, reader);
    }
    assertFilled(target, 2, reader);
  }

  @Test
  void aBufferStartsOnTheHostWithinTheLimitOrStaysTheCallers() throws Exception {
    install(MIB, options(1000).withDirectories());
    byte[] data = new byte[600];
    Arrays.fill(data, (byte) 5);
    HostMemoryBuffer given = hostCopyOf(data);
    SpillableBuffer buffer = store.adoptFromHost(given);
    assertThrows(IllegalArgumentException.class, () -> store.adoptFromHost(given));
    assertEquals(List.of(HOST, 0L), List.of(buffer.getLocation(), Rmm.getMaximumTotalBytesAllocated()));
    HostMemoryBuffer tooMuch = own(hostCopyOf(data));
    assertContains(assertThrows(SpillException.class, () -> store.adoptFromHost(tooMuch)).getMessage(), "host limit");
    assertEquals(1, tooMuch.getRefCount());
    assertStamp(buffer, 5, null);
    assertEquals(0, given.getRefCount());
    store.adoptFromHost(HostMemoryBuffer.allocateRaw(0)).pinReadOnly().close();
    buffer.close();
    assertNothingIsLeft();
  }

  @Test
  void readersAndWritersShareBuffersWhileOthersSpillThem() throws Exception {
    install(MIB, options(256 * KIB));
    List<SpillableBuffer> shared = new ArrayList<>();
    int[] values = new int[64];
    for (int i = 0; i < values.length; i++) {
      shared.add(stamped(32 * KIB, 0, null));
    }
    inThreads(8, index -> {
      Random choices = new Random(index);
      try (Cuda.Stream stream = new Cuda.Stream(true); HostMemoryBuffer range = HostMemoryBuffer.allocateRaw(100)) {
        for (int step = 0; step < 500; step++) {
          int which = choices.nextInt(values.length);
          SpillableBuffer buffer = shared.get(which).setPriority(choices.nextInt(3));
          synchronized (buffer) {
            int action = choices.nextInt(4);
            if (action == 0) {
              buffer.read(1000, range, 0, 100, stream);
              assertFilled(range, values[which], stream);
              continue;
            }
            try (DeviceMemoryBuffer pinned = action == 1 ? buffer.pin(stream) : buffer.pinReadOnly(stream)) {
              assertFilled(pinned, values[which], stream);
              if (action == 1) {
                fill(pinned, ++values[which], stream);
              }
            }
          }
        }
      }
    });
    assertTrue(gauge("droppedUnchangedBytes") > 0 && gauge("spilledToDiskBytes") > 0);
    shared.forEach(SpillableBuffer::close);
    assertNothingIsLeft();
  }
}
