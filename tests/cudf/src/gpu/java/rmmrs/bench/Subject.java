package rmmrs.bench;

import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.Properties;
import rmmrs.bench.table.Metric;
import rmmrs.bench.table.Sample;
import rmmrs.cudf.CudfPool;
import rmmrs.cudf.PoolSnapshot;

/** The allocator that this JVM measures, and the file that its samples go to. run.sh names both. */
final class Subject {
  static final String NAME = System.getProperty("rmmrs.bench.subject");
  static final boolean OURS = NAME.equals(Sample.OURS);
  static final Path SAMPLES = Path.of(System.getProperty("rmmrs.bench.samples"));
  static final String CUDF_VERSION = cudfVersion();

  private Subject() {}

  /** Not for Spark, where the plugin does this. */
  static void install() {
    if (OURS) {
      CudfPool.install();
    }
  }

  /** Returns how long {@code Rmm.initialize} took, in milliseconds. */
  static double initialize(long bytes) {
    int mode = switch (NAME) {
      case Sample.OURS, Sample.STANDALONE, "POOL" -> RmmAllocationMode.POOL;
      case "ARENA" -> RmmAllocationMode.ARENA;
      case "CUDA_ASYNC" -> RmmAllocationMode.CUDA_ASYNC;
      default -> throw new IllegalArgumentException(NAME + " is not an allocator");
    };
    long start = System.nanoTime();
    Rmm.initialize(mode, null, bytes);
    double millis = (System.nanoTime() - start) / 1e6;
    requireInPlace(bytes);
    return millis;
  }

  /** Keeps NVIDIA's allocator from being measured under our name. */
  static void requireInPlace(long bytes) {
    if (OURS) {
      PoolSnapshot pool = CudfPool.getSnapshot();
      if (pool == null || Math.abs(pool.getMaximumBytes() - bytes) > bytes / 100) {
        throw new IllegalStateException("Expected our pool with " + bytes + " bytes, but found " + pool);
      }
    }
  }

  /** The version is part of the workload's name, so that samples from different jars stay apart. */
  static void record(String workload, Metric metric, double value) {
    new Sample(NAME, CUDF_VERSION + " " + workload, metric, Double.toString(value)).appendTo(SAMPLES);
  }

  /** The standalone jar cannot have NVIDIA's on its class path, so that is opened for its version alone. */
  private static String cudfVersion() {
    Properties properties = new Properties();
    Path beside = Path.of(System.getProperty("rmmrs.bench.cudf", ""));
    try (URLClassLoader loader = new URLClassLoader(new URL[] {beside.toUri().toURL()}, Subject.class.getClassLoader());
         InputStream in = loader.getResourceAsStream("cudf-java-version-info.properties")) {
      if (in != null) {
        properties.load(in);
      }
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
    return properties.getProperty("version", "unknown");
  }
}
