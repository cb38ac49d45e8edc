package rmmrs.internal;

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

/** Loads the native library from the jar, or from a folder that a setting names. */
public final class LibraryLoader {
  private static final String FILE_NAME = "librmm_rs.so";

  private static boolean loaded;

  private LibraryLoader() {}

  /**
   * Refuses a class that a shading tool has moved, since native code knows classes by name.
   *
   * @param original the word "package" and that package's name. Such a tool rewrites a string that starts with a name
   */
  public static void requireNotRelocated(Class<?> type, String original) {
    String name = type.getName();
    if (!original.equals("package " + name.substring(0, Math.max(0, name.lastIndexOf('.'))))) {
      throw new IllegalStateException("The " + original + " has been relocated (shaded), so that one of its classes is "
          + name + ". The native library of rmm-rs finds classes by name, so exclude the package from relocation");
    }
  }

  /** Unpacks one of the jar's libraries to {@code java.io.tmpdir} and loads it, whatever the settings say. */
  public static void loadFromJar(String stem) throws IOException {
    loadCopy(resource("native/" + platform() + "/" + stem + "-" + jarVersion() + ".so"));
  }

  /** Loads it, unless that has been done. A failure names its cause, and may be retried. */
  public static synchronized void load() throws IOException {
    if (loaded) {
      return;
    }
    requireNotRelocated(LibraryLoader.class, "package rmmrs.internal");
    try {
      String expected = jarVersion();
      String directory = System.getProperty(Settings.NATIVE_DIRECTORY);
      if (directory == null) {
        loadFromJar("librmm_rs");
      } else {
        loadFile(Paths.get(directory, FILE_NAME).toAbsolutePath());
      }
      if (!version().equals(expected)) {
        throw new IOException("it is version " + version() + ", but the jar is version " + expected);
      }
    } catch (IOException | UnsatisfiedLinkError e) {
      throw new IOException("Could not load the native library, which the cuda and the host backend both "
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
    InputStream in = LibraryLoader.class.getResourceAsStream(name);
    if (in == null) {
      throw new FileNotFoundException("the jar has no " + name + "; it was built for another platform");
    }
    return in;
  }

  static native String figureNames();

  private static native String version();
}
