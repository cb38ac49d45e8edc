package ai.rapids.cudf;

import java.io.BufferedReader;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Locale;
import java.util.concurrent.ThreadLocalRandom;

/**
 * Loads the native library and starts a backend. Neither happens in a static initializer, so a failure
 * names its cause every time and can be retried.
 */
final class NativeLibrary {
  private static final String FILE_NAME = "librmm_rs.so";

  private static volatile boolean loaded;
  private static volatile String backend;

  private NativeLibrary() {}

  /** For calls that need no device. */
  static void load() {
    if (!loaded) {
      loadOnce();
    }
  }

  /** For {@link Cuda}'s calls. Returns the name of the backend. */
  static String start() {
    String running = backend;
    return running != null ? running : startOnce();
  }

  static boolean isStarted() {
    return backend != null;
  }

  /** For the allocator's calls, whose failures are {@link CudfException}s. */
  static void startForAllocator() {
    try {
      start();
    } catch (CudaFatalException e) {
      throw e;
    } catch (CudaException e) {
      throw new CudfException(e.getMessage(), e);
    }
  }

  private static synchronized String startOnce() {
    if (backend == null) {
      Settings.validateFlags();
      int choice = Settings.backend();
      long capacity = Settings.hostCapacity();
      int devices = Settings.hostDevices();
      load();
      backend = startBackend(choice, capacity, devices, Settings.PER_THREAD_DEFAULT_STREAM);
      announceExit();
    }
    return backend;
  }

  /** Native threads must stop calling into Java before the JVM stops. */
  private static void announceExit() {
    Thread hook = new Thread(NativeLibrary::noteExit, "rmm-exit");
    hook.setContextClassLoader(null);
    try {
      Runtime.getRuntime().addShutdownHook(hook);
    } catch (IllegalStateException exitingAlready) {
      noteExit();
    }
  }

  private static synchronized void loadOnce() {
    if (loaded) {
      return;
    }
    try {
      String expected = jarVersion();
      String directory = Settings.nativeDirectory();
      if (directory == null) {
        loadCopy(resource("native/" + platform() + "/librmm_rs-" + expected + ".so"));
      } else {
        loadFile(Paths.get(directory, FILE_NAME).toAbsolutePath());
      }
      if (!version().equals(expected)) {
        throw new IOException("it is version " + version() + ", but the jar is version " + expected);
      }
    } catch (IOException | UnsatisfiedLinkError e) {
      throw new CudfException("Could not load the native library, which the cuda and the host backend both "
          + "need: " + e + ". It is unpacked to java.io.tmpdir (" + System.getProperty("java.io.tmpdir")
          + "), unless ai.rapids.cudf.lib-native-dir names a folder that holds " + FILE_NAME, e);
    }
    loaded = true;
  }

  private static void loadFile(Path file) throws IOException {
    try {
      System.load(file.toString());
    } catch (UnsatisfiedLinkError e) {
      // The JVM gives each file to one class loader only.
      if (!String.valueOf(e.getMessage()).contains("another classloader")) {
        throw e;
      }
      loadCopy(Files.newInputStream(file));
    }
  }

  private static void loadCopy(InputStream source) throws IOException {
    // Files.createTempFile would seed a SecureRandom, which takes longer than all the rest of loading.
    String name = "librmm_rs-" + Long.toHexString(ThreadLocalRandom.current().nextLong()) + ".so";
    Path copy = Paths.get(System.getProperty("java.io.tmpdir"), name).toAbsolutePath();
    try (InputStream in = source) {
      Files.createFile(copy, PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rwx------")));
      try {
        try (OutputStream out = Files.newOutputStream(copy)) {
          byte[] block = new byte[1 << 16];
          for (int count = in.read(block); count >= 0; count = in.read(block)) {
            out.write(block, 0, count);
          }
        }
        System.load(copy.toString());
      } finally {
        Files.deleteIfExists(copy);
      }
    }
  }

  private static String platform() {
    String arch = System.getProperty("os.arch");
    return System.getProperty("os.name").toLowerCase(Locale.ROOT) + "-" + (arch.equals("amd64") ? "x86_64" : arch);
  }

  private static String jarVersion() throws IOException {
    try (BufferedReader in =
        new BufferedReader(new InputStreamReader(resource("native/version"), StandardCharsets.UTF_8))) {
      return in.readLine();
    }
  }

  private static InputStream resource(String name) throws FileNotFoundException {
    InputStream in = NativeLibrary.class.getResourceAsStream(name);
    if (in == null) {
      throw new FileNotFoundException("the jar has no " + name + "; it was built for another platform");
    }
    return in;
  }

  private static native String version();

  private static native String startBackend(int choice, long hostCapacity, int hostDevices, boolean perThreadStream);

  private static native void noteExit();

  /** Lets a test see that a panic arrives as an exception. */
  static native void provokePanic();
}
