package rmmrs.cli;

/** The process's exit codes. Scripts rely on them, so they never change. */
final class ExitCode {
  static final int SUCCESS = 0;
  static final int DID_NOT_FIT = 1;
  static final int USAGE = 2;
  static final int FILE = 3;
  static final int ENVIRONMENT = 4;

  private ExitCode() {}
}
