"""Constants that a model works out in float64, such as tables of sines. They are evaluated while compiling."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Graph, Node


def _is_tensor(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.Tensor)


def _is_double(node: Node) -> bool:
    return _is_tensor(node) and node.meta["val"].dtype is torch.float64 and node.meta["val"].ndim > 0


def find_double_constants(graph: Graph) -> None:
    """Marks as "folded" the float64 tensors that depend only on shapes, and the tensors of other types made of them."""
    constants: set[Node] = set()
    for node in graph.nodes:
        is_size = isinstance(node.meta.get("val"), int | torch.SymInt)
        is_op = node.op == "call_function" and isinstance(node.target, torch._ops.OpOverload) and not node.is_impure()
        is_computed = is_op and _is_tensor(node) and constants >= set(node.all_input_nodes)
        if is_size or (node.op == "get_attr" and _is_tensor(node)) or is_computed:
            constants.add(node)
    for node in reversed(graph.nodes):
        if node in constants and _is_double(node):
            readers = [user for user in node.users if user.target is not torch.ops.aten._assert_tensor_metadata.default]
            node.meta["folded"] = all(user.meta.get("folded") for user in readers)
        elif node in constants and _is_tensor(node):
            node.meta["folded"] = any(map(_is_double, node.all_input_nodes))


def evaluate(node: Node, sizes: Mapping[Node, Any], known: dict[Node, Any]) -> Any:
    if not _is_tensor(node):
        return sizes[node]
    if node.op == "get_attr":
        return getattr(node.graph.owning_module, node.target)
    if node not in known:
        args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), lambda source: evaluate(source, sizes, known))
        known[node] = node.target(*args, **kwargs)
    return known[node]
