package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.MemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmDevices;
import java.util.Objects;
import java.util.concurrent.CancellationException;
import java.util.function.Consumer;
import org.slf4j.LoggerFactory;
import rmmrs.internal.leaks.BufferObserver;
import rmmrs.internal.spill.SpillSupport;

/**
 * Holds spillable buffers. Any allocation that fails, and that the user's event handler does not rescue, moves idle
 * ones off the device. Every method may be called from any thread.
 *
 * <pre>{@code
 * Rmm.initialize(RmmAllocationMode.POOL, null, 8L << 30);
 * try (SpillStore store = SpillStore.install(new SpillOptions());
 *      SpillableBuffer batch = store.allocate(1L << 30, stream)) {
 *   ...
 * }
 * }</pre>
 */
public final class SpillStore implements AutoCloseable {
  private static volatile SpillStore installed;

  final Tally tally = new Tally();
  final long waitNanos;
  final SpilledCopies copies;
  final Budgets budgets;
  final Arbiter arbiter;
  final Catalog catalog;
  final Spiller spiller;
  final Restorer restorer;
  final ShortageHandler handler = new ShortageHandler(this);
  final Injections injections = new Injections();
  final LastResorts lastResorts = new LastResorts();
  final LongRemaps longRemaps = new LongRemaps(this);
  final Tasks tasks;
  final SpillFolders folders;
  final Movers movers = new Movers();
  final int device = Cuda.getDevice();
  /** A pool is replaced only once it is empty. */
  private final Runnable beforeReinitializing = () -> RmmDevices.callOn(device, () -> spill(Long.MAX_VALUE));

  private SpillStore(SpillOptions options, SpillFolders folders) {
    this.folders = folders;
    waitNanos = options.waitNanos;
    tasks = new Tasks(options.taskContext);
    copies = new SpilledCopies(options);
    budgets = new Budgets(copies::room);
    Roster roster = new Roster(waitNanos, () -> SpillSupport.get().bytesOfNativeClients(device) > 0);
    arbiter = new Arbiter(roster, budgets.pool, tally, () -> tasks.finishEnded() || tasks.collectLeaks(),
        this::abandonRestoreIfDone);
    catalog = new Catalog(copies, waitNanos, arbiter::advanceEpochs);
    spiller = new Spiller(this);
    restorer = new Restorer(this);
  }

  /**
   * Sets up the process's store, on the device of the initialized {@link Rmm}. It stays with that device when
   * {@link Rmm} is initialized anew. A failure leaves nothing behind.
   *
   * @throws ai.rapids.cudf.RmmException if {@link Rmm} is not initialized
   * @throws IllegalStateException if a store is installed already
   * @throws SpillException if a directory cannot be written to
   */
  public static synchronized SpillStore install(SpillOptions options) {
    if (installed != null) {
      throw new IllegalStateException("A spill store is installed already; close it first");
    }
    // This also loads the class that provides SpillSupport. Attaching names the error.
    Rmm.isInitialized();
    SpillFolders folders = new SpillFolders(options);
    try {
      SpillStore store = new SpillStore(options, folders);
      SpillSupport.get().attach(store.handler);
      installed = store;
      SpillSupport.beforeAllocation = options.taskContext == null ? null : TaskThread::current;
      SpillSupport.willBeRetried = TaskThread::willRollBack;
      SpillSupport.mayOverflow = TaskThread::mayOverflow;
      SpillSupport.spillForOverflow = ShortageHandler::spillForOverflow;
      Rmm.addReinitializeHook(store.beforeReinitializing);
      return store;
    } catch (RuntimeException | Error e) {
      folders.close();
      throw e;
    }
  }

  /**
   * Returns the installed store.
   *
   * @throws IllegalStateException if there is none
   */
  public static SpillStore current() {
    SpillStore store = installed;
    if (store == null) {
      throw new IllegalStateException("No spill store is installed. Call SpillStore.install, or on Spark set "
          + "spark.plugins=rmmrs.spark.RmmPlugin and call this from a task");
    }
    return store;
  }

  static SpillStore currentOrNull() {
    return installed;
  }

  /** Allocates a spillable buffer whose bytes are undefined; see {@link #adopt}. */
  public SpillableBuffer allocate(long size, Cuda.Stream stream) {
    requireUsable();
    DeviceMemoryBuffer memory = Rmm.alloc(size, stream);
    try {
      return adopt(memory, stream);
    } catch (RuntimeException | Error e) {
      memory.close();
      throw e;
    }
  }

  /**
   * Takes over a whole allocation, not a slice. The caller must neither use nor close it afterwards. If this
   * throws, it is still the caller's. On a thread with a {@link MemoryTask}, the result belongs to that task.
   * It stays with the {@link Tenant} or the limiting resource that it was allocated from. If it has no tenant, it gets
   * that of the task.
   *
   * @param stream the stream that the buffer was allocated on, whose queued work may still use it; null for the default
   * @throws IllegalArgumentException if the buffer is closed, is a slice, or has slices or other references
   * @throws OutOfMemoryError if the budget of that tenant has no room for it
   */
  public SpillableBuffer adopt(DeviceMemoryBuffer buffer, Cuda.Stream stream) {
    TaskThread self = requireAdoptable(buffer);
    SpillSupport support = SpillSupport.get();
    if (self != null && self.task.account != null && support.accountOf(buffer) == null) {
      support.assign(buffer, self.task.account);
    }
    Object source = support.sourceOf(buffer);
    SpillableBuffer made = new SpillableBuffer(this, self == null ? null : self.task, buffer,
        (TenantAccount) support.accountOf(buffer), support.routeOf(source).limits.isEmpty() ? null : source);
    return adopt(made, self, spillable -> {
      DeviceCopy copy = new DeviceCopy(buffer, new StreamUse(stream), budgets);
      try {
        catalog.add(spillable, copy, null, null);
      } catch (RuntimeException | Error e) {
        copy.disown();
        throw e;
      }
    });
  }

  /**
   * Takes over a host buffer in the same way, as a spillable buffer that has not been on the device yet. It counts
   * toward the host limit, and goes to disk if that has no room for it. No queued copy may still be writing to it.
   * Its {@code MemorySegment}, if it has one, ends.
   *
   * @throws IllegalArgumentException if the buffer is closed, is a slice, or has slices or other references
   * @throws IllegalStateException if a downcall or a channel is using that segment
   * @throws SpillException if there is room for it neither on the host nor on disk
   */
  public SpillableBuffer adoptFromHost(HostMemoryBuffer buffer) {
    TaskThread self = requireAdoptable(buffer);
    MemoryTask task = self == null ? null : self.task;
    SpillableBuffer made = new SpillableBuffer(this, task, buffer, task == null ? null : task.account, null);
    return adopt(made, self, spillable -> spiller.addFromHost(spillable, buffer));
  }

  /**
   * Spills ahead of need, by priority and age, until at least {@code bytes} have left the device or nothing more can.
   *
   * @return the bytes that left
   * @throws SpillException if a buffer cannot be moved; it then stays where it is
   */
  public long spill(long bytes) {
    if (bytes < 0) {
      throw new IllegalArgumentException("The bytes to spill must not be negative, but are " + bytes);
    }
    requireDevice();
    // So that a thread which has yet to follow its context does so, and its task gets the count.
    TaskThread.current();
    return spiller.spill(budgets.pool, bytes);
  }

  /**
   * Starts a task on the calling thread. Of two tasks, the one opened first is the older.
   *
   * @param name names the task in its report and in errors
   * @throws IllegalStateException if the thread has an open task
   */
  public MemoryTask openTask(String name) {
    requireOpen();
    return tasks.open(this, Objects.requireNonNull(name, "name"), null);
  }

  /**
   * Opens a tenant. Budgets may add up to more than the pool, whose idle buffers then leave by priority and age.
   *
   * @param budgetBytes the most device memory that its buffers take, each counted as a multiple of 256 bytes
   * @throws IllegalStateException if a tenant of that name is open
   */
  public Tenant openTenant(String name, long budgetBytes) {
    if (Objects.requireNonNull(name, "name").trim().isEmpty()) {
      throw new IllegalArgumentException("A tenant's name must not be blank");
    } else if (budgetBytes < 0) {
      throw new IllegalArgumentException("The budget of tenant '" + name + "' must not be negative: " + budgetBytes);
    }
    return Tenants.open(this, name, budgetBytes);
  }

  /** Gives a listener the report of each task that ends from now on, on the thread that ends it. */
  public void onTaskEnd(Consumer<TaskReport> listener) {
    tasks.listeners.add(Objects.requireNonNull(listener, "listener"));
  }

  /** Like {@link MemoryTask#injectFailure}, for the retry blocks of all tasks together. */
  public void injectFailure(MemoryTask.Injected outcome, int allocationsToSkip) {
    injections.add(outcome, allocationsToSkip);
  }

  /** Returns how many failures that were injected here have yet to strike. */
  public int getPendingFailures() {
    return injections.pending();
  }

  /** Closes every tenant and every buffer that is still open, and removes the spill files. */
  @Override
  public void close() {
    synchronized (SpillStore.class) {
      if (installed != this) {
        return;
      }
      SpillSupport.get().detach();
      SpillSupport.beforeAllocation = null;
      Rmm.removeReinitializeHook(beforeReinitializing);
      installed = null;
    }
    try {
      tasks.finishEnded();
      Tenants.of(this).forEach(Tenant::close);
      int left = catalog.closeAll();
      if (left > 0) {
        LoggerFactory.getLogger(SpillStore.class).info("Closed {} spillable buffer(s) with their store", left);
      }
    } finally {
      folders.close();
      movers.close();
    }
  }

  void requireDevice() {
    int own = Cuda.getDevice();
    if (own != device) {
      throw new IllegalStateException("The spill store is on device " + device + ", but this thread is on " + own);
    }
  }

  /** Returns the calling thread's part in its task, or null. */
  private TaskThread requireAdoptable(MemoryBuffer bytes) {
    requireUsable();
    int references = Objects.requireNonNull(bytes, "buffer").getRefCount();
    if (references != 1) {
      throw new IllegalArgumentException(
          "Only a buffer with one reference can be made spillable, but " + bytes + " has " + references);
    } else if (SpillSupport.get().isSlice(bytes)) {
      throw new IllegalArgumentException("Only a whole allocation can be made spillable, but " + bytes + " is a slice "
          + "or a pin, so spilling it would free nothing. Copy it into a buffer of its own");
    }
    TaskThread self = TaskThread.current();
    if (self != null && self.isInRetryBlock() && self.task.hasEnded()) {
      throw new CancellationException(self.task + " has ended, so nothing would close a new spillable buffer");
    }
    return self;
  }

  /** {@code add} gives the new buffer its bytes. */
  private SpillableBuffer adopt(SpillableBuffer spillable, TaskThread self, Consumer<SpillableBuffer> add) {
    if (spillable.account != null) {
      spillable.account.requireOpen();
    }
    boolean wasRunning = self != null && !self.task.hasEnded();
    add.accept(spillable);
    BufferObserver observer = BufferObserver.current;
    if (observer != null) {
      observer.onOpened(spillable, BufferObserver.Kind.SPILLABLE, spillable.length);
    }
    if (wasRunning && !self.task.own(spillable)) {
      // The task has ended under this call, and would have closed it a moment later.
      spillable.close();
    } else if (spillable.account != null) {
      spillable.account.add(spillable);
    }
    return spillable;
  }

  private void abandonRestoreIfDone() {
    restorer.abandonRestoreIfDone();
  }

  private void requireUsable() {
    requireOpen();
    if (!Rmm.isInitialized()) {
      throw new IllegalStateException("Rmm has been shut down; the spill store works again once it is initialized");
    }
    requireDevice();
  }

  void requireOpen() {
    if (installed != this) {
      throw closedError();
    }
  }

  static IllegalStateException closedError() {
    return new IllegalStateException("The spill store is closed");
  }
}
