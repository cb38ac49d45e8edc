package rmmrs.spark;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.CudaMemInfo;
import ai.rapids.cudf.PinnedMemoryPool;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import ai.rapids.cudf.RmmByteSize;
import ai.rapids.cudf.RmmException;
import ai.rapids.cudf.RmmHolders;
import ai.rapids.cudf.RmmOptions;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.resource.ResourceInformation;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import rmmrs.internal.Settings;
import rmmrs.spill.SpillStore;

/** An executor's device, pools and spill store. In local mode, a later context sets them up again in the same JVM. */
final class ExecutorMemory implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(RmmPlugin.class);
  private static final String PER_THREAD_PROPERTY = "ai.rapids.cudf.per-thread-default-stream";
  /** With no more than this in use, the device has only our own CUDA context. */
  private static final long LARGEST_CONTEXT = 1L << 30;

  final SpillStore store;
  private boolean hasPinnedPool;

  /** A failure leaves nothing behind. */
  ExecutorMemory(PluginSettings settings, PluginContext context) {
    settings.properties.forEach(System::setProperty);
    requireDevice();
    if (settings.callSites != null) {
      RmmHolders.setCallSites(settings.callSites);
    }
    if (settings.properties.containsKey(PER_THREAD_PROPERTY)
        && Cuda.isPtdsEnabled() != Boolean.getBoolean(PER_THREAD_PROPERTY)) {
      throw new IllegalStateException("spark.rmm.perThreadDefaultStream comes too late, since this JVM has used the "
          + "library before; start the JVM with -D" + PER_THREAD_PROPERTY);
    }
    int device = assignedDevice(context, settings);
    Cuda.setDevice(device);
    initializePool(settings, device);
    try {
      initializePinnedPool(settings.pinnedSize, device);
      Path[] folders = localDirectories();
      store = SpillStore.install(settings.spilling.withDirectories(folders));
      LOG.info("A pool of {} on {} device {}, with {} pinned, spills to {}", RmmByteSize.format(Rmm.getPoolSize()),
          Cuda.getBackendName(), device, RmmByteSize.format(settings.pinnedSize), Arrays.toString(folders));
    } catch (RuntimeException | Error e) {
      releasePools();
      throw e;
    }
  }

  @Override
  public void close() {
    try {
      store.close();
    } finally {
      releasePools();
    }
  }

  private static void requireDevice() {
    try {
      Cuda.getBackendName();
    } catch (RuntimeException e) {
      throw new IllegalStateException("This executor has no usable GPU; " + PluginSettings.BACKEND
          + "=host runs without one. " + e.getMessage(), e);
    }
  }

  private static int assignedDevice(PluginContext context, PluginSettings settings) {
    ResourceInformation gpus = context.resources().get("gpu");
    String[] addresses = gpus == null ? new String[0] : gpus.addresses();
    if (addresses.length == 0) {
      if (Cuda.getDeviceCount() > 1) {
        LOG.warn("Spark assigned no GPU, so this executor takes the first; set spark.executor.resource.gpu.amount=1");
      }
      return 0;
    }
    if (addresses.length > 1) {
      LOG.warn("Spark assigned the GPUs {}, of which this executor takes the first", Arrays.toString(addresses));
    }
    return GpuAddress.toDevice(addresses[0], settings.gpuNumbering, System.getenv("CUDA_VISIBLE_DEVICES"),
        Cuda.getDeviceCount(), Cuda::getGpuUuid);
  }

  /** Each cluster manager chooses them in its own way, and only the block manager has the answer in all versions. */
  private static Path[] localDirectories() {
    return Arrays.stream(SparkEnv.get().blockManager().diskBlockManager().localDirs())
        .map(blocks -> blocks.getAbsoluteFile().toPath().getParent()).toArray(Path[]::new);
  }

  private static void initializePool(PluginSettings settings, int device) {
    CudaMemInfo memory = Cuda.memGetInfo();
    long size = settings.poolSize.applyAsLong(memory.free);
    long sizeOnFreeDevice = settings.poolSize.applyAsLong(memory.total);
    boolean isBusy = memory.total - memory.free > Math.max(LARGEST_CONTEXT, memory.total / 16);
    try {
      if (isBusy && sizeOnFreeDevice > size && settings.mode == RmmAllocationMode.POOL && Settings.remap()) {
        // Often the memory is still that of this executor's predecessor.
        Rmm.initialize(new RmmOptions().withPool(true).withInitialPoolSize(size).withMaximumPoolSize(sizeOnFreeDevice)
            .withDeviceHeadroom(memory.free - size));
      } else {
        Rmm.initialize(settings.mode, null, size);
      }
    } catch (OutOfMemoryError e) {
      throw new IllegalArgumentException(
          PluginSettings.POOL_SIZE + " is too large for device " + device + ". " + e.getMessage());
    }
  }

  private void initializePinnedPool(long size, int device) {
    if (size > 0) {
      PinnedMemoryPool.initialize(size, device);
      hasPinnedPool = PinnedMemoryPool.isInitialized();
      if (!hasPinnedPool) {
        throw new IllegalArgumentException(PluginSettings.PINNED_SIZE + " is " + RmmByteSize.format(size)
            + ", which could not be pinned; the cause is logged above");
      }
    }
  }

  private void releasePools() {
    if (hasPinnedPool) {
      PinnedMemoryPool.shutdown();
    }
    try {
      Rmm.shutdown();
    } catch (RmmException e) {
      LOG.warn("The pool stays until the process ends. {}", e.getMessage());
    }
  }
}
