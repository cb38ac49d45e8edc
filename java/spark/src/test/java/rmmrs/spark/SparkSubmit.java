package rmmrs.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Runs an application through Spark's own launcher, on the host backend and the loopback address. */
final class SparkSubmit {
  record Outcome(int exitCode, String out, String log) {
    /** The {@code name=value} lines of an application that has succeeded. */
    Map<String, String> findings() {
      assertEquals(0, exitCode, out + log);
      return out.lines().map(row -> row.split("=", 2)).filter(row -> row.length == 2)
          .collect(Collectors.toMap(row -> row[0], row -> row[1]));
    }
  }

  /** These JVMs are short-lived, and share two cores in CI. */
  static final String JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xshare:auto";

  private final Path folder;
  private final String line;
  private final List<String> arguments = new ArrayList<>();

  /** {@code line} is {@code spark3}, {@code spark4} or {@code pyspark}. */
  SparkSubmit(Path folder, String line, String master) {
    this.folder = folder;
    this.line = line;
    arguments.addAll(List.of("--master", master, "--jars",
        jar("plugin") + "," + jar("examples") + (line.equals("pyspark") ? "," + jar("scenarios") : "")));
    conf("spark.plugins", RmmPlugin.class.getName()).conf("spark.rmm.backend", "host").conf("spark.app.name", "test");
    conf("spark.ui.enabled", "false").conf("spark.master.rest.enabled", "false").conf("spark.driver.host", "127.0.0.1");
    conf("spark.local.dir", folder.resolve("local").toString());
  }

  SparkSubmit conf(String name, Object value) {
    arguments.addAll(List.of("--conf", name + "=" + value));
    return this;
  }

  /** Writes one plain file into a new folder. */
  SparkSubmit logEventsTo(Path events) throws IOException {
    return conf("spark.eventLog.enabled", true).conf("spark.eventLog.dir", Files.createDirectory(events))
        .conf("spark.eventLog.compress", false).conf("spark.eventLog.rolling.enabled", false);
  }

  Outcome run(Class<?> main, String... mainArguments) throws IOException, InterruptedException {
    Stream<String> application = Stream.of("--class", main.getName(), jar("scenarios"));
    return run(Stream.concat(application, Stream.of(mainArguments)).toList());
  }

  Outcome run(List<String> application) throws IOException, InterruptedException {
    Path home = Files.createDirectories(folder.resolve("home"));
    Path installed = Path.of(System.getProperty("rmmrs.test." + line));
    for (String part : line.equals("pyspark") ? List.of("jars", "python") : List.of("jars")) {
      Files.createSymbolicLink(home.resolve(part), installed.resolve(part));
    }
    List<String> command = new ArrayList<>(List.of(Path.of(System.getProperty("java.home"), "bin", "java").toString(),
        "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED", "--add-opens=java.base/java.nio=ALL-UNNAMED", "-Xmx1g",
        "-Djava.io.tmpdir=" + folder));
    command.addAll(List.of(JVM_OPTIONS.split(" ")));
    command.addAll(List.of("-cp", home + "/jars/*", "org.apache.spark.deploy.SparkSubmit"));
    command.addAll(arguments);
    command.addAll(application);

    Path out = folder.resolve("out");
    Path log = folder.resolve("log");
    ProcessBuilder builder = new ProcessBuilder(command).directory(folder.toFile());
    builder.environment().putAll(Map.of("SPARK_HOME", home.toString(), "JAVA_HOME", System.getProperty("java.home"),
        "SPARK_SCALA_VERSION", line.equals("spark4") ? "2.13" : "2.12", "SPARK_LOCAL_IP", "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME", "127.0.0.1"));
    Process process = builder.redirectOutput(out.toFile()).redirectError(log.toFile()).start();
    try {
      boolean ended = process.waitFor(240, TimeUnit.SECONDS);
      assertTrue(ended, "Spark did not end:\n" + Files.readString(out) + Files.readString(log));
    } finally {
      process.descendants().forEach(ProcessHandle::destroyForcibly);
      process.destroyForcibly();
    }
    return new Outcome(process.exitValue(), Files.readString(out), Files.readString(log));
  }

  private static String jar(String name) {
    return System.getProperty("rmmrs.test." + name);
  }
}
