"""Tensors on a device."""

import functools
import math
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from ctypes import POINTER, byref
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import layout, ops
from ._native import Error, choice, library, unsigned
from ._structs import FORMATS, INFER_FORMAT, INFER_SHAPE, MAX_RANK, MEMORIES, ORDERS, TensorSpec
from .formats import Array, describe, format_code, format_for, natural_dtype, readable, writable
from .handle import Handle

if TYPE_CHECKING:
    from .device import Device, Program

Operator = Callable[..., "Tensor"]
UFUNCS = {"absolute": "abs", "invert": "bitwise_not", "positive": "identity", "power": "pow", "rint": "round"}


def _unary(name: str) -> Operator:
    return lambda a: ops.elementwise(name, a)


def _operators(name: str) -> tuple[Operator, Operator, Operator]:
    """A function as a + b, as the reflected b + a, and as a += b."""
    return (
        lambda a, b: ops.elementwise(name, a, b),
        lambda a, b: ops.elementwise(name, b, a),
        lambda a, b: ops.elementwise(name, a, b, out=a),
    )


def _equality(name: str) -> Operator:
    return lambda a, b: NotImplemented if b is None or isinstance(b, str) else ops.elementwise(name, a, b)


class Tensor(Handle):
    """Made by Device.tensor, Device.empty and the ops. Every element-wise function is a method too."""

    writer: "weakref.ref[Program] | None" = None  # the last program in which an op was recorded that writes it
    sources: "tuple[weakref.ref[Tensor], ...]" = ()  # of a slice, a reshape or a permutation

    def __init__(
        self, device: "Device", shape: Sequence[int] | None, format: str | None, order: str, memory: str | None
    ) -> None:
        """The op that writes it decides a shape or format that is None."""
        self.memory = memory or device.memory
        spec = TensorSpec(order=choice("order", order, ORDERS), memory=choice("memory", self.memory, MEMORIES))
        spec.format, spec.infer = (format_code(format), 0) if format else (0, INFER_FORMAT)
        if shape is None:
            spec.infer |= INFER_SHAPE
        elif len(shape) > MAX_RANK:
            raise Error(f"a tensor has at most {MAX_RANK} dimensions, not {len(shape)}", "range")
        else:
            spec.rank, spec.shape = len(shape), tuple(unsigned("a dimension", extent, 63) for extent in shape)
        super().__init__(device, "pen_tensor_create", "pen_tensor_free", byref(spec))

    def result(self, format: str | None = None, shape: Sequence[int] | None = None) -> "Tensor":
        """A tensor on the same device, for an op to write."""
        return Tensor(self.device, shape, format, "auto", None)

    @functools.cached_property
    def _spec(self) -> Any:
        get = library().pen_tensor_describe
        get.restype = POINTER(TensorSpec)
        return TensorSpec.from_buffer_copy(get(self._as_parameter_).contents)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._spec.shape[: self._spec.rank])

    @property
    def format(self) -> str:
        return str(FORMATS[self._spec.format])

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of `numpy()`."""
        return natural_dtype(self.format)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"Tensor({self.shape}, {self.format!r}, on {self.device.name!r})"

    def _as_matrix(self, array: Array) -> Array:
        return array.reshape(math.prod(array.shape[:-1]), *array.shape[-1:] or (1,))

    def write(self, values: ArrayLike) -> None:
        """Replaces the values."""
        array = readable(values, self.format)
        if array.shape != self.shape:
            raise Error(f"a {array.shape} array does not fit a {self.shape} tensor")
        matrix = self._as_matrix(array)
        self.device.call("pen_tensor_write", self, byref(describe(matrix)))

    def numpy(self, *, out: Array | None = None) -> Array:
        """A copy of the values: float32, or for integers and bools their own dtype."""
        if self.writer and self.device.recording and self.writer() is self.device.recording:
            raise Error(f"a {self.shape} tensor has no values yet: the program that computes it has not run")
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

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """np.exp(x) and `array + x` run on the device too."""
        name = UFUNCS.get(ufunc.__name__, ufunc.__name__)
        if method != "__call__" or options or name not in (*ops.function_codes(), "matmul"):
            return NotImplemented
        return ops.matmul(*operands) if name == "matmul" else ops.elementwise(name, *operands)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> object:
        """Other libraries cannot reach the device's memory, so they get a copy in the host's."""
        if copy is False:
            raise BufferError("a tensor's values can only be copied to the host")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> object:
        return np.empty(0).__dlpack_device__()

    def item(self) -> Any:
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        return operator.index(self.numpy())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __contains__(self, value: float) -> bool:
        return bool((self == value).any())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[i] for i in range(len(self)))

    def to(self, format: str | None = None, *, order: str = "auto", memory: str | None = None) -> "Tensor":
        """A copy, made on the device: typecast, and with `order` "tiles" or "rows", tilize or untilize."""
        return layout.copy(Tensor(self.device, None, format or self.format, order, memory), self)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        """Integers of 8 and 16 bits wrap round as NumPy's do, and are then kept in 32."""
        if isinstance(dtype, str) and dtype in FORMATS and not hasattr(np, dtype):
            return self.to(dtype)
        kind, format = np.dtype(dtype), format_for(np.empty(0, dtype))
        if kind.kind not in "biuf" and format != "bf16" or kind == np.float16:
            raise Error(f"the device cannot convert to {kind}", "unsupported")
        if kind.kind not in "iu" or kind.itemsize >= 4:
            return self.to(format)
        limits = np.iinfo(kind.name)
        wrapped: Tensor = ((self.to("int32") - limits.min) & (limits.max - limits.min)) + limits.min
        return wrapped.to(format)

    def copy(self) -> "Tensor":
        return self.to()

    def reshape(self, *shape: int | Sequence[int]) -> "Tensor":
        return layout.reshape(self, layout.integers(shape))

    def permute(self, *dims: int | Sequence[int]) -> "Tensor":
        return layout.permute(self, layout.integers(dims))

    def transpose(self, *dims: int | Sequence[int], **named: int) -> "Tensor":
        """Swaps two dimensions, by default the last two. Given all of them, it permutes, as NumPy's does."""
        is_pair = len(dims) <= 2 and all(np.ndim(dim) == 0 for dim in dims)
        return layout.transpose(self, *layout.integers(dims), **named) if is_pair else self.permute(*dims)  # type: ignore[arg-type]

    T = property(lambda self: self.permute(range(self.ndim)[::-1]))
    mT = property(lambda self: layout.transpose(self))
    swapaxes, flatten, ravel, squeeze, unsqueeze = (
        layout.transpose,
        layout.flatten,
        layout.flatten,
        layout.squeeze,
        layout.unsqueeze,
    )
    take, repeat, fill, round, __round__ = layout.take, layout.repeat, ops.fill, ops.round, ops.round
    __getitem__, __setitem__ = layout.select, layout.assign
    sum, mean, max, min, any, all, var, std = ops.sum, ops.mean, ops.max, ops.min, ops.any, ops.all, ops.var, ops.std
    argmax, argmin, cumsum, softmax, clip, gelu = ops.argmax, ops.argmin, ops.cumsum, ops.softmax, ops.clip, ops.gelu

    def __getattr__(self, name: str) -> Operator:
        if name == "where":  # PyTorch's method takes its operands in another order than the function
            return lambda condition, other: ops.elementwise(name, condition, self, other)
        return functools.partial(ops.function(name), self)

    def dot(self, other: "Tensor") -> "Tensor":
        if np.ndim(other) > 2:
            raise Error("dot takes a vector or a matrix on the right; @ multiplies batches")
        product: Tensor = self @ other if self.ndim and np.ndim(other) else self * other
        return product

    __matmul__ = ops.matmul
    __rmatmul__: Operator = lambda a, b: ops.matmul(b, a)  # noqa: E731
    __divmod__ = lambda a, b: (a // b, a % b)  # noqa: E731
    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __lt__, __gt__ = _operators("less")[:2]
    __le__, __ge__ = _operators("less_equal")[:2]
    __eq__, __ne__ = _equality("equal"), _equality("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __neg__, __abs__, __invert__, __pos__ = map(_unary, ("negative", "abs", "bitwise_not", "identity"))

    __imatmul__: Operator = lambda a, b: layout.copy(a, a @ b)  # noqa: E731
