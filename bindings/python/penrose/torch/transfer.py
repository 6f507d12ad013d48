"""PyTorch's types on the device, and copying its tensors there and back."""

import math
from collections.abc import Sequence
from ctypes import byref

import torch

from .._native import Error
from .._structs import Matrix
from ..formats import format_code
from ..tensor import Tensor

# The device computes in the wider format where it lacks the type. float64 is here for Python's own floats, which
# Dynamo passes as tensors without dimensions.
FORMATS = {
    torch.float32: "fp32",
    torch.bfloat16: "bf16",
    torch.float16: "fp32",
    torch.float64: "fp32",
    torch.complex64: "fp32",
    torch.bool: "bool",
} | dict.fromkeys((torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8), "int32")

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1
_HOST_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "int32": torch.int32, "bool": torch.bool}
_HOST_FORMATS = {dtype: format_code(name) for name, dtype in _HOST_TYPES.items()}


class Unsupported(Error):
    """An op or a type that the backend lacks."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "unsupported")


def stored_shape(shape: Sequence[int], dtype: torch.dtype, as_table: bool = False) -> tuple[int, ...]:
    """The shape in which a tensor crosses to or from the device.

    Each matrix is padded to tiles of 32x32, so a stack of small ones, such as a convolution's weight, goes flat.
    Complex numbers go as their real parts and then their imaginary ones.
    """
    if as_table:
        return math.prod(shape[:-1]), shape[-1]
    shape = (2, *shape) if dtype.is_complex else shape
    if len(shape) > 2 and shape[-1] < 16:
        return shape[0], math.prod(shape[1:])
    return tuple(shape)


def _matrix(tensor: Tensor, host: torch.Tensor) -> object:
    cols = tensor.shape[-1] if tensor.shape else 1
    return byref(Matrix(host.const_data_ptr(), _HOST_FORMATS[host.dtype], host.numel() // cols, cols, cols, 1))


def upload(tensor: Tensor, host: torch.Tensor) -> None:
    """`host` has the same number of values, in any shape."""
    if not host.numel():
        tensor.write(host.new_empty(tensor.shape, dtype=torch.bool).numpy())
        return
    if host.is_complex():
        host = torch.stack([host.real, host.imag])
    if host.dtype is torch.int64:
        low, high = map(int, torch.aminmax(host))
        if low < INT32_MIN or high > INT32_MAX:
            value = low if low < INT32_MIN else high
            raise Error(f"an int64 tensor holds {value}, which does not fit the device's 32 bits", "range")
    if host.dtype not in _HOST_FORMATS:
        host = host.to(_HOST_TYPES[FORMATS[host.dtype]])
    host = host.resolve_neg().contiguous()
    tensor.device.call("pen_tensor_write", tensor, _matrix(tensor, host))


def download(tensor: Tensor, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_complex:
        return torch.complex(*download(tensor, (2, *shape), torch.float32))
    host = torch.empty(shape, dtype=_HOST_TYPES[tensor.format], device="cpu")
    if host.numel():
        tensor.device.call("pen_tensor_read", tensor, _matrix(tensor, host))
    return host if host.dtype is dtype else host.to(dtype)
