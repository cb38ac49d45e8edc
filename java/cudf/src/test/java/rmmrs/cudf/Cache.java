package rmmrs.cudf;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import java.util.ArrayList;
import java.util.List;

/** A user's class, for reports to name. */
final class Cache {
  private Cache() {}

  static List<DeviceMemoryBuffer> load(int count, long size) {
    List<DeviceMemoryBuffer> buffers = new ArrayList<>();
    while (buffers.size() < count) {
      buffers.add(Rmm.alloc(size));
    }
    return buffers;
  }
}
