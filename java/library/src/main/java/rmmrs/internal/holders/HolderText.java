package rmmrs.internal.holders;

import static rmmrs.internal.Values.formatSize;

import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import rmmrs.internal.sites.CallSite;

/** Describes the largest shares, for people. */
final class HolderText {
  private static final int MOST_SITES = 5;
  private static final int MOST_TASKS = 5;
  private static final int MOST_CALLERS = 4;
  /** A site with less than one part in this many of all bytes is not listed, and a caller with less than ten. */
  private static final int PARTS = 100;
  private static final int MOST_SITES_OF_AN_OPERATOR = 3;
  private static final Pattern BREAK = Pattern.compile("[\\p{Cc}\\p{Zl}\\p{Zp}]");

  private HolderText() {}

  static String summary(Holders holders) {
    List<Share> shares = holders.shares;
    StringBuilder text =
        new StringBuilder("Live on device " + holders.device + ": " + formatSize(holders.bytes()) + " (");
    for (Use use : holders.uses) {
      long bytes = shares.stream().filter(share -> share.use == use).mapToLong(share -> share.bytes).sum();
      text.append(formatSize(bytes)).append(' ').append(use.label).append(", ");
    }
    text.append(formatSize(holders.nativeBytes)).append(" native)");
    if (!shares.isEmpty()) {
      boolean hasOperators = shares.stream().anyMatch(share -> operatorOf(share) != null);
      String largest = hasOperators ? operators(shares) : callSites(shares);
      text.append(hasOperators ? "\nOperators" : "\nCall sites").append(" that hold most")
          .append(largest.contains("  ~") ? " (~ marks an estimate):\n" : ":\n").append(largest);
    }
    addRanking(text, "Stages", shares, share -> share.stage == null ? null : "stage " + share.stage);
    addRanking(text, "Tasks", shares, share -> share.task);
    addRanking(text, "Threads", shares, share -> share.thread);
    return text.toString();
  }

  private static void addRanking(StringBuilder text, String title, List<Share> shares, Function<Share, String> name) {
    if (shares.stream().anyMatch(share -> name.apply(share) != null)) {
      text.append('\n').append(title).append(" that hold most:");
      largestFirst(shares, name.andThen(it -> it == null ? "outside any task" : it)).stream().limit(MOST_TASKS)
          .forEach(group -> text.append("\n  ").append(formatSize(Share.bytesOf(group.getValue()))).append(": ")
              .append(oneLine(group.getKey())));
    }
  }

  /** Under each operator come its largest calls of cuDF, and the operators that it works for. */
  private static String operators(List<Share> shares) {
    long fewestBytes = Share.bytesOf(shares) / PARTS;
    StringJoiner lines = new StringJoiner("\n");
    for (List<Share> operator : largest(shares, share -> String.valueOf(operatorOf(share)), MOST_SITES, fewestBytes)) {
      String name = operatorOf(operator.get(0));
      lines.add(heading(operator, name));
      if (name != null) {
        for (List<Share> site : largest(operator, share -> methodAt(share, 0) + methodAt(share, 1),
            MOST_SITES_OF_AN_OPERATOR, fewestBytes)) {
          lines.add("    " + amount(site) + " by " + withoutPackage(methodAt(site.get(0), 0))
              + (methodAt(site.get(0), 1).isEmpty() ? "" : " from " + withoutPackage(frameAt(site, 1))));
        }
        String consumers = largestFirst(operator, HolderText::consumersOf).get(0).getKey();
        if (!consumers.isEmpty()) {
          lines.add("    working for " + consumers);
        }
      }
    }
    return lines.toString();
  }

  /** Groups by the method that called the library. That may be a mere wrapper, so its main callers follow. */
  static String callSites(List<Share> shares) {
    long total = Share.bytesOf(shares);
    StringJoiner lines = new StringJoiner("\n");
    for (List<Share> site : largest(shares, share -> methodAt(share, 1), MOST_SITES, total / PARTS)) {
      lines.add(heading(site, methodAt(site.get(0), 1).isEmpty() ? null : frameAt(site, 1)));
      addCallers(lines, site, 2, "    ", 10 * (total / PARTS));
    }
    return lines.toString();
  }

  private static String heading(List<Share> shares, String name) {
    long buffers = shares.stream().mapToLong(share -> share.buffers).sum();
    return "  " + amount(shares) + " in " + buffers + (buffers == 1 ? " buffer: " : " buffers: ")
        + (name == null ? "no call site was captured" : name);
  }

  private static void addCallers(StringJoiner lines, List<Share> callee, int depth, String indent, long fewestBytes) {
    List<Map.Entry<String, List<Share>>> callers = largestFirst(callee, share -> methodAt(share, depth));
    for (Map.Entry<String, List<Share>> caller : callers) {
      List<Share> shares = caller.getValue();
      boolean isOnly = callers.size() == 1;
      if (!caller.getKey().isEmpty() && depth <= MOST_CALLERS + 1 && (isOnly || Share.bytesOf(shares) >= fewestBytes)) {
        lines.add(indent + (isOnly ? "" : amount(shares) + " ") + "from " + frameAt(shares, depth));
        addCallers(lines, shares, depth + 1, isOnly ? indent : indent + "  ", fewestBytes);
      }
    }
  }

  /** The very largest group is there however few bytes it has. */
  private static List<List<Share>> largest(List<Share> shares, Function<Share, String> name, int most, long fewest) {
    List<Map.Entry<String, List<Share>>> groups = largestFirst(shares, name);
    return groups.stream().limit(most).filter(it -> it == groups.get(0) || Share.bytesOf(it.getValue()) >= fewest)
        .map(Map.Entry::getValue).collect(Collectors.toList());
  }

  private static List<Map.Entry<String, List<Share>>> largestFirst(List<Share> shares, Function<Share, String> name) {
    return shares.stream().collect(Collectors.groupingBy(name, TreeMap::new, Collectors.toList())).entrySet().stream()
        .sorted(Comparator.comparingLong(group -> -Share.bytesOf(group.getValue()))).collect(Collectors.toList());
  }

  /** Empty if the stack is not that deep. */
  private static String methodAt(Share share, int depth) {
    if (share.site == null || depth >= share.site.frames().size()) {
      return "";
    }
    StackTraceElement frame = share.site.frames().get(depth);
    return frame.getClassName() + "." + frame.getMethodName();
  }

  /** The line of a method that has most bytes. */
  private static String frameAt(List<Share> shares, int depth) {
    return oneLine(largestFirst(shares, share -> CallSite.format(share.site.frames().get(depth))).get(0).getKey());
  }

  /** Under a thousandth that is estimated earns no mark. */
  private static String amount(Collection<Share> shares) {
    long estimated = shares.stream().filter(share -> share.isEstimate).mapToLong(share -> share.bytes).sum();
    return (estimated > Share.bytesOf(shares) / 1000 ? "~" : "") + formatSize(Share.bytesOf(shares));
  }

  static String operatorOf(Share share) {
    return share.operators == null || share.operators.isEmpty() ? null : share.operators.get(0);
  }

  private static String consumersOf(Share share) {
    return share.operators.stream().skip(1).limit(MOST_CALLERS).map(HolderText::withoutPackage)
        .collect(Collectors.joining(", for "));
  }

  private static String withoutPackage(String name) {
    return name.replaceFirst("^([a-z][a-z0-9_]*\\.)+(?=[A-Z])", "");
  }

  static String oneLine(String name) {
    return BREAK.matcher(name).replaceAll(" ");
  }
}
