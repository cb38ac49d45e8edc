package rmmrs.internal.sites;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalTime;
import java.util.HashMap;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.zip.GZIPInputStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What is captured, on a clock that the test moves and with seeded chances. */
class CallSiteSamplerTest {
  private static final long MIB = 1 << 20;
  private static final long STEP = 256 * MIB;
  private static final long SECOND = 1_000_000_000;
  private static final int FRAMES = 45;

  private final AtomicLong shared = new AtomicLong();
  private final SplittableRandom seeds = new SplittableRandom(1);
  private long now;
  private long captures;

  private record Block(CallSiteSampler sampler, long size, boolean isCaptured) {
    void free() {
      if (!isCaptured) {
        sampler.countFree(size);
      }
    }
  }

  private CallSiteSampler thread() {
    return new CallSiteSampler(() -> -1, () -> now, shared, seeds.split());
  }

  private Block allocate(CallSiteSampler sampler, long size, int frames) {
    boolean isCaptured = sampler.countAllocation(size) && sampler.isDue(size, STEP);
    if (isCaptured) {
      sampler.countCapture(size, frames, STEP);
      captures++;
    }
    return new Block(sampler, size, isCaptured);
  }

  /** Fills and empties that many places, with a call every 100 ns. Returns the captures. */
  private long loop(CallSiteSampler sampler, int places, long largest, long nanos) {
    long before = captures;
    SplittableRandom random = new SplittableRandom(1);
    Block[] live = new Block[places];
    for (long end = now + nanos; now < end; now += 100L * places) {
      for (int place = 0; place < places; place++) {
        live[place] = allocate(sampler, 1 + random.nextLong(largest), FRAMES);
      }
      for (Block block : live) {
        block.free();
      }
    }
    return captures - before;
  }

  @ParameterizedTest
  @CsvSource({"1, 256", "1, 4194304", "1, 4294967296", "5000, 4194304"})
  void aHotLoopSettlesAtAFewCapturesASecondAndStillShowsAHoard(int places, long largest) {
    CallSiteSampler sampler = thread();
    assertTrue(loop(sampler, places, largest, SECOND) < 2500);
    long settled = loop(sampler, places, largest, SECOND);
    assertTrue(settled > 50 && settled < 300, settled + " captures");

    long before = captures;
    for (long held = 0; held < 64 * STEP; held += MIB) {
      allocate(sampler, MIB, FRAMES);
    }
    assertTrue(captures - before >= 20 && captures - before <= 500, captures - before + " captures");
  }

  @Test
  void growthWithoutEndCannotPassTheLimit() {
    CallSiteSampler sampler = thread();
    for (; now < 2 * SECOND; now += 1000) {
      allocate(sampler, STEP, FRAMES);
    }
    assertTrue(captures > 1000 && captures < 3000, captures + " captures");
  }

  @Test
  void aCrowdOfNewThreadsSharesOneLimit() {
    for (; now < 2 * SECOND; now += 2000) {
      allocate(thread(), 4096, FRAMES).free();
    }
    assertTrue(captures < 40_000, captures + " captures");
  }

  @Test
  void afterAPauseEverythingIsCapturedAgain() {
    CallSiteSampler sampler = thread();
    loop(sampler, 1, 4 * MIB, SECOND / 10);
    now += 20 * SECOND;
    for (int call = 0; call < 100; call++, now += SECOND / 100) {
      Block block = allocate(sampler, call < 20 ? STEP : 1, FRAMES);
      assertTrue(call < 20 || block.isCaptured, "call " + call);
      block.free();
    }
  }

  @ParameterizedTest
  @CsvSource({"roomy, false, 100", "tight, false, 100", "roomy, true, 45", "tight, true, 45"})
  void aSparkJobHasCallSitesForMostOfItsPeak(String name, boolean onOneThread, int frames) throws IOException {
    assertEquals(1, shareCapturedAtThePeak(name, onOneThread, frames), 0.1);
  }

  private double shareCapturedAtThePeak(String name, boolean onOneThread, int frames) throws IOException {
    Path trace = Path.of(System.getProperty("rmmrs.test.data"), "spark-sql-" + name + ".csv.gz");
    Map<String, CallSiteSampler> threads = new HashMap<>();
    Map<String, Block> live = new HashMap<>();
    long bytes = 0;
    long peak = 0;
    long capturedAtPeak = 0;
    LongSummaryStatistics largeOnesCaptured = new LongSummaryStatistics();
    try (BufferedReader rows = new BufferedReader(
        new InputStreamReader(new GZIPInputStream(Files.newInputStream(trace)), StandardCharsets.UTF_8))) {
      for (String[] row : rows.lines().skip(1).map(line -> line.split(",")).toList()) {
        now = LocalTime.parse(row[1]).toNanoOfDay();
        long size = Long.parseLong(row[4]);
        if (row[2].equals("allocate")) {
          live.put(row[3], allocate(threads.computeIfAbsent(onOneThread ? "" : row[0], id -> thread()), size, frames));
          bytes += size;
          if (size >= 16 * MIB) {
            largeOnesCaptured.accept(live.get(row[3]).isCaptured ? 1 : 0);
          }
        } else if (row[2].equals("free")) {
          live.remove(row[3]).free();
          bytes -= size;
        }
        if (bytes > peak) {
          peak = bytes;
          capturedAtPeak = live.values().stream().filter(Block::isCaptured).mapToLong(Block::size).sum();
        }
      }
    }
    assertTrue(onOneThread || largeOnesCaptured.getAverage() > 0.95, largeOnesCaptured.toString());
    return (double) capturedAtPeak / peak;
  }
}
