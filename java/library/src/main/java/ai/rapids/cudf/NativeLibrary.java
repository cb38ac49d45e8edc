package ai.rapids.cudf;

import java.io.IOException;
import rmmrs.internal.LibraryLoader;
import rmmrs.internal.Settings;

/** Starts a backend. That is not done in a static initializer, so a failure names its cause and can be retried. */
final class NativeLibrary {
  private static volatile boolean isLoaded;
  private static volatile String backend;
  private static Thread exitHook;

  private NativeLibrary() {}

  /** For calls that need no device. */
  static void load() {
    if (isLoaded) {
      return;
    }
    try {
      LibraryLoader.requireNotRelocated(NativeLibrary.class, "package ai.rapids.cudf");
      LibraryLoader.load();
      isLoaded = true;
    } catch (IOException | IllegalStateException e) {
      throw new CudfException(e.getMessage(), e.getCause());
    }
  }

  /** For {@link Cuda}'s calls. Returns the name of the backend. */
  static String start() {
    String running = backend;
    return running != null ? running : startOnce();
  }

  static boolean isStarted() {
    return backend != null;
  }

  /** For the allocator's calls, whose failures are {@link CudfException}s. */
  static void startForAllocator() {
    try {
      start();
    } catch (CudaFatalException e) {
      throw e;
    } catch (CudaException e) {
      throw new CudfException(e.getMessage(), e);
    }
  }

  private static synchronized String startOnce() {
    if (backend == null) {
      Settings.validate();
      load();
      backend = startBackend(
          Settings.BACKEND, Settings.HOST_CAPACITY, Settings.HOST_DEVICES, Settings.PER_THREAD_DEFAULT_STREAM);
    }
    return backend;
  }

  /** Native threads must stop calling an installed resource's handler before the JVM stops. */
  static synchronized void watchForExit() {
    if (exitHook == null) {
      exitHook = new Thread(NativeLibrary::noteExit, "rmm-exit");
      exitHook.setContextClassLoader(null);
      try {
        Runtime.getRuntime().addShutdownHook(exitHook);
      } catch (IllegalStateException exitingAlready) {
        noteExit();
      }
    }
  }

  /** For when no native block is left. A hook keeps its class loader alive. */
  static synchronized void stopWatchingForExit() {
    try {
      if (exitHook != null) {
        Runtime.getRuntime().removeShutdownHook(exitHook);
      }
      exitHook = null;
    } catch (IllegalStateException exitingAlready) {
      return;
    }
  }

  private static native String startBackend(
      String backendProperty, String capacityProperty, String devicesProperty, boolean perThreadDefaultStream);

  private static native void noteExit();

  /** Lets a test see that a panic arrives as an exception. */
  static native void provokePanic();
}
