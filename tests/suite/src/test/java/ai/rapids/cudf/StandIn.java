package ai.rapids.cudf;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** Controls the stand-in driver of this JVM. Keep the layout and the enums in step with its control.rs. */
final class StandIn {
  enum Held { ALLOCATIONS, CHUNKS, MAPPINGS, RESERVATIONS, POOLS, REGISTRATIONS, STREAMS, RDMA_CHUNKS }

  enum Feature {
    VIRTUAL_MEMORY, MEMORY_POOLS, FABRIC_HANDLES, RDMA, MANAGED_MEMORY, CONCURRENT_MANAGED_ACCESS,
    ACCESS_TO_RDMA_CHUNKS, OWN_MEMORY, WHOLE_GPU, SOLE_GPU, RIVAL_ON_SECOND_GPU, PLAIN_COPY_ENGINES
  }

  static final String ANY_CALL = "";
  static final int OUT_OF_MEMORY = 2;
  static final int UNKNOWN = 999;

  private static final int MOST_COLLECTIONS = 500;
  private static final int NAME_BYTES = 64;
  private static final int TARGET = 0;
  private static final int REFUSED = TARGET + NAME_BYTES;
  private static final int COUNTDOWN = REFUSED + NAME_BYTES;
  private static final int CODE = COUNTDOWN + Integer.BYTES;
  private static final int STICKY = CODE + Integer.BYTES;
  private static final int LACKING = STICKY + Integer.BYTES;
  private static final int HELD = LACKING + Integer.BYTES;
  private static final int HAS_CONTEXT = HELD + Integer.BYTES * Held.values().length;
  private static final int DECOMPRESSIBLE = HAS_CONTEXT + Integer.BYTES;
  private static final ByteBuffer CONTROL = mapControlFile();

  private StandIn() {}

  private static ByteBuffer mapControlFile() {
    try (RandomAccessFile file = new RandomAccessFile(System.getenv("STAND_IN_CONTROL"), "rw")) {
      return file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, file.length()).order(ByteOrder.nativeOrder());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Refuses the nth call from now, counting from 1, of an entry point or of {@link #ANY_CALL}. */
  static void failOnce(String call, int nth, int code) {
    CONTROL.put(TARGET, Arrays.copyOf(call.getBytes(StandardCharsets.US_ASCII), NAME_BYTES));
    CONTROL.putInt(CODE, code).putInt(COUNTDOWN, nth);
  }

  /** Refuses that call and every call after it. */
  static void failFrom(String call, int nth, int code) {
    CONTROL.putInt(STICKY, 1);
    failOnce(call, nth, code);
  }

  /** Ends the failures, and returns the first call that was refused, or "". */
  static String recover() {
    byte[] refused = new byte[NAME_BYTES];
    CONTROL.putInt(COUNTDOWN, 0).putInt(STICKY, 0).get(REFUSED, refused).put(REFUSED, new byte[NAME_BYTES]);
    return new String(refused, StandardCharsets.US_ASCII).trim();
  }

  /** Call this before the first use of the device, which is when the library probes it. */
  static void lack(Feature feature) {
    CONTROL.putInt(LACKING, CONTROL.getInt(LACKING) | 1 << feature.ordinal());
  }

  static boolean hasContext() {
    return CONTROL.getInt(HAS_CONTEXT) != 0;
  }

  /** How many chunks and pools have been made for the decompression engine. */
  static int decompressible() {
    return CONTROL.getInt(DECOMPRESSIBLE);
  }

  static int count(Held kind) {
    return CONTROL.getInt(HELD + Integer.BYTES * kind.ordinal());
  }

  static Map<Held, Integer> held() {
    return heldBeyond(Map.of());
  }

  /** A closed async resource keeps a stream for late frees until it is collected, so this waits for that. */
  static Map<Held, Integer> leakedSince(Map<Held, Integer> earlier) {
    for (int round = 0; round < MOST_COLLECTIONS && heldBeyond(earlier).containsKey(Held.STREAMS); round++) {
      MemoryCleaner.Daemon.INSTANCE.ensureRunning();
      System.gc();
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(5));
    }
    return heldBeyond(earlier);
  }

  /** The counts that differ from earlier ones, and by how much. */
  private static Map<Held, Integer> heldBeyond(Map<Held, Integer> earlier) {
    Map<Held, Integer> change = new EnumMap<>(Held.class);
    for (Held kind : Held.values()) {
      change.put(kind, count(kind) - earlier.getOrDefault(kind, 0));
    }
    change.values().removeIf(count -> count == 0);
    return change;
  }
}
