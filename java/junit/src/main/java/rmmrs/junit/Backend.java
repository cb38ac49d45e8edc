package rmmrs.junit;

import ai.rapids.cudf.Cuda;
import org.junit.jupiter.api.extension.ExtensionConfigurationException;

/** Chooses the backend, which a JVM starts only once. */
final class Backend {
  private static final String PROPERTY = "ai.rapids.cudf.backend";

  private Backend() {}

  static void select() {
    String wanted = System.getProperty(PROPERTY, "").trim();
    if (wanted.isEmpty()) {
      wanted = "host";
      System.setProperty(PROPERTY, wanted);
    }
    String running = Cuda.getBackendName();
    if (!wanted.equalsIgnoreCase(running) && !wanted.equalsIgnoreCase("auto")) {
      throw new ExtensionConfigurationException("It is too late to choose the backend '" + wanted + "', since earlier "
          + "code has started '" + running + "'. Start the JVM with -D" + PROPERTY + "=" + wanted + ", or with -D"
          + PROPERTY + "=" + running + " to test on that");
    }
  }
}
