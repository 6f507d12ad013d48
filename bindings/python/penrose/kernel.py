"""Users' kernels."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from ctypes import byref, c_size_t
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _structs
from ._native import Error, library, unsigned
from ._structs import ORDERS
from .formats import format_code
from .handle import Handle
from .kernel_arguments import Member, match, members_of, pack, pack_untyped
from .tensor import Tensor

if TYPE_CHECKING:
    from .device import Device

Argument = Tensor | int | float | bytes | Sequence["Argument"]


@dataclass(frozen=True)
class Buffer:
    """A circular buffer of `pages` pages, each of `page_tiles` tiles that are `height` rows high.

    A tensor in plain rows, as one of a single row is by default, needs a height of 1.
    """

    format: str = "bf16"
    page_tiles: int = 1
    pages: int = 2
    height: int = 32

    @staticmethod
    def scratch(bytes: int) -> "Buffer":
        """Plain memory, for pen_cb_scratch."""
        make = library().pen_scratch_buffer
        make.restype = _structs.Buffer
        return Buffer("uint32", make(unsigned("a buffer's size", bytes)).page_tiles, pages=1, height=1)


def _buffer(buffer: Buffer | None) -> object:
    if buffer is None:
        return _structs.Buffer()
    layout = library().pen_layout_of(format_code(buffer.format), unsigned("a height", buffer.height))
    if not layout:
        raise Error(f"there are no {buffer.format} tiles of {buffer.height} rows")
    return _structs.Buffer(layout, unsigned("page_tiles", buffer.page_tiles), unsigned("pages", buffer.pages))


class Kernel(Handle):
    """Made by Device.compile_kernel and Device.load_kernel.

    Its arguments are the members of its struct, by position or by name. A list or a tuple gives an array or an inner
    struct, and bytes go as they are. A name that Python or these methods keep takes an underscore, as `in_`.
    """

    def __init__(self, device: "Device", path: str | os.PathLike[str], elf: bytes | None = None) -> None:
        """With `elf`, the path only names it."""
        file = () if elf is None else (elf, c_size_t(len(elf)))
        super().__init__(
            device, "pen_kernel_load" if file else "pen_kernel_open", "pen_kernel_free", os.fsencode(path), *file
        )
        self.name = os.fspath(path)
        self.members: tuple[Member, ...] | None = members_of(self)  # None if it takes no struct

    def launch(
        self,
        /,
        *arguments: Argument,
        buffers: Sequence[Buffer | None] = (),
        cores: tuple[int, int] = (1, 1),
        origin: tuple[int, int] = (0, 0),
        **named: Argument,
    ) -> None:
        """Runs it on a rectangle of `cores`, as (columns, rows)."""
        with self._naming_itself():
            if self.members is None and named:
                raise TypeError("it takes no struct of a fixed size, so its arguments have no names")
            given = arguments if self.members is None else match(self.members, arguments, named)
            self._start(given, buffers, (*origin, *cores), completes=False)

    def __call__(
        self,
        /,
        *arguments: Argument,
        buffers: Sequence[Buffer | None] = (),
        cores: tuple[int, int] | None = None,
        **named: Argument,
    ) -> Any:
        """Runs it as an op, on all cores and with a buffer for each tensor. Returns its outputs, or its only one.

        Those are the tensors whose names start with "out". One that is not given is made like the first tensor.
        """
        with self._naming_itself():
            if self.members is None:
                raise TypeError("it takes no struct of a fixed size, so it can only be launched")
            given = match(self.members, arguments, named)
            outputs = [member for member in self.members if member.kind == "tensor" and member.name.startswith("out")]
            first = next((value for member in self.members if isinstance(value := given.get(member), Tensor)), None)
            for member in outputs:
                if member not in given and first is not None:
                    given[member] = self.device.empty(first.shape, first.format, order=ORDERS[first._spec.order])
            self._start(given, buffers, (0, 0, *(cores or (0, 0))), completes=True)
        return given[outputs[0]] if len(outputs) == 1 else tuple(given[member] for member in outputs)

    @contextlib.contextmanager
    def _naming_itself(self) -> Iterator[None]:
        try:
            yield
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None

    def _start(self, given: Any, buffers: Sequence[Buffer | None], rectangle: Sequence[int], completes: bool) -> None:
        if len(buffers) > _structs.BUFFERS:
            raise Error(f"a kernel has at most {_structs.BUFFERS} buffers, not {len(buffers)}", "range")
        cores = tuple(unsigned("a place in the grid", extent, 8) for extent in rectangle)
        with self.device.steps() as program:

            def bind(tensor: Tensor) -> bytes:
                tiles = _structs.Tiles()
                self.device.call("pen_program_bind", program, tensor, byref(tiles))
                return bytes(tiles)

            packed = pack_untyped(given, bind) if self.members is None else pack(self.members, given, bind)
            launch = _structs.Launch(self._as_parameter_, cores, tuple(map(_buffer, buffers)), packed, len(packed))
            if completes:
                self.device.call("pen_launch_complete", byref(launch))
            self.device.call("pen_program_add", program, byref(launch))
