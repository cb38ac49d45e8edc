package rmmrs.cli.report;

import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import rmmrs.cli.log.Dump;
import rmmrs.cli.log.Json;

/** A dump, added up as a tree of calls, and by use, call site and task. */
public final class Profile {
  private static final String ESTIMATED = "[estimated]";
  private static final String TASK = "[task: ";

  public final Node root = new Node("all");
  final Map<String, Node> uses = new LinkedHashMap<>();
  final Node sites = new Node("");
  final Node tasks = new Node("");

  /** A name and the bytes under it. */
  public static final class Node {
    public final String name;
    public long bytes;
    /** The part whose call site is an estimate. */
    public long estimatedBytes;
    final Map<String, Node> children = new HashMap<>();

    Node(String name) {
      this.name = name;
    }

    List<Node> largestFirst() {
      return children.values().stream()
          .sorted(Comparator.comparingLong((Node node) -> -node.bytes).thenComparing(node -> node.name))
          .collect(Collectors.toList());
    }

    private Node child(String childName) {
      return children.computeIfAbsent(childName, Node::new);
    }

    private Node add(long size, boolean isEstimate) {
      bytes += size;
      estimatedBytes += isEstimate ? size : 0;
      return this;
    }
  }

  public Profile(Dump dump) {
    Stream.of("plain", "pinned in use", "spillable", "native")
        .forEach(use -> uses.put(use, root.child("[" + use + "]")));
    dump.read(this::add);
  }

  /** Returns the call site that holds most, or null. */
  public Node largestSite() {
    return sites.largestFirst().stream().findFirst().orElse(null);
  }

  /** Returns each key followed by its value. */
  public Object[] toJson() {
    Map<String, Object> byUse = Json.object();
    uses.forEach((use, node) -> byUse.put(use.replace(" in use", ""), node.bytes));
    return new Object[] {"liveBytes", root.bytes, "estimatedBytes", root.estimatedBytes, "uses", byUse,
      "callSites", toJson(sites), "tasks", toJson(tasks)};
  }

  private static Object[] toJson(Node parent) {
    return parent.largestFirst().stream().limit(Analysis.LISTED)
        .map(it -> Json.object("name", it.name, "bytes", it.bytes, "estimatedBytes", it.estimatedBytes)).toArray();
  }

  private void add(List<String> stack, long bytes) {
    boolean isEstimate = stack.get(stack.size() - 1).equals(ESTIMATED);
    List<String> frames = stack.subList(0, stack.size() - (isEstimate ? 1 : 0));
    Node node = root.add(bytes, isEstimate);
    for (String frame : frames) {
      node = node.child(frame).add(bytes, isEstimate);
    }
    if (node.name.startsWith(TASK) && node.name.endsWith("]")) {
      tasks.child(node.name.substring(TASK.length(), node.name.length() - 1)).add(bytes, false);
    }
    // The innermost frame is the library's own.
    List<String> calls = frames.stream().filter(frame -> !frame.startsWith("[")).collect(Collectors.toList());
    String site = calls.size() >= 2 ? calls.get(calls.size() - 2)
        : frames.contains("[native]") ? "[native]" : "[no call site]";
    sites.child(site).add(bytes, isEstimate);
  }
}
