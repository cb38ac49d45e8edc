package rmmrs.cudf;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;

class RetryPolicyTest {
  private final RetryPolicy policy = new RetryPolicy();
  private final RetryPolicy.Task task = policy.start(1, 7);
  private final RetryPolicy.Task sibling = policy.start(2, 7);

  private void refuse(RetryPolicy.Task refused) {
    policy.noteOutcome(refused, true);
    policy.noteOutcome(refused, false);
  }

  @Test
  void onlyAStageThatDoesNotFitAloneSkipsTheRetry() {
    policy.noteOutcome(task, true);
    assertFalse(policy.mayOverflow(task));
    assertTrue(policy.overflowsInsteadOfSplitting(task));
    assertTrue(policy.mayOverflow(task) && policy.mayOverflow(sibling));
    assertFalse(policy.mayOverflow(policy.start(3, 8)));
  }

  @Test
  void aThreadOutsideAnyStageSpeaksOnlyForItself() {
    RetryPolicy.Task loner = policy.start(-1, null);
    assertTrue(policy.overflowsInsteadOfSplitting(loner) && policy.mayOverflow(loner));
    assertFalse(policy.mayOverflow(policy.start(-1, null)));
  }

  @Test
  void workIsSplitWhereOverflowIsNotEnough() {
    assertTrue(policy.overflowsInsteadOfSplitting(task));
    policy.noteOutcome(task, true);
    refuse(sibling);
    assertFalse(policy.overflowsInsteadOfSplitting(task));
  }

  @Test
  void withoutABudgetAStageLosesOneAttemptInAll() {
    assertTrue(policy.overflowsInsteadOfSplitting(task));
    refuse(task);
    refuse(sibling);
    assertFalse(policy.overflowsInsteadOfSplitting(task) || policy.overflowsInsteadOfSplitting(sibling));
  }

  @Test
  void aTaskThatOthersHadCrowdedOutTriesOnceMore() {
    policy.noteOutcome(sibling, true);
    refuse(task);
    assertTrue(policy.overflowsInsteadOfSplitting(task));
    refuse(task);
    assertFalse(policy.overflowsInsteadOfSplitting(task));
  }

  @Test
  void oldStagesAreForgotten() {
    for (int stage = 7; stage < 1000; stage++) {
      policy.overflowsInsteadOfSplitting(policy.start(stage, stage));
    }
    assertFalse(policy.mayOverflow(sibling));
    assertTrue(policy.mayOverflow(policy.start(1000, 999)));
  }
}
