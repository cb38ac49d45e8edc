package rmmrs.cli;

import ai.rapids.cudf.RmmAllocationMode;

/** The allocation modes, by name. */
enum Mode {
  CUDA_DEFAULT(RmmAllocationMode.CUDA_DEFAULT, false),
  POOL(RmmAllocationMode.POOL, true),
  CUDA_MANAGED_MEMORY(RmmAllocationMode.CUDA_MANAGED_MEMORY, false),
  ARENA(RmmAllocationMode.ARENA, true),
  CUDA_ASYNC(RmmAllocationMode.CUDA_ASYNC, true),
  CUDA_ASYNC_FABRIC(RmmAllocationMode.CUDA_ASYNC_FABRIC, true);

  final int bits;
  final boolean pooled;

  Mode(int bits, boolean pooled) {
    this.bits = bits;
    this.pooled = pooled;
  }
}
