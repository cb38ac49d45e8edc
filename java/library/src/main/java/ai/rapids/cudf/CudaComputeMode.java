package ai.rapids.cudf;

/** Who may use a device at the same time. */
public enum CudaComputeMode {
  /** Any number of processes. */
  DEFAULT,
  /** One thread of one process. */
  EXCLUSIVE,
  /** Nobody. */
  PROHIBITED,
  /** Any threads of one process. */
  EXCLUSIVE_PROCESS
}
