package rmmrs.cudf;

import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import rmmrs.internal.sites.CallSite;

/** The thread and the Java stack of an allocation, and what that stack says in spark-rapids' terms. */
final class Origin {
  private static final Pattern LIBRARY = Pattern.compile(
      "rmmrs\\.cudf\\.(Origins?|LiveBlocks)|(ai\\.rapids\\.cudf|com\\.nvidia\\.spark\\.rapids\\.jni)\\..*");
  /** These only close, time or retry the code that they call. */
  private static final Pattern NOISE = Pattern.compile("scala\\..*|com\\.nvidia\\.spark\\.rapids\\."
      + "(Arm|RmmRapidsRetryIterator|RapidsPluginImplicits|Nvtx|GpuMetric).*");
  private static final Pattern RAPIDS =
      Pattern.compile("com\\.nvidia\\.spark\\..*|org\\.apache\\.spark\\..*rapids\\..*");
  /** An operator of the plan leaves most of its work to such classes, and is often not on the stack itself. */
  private static final Pattern OPERATOR = Pattern.compile(
      "(?!.*\\.(GpuExec|(CollectTime|MetricsBatch|Partition|CloseableBuffered|CachedGpuBatch)Iterator)$)"
          + ".*(Exec|Iterator|Reader|Writer|Partitioning)(Base)?");
  private static final Pattern PLATFORM =
      Pattern.compile("(java|jdk|sun|org\\.apache\\.(spark|hadoop)|org\\.sparkproject|com\\.nvidia|ai\\.rapids)\\..*");

  final String thread = Thread.currentThread().getName();
  final AtomicInteger liveBlocks = new AtomicInteger();
  /** A {@link Throwable} until it is read, and then the {@link CallSite}. */
  private volatile Object stack = new Throwable();

  CallSite site() {
    Object known = stack;
    if (known instanceof Throwable) {
      known = CallSite.of((Throwable) known, name -> LIBRARY.matcher(name).matches(), Origin::isNoise);
      stack = known;
    }
    return (CallSite) known;
  }

  /** The functions that split a batch are in the class of the retry loop, and do allocate. */
  private static boolean isNoise(StackTraceElement frame) {
    return NOISE.matcher(frame.getClassName()).matches() && !frame.getMethodName().contains("splitSpillable");
  }

  /** Lists the classes of the operators and of the user's code, innermost first; if there are none, cuDF's caller. */
  static List<String> operatorsIn(CallSite site) {
    List<String> classes = site.frames().stream().skip(1).map(frame -> frame.getClassName().replaceFirst("\\$.*", ""))
        .distinct().collect(Collectors.toList());
    // In local mode, the program that started the executor lies beyond this.
    int executor = classes.indexOf("org.apache.spark.executor.Executor");
    List<String> operators = classes.stream().limit(executor < 0 ? classes.size() : executor)
        .filter(name -> RAPIDS.matcher(name).matches() ? OPERATOR.matcher(name).matches()
            : !PLATFORM.matcher(name).matches())
        .collect(Collectors.toList());
    return operators.isEmpty() ? classes.subList(0, Math.min(1, classes.size())) : operators;
  }
}
