package rmmrs.micrometer;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tag;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.Objects;
import rmmrs.spill.MemoryGauges;

/**
 * Publishes {@link MemoryGauges#all()} under {@code rmm.}, and the gauges of each open tenant under {@code rmm.tenant.}
 * with its name as the tag {@code tenant}. It may be bound before there is a pool or a spill store, and need not be
 * kept unless it is to be closed.
 *
 * <pre>{@code
 * new RmmMetrics(Tags.of("service", "search")).bindTo(registry);
 * }</pre>
 */
public final class RmmMetrics implements MeterBinder, AutoCloseable {
  private final Tags tags;

  // Guarded by this.
  private final Map<MeterRegistry, Binding> bindings = new IdentityHashMap<>();
  private boolean isClosed;

  /** Adds no tags of its own. */
  public RmmMetrics() {
    this(Tags.empty());
  }

  /**
   * Adds tags to every meter.
   *
   * @throws IllegalArgumentException if one has the key {@code tenant}
   */
  public RmmMetrics(Iterable<Tag> tags) {
    this.tags = Tags.of(Objects.requireNonNull(tags, "tags"));
    if (this.tags.stream().anyMatch(tag -> tag.getKey().equals(Binding.TENANT))) {
      throw new IllegalArgumentException("The tag '" + Binding.TENANT + "' is for a tenant's name; choose another key");
    }
  }

  /**
   * Registers the meters, and from now on those of each tenant while it is open. Binding to the same registry again
   * does nothing.
   *
   * @throws IllegalStateException if this has been closed
   */
  @Override
  public synchronized void bindTo(MeterRegistry registry) {
    if (isClosed) {
      throw new IllegalStateException("These RmmMetrics are closed");
    }
    bindings.computeIfAbsent(Objects.requireNonNull(registry, "registry"), unbound -> new Binding(unbound, tags));
  }

  /** Removes the meters from every registry, and stops following tenants. Closing again does nothing. */
  @Override
  public synchronized void close() {
    isClosed = true;
    bindings.values().forEach(Binding::close);
    bindings.clear();
  }
}
