package rmmrs.internal;

import java.util.function.Consumer;

/** Handles exceptions that Java makes a caller declare. */
public final class Unchecked {
  private Unchecked() {}

  /** Returns a new object once it has been filled, and closes it if that fails. */
  public static <T extends AutoCloseable> T filled(T fresh, Consumer<T> fill) {
    try {
      fill.accept(fresh);
      return fresh;
    } catch (RuntimeException | Error e) {
      closeAfter(e, fresh);
      throw e;
    }
  }

  /** Closes what a failure has made useless. */
  public static void closeAfter(Throwable failure, AutoCloseable unwanted) {
    try {
      unwanted.close();
    } catch (Exception | Error e) {
      failure.addSuppressed(e);
    }
  }

  /** For method handles, which declare {@code Throwable} though their targets throw nothing checked. */
  public static RuntimeException rethrow(Throwable thrown) {
    if (thrown instanceof Error) {
      throw (Error) thrown;
    }
    throw thrown instanceof RuntimeException ? (RuntimeException) thrown : new IllegalStateException(thrown);
  }
}
