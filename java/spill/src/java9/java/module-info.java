/** Spillable device buffers and retry blocks. */
module rmmrs.spill {
  requires transitive ai.rapids.cudf;
  requires java.management;
  requires org.slf4j;

  exports rmmrs.spill;
}
