package rmmrs.cli;

import com.google.gson.GsonBuilder;
import java.io.PrintWriter;
import java.util.Map;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;
import rmmrs.cli.log.Json;
import rmmrs.cli.log.LogSummary;
import rmmrs.cli.log.Notes;
import rmmrs.cli.log.Text;

/** Where a command speaks: its result goes to stdout, as text or JSON, and all else to stderr. */
final class Output {
  @Spec(Spec.Target.MIXEE)
  private CommandSpec command;

  @Option(names = "--json", description = "Print the result as one JSON object.")
  private boolean json;

  private final Map<String, Object> result = Json.object();
  private final StringBuilder text = new StringBuilder();

  /** Adds keys, each followed by its value, to the result for programs. */
  void json(Object... keysAndValues) {
    Json.with(result, keysAndValues);
  }

  /** Adds a line to the result for people. */
  void line(String label, String value) {
    text.append(String.format("%-16s%s%n", label, value));
  }

  /** Adds a log's totals to the result, and says on stderr what was skipped. */
  void describe(LogSummary log) {
    json("log", log.toJson());
    line("Log", Text.count(log.allocations, "allocation") + ", " + Text.count(log.frees, "free") + " and "
        + Text.count(log.failures, "failure") + " on " + Text.count(log.streams, "stream"));
    line("Log's peak", Text.exactBytes(log.peakBytes));
    describe(log.notes);
  }

  void describe(Notes notes) {
    notes.sentences().forEach(sentence -> err().println("note: " + sentence));
  }

  void print() {
    PrintWriter out = command.commandLine().getOut();
    if (wantsJson()) {
      out.println(new GsonBuilder().serializeNulls().setPrettyPrinting().create().toJson(result));
    } else {
      out.print(text);
    }
  }

  PrintWriter err() {
    return command.commandLine().getErr();
  }

  /** The option may also come before the command's name. */
  private boolean wantsJson() {
    return json || command.root().findOption("--json").<Boolean>getValue();
  }
}
