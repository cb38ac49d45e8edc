package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** The librmm adapter from a native thread. With the GPU bundle on a GPU, it carries device_uvector and Thrust. */
class LibrmmTest extends DeviceTest {
  @BeforeAll
  static void load() {
    Path withKernels = NativeClient.library("thrust_client");
    boolean runsKernels = onRealDevice() && Files.exists(withKernels);
    System.out.println("The librmm client " + (runsKernels ? "runs Thrust" : "only allocates"));
    System.load((runsKernels ? withKernels : NativeClient.library("rmm_client")).toString());
  }

  private static native String useOnNativeThread(long allocate, long freeOnStream, long lastError, long bytes);

  private static String use(long bytes) {
    return useOnNativeThread(RmmNative.getFunctionAddress("rmm_rs_allocate"),
        RmmNative.getFunctionAddress("rmm_rs_free_on_stream"), RmmNative.getFunctionAddress("rmm_rs_last_error"),
        bytes);
  }

  @Test
  void aFullPoolCallsTheJavaHandlerWhichFreesAJavaBuffer() {
    Rmm.initialize(POOL, null, 64 * MIB);
    DeviceMemoryBuffer cached = Rmm.alloc(60 * MIB);
    Recorder recorder = new Recorder() {
      @Override
      public boolean onAllocFailure(long size, int retries) {
        note(Thread.currentThread().getName(), size);
        cached.close();
        return true;
      }
    };
    Rmm.setEventHandler(recorder);
    assertEquals("right", use(8 * MIB));
    assertEquals(List.of("rmm-native-client " + 8 * MIB), recorder.calls);
    assertWholePoolIsAllocatable();
  }

  @Test
  void outOfMemoryArrivesAsLibrmmsException() {
    Rmm.initialize(POOL, null, MIB);
    assertContains(use(2 * MIB), "rmm::out_of_memory: ", "requested 2097152 bytes");
    assertContains(useOnNativeThread(0, 0, 0, 1), "address is 0");
  }
}
