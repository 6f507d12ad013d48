"""Runs the kernels in the folders beside this file, and compares each with NumPy.

python examples/kernels.py [select] [cumsum] [stencil] [sort] [fft]
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import penrose
from penrose import Buffer, Device, Kernel


def normal(*shape: int) -> Any:
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def select(device: Device, kernel: Kernel) -> tuple[Any, Any]:
    c, x = normal(2, 100, 200) * 4
    x = np.where(c > 0.5, abs(x), x)
    found = kernel(device.tensor(c), device.tensor(x), t=0.5).numpy()
    return found, np.where(c > 0.5, np.log(abs(x), dtype=float), x * np.tanh(np.logaddexp(0, x, dtype=float)))


def cumsum(device: Device, kernel: Kernel) -> tuple[Any, Any]:
    x = normal(100, 1000)
    return kernel(device.tensor(x)).numpy(), np.cumsum(x, axis=1, dtype=float)


def stencil(device: Device, kernel: Kernel, cores: tuple[int, int] = (3, 3), steps: int = 5) -> tuple[Any, Any]:
    x = normal(64 * cores[1], 64 * cores[0])
    given, out = device.tensor(x, order="rows"), device.empty(x.shape, "fp32", order="rows")
    kernel.launch(given, out, steps, cores=cores, buffers=[Buffer("fp32", 13, pages=1), *[Buffer.scratch(1)] * 4])
    for _ in range(steps):
        x = 0.5 * x + 0.125 * sum(np.roll(x.astype(float), by, axis) for by in (-1, 1) for axis in (0, 1))
    return out.numpy(), x


def sort(device: Device, kernel: Kernel) -> tuple[Any, Any]:
    x = normal(3, 1024)
    return kernel(device.tensor(x.reshape(3, 32, 32))).numpy().reshape(x.shape), np.sort(x)


def fft(device: Device, kernel: Kernel) -> tuple[Any, Any]:
    parts = normal(2, 3, 32, 32)
    real, imaginary = (part.numpy() for part in kernel(*map(device.tensor, parts)))
    return (real + 1j * imaginary).reshape(3, 1024), np.fft.fft(
        (parts[0] + 1j * parts[1].astype(float)).reshape(3, 1024)
    )


EXAMPLES = {function.__name__: function for function in (select, cumsum, stencil, sort, fft)}


def run(device: Device, name: str) -> tuple[Any, Any]:
    """The kernel's result, and NumPy's."""
    return EXAMPLES[name](device, device.compile_kernel(Path(__file__).parent / name / f"{name}.c"))


if __name__ == "__main__":
    with penrose.open() as opened:
        for example in sys.argv[1:] or EXAMPLES:
            result, exact = run(opened, example)
            error = abs(result - exact).max() / abs(exact).max()
            print(f"{example}: the largest error is {error:.0e} of the largest value")
