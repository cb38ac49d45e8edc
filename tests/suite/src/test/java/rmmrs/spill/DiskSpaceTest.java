package rmmrs.spill;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotSame;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.CancellationException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Segments get their files when they are first written, so these tests need no disk. They do their own trimming. */
class DiskSpaceTest {
  private static final long MIB = 1 << 20;
  private static final List<Path> DIRECTORIES = List.of(Path.of("a"), Path.of("b"));

  private final Set<Segment> segments = new HashSet<>();
  private DiskSpace space = new DiskSpace(Long.MAX_VALUE);

  /** The buffers take 256 MiB. The less room the limit leaves beyond that, the more they must be scattered. */
  @ParameterizedTest
  @CsvSource({"4096, 1000000, 2", "280, 100000, 4", "256, 100000, 64"})
  void segmentsAndExtentsStayFewUnderChurn(long limitMib, int writes, int extentsPerBuffer) throws Exception {
    long budget = 256 * MIB / DiskSpace.BLOCK;
    space = new DiskSpace(limitMib * MIB);
    Random random = new Random(1);
    List<List<Extent>> shortLived = new ArrayList<>();
    List<List<Extent>> longLived = new ArrayList<>();
    long used = 0;
    for (int i = 0; i < writes; i++) {
      int blocks = 1 + random.nextInt(1 << random.nextInt(12));
      while (used + blocks > budget) {
        used -= free(shortLived.remove(random.nextInt(shortLived.size())));
      }
      (i % 20_000 == 0 ? longLived : shortLived).add(write(blocks * (long) DiskSpace.BLOCK, i % 2));
      used += blocks;
      if (i % 1000 == 0) {
        long length = segments.stream().mapToLong(segment -> segment.length).sum();
        assertTrue(length * DiskSpace.BLOCK <= Math.min(limitMib, 384) * MIB, length + " blocks");
        trim();
        assertTrue(segments.size() <= 16, segments.size() + " segments");
        int extents = shortLived.stream().mapToInt(List::size).sum();
        assertTrue(extents <= extentsPerBuffer * shortLived.size(), extents + " extents for " + shortLived.size());
      }
    }
    shortLived.forEach(space::free);
    longLived.forEach(space::free);
    trim();
    assertEquals(Set.of(), segments);
  }

  @Test
  void aTerabyteTakesFewSegmentsWhichGoAsItDrains() throws Exception {
    List<List<Extent>> buffers = new ArrayList<>();
    for (int i = 0; i < 1 << 15; i++) {
      buffers.add(write(32 * MIB, i % 2));
    }
    assertTrue(segments.size() < 100, segments.size() + " segments");
    buffers.subList(0, 1 << 14).forEach(space::free);
    trim();
    assertTrue(segments.stream().mapToLong(segment -> segment.length).sum() * DiskSpace.BLOCK < 0.6 * (1L << 40));
  }

  @Test
  void largeWritesHaveSegmentsToThemselvesWhileThereAreFew() {
    for (int i = 1; i <= 2 * DiskSpace.ENOUGH_SEGMENTS; i++) {
      segments.add(space.reserve(MIB, DIRECTORIES.get(0), false).get(0).segment);
      assertEquals(Math.min(i, DiskSpace.ENOUGH_SEGMENTS), segments.size());
    }
    assertFalse(segments.contains(space.reserve(1, DIRECTORIES.get(0), false).get(0).segment));
  }

  @Test
  void blocksThatAreBeingTrimmedAreNeitherUsedNorRefused() throws Exception {
    space = new DiskSpace(4 * MIB);
    Segment segment = write(MIB, 0).get(0).segment;
    free(write(2 * MIB, 0));
    assertSame(segment, space.beginTrim());
    assertNotSame(segment, write(MIB, 0).get(0).segment);
    Thread.currentThread().interrupt();
    assertThrows(CancellationException.class, () -> write(1, 0), "it waits");
    assertTrue(Thread.interrupted());
    space.endTrim(true);
    write(2 * MIB, 0);
    assertThrows(SpillException.class, () -> write(1, 0));
  }

  @Test
  void whatCannotBeTrimmedIsStillChargedAndUsed() throws Exception {
    space = new DiskSpace(3 * MIB);
    Segment segment = write(MIB, 0).get(0).segment;
    free(write(2 * MIB, 0));
    space.beginTrim();
    space.endTrim(false);
    assertFalse(space.isTrimming());
    assertSame(segment, write(2 * MIB, 1).get(0).segment);
  }

  @Test
  void freeingTwiceFreesOnce() {
    space = new DiskSpace(MIB);
    List<Extent> first = write(MIB, 0);
    space.free(first);
    write(MIB, 0);
    space.free(first);
    assertThrows(SpillException.class, () -> write(1, 0));
  }

  private List<Extent> write(long bytes, int directory) {
    List<Extent> extents = space.reserve(bytes, DIRECTORIES.get(directory), false);
    space.endWrite(extents);
    extents.forEach(extent -> segments.add(extent.segment));
    return extents;
  }

  private int free(List<Extent> extents) {
    int blocks = extents.stream().mapToInt(extent -> extent.blocks).sum();
    space.free(extents);
    return blocks;
  }

  private void trim() throws InterruptedException {
    while (space.isTrimming()) {
      space.beginTrim();
      space.endTrim(true);
    }
    segments.removeIf(segment -> segment.length == 0);
  }
}
