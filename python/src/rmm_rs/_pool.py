"""Setting up the pool, and looking at it."""

import os
from collections.abc import Callable, Iterable
from ctypes import byref, c_int32, c_uint64
from dataclasses import dataclass, fields
from itertools import count, takewhile

from rmm_rs import _arguments
from rmm_rs._library import api, check

_POOL = 1
_MANAGED = 2
_DEFAULT_SIZE = 2**64 - 1


@dataclass(frozen=True)
class Counters:
    """One device's figures. They are read one after another, and those of a pool are 0 without one."""

    # In the order of the C API's counters.
    allocated_bytes: int
    peak_bytes: int
    pool_maximum_bytes: int
    pool_mapped_bytes: int
    pool_free_bytes: int
    pool_largest_free_bytes: int
    pool_chunk_bytes: int
    device_free_bytes: int
    device_total_bytes: int


def reinitialize(
    pool_allocator: bool = False,
    managed_memory: bool = False,
    initial_pool_size: int | str | None = None,
    maximum_pool_size: int | str | None = None,
    devices: int | Iterable[int] = 0,
    logging: bool = False,
    log_file_name: str | os.PathLike[str] | None = None,
) -> None:
    """Replace every device's resource. While a block is live, this is an RmmError and changes nothing.

    Sizes are bytes or text such as "1.5GiB". A pool starts at half of the free memory, and may grow to
    RMM_RS_MAXIMUM_POOL_SIZE or else to all of the device's. The log goes to `log_file_name` or else to RMM_LOG_FILE,
    with `.dev<N>` before the extension.
    """
    if not pool_allocator and (initial_pool_size is not None or maximum_pool_size is not None):
        raise ValueError("A pool size needs pool_allocator=True")
    log = os.fsencode(log_file_name or os.environ.get("RMM_LOG_FILE", "")) if logging else None
    if log is not None and (not log or b"\0" in log):
        raise ValueError("logging=True needs a valid log_file_name, or the environment variable RMM_LOG_FILE")
    ordinals = [_arguments.ordinal(device) for device in (devices if isinstance(devices, Iterable) else [devices])]
    check(
        api.rmm_rs_reinitialize(
            (_POOL if pool_allocator else 0) | (_MANAGED if managed_memory else 0),
            _DEFAULT_SIZE if initial_pool_size is None else _arguments.size("initial_pool_size", initial_pool_size),
            _DEFAULT_SIZE if maximum_pool_size is None else _arguments.size("maximum_pool_size", maximum_pool_size),
            (c_int32 * len(ordinals))(*ordinals),
            len(ordinals),
            log,
        )
    )


def is_initialized() -> bool:
    """Tell whether any device has a resource."""
    return bool(api.rmm_rs_is_initialized())


def counters(device: int | None = None) -> Counters:
    """Read the figures of a device, by default the calling thread's."""
    return Counters(*(_read(api.rmm_rs_read_counter, device, counter) for counter in range(len(fields(Counters)))))


def figures(device: int | None = None) -> dict[str, int]:
    """Read every figure of a device's resource, by the name that it has as a gauge."""
    names = takewhile(bool, map(api.rmm_rs_figure_name, count()))
    return {name.decode(): _read(api.rmm_rs_read_figure, device, name) for name in names}


def trim(bytes_to_keep: int | str = 0, device: int | None = None) -> int:
    """Wait for the device, give the pool's unused memory back to the driver, and return how much that was."""
    return _read(api.rmm_rs_trim, device, _arguments.size("bytes_to_keep", bytes_to_keep))


def _read(function: Callable[..., int], device: int | None, argument: int | bytes) -> int:
    value = c_uint64()
    check(function(_arguments.ordinal(device), argument, byref(value)))
    return value.value
