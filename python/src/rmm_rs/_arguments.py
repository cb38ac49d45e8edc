"""Checks what ctypes would truncate in silence."""

import operator
from ctypes import byref, c_uint64

from rmm_rs._library import api, check

_CURRENT_DEVICE = -1


def unsigned(name: str, value: int, bits: int = 64) -> int:
    number = operator.index(value)
    if not 0 <= number < 1 << bits:
        raise ValueError(f"{name} must be from 0 to 2**{bits} - 1, but is {number}")
    return number


def size(name: str, value: int | str) -> int:
    if not isinstance(value, str):
        return unsigned(name, value, 63)
    parsed = c_uint64()
    try:
        check(api.rmm_rs_parse_size(value.replace("\0", "\\0").encode(), byref(parsed)))
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return parsed.value


def ordinal(device: int | None) -> int:
    return _CURRENT_DEVICE if device is None else unsigned("device", device, 31)
