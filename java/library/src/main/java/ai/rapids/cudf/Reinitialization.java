package ai.rapids.cudf;

import java.io.File;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;

/** Replaces every device's resource, after the hooks have let go of their buffers. */
final class Reinitialization {
  /** Guarded by itself. */
  private static final List<Runnable> HOOKS = new ArrayList<>();

  private Reinitialization() {}

  static void addHook(Runnable hook) {
    synchronized (HOOKS) {
      HOOKS.add(Objects.requireNonNull(hook, "hook"));
    }
  }

  static void removeHook(Runnable hook) {
    synchronized (HOOKS) {
      HOOKS.removeIf(registered -> registered.equals(hook));
    }
  }

  static void run(RmmOptions options) {
    // Whatever can be refused beforehand is, so that bad options leave the old resources in place.
    CurrentResource.requireNoReadLock();
    NativeLibrary.startForAllocator();
    int[] devices = options.devices.length == 0 ? new int[] {Cuda.getDevice()}
        : Arrays.stream(options.devices).map(ThreadDevice::checked).distinct().toArray();
    ResourceChains.validate(options.mode, options.initialPoolSize, options.maximumPoolSize);
    File log = !options.logging ? null : options.logFile != null ? options.logFile : NativeResource.defaultLogFile();

    List<Runnable> hooks;
    synchronized (HOOKS) {
      hooks = new ArrayList<>(HOOKS);
    }
    Collections.reverse(hooks);
    hooks.forEach(Runnable::run);
    Rmm.shutdown();
    CurrentResource.initialize(Arrays.stream(devices)
        .mapToObj(device -> () -> ThreadDevice.callOn(device, () -> build(options, log, device))));
  }

  private static RmmDeviceMemoryResource build(RmmOptions options, File log, int device) {
    Rmm.LogConf conf =
        log == null ? null : new Rmm.LogConf(NativeResource.logFileOfDevice(log.getAbsolutePath(), device), false);
    return ResourceChains.build(options.mode, options.initialPoolSize, options.maximumPoolSize, conf);
  }
}
