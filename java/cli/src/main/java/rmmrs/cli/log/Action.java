package rmmrs.cli.log;

import java.util.Locale;

/** What a row of a log records. */
public enum Action {
  ALLOCATE, FREE, FAILURE;

  /** Returns null for any other text. */
  static Action named(String name) {
    switch (name.toLowerCase(Locale.ROOT).replace('\u00a0', ' ')) {
      case "allocate":
      case "alloc":
      case "realloc":
        return ALLOCATE;
      case "free":
        return FREE;
      case "allocate failure":
        return FAILURE;
      default:
        return null;
    }
  }
}
