package rmmrs.bench;

import static rmmrs.bench.Inputs.GIB;
import static rmmrs.bench.Inputs.KIB;
import static rmmrs.bench.Inputs.MIB;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

/** Searches for the sizes of kept and temporary buffers that leave a pool least usable. */
public final class Mixes {
  private static final int DRAWN = 24;
  private static final int REFINED = 16;
  private static final long SMALLEST_KEPT = 4 * KIB;
  private static final long SMALLEST_TEMPORARY = 128 * KIB;
  private static final long PROBE = 256 * MIB;

  private record Mix(long kept, long temporary, double fill) {}

  private Mixes() {}

  /** Arguments: the sizes of the pools, in GiB. */
  public static void main(String[] arguments) {
    System.out.println("| pool, GiB | median fill, % | worst fill, % | its kept size, KiB | its temporary size, KiB |");
    System.out.println("| ---: | ---: | ---: | ---: | ---: |");
    for (String gib : arguments) {
      search(Long.parseLong(gib));
    }
  }

  /** Draws mixes at random, and then varies the worst so far. */
  private static void search(long gib) {
    Inputs inputs = new Inputs(gib);
    List<Mix> drawn = new ArrayList<>();
    while (drawn.size() < DRAWN) {
      drawn.add(run(gib, inputs.size(SMALLEST_KEPT, 64 * MIB), inputs.size(SMALLEST_TEMPORARY, 256 * MIB)));
    }
    drawn.sort(Comparator.comparingDouble(Mix::fill));
    Mix worst = drawn.get(0);
    for (int step = 0; step < REFINED; step++) {
      Mix near = run(gib, vary(inputs, worst.kept, SMALLEST_KEPT), vary(inputs, worst.temporary, SMALLEST_TEMPORARY));
      worst = near.fill < worst.fill ? near : worst;
    }
    System.out.printf("| %d | %s | %s | %d | %d |%n", gib, Results.format(drawn.get(DRAWN / 2).fill),
        Results.format(worst.fill), worst.kept / KIB, worst.temporary / KIB);
  }

  private static long vary(Inputs inputs, long size, long smallest) {
    return Math.max(smallest, inputs.size(size / 2, size * 2));
  }

  /** Alternates the two sizes up to 90% of the pool, closes the temporaries, and fills what that leaves. */
  private static Mix run(long gib, long kept, long temporary) {
    Rmm.initialize(RmmAllocationMode.POOL, null, gib * GIB);
    List<DeviceMemoryBuffer> live = new ArrayList<>();
    List<DeviceMemoryBuffer> temporaries = new ArrayList<>();
    try {
      for (long pair = 0; pair < gib * GIB * .9 / (kept + temporary); pair++) {
        temporaries.add(Rmm.alloc(temporary));
        live.add(Rmm.alloc(kept));
      }
      while (!temporaries.isEmpty()) {
        temporaries.remove(temporaries.size() - 1).close();
      }
      while (true) {
        live.add(Rmm.alloc(PROBE));
      }
    } catch (OutOfMemoryError refused) {
      return new Mix(kept, temporary, 100.0 * Rmm.getTotalBytesAllocated() / (gib * GIB));
    } finally {
      temporaries.forEach(DeviceMemoryBuffer::close);
      live.forEach(DeviceMemoryBuffer::close);
      Rmm.shutdown();
    }
  }
}
