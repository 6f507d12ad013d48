"""What tensors, programs and kernels share: a C object on a device. And the numbers that programs take."""

from ctypes import byref, c_void_p
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ._native import Error, call, library, unsigned

if TYPE_CHECKING:
    from .device import Device


class Handle:
    _pointer: c_void_p | None = None

    def __init__(self, device: "Device", create: str, free: str, *arguments: object) -> None:
        self.device, self._free, made = device, getattr(library(), free), c_void_p()
        with device.lock:
            call(create, device._as_parameter_, *arguments, byref(made))
            self._pointer = made

    def close(self) -> None:
        """Lets go of it now, and not when it is collected."""
        if self._pointer is not None:
            with self.device.lock:
                freed, self._pointer = self._pointer, None
                self._free(freed)

    __del__ = close

    def __reduce__(self) -> str:
        raise TypeError(f"a {type(self).__name__.lower()} on a device cannot be pickled or copied that way")

    @property
    def _as_parameter_(self) -> c_void_p:
        if self._pointer is None:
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


def word(value: int | float, kind: type | None = None) -> int:
    """An unsigned integer, or the bits of a float. `kind` says which, if the value's own type does not."""
    if kind is float or (kind is None and isinstance(value, float | np.floating)):
        return int(np.float32(value).view(np.uint32))
    if value != int(value):
        raise Error(f"{value} is not a whole number")
    return unsigned("a number", int(value))
