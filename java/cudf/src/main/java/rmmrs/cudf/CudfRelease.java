package rmmrs.cudf;

import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.util.Collections;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The cuDF on the class path, found without loading any of it. */
final class CudfRelease {
  private static final String VERSION_FILE = "cudf-java-version-info.properties";
  private static final Pattern VERSION = Pattern.compile("(\\d\\d\\.\\d\\d)\\.\\d+(\\W.*)?");

  final String version;
  /** The series, a year and a month, whose C++ library serves it. */
  final String shell;

  private CudfRelease(String version, String shell) {
    this.version = version;
    this.shell = shell;
  }

  /** Throws {@link IllegalStateException} if our own jar is there too, which breaks cuDF whether or not we install. */
  static void requireNoClash() {
    URL ownLibrary = CudfRelease.class.getClassLoader().getResource("ai/rapids/cudf/RmmNative.class");
    if (ownLibrary != null) {
      throw new IllegalStateException("The rmm-rs jar is on the class path (" + ownLibrary + "), and its classes have "
          + "the names of cuDF's. Remove it, and rmm-rs-spill and rmm-rs-spark: beside NVIDIA's jars, use only "
          + "rmm-rs-cudf");
    }
  }

  /** Throws {@link IllegalStateException} unless there is one cuDF, and a shell may serve it. */
  static CudfRelease onClassPath() {
    requireNoClash();
    ClassLoader loader = CudfRelease.class.getClassLoader();
    if (loader.getResource("ai/rapids/cudf/Rmm.class") == null) {
      throw new IllegalStateException("rmm-rs-cudf cannot find cuDF. Put NVIDIA's cudf or rapids-4-spark jar on the "
          + "same class path; on Spark, give both jars to --jars or both to extraClassPath. Without cuDF, use the "
          + "rmm-rs jar instead");
    }
    try {
      return supported(onlyVersion(loader));
    } catch (IOException e) {
      throw new IllegalStateException("rmm-rs-cudf could not read cuDF's version: " + e, e);
    }
  }

  private static String onlyVersion(ClassLoader loader) throws IOException {
    Map<String, URL> found = new TreeMap<>();
    for (URL file : Collections.list(loader.getResources(VERSION_FILE))) {
      found.put(read(file).getProperty("version", "").trim(), file);
    }
    found.remove("");
    if (found.isEmpty()) {
      throw new IllegalStateException("rmm-rs-cudf cannot tell which cuDF this is, since no " + VERSION_FILE
          + " on the class path names a version. If you repackage NVIDIA's jar, keep that file");
    }
    if (found.size() > 1) {
      throw new IllegalStateException("Several versions of cuDF are on the class path: " + found
          + ". Keep one; the rapids-4-spark jar holds a cuDF of its own");
    }
    return found.keySet().iterator().next();
  }

  private static CudfRelease supported(String version) throws IOException {
    URL table = CudfRelease.class.getResource("series.properties");
    TreeSet<String> shells = new TreeSet<>(read(table).stringPropertyNames());
    Matcher parts = VERSION.matcher(version);
    if (parts.matches() && parts.group(1).compareTo(shells.last()) >= 0) {
      return new CudfRelease(version, shells.last());
    }
    // The others cannot check what they find, and a snapshot may have been built against any librmm.
    if (parts.matches() && parts.group(2) == null && shells.contains(parts.group(1))) {
      return new CudfRelease(version, parts.group(1));
    }
    throw new IllegalStateException("rmm-rs-cudf does not support cuDF " + version + ". Use a release of one of the "
        + "series " + shells + ", or of a later one");
  }

  private static Properties read(URL file) throws IOException {
    Properties properties = new Properties();
    try (InputStream in = file.openStream()) {
      properties.load(in);
    }
    return properties;
  }
}
