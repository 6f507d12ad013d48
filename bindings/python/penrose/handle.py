"""What tensors, programs and kernels share: a C object on a device. And the numbers that programs take."""

import threading
import weakref
from collections.abc import Callable
from ctypes import byref, c_void_p
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ._native import Error, Number, library, unsigned

if TYPE_CHECKING:
    from .device import Device


def close(lock: "threading.RLock", free: Callable[[c_void_p], object], pointer: c_void_p) -> None:
    with lock:
        free(pointer)


class Handle:
    def __init__(self, device: "Device", create: str, free: str, *arguments: object) -> None:
        self.device = device
        self._pointer = c_void_p()
        device.call(create, *arguments, byref(self._pointer))
        self._close = weakref.finalize(self, close, device.lock, getattr(library(), free), self._pointer)

    def close(self) -> None:
        """Lets go of it now, and not when it is collected."""
        self._close()

    @property
    def _as_parameter_(self) -> c_void_p:
        if not self._close.alive:
            raise Error(f"the {type(self).__name__.lower()} is closed")
        return self._pointer


def pointer(handle: Handle) -> c_void_p:
    """What C takes for it. Anything else would reach C as a wild pointer."""
    if not isinstance(handle, Handle):
        raise TypeError(f"a {type(handle).__name__} is not a tensor: Device.tensor makes one")
    return handle._as_parameter_


def optional(handle: Handle | None) -> c_void_p | None:
    return None if handle is None else pointer(handle)


@dataclass(frozen=True)
class Variable:
    """A number that each run of a recorded program gives anew: its argument `index`, plus `offset`."""

    index: int
    offset: int = 0


def word(value: int | float) -> int:
    """An unsigned integer, or the bits of a float."""
    if isinstance(value, float | np.floating):
        return int(np.float32(value).view(np.uint32))
    return unsigned("a number", value)


def number(value: int | float | Variable) -> Number:
    if isinstance(value, Variable):
        return Number(word(value.offset), unsigned("a variable's index", value.index, 16) + 1)
    return Number(word(value), 0)
