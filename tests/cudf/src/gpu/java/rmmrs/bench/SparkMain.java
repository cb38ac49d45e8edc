package rmmrs.bench;

import java.util.concurrent.Callable;

/** Ends a JVM that has run queries. After a failed one, spark-rapids' shutdown would wait for the buffers it left. */
final class SparkMain {
  private SparkMain() {}

  static void haltAfter(Callable<Boolean> succeeds) {
    int status = 1;
    try {
      status = succeeds.call() ? 0 : 1;
    } catch (Throwable failure) {
      failure.printStackTrace();
    }
    Runtime.getRuntime().halt(status);
  }
}
