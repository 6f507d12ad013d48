"""ATen's interpolation in one and two dimensions."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._C import DispatchKey
from torch._decomp.decompositions import upsample_compute_output_size

from .. import images, ops
from ..tensor import Tensor
from .layers import channels_first, channels_last
from .lowering import Recorder, apply, aten, fp32, lowers
from .transfer import Unsupported

_MODES = {
    "upsample_nearest1d": "nearest",
    "upsample_nearest2d": "nearest",
    "_upsample_nearest_exact1d": "nearest-exact",
    "_upsample_nearest_exact2d": "nearest-exact",
    "upsample_linear1d": "linear",
    "upsample_bilinear2d": "linear",
    "upsample_bicubic2d": "cubic",
}


def _with_size(op: Any, x: torch.Tensor, size: Sequence[int] | None, *rest: Any) -> torch.Tensor:
    """An op's `vec` overload, which takes a size or scales, by its default one."""
    *align_corners, scales = rest
    return op(x, upsample_compute_output_size(x.shape, size, scales), *align_corners, *scales or ())


@contextlib.contextmanager
def kept_whole() -> Iterator[None]:
    """While it traces, PyTorch turns these ops into indexing whatever a backend asks. Within the block it does not."""
    keys, saved = (DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd), {}
    try:
        for packet in (getattr(aten, name) for name in _MODES):
            for op in packet.default, packet.vec:
                saved[op] = op.py_kernels
                op.py_kernels = {key: kernel for key, kernel in op.py_kernels.items() if key not in keys}
                op._dispatch_cache.clear()
            packet.vec.py_kernels.update(dict.fromkeys(keys, functools.partial(_with_size, packet.default)))
        yield
    finally:
        for op, kernels in saved.items():
            op.py_kernels = kernels
            op._dispatch_cache.clear()


def _settings(mode: str, rest: Sequence[Any]) -> dict[str, Any]:
    align_corners, *scales = (False, *rest) if mode.startswith("nearest") else rest
    return {"align_corners": align_corners, "scales": [scale or 0 for scale in scales]}


def _resize(mode: str, r: Recorder, x: Tensor, size: Sequence[int], *rest: Any) -> Tensor:
    if x.dtype.kind != "f" and not mode.startswith("nearest"):
        raise Unsupported(f"Penrose lacks {mode} interpolation of {r.dtype}")
    pixels = channels_last(x if x.dtype.kind == "f" else fp32(x), len(size))
    return channels_first(images.resize(pixels, size, mode, **_settings(mode, rest)), x)


def _resize_backward(
    mode: str, r: Recorder, gradient: Tensor, size: Sequence[int], shape: Sequence[int], *rest: Any
) -> Tensor:
    like = channels_last(r.full(shape, 0, r.dtype), len(size))
    result = images.resize_backward(channels_last(gradient, len(size)), like, mode, **_settings(mode, rest))
    return channels_first(result, gradient)


for _name, _mode in _MODES.items():
    lowers(getattr(aten, _name).default)(functools.partial(_resize, _mode))
    lowers(getattr(aten, f"{_name}_backward").default)(functools.partial(_resize_backward, _mode))


def _antialiasing(r: Recorder, before: int, after: int, cubic: bool, corners: bool, factor: float | None) -> Tensor:
    """The [before, after] matrix of a filter that widens as the picture shrinks."""
    step = ((before - 1) / (after - 1) if after > 1 else 0) if corners else 1 / factor if factor else before / after
    d = abs(r.arange(before, 1) + 0.5 - (r.arange(after) + 0.5) * step) / max(step, 1)
    if cubic:  # Keys's, with a = -0.5
        taps = apply("where", d < 1, (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2) * (d < 2)
    else:
        taps = apply("relu", 1 - d)
    total = ops.sum(taps, 0, True)
    return apply("where", total == 0, 0.0, taps / total)


@lowers(aten._upsample_bilinear2d_aa.default, aten._upsample_bicubic2d_aa.default)
@lowers(aten._upsample_bilinear2d_aa_backward.default, aten._upsample_bicubic2d_aa_backward.default)
def _resize_antialiased(r: Recorder, x: Tensor, size: Sequence[int], *rest: Any) -> Tensor:
    if x.dtype.kind != "f":
        raise Unsupported(f"Penrose lacks antialiased interpolation of {r.dtype}")
    cubic, backward = "bicubic" in r.node.target.name(), "backward" in r.node.target.name()
    settings: Sequence[Any] = rest if backward else (x.shape, *rest)
    before, corners, *factors = settings
    for dim, factor in zip((-1, -2), (*factors, None, None)[1::-1], strict=True):
        if before[dim] != size[dim]:
            matrix = _antialiasing(r, before[dim], size[dim], cubic, corners, factor)
            x = ops.matmul(x, matrix.mT if backward else matrix)
        x = x.mT
    return x
