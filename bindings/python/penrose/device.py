"""Devices, and the programs that run on them."""

import contextlib
import ctypes
import os
import signal
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from ctypes import byref, c_char_p, c_double, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from . import kernel_cache, layout, ops, shards
from ._native import Error, call, library, unsigned
from ._structs import ChipInfo, Number
from .formats import format_for
from .handle import Handle, Variable, word
from .kernel import Kernel
from .tensor import Tensor


def _ctrl_c_raises_here() -> bool:
    """A program with a handler of its own may want to go on, so its calls are not cancelled."""
    main = threading.current_thread() is threading.main_thread()
    return main and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def _close(lock: "threading.RLock", pointer: c_void_p, program: c_void_p) -> None:
    with lock:
        library().pen_program_free(program)
        library().pen_device_close(pointer)


class Program(Handle):
    """Recorded ops and launches. Its first run compiles it, and each run is one submission."""

    def __init__(self, device: "Device") -> None:
        super().__init__(device, "pen_program_create", "pen_program_free")
        self.kinds: dict[int, type] = {}  # of the variables that ops take: int or float

    def _start(self, function: str, variables: Sequence[int | float]) -> None:
        if self.kinds and len(variables) <= max(self.kinds):
            raise Error(f"the program takes {max(self.kinds) + 1} variables, not {len(variables)}")
        words = (c_uint32 * len(variables))(*(word(value, self.kinds.get(i)) for i, value in enumerate(variables)))
        self.device.call(function, self, words, c_size_t(len(words)))

    def run(self, *variables: int | float) -> None:
        self._start("pen_program_run", variables)

    def submit(self, *variables: int | float) -> None:
        """Starts a run, which `wait` ends."""
        self._start("pen_program_submit", variables)

    def wait(self) -> None:
        self.device.call("pen_program_wait", self)

    def describe(self) -> str:
        """The compiled graph: its steps, layouts, memory and estimated time."""
        libc, text, size = ctypes.CDLL(None), c_char_p(), c_size_t()
        libc.open_memstream.restype = c_void_p
        file = c_void_p(libc.open_memstream(byref(text), byref(size)))
        try:
            self.device.call("pen_program_print", self, file)
        finally:
            libc.fclose(file)
            listing = (text.value or b"").decode()
            libc.free(text)
        return listing


class Device:
    """A Blackhole, real or emulated. Threads that share one take turns."""

    def __init__(self, name: str | None = None) -> None:
        self.lock = threading.RLock()
        self._pointer, self._eager = c_void_p(), c_void_p()  # the second is the program of the ops that run at once
        call("pen_device_open", None if name is None else os.fsencode(name), byref(self._pointer))
        self._close = weakref.finalize(self, _close, self.lock, self._pointer, self._eager)
        call("pen_program_create", self._pointer, byref(self._eager))
        self.recording: Program | None = None
        self.memory = "dram"  # of new tensors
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

    def _chip(self) -> Any:
        describe = library().pen_device_describe
        describe.restype = ctypes.POINTER(ChipInfo)
        return describe(self._as_parameter_).contents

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
        self, shape: int | Sequence[int], format: str = "bf16", *, order: str = "auto", memory: str | None = None
    ) -> Tensor:
        """A tensor whose values are undefined. `memory` is "dram" or "l1"."""
        return Tensor(self, layout.integers([shape]), format, order, memory)

    def full(self, shape: int | Sequence[int], value: float, format: str | None = None) -> Tensor:
        return ops.fill(self.empty(shape, format or format_for(np.asarray(value))), value)

    def zeros(self, shape: int | Sequence[int], format: str = "fp32") -> Tensor:
        return self.full(shape, False, format)

    def ones(self, shape: int | Sequence[int], format: str = "fp32") -> Tensor:
        return self.full(shape, True, format)

    def tensor(
        self,
        values: ArrayLike,
        format: str | None = None,
        *,
        order: str = "auto",
        memory: str | None = None,
        frozen: bool = False,
    ) -> Tensor:
        """A copy of an array, or of anything with DLPack. It keeps its precision unless `format` asks otherwise."""
        source: Any = values
        if isinstance(source, Tensor):
            format = format or source.format
        elif str(getattr(source, "dtype", "")) == "torch.bfloat16":  # NumPy has no such type
            source, format = source.float(), format or "bf16"
        is_foreign = hasattr(source, "__dlpack__") and not hasattr(source, "__array__")
        array = np.from_dlpack(source) if is_foreign else np.asarray(source)
        tensor = Tensor(self, array.shape, format or format_for(array), order, memory)
        tensor.write(array)
        if frozen:
            library().pen_tensor_freeze(tensor)
        return tensor

    def arange(self, start: float, stop: float | None = None, step: float = 1, *, format: str | None = None) -> Tensor:
        """NumPy's, made on the device."""
        bounds = np.array((0, start, step) if stop is None else (start, stop, step))
        return self.do(
            "pen_arange", Tensor(self, None, format or format_for(bounds), "auto", None), *map(c_double, bounds)
        )

    @contextlib.contextmanager
    def placing(self, memory: str) -> Iterator[None]:
        """Within the block, new tensors and the results of ops are in this memory, and not in DRAM."""
        with self.lock:
            outer, self.memory = self.memory, memory
            try:
                yield
            finally:
                self.memory = outer

    def load_kernel(self, path: str | os.PathLike[str]) -> Kernel:
        """Loads what `penrose cc` made."""
        return Kernel(self, path)

    def compile_kernel(
        self,
        source: str | os.PathLike[str],
        *,
        name: str = "kernel",
        defines: Mapping[str, object] | None = None,
        include: Sequence[str | os.PathLike[str]] = (),
    ) -> Kernel:
        """Compiles a C file, or text that `name` stands for in messages. An unchanged kernel comes from a cache."""
        return Kernel(self, *kernel_cache.build(source, name, defines or {}, include))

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
            outer, self.recording = self.recording, Program(self)
            try:
                yield self.recording
            finally:
                self.recording = outer

    @contextlib.contextmanager
    def steps(self) -> Iterator[Program]:
        """The program being recorded, or else one that runs when the block ends."""
        with self.lock:
            if self.recording:
                yield self.recording
                return
            with self.record() as program, contextlib.closing(program):
                yield program
                self.call("pen_program_flush", program)

    def do(self, op: str, out: Tensor, *arguments: object) -> Tensor:
        """Records op(out, arguments...), or runs it at once."""
        with self.lock:
            program = self.recording._as_parameter_ if self.recording else self._as_parameter_ and self._eager
            call(op, program, out._as_parameter_, *[getattr(x, "_as_parameter_", x) for x in arguments])
            if self.recording:
                out.writer = weakref.ref(self.recording)
                return out
            try:
                self.call("pen_program_flush", program)
            except KeyboardInterrupt:  # which may have come before the call
                library().pen_program_clear(program)
                raise
            return out

    def number(self, value: int | float | Variable, kind: type = int) -> object:
        """A pen_number. The program notes each variable's kind, so that its runs can convert their arguments."""
        if not isinstance(value, Variable):
            return Number(word(value, kind), 0)
        if not self.recording:
            raise Error("a variable has a value only in the runs of a recorded program")
        if self.recording.kinds.setdefault(value.index, kind) is not kind or (kind is float and value.offset):
            raise Error(f"variable {value.index} stands for a float, so it can have no offset and be no integer")
        return Number(word(value.offset), unsigned("a variable's index", value.index, 16) + 1)


def open(name: str | None = None) -> Device:
    """Opens emu, emu:BOARD, ttsim:PATH, card:N or pci:BDF. None takes $PENROSE_DEVICE, else a card, else emu."""
    return Device(name)
