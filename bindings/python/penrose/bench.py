"""Times tilize and untilize from Python, beside a copy of the same array: python -m penrose.bench [--json]."""

import argparse
import json
import time
from collections.abc import Callable

import numpy as np

from .formats import Array, tilize, untilize

SIDES = (256, 4096)
FORMATS = ("fp32", "bf16", "bfp8", "bfp4")
LINE_BYTES = 64


def best_time(action: Callable[[], object], budget: float) -> float:
    """The least time that `action` takes. It runs until `budget` seconds have passed, and at least once."""
    best, end = float("inf"), time.perf_counter() + budget
    while True:
        start = time.perf_counter()
        action()
        now = time.perf_counter()
        best = min(best, now - start)
        if now >= end:
            return best


def aligned(array: Array) -> Array:
    """A copy that starts a cache line. Some hosts' memcpy is ten times slower between arrays as NumPy places them."""
    room = np.empty(array.nbytes + LINE_BYTES, np.uint8)
    start = -room.ctypes.data % LINE_BYTES
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def measure(values: Array, format: str, budget: float) -> dict[str, str | float]:
    """Every call writes into an array that exists, so none pays for fresh pages."""
    values, other, tiles = aligned(values), aligned(values), aligned(tilize(values, format))
    copying = best_time(lambda: np.copyto(other, values), budget)
    there = best_time(lambda: tilize(values, format, out=tiles), budget)
    back = best_time(lambda: untilize(tiles, values.shape, format, out=other), budget)
    return {
        "shape": "x".join(map(str, values.shape)),
        "tiles": format,
        "memcpy_gb_per_s": values.nbytes / copying / 1e9,
        "tilize_us": there * 1e6,
        "tilize_percent": 100 * copying / there,
        "untilize_percent": 100 * copying / back,
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m penrose.bench", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each figure (default: %(default)s)")
    options = parser.parse_args(arguments)
    arrays = (np.random.default_rng(0).standard_normal((side, side), np.float32) for side in SIDES)
    rows = [measure(values, format, options.seconds) for values in arrays for format in FORMATS]
    if options.json:
        print(json.dumps(rows, indent=2))
        return
    print(*(f"{heading:>16}" for heading in rows[0]))
    for row in rows:
        print(*(f"{cell:>16.1f}" if isinstance(cell, float) else f"{cell:>16}" for cell in row.values()))


if __name__ == "__main__":
    main()
