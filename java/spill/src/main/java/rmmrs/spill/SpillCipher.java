package rmmrs.spill;

import java.nio.ByteBuffer;
import java.security.GeneralSecurityException;
import javax.crypto.Cipher;
import javax.crypto.KeyGenerator;
import javax.crypto.SecretKey;
import javax.crypto.spec.IvParameterSpec;

/** AES in counter mode, as Spark uses for its own files. A file keeps its length, and can be read from any block. */
final class SpillCipher {
  private static final int KEY_BITS = 256;
  private static final int BLOCK = 16;

  private final SecretKey key;

  SpillCipher() {
    try {
      KeyGenerator generator = KeyGenerator.getInstance("AES");
      generator.init(KEY_BITS);
      key = generator.generateKey();
    } catch (GeneralSecurityException e) {
      throw failure(e);
    }
    // A JVM that lacks the cipher says so now, and not in the middle of a job.
    apply(0, 0, ByteBuffer.allocate(BLOCK), ByteBuffer.allocate(BLOCK));
  }

  /**
   * Encrypts or decrypts, which are the same, what remains of {@code input}. The two may be views of the same memory.
   *
   * @param file a number that no other file with other contents has
   * @param offset a multiple of 16
   */
  void apply(long file, long offset, ByteBuffer input, ByteBuffer output) {
    byte[] counter = ByteBuffer.allocate(BLOCK).putLong(file).putLong(offset / BLOCK).array();
    try {
      Cipher cipher = Cipher.getInstance("AES/CTR/NoPadding");
      cipher.init(Cipher.ENCRYPT_MODE, key, new IvParameterSpec(counter));
      cipher.doFinal(input, output);
    } catch (GeneralSecurityException e) {
      throw failure(e);
    }
  }

  private static SpillException failure(GeneralSecurityException cause) {
    return new SpillException("This JVM cannot encrypt spill files with AES-256: " + cause, cause);
  }
}
