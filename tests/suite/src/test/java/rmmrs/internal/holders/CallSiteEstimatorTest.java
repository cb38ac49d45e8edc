package rmmrs.internal.holders;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
import java.util.Set;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import rmmrs.internal.sites.CallSite;

/** Which buffers a sampled call site is blamed for. */
class CallSiteEstimatorTest {
  private static final long MIB = 1 << 20;

  @Test
  void samplesDoNotSpeakForBuffersOfAnotherTime() {
    CallSite startUp = CallSite.capture(Set.of());
    List<Holding> holdings = LongStream.concat(LongStream.range(0, 100), LongStream.range(1_000_000, 1_003_100))
        .mapToObj(id -> new Holding().set(id, id, MIB, Use.PLAIN, null, id < 50 ? startUp : null, this)).toList();
    long blamed = Share.bytesOf(Share.of(holdings::forEach).stream().filter(share -> share.site != null).toList());
    assertEquals(200 * MIB, blamed, "its own 100, and a 32nd of all");
  }
}
