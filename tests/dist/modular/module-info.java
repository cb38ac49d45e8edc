module app {
  requires java.management;
  requires jdk.jfr;
  requires rmmrs.spill;
}
