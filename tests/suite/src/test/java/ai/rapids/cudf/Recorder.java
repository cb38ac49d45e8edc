package ai.rapids.cudf;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** An event handler that notes its calls. */
class Recorder implements RmmEventHandler {
  final List<String> calls = Collections.synchronizedList(new ArrayList<>());
  private final long[] rise;
  private final long[] fall;

  Recorder(long[] rise, long[] fall) {
    this.rise = rise;
    this.fall = fall;
  }

  Recorder() {
    this(null, null);
  }

  void note(String call, long value) {
    calls.add(call + " " + value);
  }

  @Override
  public boolean onAllocFailure(long size, int retryCount) {
    note("failure#" + retryCount, size);
    return false;
  }

  @Override
  public long[] getAllocThresholds() {
    return rise;
  }

  @Override
  public long[] getDeallocThresholds() {
    return fall;
  }

  @Override
  public void onAllocThreshold(long total) {
    note("up", total);
  }

  @Override
  public void onDeallocThreshold(long total) {
    note("down", total);
  }

  @Override
  public void onAllocated(long size) {
    note("allocated", size);
  }

  @Override
  public void onDeallocated(long size) {
    note("deallocated", size);
  }
}
