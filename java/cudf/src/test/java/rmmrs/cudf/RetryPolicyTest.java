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
      new HashMap<>(Map.of("poolMaximumBytes", 100L, "overflowLimitBytes", 1200L, "overflowBytes", 0L));
  private final RetryPolicy policy = new RetryPolicy(figures::get);
  private final Task task = new Task(1, 7, 0);
  private final Task sibling = new Task(2, 7, 0);

  private boolean mayOverflow(Task asking) {
    return policy.letsOverflow(asking, true, 1);
  }

  private boolean isKeptWhole(Task asking) {
    return policy.overflowsInsteadOfSplitting(asking, true);
  }

  private void refuse(Task refused) {
    assertTrue(mayOverflow(refused));
    policy.noteRefusal(refused);
  }

  @Test
  void onlyAStageThatDoesNotFitAloneSkipsTheRetry() {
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
    assertTrue(mayOverflow(task));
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
    assertTrue(mayOverflow(sibling));
    refuse(task);
    assertTrue(isKeptWhole(task));
    refuse(task);
    assertFalse(isKeptWhole(task));
  }

  @Test
  void workThatIsCrowdedOutAgainAndAgainIsSplitIfItCanBe() {
    for (int tries = 0; tries < 8; tries++) {
      assertTrue(isKeptWhole(task) && mayOverflow(sibling));
    }
    assertFalse(isKeptWhole(task));
    assertTrue(policy.overflowsInsteadOfSplitting(task, false));
  }

  @ParameterizedTest
  @CsvSource({"0, 1200, 200", "1, 1200, 0", "2, 1200, 1200", "3, 1200, 200", "0, 400, 0", "1, 400, 400", "2, 60, 0"})
  void theRoomForWorkThatCouldBeSplitDependsOnTheAttempt(int attempt, long limit, long room) {
    Task asking = new Task(3, 7, attempt);
    figures.putAll(Map.of("overflowLimitBytes", limit, "overflowBytes", 10L));
    assertEquals(room > 0, isKeptWhole(asking));
    assertTrue(policy.overflowsInsteadOfSplitting(sibling, false) && policy.letsOverflow(asking, false, limit));
    assertEquals(room > 0, policy.letsOverflow(asking, true, Math.max(1, room - 10)));
    assertFalse(policy.letsOverflow(asking, true, Math.max(1, room - 9)));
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
