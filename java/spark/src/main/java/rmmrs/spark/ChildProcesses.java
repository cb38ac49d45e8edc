package rmmrs.spark;

import java.util.Arrays;
import java.util.regex.Pattern;

/**
 * Where Spark feeds a Python or R worker, a pipe or a script, it computes the input on a thread of its own. The task's
 * thread meanwhile reads the process's output, and so waits for that thread. Spark has no hook for this.
 */
final class ChildProcesses {
  private static final Pattern INPUT_STREAMS = Pattern.compile("(java|jdk|sun|scala\\.io|org\\.apache\\.arrow)\\..*");
  private static final Pattern READERS = Pattern.compile("org\\.apache\\.spark\\.(api\\.(python|r)\\.|rdd\\.PipedRDD"
      + "|sql\\.execution\\.(python\\.|r\\.|BaseScriptTransformation)).*");

  private ChildProcesses() {}

  /** Whether the thread is in one of Spark's readers, and not in any code that those call for their input. */
  static boolean areReadBy(Thread thread) {
    return Arrays.stream(thread.getStackTrace()).map(StackTraceElement::getClassName)
        .filter(name -> !INPUT_STREAMS.matcher(name).matches()).findFirst()
        .filter(name -> READERS.matcher(name).matches()).isPresent();
  }
}
