package rmmrs.release;

import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import javassist.ClassPool;
import javassist.CtClass;
import javassist.Modifier;
import javassist.NotFoundException;
import javassist.bytecode.AccessFlag;
import javassist.bytecode.AttributeInfo;
import javassist.bytecode.ClassFile;
import javassist.bytecode.FieldInfo;
import javassist.bytecode.MethodInfo;

/**
 * A class as a caller sees it, without code. What it inherits from a package-private type counts as its own, since
 * japicmp would otherwise take that type's name for a promise and overlook its members.
 */
final class PublicView {
  private static final Pattern NOT_PROMISED = Pattern.compile("rmmrs\\.(internal|cli\\.\\w+)\\..*");
  /** A fixed time keeps the jar the same while the API is. */
  private static final LocalDateTime ENTRY_TIME = LocalDateTime.of(2000, 1, 1, 0, 0);

  private final ClassFile view;
  private final Predicate<String> isDocumented;
  private final Set<String> members = new HashSet<>();

  private PublicView(CtClass type, Predicate<String> isDocumented) throws NotFoundException {
    this.isDocumented = isDocumented;
    CtClass parent = type.getSuperclass();
    while (!isPublic(parent)) {
      parent = parent.getSuperclass();
    }
    view = new ClassFile(type.isInterface(), type.getName(), parent.getName());
    view.setMajorVersion(type.getClassFile2().getMajorVersion());
    view.setAccessFlags(type.getClassFile2().getAccessFlags());
    copy(type.getClassFile2().getAttributes()).forEach(view::addAttribute);
    addMembersOf(type);
  }

  static void writeJar(Path classes, Path jar, Predicate<String> isDocumented) throws IOException, NotFoundException {
    try (Stream<Path> files = Files.walk(classes);
        ZipOutputStream out = new ZipOutputStream(Files.newOutputStream(jar))) {
      for (Path file : files.filter(path -> path.toString().endsWith(".class")).sorted().toList()) {
        String name = classes.relativize(file).toString();
        CtClass type = ClassPool.getDefault().get(name.replaceFirst("\\.class$", "").replace('/', '.'));
        ClassFile view = isPublic(type) ? new PublicView(type, isDocumented).view : null;
        if (view != null && (isDocumented.test(simpleName(type)) || !view.getMethods().isEmpty())) {
          ZipEntry entry = new ZipEntry(name);
          entry.setTimeLocal(ENTRY_TIME);
          out.putNextEntry(entry);
          view.write(new DataOutputStream(out));
        }
      }
    }
  }

  private static boolean isPublic(CtClass type) throws NotFoundException {
    return isPublic(type.getModifiers()) && !NOT_PROMISED.matcher(type.getName()).matches()
        && (type.getDeclaringClass() == null || isPublic(type.getDeclaringClass()));
  }

  private static boolean isPublic(int flags) {
    return (Modifier.isPublic(flags) || Modifier.isProtected(flags)) && (flags & AccessFlag.SYNTHETIC) == 0;
  }

  private static String simpleName(CtClass type) {
    return type.getName().replaceAll(".*[.$]", "");
  }

  /** The docs describe a result's getters without naming each, and whoever implements a type needs all that it asks. */
  private boolean isPromised(MethodInfo method) {
    return isDocumented.test(method.getName()) || Modifier.isAbstract(method.getAccessFlags())
        || method.getName().startsWith("get") && method.getDescriptor().startsWith("()");
  }

  private void addMembersOf(CtClass type) throws NotFoundException {
    for (FieldInfo field : type.getClassFile2().getFields()) {
      if (isPublic(field.getAccessFlags()) && isDocumented.test(field.getName()) && members.add(field.getName())) {
        FieldInfo copy = new FieldInfo(view.getConstPool(), field.getName(), field.getDescriptor());
        copy.setAccessFlags(field.getAccessFlags());
        copy(field.getAttributes()).forEach(copy::addAttribute);
        view.addField2(copy);
      }
    }
    for (MethodInfo method : type.getClassFile2().getMethods()) {
      boolean offered = method.isConstructor()
          ? type.getName().equals(view.getName()) && isDocumented.test(simpleName(type)) : isPromised(method);
      if (offered && isPublic(method.getAccessFlags()) && members.add(method.getName() + method.getDescriptor())) {
        MethodInfo copy = new MethodInfo(view.getConstPool(), method.getName(), method.getDescriptor());
        copy.setAccessFlags(method.getAccessFlags());
        copy(method.getAttributes()).forEach(copy::addAttribute);
        view.addMethod2(copy);
      }
    }
    if (!isPublic(type.getSuperclass())) {
      addMembersOf(type.getSuperclass());
    }
    for (CtClass implemented : type.getInterfaces()) {
      if (!isPublic(implemented)) {
        addMembersOf(implemented);
      } else if (!Arrays.asList(view.getInterfaces()).contains(implemented.getName())) {
        view.addInterface(implemented.getName());
      }
    }
  }

  private List<AttributeInfo> copy(List<AttributeInfo> attributes) {
    Set<String> kept = Set.of("Signature", "Exceptions", "ConstantValue", "InnerClasses");
    return attributes.stream().filter(attribute -> kept.contains(attribute.getName()))
        .map(attribute -> attribute.copy(view.getConstPool(), null)).toList();
  }
}
