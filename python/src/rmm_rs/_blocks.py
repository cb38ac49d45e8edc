"""Allocating, freeing, and the answer to a full pool."""

import atexit
import gc
import threading
import traceback
import weakref
from collections.abc import Callable
from ctypes import byref, c_void_p

from rmm_rs import _arguments
from rmm_rs._library import Callback, api, check

#: As a stream: the block is at once usable on every stream, and reused only after the work of all.
ANY_STREAM = 2**64 - 1

_callback: Callable[[int, int], bool] | None = None
_thread = threading.local()


def allocate(size: int | str, stream: int = 0, device: int | None = None) -> int:
    """Return the address of a block that work on `stream`, a cudaStream_t, may use. Size 0 gives 0."""
    address = c_void_p()
    arguments = _arguments.ordinal(device), _arguments.size("size", size), _arguments.unsigned("stream", stream)
    enclosing = getattr(_thread, "raised", None)
    raised: list[BaseException] = []
    _thread.raised = raised
    try:
        status = api.rmm_rs_allocate(*arguments, byref(address))
    finally:
        _thread.raised = enclosing
    if raised:
        raise raised.pop()
    check(status)
    return address.value or 0


def free(address: int, stream: int | None = None) -> None:
    """Free a block that work queued on `stream`, by default the one it was allocated on, may still use."""
    address = _arguments.unsigned("address", address)
    if stream is None:
        check(api.rmm_rs_free(address))
    else:
        check(api.rmm_rs_free_on_stream(address, _arguments.unsigned("stream", stream)))


def set_out_of_memory_callback(callback: Callable[[int, int], bool] | None) -> None:
    """Call `callback(size, retries)` when any client finds no memory, and try again while it returns true.

    It may allocate and free. What it raises reaches the caller, except under PyTorch, where it is printed.
    """
    global _callback
    if callback is not None and not callable(callback):
        raise TypeError(f"The callback must be callable or None, but is {callback!r}")
    _callback = callback
    api.rmm_rs_set_out_of_memory_callback(Callback() if callback is None else _TRAMPOLINE, None)


class OwnedBlock:
    """A block that is freed with this object. The free names its stream if `stream_owner` keeps that alive."""

    def __init__(self, size: int, stream: int, device: int | None, stream_owner: object = None) -> None:
        try:
            self.address = allocate(size, stream, device)
        except MemoryError:
            # Arrays in reference cycles hold their memory until the collector runs.
            if gc.collect() == 0:
                raise
            self.address = allocate(size, stream, device)
        arguments = self.address, stream, stream_owner
        self._finalizer = weakref.finalize(self, _free_owned, *arguments) if self.address != 0 else None
        if self._finalizer is not None:
            # Other exit handlers may still use the block, and the driver takes it back anyway.
            self._finalizer.atexit = False

    def free(self) -> None:
        """Free the block now, unless that has been done."""
        if self._finalizer is not None:
            self._finalizer()


def _free_owned(address: int, stream: int, stream_owner: object) -> None:
    free(address, None if stream_owner is None else stream)


def _ask_callback(size: int, retries: int, _context: int | None) -> int:
    callback = _callback
    try:
        return 1 if callback is not None and callback(size, retries) else 0
    except BaseException as error:
        raised = getattr(_thread, "raised", None)
        if raised is None:
            traceback.print_exc()
        else:
            raised.append(error)
        return 0


def _forget_callback() -> None:
    """Native threads may outlive the interpreter."""
    if _callback is not None:
        set_out_of_memory_callback(None)


# Never replaced, since another thread may be inside it.
_TRAMPOLINE = Callback(_ask_callback)
atexit.register(_forget_callback)
