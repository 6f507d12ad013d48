"""Running one graph of ATen ops: a program for each set of shapes and weights, and the transfers around it."""

import functools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from .. import layout
from .._native import Error
from ..device import Device, Program
from ..tensor import Tensor
from . import weights
from .lowering import Recorder, aten, check_graph, physical_order
from .options import Options, fp32_fidelity
from .transfer import FORMATS, download, stored_shape, upload

MAX_PROGRAMS = 32  # of one graph; the least recently used goes first

_executors: "weakref.WeakKeyDictionary[Executor, None]" = weakref.WeakKeyDictionary()


def programs() -> list[Program]:
    """Those that compiled functions now hold, the oldest graph's first. `describe()` lists the steps of each."""
    return [plan.program for executor in _executors for plan in executor.plans.values()]


class _Output:
    """A result on its way to the host, where it gets the strides that PyTorch expects."""

    def __init__(self, value: Tensor, expected: torch.Tensor) -> None:
        order = physical_order(expected)
        self.dtype, self.shape = expected.dtype, [value.shape[dim] for dim in order]
        self.dims = None if order == sorted(order) else [order.index(dim) for dim in range(len(order))]
        self.tensor = layout.reshape(layout.permute(value, order) if self.dims else value, stored_shape(self.shape))

    def read(self) -> torch.Tensor:
        host = download(self.tensor, self.shape, self.dtype)
        return host.permute(self.dims) if self.dims else host


@dataclass
class _Mutation:
    """A change to an argument, which the host's tensor must show too."""

    argument: int
    values: _Output
    indices: list[_Output | None] | None  # if only these places change, as in a KV cache, only they are read back

    def apply(self, host: torch.Tensor) -> None:
        # AOTAutograd has advanced the version counter, so the write goes through `data`.
        if self.indices is None:
            host.data.copy_(self.values.read())
        else:
            aten.index_put_(host.data, [index and index.read() for index in self.indices], self.values.read())


class _Plan:
    """The program for some shapes and weights."""

    def __init__(self, executor: "Executor", device: Device, args: Sequence[Any], copies: dict[int, weights.Copy]):
        self.copies, self.epoch = copies, -1
        self.inputs = {
            i: device.empty(stored_shape(arg.shape), FORMATS[arg.dtype], memory="dram")
            for i, arg in enumerate(args)
            if isinstance(arg, torch.Tensor) and i not in copies and executor.placeholders[i].users
        }
        with device.placing("dram"), device.record() as self.program:
            self._record(executor, Recorder(executor.module, device, executor.options), args)

    def _record(self, executor: "Executor", recorder: Recorder, args: Sequence[Any]) -> None:
        """What has no name once this returns is the compiler's to fuse away."""
        stored: dict[int, Any] = self.inputs | {i: copy.tensor for i, copy in self.copies.items()}
        for i, (node, arg) in enumerate(zip(executor.placeholders, args, strict=True)):
            if i in stored:
                arg = stored[i] if stored[i].shape == arg.shape else layout.reshape(stored[i], arg.shape)
            recorder.values[node] = arg
        recorder.frozen = {executor.placeholders[i] for i, copy in self.copies.items() if copy.frozen}
        results = recorder.record()

        def output(node: Any) -> Any:
            value = recorder.values[node] if isinstance(node, Node) else node
            return _Output(value, node.meta["val"]) if isinstance(value, Tensor) else value

        self.outputs = [output(node) for node in results]
        self.mutations = []
        for i, source in executor.mutated.items():
            is_put = source.target is aten.index_put.default and source.args[0] is executor.placeholders[i]
            if is_put and not any(source.args[3:]):
                self.mutations.append(_Mutation(i, output(source.args[2]), [output(x) for x in source.args[1]]))
            else:
                self.mutations.append(_Mutation(i, output(source), None))
        self.failure, self.messages, self.seed = recorder.failure, recorder.messages, recorder.seed
        states = {
            i: layout.reshape(recorder.cast(recorder.values[source], args[i].dtype), stored[i].shape)
            for i, source in executor.mutated.items()
            if i in self.copies
        }
        for i, state in states.items():
            layout.copy(stored[i], state)

    def run(self, args: Sequence[Any]) -> list[Any]:
        for i, tensor in self.inputs.items():
            upload(tensor, args[i])
        if self.seed is not None:
            upload(self.seed, torch.randint(2**31, (), dtype=torch.int32, device="cpu"))
        try:
            self.program.run()
            if self.failure is not None and (failed := self.failure.item()):
                raise Error(self.messages[failed - 1], "range")
            results = [output.read() if type(output) is _Output else output for output in self.outputs]
            for mutation in self.mutations:
                mutation.apply(args[mutation.argument])
                if mutation.argument in self.copies:
                    weights.mirrored(args[mutation.argument], self.copies[mutation.argument])
        except BaseException:
            for mutation in self.mutations:
                if mutation.argument in self.copies:
                    weights.spoiled(self.copies[mutation.argument])
            raise
        return results


def _is_linear_weight(node: Node) -> bool:
    """Whether it is only ever the right operand of a product, perhaps transposed or cast."""
    return all(
        _is_linear_weight(user)
        if user.target in (aten.permute.default, aten._to_copy.default)
        else user.target in (aten.mm.default, aten.addmm.default) and node not in user.args[:-1]
        for user in node.users
    )


def _drop(executor: "weakref.ref[Executor]", key: object) -> None:
    if owner := executor():
        owner.drop(key)


class Executor:
    """What AOTAutograd calls in place of a graph."""

    def __init__(self, module: torch.fx.GraphModule, options: Options, static: Sequence[int], training: bool) -> None:
        check_graph(module, options)
        self._boxed_call = True  # the arguments come as one list; PyTorch copies this to its wrappers
        self.module, self.options, self.training = module, options, training
        self.device = options.open_device()
        self.placeholders = module.graph.find_nodes(op="placeholder")
        self.mutated = {
            self.placeholders.index(node.args[0]): node.args[1]
            for node in module.graph.find_nodes(op="call_function", target=aten.copy_.default)
        }
        self.static = set(static)
        self.resident: list[int] | None = None  # the arguments that stay on the device
        self.varying: list[int] = []  # those whose shape or value may differ from call to call
        self.plans: dict[object, _Plan] = {}
        _executors[self] = None

    def _classify(self, args: Sequence[Any]) -> list[int]:
        for i, (node, arg) in enumerate(zip(self.placeholders, args, strict=True)):
            if not isinstance(arg, torch.Tensor) or not all(type(n) is int for n in node.meta["val"].shape):
                self.varying.append(i)
        return [
            i
            for i, arg in enumerate(args)
            if isinstance(arg, torch.Tensor)
            and (i in self.static or isinstance(arg, torch.nn.Parameter))
            and self.placeholders[i].users
            and arg.numel()
        ]

    def _form(self, i: int, host: torch.Tensor) -> weights.Form:
        node, format, order = self.placeholders[i], FORMATS[host.dtype], "auto"
        if host.ndim == 2 and host.is_floating_point():
            if all(user.target is aten.embedding.default for user in node.users):
                order = "rows"
            elif _is_linear_weight(node):
                format = format if self.training else self.options.weights or format
                order = "tile_columns" if all(user.target is not aten.permute.default for user in node.users) else order
        return weights.Form(self.device, format, order, self.training and host.requires_grad)

    def _key(self, args: Sequence[Any], resident: Sequence[torch.Tensor]) -> object:
        varying = [getattr(args[i], "shape", args[i]) for i in self.varying]
        return fp32_fidelity(), *varying, *map(weights.address, resident)

    def drop(self, key: object) -> None:
        if plan := self.plans.pop(key, None):
            for copy in plan.copies.values():
                copy.on_retire.pop((id(self), key), None)

    def _refresh(self, args: Sequence[Any], indices: Sequence[int]) -> _Plan:
        """Brings the weights up to date, and records a program unless one for them is left."""
        for i in self.mutated.keys() & indices:  # first, in case another argument is the same tensor
            weights.find(args[i], self._form(i, args[i]), mutated=True)
        copies = {i: weights.find(args[i], self._form(i, args[i]), mutated=False) for i in indices}
        key = self._key(args, [args[i] for i in indices])
        plan = self.plans.get(key)
        if plan is None or any(plan.copies[i] is not copy for i, copy in copies.items()):
            self.drop(key)
            if len(self.plans) >= MAX_PROGRAMS:
                self.drop(next(iter(self.plans)))
            plan = self.plans[key] = _Plan(self, self.device, args, copies)
            drop = functools.partial(_drop, weakref.ref(self), key)
            for copy in copies.values():
                copy.on_retire[id(self), key] = drop
        plan.epoch = weights.epoch
        return plan

    def __call__(self, args: list[Any]) -> list[Any]:
        with self.device.lock:
            if self.resident is None:
                self.resident = self._classify(args)
            resident = [args[i] for i in self.resident]
            key = self._key(args, resident)
            plan = self.plans.get(key)
            if plan is None or plan.epoch != weights.epoch or not all(map(weights.is_untouched, resident)):
                with torch.no_grad():
                    plan = self._refresh(args, self.resident)
            elif len(self.plans) > 1:
                self.plans[key] = self.plans.pop(key)
            return plan.run(args)
