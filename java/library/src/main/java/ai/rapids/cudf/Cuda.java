package ai.rapids.cudf;

import rmmrs.internal.Settings;

/** Devices, streams and events. A call that fails throws {@link CudaException}. */
public class Cuda {
  /**
   * The legacy default stream, or each platform thread's own if {@link #isPtdsEnabled()}. On a virtual thread it is
   * always the legacy one. Closing it does nothing.
   */
  public static final Stream DEFAULT_STREAM = new Stream(StreamIdentity.DEFAULT, false);

  /** A queue of device work that runs in order, behind the caller. */
  public static final class Stream implements AutoCloseable {
    private final MemoryCleaner.Cleaner cleaner;
    private final boolean foreign;
    /** Null once closed. */
    private volatile StreamIdentity identity;

    /**
     * Creates a stream on the current device.
     *
     * @param isNonBlocking false if it and the legacy default stream are to wait for each other
     */
    public Stream(boolean isNonBlocking) {
      long[] handleAndId = NativeCuda.createStream(ThreadDevice.choice(), isNonBlocking);
      long id = handleAndId[1];
      identity = new StreamIdentity(handleAndId[0], id);
      foreign = false;
      cleaner = ActionCleaner.watch(this, "stream", () -> NativeCuda.closeStream(id));
    }

    Stream(StreamIdentity identity, boolean foreign) {
      this.identity = identity;
      this.foreign = foreign;
      cleaner = null;
    }

    /**
     * Wraps a {@code cudaStream_t} that another library made; 0, 1 and 2 are the default streams. The stream
     * must be alive now and whenever the wrapper is passed to a call; the driver cannot check that. It may be
     * destroyed while buffers allocated on it are open. Closing the wrapper does nothing.
     *
     * @throws CudaException if the stream is of a device that this library has not used, or of a context from
     *     {@code cuCtxCreate}
     */
    public static Stream wrap(long handle) {
      if (handle >= 0 && handle <= 2) {
        StreamIdentity[] defaults = {StreamIdentity.IMPLICIT, StreamIdentity.LEGACY, StreamIdentity.PER_THREAD};
        return new Stream(defaults[(int) handle], false);
      }
      long[] idAndForeign = NativeCuda.identifyStream(ThreadDevice.choice(), handle);
      return new Stream(new StreamIdentity(handle, idAndForeign[0]), idAndForeign[1] != 0);
    }

    /** Returns the {@code cudaStream_t}, for other libraries; 0 once closed. */
    public long getStream() {
      StreamIdentity known = identity;
      return known == null ? 0 : known.handleHere();
    }

    /** Makes later work on this stream wait for what the event last captured. The caller does not wait. */
    public void waitOn(Event event) {
      StreamIdentity stream = identity();
      NativeCuda.waitForEvent(ThreadDevice.choice(), event.number, stream.handle, stream.idHere());
    }

    /** Waits until the work queued so far is done. */
    public void sync() {
      identity().sync();
    }

    /** Destroys the stream. Queued work still runs, and buffers allocated on it can still be closed. */
    @Override
    public void close() {
      if (cleaner != null) {
        identity = null;
        cleaner.delRef();
        cleaner.clean(false);
        MemoryBuffer.keepReachable(this, null);
      }
    }

    @Override
    public String toString() {
      return "CUDA STREAM (" + (identity == null ? "closed" : "0x" + Long.toHexString(getStream())) + ")";
    }

    StreamIdentity identity() {
      StreamIdentity known = identity;
      if (known == null) {
        throw new IllegalStateException("The stream is closed");
      }
      return foreign ? identifyAgain(known) : known;
    }

    /** The owner may have destroyed the stream and been given the same handle for a new one. */
    private StreamIdentity identifyAgain(StreamIdentity known) {
      long id = NativeCuda.foreignStreamId(ThreadDevice.choice(), known.handle);
      if (id == known.id) {
        return known;
      }
      StreamIdentity successor = new StreamIdentity(known.handle, id);
      identity = successor;
      return successor;
    }
  }

  /** A marker in a stream's work. One that was never recorded counts as completed. */
  public static final class Event implements AutoCloseable {
    private final long number;
    private final MemoryCleaner.Cleaner cleaner;

    /** Creates an event without timing, whose {@link #sync()} spins. */
    public Event() {
      this(false, false);
    }

    /**
     * Creates an event.
     *
     * @param enableTiming whether it notes when it completes, which makes it slower
     * @param blockingSync whether {@link #sync()} sleeps instead of spinning
     */
    public Event(boolean enableTiming, boolean blockingSync) {
      long created = NativeCuda.createEvent(ThreadDevice.choice(), enableTiming, blockingSync);
      number = created;
      cleaner = ActionCleaner.watch(this, "event", () -> NativeCuda.closeEvent(created));
    }

    /** Captures the work queued so far on the default stream. */
    public void record() {
      record(DEFAULT_STREAM);
    }

    /** Captures the work queued so far on a stream, in place of what was captured before. */
    public void record(Stream stream) {
      StreamIdentity on = StreamIdentity.of(stream);
      NativeCuda.recordEvent(ThreadDevice.choice(), number, on.handle, on.idHere());
    }

    /** Tells whether the captured work is done. */
    public boolean hasCompleted() {
      return NativeCuda.isEventComplete(number);
    }

    /** Returns the time from an earlier event to this one. Both need timing, and must have completed. */
    public float elapsedMillisSince(Event start) {
      return NativeCuda.elapsedMillis(start.number, number);
    }

    /** Waits until the captured work is done. */
    public void sync() {
      NativeCuda.synchronizeEvent(number);
    }

    @Override
    public void close() {
      cleaner.delRef();
      cleaner.clean(false);
      MemoryBuffer.keepReachable(this, null);
    }

    @Override
    public String toString() {
      return "CUDA EVENT (" + (cleaner.isClean() ? "closed" : number) + ")";
    }
  }

  /** Returns the backend in use, {@code cuda} or {@code host}, starting it if need be. */
  public static String getBackendName() {
    return NativeLibrary.start();
  }

  /** Tells whether a device can be used. It never throws. */
  public static boolean isEnvCompatibleForTesting() {
    try {
      return getDeviceCount() > 0;
    } catch (RuntimeException e) {
      return false;
    }
  }

  /** Tells whether the default stream is each thread's own. */
  public static boolean isPtdsEnabled() {
    return Settings.PER_THREAD_DEFAULT_STREAM;
  }

  /** Returns the number of devices. */
  public static int getDeviceCount() {
    NativeLibrary.start();
    return NativeCuda.deviceCount();
  }

  /** Returns the calling thread's device. */
  public static int getDevice() {
    return NativeCuda.currentDevice(ThreadDevice.choice());
  }

  /**
   * Chooses the calling thread's device, and makes that device's primary context current.
   *
   * @throws CudfException if {@link Rmm} is initialized on another one
   */
  public static void setDevice(int device) {
    NativeLibrary.start();
    int adopted = NativeCuda.adoptedDevice();
    if (adopted >= 0 && adopted != device) {
      throw new CudfException("Cannot change to device " + device + ": Rmm is initialized on device " + adopted);
    }
    ThreadDevice.set(device);
  }

  /**
   * Switches the calling thread to {@link Rmm}'s device, so that other CUDA libraries use it too. A thread in a context
   * from {@code cuCtxCreate} stays there.
   */
  public static void autoSetDevice() {
    freeZero();
  }

  /** Creates the current device's context now instead of at its first use. */
  public static void freeZero() {
    NativeCuda.bindDevice(ThreadDevice.choice());
  }

  /** Returns the newest CUDA version that the driver supports, as in 12080 for 12.8; 0 on the host backend. */
  public static int getDriverVersion() {
    NativeLibrary.start();
    return NativeCuda.driverVersion();
  }

  /** Returns the CUDA version that this library uses, in the same form. No CUDA runtime is loaded. */
  public static int getRuntimeVersion() {
    NativeLibrary.start();
    return NativeCuda.apiVersion();
  }

  /** Returns the 9 of compute capability 9.0. */
  public static int getComputeCapabilityMajor() {
    return (int) NativeCuda.properties(getDevice())[0];
  }

  /** Returns the 0 of compute capability 9.0. */
  public static int getComputeCapabilityMinor() {
    return (int) NativeCuda.properties(getDevice())[1];
  }

  /** Returns who may use the current device. */
  public static CudaComputeMode getComputeMode() {
    return CudaComputeMode.values()[(int) NativeCuda.properties(getDevice())[2]];
  }

  /** Returns the 16 bytes that identify the current device, or the MIG instance that it is. */
  public static byte[] getGpuUuid() {
    return NativeCuda.uuid(getDevice());
  }

  /** Returns those of any device. It makes no context there, so it works while another process has the device. */
  public static byte[] getGpuUuid(int device) {
    return NativeCuda.uuid(ThreadDevice.checked(device));
  }

  /** Returns the current device's free and total memory. */
  public static CudaMemInfo memGetInfo() {
    long[] freeAndTotal = NativeCuda.memoryInfo(ThreadDevice.choice());
    return new CudaMemInfo(freeAndTotal[0], freeAndTotal[1]);
  }

  /** Waits for all work on the current device. */
  public static void deviceSynchronize() {
    NativeCuda.synchronizeDevice(ThreadDevice.choice());
  }

  /** Fills device memory on the default stream, and waits for it. */
  public static void memset(long dst, byte value, long count) {
    asyncMemset(dst, value, count);
    DEFAULT_STREAM.sync();
  }

  /** Queues a fill of device memory on the default stream. */
  public static void asyncMemset(long dst, byte value, long count) {
    asyncMemset(dst, value, count, DEFAULT_STREAM);
  }

  /** Queues a fill of device memory on a stream. */
  public static void asyncMemset(long dst, byte value, long count, Stream stream) {
    StreamIdentity.of(stream).fill(dst, value, count);
  }

  /** Queues one copy for each index of the three arrays, which must be equally long. */
  public static void multiBufferCopyAsync(long[] destAddrs, long[] srcAddrs, long[] copySizes, Stream stream) {
    if (destAddrs.length != srcAddrs.length || destAddrs.length != copySizes.length) {
      throw new IllegalArgumentException("There are " + destAddrs.length + " destinations, " + srcAddrs.length
          + " sources and " + copySizes.length + " sizes");
    }
    StreamIdentity on = StreamIdentity.of(stream);
    for (int i = 0; i < destAddrs.length; i++) {
      on.copy(destAddrs[i], srcAddrs[i], copySizes[i]);
    }
  }

  /** Tells an attached profiler to start collecting. */
  public static void profilerStart() {
    NativeCuda.setProfiling(ThreadDevice.choice(), true);
  }

  /** Tells an attached profiler to stop collecting. */
  public static void profilerStop() {
    NativeCuda.setProfiling(ThreadDevice.choice(), false);
  }
}
