package ai.rapids.cudf;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel.MapMode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CyclicBarrier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;
import rmmrs.spill.SpillableBuffer;

@SuppressWarnings("restricted")
class MemorySegmentsTest extends DeviceTest {
  private static final Linker LINKER = Linker.nativeLinker();

  private static MethodHandle libc(String name, FunctionDescriptor signature) {
    return LINKER.downcallHandle(LINKER.defaultLookup().find(name).orElseThrow(), signature);
  }

  /** Runs an action inside a downcall that was given the segment, and returns what it threw. */
  private static Throwable whileInUse(MemorySegment segment, Runnable action) throws Throwable {
    List<Throwable> thrown = new ArrayList<>();
    Runnable guarded = () -> {
      try {
        action.run();
      } catch (RuntimeException e) {
        thrown.add(e);
      }
    };
    MethodHandle run = MethodHandles.lookup().unreflect(Runnable.class.getMethod("run")).bindTo(guarded);
    try (Arena arena = Arena.ofConfined()) {
      // Sorting two bytes compares once, and the order does not matter.
      libc("qsort", FunctionDescriptor.ofVoid(ADDRESS, JAVA_LONG, JAVA_LONG, ADDRESS))
          .invokeExact(segment, 2L, 1L, LINKER.upcallStub(run, FunctionDescriptor.ofVoid(), arena));
    }
    assertEquals(1, thrown.size());
    return thrown.get(0);
  }

  @Test
  void aViewSharesItsBuffersBytesWithAnyThread() throws Exception {
    HostMemoryBuffer buffer = own(HostMemoryBuffer.allocate(16));
    MemorySegment view = MemorySegments.viewOf(buffer);
    assertEquals(List.of(buffer.getAddress(), 16L), List.of(view.address(), view.byteSize()));
    inThreads(4, index -> view.setAtIndex(JAVA_INT, index, index + 1));
    assertEquals(4, buffer.getInt(12));
    buffer.setLong(8, -7);
    assertEquals(-7, MemorySegments.viewOf(own(buffer.slice(8, 8))).get(JAVA_LONG, 0));
    assertThrows(IndexOutOfBoundsException.class, () -> view.get(JAVA_BYTE, 16));
    assertEquals(0, MemorySegments.viewOf(own(HostMemoryBuffer.allocate(0))).byteSize());
  }

  @Test
  void aViewEndsWithTheLastReference() {
    HostMemoryBuffer buffer = HostMemoryBuffer.allocate(8);
    MemorySegment view = MemorySegments.viewOf(buffer);
    ByteBuffer derived = view.asSlice(4).asByteBuffer();
    HostMemoryBuffer first = buffer.slice(0, 4);
    HostMemoryBuffer second = buffer.slice(4, 4);
    MemorySegment ofFirst = MemorySegments.viewOf(first);
    first.close();
    buffer.close();
    assertThrows(IllegalStateException.class, () -> ofFirst.get(JAVA_BYTE, 0));
    view.set(JAVA_INT, 4, 9);
    assertEquals(9, second.getInt(0));

    second.close();
    assertThrows(IllegalStateException.class, () -> view.get(JAVA_BYTE, 0));
    assertThrows(IllegalStateException.class, derived::get);
    assertContains(assertThrows(AssertionError.class, () -> MemorySegments.viewOf(buffer)).getMessage(), "closed");
    assertContains(assertThrows(IllegalStateException.class, buffer::close).getMessage(), "too many times");
  }

  @Test
  void aBufferStaysOpenWhileADowncallUsesIt() throws Throwable {
    HostMemoryBuffer buffer = HostMemoryBuffer.allocate(2);
    MemorySegment view = MemorySegments.viewOf(buffer);
    assertContains(whileInUse(view, buffer::close).getMessage(), "stays open", "downcall");
    assertEquals(1, buffer.getRefCount());
    buffer.setByte(1, (byte) 3);
    assertEquals(3, view.get(JAVA_BYTE, 1));
    buffer.close();
    assertFalse(view.scope().isAlive());
  }

  @Test
  void aSlicesViewEndsWhenAStrayCloseFreesItsMemory() {
    HostMemoryBuffer buffer = HostMemoryBuffer.allocateRaw(8);
    HostMemoryBuffer half = buffer.slice(4, 4);
    HostMemoryBuffer quarter = half.slice(2, 2);
    half.close();
    MemorySegment view = MemorySegments.viewOf(quarter);
    buffer.close();
    assertTrue(view.scope().isAlive());
    buffer.close();
    assertThrows(IllegalStateException.class, () -> view.get(JAVA_BYTE, 0));
    assertContains(assertThrows(IllegalStateException.class, quarter::close).getMessage(), "too many times");
  }

  @Test
  void aStoreAdoptsABufferOnlyWithoutItsView() throws Throwable {
    Rmm.initialize(POOL, null, MIB);
    HostMemoryBuffer buffer = HostMemoryBuffer.allocateRaw(2);
    MemorySegment view = MemorySegments.viewOf(buffer);
    view.fill((byte) 7);
    try (SpillStore store = SpillStore.install(new SpillOptions())) {
      assertContains(whileInUse(view, () -> store.adoptFromHost(buffer)).getMessage(), "stays open");
      assertEquals(1, buffer.getRefCount());
      try (SpillableBuffer adopted = store.adoptFromHost(buffer); DeviceMemoryBuffer pin = adopted.pin(null)) {
        assertFalse(view.scope().isAlive());
        assertFilled(pin, 7, null);
      }
    }
  }

  @Test
  void aLeakedSliceWithAViewLetsGoOfItsParent() throws Exception {
    HostMemoryBuffer buffer = own(HostMemoryBuffer.allocateRaw(8));
    buffer.noWarnLeakExpected();
    MemorySegments.viewOf(buffer.slice(0, 4));
    logged(index -> collectUntil(() -> buffer.getRefCount() == 1));
  }

  @Test
  void aReaderThatRacesWithTheCloseNeverTouchesUnmappedPages(@TempDir Path folder) throws Exception {
    Path file = Files.write(folder.resolve("file"), new byte[] {5});
    for (int round = 0; round < 50; round++) {
      HostMemoryBuffer buffer = HostMemoryBuffer.mapFile(file.toFile(), MapMode.READ_ONLY, 0, 1);
      MemorySegment view = MemorySegments.viewOf(buffer);
      assertTrue(view.isReadOnly());
      CyclicBarrier together = new CyclicBarrier(2);
      inThreads(2, index -> {
        together.await();
        if (index == 0) {
          buffer.close();
        } else {
          assertThrows(IllegalStateException.class, () -> {
            while (true) {
              assertEquals(5, view.get(JAVA_BYTE, 0));
            }
          });
        }
      });
    }
  }

  @Test
  void aLeakedBufferLivesAsLongAsItsView() throws Exception {
    HostMemoryBuffer buffer = HostMemoryBuffer.allocateRaw(8);
    buffer.noWarnLeakExpected();
    MemoryCleaner.Cleaner cleaner = buffer.cleaner;
    WeakReference<HostMemoryBuffer> weak = new WeakReference<>(buffer);
    List<MemorySegment> parts = new ArrayList<>(List.of(MemorySegments.viewOf(buffer).asSlice(4)));
    buffer = null;
    WeakReference<Object> garbage = new WeakReference<>(new Object());
    collectUntil(() -> garbage.get() == null);
    assertNotNull(weak.get());
    assertFalse(cleaner.isClean());
    parts.clear();
    collectUntil(cleaner::isClean);
  }

  @Test
  void aDeviceAddressReachesADowncallButCannotBeRead() throws Throwable {
    Rmm.initialize(POOL, null, MIB);
    DeviceMemoryBuffer buffer = Rmm.alloc(64);
    MemorySegment address = MemorySegments.addressOf(buffer);
    assertEquals(buffer.getAddress(), (long) libc("labs", FunctionDescriptor.of(JAVA_LONG, ADDRESS)).invoke(address));
    assertThrows(IndexOutOfBoundsException.class, () -> address.get(JAVA_BYTE, 0));
    buffer.close();
    assertContains(assertThrows(AssertionError.class, () -> MemorySegments.addressOf(buffer)).getMessage(), "closed");
  }
}
