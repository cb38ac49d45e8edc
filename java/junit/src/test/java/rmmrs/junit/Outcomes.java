package rmmrs.junit;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.Rmm;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.junit.platform.engine.DiscoverySelector;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.testkit.engine.EngineExecutionResults;
import org.junit.platform.testkit.engine.EngineTestKit;

/** How the tests of a user's class have ended, by their display names without parameters. */
final class Outcomes {
  private final Map<String, TestExecutionResult> results = new LinkedHashMap<>();

  private Outcomes(Map<String, String> settings, DiscoverySelector... selectors) {
    EngineExecutionResults run =
        EngineTestKit.engine("junit-jupiter").configurationParameters(settings).selectors(selectors).execute();
    run.containerEvents().assertStatistics(events -> events.failed(0));
    run.testEvents().finished().stream().forEach(event -> results.put(
        event.getTestDescriptor().getDisplayName().replaceAll("\\(.*", ""),
        event.getRequiredPayload(TestExecutionResult.class)));
    assertFalse(Rmm.isInitialized());
    assertTrue(Current.store().isEmpty());
  }

  static Outcomes of(Class<?> tests) {
    return of(Map.of(), tests);
  }

  static Outcomes of(Map<String, String> settings, Class<?>... tests) {
    return new Outcomes(settings,
        Arrays.stream(tests).map(DiscoverySelectors::selectClass).toArray(DiscoverySelector[]::new));
  }

  List<String> names() {
    return List.copyOf(results.keySet());
  }

  void assertPassed(String... names) {
    for (String name : names) {
      assertNotNull(results.get(name), name + " is not among " + names());
      results.get(name).getThrowable().ifPresent(failure -> {
        throw new AssertionError(name + " has failed", failure);
      });
    }
  }

  void assertAllPassed(int count) {
    assertEquals(count, results.size(), names().toString());
    names().forEach(this::assertPassed);
  }

  Throwable assertFailed(String name, String... parts) {
    assertNotNull(results.get(name), name + " is not among " + names());
    assertEquals(TestExecutionResult.Status.FAILED, results.get(name).getStatus(), name);
    Throwable failure = results.get(name).getThrowable().orElseThrow();
    for (String part : parts) {
      if (!String.valueOf(failure.getMessage()).contains(part)) {
        throw new AssertionError("The failure of " + name + " lacks: " + part + "\n" + failure.getMessage(), failure);
      }
    }
    return failure;
  }
}
