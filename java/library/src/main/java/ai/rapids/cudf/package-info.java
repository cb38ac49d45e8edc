/**
 * GPU and host memory for the JVM, with the classes and behaviour of cuDF's memory API. Start at
 * {@link ai.rapids.cudf.Rmm}.
 *
 * <p>cuDF's names put everything into one package, so its layers are listed here with their internal classes, lowest
 * first. A call goes up only to {@code Rmm}'s natives, or where cuDF's signatures force it.
 *
 * <ol>
 *   <li>The native library. {@code NativeLibrary} starts it, over {@code rmmrs.internal}. {@code NativeCuda},
 *       {@code NativeNvtx} and {@code HostMemory} are its calls that involve no resource. {@code HostAccess} reads
 *       and writes host memory.
 *   <li>Buffers, streams and cleaners. {@code OnceCleaner} is the base of {@code SliceCleaner},
 *       {@code ActionCleaner} and {@code BlockCleaner}, which has one subclass for the device and one for the host. A
 *       {@code Registration} in a {@code ThreadState} finds a leak, the {@code LeakDaemon} frees it,
 *       and {@code RefCountHistory} explains it. {@code BlockSource} and {@code StreamIdentity} say where a block
 *       returns to. {@code ThreadDevice} knows a thread's device, and {@code MappedFiles} maps files.
 *       A {@code CallSiteSampler} picks the stacks to capture. A {@code Census} of the slots, completed by a
 *       {@code CallSiteEstimator}, adds up to {@code Holders} of one {@code Share} each, which {@code HolderText}
 *       writes for {@code PeakHolders} and for the {@code FailureReport} of a {@code Refused} allocation.
 *   <li>Resources. Each is a {@code NativeLeaf} or a {@code NativeWrapper} around one {@code NativeResource}.
 *       {@code ResourceChains} builds the chain of an allocation mode.
 *   <li>{@code Rmm} and the classes beside it. {@code CurrentResource} has the lock and the snapshot of what is
 *       installed. {@code Shutdown} and {@code Reinitialization} carry out those two calls, and
 *       {@code Reclaiming} keeps the spill store in the chain. {@code SpillHolders} shows it who holds memory.
 * </ol>
 */
package ai.rapids.cudf;
