package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import java.util.Arrays;
import java.util.Comparator;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A second GPU uses the first one's pool. The stand-in refuses work on chunks that its device has no access to. */
class PeersTest extends BesideAClientTest {
  private static final long SIZE = 8 * MIB;

  @BeforeEach
  void requireTheStandIn() {
    assumeFalse(onRealDevice(), "needs two devices");
  }

  private static void haveTwoDevices() {
    StandIn.lack(StandIn.Feature.SOLE_GPU);
    StandIn.lack(StandIn.Feature.RIVAL_ON_SECOND_GPU);
  }

  /** As a library would that does not allocate through us there. */
  private static void onSecondDevice(Runnable calls) {
    long first = get("cuCtxGetCurrent", 0, 0, 0);
    call("cuCtxSetCurrent", get("cuDevicePrimaryCtxRetain", 1, 0, 0));
    calls.run();
    call("cuCtxSetCurrent", first);
  }

  @Test
  void aPeerReachesPresentGrownAndMovedChunks() throws Exception {
    runBesideAClient("writeFromThePeer");
  }

  static void writeFromThePeer() {
    haveTwoDevices();
    Rmm.setCurrentDeviceResource(new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), 2 * MIB, SIZE), null, false);
    DeviceMemoryBuffer[] chunks = allocateMany(4, 2 * MIB, Cuda.DEFAULT_STREAM).toArray(DeviceMemoryBuffer[]::new);
    Arrays.sort(chunks, Comparator.comparingLong(DeviceMemoryBuffer::getAddress));
    chunks[0].close();
    chunks[2].close();
    for (DeviceMemoryBuffer buffer : new DeviceMemoryBuffer[] {chunks[1], chunks[3], Rmm.alloc(4 * MIB)}) {
      onSecondDevice(() -> {
        for (long offset = 0; offset < buffer.getLength(); offset += 2 * MIB) {
          call("cuMemsetD8Async", buffer.getAddress() + offset, 7, 2 * MIB, 0);
        }
        call("cuCtxSynchronize");
      });
      assertFilled(buffer, 7, Cuda.DEFAULT_STREAM);
    }
    assertEquals(1, Rmm.getPoolSnapshot().getRemaps());
  }

  @Test
  void aPeerThatAnotherProcessHasToItselfIsLeftOut() throws Exception {
    assertContains(jvm().run(getClass(), "startBesideARival").succeeded().err(), "device 1 cannot use the pools");
  }

  static void startBesideARival() {
    StandIn.lack(StandIn.Feature.SOLE_GPU);
    Rmm.initialize(POOL, null, SIZE);
    assertWholePoolIsAllocatable();
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void recordStreamWaitsForAPeersStream(boolean isDefault) throws Exception {
    runBesideAClient("freeBehindThePeer", "-Ddefault=" + isDefault);
  }

  static void freeBehindThePeer() throws InterruptedException {
    haveTwoDevices();
    Rmm.initialize(POOL, null, SIZE);
    long flag = Rmm.allocFromFallbackPinnedPool(Integer.BYTES);
    HostAccess.putInt(flag, 0);
    long block = NativeClient.torchAllocate(SIZE, 0);
    onSecondDevice(() -> {
      long stream = Boolean.getBoolean("default") ? 0 : createStream();
      call("cuStreamWaitValue32_v2", stream, flag, 1, 1);
      call("cuMemsetD8Async", block, 1, SIZE, stream);
      NativeClient.torchRecordStreamAndFree(block, stream);
    });
    try (DeviceMemoryBuffer reused = Rmm.alloc(SIZE)) {
      fill(reused, 2, Cuda.DEFAULT_STREAM);
      Thread.sleep(100);
      HostAccess.putInt(flag, 1);
      onSecondDevice(() -> call("cuCtxSynchronize"));
      assertFilled(reused, 2, Cuda.DEFAULT_STREAM);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"cuStreamIsCapturing", "cuCtxRecordEvent"})
  void aSharedBlockComesBackDespiteADriverError(String call) throws Exception {
    runBesideAClient("freeWhileTheDriverFails", "-Dcall=" + call);
  }

  static void freeWhileTheDriverFails() {
    haveTwoDevices();
    Rmm.initialize(POOL, null, SIZE);
    String call = System.getProperty("call");
    for (int nth = 1; nth <= 4; nth++) {
      long block = NativeClient.torchAllocate(SIZE, 0);
      StandIn.failOnce(call, nth, StandIn.UNKNOWN);
      onSecondDevice(() -> NativeClient.torchRecordStreamAndFree(block, 0));
      String refused = StandIn.recover();
      assertTrue(nth > 2 || refused.equals(call), refused);
      assertEquals(0, Rmm.getTotalBytesAllocated(), "after failure " + nth);
    }
    assertWholePoolIsAllocatable();
  }
}
