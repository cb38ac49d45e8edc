package sun.misc;

/** What {@code HostAccess} is compiled against, since {@code --release 8} hides the JDK's class. It is in no jar. */
public final class Unsafe {
  public native long allocateMemory(long bytes);
  public native void freeMemory(long address);
  public native void setMemory(long address, long bytes, byte value);
  public native void copyMemory(Object sourceArray, long source, Object targetArray, long target, long bytes);
  public native int arrayBaseOffset(Class<?> arrayClass);
  public native byte getByte(long address);
  public native short getShort(long address);
  public native int getInt(long address);
  public native long getLong(long address);
  public native void putByte(long address, byte value);
  public native void putShort(long address, short value);
  public native void putInt(long address, int value);
  public native void putLong(long address, long value);
}
