package ai.rapids.cudf;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import rmmrs.internal.Holding;

/** A census that has been added up. It refers to no buffer. */
final class Holders {
  final int device;
  final List<Share> shares;
  final long nativeBytes;

  Holders(Census census, List<Holding> others, boolean isPresent) {
    device = census.device;
    shares = Share.of(census.holdings(others, isPresent));
    nativeBytes = census.nativeBytes;
  }

  static Holders now(int device) {
    return new Holders(new Census(device), Collections.emptyList(), true);
  }

  long bytes() {
    return Share.bytesOf(shares) + nativeBytes;
  }

  String toCollapsedStacks() {
    return HolderText.collapsedStacks(shares, nativeBytes);
  }

  void writeTo(Path file) throws IOException {
    Files.write(file, toCollapsedStacks().getBytes(StandardCharsets.UTF_8));
  }

  @Override
  public String toString() {
    return HolderText.summary(device, shares, nativeBytes);
  }
}
