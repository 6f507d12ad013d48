"""Grouped products, which is how mixtures of experts multiply their tokens once those are sorted by expert."""

from typing import Any

import torch

from .. import layout, ops
from ..tensor import Tensor
from .layers import product
from .lowering import Recorder, apply, aten, lowers
from .transfer import Unsupported

_MAX_EXPERTS, _MAX_ROWS, _MAX_DEPTH = 4096, 1 << 16, 1 << 14  # of pen_expert_matmul


def can_be_experts(weight: torch.Tensor) -> bool:
    """Whether pen_expert_matmul takes it, transposed or not."""
    if weight.ndim != 3 or weight.dtype is not torch.bfloat16:
        return False
    return len(weight) <= _MAX_EXPERTS and all(16 <= n <= _MAX_DEPTH for n in weight.shape[1:])


def _groups(r: Recorder, count: int, ends: Tensor) -> Tensor:
    return ops.sum((ends <= r.arange(count, 1)).to("int32"), 1)


def _product_by_runs(r: Recorder, rows: Tensor, matrices: Tensor, ends: Tensor) -> Tensor:
    """Each run of rows by its own matrix."""
    count, groups, group = rows.shape[0], matrices.shape[0], _groups(r, rows.shape[0], ends)
    expert = apply("minimum", group, groups - 1)
    if r.node.args[1] in r.prepared and count <= _MAX_ROWS:
        chosen = layout.run("pen_expert_matmul", rows, matrices, expert.reshape(count, 1), format=r.format)
    else:  # every matrix multiplies every row
        products = product(r, rows, matrices).reshape(groups * count, matrices.shape[2])
        chosen = layout.index_select(products, 0, expert * count + r.arange(count))
    return apply("where", group.unsqueeze(1) < groups, chosen, 0.0)


def _products_of_runs(r: Recorder, a: Tensor, b: Tensor, ends: Tensor) -> Tensor:
    """A matrix for each run of the depth."""
    return product(r, apply("where", _groups(r, b.shape[0], ends) == r.arange(ends.size, 2), a, 0.0), b)


@lowers(aten._grouped_mm.default, "transformers::grouped_mm_fallback")
def _grouped_product(r: Recorder, a: Tensor, b: Tensor, offs: Tensor | None = None, *rest: Any) -> Tensor:
    if offs is None or a.ndim != 2 or any(x is not None for x in rest):
        raise Unsupported("Penrose lacks grouped products with a bias, or with a batch on the left")
    return _product_by_runs(r, a, b, offs) if b.ndim == 3 else _products_of_runs(r, a, b, offs)


@lowers("transformers::grouped_mm_fallback_backward")
def _grouped_backward(r: Recorder, rows: Tensor, matrices: Tensor, ends: Tensor, gradient: Tensor) -> list[Tensor]:
    return [_product_by_runs(r, gradient, matrices.mT, ends), _products_of_runs(r, rows.mT, gradient, ends)]
