package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.File;
import java.io.IOException;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import rmmrs.internal.LibraryLoader;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;

/** Settings, loading and exiting, each in a JVM of its own. */
@Tag("process")
class ProcessTest extends DeviceTest {
  @TempDir Path folder;

  private String failureOf(Jvm jvm) throws Exception {
    return jvm.run(ProcessTest.class, "printFailureTwice").succeeded().out();
  }

  static void printFailureTwice() {
    RuntimeException first = assertThrows(RuntimeException.class, () -> Rmm.initialize(POOL, null, MIB));
    assertContains(assertThrows(first.getClass(), () -> Rmm.alloc(1)).getMessage(),
        first.getMessage().substring(0, 40));
    assertFalse(Cuda.isEnvCompatibleForTesting() || Rmm.isInitialized());
    try (HostMemoryBuffer pageable = HostMemoryBuffer.allocate(8)) {
      pageable.setLong(0, 7);
      assertEquals(7, pageable.getLong(0));
    }
    System.out.println(first);
  }

  @Test
  void misspeltSettingsListWhatIsValid() throws Exception {
    assertContains(failureOf(new Jvm(folder).set("backend", "hots")), "backend is 'hots'", "cuda, host, auto");
    assertContains(failureOf(new Jvm(folder).set("host.capacity", "24 GiBs")), "host.capacity", "'24 GiBs'", "MiB");
    assertContains(failureOf(new Jvm(folder).set("per-thread-default-stream", "ture")), "'ture'", "true, false");
  }

  @Test
  void withoutAGpuTheErrorNamesTheHostBackend() throws Exception {
    Jvm jvm = new Jvm(folder).env("CUDA_VISIBLE_DEVICES", "-1");
    assertContains(failureOf(jvm.set("backend", "cuda")), "CudfException: No usable GPU", "backend=host");
    assertEquals("host", jvm.set("backend", "auto").run(ProcessTest.class, "printBackend").succeeded().out());
  }

  static void printBackend() {
    System.out.print(Cuda.getBackendName());
  }

  @Test
  void theHostBackendHasTheCapacityItIsGiven() throws Exception {
    new Jvm(folder).set("backend", "host").set("host.capacity", "24GiB").run(ProcessTest.class, "use24GiB").succeeded();
  }

  static void use24GiB() {
    assertThrows(OutOfMemoryError.class, () -> Rmm.initialize(POOL, null, 24 * GIB + 256));
    Rmm.initialize(POOL, null, 24 * GIB);
    // This also ends the exchange of spare memory, during which a little is free.
    assertWholePoolIsAllocatable();
    assertEquals(0, Cuda.memGetInfo().free);
  }

  @Test
  void anUnusableTempFolderIsNamedAndCanBeAvoided() throws Exception {
    Jvm jvm = new Jvm(folder).option("-Djava.io.tmpdir=/proc/nowhere");
    assertContains(failureOf(jvm), "NoSuchFileException: /proc/nowhere", "lib-native-dir", "host backend");
    assertContains(failureOf(jvm.set("lib-native-dir", folder.toString())), folder + "/librmm_rs.so");
    unpackLibrary();
    jvm.run(ProcessTest.class, "printBackend").succeeded();
  }

  private void unpackLibrary() throws IOException {
    String version = new String(LibraryLoader.class.getResourceAsStream("native/version").readAllBytes()).trim();
    String arch = System.getProperty("os.arch").replace("amd64", "x86_64");
    Files.copy(LibraryLoader.class.getResourceAsStream("native/linux-" + arch + "/librmm_rs-" + version + ".so"),
        folder.resolve("librmm_rs.so"));
  }

  @Test
  void twoClassLoadersBothLoadAndLeaveNoFile() throws Exception {
    Path temp = Files.createDirectory(folder.resolve("temp"));
    Jvm jvm = new Jvm(folder).option("-Djava.io.tmpdir=" + temp);
    jvm.run(ProcessTest.class, "useTwoLoaders").succeeded();
    unpackLibrary();
    jvm.set("lib-native-dir", folder.toString()).run(ProcessTest.class, "useTwoLoaders").succeeded();
    assertArrayEquals(new String[0], temp.toFile().list());
  }

  private static Class<?> loadAgain(Class<?> type) throws Exception {
    List<URL> urls = new ArrayList<>();
    for (String entry : Jvm.classPath().split(File.pathSeparator)) {
      urls.add(new File(entry).toURI().toURL());
    }
    return new URLClassLoader(urls.toArray(new URL[0]), ClassLoader.getPlatformClassLoader()).loadClass(type.getName());
  }

  @Test
  void aClassLoaderThatHasShutDownGoesWithItsThreads() throws Exception {
    new Jvm(folder).run(ProcessTest.class, "dropLoaders").succeeded();
  }

  /** An application in a container, whose threads outlive it. It leaves closed things in static fields. */
  public static final class Application implements Runnable {
    private static final List<Object> KEPT = new ArrayList<>();

    @Override
    public void run() {
      Rmm.initialize(POOL, null, MIB);
      Rmm.setEventHandler(new Recorder());
      try (SpillStore store = SpillStore.install(new SpillOptions().withHostLimit(GIB));
          MemoryTask task = store.openTask("request"); DeviceMemoryBuffer buffer = Rmm.alloc(KIB)) {
        store.allocate(MIB / 2, null);
        task.retry(() -> Rmm.alloc(MIB / 2)).close();
        KEPT.addAll(List.of(buffer, Rmm.getCurrentDeviceResource()));
      }
      new RmmCallbackMemoryResource((size, stream) -> 0, (address, size, stream) -> { }).close();
      Rmm.allocCuda(KIB, null).close();
      HostMemoryBuffer.allocateRaw(1).noWarnLeakExpected();
      Rmm.shutdown();
    }
  }

  private static WeakReference<ClassLoader> runApplication() throws Exception {
    Class<?> application = loadAgain(Application.class);
    ((Runnable) application.getConstructor().newInstance()).run();
    return new WeakReference<>(application.getClassLoader());
  }

  static void dropLoaders() throws Exception {
    List<WeakReference<ClassLoader>> loaders = List.of(runApplication(), runApplication(), runApplication());
    collectUntil(() -> loaders.stream().allMatch(loader -> loader.get() == null));
    assertEquals(List.of(), Thread.getAllStackTraces().keySet().stream().map(Thread::getName)
        .filter(name -> name.startsWith("rmm-")).toList());
  }

  @Test
  void aLeakAfterTheCleanerHasEndedStartsAnother() throws Exception {
    assertContains(new Jvm(folder).run(ProcessTest.class, "leakAfterAPause").succeeded().err(), "WAS LEAKED");
  }

  static void leakAfterAPause() throws Exception {
    BooleanSupplier hasEnded =
        () -> Thread.getAllStackTraces().keySet().stream().noneMatch(thread -> thread.getName().startsWith("rmm-leak"));
    HostMemoryBuffer.allocateRaw(1).close();
    collectUntil(hasEnded);
    HostMemoryBuffer.allocateRaw(1);
    collectUntil(hasEnded);
  }

  static void useTwoLoaders() throws Exception {
    Rmm.initialize(POOL, null, MIB);
    Class<?> other = loadAgain(Rmm.class);
    other.getMethod("initialize", int.class, other.getClasses()[0], long.class).invoke(null, POOL, null, 2 * MIB);
    other.getMethod("alloc", long.class).invoke(null, 2 * MIB);
    assertEquals(2 * MIB, other.getMethod("getTotalBytesAllocated").invoke(null));
    assertWholePoolIsAllocatable();
  }

  @Test
  void aStreamOfAnotherLibraryIsOrderedByItsIdentity() throws Exception {
    assumeTrue(onRealDevice(), "needs a driver that two libraries share");
    new Jvm(folder).run(ProcessTest.class, "useForeignStream").succeeded();
  }

  static void useForeignStream() throws Exception {
    Class<?> foreignType = loadAgain(Cuda.Stream.class);
    Rmm.initialize(POOL, null, 16 * MIB);
    try (Gate gate = new Gate()) {
      DeviceMemoryBuffer buffer = null;
      for (int value = 1; value <= 2; value++) {
        AutoCloseable foreign = (AutoCloseable) foreignType.getConstructor(boolean.class).newInstance(true);
        Cuda.Stream stream = Cuda.Stream.wrap((long) foreignType.getMethod("getStream").invoke(foreign));
        if (buffer == null) {
          gate.hold(stream);
        } else {
          buffer.close();
        }
        buffer = Rmm.alloc(16 * MIB, stream);
        fill(buffer, value, stream);
        foreign.close();
      }
      gate.openLate();
      assertFilled(buffer, 2, null);
    }
  }

  @Test
  void everyThreadFollowsTheDeviceThatInitializeAdopted() throws Exception {
    new Jvm(folder).set("backend", "host").set("host.devices", "2").run(ProcessTest.class, "adoptSecond").succeeded();
  }

  static void adoptSecond() throws Exception {
    Cuda.Stream ofFirst = new Cuda.Stream(true);
    Cuda.setDevice(1);
    Rmm.initialize(POOL, null, GIB);
    assertContains(assertThrows(RmmException.class, () -> Rmm.alloc(1, ofFirst)).getMessage(), "another device");
    inThreads(1, index -> assertEquals(15 * GIB, Cuda.memGetInfo().free));
    assertThrows(CudfException.class, () -> Cuda.setDevice(0));
    Rmm.shutdown();
    inThreads(1, index -> assertEquals(0, Cuda.getDevice()));
    Rmm.initDefaultCudaDevice();
    inThreads(1, index -> assertEquals(1, Cuda.getDevice()));
    Rmm.cleanupDefaultCudaDevice();
    Cuda.setDevice(0);
  }

  @Test
  void exitingWhileALargePoolIsStillBeingMappedIsClean() throws Exception {
    for (String method : List.of("startALargePool", "startALargePoolAndExit")) {
      new Jvm(folder).set("host.capacity", "32GiB").run(ProcessTest.class, method).succeeded();
    }
  }

  static void startALargePool() {
    Rmm.initialize(POOL, null, Math.min(30 * GIB, Cuda.memGetInfo().free - GIB));
    Rmm.alloc(1).close();
  }

  static void startALargePoolAndExit() {
    startALargePool();
    Runtime.getRuntime().halt(0);
  }

  /** {@code rmmrs.test.exits} sets how many JVMs run. */
  @Test
  @Timeout(600)
  void exitingWithLiveBuffersAndRunningThreadsIsClean() throws Exception {
    AtomicInteger next = new AtomicInteger();
    inThreads(Math.min(5, Runtime.getRuntime().availableProcessors()), index -> {
      for (int run = next.getAndIncrement(); run < Integer.getInteger("rmmrs.test.exits", 6);
          run = next.getAndIncrement()) {
        new Jvm(folder).option("-Drun=" + run).run(ProcessTest.class, "exitInTheMiddle").succeeded();
      }
    });
  }

  static void exitInTheMiddle() throws InterruptedException {
    int run = Integer.getInteger("run");
    Rmm.initialize(new int[] {POOL, ASYNC, 0}[run % 3], null, 256 * MIB);
    if (run % 2 == 0) {
      Rmm.shutdown();
      Rmm.initialize(ARENA, null, 256 * MIB);
    }
    Rmm.setEventHandler(new Recorder(new long[] {MIB}, null));
    PinnedMemoryPool.initialize(64 * MIB);
    CountDownLatch busy = new CountDownLatch(200);
    for (int i = 0; i < 4; i++) {
      new Thread(() -> {
        Rmm.alloc(KIB).noWarnLeakExpected();
        while (true) {
          try (Cuda.Stream stream = new Cuda.Stream(true); DeviceMemoryBuffer buffer = Rmm.alloc(8 * MIB, stream)) {
            fill(buffer, 1, stream);
            stream.sync();
            busy.countDown();
          }
        }
      }).start();
    }
    busy.await();
    System.gc();
    System.exit(0);
  }
}
