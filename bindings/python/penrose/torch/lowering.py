"""Recording a graph of ATen ops as a program. The table of ops is filled by the modules beside this one."""

import copy
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.utils._pytree import tree_leaves

from .. import layout, ops
from .._native import Error, library
from ..device import Device
from ..tensor import Tensor
from . import doubles
from .options import Options
from .transfer import FORMATS, INT32_MAX, INT32_MIN, Unsupported, stored_shape, upload

aten, prims = torch.ops.aten, torch.ops.prims
apply = ops.elementwise

Operand = Tensor | float
Lowering = TypeVar("Lowering", bound=Callable[..., Any])

# Each takes the Recorder and then the op's own arguments, with a Penrose tensor in the place of each of PyTorch's.
LOWERINGS: dict[Any, Callable[..., Any]] = {}


def lowers(*targets: Any) -> Callable[[Lowering], Lowering]:
    """Registers a function for some overloads. A packet, such as aten.add, stands for all that write no argument.

    A string names an op of a library that may not have been imported.
    """

    def register(function: Lowering) -> Lowering:
        for target in targets:
            if isinstance(target, torch._ops.OpOverloadPacket):
                overloads = (getattr(target, name) for name in target.overloads())
                LOWERINGS.update({op: function for op in overloads if not op._schema.is_mutable})
            else:
                LOWERINGS[target] = function
        return function

    return register


# The same for ops that take or give complex numbers.
COMPLEX_LOWERINGS: dict[Any, Callable[..., Any]] = {}


@dataclass
class Complex:
    real: Tensor
    imag: Tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self.real.shape


def _lowering(node: Node) -> Callable[..., Any] | None:
    values = tree_leaves([source.meta.get("val") for source in (node, *node.all_input_nodes)])
    if any(isinstance(value, torch.Tensor) and value.is_complex() for value in values):
        return COMPLEX_LOWERINGS.get(node.target)
    return LOWERINGS.get(node.target) or LOWERINGS.get(node.target.name())


# For the ops that need a value on the host: what gives that, as a tensor of one value or as a number.
QUESTIONS: dict[Any, Callable[..., Any]] = {}


def asks(target: Any, question: Callable[..., Any]) -> Callable[[Lowering], Lowering]:
    """Registers a function that finds the answer to its question in the Recorder."""
    QUESTIONS[target] = question
    return lowers(target)


def place(node: Node) -> str:
    """The op, and the user's line that it came from."""
    origin = node if node.stack_trace else next((user for user in node.users if user.stack_trace), node)
    lines = [line.strip() for line in (origin.stack_trace or "").splitlines() if line.strip(" ^~")]
    frames = [i for i, line in enumerate(lines) if line.startswith("File ")]
    outside = [i for i in frames if not lines[i].startswith(f'File "{torch.__path__[0]}/')] or frames
    name = f"the argument {node.target}" if node.op == "placeholder" else str(node.target)
    if str(original := node.meta.get("original_aten", node.target)) != str(node.target):
        name += f", which is a part of {original}"
    return f"{name}, at " + ": ".join(lines[outside[-1] : outside[-1] + 2]).removeprefix("File ") if frames else name


def _is_op(node: Node) -> bool:
    """As against arithmetic on sizes, and picking one of an op's results."""
    return node.op == "call_function" and isinstance(node.target, torch._ops.OperatorBase)


def views(node: Node) -> list[Node]:
    """From the tensor that owns the node's storage to the node."""
    op = node.args[0].target if node.target is operator.getitem else node.target
    return [*views(node.args[0]), node] if getattr(op, "is_view", False) else [node]


def check_graph(module: torch.fx.GraphModule, options: Options) -> None:
    """Refuses the ops and types that the backend lacks, before any weight is uploaded."""
    graphs = [part.graph for part in module.modules() if isinstance(part, torch.fx.GraphModule)]
    for graph in graphs:
        doubles.find_double_constants(graph)
    for node in (node for graph in graphs for node in graph.nodes if not node.meta.get("folded")):
        if node.target in QUESTIONS and node.graph is not module.graph:
            raise Unsupported(f"Within a branch, Penrose lacks {place(node)}")
        node.meta["lowering"] = _lowering(node) if _is_op(node) else None
        if _is_op(node) and not node.meta["lowering"]:
            kind = "complex numbers in " if node.target in LOWERINGS else ""
            raise Unsupported(f"Penrose lacks {kind}{place(node)}")
        for value in tree_leaves(node.meta.get("val")) if node.users and node.op != "output" else ():
            if not isinstance(value, torch.Tensor):
                continue
            if value.dtype not in FORMATS or value.layout != torch.strided or value.device.type != "cpu":
                kind = f"{value.dtype} ({value.layout}, on {value.device})"
                raise Unsupported(f"Penrose lacks tensors of {kind}, for {place(node)}")
            is_python_float = not value.ndim and all(
                user.op != "output" and user.target is not aten.copy_.default for user in node.users
            )
            if value.dtype is torch.float64 and options.float64 == "refuse" and not is_python_float:
                raise Unsupported(
                    f'Penrose lacks torch.float64, for {place(node)}\noptions={{"float64": "fp32"}} computes it in fp32'
                )


def physical_order(value: torch.Tensor) -> list[int]:
    """A tensor's dimensions from the outermost in memory to the innermost. Repeated ones keep their places."""
    strides = [optimization_hint(stride) for stride in value.stride()]
    moving = [dim for dim, stride in enumerate(strides) if stride and optimization_hint(value.shape[dim]) != 1]
    ordered = iter(sorted(moving, key=lambda dim: -strides[dim]))
    return [next(ordered) if dim in moving else dim for dim in range(value.ndim)]


def fp32(x: Tensor) -> Tensor:
    return x if x.format == "fp32" else x.to("fp32")


def _round_to_fp16(x: Tensor) -> Tensor:
    spread = x * 2.0**13 + x  # Veltkamp's splitting keeps 11 bits
    size = abs(x)
    rounded = apply("where", size < 2.0**-14, apply("round", x * 2.0**24) * 2.0**-24, spread - (spread - x))
    return apply("where", size >= 65520.0, x * math.inf, rounded)


def wrap(x: Tensor, dtype: torch.dtype) -> Tensor:
    """The low bits of an int32, as a narrower integer holds them."""
    if dtype is torch.uint8:
        return x & 255
    spare = {torch.int8: 24, torch.int16: 16}.get(dtype)
    return (x << spare) >> spare if spare else x


def _unpacked(stored: Tensor, host: torch.Tensor) -> Any:
    """From the shape in which `host` went to the device."""
    if host.is_complex():
        return Complex(*layout.reshape(stored, (2, *host.shape)))
    return stored if stored.shape == host.shape else layout.reshape(stored, host.shape)


class Recorder:
    """One pass over a graph, within Device.record."""

    node: Node  # the one being recorded
    answer: Any = None  # to that one's question

    def __init__(self, module: torch.fx.GraphModule, device: Device, options: Options) -> None:
        self.module, self.device, self.options = module, device, options
        self.remaining: list[Node] = list(module.graph.nodes)
        self.values: dict[Node, Any] = {}
        self.stored: dict[Node, Tensor] = {}  # what is on the device already, perhaps in a flatter shape
        self.frozen: set[Node] = set()  # those of them that are frozen weights
        self.prepared: set[Node] = set()  # those of them that are stored as a product reads them
        self.tables: set[Node] = set()  # and those whose rows are replaced in place
        self._start()

    def _start(self) -> None:
        self.bounds: dict[Tensor, float] = {}  # on the magnitudes of integers, where one is known
        self.failure: Tensor | None = None  # after a run: 0, or 1 + the index of a message
        self.messages: list[str] = []
        self.seed: Tensor | None = None  # if there are random numbers, each run writes this first
        self.draws = 0

    def record(self) -> Tensor | None:
        """Records the nodes, given the arguments in `values`. Returns a question, if one stops it before the end."""
        for position, node in enumerate(self.remaining):
            self.node = node
            if node.target in QUESTIONS and self.answer is None:
                args, kwargs = self.resolve((node.args, node.kwargs))
                question = QUESTIONS[node.target](self, *args, **kwargs)
                if isinstance(question, Tensor):
                    self.remaining = self.remaining[position:]
                    return question
                self.answer = question
            self._record(node)
            self.answer = None
        return None

    def paused(self) -> "Recorder":
        """A copy that holds only the values that are still needed."""
        needed = {source for node in self.remaining for source in node.all_input_nodes}
        for node in self.module.graph.output_node().all_input_nodes:
            needed |= {source for view in views(node) for source in (view, *view.all_input_nodes)}
        for node in self.module.graph.find_nodes(op="call_function", target=aten.copy_.default):
            needed |= set(node.args[1].all_input_nodes)
        paused = copy.copy(self)
        paused.values = {node: value for node, value in self.values.items() if node in needed or isinstance(value, int)}
        paused._start()
        return paused

    def resumed(self, answer: Any) -> "Recorder":
        resumed = copy.copy(self)
        resumed.values, resumed.answer = dict(self.values), answer
        resumed._start()
        return resumed

    def inline(self, module: torch.fx.GraphModule, operands: Sequence[Any]) -> Sequence[Any]:
        """Records a graph that is an op's argument."""
        outer = self.node
        self.values |= zip(module.graph.find_nodes(op="placeholder"), operands, strict=True)
        for self.node in module.graph.nodes:
            self._record(self.node)
        results: Sequence[Any] = self.resolve(self.node.args[0])
        self.node = outer
        return results

    def resolve(self, nodes: Any) -> Any:
        return torch.fx.node.map_arg(nodes, self.values.__getitem__)

    def _record(self, node: Node) -> None:
        if node in self.stored:
            stored = self.stored[node]
            self.values[node] = _unpacked(stored, self.values[node]) if node.op == "placeholder" else stored
        elif node.meta.get("folded"):
            if node.meta["val"].dtype is not torch.float64 or not node.meta["val"].ndim:
                self.values[node] = self.constant(doubles.evaluate(node, self.values, {}))
        elif node.op == "get_attr":
            value = operator.attrgetter(node.target)(node.graph.owning_module)
            self.values[node] = self.constant(value) if isinstance(value, torch.Tensor) else value
        elif node.op == "placeholder" and not isinstance(self.values[node], torch.Tensor):
            pass
        elif node.op == "placeholder" or not all(source in self.values for source in node.all_input_nodes):
            self.values.pop(node, None)  # only its stored forms are read
        elif node.op == "call_function":
            try:
                self.values[node] = self._call(node)
            except Error as error:
                error.args = (f"{error}\nin {place(node)}",)
                raise

    def _call(self, node: Node) -> Any:
        args, kwargs = self.resolve((node.args, node.kwargs))
        if not _is_op(node):
            return node.target(*args, **kwargs)
        expected = node.meta.get("val")
        if isinstance(expected, torch.Tensor) and all(type(n) is int for n in expected.shape) and not expected.numel():
            empty = self.full(expected.shape, 0, self.dtype)
            return Complex(empty, empty) if expected.is_complex() else empty
        result = node.meta["lowering"](self, *args, **kwargs)
        if isinstance(expected, tuple | list):
            return [self._conform(*pair) for pair in zip(result, expected, strict=True)]
        return self._conform(result, expected)

    def _conform(self, result: Any, expected: Any) -> Any:
        if not isinstance(result, Tensor) or expected is None:
            return result
        if result.ndim != expected.ndim or any(
            type(n) is int and n != extent for n, extent in zip(expected.shape, result.shape, strict=True)
        ):
            raise Error(f"the result is {result.shape}, where PyTorch has {tuple(expected.shape)}")
        format = FORMATS[expected.dtype]
        return result if result.format == format or result.format.startswith("bfp") else result.to(format)

    @property
    def dtype(self) -> torch.dtype:
        """Of the op's first result, or of that one's real part."""
        value = self.node.meta["val"]
        first = value if isinstance(value, torch.Tensor) else next(x for x in value if x is not None)
        return first.dtype.to_real()

    @property
    def format(self) -> str:
        return FORMATS[self.dtype]

    def example(self, position: int) -> Any:
        """PyTorch's stand-in for an argument of the op, which has its dtype and strides."""
        return torch.fx.node.map_arg(self.node.args[position], lambda node: node.meta["val"])

    def uses(self, result: int) -> bool:
        """Whether the graph reads that one of the op's results."""
        return any(user.args[1] == result and user.users for user in self.node.users)

    def is_frozen(self, node: Node) -> bool:
        """Whether it is a weight that does not change, or a cast of one."""
        return node in self.frozen or (node.target is aten._to_copy.default and self.is_frozen(node.args[0]))

    def constant(self, host: torch.Tensor) -> Any:
        tensor = self.device.empty(stored_shape(host.shape, host.dtype), FORMATS[host.dtype])
        upload(tensor, host)
        library().pen_tensor_freeze(tensor)
        return _unpacked(tensor, host)

    def scalar(self, value: float, dtype: torch.dtype) -> float:
        """A Python number as that type holds it."""
        if dtype.is_floating_point:
            return float(torch.tensor(value, dtype=torch.float64, device="cpu").to(dtype))
        if dtype is torch.int64 and not INT32_MIN <= value <= INT32_MAX:
            raise Error(f"{value} does not fit the device's 32 bits", "range")
        whole: int = torch.tensor(bool(value) if dtype is torch.bool else int(value), device="cpu").to(dtype).item()
        return whole

    def full(self, shape: Sequence[int], value: float, dtype: torch.dtype) -> Tensor:
        value = self.scalar(value, dtype)
        filled = ops.fill(self.device.empty((), FORMATS[dtype]), value)
        return self.bounded(filled if not len(shape) else layout.broadcast_to(filled, shape), abs(value))

    def arange(self, count: int, trailing: int = 0) -> Tensor:
        """0 to count - 1, followed by `trailing` dimensions of 1."""
        return self.bounded(self.device.arange(count).reshape(count, *[1] * trailing), count)

    def cast(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        """PyTorch's conversion."""
        format = FORMATS[dtype]
        if dtype is torch.float16:
            return _round_to_fp16(fp32(x))
        if dtype is torch.int64 and x.dtype.kind == "f":
            # PyTorch leaves the result open for these, and T5 converts log(0) only to discard it.
            x = apply("where", apply("isinf", x), apply("sign", x) * 2.0**30, apply("where", x != x, 0.0, x))
            self.require_fit(x)
        result = x if x.format == format else apply("cast", x, format=format)
        return self.bounded(result, 1) if x.format == "bool" else wrap(result, dtype)

    def bound(self, x: Operand) -> float:
        if isinstance(x, Tensor):
            return 1 if x.format == "bool" else self.bounds.get(x, math.inf)
        return abs(x)

    def bounded(self, x: Tensor, bound: float) -> Tensor:
        if x.format == "int32" and bound <= INT32_MAX:
            self.bounds[x] = bound
        return x

    def require(self, condition: Tensor, message: str) -> None:
        """Makes the call fail unless the condition holds everywhere. The device checks it."""
        if condition.size:
            self.messages.append(f"{message}\nin {place(self.node)}")
            holds = ops.all(condition) if condition.size > 1 else condition.reshape(())
            code = apply("where", holds, 0, len(self.messages))
            self.failure = code if self.failure is None else apply("where", self.failure > 0, self.failure, code)

    def require_fit(self, estimate: Tensor) -> None:
        """`estimate` is an int64 result, computed in floats."""
        self.require(abs(estimate) < 2.0**31, "an int64 result does not fit the device's 32 bits")


@lowers(aten.copy_.default)
def _mutation(r: Recorder, _target: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    """The executor writes the argument, once every op has read it."""
    return source


@lowers(aten.sym_size.int)
def _size(r: Recorder, x: Tensor, dim: int) -> int:
    return x.shape[dim]


@lowers(aten.sym_numel.default)
def _numel(r: Recorder, x: Tensor) -> int:
    return x.size


@lowers(aten._assert_tensor_metadata, aten.sym_constrain_range_for_size, aten.sym_constrain_range)
def _checked_when_traced(r: Recorder, *args: Any, **kwargs: Any) -> None:
    return None


@lowers(aten._assert_scalar)
def _assert_scalar(r: Recorder, condition: bool, message: str) -> None:
    if not condition:
        raise Error(message)


@lowers(aten._assert_async)
def _assert_async(r: Recorder, condition: Tensor, message: str = "an assertion failed") -> None:
    r.require(condition != 0, message)
