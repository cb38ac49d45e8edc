package rmmrs.spark;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.function.IntFunction;

/** Turns the address that Spark assigned into one of this process's devices. */
final class GpuAddress {
  private GpuAddress() {}

  /**
   * An address is an index or a UUID. A discovery script may count all of the machine's GPUs, or only the visible ones.
   *
   * @param numbering which of those it does: {@code machine}, {@code visible}, or {@code auto} if only one can be meant
   * @param visibleDevices {@code CUDA_VISIBLE_DEVICES}, which renumbers the devices; or null
   */
  static int toDevice(
      String address, String numbering, String visibleDevices, int deviceCount, IntFunction<byte[]> uuidOf) {
    List<String> visible = Arrays.asList(String.valueOf(visibleDevices).trim().split("\\s*,\\s*"));
    int device = visibleDevices == null ? -1 : visible.indexOf(address);
    if (address.matches("\\d{1,4}")) {
      int amongVisible = Integer.parseInt(address);
      if (visibleDevices == null || numbering.equals("visible") || numbering.equals("auto") && device < 0) {
        device = amongVisible;
      } else if (numbering.equals("auto") && amongVisible != device && amongVisible < deviceCount) {
        throw new IllegalArgumentException("Spark assigned the GPU '" + address + "'. Under CUDA_VISIBLE_DEVICES="
            + visibleDevices + " that is device " + device + " if the discovery script counts all of the machine's "
            + "GPUs, and device " + amongVisible + " if it counts the visible ones. Set " + PluginSettings.GPU_NUMBERING
            + " to machine or visible, or let the script give UUIDs");
      }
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
