package ai.rapids.cudf;

import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import rmmrs.internal.Settings;

/** Replaces every device's resource, after the hooks have let go of their buffers. */
final class Reinitialization {
  /** The newest first. */
  static final List<Runnable> HOOKS = new CopyOnWriteArrayList<>();

  private Reinitialization() {}

  static void run(RmmOptions options) {
    Runnable initialization = prepare(options);
    HOOKS.forEach(Runnable::run);
    Rmm.shutdown();
    initialization.run();
  }

  /** Refuses whatever can be refused beforehand, so that bad options leave the old resources in place. */
  static Runnable prepare(RmmOptions options) {
    CurrentResource.requireNoReadLock();
    NativeLibrary.startForAllocator();
    int[] devices = options.devices.length == 0 ? new int[] {Cuda.getDevice()}
        : Arrays.stream(options.devices).map(ThreadDevice::checked).distinct().toArray();
    ResourceChains.validate(options.mode, options.initialPoolSize, options.maximumPoolSize);
    Settings.validatePool();
    Rmm.LogConf log = !options.logging ? null
        : Rmm.logTo(options.logFile != null ? options.logFile : NativeResource.defaultLogFile());
    return () -> CurrentResource.initialize(Arrays.stream(devices).mapToObj(device -> () -> ThreadDevice.callOn(device,
        () -> ResourceChains.build(options.mode, options.initialPoolSize, options.maximumPoolSize,
            options.deviceHeadroom, log, false))));
  }
}
