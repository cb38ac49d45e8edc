package rmmrs.internal.holders;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;

/** A census that has been added up. It refers to no buffer. */
public final class Holders {
  final int device;
  /** Those that its summary lists. */
  final Use[] uses;
  final List<Share> shares;
  final long nativeBytes;

  public Holders(int device, Holding.Walk holdings, long nativeBytes) {
    this(device, Share.of(holdings), nativeBytes, Use.PLAIN, Use.PINNED, Use.SPILLABLE);
  }

  public Holders(int device, List<Share> shares, long nativeBytes, Use... uses) {
    this.device = device;
    this.uses = uses;
    this.shares = shares;
    this.nativeBytes = nativeBytes;
  }

  /** Returns the call sites that hold most of some buffers, in lines of text. */
  public static String describeCallSites(List<Holding> holdings) {
    return HolderText.callSites(Share.of(holdings::forEach));
  }

  /** Returns the bytes in buffers whose own stack was captured. */
  public long capturedBytes() {
    return shares.stream().filter(share -> share.site != null && !share.isEstimate).mapToLong(it -> it.bytes).sum();
  }

  public long bytes() {
    return Share.bytesOf(shares) + nativeBytes;
  }

  public String toCollapsedStacks() {
    return Dumps.text(this);
  }

  public void writeTo(Path file) throws IOException {
    Dumps.replace(file, this, null);
  }

  @Override
  public String toString() {
    return HolderText.summary(this);
  }
}
