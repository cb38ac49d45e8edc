"""PyTorch's allocator: `torch.cuda.memory.change_current_allocator(rmm_torch_allocator)`, before any CUDA call."""

import ctypes

import torch

from rmm_rs import _library

__all__ = ["rmm_torch_allocator"]


def _address(function: str) -> int | None:
    return ctypes.cast(getattr(_library.api, function), ctypes.c_void_p).value


def _begin_capture(device: int) -> None:
    """PyTorch's frees do not vouch for a stream, so they could not find out that it is capturing."""
    _library.check(_library.api.rmm_rs_announce_capture(device, torch.cuda.current_stream(device).cuda_stream))


def _end_capture(device: int) -> None:
    _library.check(_library.api.rmm_rs_announce_capture(device, None))


# PyTorch passes more arguments after the device, which are not read.
_BEGIN_CAPTURE, _END_CAPTURE = map(ctypes.CFUNCTYPE(None, ctypes.c_int), (_begin_capture, _end_capture))


def _create() -> torch.cuda.memory.CUDAPluggableAllocator:
    if torch.version.cuda is None:
        raise ImportError(f"rmm_rs needs a PyTorch that is built for CUDA, which {torch.__version__} is not")
    pluggable = torch.cuda.memory.CUDAPluggableAllocator(_library.path, "rmm_rs_torch_allocate", "rmm_rs_torch_free")
    hooks = pluggable.allocator()
    if not hasattr(hooks, "set_record_stream_fn"):
        # Without the hook, record_stream would do nothing, and memory would be reused too early.
        raise ImportError(f"PyTorch {torch.__version__} does not pass record_stream on to a pluggable allocator")
    hooks.set_record_stream_fn(_address("rmm_rs_torch_record_stream"))
    hooks.set_reset_fn(_address("rmm_rs_torch_empty_cache"))
    hooks.set_begin_allocate_to_pool(ctypes.cast(_BEGIN_CAPTURE, ctypes.c_void_p).value)
    hooks.set_end_allocate_to_pool_fn(ctypes.cast(_END_CAPTURE, ctypes.c_void_p).value)
    return pluggable


rmm_torch_allocator = _create()
