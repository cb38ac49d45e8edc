/** The descriptor for Java 22 and later. */
module ai.rapids.cudf {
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
