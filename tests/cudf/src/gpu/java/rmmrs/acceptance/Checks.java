package rmmrs.acceptance;

import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import rmmrs.cudf.CudfPool;

/**
 * Runs the acceptance checks on our pool. Arguments: the folder that {@link TableChecks#main} has written to, and
 * {@code all} or names with commas between them.
 */
public final class Checks {
  interface Check {
    void run() throws Exception;
  }

  private Checks() {}

  public static void main(String[] arguments) {
    Path folder = Path.of(arguments[0]);
    // The first four need all earlier pools gone, and a table operation may leave a block behind.
    Map<String, Check> checks = new LinkedHashMap<>();
    checks.put("managed", LifeCycleChecks::managedMemoryStaysNvidias);
    checks.put("cycles", LifeCycleChecks::memoryReturnsEveryTime);
    checks.put("release", LifeCycleChecks::aReleasedPoolKeepsItsBlocks);
    checks.put("owners", LifeCycleChecks::aBufferGoesBackToItsOwner);
    checks.put("refusal", () -> Pools.inEachMode(ChainChecks::aRefusalIsExplained));
    checks.put("log", () -> ChainChecks.logAndTrackerSeeOurBlocks(folder));
    checks.put("handler", () -> Pools.inEachMode(unused -> ChainChecks.theHandlerMakesRoom()));
    checks.put("tables", () -> Pools.inEachMode(unused -> TableChecks.resultsAreThoseWithoutUs(folder)));
    checks.put("streams", () -> Pools.inEachMode(unused -> StreamCheck.threadsKeepTheirData()));
    checks.put("graphs", () -> Pools.inEachMode(unused -> GraphCheck.aGraphKeepsItsMemory()));
    checks.put("pinned", () -> Pools.in(Pools.Mode.POOL, null, unused -> PinnedChecks.all(folder)));
    List<String> chosen = List.copyOf(arguments[1].equals("all") ? checks.keySet() : List.of(arguments[1].split(",")));
    require(checks.keySet().containsAll(chosen), "Choose among " + checks.keySet());

    CudfPool.install();
    long failed = chosen.stream().filter(name -> !passes(name, checks.get(name))).count();
    System.exit(failed == 0 ? 0 : 1);
  }

  static void require(boolean condition, String complaint) {
    if (!condition) {
      throw new AssertionError(complaint);
    }
  }

  private static boolean passes(String name, Check check) {
    long start = System.nanoTime();
    try {
      check.run();
      System.out.println("> " + name + " passed in " + (System.nanoTime() - start) / 1_000_000 + " ms");
      return true;
    } catch (Throwable failure) {
      System.out.println("> " + name + " FAILED: " + failure);
      failure.printStackTrace();
      return false;
    }
  }
}
