package rmmrs.internal;

/** Java 8 has no {@code Thread.isVirtual}. */
public final class VirtualThreads {
  /** Null before Java 19. */
  private static final Class<?> TYPE = findType();

  private VirtualThreads() {}

  public static boolean isCurrent() {
    return Thread.currentThread().getClass() == TYPE;
  }

  private static Class<?> findType() {
    try {
      return Class.forName("java.lang.VirtualThread", false, null);
    } catch (ClassNotFoundException e) {
      return null;
    }
  }
}
