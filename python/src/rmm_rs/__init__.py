"""One GPU memory pool for PyTorch, CuPy and Numba; their allocators are in `rmm_rs.allocators`."""

from rmm_rs._blocks import ANY_STREAM, allocate, free, set_out_of_memory_callback
from rmm_rs._library import RmmError
from rmm_rs._library import api as _api
from rmm_rs._pool import Counters, counters, figures, is_initialized, reinitialize, trim

__version__: str = _api.rmm_rs_version().decode()

__all__ = [
    "ANY_STREAM",
    "Counters",
    "RmmError",
    "allocate",
    "counters",
    "figures",
    "free",
    "is_initialized",
    "reinitialize",
    "set_out_of_memory_callback",
    "trim",
]
