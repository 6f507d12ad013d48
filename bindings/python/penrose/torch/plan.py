"""The programs of one graph for one set of shapes and weights, and the transfers around them."""

import re
from collections.abc import Collection, Sequence
from ctypes import c_int32
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from .. import layout
from .._native import Error
from ..device import Program
from ..tensor import Tensor
from . import weights
from .lowering import Complex, Recorder, aten, physical_order, views
from .transfer import FORMATS, download, stored_shape, upload

MAX_BRANCHES = 16  # the programs that are kept to follow one that ends by reading a value


class _Download:
    """A result on its way to the host, where it gets the strides that PyTorch expects."""

    def __init__(self, value: Tensor | Complex, expected: torch.Tensor) -> None:
        order = physical_order(expected)
        self.dtype, self.shape = expected.dtype, [value.shape[dim] for dim in order]
        self.dims = None if order == sorted(order) else [order.index(dim) for dim in range(len(order))]
        parts = [value.real, value.imag] if isinstance(value, Complex) else [value]
        parts = [layout.permute(x, order) if self.dims else x for x in parts]
        whole = layout.stack(parts) if isinstance(value, Complex) else parts[0]
        self.tensor = layout.reshape(whole, stored_shape(self.shape, self.dtype))

    def read(self) -> torch.Tensor:
        host = download(self.tensor, self.shape, self.dtype)
        return host.permute(self.dims) if self.dims else host


@dataclass
class _Mutation:
    """A change to an argument, which the host's tensor must show too."""

    argument: int
    values: _Download
    indices: list[_Download | None] | None  # if only these places change, as in a KV cache, only they are read back

    def apply(self, host: torch.Tensor) -> None:
        # AOTAutograd has advanced the version counter, so the write goes through `data`.
        if self.indices is None:
            host.data.copy_(self.values.read())
        else:
            aten.index_put_(host.data, [index and index.read() for index in self.indices], self.values.read())


class _Results:
    """What a graph returns. Results that share storage with an argument or with each other do so on the host too."""

    def __init__(self, plan: "Plan", r: Recorder) -> None:
        nodes = r.module.graph.output_node().args[0]
        arguments = {node: i for i, node in enumerate(plan.graph.placeholders) if i not in plan.graph.mutated}
        if not plan.graph.training:  # what is saved for the backward graph must not change with the argument
            for i, source in plan.graph.mutated.items():
                arguments |= dict.fromkeys([source, *(n for n in source.users if n.target is aten.copy_.default)], i)
        chains = [
            views(x) if isinstance(x, Node) and isinstance(r.values[x], Tensor | Complex) else None for x in nodes
        ]
        owners = [chain[0] for chain in chains if chain]
        self.downloads: list[_Download] = []
        self.recipes: list[tuple[str, Any, list[Any]]] = []  # where it starts from, and the views of that
        downloaded: dict[Node, int] = {}
        for node, chain in zip(nodes, chains, strict=True):
            if not chain:
                self.recipes.append(("constant", r.values[node] if isinstance(node, Node) else node, []))
                continue
            start = max((i for i, step in enumerate(chain) if step in arguments), default=None)
            if start is not None:
                source = "argument", arguments[chain[start]]
            else:
                start = 0 if owners.count(chain[0]) > 1 else len(chain) - 1
                if downloaded.setdefault(chain[start], len(self.downloads)) == len(self.downloads):
                    self.downloads.append(_Download(r.values[chain[start]], chain[start].meta["val"]))
                source = "download", downloaded[chain[start]]
            steps = [(n.target, *r.resolve((n.args[1:], n.kwargs))) for n in chain[start + 1 :]]
            self.recipes.append((*source, steps))

    def read(self, args: Sequence[Any]) -> list[Any]:
        sources, results = {"argument": args, "download": [download.read() for download in self.downloads]}, []
        for kind, which, steps in self.recipes:
            result = which if kind == "constant" else sources[kind][which]
            for view, settings, named in steps:
                result = view(result, *settings, **named)
            results.append(result)
        return results


class _Stage:
    """One program. It ends with the graph, or where a shape or a branch depends on a value that it computes."""

    def __init__(self, plan: "Plan", r: Recorder) -> None:
        with r.device.placing("dram"), r.device.record() as self.program:
            self.question = r.record()
            self.failure, self.messages, self.seed = r.failure, r.messages, r.seed
            if self.question is None:
                self._finish(plan, r)
            else:
                self.paused = r.paused()
        self.branches: dict[object, _Stage] = {}
        r.values.clear()  # what has no name now is the compiler's to fuse away
        r.bounds.clear()

    def _finish(self, plan: "Plan", r: Recorder) -> None:
        def output(node: Any) -> Any:
            return node and _Download(r.values[node], node.meta["val"])

        self.results, self.mutations, states = _Results(plan, r), [], []
        for i, source in plan.graph.mutated.items():
            argument = plan.graph.placeholders[i]
            if source.target is aten.index_put.default and source.args[0] is argument and not any(source.args[3:]):
                self.mutations.append(_Mutation(i, output(source.args[2]), [output(x) for x in source.args[1]]))
            else:
                self.mutations.append(_Mutation(i, output(source), None))
            if i not in plan.graph.tables:
                stored, state = plan.stored[argument], r.cast(r.values[source], argument.meta["val"].dtype)
                states.append((stored, layout.reshape(state, stored.shape)))
        for stored, state in states:
            layout.copy(stored, state)

    def run(self) -> None:
        if self.seed is not None:
            upload(self.seed, torch.randint(2**31, (), dtype=torch.int32, device="cpu"))
        try:
            self.program.run()
        except Error as error:  # some indices went to the device as unsigned
            error.args = (re.sub(r"(?<=has no row )\d+", lambda row: str(c_int32(int(row[0])).value), str(error)),)
            raise
        if self.failure is not None and (failed := self.failure.item()):
            raise Error(self.messages[failed - 1], "range")

    def next(self, plan: "Plan", answer: Any) -> "_Stage":
        key = repr(answer)  # NaN is then itself, and -0.0 is not 0.0
        stage = self.branches.pop(key, None) or _Stage(plan, self.paused.resumed(answer))
        if len(self.branches) >= MAX_BRANCHES:
            del self.branches[next(iter(self.branches))]
        self.branches[key] = stage
        return stage

    def programs(self) -> list[Program]:
        return [self.program, *(program for stage in self.branches.values() for program in stage.programs())]


def _puts_rows(argument: Node, source: Node) -> bool:
    """Whether the graph only replaces some rows of each of the argument's matrices, as it does in a KV cache."""
    if source.target is not aten.index_put.default or source.args[0] is not argument or any(source.args[3:]):
        return False
    *leading, rows = source.args[1]
    example, index = argument.meta["val"], rows.meta["val"]
    is_rows = not any(leading) and len(leading) == example.ndim - 2 and index.ndim == 1 and index.dtype.itemsize >= 4
    return is_rows and example.is_floating_point() and len(argument.users) == 2


class Graph:
    """What a graph does with its arguments."""

    def __init__(self, module: torch.fx.GraphModule, training: bool) -> None:
        self.module, self.training = module, training
        self.placeholders: list[Node] = module.graph.find_nodes(op="placeholder")
        self.mutated: dict[int, Node] = {
            self.placeholders.index(node.args[0]): node.args[1]
            for node in module.graph.find_nodes(op="call_function", target=aten.copy_.default)
        }
        # These are stored as one matrix, and written in place.
        self.tables = {i for i, source in self.mutated.items() if _puts_rows(self.placeholders[i], source)}


class Plan:
    """`resident` are the arguments that stay on the device, and `copies` their tensors there, by node."""

    def __init__(
        self,
        graph: Graph,
        r: Recorder,
        args: Sequence[Any],
        resident: Collection[int],
        copies: dict[Node, weights.Copy],
    ) -> None:
        self.graph, self.copies, self.epoch = graph, copies, -1
        self.inputs = {
            i: r.device.empty(stored_shape(arg.shape, arg.dtype, i in graph.tables), FORMATS[arg.dtype], memory="dram")
            for i, arg in enumerate(args)
            if isinstance(arg, torch.Tensor) and i not in resident and graph.placeholders[i].users
        }
        self.stamps: dict[int, object] = {}  # of the inputs that a run changed, and that may still be as it left them
        self.stored: dict[Node, Any] = {graph.placeholders[i]: tensor for i, tensor in self.inputs.items()}
        self.stored |= {node: copy.tensor for node, copy in copies.items()}
        r.values = dict(zip(graph.placeholders, args, strict=True))
        r.stored, r.frozen = self.stored, {node for node, copy in copies.items() if copy.frozen}
        r.tables = {graph.placeholders[i] for i in graph.tables}
        self.first = _Stage(self, r)

    def run(self, args: Sequence[Any]) -> list[Any]:
        for i, tensor in self.inputs.items():
            if i not in self.stamps or self.stamps.pop(i) != weights.stamp(args[i]):
                upload(tensor, args[i])
        try:
            (stage := self.first).run()
            while stage.question is not None:
                (stage := stage.next(self, stage.question.item())).run()
            for mutation in stage.mutations:
                was_marked = weights.is_untouched(args[i := mutation.argument])
                mutation.apply(args[i])
                weights.mirrored(args[i], self.copies.get(self.graph.placeholders[i]), was_marked)
                if i in self.inputs:
                    self.stamps[i] = weights.stamp(args[i])
            return stage.results.read(args)
        except BaseException:
            for i in self.graph.mutated.keys() - self.inputs.keys():
                weights.spoiled(self.copies[self.graph.placeholders[i]])
            raise
