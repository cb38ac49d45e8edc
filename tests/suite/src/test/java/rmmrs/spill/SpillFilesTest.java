package rmmrs.spill;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import ai.rapids.cudf.Jvm;
import ai.rapids.cudf.Rmm;
import java.io.File;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class SpillFilesTest extends SpillingTest {
  @Test
  void filesArePrivateAndGoWithTheirBufferOrStore() throws Exception {
    install(MIB, options(0));
    SpillableBuffer first = stamped(100, 1, null);
    stamped(200, 2, null);
    store.spill(300);
    Path file = filesUnder(folder).get(0);
    assertEquals("rw-------", PosixFilePermissions.toString(Files.getPosixFilePermissions(file)));
    assertEquals("rwx------", PosixFilePermissions.toString(Files.getPosixFilePermissions(file.getParent())));
    first.close();
    assertEquals(200, Files.size(filesUnder(folder).get(0)));
    store.close();
    assertEquals(0, folder.toFile().list().length);
  }

  @Test
  void damageIsNamedAndCostsNoDeviceMemory() throws Exception {
    install(MIB, options(0));
    SpillableBuffer buffer = stamped(1000, 5, null);
    store.spill(1);
    Path file = filesUnder(folder).get(0);
    byte[] whole = Files.readAllBytes(file);
    byte[] flipped = whole.clone();
    flipped[999] ^= 1;
    Files.write(file, flipped);
    assertContains(assertThrows(SpillException.class, buffer::pin).getMessage(), file + " is damaged", "checksum");
    Files.write(file, Arrays.copyOf(whole, 999));
    assertContains(assertThrows(SpillException.class, buffer::pin).getMessage(), "999 bytes instead of 1000");
    Files.delete(file);
    assertContains(assertThrows(SpillException.class, buffer::pin).getMessage(), file.toString(), "NoSuchFile");
    assertWholePoolIsAllocatable();
    Files.write(file, whole);
    assertStamp(buffer, 5, null);
  }

  @Test
  void foldersTakeTurnsAndStandInForOneThatFails() throws Exception {
    install(MIB, options(0).withDirectories(folder.resolve("a"), folder.resolve("made/b")));
    List<SpillableBuffer> buffers = List.of(stamped(10, 0, null), stamped(10, 1, null), stamped(10, 2, null));
    store.spill(20);
    Path onFirst = filesUnder(folder.resolve("a")).get(0);
    assertStamp(buffers.get(0), 0, null);
    Files.delete(onFirst.getParent());
    Files.delete(folder.resolve("a"));
    Files.createFile(folder.resolve("a"));
    store.spill(20);
    assertEquals(3, filesUnder(folder.resolve("made")).size());
    for (int i = 0; i < 3; i++) {
      assertStamp(buffers.get(i), i, null);
    }
  }

  @Test
  void aFolderThatWasTidiedAwayIsMadeAgainWithItsParent() throws Exception {
    Path directory = folder.resolve("tmp");
    install(MIB, options(0).withDirectories(directory));
    Files.delete(directory.toFile().listFiles()[0].toPath());
    Files.delete(directory);
    SpillableBuffer buffer = stamped(MIB, 1, null);
    Rmm.alloc(1).close();
    Path file = filesUnder(directory).get(0);
    assertEquals("rwx------", PosixFilePermissions.toString(Files.getPosixFilePermissions(file.getParent())));
    assertStamp(buffer, 1, null);
    store.close();
    assertEquals(0, directory.toFile().list().length);
  }

  @Test
  void encryptedFilesShowNothingOfTheirContentsAndDamageIsStillFound() throws Exception {
    int size = (int) (5 * MIB);
    install(16 * MIB, options(0).withEncryption(true));
    List<SpillableBuffer> buffers = List.of(stamped(size, 7, null), stamped(size, 7, null));
    store.spill(GIB);
    Set<ByteBuffer> blocks = new HashSet<>();
    for (Path file : filesUnder(folder)) {
      byte[] bytes = Files.readAllBytes(file);
      for (int offset = 0; offset < size; offset += 4096) {
        blocks.add(ByteBuffer.wrap(bytes, offset, 16));
      }
    }
    assertEquals(2 * size / 4096, blocks.size(), "equal bytes must differ within and between files");
    Files.copy(filesUnder(folder).get(0), filesUnder(folder).get(1), StandardCopyOption.REPLACE_EXISTING);
    assertStamp(buffers.get(0), 7, null);
    assertContains(assertThrows(SpillException.class, buffers.get(1)::pin).getMessage(), "checksum");
  }

  @Test
  void aDirectoryThatCannotBeUsedIsNamedAtOnce() throws Exception {
    Rmm.initialize(POOL, null, MIB);
    Path file = Files.createFile(folder.resolve("file"));
    SpillOptions options = options(0).withDirectories(folder, file);
    assertContains(assertThrows(SpillException.class, () -> SpillStore.install(options)).getMessage(), file.toString());
    assertEquals(List.of("file"), List.of(folder.toFile().list()));
  }

  @Test
  @Tag("process")
  void aFailedWriteLeavesBuffersIntactAndExitRemovesTheFiles() throws Exception {
    // The host backend's chunks are files too, so the pool is contiguous.
    Jvm.Outcome outcome = new Jvm(folder).limitFileSize(5 * KIB).set("pool.remap", "false")
        .run(SpillFilesTest.class, "overflowTheDisk").succeeded();
    assertContains(outcome.out(), "exiting with 1 file");
    assertEquals(0, folder.resolve("spill").toFile().list().length);
  }

  static void overflowTheDisk() throws Exception {
    Path directory = new File("spill").getAbsoluteFile().toPath();
    Rmm.initialize(POOL, null, 16 * MIB);
    SpillStore store = SpillStore.install(new SpillOptions().withHostLimit(6 * MIB).withDirectories(directory));
    SpillableBuffer tooLargeForTheHost = stamped(7 * MIB, 1, null);
    assertContains(assertThrows(SpillException.class, () -> Rmm.alloc(10 * MIB)).getMessage(),
        "Could not spill 7340032 bytes to " + directory, "File too large");
    assertStamp(tooLargeForTheHost, 1, null);
    tooLargeForTheHost.close();

    SpillableBuffer onHost = stamped(6 * MIB, 2, null);
    store.spill(1);
    SpillableBuffer onDevice = stamped(6 * MIB, 3, null);
    assertThrows(SpillException.class, () -> store.spill(1));
    assertEquals(List.of(), filesUnder(directory));
    assertStamp(onHost, 2, null);
    assertStamp(onDevice, 3, null);
    onHost.close();
    onDevice.close();

    stamped(4 * MIB, 4, null);
    stamped(4 * MIB, 5, null);
    store.spill(8 * MIB);
    System.out.println("exiting with " + filesUnder(directory).size() + " file");
    System.exit(0);
  }
}
