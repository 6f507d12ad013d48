"""Complex numbers, as pairs of fp32 tensors, and Fourier transforms, as products with their matrices."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import layout, ops
from ..tensor import Tensor
from .formulas import atan2, hypot
from .lowering import COMPLEX_LOWERINGS, LOWERINGS, Complex, Lowering, Recorder, apply, aten, fp32
from .movement import take
from .transfer import Unsupported

MAX_POINTS = 4096  # a transform's two matrices then take 128 MB


def _lowers(*packets: Any) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        overloads = (getattr(packet, name) for packet in packets for name in packet.overloads())
        COMPLEX_LOWERINGS.update({op: function for op in overloads if not op._schema.is_mutable})
        return function

    return register


def _parts(r: Recorder, x: Any) -> tuple[Any, Any]:
    """Of a tensor, a number or a list of tensors, whether it is complex or not."""
    if isinstance(x, Tensor):
        return fp32(x), r.full(x.shape, 0, torch.float32)
    if isinstance(x, list):
        return [_parts(r, y)[0] for y in x], [_parts(r, y)[1] for y in x]
    return x.real, x.imag


def _part_by_part(*positions: int) -> Callable[..., Any]:
    """For an op that is linear in the arguments at these positions."""

    def lower(r: Recorder, *args: Any, **kwargs: Any) -> Any:
        if r.node.target not in LOWERINGS or isinstance(kwargs.get("alpha"), complex):
            raise Unsupported("Penrose lacks this form of the op for complex numbers")
        pairs = [_parts(r, x) if i in positions else (x, x) for i, x in enumerate(args)]
        real, imag = (LOWERINGS[r.node.target](r, *part, **kwargs) for part in zip(*pairs, strict=True))
        return list(map(Complex, real, imag)) if isinstance(real, list) else Complex(real, imag)

    return lower


for _positions, _names in {
    (0,): """alias clone detach lift_fresh_copy view _unsafe_view permute expand unsqueeze squeeze slice select flip
             split_with_sizes cat repeat index index_select gather embedding sum mean cumsum neg scalar_tensor""",
    (0, 1): "add sub slice_scatter select_scatter full_like",
    (0, 2): "constant_pad_nd",
    (1,): "full",
    (1, 2): "where",
}.items():
    _lowers(*(getattr(aten, name) for name in _names.split()))(_part_by_part(*_positions))

_lowers(aten.polar)(lambda r, size, angle: Complex(size * apply("cos", angle), size * apply("sin", angle)))
_lowers(aten.view_as_complex)(lambda r, x: Complex(x[..., 0], x[..., 1]))
_lowers(aten.view_as_real)(lambda r, z: layout.stack([z.real, z.imag], -1))
_lowers(aten._conj, aten._conj_physical)(lambda r, z: Complex(z.real, -z.imag))
_lowers(aten.abs)(lambda r, z: hypot(z.real, z.imag))
_lowers(aten.angle)(lambda r, z: atan2(z.imag, z.real))
_lowers(aten.exp)(lambda r, z: COMPLEX_LOWERINGS[aten.polar.default](r, apply("exp", z.real), z.imag))
_lowers(aten._assert_tensor_metadata)(LOWERINGS[aten._assert_tensor_metadata.default])
_lowers(aten.sym_size)(lambda r, z, dim: z.shape[dim])


@_lowers(aten.complex)
def _complex(r: Recorder, real: Tensor, imag: Tensor) -> Complex:
    return Complex(*(layout.broadcast_to(x, torch.broadcast_shapes(real.shape, imag.shape)) for x in (real, imag)))


@_lowers(aten._to_copy)
def _convert(r: Recorder, x: Any, **_: Any) -> Any:
    real, imag = _parts(r, x)
    if r.node.meta["val"].is_complex():
        return Complex(real, imag)
    return (real != 0) | (imag != 0) if r.dtype is torch.bool else r.cast(real, r.dtype)


@_lowers(aten.copy)
def _copy(r: Recorder, target: Any, source: Any, non_blocking: bool = False) -> Any:
    return _convert(r, Complex(*(layout.broadcast_to(x, target.shape) for x in _parts(r, source))))


def _bilinear(product: Callable[[Any, Any], Tensor], a: Any, b: Any) -> Complex:
    if not isinstance(b, Complex | complex):
        return Complex(product(a.real, b), product(a.imag, b))
    if not isinstance(a, Complex | complex):
        return Complex(product(a, b.real), product(a, b.imag))
    return Complex(product(a.real, b.real) - product(a.imag, b.imag), product(a.real, b.imag) + product(a.imag, b.real))


_lowers(aten.mul)(lambda r, a, b: _bilinear(lambda x, y: x * y, a, b))
_lowers(aten.mm, aten.bmm)(lambda r, a, b: _bilinear(ops.matmul, a, b))


@_lowers(aten.div)
def _divide(r: Recorder, a: Any, b: Any) -> Complex:
    if isinstance(b, Complex):
        size = hypot(b.real, b.imag)
        return _bilinear(lambda x, y: x * y / size, a, Complex(b.real / size, -b.imag / size))
    return _bilinear(lambda x, y: x * y, a, 1 / b)


def _waves(r: Recorder, rows: int, cols: int, n: int, sign: int, normalization: int) -> Complex:
    """Part of the matrix of a transform of n points. It is divided by 1, by the root of n or by n."""
    if n > MAX_POINTS:
        raise Unsupported(f"Penrose lacks Fourier transforms of more than {MAX_POINTS} points, and this has {n}")
    angles, scale = fp32(r.arange(rows, 1) * r.arange(cols) % n) * (sign * math.tau / n), n ** (-normalization / 2)
    return Complex(apply("cos", angles) * scale, apply("sin", angles) * scale)


def _along(dim: int) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, matrix: layout.transpose(ops.matmul(layout.transpose(x, dim, -1), matrix), dim, -1)


@_lowers(aten._fft_c2c)
def _transform(r: Recorder, z: Complex, dims: Sequence[int], normalization: int, forward: bool) -> Complex:
    for dim in dims:
        n = z.shape[dim]
        z = _bilinear(_along(dim), z, _waves(r, n, n, n, -1 if forward else 1, normalization))
    return z


@_lowers(aten._fft_r2c)
def _transform_reals(r: Recorder, x: Tensor, dims: Sequence[int], normalization: int, one_sided: bool) -> Complex:
    n = x.shape[dims[-1]]
    z = _bilinear(_along(dims[-1]), x, _waves(r, n, n // 2 + 1 if one_sided else n, n, -1, normalization))
    return _transform(r, z, dims[:-1], normalization, True)


@_lowers(aten._fft_c2r)
def _transform_to_reals(r: Recorder, z: Complex, dims: Sequence[int], normalization: int, n: int) -> Tensor:
    """Each frequency but the lowest and the highest stands for its conjugate too."""
    z, dim = _transform(r, z, dims[:-1], normalization, False), dims[-1]
    count = min(z.shape[dim], n // 2 + 1)
    waves, twice = _waves(r, count, n, n, 1, normalization), r.arange(count, 1) * 2 % n != 0
    real = _along(dim)(take(z.real, dim, 0, count), apply("where", twice, 2 * waves.real, waves.real))
    return real - _along(dim)(take(z.imag, dim, 0, count), apply("where", twice, 2 * waves.imag, 0.0))
