package rmmrs.internal;

import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongSupplier;
import java.util.function.ToLongFunction;

/** The names of a chain's figures, which the native library defines. That must have been loaded. */
public final class Figures {
  /** Those of a pool come first, in the order of a snapshot's values. */
  public static final List<String> NAMES =
      Collections.unmodifiableList(Arrays.asList(LibraryLoader.figureNames().split(" ")));

  private Figures() {}

  /** Returns one gauge for each figure. */
  public static Map<String, LongSupplier> gauges(ToLongFunction<String> read) {
    Map<String, LongSupplier> gauges = new LinkedHashMap<>();
    NAMES.forEach(name -> gauges.put(name, () -> read.applyAsLong(name)));
    return Collections.unmodifiableMap(gauges);
  }
}
