"""Running one graph of ATen ops: the forms that its weights take, and a plan for each set of shapes and weights."""

import functools
import operator
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.fx import Node

from .._native import Error
from ..device import Program
from . import owners, weights
from .experts import can_be_experts
from .lowering import Recorder, aten, check_graph
from .options import Options, fp32_fidelity
from .plan import Graph, Plan
from .transfer import FORMATS

MAX_SHAPES = 16  # the plans that are kept for one graph and one set of weights; the least recently used goes first

Key = tuple[tuple[Any, ...], tuple[int, ...]]  # the shapes and numbers, and the addresses of the weights

_executors: "weakref.WeakKeyDictionary[Executor, None]" = weakref.WeakKeyDictionary()


def programs() -> list[Program]:
    """Those that compiled functions now hold, the oldest graph's first. `describe()` lists the steps of each."""
    return [program for executor in _executors for plan in executor.plans.values() for program in plan.first.programs()]


def _is_right_operand(node: Node, user: Node) -> bool:
    if user.target is aten._grouped_mm.default:
        return user.args[1] is node and bool(node.meta["val"].ndim == 3)
    return user.target in (aten.mm.default, aten.addmm.default) and node not in user.args[:-1]


def _operands(node: Node, format: str, transposed: bool) -> Iterator[tuple[Node, str, bool] | None]:
    """Where a matrix, perhaps transposed or cast to bf16, is the right operand of products. None for any other use."""
    if all(_is_right_operand(node, user) for user in node.users):
        yield node, format, transposed
        return
    for user in node.users:
        if user.target is aten.permute.default and (len(user.args[1]) == 2 or user.args[1][0] % 3 == 0):
            yield from _operands(user, format, transposed ^ (user.args[1][-1] not in (-1, len(user.args[1]) - 1)))
        elif user.target is aten._to_copy.default and user.meta["val"].dtype is torch.bfloat16:
            yield from _operands(user, "bf16", transposed)
        else:
            yield None


def _drop(executor: "weakref.ref[Executor]", key: Key) -> None:
    if owner := executor():
        owner.drop(key)


class Executor:
    """What AOTAutograd calls in place of a graph."""

    def __init__(self, module: torch.fx.GraphModule, options: Options, static: Sequence[int], training: bool) -> None:
        check_graph(module, options)
        if training and options.weights:
            raise Error(f"weights in {options.weights} cannot have gradients: call the model within torch.no_grad()")
        self._boxed_call = True  # the arguments come as one list; PyTorch copies this to its wrappers
        self.graph, self.options, self.static = Graph(module, training), options, set(static)
        self.device = options.open_device()
        self.resident: list[int] | None = None  # the arguments that stay on the device
        self.forms: list[tuple[int, Node, weights.Form]] = []  # of those, and the node that each form stands for
        self.varying: list[int] = []  # the arguments whose shape or value may differ from call to call
        self.plans: dict[Key, Plan] = {}
        _executors[self] = None

    def _classify(self, args: Sequence[Any]) -> list[int]:
        resident = []
        for i, (node, arg) in enumerate(zip(self.graph.placeholders, args, strict=True)):
            is_tensor = isinstance(arg, torch.Tensor)
            if not is_tensor or not all(type(n) is int for n in node.meta["val"].shape):
                self.varying.append(i)
            if is_tensor and (i in self.static or isinstance(arg, torch.nn.Parameter)) and node.users and arg.numel():
                resident.append(i)
                self.forms += [(i, *use) for use in self._forms(i, arg)]
        self.forms.sort(key=lambda use: use[0] not in self.graph.mutated)  # in case two arguments are one tensor
        self.pick = operator.itemgetter(*resident, *resident[:1]) if resident else lambda _: ()
        return resident

    def _forms(self, i: int, host: torch.Tensor) -> Iterator[tuple[Node, weights.Form]]:
        """A product's weight goes up as the product reads it, so that programs share it and need not prepare it."""
        node, training = self.graph.placeholders[i], self.graph.training
        plain = weights.Form(self.device, FORMATS[host.dtype], "auto", False, training and host.requires_grad)
        is_matrix = (host.ndim == 2 and host.is_floating_point()) or can_be_experts(host)
        if not is_matrix or i in self.graph.mutated or training:
            yield node, plain._replace(as_table=i in self.graph.tables)
            return
        uses = list(_operands(node, plain.format, False))
        for operand, format, transposed in filter(None, uses):
            format = self.options.weights or format
            yield operand, plain._replace(format=format, order="tile_columns", transposed=transposed)
        if None in uses:
            is_table = sum(user.target is aten.embedding.default for user in node.users) == uses.count(None)
            yield node, plain._replace(order="rows") if is_table else plain

    def _key(self, args: Sequence[Any], resident: Sequence[torch.Tensor]) -> Key:
        varying = [getattr(args[i], "shape", args[i]) for i in self.varying]
        return (fp32_fidelity(), *varying), tuple(map(weights.address, resident))

    def drop(self, key: Key) -> None:
        if plan := self.plans.pop(key, None):
            for copy in plan.copies.values():
                copy.on_retire.pop((id(self), key), None)

    def _refresh(self, args: Sequence[Any], resident: Sequence[int]) -> Plan:
        """Brings the weights up to date, and records a plan unless one for them is left."""
        copies = {node: weights.find(args[i], form, mutated=i in self.graph.mutated) for i, node, form in self.forms}
        key = self._key(args, self.pick(args))
        plan = self.plans.get(key)
        if plan is None or any(plan.copies[node] is not copy for node, copy in copies.items()):
            self.drop(key)
            for old in [other for other in self.plans if other[1] == key[1]][: 1 - MAX_SHAPES]:
                self.drop(old)
            recorder = Recorder(self.graph.module, self.device, self.options)
            recorder.prepared = {node for _, node, form in self.forms if form.order == "tile_columns"}
            plan = self.plans[key] = Plan(self.graph, recorder, args, set(resident), copies)
            drop = functools.partial(_drop, weakref.ref(self), key)
            for copy in copies.values():
                copy.on_retire[id(self), key] = drop
        plan.epoch = weights.epoch
        return plan

    def _run(self, args: list[Any]) -> list[Any]:
        owners.census.cache_clear()
        if self.resident is None:
            self.resident = self._classify(args)
        resident = self.pick(args)
        key = self._key(args, resident)
        plan = self.plans.get(key)
        if plan is None or plan.epoch != weights.epoch or not all(map(weights.is_untouched, resident)):
            with torch.no_grad():
                plan = self._refresh(args, self.resident)
        elif len(self.plans) > 1:
            self.plans[key] = self.plans.pop(key)
        return plan.run(args)

    def __call__(self, args: list[Any]) -> list[Any]:
        with self.device.lock:
            try:
                return self._run(args)
            except Error as error:
                if error.status != "memory" or len(programs()) < 2:
                    raise
            for executor in list(_executors):  # their plans hold memory, and can be recorded again
                for key in list(executor.plans) if executor.device is self.device else ():
                    executor.drop(key)
            return self._run(args)
