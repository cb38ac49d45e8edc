package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Supplier;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Reinitializing, several devices, and logs that are switched at run time. */
class LifecycleTest extends DeviceTest {
  @TempDir Path folder;

  @Test
  void hooksRunNewestFirstAndBadOptionsChangeNothing() {
    Rmm.initialize(POOL, null, MIB);
    DeviceMemoryBuffer cached = Rmm.alloc(1);
    List<String> calls = new ArrayList<>();
    Runnable removed = () -> calls.add("removed");
    for (Runnable hook : List.of(removed, () -> calls.add("first"), cached::close, () -> calls.add("last"), removed)) {
      Rmm.addReinitializeHook(hook);
      own(() -> Rmm.removeReinitializeHook(hook));
    }
    Rmm.removeReinitializeHook(removed);
    Map<String, Supplier<RmmOptions>> invalid = Map.of(
        "device 99", () -> new RmmOptions().withDevices(99),
        "'lots'", () -> new RmmOptions().withMaximumPoolSize("lots"),
        "2048", () -> new RmmOptions().withPool(true).withInitialPoolSize(2048).withMaximumPoolSize(1024),
        "RMM_LOG_FILE", () -> new RmmOptions().withLogging(true));
    invalid.forEach((value, options) -> assertContains(
        assertThrows(IllegalArgumentException.class, () -> Rmm.reinitialize(options.get())).getMessage(), value));
    assertEquals(MIB, Rmm.getPoolSize());

    Rmm.reinitialize(new RmmOptions().withPool(true).withManagedMemory(true).withInitialPoolSize(
        "1.5MiB").withMaximumPoolSize("3MiB"));
    assertEquals(List.of("last", "first"), calls);
    assertEquals("TRACK(POOL(MANAGED(), 1572864, 3145728))", Rmm.getCurrentDeviceResource().toString());
  }

  /** Only on the host backend: more managed memory than a real card has free can hang it. */
  @Test
  void aManagedPoolWithNoMaximumOutgrowsTheDevice() {
    assumeTrue(onHost());
    long device = Cuda.memGetInfo().total;
    Rmm.reinitialize(new RmmOptions().withPool(true).withManagedMemory(true).withInitialPoolSize(MIB));
    allocateMany(3, device / 2, null).forEach(this::own);
    assertEquals(device / 2 * 3, Rmm.getTotalBytesAllocated());
  }

  @Test
  void loggingIsSwitchedUnderOpenBuffers() throws IOException {
    assertThrows(RmmException.class, () -> RmmLogging.enable(folder.resolve("early").toFile()));
    File first = folder.resolve("first").toFile();
    Rmm.initialize(POOL, Rmm.logTo(first), MIB);
    assertEquals(Map.of(0, first), RmmLogging.getFiles());
    DeviceMemoryBuffer open = Rmm.alloc(1);
    RmmLogging.enable(folder.resolve("rmm.csv").toFile());
    Path second = folder.resolve("rmm.dev0.csv");
    assertEquals(Map.of(0, second.toFile()), RmmLogging.getFiles());
    open.close();
    own(Rmm.alloc(2));
    RmmLogging.disable();
    Rmm.alloc(3).close();
    assertEquals(Map.of(), RmmLogging.getFiles());
    assertEquals(List.of(2, 3), List.of(Files.readAllLines(first.toPath()).size(), Files.readAllLines(second).size()));
  }

  @Test
  void aDeviceStartsWithPlainMemoryAndReturnsToIt() {
    RmmDeviceMemoryResource plain = RmmDevices.getResource();
    assertTrue(plain.canFreeMemoryOf(own(new RmmCudaMemoryResource())));
    RmmDevices.setResource(new RmmPoolMemoryResource<>(plain, KIB, KIB)).close();
    assertOutOfMemory(2 * KIB, null);
    RmmDevices.resetResource().close();
    assertFalse(Rmm.isInitialized());
    assertEquals(2 * KIB, own(Rmm.alloc(2 * KIB)).getLength());
    assertContains(assertThrows(IllegalArgumentException.class, () -> RmmDevices.getResource(-3)).getMessage(), "-3");
  }

  @Test
  @Tag("process")
  void severalDevices() throws Exception {
    new Jvm(folder).set("backend", "host").set("host.devices", "3").env("RMM_LOG_FILE", "log")
        .run(LifecycleTest.class, "useSeveralDevices").succeeded();
    assertEquals(3, Files.readAllLines(folder.resolve("log.dev2")).size());
    assertEquals(1, Files.readAllLines(folder.resolve("log.dev0")).size());
  }

  static void useSeveralDevices() throws Exception {
    Rmm.initialize(POOL, null, MIB);
    try (DeviceBuffer visiting = RmmDevices.callOn(2, () -> new DeviceBuffer(1))) {
      visiting.resize(KIB);
      assertEquals(2, CudaMemory.describe(visiting.getAddress()).getDevice());
    }
    List<Integer> seen = new ArrayList<>();
    RmmDevices.callOn(2, () -> new RmmCallbackMemoryResource((size, stream) -> 256L * Cuda.getDevice(),
        (address, size, stream) -> seen.addAll(List.of((int) address, Cuda.getDevice())))).allocateBuffer(1).close();
    assertEquals(List.of(512, 2), seen);
    RmmDeviceMemoryResource second =
        RmmDevices.callOn(1, () -> new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), GIB, GIB));
    assertContains(assertThrows(IllegalArgumentException.class, () -> RmmDevices.setResource(2, second)).getMessage(),
        "device 1, not 2");
    RmmDevices.setResource(1, second);
    assertEquals(MIB, Rmm.getPoolSize());
    Cuda.setDevice(1);
    Recorder handler = new Recorder();
    Rmm.setEventHandler(handler, true);
    DeviceMemoryBuffer buffer = Rmm.alloc(GIB);
    assertEquals(1, CudaMemory.describe(buffer.getAddress()).getDevice());
    inThreads(1, index -> {
      assertEquals(0, Rmm.getTotalBytesAllocated());
      buffer.close();
      assertEquals(0, Cuda.getDevice());
    });
    assertEquals(List.of("allocated " + GIB, "deallocated " + GIB), handler.calls);
    assertWholePoolIsAllocatable();

    Rmm.reinitialize(new RmmOptions().withPool(true).withDevices(0, 2).withLogging(true));
    assertEquals(Set.of(0, 2), RmmLogging.getFiles().keySet());
    assertEquals(16 * GIB, Cuda.memGetInfo().free);
    Cuda.setDevice(2);
    assertEquals(8 * GIB, Rmm.getPoolSnapshot().getMappedBytes());
    Rmm.alloc(1).close();
    Rmm.shutdown();
    assertEquals(16 * GIB, Cuda.memGetInfo().free);
  }

  @Test
  @Tag("process")
  void theDiagnosticLogObeysItsLevels() throws Exception {
    new Jvm(folder).env("RMM_DEBUG_LOG_FILE", "debug.log").run(LifecycleTest.class, "logDiagnostics").succeeded();
    assertContains(new Jvm(folder).env("RMM_DEBUG_LOG_FILE", "/proc/nowhere").run(ProcessTest.class, "printBackend")
        .succeeded().err(), "/proc/nowhere", "cannot be opened");
  }

  static void logDiagnostics() throws IOException {
    Path log = Path.of("debug.log");
    assertFalse(RmmDiagnostics.shouldLog(RmmDiagnostics.Level.INFO));
    RmmDiagnostics.setLevel(RmmDiagnostics.Level.INFO);
    assertTrue(RmmDiagnostics.shouldLog(RmmDiagnostics.Level.INFO));
    Rmm.initialize(POOL, null, 8 * MIB);
    assertEquals("", Files.readString(log));
    RmmDiagnostics.flush();
    assertContains(Files.readString(log), "grew by 8388608 bytes");
    RmmDiagnostics.setFlushLevel(RmmDiagnostics.Level.INFO);
    assertEquals(RmmDiagnostics.Level.INFO, RmmDiagnostics.getFlushLevel());
    Rmm.trim();
    assertContains(Files.readString(log), "gave back 8388608 bytes");
    try (DeviceMemoryBuffer open = Rmm.alloc(77)) {
      Rmm.getTracker().logOutstandingAllocations();
      assertContains(Files.readString(log), "outstanding: " + open.getLength() + " bytes");
    }
  }
}
