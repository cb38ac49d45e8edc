package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.File;
import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;

/** Runs a static method in a new JVM, for what can happen only once in a process. */
public final class Jvm {
  public record Outcome(int exitCode, String out, String err) {
    public Outcome succeeded() {
      assertEquals(0, exitCode, out + err);
      assertFalse(out.contains("WARNING in native method"), out);
      return this;
    }
  }

  private final List<String> command = new ArrayList<>();
  private final Map<String, String> environment = new HashMap<>();
  private final Path folder;

  public Jvm(Path folder) {
    this.folder = folder;
    command.addAll(List.of(Path.of(System.getProperty("java.home"), "bin", "java").toString(), "-Xcheck:jni",
        "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "--enable-native-access=ALL-UNNAMED", "-cp", classPath()));
    set("backend", System.getProperty("ai.rapids.cudf.backend", "cuda"));
  }

  static String classPath() {
    return Arrays.stream(System.getProperty("java.class.path").split(File.pathSeparator))
        .map(entry -> new File(entry).getAbsolutePath()).collect(Collectors.joining(File.pathSeparator));
  }

  public Jvm option(String option) {
    command.add(option);
    return this;
  }

  public Jvm set(String setting, String value) {
    return option("-Dai.rapids.cudf." + setting + "=" + value);
  }

  Jvm env(String name, String value) {
    environment.put(name, value);
    return this;
  }

  /** Skips the test if neither this JVM nor one that the build has found has virtual threads. */
  public Jvm withVirtualThreads() {
    if (Runtime.version().feature() < 21) {
      String newer = System.getProperty("rmmrs.test.java21");
      assumeTrue(newer != null, "needs Java 21 or later");
      command.set(0, newer);
    }
    return this;
  }

  /** Makes every write beyond that size of a file fail, as on a full disk. */
  public Jvm limitFileSize(long kibibytes) {
    command.addAll(0, List.of("bash", "-c", "ulimit -f " + kibibytes + " && exec \"$@\"", "bash"));
    return this;
  }

  /** The kernel passes this setting on to the JVM. */
  Jvm withoutHugePages() {
    command.addAll(0, List.of("python3", "-c",
        "import ctypes, os, sys; ctypes.CDLL(None).prctl(41, 1, 0, 0, 0); os.execv(sys.argv[1], sys.argv[1:])"));
    return this;
  }

  public Outcome run(Class<?> type, String method) throws IOException, InterruptedException {
    List<String> full = new ArrayList<>(command);
    full.addAll(List.of(Jvm.class.getName(), type.getName(), method));
    Path out = Files.createTempFile(folder, "out", "");
    Path err = Files.createTempFile(folder, "err", "");
    ProcessBuilder builder = new ProcessBuilder(full).directory(folder.toFile());
    builder.environment().putAll(environment);
    Process process = builder.redirectOutput(out.toFile()).redirectError(err.toFile()).start();
    try {
      assertTrue(process.waitFor(100, TimeUnit.SECONDS), method + " did not end");
    } finally {
      process.destroyForcibly();
    }
    assertEquals(0, folder.toFile().list((parent, name) -> name.startsWith("hs_err")).length, Files.readString(out));
    return new Outcome(process.exitValue(), Files.readString(out), Files.readString(err));
  }

  public static void main(String[] arguments) throws Throwable {
    try {
      Method method = Class.forName(arguments[0]).getDeclaredMethod(arguments[1]);
      method.setAccessible(true);
      method.invoke(null);
    } catch (InvocationTargetException e) {
      throw e.getCause();
    }
  }
}
