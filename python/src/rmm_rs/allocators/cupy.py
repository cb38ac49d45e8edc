"""CuPy's allocator: `cupy.cuda.set_allocator(rmm_cupy_allocator)`."""

import cupy

from rmm_rs._blocks import OwnedBlock

__all__ = ["rmm_cupy_allocator"]

_LEGACY_STREAM = 1


def rmm_cupy_allocator(nbytes: int) -> cupy.cuda.MemoryPointer:
    """Allocate on CuPy's current device and stream."""
    device = cupy.cuda.runtime.getDevice()
    # CuPy's null stream is the legacy one, whatever the process's default is.
    block = OwnedBlock(nbytes, cupy.cuda.get_current_stream().ptr or _LEGACY_STREAM, device)
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(block.address, nbytes, block, device), 0)
