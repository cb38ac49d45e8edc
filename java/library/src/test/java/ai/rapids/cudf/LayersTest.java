package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Holds the sources to their layers. Dependencies point down. */
class LayersTest {
  /** The packages under the API, lowest first. */
  private static final List<String> PACKAGES = List.of("rmmrs.internal", "rmmrs.figures", "rmmrs.internal.leaks",
      "rmmrs.internal.sites", "rmmrs.internal.holders", "rmmrs.internal.spill");
  /** The layers inside the API's package, lowest first. A class is in the first one that its name matches. */
  private static final List<String> LAYERS = List.of(
      "Native(Library|Cuda|Nvtx|Pinned)|Host(Memory|Access)|.*Exception|Nvtx.*|RmmByteSize|RmmDiagnostics",
      "(?!DeviceBuffer).*(Buffer|View|Cleaner|Allocator)|Cuda.*|Thread.*|BlockSource|StreamIdentity|MappedFiles"
          + "|PinnedMemoryPool|RmmAllocation|RmmAllocationScope|SlotCensus|Refused",
      "Native.*|Rmm.*(Resource|Adaptor)|Rmm(EventHandler|Statistics|PoolSnapshot|AllocationMode)",
      ".*");

  /** The code of each class in a package, without comments. */
  private static Map<String, String> sources(String name) throws IOException {
    Map<String, String> code = new TreeMap<>();
    try (Stream<Path> files = Files.list(Path.of("src/main/java", name.split("\\.")))) {
      for (Path file : files.filter(Files::isRegularFile).toList()) {
        code.put(file.getFileName().toString().replace(".java", ""),
            Files.readString(file).replaceAll("(?s)(\"[^\"\\n]*\")|/\\*.*?\\*/|//[^\\n]*", "$1"));
      }
    }
    return code;
  }

  private static int layerOf(String name) {
    return LAYERS.indexOf(LAYERS.stream().filter(name::matches).findFirst().orElseThrow());
  }

  @Test
  void insideTheApiACallGoesUpOnlyWhereCudfForcesIt() throws IOException {
    Map<String, String> sources = sources("ai.rapids.cudf");
    Set<String> upward = new TreeSet<>();
    sources.forEach((name, code) -> Pattern.compile("\"[^\"\\n]*\"|\\b(\\w+)(\\.\\w+)?").matcher(code).results()
        .filter(use -> use.group(1) != null && sources.containsKey(use.group(1)))
        .filter(use -> layerOf(use.group(1)) > layerOf(name)).forEach(use -> upward.add(name + " -> " + use.group())));
    assertEquals(Set.of("DeviceMemoryBuffer -> Rmm.alloc", "RmmLoggingResourceAdaptor -> Rmm.LogConf"), upward);
  }

  @Test
  void thePackagesBelowItNameNoClassOfTheApiOrOfAPackageAbove() throws IOException {
    try (Stream<Path> all = Files.walk(Path.of("src/main/java/rmmrs"))) {
      assertEquals(PACKAGES.size() + 1, all.filter(Files::isDirectory).count(), "a package has no layer");
    }
    for (int layer = 0; layer < PACKAGES.size(); layer++) {
      String above = Stream.concat(Stream.of("ai.rapids.cudf"), PACKAGES.stream().skip(layer + 1))
          .collect(Collectors.joining("|", "(", ")\\.[A-Z*]"));
      sources(PACKAGES.get(layer))
          .forEach((name, code) -> assertFalse(Pattern.compile(above).matcher(code).find(), name));
    }
  }
}
