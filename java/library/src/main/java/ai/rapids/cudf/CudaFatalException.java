package ai.rapids.cudf;

/** A failure after which the device is unusable until the process ends. */
public class CudaFatalException extends CudaException {
  private static final long serialVersionUID = 1L;

  CudaFatalException(String message, int code) {
    super(message, code);
  }
}
