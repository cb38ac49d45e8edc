/**
 * GPU and host memory for the JVM, with the classes and behaviour of cuDF's memory API. Start at
 * {@link ai.rapids.cudf.Rmm}.
 *
 * <p>cuDF's names put the API into one package, with what needs its package access. Its layers are, lowest first: the
 * native library; buffers, streams and cleaners; resources; and {@code Rmm} with the classes beside it.
 */
package ai.rapids.cudf;
