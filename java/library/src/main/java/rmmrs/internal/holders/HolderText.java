package rmmrs.internal.holders;

import static rmmrs.internal.Values.formatSize;

import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.stream.Collectors;
import rmmrs.internal.sites.CallSite;

/** Writes shares down: the largest for people, and all as collapsed stacks. */
final class HolderText {
  private static final int MOST_SITES = 5;
  private static final int MOST_TASKS = 5;
  private static final int MOST_CALLERS = 4;
  /** A site with less than one part in this many of all bytes is not listed, and a caller with less than ten. */
  private static final int PARTS = 100;

  private HolderText() {}

  static String summary(int device, List<Share> shares, long nativeBytes) {
    StringBuilder text = new StringBuilder("Live on device " + device + ": "
        + formatSize(Share.bytesOf(shares) + nativeBytes) + " (");
    for (Holding.Use use : Holding.Use.values()) {
      long bytes = shares.stream().filter(share -> share.use == use).mapToLong(share -> share.bytes).sum();
      text.append(formatSize(bytes)).append(' ').append(nameOf(use)).append(", ");
    }
    text.append(formatSize(nativeBytes)).append(" native)");
    if (!shares.isEmpty()) {
      text.append("\nCall sites that hold most")
          .append(shares.stream().anyMatch(share -> share.isEstimate) ? " (~ marks an estimate):\n" : ":\n")
          .append(callSites(shares));
    }
    if (shares.stream().anyMatch(share -> share.task != null)) {
      text.append("\nTasks that hold most:");
      largestFirst(shares, share -> share.task == null ? "outside any task" : share.task).stream().limit(MOST_TASKS)
          .forEach(task -> text.append("\n  ").append(formatSize(Share.bytesOf(task.getValue()))).append(": ")
              .append(oneLine(task.getKey())));
    }
    return text.toString();
  }

  /** Groups by the method that called the library. That may be a mere wrapper, so its main callers follow. */
  static String callSites(List<Share> shares) {
    long total = Share.bytesOf(shares);
    StringJoiner lines = new StringJoiner("\n");
    List<Map.Entry<String, List<Share>>> sites = largestFirst(shares, share -> methodAt(share, 1));
    for (int rank = 0; rank < Math.min(sites.size(), MOST_SITES); rank++) {
      List<Share> site = sites.get(rank).getValue();
      boolean isKnown = !sites.get(rank).getKey().isEmpty();
      if (rank == 0 || Share.bytesOf(site) >= total / PARTS) {
        long buffers = site.stream().mapToLong(share -> share.buffers).sum();
        lines.add("  " + amount(site) + " in " + buffers + (buffers == 1 ? " buffer: " : " buffers: ")
            + (isKnown ? frameAt(site, 1) : "no call site was captured"));
        addCallers(lines, site, 2, "    ", 10 * (total / PARTS));
      }
    }
    return lines.toString();
  }

  /** One line for each share: its use, its frames from the outermost, its task, and its bytes. */
  static String collapsedStacks(List<Share> shares, long nativeBytes) {
    Map<String, Long> stacks = new TreeMap<>();
    shares.forEach(share -> stacks.merge(collapsed(share), share.bytes, Long::sum));
    if (nativeBytes > 0) {
      stacks.put("[native]", nativeBytes);
    }
    return stacks.entrySet().stream().map(stack -> stack.getKey() + " " + stack.getValue() + "\n")
        .collect(Collectors.joining());
  }

  private static String collapsed(Share share) {
    StringJoiner stack = new StringJoiner(";").add("[" + nameOf(share.use) + "]");
    if (share.site == null || share.site.frames().isEmpty()) {
      stack.add("[no call site]");
    } else {
      if (share.site.isTruncated) {
        stack.add("[truncated]");
      }
      List<StackTraceElement> frames = share.site.frames();
      for (int depth = frames.size() - 1; depth >= 0; depth--) {
        stack.add(oneFrame(CallSite.format(frames.get(depth))));
      }
    }
    if (share.task != null) {
      stack.add("[task: " + oneFrame(share.task) + "]");
    }
    return (share.isEstimate ? stack.add("[estimated]") : stack).toString();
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

  private static String amount(Collection<Share> shares) {
    return (shares.stream().anyMatch(share -> share.isEstimate) ? "~" : "") + formatSize(Share.bytesOf(shares));
  }

  private static String nameOf(Holding.Use use) {
    return use == Holding.Use.PLAIN ? "plain" : use == Holding.Use.PINNED ? "pinned in use" : "spillable";
  }

  private static String oneLine(String name) {
    return name.replaceAll("[\\p{Cc}\\p{Zl}\\p{Zp}]", " ");
  }

  /** The format has no escape for its separator. */
  private static String oneFrame(String name) {
    return oneLine(name).replace(';', ',');
  }
}
