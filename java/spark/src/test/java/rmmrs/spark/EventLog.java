package rmmrs.spark;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/** What Spark's event log says of each task and stage: bytes spilled, to disk, peak, retries, splits and waiting. */
record EventLog(Map<Long, List<Long>> tasks, Map<Long, List<Long>> stages) {
  static final List<Long> NOTHING = List.of(0L, 0L, 0L, 0L, 0L, 0L);
  private static final List<String> FIGURES = List.of("internal.metrics.memoryBytesSpilled",
      "internal.metrics.diskBytesSpilled", "rmm peak device bytes", "rmm retries", "rmm splits", "rmm wait ms");

  static EventLog in(Path folder) throws IOException {
    EventLog log = new EventLog(new TreeMap<>(), new TreeMap<>());
    ObjectMapper json = new ObjectMapper();
    try (Stream<Path> files = Files.list(folder)) {
      for (String line : Files.readAllLines(files.filter(file -> !file.toString().endsWith(".crc")).findAny().get())) {
        JsonNode event = json.readTree(line);
        if (event.has("Task End Reason")) {
          JsonNode task = event.get("Task Info");
          log.tasks.put(task.get("Task ID").asLong(), figures(task, "Update"));
        } else if (event.get("Event").asText().equals("SparkListenerStageCompleted")) {
          JsonNode stage = event.get("Stage Info");
          log.stages.put(stage.get("Stage ID").asLong(), figures(stage, "Value"));
        }
      }
    }
    return log;
  }

  private static List<Long> figures(JsonNode info, String field) {
    Map<String, Long> byName = new TreeMap<>();
    info.get("Accumulables").forEach(entry -> byName.put(entry.get("Name").asText(), entry.get(field).asLong()));
    return FIGURES.stream().map(name -> byName.getOrDefault(name, 0L)).toList();
  }
}
