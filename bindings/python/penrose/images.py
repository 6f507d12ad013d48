"""Convolution, pooling and resizing. Images are [batch, height, width, channels], or [batch, width, channels]."""

from collections.abc import Sequence
from ctypes import byref
from dataclasses import dataclass
from typing import Any

from ._native import Error, choice, unsigned
from ._structs import FIDELITIES, RESIZE_MODES, ConvolutionOptions, PoolOptions, ResizeOptions
from .formats import format_code
from .handle import optional, pointer
from .layout import dimension, run
from .ops import function_code
from .tensor import Tensor

Pair = int | Sequence[int]  # one number for the height and the width, or one for each


def _pair(what: str, value: Pair, x: Tensor, least: int = 0) -> tuple[int, ...]:
    values, count = list(value) if isinstance(value, Sequence) else [value], x.ndim - 2
    if count not in (1, 2):
        raise Error(f"images have 3 or 4 dimensions, and {x.shape} has {x.ndim}", "unsupported")
    if len(values) not in (1, count) or min(values) < least:
        raise Error(f"the {what} is {value}; it must be one number or {count}, each at least {least}")
    return tuple(unsigned(f"the {what}", n) for n in values * (count // len(values)))


def _options(
    x: Tensor,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
    transposed: bool = False,
    output_padding: Pair = 0,
    fidelity: str = "full",
) -> Any:
    return ConvolutionOptions(
        stride=_pair("stride", stride, x, 1),
        dilation=_pair("dilation", dilation, x, 1),
        padding=_pair("padding", padding, x),
        groups=unsigned("groups", groups),
        transposed=transposed,
        output_padding=_pair("output padding", output_padding, x),
        fidelity=choice("fidelity", fidelity, FIDELITIES),
    )


def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: str | None = None,
    weight_format: str | None = None,
    format: str | None = None,
    **settings: Any,
) -> Tensor:
    """PyTorch's, with its layout of the weight.

    The settings are `stride`, `padding`, `dilation`, `groups`, `transposed`, `output_padding` and `fidelity`.
    A `weight_format` of "bfp8" or "bfp4" rounds the weight to that, once it has been rearranged.
    """
    options = _options(x, **settings)
    options.bias, options.activation = optional(bias), function_code(activation)
    options.weight_format = format_code(weight_format) if weight_format else 0
    return run("pen_convolution", x, pointer(weight), byref(options), format=format)


def convolution_backward(gradient: Tensor, x: Tensor, weight: Tensor, **settings: Any) -> tuple[Tensor, Tensor]:
    """The gradients of the input and of the weight, from that of the output."""
    of_weight, options = x.result(), _options(x, **settings)
    operands = map(pointer, (of_weight, gradient, x, weight))
    return x.device.do("pen_convolution_backward", x.result(), *operands, byref(options)), of_weight


@dataclass(frozen=True)
class Window:
    """Of a pooling. If it is `adaptive`, `size` is that of the output."""

    size: Pair
    stride: Pair | None = None  # the size
    padding: Pair = 0
    dilation: Pair = 1  # for the maximum
    ceil_mode: bool = False
    adaptive: bool = False
    count_padding: bool = True  # for the average
    divisor: int | None = None  # for the average, in place of the number of values

    def _for(self, x: Tensor, averages: bool = False) -> object:
        options = PoolOptions(_pair("size", self.size, x, 1), padding=_pair("padding", self.padding, x))
        options.stride = () if self.stride is None else _pair("stride", self.stride, x, 1)
        options.dilation = () if self.dilation == 1 else _pair("dilation", self.dilation, x, 1)
        options.ceil_mode, options.adaptive = self.ceil_mode, self.adaptive
        options.count_padding = averages and self.count_padding and not self.adaptive
        options.divisor = dimension(self.divisor or 0)
        return byref(options)


def max_pool(x: Tensor, window: Window) -> Tensor:
    return x.device.do("pen_max_pool", x.result(), None, pointer(x), window._for(x))


def max_pool_with_indices(x: Tensor, window: Window) -> tuple[Tensor, Tensor]:
    """An index is row * width + column."""
    indices = x.result("int32")
    return x.device.do("pen_max_pool", x.result(), indices, pointer(x), window._for(x)), indices


def max_pool_backward(gradient: Tensor, indices: Tensor, x: Tensor, window: Window) -> Tensor:
    return run("pen_max_pool_backward", gradient, pointer(indices), pointer(x), window._for(x))


def average_pool(x: Tensor, window: Window) -> Tensor:
    return run("pen_average_pool", x, window._for(x, averages=True))


def average_pool_backward(gradient: Tensor, x: Tensor, window: Window) -> Tensor:
    return run("pen_average_pool_backward", gradient, pointer(x), window._for(x, averages=True))


def _resizing(
    x: Tensor, size: Pair, mode: str = "nearest", align_corners: bool = False, scales: Sequence[float] = ()
) -> object:
    mode_code = choice("mode", mode, RESIZE_MODES)
    return byref(ResizeOptions(_pair("size", size, x, 1), mode_code, align_corners, tuple(scales)))


def resize(x: Tensor, size: Pair, mode: str = "nearest", **settings: Any) -> Tensor:
    """PyTorch's interpolate. `mode` is "nearest", "nearest-exact", "linear" or "cubic".

    The settings are `align_corners`, and `scales` if those, and not the ratios of the sizes, place the pixels.
    """
    return run("pen_resize", x, _resizing(x, size, mode, **settings))


def resize_backward(gradient: Tensor, x: Tensor, mode: str = "nearest", **settings: Any) -> Tensor:
    return run("pen_resize_backward", gradient, pointer(x), _resizing(x, gradient.shape[1:-1], mode, **settings))
