"""CuPy's allocator: `cupy.cuda.set_allocator(rmm_cupy_allocator)`."""

import cupy

from rmm_rs._blocks import OwnedBlock

__all__ = ["rmm_cupy_allocator"]

_LEGACY_STREAM = 1
_PER_THREAD_STREAM = 2


def rmm_cupy_allocator(nbytes: int) -> cupy.cuda.MemoryPointer:
    """Allocate on CuPy's current device and stream."""
    device, stream = cupy.cuda.runtime.getDevice(), cupy.cuda.get_current_stream()
    # An external stream may be destroyed at any time, and each thread has its own per-thread stream.
    owner = stream if isinstance(stream, cupy.cuda.Stream) and stream.ptr > _PER_THREAD_STREAM else None
    # CuPy's null stream is the legacy one, whatever the process's default is.
    block = OwnedBlock(nbytes, stream.ptr or _LEGACY_STREAM, device, owner)
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(block.address, nbytes, block, device), 0)
