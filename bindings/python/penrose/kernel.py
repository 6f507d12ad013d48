"""Users' kernels."""

import os
import sys
from collections.abc import Sequence
from ctypes import byref
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from . import _structs
from ._native import Error, library, unsigned
from .formats import format_code
from .handle import Handle, word
from .tensor import Tensor

if TYPE_CHECKING:
    from .device import Device, Program

Argument = Tensor | int | float | bytes


@dataclass(frozen=True)
class Buffer:
    """A circular buffer of `pages` pages, each of `page_tiles` tiles that are `height` rows high.

    A tensor in plain rows, as one of a single row is by default, needs a height of 1.
    """

    format: str = "bf16"
    page_tiles: int = 1
    pages: int = 2
    height: int = 32


def _buffer(buffer: Buffer | None) -> object:
    if buffer is None:
        return _structs.Buffer()
    layout = library().pen_layout_of(format_code(buffer.format), unsigned("a height", buffer.height))
    if not layout:
        raise Error(f"there are no {buffer.format} tiles of {buffer.height} rows")
    return _structs.Buffer(layout, unsigned("page_tiles", buffer.page_tiles), unsigned("pages", buffer.pages))


def _pack(program: "Program", argument: Argument) -> bytes:
    if isinstance(argument, Tensor):
        tiles = _structs.Tiles()
        program.device.call("pen_program_bind", program, argument, byref(tiles))
        return bytes(tiles)
    if isinstance(argument, bytes):
        return argument
    if not isinstance(argument, int | float | np.number):
        raise TypeError(f"a kernel takes tensors, numbers and bytes, not {type(argument).__name__}")
    if isinstance(argument, int) and -(1 << 31) <= argument < 0:
        argument += 1 << 32
    return word(argument).to_bytes(4, sys.byteorder)


class Kernel(Handle):
    def __init__(self, device: "Device", path: str | os.PathLike[str]) -> None:
        super().__init__(device, "pen_kernel_open", "pen_kernel_free", os.fsencode(path))

    def launch(
        self,
        *arguments: Argument,
        buffers: Sequence[Buffer | None] = (),
        cores: tuple[int, int] = (1, 1),
        origin: tuple[int, int] = (0, 0),
    ) -> None:
        """Runs it on a rectangle of `cores`, as (columns, rows).

        The arguments are the members of its struct: a tensor is a pen_tiles, an int or a float takes 32 bits, and bytes
        go as they are.
        """
        if len(buffers) > _structs.BUFFERS:
            raise Error(f"a kernel has at most {_structs.BUFFERS} buffers, not {len(buffers)}", "range")
        rectangle = tuple(unsigned("a place in the grid", extent, 8) for extent in (*origin, *cores))
        with self.device.steps() as program:
            packed = b"".join(_pack(program, argument) for argument in arguments)
            launch = _structs.Launch(self._as_parameter_, rectangle, tuple(map(_buffer, buffers)), packed, len(packed))
            self.device.call("pen_program_add", program, byref(launch))
