/**
 * GPU and host memory for the JVM, with the classes and behaviour of cuDF's memory API. Start at
 * {@link ai.rapids.cudf.Rmm}.
 */
package ai.rapids.cudf;
