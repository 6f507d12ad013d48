"""Tiles and number formats on the host."""

import functools
import math
from collections.abc import Iterator, Sequence
from ctypes import byref, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Error, call, choice, unsigned
from ._structs import FORMATS, Matrix, TiledSize, Tiling

Array = NDArray[Any]

INTEGERS = FORMATS[FORMATS.index("int8") :]
ORDERS = ("faces", "rows")

# The dtypes that C reads and writes in place.
ELEMENTS = {np.dtype(np.float32): "fp32", np.dtype(np.float16): "fp16"} | {np.dtype(name): name for name in INTEGERS}


def format_code(format: str) -> int:
    return choice("format", format, FORMATS)


def natural_dtype(format: str) -> np.dtype[Any]:
    """A dtype that holds every value of the format."""
    return np.dtype(format if format in INTEGERS else np.float32)


def format_for(array: Array) -> str:
    """The format that keeps an array's values. The chip has nothing wider than 32 bits."""
    if array.dtype.kind == "u" or (array.dtype.kind == "i" and array.max(initial=0) >= 2**31):
        return "uint32"
    return {"b": "bool", "i": "int32"}.get(array.dtype.kind, "bf16" if array.dtype.name == "bfloat16" else "fp32")


def _is_native(array: Array, format: str) -> bool:
    fitting = (format,) if format in INTEGERS else ("fp32", "fp16")
    return ELEMENTS.get(array.dtype) in fitting and array.flags.aligned


def readable(values: ArrayLike, format: str) -> Array:
    """`values` as an array that C can read: itself, or a copy that loses nothing which `format` would keep."""
    array = np.asarray(values)
    if _is_native(array, format):
        return array
    if array.dtype.kind not in "biuf" and not np.can_cast(array.dtype, np.float32):
        raise Error(f"an array of {array.dtype} does not hold real numbers")
    with np.errstate(all="ignore"):
        copy: Array = array.astype(natural_dtype(format))
    if not (np.array_equal(copy, array) if format in INTEGERS else np.array_equal(np.isinf(copy), np.isinf(array))):
        raise Error(f"the array has values that {format} cannot hold", "range")
    return copy


def writable(out: Array | None, shape: tuple[int, ...], format: str) -> Array:
    """`out`, if C can fill it with values of this shape; or a new array."""
    if out is None:
        return np.empty(shape, natural_dtype(format))
    if out.shape != shape or not _is_native(out, format) or not out.flags.writeable:
        raise Error(f"out is {out.dtype} {out.shape}; it must be a writable {natural_dtype(format)} {shape}")
    return out


def describe(matrix: Array) -> Any:
    """The caller keeps the two-dimensional array alive."""
    down, across = matrix.strides
    size = matrix.itemsize
    return Matrix(
        matrix.ctypes.data, FORMATS.index(ELEMENTS[matrix.dtype]), *matrix.shape, down // size, across // size
    )


def _matrices(array: Array) -> Iterator[Array]:
    if array.ndim <= 2:
        yield array[(np.newaxis,) * (2 - array.ndim)]
    else:
        yield from (array[index] for index in np.ndindex(array.shape[:-2]))


@functools.lru_cache(maxsize=256)
def _matrix_bytes(shape: tuple[int, ...], format: str) -> int:
    rows, cols = (c_size_t(unsigned("a dimension", extent, 63)) for extent in (1, 1, *shape)[-2:])
    size = TiledSize()
    call("pen_tiled_size_of", rows, cols, format_code(format), byref(size))
    return int(size.bytes)


def tiled_bytes(shape: Sequence[int], format: str = "bf16") -> int:
    """The bytes that an array of this shape takes as tiles."""
    return math.prod(shape[:-2]) * _matrix_bytes(tuple(shape), format)


def tilize(values: ArrayLike, format: str = "bf16", *, order: str = "faces", out: Array | None = None) -> Array:
    """The bytes of the values' tiles, matrix after matrix. `out` is any contiguous array with room for them."""
    array = readable(values, format)
    tiling = Tiling(format_code(format), choice("order", order, ORDERS))
    total, step = tiled_bytes(array.shape, format), _matrix_bytes(array.shape, format)
    if out is None:
        out = np.empty(total, np.uint8)
    elif out.nbytes < total or not out.flags.carray or out.dtype.hasobject:
        raise Error(f"out must be contiguous and writable, with room for {total} bytes; it has {out.nbytes}")
    elif np.may_share_memory(out, array):
        array = array.copy()
    start = out.ctypes.data
    for i, matrix in enumerate(_matrices(array)):
        call("pen_tilize_as", byref(describe(matrix)), tiling, c_void_p(start + i * step), c_size_t(step))
    return out


def untilize(
    tiles: Array | bytes | bytearray | memoryview,
    shape: Sequence[int],
    format: str = "bf16",
    *,
    order: str = "faces",
    out: Array | None = None,
) -> Array:
    """The values of tiles, without their padding: float32, or for an integer format its own dtype."""
    shape = tuple(shape)
    data = np.ascontiguousarray(tiles) if isinstance(tiles, np.ndarray) else np.frombuffer(tiles, np.uint8)
    tiling = Tiling(format_code(format), choice("order", order, ORDERS))
    total, step = tiled_bytes(shape, format), _matrix_bytes(shape, format)
    if data.nbytes < total:
        raise Error(f"{data.nbytes} bytes are too few for the {format} tiles of {shape}, which take {total}")
    if out is not None and np.may_share_memory(out, data):
        data = data.copy()
    out = writable(out, shape, format)
    start = data.ctypes.data
    for i, matrix in enumerate(_matrices(out)):
        call("pen_untilize_as", c_void_p(start + i * step), c_size_t(step), tiling, byref(describe(matrix)))
    return out
