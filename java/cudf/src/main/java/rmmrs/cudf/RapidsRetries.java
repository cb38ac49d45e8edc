package rmmrs.cudf;

import ai.rapids.cudf.Rmm;
import java.lang.reflect.Method;
import java.util.Arrays;
import org.apache.spark.TaskContext;
import org.slf4j.LoggerFactory;

/**
 * Where spark-rapids' retry meets overflow. {@code seam.cpp} shows this class what a thread that has rolled back is
 * told next, and {@link RetryPolicy} decides.
 */
final class RapidsRetries implements OverflowHandler.Retries {
  private static final String JNI = "com.nvidia.spark.rapids.jni.";
  private static final String RETRY_LOOP = "com.nvidia.spark.rapids.RmmRapidsRetryIterator$RmmRapidsRetryIterator";
  /** From the loop to the method that began it. */
  private static final int FRAMES_OF_A_BLOCK = 4;

  private enum Block { NONE, WHOLE, SPLITTABLE }

  private final RetryPolicy policy = new RetryPolicy(Seam::figureOfCurrentPool);
  private final ThreadLocal<RetryPolicy.Task> tasks = new ThreadLocal<>();
  /** Of the thread's latest request. */
  private final ThreadLocal<Boolean> isLetByPolicy = ThreadLocal.withInitial(() -> false);
  private final Method threadId;
  private final Method stateOf;

  private RapidsRetries(Class<?> rmmSpark) throws NoSuchMethodException {
    threadId = rmmSpark.getMethod("getCurrentThreadId");
    stateOf = rmmSpark.getMethod("getStateOf", long.class);
  }

  /** For each executor that starts in this JVM, since each numbers its stages anew. */
  static synchronized void follow() {
    try {
      ClassLoader loader = Rmm.class.getClassLoader();
      RapidsRetries retries = new RapidsRetries(Class.forName(JNI + "RmmSpark", true, loader));
      if (OverflowHandler.retries == null) {
        rebind(Class.forName(JNI + "SparkResourceAdaptor", true, loader));
      }
      OverflowHandler.retries = retries;
    } catch (ReflectiveOperationException | LinkageError e) {
      LoggerFactory.getLogger(CudfPool.class).warn("Tasks will overflow to host memory without first retrying, since "
          + "this release of spark-rapids is not as expected: {}", e.toString());
    }
  }

  /** The error would end a task outside a retry block, and spark-rapids retries only the threads that it knows. */
  @Override
  public boolean goFirst(long size) {
    Block block = enclosingBlocks();
    boolean isRetried = block != Block.NONE && isRegistered();
    isLetByPolicy.set(isRetried && policy.letsOverflow(task(), block == Block.SPLITTABLE, size));
    if (!isRetried || isLetByPolicy.get()) {
      return false;
    }
    LiveBlocks.remarkOnRefusal("; it did not overflow, since the task could still retry or split");
    return true;
  }

  @Override
  public void noteRefusal() {
    if (isLetByPolicy.get()) {
      policy.noteRefusal(task());
    }
  }

  /** Returns whether to drop the order to split, which makes the retry loop try the same work again. */
  private static boolean takesPlaceOf(Throwable order) {
    RapidsRetries self = (RapidsRetries) OverflowHandler.retries;
    if (self == null || !Seam.hasOverflowHandler() || !order.getClass().getName().equals(JNI + "GpuSplitAndRetryOOM")) {
      return false;
    }
    Block block = enclosingBlocks();
    return block != Block.NONE && self.policy.overflowsInsteadOfSplitting(self.task(), block == Block.SPLITTABLE);
  }

  private RetryPolicy.Task task() {
    TaskContext context = TaskContext.get();
    long id = context == null ? -1 : context.taskAttemptId();
    if (tasks.get() == null || tasks.get().id != id) {
      tasks.set(context == null ? new RetryPolicy.Task(id, null, 0)
          : new RetryPolicy.Task(id, context.stageId(), context.attemptNumber()));
    }
    return tasks.get();
  }

  /** Describes the retry loops that would catch the thread's failure. */
  private static Block enclosingBlocks() {
    StackTraceElement[] stack = new Throwable().getStackTrace();
    Block found = Block.NONE;
    for (int at = 2; at < stack.length; at++) {
      if (stack[at].getClassName().equals(RETRY_LOOP) && wouldCatch(stack[at - 1], stack[at - 2])) {
        if (Arrays.stream(stack, at, Math.min(stack.length, at + FRAMES_OF_A_BLOCK))
            .noneMatch(frame -> frame.getMethodName().equals("withRetryNoSplit"))) {
          return Block.SPLITTABLE;
        }
        found = Block.WHOLE;
      }
    }
    return found;
  }

  /**
   * Tells from a loop's next two calls whether it runs its work, or waits to run it again. One that is reading its
   * input has nothing to split, and may lose an element if it tries again.
   */
  private static boolean wouldCatch(StackTraceElement first, StackTraceElement second) {
    boolean readsInput = second.getMethodName().equals("next") || second.getMethodName().equals("hasNext");
    return first.getMethodName().equals("next") ? !readsInput : first.getMethodName().equals("blockThreadUntilReady");
  }

  private boolean isRegistered() {
    try {
      return !stateOf.invoke(null, threadId.invoke(null)).toString().equals("UNKNOWN");
    } catch (ReflectiveOperationException e) {
      return false;
    }
  }

  private static native void rebind(Class<?> adaptor);
}
