package rmmrs.cudf;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;

class RetryPolicyTest {
  private final RetryPolicy policy = new RetryPolicy();
  private final RetryPolicy.Task task = policy.start(1, 7, 0);
  private final RetryPolicy.Task sibling = policy.start(2, 7, 0);

  private boolean mayOverflow(RetryPolicy.Task asking) {
    return policy.mayOverflow(asking, true);
  }

  private boolean isKeptWhole(RetryPolicy.Task asking) {
    return policy.overflowsInsteadOfSplitting(asking, true);
  }

  private void refuse(RetryPolicy.Task refused) {
    policy.noteOutcome(refused, true);
    policy.noteOutcome(refused, false);
  }

  @Test
  void onlyAStageThatDoesNotFitAloneSkipsTheRetry() {
    policy.noteOutcome(task, true);
    assertFalse(mayOverflow(task));
    assertTrue(isKeptWhole(task));
    assertTrue(mayOverflow(task) && mayOverflow(sibling));
    assertFalse(mayOverflow(policy.start(3, 8, 0)));
  }

  @Test
  void aThreadOutsideAnyStageSpeaksOnlyForItself() {
    RetryPolicy.Task loner = policy.start(-1, null, 0);
    assertTrue(isKeptWhole(loner) && mayOverflow(loner));
    assertFalse(mayOverflow(policy.start(-1, null, 0)));
  }

  @Test
  void workIsSplitWhereOverflowIsNotEnough() {
    assertTrue(isKeptWhole(task));
    policy.noteOutcome(task, true);
    refuse(sibling);
    assertFalse(isKeptWhole(task));
  }

  @Test
  void withoutABudgetAStageLosesOneAttemptInAll() {
    assertTrue(isKeptWhole(task));
    refuse(task);
    refuse(sibling);
    assertFalse(isKeptWhole(task) || isKeptWhole(sibling));
  }

  @Test
  void aTaskThatOthersHadCrowdedOutTriesOnceMore() {
    policy.noteOutcome(sibling, true);
    refuse(task);
    assertTrue(isKeptWhole(task));
    refuse(task);
    assertFalse(isKeptWhole(task));
  }

  @Test
  void aSecondAttemptSplitsWhereverItCan() {
    assertTrue(isKeptWhole(task));
    RetryPolicy.Task again = policy.start(3, 7, 1);
    assertFalse(policy.mayOverflow(again, false) || isKeptWhole(again));
    assertTrue(policy.overflowsInsteadOfSplitting(again, false) && policy.mayOverflow(again, false));
    assertFalse(mayOverflow(again));
  }

  @Test
  void oldStagesAreForgotten() {
    for (int stage = 7; stage < 1000; stage++) {
      isKeptWhole(policy.start(stage, stage, 0));
    }
    assertFalse(mayOverflow(sibling));
    assertTrue(mayOverflow(policy.start(1000, 999, 0)));
  }
}
