package rmmrs.cli.log;

/** Events in their order. */
public interface Events {
  /** Returns null at the end. */
  Event next();
}
