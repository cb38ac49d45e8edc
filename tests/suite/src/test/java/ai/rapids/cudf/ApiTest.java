package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

/** Programs compiled against cuDF must link. */
class ApiTest {
  private static final Pattern TYPE =
      Pattern.compile(
          "(abstract |final )?(class|interface|enum) ([\\w.]+)(?:<.*?>)?(?: (?:extends|implements) ([\\w.]+).*)?");

  @Test
  void everySignatureOfCudfIsPresent() throws Exception {
    List<String> missing = new ArrayList<>();
    Set<String> members = Set.of();
    String typeName = "";
    for (String line : Files.readAllLines(Path.of(System.getProperty("rmmrs.test.data"), "cudf-api.txt"))) {
      Matcher header = TYPE.matcher(line);
      if (header.matches()) {
        typeName = header.group(3);
        Class<?> type = load(typeName);
        assertTrue(Modifier.isPublic(type.getModifiers()), typeName);
        assertEquals(header.group(2).equals("interface"), type.isInterface(), typeName);
        assertEquals("final ".equals(header.group(1)) || type.isEnum(), Modifier.isFinal(type.getModifiers()),
            typeName);
        assertTrue(header.group(4) == null || load(header.group(4)).isAssignableFrom(type), typeName);
        members = membersOf(type);
      } else if (line.startsWith("  ") && !members.contains(line.trim().replaceAll(" \\w+([,)])", "$1"))) {
        missing.add(typeName + ":" + line);
      }
    }
    assertEquals(List.of(), missing);
  }

  private static Class<?> load(String name) throws ClassNotFoundException {
    boolean builtIn = name.equals("AutoCloseable") || name.equals("RuntimeException");
    return Class.forName(builtIn ? "java.lang." + name : "ai.rapids.cudf." + name.replace('.', '$'));
  }

  private static Set<String> membersOf(Class<?> type) {
    Set<String> members = new HashSet<>();
    for (Constructor<?> constructor : type.getDeclaredConstructors()) {
      members.add(prefix(constructor.getModifiers()) + "new" + parameters(constructor));
    }
    for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
      for (Field field : owner.getDeclaredFields()) {
        members.add(prefix(field.getModifiers()) + field.getType().getSimpleName() + " " + field.getName());
      }
      for (Method method : owner.getDeclaredMethods()) {
        members.add(prefix(method.getModifiers()) + method.getReturnType().getSimpleName() + " " + method.getName()
            + parameters(method));
      }
    }
    return members;
  }

  private static String prefix(int modifiers) {
    String access = Modifier.isPublic(modifiers) ? "" : Modifier.isProtected(modifiers) ? "protected " : "hidden ";
    return access + (Modifier.isStatic(modifiers) ? "static " : "");
  }

  private static String parameters(Executable member) {
    return Arrays.stream(member.getParameterTypes()).map(Class::getSimpleName).collect(
        Collectors.joining(", ", "(", ")"));
  }
}
