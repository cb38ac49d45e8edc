package rmmrs.internal.holders;

/** What keeps bytes in the pool. Of NVIDIA's buffers, only the place is known. */
public enum Use {
  PLAIN("plain"), PINNED("pinned in use"), SPILLABLE("spillable"), DEVICE("device"), OVERFLOWED("overflowed");

  final String label;

  Use(String label) {
    this.label = label;
  }
}
