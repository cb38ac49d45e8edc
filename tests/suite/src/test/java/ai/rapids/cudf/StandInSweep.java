package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.StandIn.Held;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Consumer;

/** Repeats a scenario, refusing its first driver call, then its second, and so on until none is left. */
final class StandInSweep {
  /** One run of a scenario. */
  static final class Trial {
    private final int nth;
    private final int code;
    private final Recorder handler = new Recorder();
    private final List<DeviceMemoryBuffer> live = new ArrayList<>();
    private final List<Cuda.Stream> streams = new ArrayList<>();
    private String refused = "";
    private Throwable thrown;
    private Map<Held, Integer> leaked;
    private Throwable aftermath;

    private Trial(int nth, int code) {
      this.nth = nth;
      this.code = code;
    }

    void initialize(int mode, long size) {
      Rmm.initialize(mode, null, size);
      Rmm.setEventHandler(handler);
    }

    Cuda.Stream stream() {
      streams.add(new Cuda.Stream(true));
      return streams.get(streams.size() - 1);
    }

    /** Fills a buffer with data that must survive, and closes it at the end. */
    void keep(DeviceMemoryBuffer buffer) {
      live.add(buffer);
      DeviceTest.fill(buffer, live.size(), Cuda.DEFAULT_STREAM);
    }

    /** Runs the step whose calls are refused, and tells whether it succeeded. */
    boolean attempt(Runnable step) {
      // With no work pending, each run makes the same calls.
      Cuda.deviceSynchronize();
      StandIn.failOnce(StandIn.ANY_CALL, nth, code);
      try {
        step.run();
      } catch (RuntimeException | OutOfMemoryError e) {
        thrown = e;
      }
      refused = StandIn.recover();
      return thrown == null;
    }

    private void run(Consumer<Trial> scenario) {
      Map<Held, Integer> before = StandIn.held();
      try {
        scenario.accept(this);
        for (int i = 0; i < live.size(); i++) {
          DeviceTest.assertFilled(live.get(i), i + 1, Cuda.DEFAULT_STREAM);
        }
        live.forEach(DeviceMemoryBuffer::close);
        if (Rmm.isPoolingEnabled()) {
          DeviceTest.assertWholePoolIsAllocatable();
        }
        Rmm.alloc(1).close();
      } catch (RuntimeException | Error e) {
        aftermath = e;
        MemoryCleaner.cleanAllRmmBlockers();
      }
      // Even a closed buffer keeps its resource from being collected.
      live.clear();
      streams.forEach(Cuda.Stream::close);
      Rmm.shutdown();
      leaked = StandIn.leakedSince(before);
    }
  }

  private static final Set<String> CONTEXT_LOOKUPS = Set.of("cuCtxGetCurrent", "cuCtxGetId");

  private final Consumer<Trial> scenario;
  private final Set<String> reached = new TreeSet<>();
  private Map<String, Held> releases = Map.of();
  private boolean retriesSmaller;

  StandInSweep(Consumer<Trial> scenario) {
    this.scenario = scenario;
  }

  /** Names the release calls whose refusal leaves their one object with the driver. Nothing else may leak. */
  StandInSweep leaking(Map<String, Held> releaseCalls) {
    releases = releaseCalls;
    return this;
  }

  /** Lets the step get over one out-of-memory, by asking for less. */
  StandInSweep retryingSmaller() {
    retriesSmaller = true;
    return this;
  }

  /** Sweeps with a driver error and with out-of-memory. The calls prove that the scenario takes its path. */
  void reaching(String... calls) {
    // The first run also opens the device and creates the events that later runs reuse.
    new Trial(0, 0).run(scenario);
    List<String> problems = new ArrayList<>();
    for (int code : new int[] {StandIn.UNKNOWN, StandIn.OUT_OF_MEMORY}) {
      List<Trial> trials = new ArrayList<>();
      Trial last;
      do {
        last = new Trial(trials.size() + 1, code);
        last.run(scenario);
        trials.add(last);
      } while (!last.refused.isEmpty());
      for (Trial trial : trials) {
        String call = purposeOf(trial, trials);
        reached.add(call);
        try {
          judge(trial, call);
        } catch (AssertionError e) {
          problems.add("call " + trial.nth + " (" + trial.refused + ") with code " + code + ": " + e.getMessage());
        }
      }
    }
    assertTrue(problems.isEmpty(), () -> String.join("\n", problems));
    assertTrue(reached.containsAll(List.of(calls)), () -> "only these calls were made: " + reached);
  }

  /** The backend looks the context up before each call, so refusing the look-up is refusing that call. */
  private static String purposeOf(Trial trial, List<Trial> trials) {
    return trials.stream().skip(trial.nth - 1).map(later -> later.refused).filter(call -> !call.isEmpty())
        .filter(call -> !CONTEXT_LOOKUPS.contains(call)).findFirst().orElse(trial.refused);
  }

  private void judge(Trial trial, String call) {
    assertNull(trial.aftermath, "the allocator was not left usable");
    assertEquals(releases.containsKey(call) ? Map.of(releases.get(call), 1) : Map.of(), trial.leaked, "leaks");
    boolean outOfMemory = trial.code == StandIn.OUT_OF_MEMORY;
    if (!outOfMemory) {
      assertEquals(List.of(), trial.handler.calls, "the handler hears only of out-of-memory");
    }
    if (call.isEmpty()) {
      assertNull(trial.thrown, "nothing was refused");
    } else if (trial.thrown == null) {
      assertTrue(outOfMemory && retriesSmaller, "the failure was swallowed");
    } else {
      assertEquals(outOfMemory ? OutOfMemoryError.class : CudfException.class, trial.thrown.getClass());
      DeviceTest.assertContains(trial.thrown.getMessage(),
          outOfMemory ? "Could not allocate native memory: " : trial.refused + " failed with CUDA_ERROR_UNKNOWN");
    }
  }
}
