package rmmrs.spark;

import java.util.Arrays;
import java.util.Locale;
import java.util.function.IntFunction;

/** Turns the address that Spark assigned into one of this process's devices. */
final class GpuAddress {
  private GpuAddress() {}

  /**
   * An address is an index on the machine, or a UUID.
   *
   * @param visibleDevices {@code CUDA_VISIBLE_DEVICES}, which renumbers the devices; or null
   */
  static int toDevice(String address, String visibleDevices, int deviceCount, IntFunction<byte[]> uuidOf) {
    int device = visibleDevices == null ? -1 : Arrays.asList(visibleDevices.split("\\s*,\\s*")).indexOf(address);
    // Where the cluster manager has hidden the other GPUs, a discovery script may count only the visible ones.
    if (device < 0 && address.matches("\\d{1,4}")) {
      device = Integer.parseInt(address);
    }
    String uuid = address.toLowerCase(Locale.ROOT).replaceAll("^(gpu|mig)-|-", "");
    for (int candidate = 0; device < 0 && candidate < deviceCount; candidate++) {
      device = hex(uuidOf.apply(candidate)).equals(uuid) ? candidate : -1;
    }
    if (device < 0 || device >= deviceCount) {
      throw new IllegalArgumentException("Spark assigned the GPU '" + address + "', which is none of the " + deviceCount
          + " that this executor sees" + (visibleDevices == null ? "" : " under CUDA_VISIBLE_DEVICES=" + visibleDevices)
          + "; check the GPU discovery script");
    }
    return device;
  }

  private static String hex(byte[] bytes) {
    StringBuilder text = new StringBuilder();
    for (byte part : bytes) {
      text.append(String.format("%02x", part));
    }
    return text.toString();
  }
}
