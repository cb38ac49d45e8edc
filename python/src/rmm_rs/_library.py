"""Loads the C API, and turns its status codes into exceptions."""

import ctypes
import os
from ctypes import POINTER, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

_NAME = "librmm_rs.so"
_OUT_OF_MEMORY = 1
_INVALID_ARGUMENT = 2

Callback = ctypes.CFUNCTYPE(c_int32, c_size_t, c_uint32, c_void_p)


class RmmError(RuntimeError):
    """A failure other than a wrong argument, which is a ValueError, or a lack of memory, which is a MemoryError."""


def _find() -> str:
    """Prefers a copy that the process has loaded, such as a JVM's, since each copy has a pool of its own."""
    try:
        ctypes.CDLL(_NAME, mode=os.RTLD_NOLOAD)
    except OSError:
        return str(Path(__file__).with_name(_NAME))
    return _NAME


path = _find()
api = ctypes.CDLL(path)
api.rmm_rs_version.restype = c_char_p
api.rmm_rs_last_error.restype = c_char_p
api.rmm_rs_reinitialize.argtypes = [c_uint32, c_uint64, c_uint64, POINTER(c_int32), c_size_t, c_char_p]
api.rmm_rs_allocate.argtypes = [c_int32, c_size_t, c_void_p, POINTER(c_void_p)]
api.rmm_rs_free.argtypes = [c_void_p]
api.rmm_rs_free_on_stream.argtypes = [c_void_p, c_void_p]
api.rmm_rs_announce_capture.argtypes = [c_int32, c_void_p]
api.rmm_rs_read_counter.argtypes = [c_int32, c_uint32, POINTER(c_uint64)]
api.rmm_rs_figure_name.argtypes = [c_size_t]
api.rmm_rs_figure_name.restype = c_char_p
api.rmm_rs_read_figure.argtypes = [c_int32, c_char_p, POINTER(c_uint64)]
api.rmm_rs_trim.argtypes = [c_int32, c_uint64, POINTER(c_uint64)]
api.rmm_rs_set_out_of_memory_callback.argtypes = [Callback, c_void_p]
api.rmm_rs_set_out_of_memory_callback.restype = None
api.rmm_rs_parse_size.argtypes = [c_char_p, POINTER(c_uint64)]


def check(status: int) -> None:
    if status != 0:
        kind = {_OUT_OF_MEMORY: MemoryError, _INVALID_ARGUMENT: ValueError}.get(status, RmmError)
        raise kind(api.rmm_rs_last_error().decode(errors="replace"))
