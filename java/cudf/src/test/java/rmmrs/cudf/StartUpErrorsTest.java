package rmmrs.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.Rmm;
import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Modifier;
import java.net.URI;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.slf4j.Logger;

/** Class paths on which {@link CudfPool#install()} refuses. {@link CudfPoolTest} has the call that comes too late. */
class StartUpErrorsTest {
  private static final Path CUDF = jarOf(Rmm.class);
  private static final Path OWN_LIBRARY = Path.of(System.getProperty("rmmrs.test.library"));

  @TempDir
  Path folder;

  @Test
  void withoutCudf() throws Exception {
    assertRefused(List.of(), "cannot find cuDF", "same class path");
  }

  @Test
  void besideOurOwnLibraryInEitherOrder() throws Exception {
    assertRefused(List.of(OWN_LIBRARY, CUDF), OWN_LIBRARY.toString(), "Remove it");
    assertRefused(List.of(CUDF, OWN_LIBRARY), OWN_LIBRARY.toString(), "Remove it");
  }

  @ParameterizedTest
  @ValueSource(strings = {"24.12.0", "25.05.0", "26.04.0-SNAPSHOT", "26.8.1", "${project.version}"})
  void underAnotherVersion(String version) throws Exception {
    assertRefused(List.of(classesOnly(version)), "does not support cuDF " + version, "25.04, 25.06", "a later one");
  }

  @Test
  void underAnUnknownVersion() throws Exception {
    assertRefused(List.of(classesOnly("")), "cannot tell which cuDF", "cudf-java-version-info.properties");
  }

  @Test
  void underTwoVersions() throws Exception {
    assertRefused(List.of(CUDF, classesOnly("25.04.0")), "Several versions", "25.04.0=", CUDF.toString());
  }

  @Test
  void underACudfWithoutItsNativeLibrary() throws Exception {
    assertRefused(List.of(classesOnly("26.08.1")), "cuDF could not load its own native library");
  }

  @Test
  void underACudfThatIsNotWhatItClaims() throws Exception {
    unpack(Path.of(System.getProperty("rmmrs.test.olderCudf")), "amd64");
    assertRefused(List.of(classesOnly("26.12.0")), "does not support cuDF 26.12.0, which differs", "CCCL");
  }

  @Test
  void inASecondClassLoader() throws Exception {
    System.setProperty("rmmrs.cudf.installed", "26.08.1");
    try {
      assertRefused(List.of(CUDF), "Another class loader");
    } finally {
      System.clearProperty("rmmrs.cudf.installed");
    }
  }

  @Test
  void theJarHasNoClassOfCudfs() throws IOException {
    try (JarFile jar = new JarFile(jarOf(CudfPool.class).toFile())) {
      assertEquals(List.of(), jar.stream().filter(entry -> entry.getName().startsWith("ai/")).toList());
    }
  }

  /** The JVM looks for a native method in every loaded library, ours included. */
  @Test
  void ourLibraryExportsNoNativeMethodOfCudfs() throws Exception {
    Set<String> shared = nativeMethods(OWN_LIBRARY);
    assertTrue(shared.contains("ai.rapids.cudf.BlockSource.allocateBlock"));
    shared.retainAll(nativeMethods(CUDF));
    assertEquals(Set.of(), shared);
  }

  private static Set<String> nativeMethods(Path file) throws Exception {
    Set<String> names = new TreeSet<>();
    URL[] urls = {file.toUri().toURL(), jarOf(Logger.class).toUri().toURL()};
    try (JarFile jar = new JarFile(OWN_LIBRARY.toFile());
        URLClassLoader loader = new URLClassLoader(urls, ClassLoader.getPlatformClassLoader())) {
      for (String entry : jar.stream().map(JarEntry::getName).toList()) {
        // MemorySegments names classes of Java 22.
        if (entry.matches("ai/(?!.*MemorySegments).*\\.class") && loader.findResource(entry) != null) {
          Class<?> type = loader.loadClass(entry.replace(".class", "").replace('/', '.'));
          Stream.of(type.getDeclaredMethods()).filter(method -> Modifier.isNative(method.getModifiers()))
              .forEach(method -> names.add(type.getName() + "." + method.getName()));
        }
      }
    }
    return names;
  }

  /** cuDF's classes without its native libraries, claiming a version. */
  private Path classesOnly(String version) throws IOException {
    unpack(CUDF, "ai");
    Files.writeString(folder.resolve("cudf-java-version-info.properties"), "version=" + version);
    return folder;
  }

  private void unpack(Path file, String top) throws IOException {
    try (FileSystem jar = FileSystems.newFileSystem(file); Stream<Path> entries = Files.walk(jar.getPath(top))) {
      for (Path entry : entries.toList()) {
        Files.copy(entry, folder.resolve(entry.toString()));
      }
    }
  }

  private static void assertRefused(List<Path> classPath, String... words) throws Exception {
    List<URL> urls = new ArrayList<>();
    Stream<Path> always = Stream.of(jarOf(CudfPool.class), jarOf(Logger.class));
    for (Path entry : Stream.concat(classPath.stream(), always).toList()) {
      urls.add(entry.toUri().toURL());
    }
    try (URLClassLoader loader = new URLClassLoader(urls.toArray(URL[]::new), ClassLoader.getPlatformClassLoader())) {
      Class<?> pool = loader.loadClass(CudfPool.class.getName());
      Throwable failure =
          assertThrows(InvocationTargetException.class, () -> pool.getMethod("install").invoke(null)).getCause();
      assertInstanceOf(IllegalStateException.class, failure);
      for (String word : words) {
        assertTrue(failure.getMessage().contains(word), failure.getMessage());
      }
      assertNull(pool.getMethod("getSnapshot").invoke(null));
    }
  }

  private static Path jarOf(Class<?> type) {
    return Path.of(URI.create(type.getProtectionDomain().getCodeSource().getLocation().toString()));
  }
}
