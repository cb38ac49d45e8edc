package rmmrs.spark;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** Runs an application through Spark's own launcher, on the host backend and the loopback address. */
final class SparkSubmit {
  record Outcome(int exitCode, String out, String log) {}

  /** These JVMs are short-lived, and share two cores in CI. */
  static final String JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xshare:auto";

  private final Path folder;
  private final String line;
  private final List<String> arguments = new ArrayList<>();

  /** {@code line} is {@code spark3} or {@code spark4}. */
  SparkSubmit(Path folder, String line, String master) {
    this.folder = folder;
    this.line = line;
    arguments.addAll(List.of("--master", master, "--jars", jar("plugin") + "," + jar("examples")));
    conf("spark.plugins", RmmPlugin.class.getName()).conf("spark.rmm.backend", "host").conf("spark.app.name", "test");
    conf("spark.ui.enabled", "false").conf("spark.master.rest.enabled", "false").conf("spark.driver.host", "127.0.0.1");
    conf("spark.local.dir", folder.resolve("local").toString());
  }

  SparkSubmit conf(String name, Object value) {
    arguments.addAll(List.of("--conf", name + "=" + value));
    return this;
  }

  Outcome run(Class<?> main, String... mainArguments) throws IOException, InterruptedException {
    Path home = Files.createDirectories(folder.resolve("home"));
    Files.createSymbolicLink(home.resolve("jars"), Path.of(System.getProperty("rmmrs.test.homes"), line, "jars"));
    List<String> command = new ArrayList<>(List.of(Path.of(System.getProperty("java.home"), "bin", "java").toString(),
        "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED", "--add-opens=java.base/java.nio=ALL-UNNAMED", "-Xmx1g",
        "-Djava.io.tmpdir=" + folder));
    command.addAll(List.of(JVM_OPTIONS.split(" ")));
    command.addAll(List.of("-cp", home + "/jars/*", "org.apache.spark.deploy.SparkSubmit", "--class", main.getName()));
    command.addAll(arguments);
    command.add(jar("scenarios"));
    command.addAll(List.of(mainArguments));

    Path out = folder.resolve("out");
    Path log = folder.resolve("log");
    ProcessBuilder builder = new ProcessBuilder(command).directory(folder.toFile());
    builder.environment().putAll(Map.of("SPARK_HOME", home.toString(), "JAVA_HOME", System.getProperty("java.home"),
        "SPARK_SCALA_VERSION", line.equals("spark3") ? "2.12" : "2.13", "SPARK_LOCAL_IP", "127.0.0.1",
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
