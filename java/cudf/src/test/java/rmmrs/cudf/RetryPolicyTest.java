package rmmrs.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.HashMap;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import rmmrs.cudf.RetryPolicy.Task;

class RetryPolicyTest {
  private final Map<String, Long> figures =
      new HashMap<>(Map.of("poolMaximumBytes", 100L, "overflowLimitBytes", 500L, "overflowBytes", 0L));
  private final RetryPolicy policy = new RetryPolicy(figures::get);
  private final Task task = new Task(1, 7, 0);
  private final Task sibling = new Task(2, 7, 0);

  private boolean mayOverflow(Task asking) {
    return policy.mayOverflow(asking, true, 1);
  }

  private boolean isKeptWhole(Task asking) {
    return policy.overflowsInsteadOfSplitting(asking, true);
  }

  private void refuse(Task refused) {
    policy.noteOutcome(refused, true);
    policy.noteOutcome(refused, false);
  }

  @Test
  void onlyAStageThatDoesNotFitAloneSkipsTheRetry() {
    policy.noteOutcome(task, true);
    assertFalse(mayOverflow(task));
    assertTrue(isKeptWhole(task));
    assertTrue(mayOverflow(task) && mayOverflow(sibling));
    assertFalse(mayOverflow(new Task(3, 8, 0)));
  }

  @Test
  void aThreadOutsideAnyStageSpeaksOnlyForItself() {
    Task loner = new Task(-1, null, 0);
    assertTrue(isKeptWhole(loner) && mayOverflow(loner));
    assertFalse(mayOverflow(new Task(-1, null, 0)));
  }

  @Test
  void workIsSplitWhereOverflowIsNotEnough() {
    assertTrue(isKeptWhole(task));
    policy.noteOutcome(task, true);
    refuse(sibling);
    assertFalse(isKeptWhole(task));
  }

  @Test
  void withoutABudgetNoTryIsWasted() {
    figures.put("overflowLimitBytes", 0L);
    assertFalse(isKeptWhole(task) || policy.overflowsInsteadOfSplitting(task, false));
  }

  @Test
  void aTaskThatOthersHadCrowdedOutTriesOnceMore() {
    assertTrue(isKeptWhole(task));
    policy.noteOutcome(sibling, true);
    refuse(task);
    assertTrue(isKeptWhole(task));
    refuse(task);
    assertFalse(isKeptWhole(task));
  }

  @ParameterizedTest
  @CsvSource({"0, 500, 200", "0, 100, 0", "0, 60, 0", "1, 500, 500", "1, 60, 60", "2, 500, 0", "3, 500, 200"})
  void theRoomForWorkThatCouldBeSplitDependsOnTheAttempt(int attempt, long limit, long room) {
    Task asking = new Task(3, 7, attempt);
    figures.putAll(Map.of("overflowLimitBytes", limit, "overflowBytes", 10L));
    assertEquals(room > 0, isKeptWhole(asking));
    assertTrue(policy.overflowsInsteadOfSplitting(sibling, false) && policy.mayOverflow(asking, false, limit));
    assertEquals(room > 0, policy.mayOverflow(asking, true, Math.max(1, room - 10)));
    assertFalse(policy.mayOverflow(asking, true, Math.max(1, room - 9)));
  }

  @Test
  void oldStagesAreForgotten() {
    for (int stage = 7; stage < 1000; stage++) {
      isKeptWhole(new Task(stage, stage, 0));
    }
    assertFalse(mayOverflow(sibling));
    assertTrue(mayOverflow(new Task(1000, 999, 0)));
  }
}
