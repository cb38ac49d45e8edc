package ai.rapids.cudf;

import org.slf4j.LoggerFactory;
import rmmrs.internal.SpillSupport;

/**
 * Keeps the spill store's layer in its device's chain. That layer is no event handler, so the user may have one too.
 * Changes are made under {@link Rmm#writeLock}.
 */
final class Reclaiming extends SpillSupport {
  private static volatile Attachment attached;

  private static final class Attachment {
    final Reclaimer reclaimer;
    final int device;
    /** Set from when the layer gives up on an allocation until the user's handler above it hears of that. */
    final ThreadLocal<Boolean> refused = new ThreadLocal<>();
    /** Null while the device has no chain. */
    Layer layer;
    boolean isBypassed;
    /** The user's handler if it was set after the layer, and so would hear of a failure too late. */
    volatile HandlerAbove handler;

    Attachment(Reclaimer reclaimer, int device) {
      this.reclaimer = reclaimer;
      this.device = device;
    }

    boolean onFailure(long size, int retries) {
      if (attached != this) {
        return false;
      }
      boolean isDeferred = ThreadState.current().deferUntilAllocatorReturns(count -> makeRoom(size, count));
      boolean mayRetry = !isDeferred && makeRoom(size, retries);
      refused.set(!mayRetry && handler != null);
      return mayRetry;
    }

    private boolean makeRoom(long size, int retries) {
      if (retries == 0) {
        reclaimer.onFirstFailure();
      }
      HandlerAbove first = handler;
      return first != null && first.handler.onAllocFailure(size, retries) || reclaimer.reclaim(size);
    }
  }

  /** It only forwards once its store is closed. */
  static final class Layer extends RmmFailureCallbackResourceAdaptor<RmmDeviceMemoryResource> {
    private final Attachment attachment;

    private Layer(RmmDeviceMemoryResource wrapped, Attachment attachment) {
      super(wrapped, attachment::onFailure);
      this.attachment = attachment;
    }
  }

  /** The layer has asked this handler already about the failures that it passes up. */
  private static final class HandlerAbove implements RmmEventHandler {
    final RmmEventHandler handler;
    final Attachment below;
    NativeResource adaptor;

    HandlerAbove(RmmEventHandler handler, Attachment below) {
      this.handler = handler;
      this.below = below;
    }

    @Override
    public boolean onAllocFailure(long size, int retries) {
      boolean wasAsked = Boolean.TRUE.equals(below.refused.get());
      below.refused.remove();
      return !wasAsked && handler.onAllocFailure(size, retries);
    }

    @Override
    public void onAllocThreshold(long total) {
      handler.onAllocThreshold(total);
    }

    @Override
    public void onDeallocThreshold(long total) {
      handler.onDeallocThreshold(total);
    }

    @Override
    public void onAllocated(long size) {
      handler.onAllocated(size);
    }

    @Override
    public void onDeallocated(long size) {
      handler.onDeallocated(size);
    }
  }

  @Override
  public void attach(Reclaimer reclaimer) {
    CurrentResource.runExclusively(() -> {
      Attachment attachment = new Attachment(reclaimer, CurrentResource.require().device);
      addLayer(attachment);
      attached = attachment;
    });
  }

  @Override
  public void detach() {
    CurrentResource.runExclusively(() -> {
      int device = attached.device;
      attached = null;
      removeUnusedLayer(device);
    });
  }

  @Override
  public long freeBytesBeside(long address, boolean above) {
    CurrentResource current = CurrentResource.get();
    return current == null ? -1 : current.entry.freeBytesBeside(address, above);
  }

  @Override
  public long windowIfFreed(long[] bounds, long size) {
    CurrentResource current = CurrentResource.get();
    return current == null ? 0 : current.entry.windowIfFreed(bounds, size);
  }

  @Override
  public void joinBehindOthers(Object scope) {
    ((RmmAllocationScope) scope).join(false);
  }

  @Override
  public void endViews(Object hostBuffer) {
    ((HostMemoryBuffer) hostBuffer).endViews();
  }

  @Override
  public boolean isCharged(Object buffer, Object scope) {
    MemoryCleaner.Cleaner cleaner = ((DeviceMemoryBuffer) buffer).cleaner;
    return cleaner instanceof DeviceBlockCleaner && ((DeviceBlockCleaner) cleaner).scope == scope;
  }

  /** Returns what a new event adaptor on a device is to call in place of the user's handler. */
  static RmmEventHandler above(int device, RmmEventHandler handler) {
    Attachment below = attached;
    return below == null || below.device != device ? handler : new HandlerAbove(handler, below);
  }

  /** Takes what {@link #above} returned, once its adaptor is installed. */
  static void onHandlerSet(RmmEventHandler called, NativeResource adaptor) {
    if (called instanceof HandlerAbove) {
      HandlerAbove handler = (HandlerAbove) called;
      handler.adaptor = adaptor;
      handler.below.handler = handler;
    }
  }

  static void onHandlerCleared(int device) {
    Attachment attachment = attached;
    if (attachment != null && attachment.device == device) {
      attachment.handler = null;
    }
    removeUnusedLayer(device);
  }

  /** A device's first chain gets the layer. One that the user swaps in stays as it was given. */
  static void onChainsChanged() {
    Attachment attachment = attached;
    if (attachment == null) {
      return;
    }
    CurrentResource current = CurrentResource.all().get(attachment.device);
    HandlerAbove handler = attachment.handler;
    if (handler != null && (current == null || !current.entry.contains(handler.adaptor))) {
      attachment.handler = null;
    }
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
  }

  private static void addLayer(Attachment attachment) {
    attachment.layer = new Layer(CurrentResource.all().get(attachment.device).resource, attachment);
    CurrentResource.replaceOn(attachment.device, attachment.layer);
  }

  /** Under other layers, it stays where its wrapper has it. */
  private static void removeUnusedLayer(int device) {
    RmmDeviceMemoryResource top = CurrentResource.resourceOf(CurrentResource.all().get(device));
    if (top instanceof Layer && ((Layer) top).attachment != attached) {
      CurrentResource.replaceOn(device, ((Layer) top).getWrapped());
      ((Layer) top).releaseWrapped();
    }
  }
}
