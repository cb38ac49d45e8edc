package rmmrs.cudf;

import static org.apache.xbean.asm9.Opcodes.ACC_NATIVE;
import static org.apache.xbean.asm9.Opcodes.ACC_STATIC;
import static org.apache.xbean.asm9.Opcodes.ASM9;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import java.io.File;
import java.io.InputStream;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import org.apache.xbean.asm9.ClassReader;
import org.apache.xbean.asm9.ClassVisitor;
import org.apache.xbean.asm9.ClassWriter;
import org.apache.xbean.asm9.MethodVisitor;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The newest cuDF at hand, under the name of a later series and with a native that cuDF's source has changed since. */
class LaterSeriesTest {
  private static final String VERSION_FILE = "cudf-java-version-info.properties";
  private static final String ASYNC = "newCudaAsyncMemoryResource";

  @Test
  void itIsVerifiedAndGetsThePool(@TempDir Path folder) throws Exception {
    URL version = Files.writeString(folder.resolve(VERSION_FILE), "version=27.04.0-SNAPSHOT").toUri().toURL();
    Files.write(Files.createDirectories(folder.resolve("ai/rapids/cudf")).resolve("Rmm.class"), laterRmm());
    List<URL> urls = new ArrayList<>(List.of(folder.toUri().toURL()));
    for (String entry : System.getProperty("java.class.path").split(File.pathSeparator)) {
      urls.add(new File(entry).toURI().toURL());
    }
    try (URLClassLoader loader = new URLClassLoader(urls.toArray(URL[]::new), ClassLoader.getPlatformClassLoader()) {
      @Override
      public Enumeration<URL> getResources(String name) {
        return Collections.enumeration(name.equals(VERSION_FILE) ? List.of(version) : List.of());
      }
    }) {
      ((Runnable) loader.loadClass(Program.class.getName()).getConstructor().newInstance()).run();
    }
  }

  private static byte[] laterRmm() throws Exception {
    ClassWriter later = new ClassWriter(0);
    try (InputStream released = ClassLoader.getSystemResourceAsStream("ai/rapids/cudf/Rmm.class")) {
      new ClassReader(released).accept(new ClassVisitor(ASM9, later) {
        @Override
        public MethodVisitor visitMethod(int access, String name, String type, String signature, String[] thrown) {
          return name.equals(ASYNC) ? super.visitMethod(ACC_STATIC | ACC_NATIVE, name, "(JJI)[J", null, null)
              : super.visitMethod(access, name, type, signature, thrown);
        }
      }, 0);
    }
    return later.toByteArray();
  }

  public static final class Program implements Runnable {
    @Override
    public void run() {
      NoGpu.prepare();
      CudfPool.install();
      Rmm.initialize(RmmAllocationMode.POOL, null, 8 << 20);
      Rmm.alloc(8 << 20).close();
      String refusal = assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(9 << 20)).getMessage();
      assertTrue(refusal.contains("out_of_memory: rmm-rs: requested"), refusal);
      Rmm.shutdown();
      try {
        Method make = Rmm.class.getDeclaredMethod(ASYNC, long.class, long.class, int.class);
        make.setAccessible(true);
        long[] handles = (long[]) make.invoke(null, 8L << 20, 8L << 20, 0);
        assertEquals(List.of(true, 0L), List.of(handles[0] != 0, handles[1]));
      } catch (ReflectiveOperationException e) {
        throw new AssertionError(e);
      }
    }
  }
}
