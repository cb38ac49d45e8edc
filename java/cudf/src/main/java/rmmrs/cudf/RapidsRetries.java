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

  private final RetryPolicy policy = new RetryPolicy();
  private final ThreadLocal<RetryPolicy.Task> tasks = new ThreadLocal<>();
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
  public boolean goFirst() {
    return !policy.mayOverflow(task()) && isInRetryLoop() && isRegistered();
  }

  @Override
  public void noteOutcome(boolean hasOverflowed) {
    policy.noteOutcome(task(), hasOverflowed);
  }

  /** Returns whether to drop the order to split, which makes the retry loop try the same work again. */
  private static boolean takesPlaceOf(Throwable order) {
    RapidsRetries self = (RapidsRetries) OverflowHandler.retries;
    return self != null && Seam.hasOverflowHandler() && order.getClass().getName().equals(JNI + "GpuSplitAndRetryOOM")
        && isInRetryLoop() && self.policy.overflowsInsteadOfSplitting(self.task());
  }

  private RetryPolicy.Task task() {
    TaskContext context = TaskContext.get();
    long id = context == null ? -1 : context.taskAttemptId();
    if (tasks.get() == null || tasks.get().id != id) {
      tasks.set(policy.start(id, context == null ? null : context.stageId()));
    }
    return tasks.get();
  }

  private static boolean isInRetryLoop() {
    return Arrays.stream(new Throwable().getStackTrace()).anyMatch(frame -> frame.getClassName().equals(RETRY_LOOP));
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
