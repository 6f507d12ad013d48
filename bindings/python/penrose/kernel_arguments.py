"""From Python's values to the struct that a kernel takes."""

import ctypes
import numbers
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _structs
from ._native import Error, library
from .handle import Handle, word
from .tensor import Tensor

Binder = Callable[[Tensor], bytes]


@dataclass(frozen=True)
class Member:
    """A scalar or a tensor of a kernel's struct. `kind` is "tensor", "float", "signed", "unsigned", "bool" or "raw"."""

    name: str
    kind: str
    offset: int
    bytes: int

    @property
    def keyword(self) -> str:
        """The member of the outer struct that it is, or is part of."""
        return re.split(r"[.\[]", self.name)[0]


def members_of(kernel: Handle) -> tuple[Member, ...] | None:
    found, count = ctypes.POINTER(_structs.Argument)(), ctypes.c_size_t()
    function = library().pen_kernel_arguments
    function.restype = ctypes.c_bool
    if not function(kernel, ctypes.byref(found), ctypes.byref(count)):
        return None
    return tuple(
        Member(x.name.decode(errors="replace"), _structs.ARGUMENT_KINDS[x.kind], x.offset, x.bytes)
        for x in found[: count.value]
    )


def _leaves(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, np.ndarray) and value.ndim < 2:
            yield from _leaves([value.tolist()])
        elif isinstance(value, list | tuple):
            yield from _leaves(value)
        else:
            yield value


def _untyped(value: Any, bind: Binder) -> bytes:
    if isinstance(value, Tensor):
        return bind(value)
    if isinstance(value, bytes):
        return value
    if not isinstance(value, int | float | np.number):
        raise TypeError(f"a kernel takes tensors, numbers and bytes, not {type(value).__name__}")
    if isinstance(value, int | np.integer) and -(1 << 31) <= value < 0:
        value = int(value) + (1 << 32)
    return word(value).to_bytes(4, sys.byteorder)


def _typed(member: Member, value: Any, bind: Binder) -> bytes:
    """An unsigned member takes a negative number as C does, and no other that does not fit."""
    if member.kind == "raw":
        packed = _untyped(value, bind)
        if len(packed) != member.bytes:
            raise TypeError(f"`{member.name}` takes {member.bytes} bytes")
        return packed
    if member.kind == "tensor" and isinstance(value, Tensor):
        return bind(value)
    if member.kind == "tensor" or not isinstance(value, numbers.Real | np.bool_):
        wanted = "a tensor" if member.kind == "tensor" else "a number"
        raise TypeError(f"`{member.name}` takes {wanted}, not {type(value).__name__}")
    if member.kind == "float":
        with np.errstate(over="ignore"):
            packed_float = np.array(value, f"f{member.bytes}")
        if np.isinf(packed_float) and abs(float(value)) != np.inf:
            raise Error(f"`{member.name}` is {value}, which a float cannot hold", "range")
        return packed_float.tobytes()
    if not isinstance(value, numbers.Integral | np.bool_):
        raise TypeError(f"`{member.name}` takes an integer, not {value!r}")
    number, half = int(value), 1 << 8 * member.bytes - 1
    least, end = {"bool": (0, 2), "signed": (-half, half), "unsigned": (-half, 2 * half)}[member.kind]
    if not least <= number < end:
        raise Error(f"`{member.name}` is {number}, which does not fit its {member.bytes * 8} bits", "range")
    return (number % (2 * half)).to_bytes(member.bytes, sys.byteorder)


def _names(members: Sequence[Member]) -> str:
    return ", ".join(f"`{name}`" for name in dict.fromkeys(member.keyword for member in members))


def _deal(members: Sequence[Member], values: Sequence[Any], given: dict[Member, Any]) -> None:
    """Gives the values to the members in order. Bytes go to as many as they cover."""
    waiting = list(members)
    for value in _leaves(values):
        if not waiting:
            raise TypeError(f"there are more values than the members {_names(members)} take")
        if waiting[0] in given:
            raise TypeError(f"`{waiting[0].name}` is given twice")
        if not isinstance(value, bytes):
            given[waiting.pop(0)] = value
            continue
        start, end = waiting[0].offset, waiting[0].offset + len(value)
        while waiting and waiting[0].offset < end:
            member = waiting.pop(0)
            given[member] = value[member.offset - start : member.offset - start + member.bytes]
            if len(given[member]) < member.bytes:
                raise TypeError(f"the bytes end within `{member.name}`")
        if end >= members[-1].offset + members[-1].bytes + 8:
            raise TypeError(f"there are more bytes than the members {_names(members)} take")


def match(members: Sequence[Member], values: Sequence[Any], named: Mapping[str, Any]) -> dict[Member, Any]:
    """The value of each member that has one."""
    given: dict[Member, Any] = {}
    _deal(members, values, given)
    for name, value in named.items():
        parts = [member for member in members if name in (member.keyword, f"{member.keyword}_")]
        if not parts:
            raise TypeError(f"it has no member `{name}`, only {_names(members)}")
        _deal(parts, [value], given)
    return given


def pack(members: Sequence[Member], given: Mapping[Member, Any], bind: Binder) -> bytes:
    if missing := [member.name for member in members if member not in given]:
        raise TypeError("there is no value for " + ", ".join(f"`{name}`" for name in missing))
    packed = b""
    for member in members:
        value = given[member]
        packed = packed.ljust(member.offset, b"\0") + (
            value if isinstance(value, bytes) else _typed(member, value, bind)
        )
    return packed


def pack_untyped(values: Sequence[Any], bind: Binder) -> bytes:
    """For a kernel whose members are not known."""
    return b"".join(_untyped(value, bind) for value in _leaves(values))
