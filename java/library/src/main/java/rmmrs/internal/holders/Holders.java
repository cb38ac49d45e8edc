package rmmrs.internal.holders;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** A census that has been added up. It refers to no buffer. */
public final class Holders {
  final int device;
  final List<Share> shares;
  final long nativeBytes;

  public Holders(int device, List<Holding> holdings, long nativeBytes) {
    this.device = device;
    shares = Share.of(holdings);
    this.nativeBytes = nativeBytes;
  }

  /** Returns the call sites that hold most of some buffers, in lines of text. */
  public static String describeCallSites(List<Holding> holdings) {
    return HolderText.callSites(Share.of(holdings));
  }

  /** Returns the bytes in buffers whose own stack was captured. */
  public long capturedBytes() {
    return shares.stream().filter(share -> share.site != null && !share.isEstimate).mapToLong(it -> it.bytes).sum();
  }

  public long bytes() {
    return Share.bytesOf(shares) + nativeBytes;
  }

  public String toCollapsedStacks() {
    return HolderText.collapsedStacks(shares, nativeBytes);
  }

  public void writeTo(Path file) throws IOException {
    Files.write(file, toCollapsedStacks().getBytes(StandardCharsets.UTF_8));
  }

  @Override
  public String toString() {
    return HolderText.summary(device, shares, nativeBytes);
  }
}
