package ai.rapids.cudf;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.function.IntPredicate;
import org.slf4j.LoggerFactory;
import rmmrs.internal.spill.Limit;
import rmmrs.internal.spill.Route;
import rmmrs.internal.spill.SpillSupport;

/**
 * Keeps the spill store's layer in its device's chain. An event handler that is set over that layer joins its list of
 * failure handlers, ahead of the store. Changes are made under {@link Rmm#writeLock}.
 */
final class Reclaiming {
  private static volatile Attachment attached;

  private static final class Attachment {
    final SpillSupport.Reclaimer reclaimer;
    final int device;
    /** Null while the device has no chain. */
    volatile Layer layer;
    boolean isBypassed;

    Attachment(SpillSupport.Reclaimer reclaimer, int device) {
      this.reclaimer = reclaimer;
      this.device = device;
    }

    boolean onFailure(long size, int retries) {
      IntPredicate reclaim = count -> reclaimer.reclaim(null, size, count);
      if (attached != this) {
        return false;
      }
      ThreadState thread = ThreadState.current();
      boolean isWorthATry = !thread.deferUntilAllocatorReturns(reclaim) && reclaim.test(retries);
      thread.failuresSeenByStore += isWorthATry ? 0 : 1;
      return isWorthATry;
    }
  }

  /** It only forwards once its store is closed. */
  static final class Layer extends RmmFailureCallbackResourceAdaptor<RmmDeviceMemoryResource> {
    private final Attachment attachment;

    private Layer(RmmDeviceMemoryResource wrapped, Attachment attachment) {
      super(wrapped, attachment::onFailure, NativeResource.SPILL_STORE);
      this.attachment = attachment;
    }
  }

  private Reclaiming() {}

  static void attach(SpillSupport.Reclaimer reclaimer) {
    CurrentResource.runExclusively(() -> {
      Attachment attachment = new Attachment(reclaimer, CurrentResource.require().device);
      addLayer(attachment);
      attached = attachment;
      SpillSupport.reclaimer = reclaimer;
      SpillSupport.routesVersion++;
    });
  }

  static void detach() {
    CurrentResource.runExclusively(() -> {
      int device = attached.device;
      attached = null;
      SpillSupport.reclaimer = null;
      SpillSupport.routesVersion++;
      removeUnusedLayer(device);
    });
  }

  /** A device's first chain gets the layer. One that the user swaps in stays as it was given. */
  static void onChainsChanged() {
    Attachment attachment = attached;
    if (attachment == null) {
      return;
    }
    CurrentResource current = CurrentResource.all().get(attachment.device);
    if (current == null) {
      attachment.layer = null;
    } else if (attachment.layer == null) {
      addLayer(attachment);
    } else {
      boolean wasBypassed = attachment.isBypassed;
      attachment.isBypassed = !current.entry.contains(attachment.layer.layer);
      if (attachment.isBypassed && !wasBypassed) {
        LoggerFactory.getLogger(Rmm.class).warn("Nothing will be spilled for {}, since it does not wrap the resource "
            + "that the spill store was installed on. Swap that one back, or install the store again",
            current.resource);
      }
    }
    SpillSupport.routesVersion++;
  }

  static Route findRoute(BlockSource source) {
    int version = SpillSupport.routesVersion;
    Attachment attachment = attached;
    Layer store = attachment == null ? null : attachment.layer;
    boolean isOnDevice = store != null && source.device() == attachment.device;
    NativeResource shared = isOnDevice && source instanceof NativeResource ? (NativeResource) source : null;
    List<Limit> limits = new ArrayList<>();
    for (; shared != null && !store.layer.contains(shared); shared = shared.upstream) {
      if (shared.limit != null) {
        limits.add(shared.limit);
      }
    }
    return shared != null && shared.seesBlocksOf(source) && shared.seesBlocksOf(store.layer)
        ? new Route(version, true, true, shared == store.layer, limits)
        : new Route(version, isOnDevice, false, false, Collections.emptyList());
  }

  private static void addLayer(Attachment attachment) {
    attachment.layer = new Layer(CurrentResource.all().get(attachment.device).resource, attachment);
    CurrentResource.replaceOn(attachment.device, attachment.layer);
  }

  /** Under other layers, it stays where its wrapper has it. */
  static void removeUnusedLayer(int device) {
    RmmDeviceMemoryResource top = CurrentResource.resourceOf(CurrentResource.all().get(device));
    if (top instanceof Layer && ((Layer) top).attachment != attached) {
      CurrentResource.replaceOn(device, ((Layer) top).getWrapped());
      ((Layer) top).releaseWrapped();
    }
  }
}
