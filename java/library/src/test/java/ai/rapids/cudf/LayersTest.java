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
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Holds the sources to the layers that package-info.java describes. */
class LayersTest {
  /** Lowest first. A class is in the first one that its name matches. */
  private static final List<String> LAYERS = List.of(
      "Native(Library|Cuda|Nvtx)|Host(Memory|Access)|Unchecked|.*Exception|Nvtx.*|VirtualThreads|RmmByteSize"
          + "|RmmDiagnostics",
      "(?!DeviceBuffer).*(Buffer|View|Cleaner|Allocator)|Cuda.*|Thread.*|Registration|RefCountHistory|BlockSource"
          + "|StreamIdentity|MappedFiles|PinnedMemoryPool|RmmAllocation|RmmAllocationScope"
          + "|CallSite.*|Census|Share|Holders|HolderText|PeakHolders|FailureReport|Refused|LeakDaemon",
      "Native.*|Rmm.*(Resource|Adaptor)|Rmm(EventHandler|Statistics|PoolSnapshot|AllocationMode)|ResourceChains",
      ".*");

  /** The code of each class in a package, without comments and strings. */
  private static Map<String, String> sources(String folder) throws IOException {
    Map<String, String> code = new TreeMap<>();
    try (Stream<Path> files = Files.list(Path.of("src/main/java", folder))) {
      for (Path file : files.toList()) {
        code.put(file.getFileName().toString().replace(".java", ""),
            Files.readString(file).replaceAll("(?s)\"[^\"\\n]*\"|/\\*.*?\\*/|//[^\\n]*", ""));
      }
    }
    return code;
  }

  private static int layerOf(String name) {
    return LAYERS.indexOf(LAYERS.stream().filter(name::matches).findFirst().orElseThrow());
  }

  @Test
  void aCallGoesUpOnlyToRmmsNativesOrWhereCudfForcesIt() throws IOException {
    Map<String, String> sources = sources("ai/rapids/cudf");
    Set<String> upward = new TreeSet<>();
    sources.forEach((name, code) -> Pattern.compile("\\b(\\w+)(\\.\\w+)?").matcher(code).results()
        .filter(use -> sources.containsKey(use.group(1)) && layerOf(use.group(1)) > layerOf(name))
        .filter(use -> !use.group().startsWith("Rmm.native")).forEach(use -> upward.add(name + " -> " + use.group())));
    assertEquals(Set.of("DeviceMemoryBuffer -> Rmm.alloc", "ResourceChains -> Rmm.LogConf",
        "RmmLoggingResourceAdaptor -> Rmm.LogConf"), upward);
  }

  @Test
  void theInternalPackageNamesNoClassOfCudf() throws IOException {
    sources("rmmrs/internal").forEach((name, code) -> assertFalse(code.contains("ai.rapids"), name));
  }
}
