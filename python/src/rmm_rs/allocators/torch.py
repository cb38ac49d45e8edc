"""PyTorch's allocator: `torch.cuda.memory.change_current_allocator(rmm_torch_allocator)`, before any CUDA call."""

import ctypes

import torch

from rmm_rs import _library

__all__ = ["rmm_torch_allocator"]


def _address(function: str) -> int | None:
    return ctypes.cast(getattr(_library.api, function), ctypes.c_void_p).value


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
    # A free in a capture must not wait for the device, and does not name the stream that is capturing.
    hooks.set_begin_allocate_to_pool(_address("rmm_rs_torch_begin_capture"))
    hooks.set_end_allocate_to_pool_fn(_address("rmm_rs_torch_end_capture"))
    return pluggable


rmm_torch_allocator = _create()
