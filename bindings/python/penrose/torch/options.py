"""What torch.compile's `options` may hold, and the precision that PyTorch's own switches ask for."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import torch

from .._native import choice
from .._structs import FIDELITIES
from ..device import Device

# "high" promises the 11 bits of TF32, and "medium" the 8 of bf16.
_FIDELITY_OF_PRECISION = {"tf32": "hifi4", "bf16": "hifi3"}


@dataclasses.dataclass(frozen=True)
class Options:
    device: Device | str | None = None
    weights: str | None = None  # a block float, for the weights of linear layers and convolutions
    fidelity: str | None = None  # of all products
    float64: str = "refuse"  # or "fp32"

    @staticmethod
    def parse(given: Mapping[str, Any] | None) -> "Options":
        for name in given or ():
            choice("option", name, [field.name for field in dataclasses.fields(Options)])
        options = Options(**given or {})
        choice("format for weights", options.weights or "bfp8", ("bfp8", "bfp4"))
        choice("fidelity", options.fidelity or "full", FIDELITIES)
        choice("setting of float64", options.float64, ("refuse", "fp32"))
        return options

    def open_device(self) -> Device:
        return self.device if isinstance(self.device, Device) else _shared_device(self.device)


@functools.cache
def _shared_device(name: str | None) -> Device:
    return Device(name)


def fp32_fidelity() -> str:
    """For products of fp32, as torch.set_float32_matmul_precision has left it."""
    return _FIDELITY_OF_PRECISION.get(torch.backends.mkldnn.matmul.fp32_precision, "full")
