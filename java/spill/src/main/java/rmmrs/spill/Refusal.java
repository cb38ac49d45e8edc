package rmmrs.spill;

/** Why an allocation in a retry block was allowed to fail. */
enum Refusal {
  /** To make room for an older task. */
  YIELD,
  /** No other task was going to make room. */
  ALONE,
  /** No amount of waiting can help. */
  TOO_LARGE,
}
