"""Finding the C library, calling it, and its structs."""

import ctypes
import functools
import os
from ctypes import c_bool, c_char, c_float, c_int, c_size_t, c_ssize_t, c_uint8, c_uint32, c_uint64, c_void_p
from pathlib import Path

MAX_RANK = 8
BUFFERS = 8
STATUSES = (
    "ok",
    "argument",
    "range",
    "memory",
    "io",
    "format",
    "unsupported",
    "device",
    "deadlock",
    "timeout",
    "cancelled",
)


class Error(Exception):
    """Any failure. `status` names its kind, as pen_status does: "argument", "memory", "deadlock" and so on."""

    __module__ = "penrose"  # as tracebacks name it

    def __init__(self, message: str, status: str = "argument") -> None:
        super().__init__(message)
        self.status = status


@functools.cache
def library(name: str = "penrose") -> ctypes.CDLL:
    """libNAME.so, from $PENROSE_BUILD/lib; or from this package, the build tree that it lies in, or the system."""
    file, package = f"lib{name}.so", Path(__file__).resolve().parent
    if build := os.environ.get("PENROSE_BUILD"):
        path = str(Path(build, "lib", file))
    else:
        places = (package / "lib" / file, package.parent.parent.parent / "build" / "lib" / file)
        path = next((str(place) for place in places if place.exists()), file)
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise Error(f"{error}: run scripts/build, or set PENROSE_BUILD to a build folder", "io") from None


class Failure(ctypes.Structure):
    _fields_ = [("status", c_int), ("message", c_char * 2044)]


def call(function: str, *arguments: object, source: str = "penrose") -> None:
    """Calls a function that takes a pen_error last, and raises what it reports."""
    failure = Failure()
    if status := getattr(library(source), function)(*arguments, ctypes.byref(failure)):
        raise Error(failure.message.decode(errors="replace"), STATUSES[status])


def choice(kind: str, name: str, names: tuple[str, ...]) -> int:
    """The value of a C enum whose members have these names."""
    if name not in names:
        raise Error(f"there is no {kind} {name!r}; there are {', '.join(names)}")
    return names.index(name)


def unsigned(what: str, value: int, bits: int = 32) -> int:
    """`value`, if C can hold it; ctypes would wrap it."""
    if not 0 <= value < 1 << bits:
        raise Error(f"{what} is {value}; it must be from 0 to 2^{bits} - 1", "range")
    return int(value)


class Matrix(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("format", c_int),
        ("rows", c_size_t),
        ("cols", c_size_t),
        ("row_stride", c_ssize_t),
        ("col_stride", c_ssize_t),
    ]


class Tiling(ctypes.Structure):
    _fields_ = [("format", c_int), ("order", c_int)]


class TiledSize(ctypes.Structure):
    _fields_ = [(name, c_size_t) for name in ("strips", "tiles_per_strip", "tiles", "strip_bytes", "bytes")]


class XY(ctypes.Structure):
    _fields_ = [("x", c_uint8), ("y", c_uint8)]


class ChipInfo(ctypes.Structure):
    """The start of pen_chip_info."""

    _fields_ = [
        ("name", c_char * 256),
        ("columns", c_uint32),
        ("rows", c_uint32),
        ("column_x", c_uint8 * 14),
        ("row_y", c_uint8 * 10),
        ("banks", c_uint32),
    ]


class ShardOperand(ctypes.Structure):
    _fields_ = [
        ("bytes_per_core", c_uint64),
        ("partitioned", c_bool),
        ("has_base", c_bool),
        ("base", c_uint64),
        ("noc", c_uint32),
    ]


class ShardRequest(ctypes.Structure):
    _fields_ = [
        ("cores", c_uint32),
        ("operands", ctypes.POINTER(ShardOperand)),
        ("operand_count", c_uint32),
        ("coords", c_int),
        ("start", c_uint64),
        ("end", c_uint64),
    ]


class ShardPiece(ctypes.Structure):
    _fields_ = [("bank", c_uint32), ("endpoint", XY), ("address", c_uint64), ("source_offset", c_uint64)]


Shape = c_size_t * MAX_RANK


class TensorSpec(ctypes.Structure):
    _fields_ = [
        ("rank", c_uint32),
        ("shape", Shape),
        ("format", c_int),
        ("order", c_int),
        ("memory", c_int),
        ("infer", c_uint32),
    ]


class Strided(ctypes.Structure):
    _fields_ = [("rank", c_uint32), ("shape", Shape), ("strides", Shape), ("offset", c_size_t)]


class Number(ctypes.Structure):
    _fields_ = [("offset", c_uint32), ("variable", c_uint32)]


class MatmulOptions(ctypes.Structure):
    _fields_ = [
        ("addend", c_void_p),
        ("fidelity", c_int),
        ("bf16_sums", c_bool),
        ("cores", c_uint32),
        ("activation", c_int),
        ("bias", c_void_p),
        ("transpose_right", c_bool),
    ]


class Sampling(ctypes.Structure):
    _fields_ = [
        *((name, Number) for name in ("temperature", "top_k", "top_p", "seed", "draw", "min_p", "repetition_penalty")),
        ("seen", c_void_p),
    ]


class AttentionOptions(ctypes.Structure):
    _fields_ = [("mask", c_void_p), ("scale", c_float), ("causal", c_bool), ("heads", c_uint32)]


class AttentionInputs(ctypes.Structure):
    _fields_ = [
        ("keys", c_void_p),
        ("values", c_void_p),
        ("width", c_uint32),
        ("first", c_uint32),
        ("scale", c_float),
        ("position", Number),
        ("mask", c_void_p),
    ]


class ConvOptions(ctypes.Structure):
    _fields_ = [("bias", c_void_p), ("activation", c_int), ("state", c_void_p), ("position", Number)]


class DeltaInputs(ctypes.Structure):
    _fields_ = [
        *((name, c_void_p) for name in ("queries", "keys", "values", "log_decay", "beta", "state")),
        ("position", Number),
        ("scale", c_float),
        ("normalize", c_bool),
    ]


class Tiles(ctypes.Structure):
    _fields_ = [("words", c_uint32 * 9)]


class Buffer(ctypes.Structure):
    _fields_ = [("layout", c_uint32), ("page_tiles", c_uint32), ("pages", c_uint32)]


class Launch(ctypes.Structure):
    _fields_ = [
        ("kernel", c_void_p),
        ("cores", c_uint8 * 4),
        ("buffers", Buffer * BUFFERS),
        ("arguments", ctypes.c_char_p),
        ("argument_bytes", c_size_t),
    ]
