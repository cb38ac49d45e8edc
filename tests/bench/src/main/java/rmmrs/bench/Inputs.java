package rmmrs.bench;

import java.util.SplittableRandom;

/** Seeded random inputs. inputs.hpp draws the same numbers for the peers. */
final class Inputs {
  static final long KIB = 1L << 10;
  static final long MIB = 1L << 20;
  static final long GIB = 1L << 30;
  static final int DRAWS = 1 << 20;

  private final SplittableRandom random;

  Inputs(long seed) {
    random = new SplittableRandom(seed);
  }

  int below(int bound) {
    return (int) ((random.nextLong() >>> 1) % bound);
  }

  long size(long low, long high) {
    return (long) (low * Math.pow((double) high / low, (random.nextLong() >>> 11) * 0x1p-53));
  }

  /** Pairs of a size and the index of the live buffer that it replaces. */
  static int[] draw(long seed, int live, long largest) {
    Inputs inputs = new Inputs(seed);
    int[] draws = new int[2 * DRAWS];
    for (int i = 0; i < draws.length; i += 2) {
      draws[i] = (int) inputs.size(256, largest);
      draws[i + 1] = inputs.below(live);
    }
    return draws;
  }
}
