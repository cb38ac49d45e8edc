/** The descriptor for Java 9 to 21, where host buffers need {@code sun.misc.Unsafe}. */
module ai.rapids.cudf {
  requires jdk.unsupported;
  requires org.slf4j;
  requires static java.management;
  requires static jdk.jfr;

  exports ai.rapids.cudf;
  exports rmmrs.figures;
  exports rmmrs.internal to rmmrs.cli, rmmrs.spark, rmmrs.spill;
  exports rmmrs.internal.holders to rmmrs.spill;
  exports rmmrs.internal.leaks to rmmrs.junit, rmmrs.spill;
  exports rmmrs.internal.sites to rmmrs.spill;
  exports rmmrs.internal.spill to rmmrs.spill;
}
