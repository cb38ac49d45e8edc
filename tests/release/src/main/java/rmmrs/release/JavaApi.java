package rmmrs.release;

import japicmp.cmp.JApiCmpArchive;
import japicmp.cmp.JarArchiveComparator;
import japicmp.cmp.JarArchiveComparatorOptions;
import japicmp.cmp.JarArchiveComparatorOptions.ClassPathMode;
import japicmp.cmp.JarArchiveComparatorOptions.OverrideCompatibilityChange;
import japicmp.config.Options;
import japicmp.model.JApiClass;
import japicmp.model.JApiCompatibilityChangeType;
import japicmp.model.JApiSemanticVersionLevel;
import japicmp.output.stdout.StdoutOutputGenerator;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Records the products' documented Java API, or has japicmp compare it with the recording. */
public final class JavaApi {
  private JavaApi() {}

  /** Takes {@code check} or {@code record}, the recording's folder, a scratch one, the docs, and each NAME=CLASSES. */
  public static void main(String[] arguments) throws Exception {
    boolean recording = arguments[0].equals("record");
    Path recorded = Path.of(arguments[1]);
    Path current = recording ? recorded : Path.of(arguments[2]);
    Set<String> words = new HashSet<>();
    for (String page : arguments[3].split(File.pathSeparator)) {
      words.addAll(List.of(Files.readString(Path.of(page)).split("\\W+")));
    }
    List<String> jars = new ArrayList<>();
    for (String product : List.of(arguments).subList(4, arguments.length)) {
      String[] nameAndClasses = product.split("=", 2);
      jars.add(nameAndClasses[0] + ".jar");
      PublicView.writeJar(Path.of(nameAndClasses[1]), current.resolve(nameAndClasses[0] + ".jar"),
          name -> !recording || words.contains(name));
    }
    // A product that has not been released yet has no recording.
    jars.removeIf(jar -> Files.notExists(recorded.resolve(jar)));
    boolean compatible = true;
    for (String jar : jars) {
      compatible &= recording || isCompatible(jar, jars, recorded, current);
    }
    System.exit(compatible ? 0 : 1);
  }

  private static boolean isCompatible(String jar, List<String> allJars, Path recorded, Path current) {
    JarArchiveComparatorOptions rules = new JarArchiveComparatorOptions();
    rules.setClassPathMode(ClassPathMode.TWO_SEPARATE_CLASSPATHS);
    rules.setOldClassPath(allJars.stream().map(name -> recorded.resolve(name).toString()).toList());
    rules.setNewClassPath(allJars.stream().map(name -> current.resolve(name).toString()).toList());
    // A default method breaks only a class that inherits another of the same signature.
    for (JApiCompatibilityChangeType change : List.of(JApiCompatibilityChangeType.METHOD_ABSTRACT_NOW_DEFAULT,
        JApiCompatibilityChangeType.METHOD_NEW_DEFAULT)) {
      rules.addOverrideCompatibilityChange(
          new OverrideCompatibilityChange(change, true, true, JApiSemanticVersionLevel.MINOR));
    }
    List<JApiClass> broken = new ArrayList<>(new JarArchiveComparator(rules).compare(
        new JApiCmpArchive(recorded.resolve(jar).toFile(), "released"),
        new JApiCmpArchive(current.resolve(jar).toFile(), "current")));
    broken.removeIf(type -> type.isBinaryCompatible() && type.isSourceCompatible());
    if (broken.isEmpty()) {
      return true;
    }
    Options report = Options.newDefault();
    report.setOutputOnlyModifications(true);
    System.err.println(jar + " is not compatible with the last release; ! breaks binaries, and * breaks sources.");
    System.err.println(new StdoutOutputGenerator(report, broken).generate());
    return false;
  }
}
