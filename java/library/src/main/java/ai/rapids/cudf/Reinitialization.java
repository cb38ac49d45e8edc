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
    // Whatever can be refused beforehand is, so that bad options leave the old resources in place.
    CurrentResource.requireNoReadLock();
    NativeLibrary.startForAllocator();
    int[] devices = options.devices.length == 0 ? new int[] {Cuda.getDevice()}
        : Arrays.stream(options.devices).map(ThreadDevice::checked).distinct().toArray();
    ResourceChains.validate(options.mode, options.initialPoolSize, options.maximumPoolSize);
    Settings.remap();
    Settings.decayMillis();
    Rmm.LogConf log = !options.logging ? null
        : Rmm.logTo(options.logFile != null ? options.logFile : NativeResource.defaultLogFile());

    HOOKS.forEach(Runnable::run);
    Rmm.shutdown();
    CurrentResource.initialize(Arrays.stream(devices).mapToObj(device -> () -> ThreadDevice.callOn(device,
        () -> ResourceChains.build(options.mode, options.initialPoolSize, options.maximumPoolSize,
            options.deviceHeadroom, log, false))));
  }
}
