package rmmrs.cli.report;

import static ai.rapids.cudf.RmmByteSize.format;

import java.util.ArrayList;
import java.util.List;
import rmmrs.cli.report.Profile.Node;

/** Draws a profile with callers above what they call. The browser shortens the labels, so they stay whole as text. */
final class FlameGraph {
  private static final int ROW_PIXELS = 19;
  /** About a pixel. */
  private static final double NARROWEST = 0.001;
  /** A longer chain of calls with no branch in it is drawn without its middle. */
  private static final int LONGEST_CHAIN = 10;
  private static final int KEPT_AT_START = 2;

  private final Profile profile;
  private final List<Box> boxes = new ArrayList<>();

  private static final class Box {
    final Node node;
    final long start;
    final int row;
    final String colour;
    /** The frames that it stands for in place of its own; empty for most. */
    final List<Node> folded;

    Box(Node node, long start, int row, String colour, List<Node> folded) {
      this.node = node;
      this.start = start;
      this.row = row;
      this.colour = colour;
      this.folded = folded;
    }
  }

  private FlameGraph(Profile profile) {
    this.profile = profile;
  }

  static void draw(Html html, Profile profile) {
    FlameGraph graph = new FlameGraph(profile);
    graph.layOut();
    int rows = graph.boxes.stream().mapToInt(box -> box.row).max().orElse(0) + 1;
    html.add("<div class=\"flame\" style=\"height:%dpx\">\n", rows * ROW_PIXELS);
    graph.boxes.forEach(box -> graph.draw(html, box));
    html.add("</div>\n");
  }

  /** Without recursion, since a dump may be of any depth. */
  private void layOut() {
    List<Box> ends = new ArrayList<>();
    ends.add(add(profile.root, 0, 0, "b9", new ArrayList<>()));
    for (int next = 0; next < ends.size(); next++) {
      Box parent = ends.get(next);
      long start = parent.start;
      for (Node child : parent.node.largestFirst()) {
        if (child.bytes >= NARROWEST * profile.root.bytes) {
          int use = new ArrayList<>(profile.uses.values()).indexOf(child);
          // Another profiler's stacks have no use, and take the first colour.
          ends.add(addChain(child, start, parent.row + 1, parent.row > 0 ? parent.colour : "b" + Math.max(use, 0)));
        }
        start += child.bytes;
      }
    }
  }

  /** Adds a frame and those under it that have the same bytes, and returns the last. */
  private Box addChain(Node first, long start, int row, String colour) {
    List<Node> chain = new ArrayList<>();
    for (Node node = first; node != null; node = onlyChild(node)) {
      chain.add(node);
    }
    int foldEnd = chain.size() <= LONGEST_CHAIN ? 0 : chain.size() - (LONGEST_CHAIN - KEPT_AT_START - 1);
    Box last = null;
    for (int index = 0; index < chain.size(); ) {
      int end = index == KEPT_AT_START && foldEnd > 0 ? foldEnd : index + 1;
      last = add(chain.get(index), start, row++, colour, chain.subList(index, end == index + 1 ? index : end));
      index = end;
    }
    return last;
  }

  private static Node onlyChild(Node node) {
    return node.children.values().stream().filter(child -> child.bytes == node.bytes).findFirst().orElse(null);
  }

  private Box add(Node node, long start, int row, String colour, List<Node> folded) {
    Box box = new Box(node, start, row, colour, folded);
    boxes.add(box);
    return box;
  }

  private void draw(Html html, Box box) {
    Node node = box.node;
    double percentPerByte = 100.0 / profile.root.bytes;
    // A use's bytes are exact, whoever is thought to hold them.
    boolean isEstimate = node.estimatedBytes > 0 && box.row > 1;
    String amount = (isEstimate ? "~" : "") + format(node.bytes);
    StringBuilder frames = new StringBuilder(box.folded.isEmpty() ? node.name + "\n" : "");
    box.folded.forEach(frame -> frames.append(frame.name).append('\n'));
    html.add("<div class=\"%s%s\" style=\"left:%.3f%%;width:%.3f%%;top:%dpx\"", box.colour,
        node.name.startsWith("[") ? " mark" : "", box.start * percentPerByte, node.bytes * percentPerByte,
        box.row * ROW_PIXELS);
    html.add(" title=\"%s%s, %.1f%%\">%s <b>%s</b></div>\n", frames, amount, node.bytes * percentPerByte,
        box.folded.isEmpty() ? withoutPackage(node.name) : "\u22ee " + box.folded.size() + " frames", amount);
  }

  private static String withoutPackage(String frame) {
    return frame.replaceFirst("^(?:[a-z_][a-z0-9_]*+\\.)++(?=[^.(]+\\.)", "")
        .replaceFirst("^\\[operator: (?:[a-z_][a-z0-9_]*+\\.)++", "[operator: ");
  }
}
