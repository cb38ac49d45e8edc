package rmmrs.examples;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.Rmm;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillStore;
import rmmrs.spill.SpillableBuffer;
import rmmrs.spill.Tenant;

/**
 * One connection to a service that keeps its tenants' tables for the GPU. Each request is a task of its tenant, with a
 * deadline. The service never asks what fits, or where a table is. {@link TableClients} runs it.
 */
public final class TableService implements AutoCloseable {
  private static final Duration TIMEOUT = Duration.ofMinutes(1);

  /** Writes or reads one page of a table, as a socket would. */
  public interface Pages {
    /** The page starts at {@code offset} in its table. */
    void transfer(long offset, HostMemoryBuffer page);
  }

  private final Tenant tenant;
  private final Map<String, SpillableBuffer> tables = new HashMap<>();
  private final Cuda.Stream stream = new Cuda.Stream(true);
  private final HostMemoryBuffer page;

  /** A table is a whole number of pages. */
  public TableService(Tenant tenant, long pageSize) {
    this.tenant = tenant;
    page = HostMemoryBuffer.allocate(pageSize, true);
  }

  /** Uploads a table, in place of any that has its name. */
  public void put(String name, long size, Pages source) {
    try (MemoryTask task = tenant.openTask("put " + name).setDeadline(TIMEOUT)) {
      SpillableBuffer table = task.retry(() -> {
        DeviceMemoryBuffer rows = Rmm.alloc(size, stream);
        try {
          for (long offset = 0; offset < size; offset += page.getLength()) {
            source.transfer(offset, page);
            rows.copyFromMemoryBuffer(offset, page, 0, page.getLength(), stream);
          }
          return SpillStore.current().adopt(rows, stream);
        } catch (RuntimeException | Error e) {
          rows.close();
          throw e;
        }
      });
      SpillableBuffer replaced = tables.put(name, table.outliveTask());
      if (replaced != null) {
        replaced.close();
      }
    }
  }

  /** Brings a whole table to the device, and sends it back page by page. */
  public void scan(String name, Pages sink) {
    try (MemoryTask task = tenant.openTask("scan " + name).setDeadline(TIMEOUT)) {
      task.retry(() -> {
        // Nothing is sent before the attempt has all of its memory, so it is safe to repeat.
        try (DeviceMemoryBuffer result = Rmm.alloc(page.getLength(), stream);
            DeviceMemoryBuffer rows = tables.get(name).pinReadOnly(stream)) {
          for (long offset = 0; offset < rows.getLength(); offset += page.getLength()) {
            // A real service would launch a kernel here.
            result.copyFromDeviceBufferAsync(0, rows, offset, page.getLength(), stream);
            page.copyFromDeviceBuffer(result, stream);
            sink.transfer(offset, page);
          }
          return null;
        }
      });
    }
  }

  @Override
  public void close() {
    tables.values().forEach(SpillableBuffer::close);
    page.close();
    stream.close();
  }
}
