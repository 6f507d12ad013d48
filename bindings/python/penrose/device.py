"""Devices, and the programs that run on them."""

import contextlib
import ctypes
import os
import signal
import threading
import weakref
from collections.abc import Iterator, Sequence
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from . import shards
from ._native import ChipInfo, Error, call, library, unsigned
from .handle import Handle, close, word
from .kernel import Kernel
from .tensor import Tensor


def _ctrl_c_raises_here() -> bool:
    """A program with a handler of its own may want to go on, so its calls are not cancelled."""
    main = threading.current_thread() is threading.main_thread()
    return main and signal.getsignal(signal.SIGINT) is signal.default_int_handler


class Program(Handle):
    """Recorded ops and launches. Each run of it is one submission."""

    def __init__(self, device: "Device") -> None:
        super().__init__(device, "pen_program_create", "pen_program_free", device)

    def run(self, *variables: int | float) -> None:
        """A float stands for its fp32 bits."""
        words = (c_uint32 * len(variables))(*map(word, variables))
        self.device.call("pen_program_run", self, words, c_size_t(len(words)))


class Device:
    """A Blackhole, real or emulated. Threads that share one take turns."""

    def __init__(self, name: str | None = None) -> None:
        self.lock = threading.RLock()
        self._pointer = c_void_p()
        call("pen_device_open", None if name is None else os.fsencode(name), byref(self._pointer))
        self._close = weakref.finalize(self, close, self.lock, library().pen_device_close, self._pointer)
        self._recording: Program | None = None
        self._memory = "dram"
        self.name: str = os.fsdecode(self._chip().name)
        self.grid: tuple[int, int] = (self._chip().columns, self._chip().rows)
        self.banks: int = self._chip().banks

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Device({self.name!r})"

    @property
    def _as_parameter_(self) -> c_void_p:
        if not self._close.alive:
            raise Error("the device is closed")
        return self._pointer

    def call(self, function: str, *arguments: object, source: str = "penrose") -> None:
        """Calls the C library. Ctrl-C stops whatever that runs on the device, which stays usable."""
        with self.lock:
            plain = [getattr(argument, "_as_parameter_", argument) for argument in arguments]
            if not (self._close.alive and _ctrl_c_raises_here()):
                call(function, *plain, source=source)
                return
            cancel_on_interrupt = library().pen_device_cancel_on_interrupt
            try:
                cancel_on_interrupt(self._pointer, True)
                call(function, *plain, source=source)
            finally:
                cancel_on_interrupt(self._pointer, False)

    def _chip(self) -> ChipInfo:
        describe = library().pen_device_describe
        describe.restype = ctypes.POINTER(ChipInfo)
        info: ChipInfo = describe(self._as_parameter_).contents
        return info

    @property
    def free_bytes(self) -> int:
        """DRAM that no tensor or program holds."""
        count = library().pen_device_free_bytes
        count.restype = c_uint64
        with self.lock:
            return int(count(self._as_parameter_))

    def set_timeout(self, seconds: float) -> None:
        """How long one step of a program may take."""
        with self.lock:
            library().pen_device_set_timeout(self._as_parameter_, unsigned("the timeout in ms", round(seconds * 1000)))

    def empty(
        self, shape: Sequence[int], format: str = "bf16", *, order: str = "auto", memory: str | None = None
    ) -> Tensor:
        """A tensor whose values are undefined. `memory` is "dram" or "l1"."""
        with self.lock:
            return Tensor(self, shape, format, order, memory or self._memory)

    def tensor(
        self, values: ArrayLike, format: str | None = None, *, order: str = "auto", memory: str | None = None
    ) -> Tensor:
        """A copy of the values. Unless `format` is given, integers become uint32 and other numbers bf16."""
        array = np.asarray(values)
        format = format or ("uint32" if array.dtype.kind in "iu" else "bf16")
        tensor = self.empty(array.shape, format, order=order, memory=memory)
        tensor.write(array)
        return tensor

    @contextlib.contextmanager
    def placing(self, memory: str) -> Iterator[None]:
        """Within the block, new tensors and the results of ops are in this memory, and not in DRAM."""
        with self.lock:
            outer, self._memory = self._memory, memory
            try:
                yield
            finally:
                self._memory = outer

    def load_kernel(self, path: str | os.PathLike[str]) -> Kernel:
        """Loads what `penrose cc` made."""
        return Kernel(self, path)

    def plan_shards(
        self,
        cores: int,
        operands: Sequence[shards.Operand],
        *,
        coords: str = "translated",
        start: int = 0,
        end: int | None = None,
    ) -> shards.Plan:
        """Where a group of cores should keep its operands, within addresses [start, end) of each bank."""
        with self.lock:
            return shards.plan(self._chip(), cores, operands, coords, start, end)

    @contextlib.contextmanager
    def record(self) -> Iterator[Program]:
        """Within the block, ops and launches go into the program and do not run."""
        with self.lock:
            outer, self._recording = self._recording, Program(self)
            try:
                yield self._recording
            finally:
                self._recording = outer

    @contextlib.contextmanager
    def steps(self) -> Iterator[Program]:
        """The program being recorded, or else one that runs when the block ends."""
        with self.lock:
            if self._recording:
                yield self._recording
                return
            with contextlib.closing(Program(self)) as program:
                yield program
                program.run()

    def do(self, op: str, *arguments: object) -> None:
        with self.steps() as program:
            self.call(op, program, *arguments)


def open(name: str | None = None) -> Device:
    """Opens emu, emu:BOARD, ttsim:PATH, card:N or pci:BDF. None takes $PENROSE_DEVICE, else a card, else emu."""
    return Device(name)
