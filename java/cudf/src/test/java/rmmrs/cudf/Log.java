package rmmrs.cudf;

import java.io.StringWriter;
import java.util.List;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.core.Appender;
import org.apache.logging.log4j.core.Logger;
import org.apache.logging.log4j.core.appender.WriterAppender;
import org.apache.logging.log4j.core.config.Configurator;

/** What our loggers have said. */
final class Log {
  private static final StringWriter TEXT = new StringWriter();

  private Log() {}

  static void listen() {
    if (((Logger) LogManager.getLogger("rmmrs")).getLevel() == Level.INFO) {
      return;
    }
    // Spark replaces a default configuration when it first logs.
    Configurator.setRootLevel(Level.WARN);
    Configurator.setLevel("rmmrs", Level.INFO);
    Appender appender = WriterAppender.newBuilder().setName("test").setTarget(TEXT).build();
    appender.start();
    ((Logger) LogManager.getLogger("rmmrs")).addAppender(appender);
  }

  static void clear() {
    TEXT.getBuffer().setLength(0);
  }

  static String text() {
    return TEXT.toString();
  }

  /** Without the warning that every pool on the host backend earns. */
  static List<String> lines() {
    return text().lines().filter(line -> !line.startsWith("RMM_RS_BACKEND is host")).toList();
  }
}
