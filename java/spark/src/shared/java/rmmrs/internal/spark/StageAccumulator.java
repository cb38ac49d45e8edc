package rmmrs.internal.spark;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.util.LinkedHashMap;
import java.util.Map;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.util.AccumulatorV2;
import scala.Option;

/**
 * One figure of the tasks. It serves the whole application, but Spark shows an accumulator's value after each
 * task as that of the task's stage. So on the driver, its value is the total of the stage that it last heard from.
 */
public final class StageAccumulator extends AccumulatorV2<Long, Long> {
  private static final long serialVersionUID = 1L;
  private static final int STAGES_REMEMBERED = 10_000;

  private final boolean keepsLargest;
  private long stage;
  private long value;
  /** Only on the driver, and with the stage that was last heard from at the end. */
  private transient Map<Long, Long> stages;

  private StageAccumulator(boolean keepsLargest) {
    this.keepsLargest = keepsLargest;
  }

  /** On the driver. Spark refers to it weakly, so the caller must keep it. */
  public static StageAccumulator create(SparkContext spark, String name, boolean keepsLargest) {
    StageAccumulator accumulator = new StageAccumulator(keepsLargest);
    boolean countsFailedTasks = true;
    accumulator.register(spark, Option.apply(name), countsFailedTasks);
    return accumulator;
  }

  /** Adds an amount to each of a serialized array. An accumulator joins the task whose thread deserializes it. */
  public static void addToTask(byte[] serialized, long... amounts) throws IOException, ClassNotFoundException {
    try (ObjectInputStream in = new ObjectInputStream(new ByteArrayInputStream(serialized))) {
      StageAccumulator[] accumulators = (StageAccumulator[]) in.readObject();
      for (int index = 0; index < amounts.length; index++) {
        accumulators[index].add(amounts[index]);
      }
    }
  }

  @Override
  public boolean isZero() {
    return value == 0;
  }

  @Override
  public AccumulatorV2<Long, Long> copy() {
    StageAccumulator copy = new StageAccumulator(keepsLargest);
    copy.stage = stage;
    copy.value = value;
    return copy;
  }

  @Override
  public void reset() {
    value = 0;
  }

  /** In a task. */
  @Override
  public void add(Long amount) {
    stage = (long) TaskContext.get().stageId() << Integer.SIZE | TaskContext.get().stageAttemptNumber();
    value = combine(value, amount);
  }

  @Override
  public void merge(AccumulatorV2<Long, Long> update) {
    stages = stages != null ? stages : new LinkedHashMap<>(16, 0.75f, true);
    stage = ((StageAccumulator) update).stage;
    value = stages.merge(stage, update.value(), this::combine);
    if (stages.size() > STAGES_REMEMBERED) {
      stages.remove(stages.keySet().iterator().next());
    }
  }

  @Override
  public Long value() {
    return value;
  }

  private long combine(long one, long other) {
    return keepsLargest ? Math.max(one, other) : one + other;
  }
}
