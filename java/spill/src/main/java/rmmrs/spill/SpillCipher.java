package rmmrs.spill;

import java.nio.ByteBuffer;
import java.security.GeneralSecurityException;
import java.util.concurrent.atomic.AtomicLong;
import javax.crypto.Cipher;
import javax.crypto.KeyGenerator;
import javax.crypto.SecretKey;
import javax.crypto.spec.IvParameterSpec;

/**
 * AES in counter mode, as Spark uses for its own files. A buffer keeps its length, and can be read from any block. The
 * counter is a nonce and the offset in the buffer, never the place in a file, which is used again.
 */
final class SpillCipher {
  private static final int KEY_BITS = 256;
  private static final int BLOCK = 16;
  private static final int PIECE = 16 << 10;

  private final SecretKey key;
  private final AtomicLong nonces = new AtomicLong();

  SpillCipher() {
    try {
      KeyGenerator generator = KeyGenerator.getInstance("AES");
      generator.init(KEY_BITS);
      key = generator.generateKey();
    } catch (GeneralSecurityException e) {
      throw failure(e);
    }
    // A JVM that lacks the cipher says so now, and not in the middle of a job.
    apply(nextNonce(), 0, ByteBuffer.allocate(BLOCK), ByteBuffer.allocate(BLOCK));
  }

  /** Each attempt to write a buffer needs its own. */
  long nextNonce() {
    return nonces.getAndIncrement();
  }

  /**
   * Encrypts or decrypts, which are the same, what remains of {@code input}. The two may be views of the same memory.
   *
   * @param offset a multiple of 16
   */
  void apply(long nonce, long offset, ByteBuffer input, ByteBuffer output) {
    // Given direct buffers, or one array for both, the JDK makes a copy of all the input on the heap.
    byte[] in = new byte[Math.min(PIECE, input.remaining())];
    byte[] out = new byte[in.length];
    ByteBuffer counter = ByteBuffer.allocate(BLOCK).putLong(0, nonce);
    try {
      Cipher cipher = Cipher.getInstance("AES/CTR/NoPadding");
      for (long at = offset; input.hasRemaining(); at += PIECE) {
        int size = Math.min(PIECE, input.remaining());
        input.get(in, 0, size);
        cipher.init(Cipher.ENCRYPT_MODE, key, new IvParameterSpec(counter.putLong(Long.BYTES, at / BLOCK).array()));
        output.put(out, 0, cipher.doFinal(in, 0, size, out));
      }
    } catch (GeneralSecurityException e) {
      throw failure(e);
    }
  }

  private static SpillException failure(GeneralSecurityException cause) {
    return new SpillException("This JVM cannot encrypt spill files with AES-256: " + cause, cause);
  }
}
