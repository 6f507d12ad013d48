"""Tensors on a device."""

import math
from collections.abc import Sequence
from ctypes import byref
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import layout, ops
from ._native import MAX_RANK, Error, TensorSpec, choice, unsigned
from .formats import Array, describe, format_code, readable, writable
from .handle import Handle

if TYPE_CHECKING:
    from .device import Device

ORDERS = ("auto", "tiles", "tile_columns", "rows")
MEMORIES = ("dram", "l1")


class Tensor(Handle):
    """Made by Device.tensor, Device.empty and the ops."""

    __array_ufunc__ = None  # so that a NumPy scalar on the left of an operator defers to this class

    def __init__(self, device: "Device", shape: Sequence[int], format: str, order: str, memory: str) -> None:
        if len(shape) > MAX_RANK:
            raise Error(f"a tensor has at most {MAX_RANK} dimensions, not {len(shape)}", "range")
        self.shape = tuple(unsigned("a dimension", extent, 63) for extent in shape)
        self.format = format
        self.memory = memory
        storage = choice("order", order, ORDERS), choice("memory", memory, MEMORIES)
        spec = TensorSpec(len(shape), self.shape, format_code(format), *storage)
        super().__init__(device, "pen_tensor_create", "pen_tensor_free", device, byref(spec))

    def __repr__(self) -> str:
        return f"Tensor({self.shape}, {self.format!r}, on {self.device.name!r})"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def _as_matrix(self, array: Array) -> Array:
        return array.reshape(-1, self.shape[-1] if self.shape else 1)

    def write(self, values: ArrayLike) -> None:
        """Replaces the values."""
        array = readable(values, self.format)
        if array.shape != self.shape:
            raise Error(f"a {array.shape} array does not fit a {self.shape} tensor")
        matrix = self._as_matrix(array)
        self.device.call("pen_tensor_write", self, byref(describe(matrix)))

    def numpy(self, *, out: Array | None = None) -> Array:
        """A copy of the values: float32, or for an integer format its own dtype."""
        out = writable(out, self.shape, self.format)
        matrix = self._as_matrix(out)
        self.device.call("pen_tensor_read", self, byref(describe(matrix)))
        if not np.may_share_memory(matrix, out):
            out[...] = matrix.reshape(self.shape)
        return out

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor's values can only be copied to the host")
        return np.asarray(self.numpy(), dtype)

    def to(self, format: str | None = None, *, order: str = "auto", memory: str | None = None) -> "Tensor":
        """A copy, made on the device: typecast, and with `order` "tiles" or "rows", tilize or untilize."""
        return layout.copy(self.device.empty(self.shape, format or self.format, order=order, memory=memory), self)

    def reshape(self, *shape: int | Sequence[int]) -> "Tensor":
        return layout.reshape(self, [int(extent) for part in shape for extent in np.atleast_1d(part)])

    def transpose(self, dim0: int = -2, dim1: int = -1) -> "Tensor":
        return layout.transpose(self, dim0, dim1)

    @property
    def mT(self) -> "Tensor":
        return self.transpose()

    def __getitem__(self, index: "layout.Index | tuple[layout.Index, ...]") -> "Tensor":
        return layout.select(self, index if isinstance(index, tuple) else (index,))

    def __matmul__(self, other: "Tensor") -> "Tensor":
        return ops.matmul(self, other)

    def __add__(self, other: "Tensor | float") -> "Tensor":
        return ops.add(self, other)

    def __sub__(self, other: "Tensor | float") -> "Tensor":
        return ops.subtract(self, other)

    def __rsub__(self, other: float) -> "Tensor":
        return ops.scale(self, -1, other)

    def __mul__(self, other: "Tensor | float") -> "Tensor":
        return ops.multiply(self, other)

    def __truediv__(self, other: "Tensor | float") -> "Tensor":
        return ops.divide(self, other)

    def __rtruediv__(self, other: float) -> "Tensor":
        return ops.divide(self.device.tensor(other, "fp32"), self, format=ops.result_format(self))

    def __neg__(self) -> "Tensor":
        return ops.multiply(self, -1)

    __radd__ = __add__
    __rmul__ = __mul__
