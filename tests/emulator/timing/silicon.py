"""Repeats published measurements of Blackhole cards on the cycle model, and tabulates and plots the errors.

python tests/emulator/timing/silicon.py sweeps.csv [--plot docs/timing.svg] [--rows] [--only REGEX]
"""

import argparse
import csv
import math
import os
import random
import re
import statistics
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

BUILD = Path(os.environ.get("PENROSE_BUILD", "build")).resolve()
DEVICE = "emu:p150-140,timing"  # the card's harvested columns were not recorded
TO_TILES, TO_RECTANGLE, TO_ONE_BANK, TO_OWN_BANK, TO_EACH_BANK = range(5)
BANK_PATTERNS = {"0": TO_ONE_BANK, "core_index_mod_banks": TO_OWN_BANK, "round_robin": TO_EACH_BANK}
LONGEST_SECONDS = 36000  # for all the rows of a group, on a slow host
TURNS, UNROLL, EMPTY_TURN = 1000, 16, 3

# The cycles that the vendor's software takes for a request, from the runs of 256 small ones in figures.csv.
L1_LOOPS = {("write", "0"): 23, ("write", "1"): 20, ("read", "0"): 35, ("read", "1"): 34}
ONE_BANK_LOOPS = {"read": 22, "write": 26}
EACH_BANK_LOOPS = {"read": 35, "write": 39}

# Rows that give cycles for one operation: the loop, its operations in a turn, and the cycles of the loop itself.
PER_OPERATION = {
    "riscv-021": ("divu_by_one 1000 1 bf16", 1, EMPTY_TURN),
    "riscv-022": ("divu_largest 1000 1 bf16", 1, EMPTY_TURN),
    "riscv-023": ("load_l1_dep 1000 1 bf16", 1, 0),
    "riscv-024": ("csr_read 1000 1 bf16", 1, EMPTY_TURN),
    "tensix-001": ("matmul 250 1 bfp4", UNROLL, 0),
    "tensix-002": ("matmul 250 2 bfp4", UNROLL, 0),
    "tensix-003": ("matmul 250 3 bfp4", UNROLL, 0),
    "tensix-004": ("matmul 250 4 bfp4", UNROLL, 0),
    "tensix-012": ("pack 25 1 bf16", UNROLL, 0),
    "tensix-013": ("mad_dep 1000 1 bf16", UNROLL, 0),
    "tensix-014": ("mad_ind 1000 1 bf16", UNROLL, 0),
    "tensix-015": ("mad_ind 1000 1 bf16", UNROLL, 0),
    "tensix-016": ("swap 1000 1 bf16", UNROLL, 0),
    "tensix-017": ("push_nop 1000 1 bf16", UNROLL, 2),
    "tensix-020": ("tile_identity 100 1 bf16", 1, 0),
    "tensix-021": ("tile_lookup 100 1 bf16", 1, 0),
    "tensix-022": ("tile_rotated 100 1 bf16", 1, 0),
}

OWN_BANK, BANK_0, ALL_BANKS, BESIDE_BANK = range(4)
NOTHING, READ, WRITE = range(3)
BANK_GB_PER_S = 64


class Stream(NamedTuple):
    """What the `stream` probe takes."""

    placement: int
    cores: int
    noc0: int
    noc1: int
    size: int
    requests: int
    block: int = 1
    depth: int = 1

    @property
    def command(self) -> str:
        return " ".join(str(word) for word in ["stream", *self])

    @property
    def total_bytes(self) -> int:
        return self.cores * (bool(self.noc0) + bool(self.noc1)) * self.size * self.requests


# Rows that give a rate. Their sources leave out the blocks of 8 tiles, and the cores of all but the first three.
STREAMS = {
    "dram-037": Stream(OWN_BANK, 8, READ, NOTHING, 2048, 256, block=8),
    "dram-038": Stream(OWN_BANK, 8, READ, NOTHING, 16384, 128, depth=2),
    "dram-039": Stream(BESIDE_BANK, 8, READ, NOTHING, 16384, 512, depth=2),
    "dram-040": Stream(BANK_0, 4, READ, NOTHING, 64, 1024, depth=32),
    "dram-041": Stream(BANK_0, 4, READ, NOTHING, 576, 1024, depth=32),
    "dram-042": Stream(BANK_0, 4, READ, NOTHING, 1088, 1024, depth=32),
    "dram-043": Stream(BANK_0, 4, READ, NOTHING, 2048, 1024, depth=32),
    "dram-044": Stream(BANK_0, 4, READ, READ, 576, 1024, depth=32),
    "dram-045": Stream(ALL_BANKS, 64, READ, NOTHING, 576, 256, block=8),
    "dram-046": Stream(ALL_BANKS, 64, READ, NOTHING, 2048, 256, block=8),
}

# The only published rates of reads and writes together: ttnn.neg on BFP8 and on BFP4, in GB/s (tt-metal issue 55898).
MIXED_STREAMS = {
    "dram-neg-bfp8": (Stream(ALL_BANKS, 110, READ, WRITE, 1088, 128), 411),
    "dram-neg-bfp4": (Stream(ALL_BANKS, 110, READ, WRITE, 576, 128), 289),
}

# The vendor's benchmark halves the depth of a block where L1 is short: format, and a core's rows, depth and columns.
HALF_BLOCKS = {("bf16", 8, 12, 12), ("bfp8", 12, 12, 16), ("bfp4", 16, 16, 16)}
TILE, GRID_ROWS, DEST_TILES, MHZ = 32, 10, 8, 1350


class Cycles(NamedTuple):
    median: float  # of the cores
    span: float  # from the first core's start to the last one's end
    whole: float  # from the program's submission to its end, for each repeat


@dataclass
class Probe:
    name: str
    group: str
    command: str  # for timing_replay
    measured: float
    flits: int = 0  # what running it costs
    compared: str = "median"  # which of the Cycles
    scale: float = 1
    offset: float = 0
    modelled: float = math.nan

    @property
    def error(self) -> float:
        return self.modelled / self.measured - 1


def rectangle(text: str) -> list[int]:
    corners = [[int(n) for n in corner.split(",")] for corner in text.split("-")]
    (x0, y0), (x1, y1) = corners[0], corners[-1]
    return [x0, y0, x1 - x0 + 1, y1 - y0 + 1]


def traffic_probe(name: str, measured: float, p: dict[str, str]) -> Probe:
    senders = rectangle(p.get("initiator") or p.get("initiators") or p["cores"])
    targets = rectangle(p.get("target") or p.get("targets") or p.get("rect") or "0,0")
    loop = L1_LOOPS[p["op"], p.get("stateful", "0")]
    if "bank" in p:
        group, pattern = "DRAM", BANK_PATTERNS[p["bank"]]
        loop = (EACH_BANK_LOOPS if pattern == TO_EACH_BANK else ONE_BANK_LOOPS)[p["op"]]
    elif "rect" in p:
        group, pattern = "multicast", TO_RECTANGLE
    else:
        group, pattern = "all-to-all" if "initiators" in p else "unicast", TO_TILES
    options = [p["noc"], int(p["op"] == "read"), p.get("linked", 0), p.get("loopback", 0), p["bytes"], p["n"], loop]
    packets = int(p["n"]) * senders[2] * senders[3] * (targets[2] * targets[3] if pattern == TO_TILES else 1)
    command = " ".join(str(word) for word in ["traffic", *senders, *targets, pattern, *options])
    flits = packets * (int(p["bytes"]) // 64 + 34)
    return Probe(name, group, command, measured, flits, "span" if group == "DRAM" else "median")


def product_probes(name: str, p: dict[str, str]) -> list[Probe]:
    """By the math thread's cycles, which leave out dispatch and any throttling, and by the host's time."""
    grid_columns, tile_format, in_dram = (
        int(p["grid"].split("x")[0]),
        p["format"].removesuffix("_b"),
        p["in0"] == "dram",
    )
    rows = int(p["M"]) // TILE // GRID_ROWS
    depth, columns = (int(p[side]) // TILE // grid_columns for side in "KN")
    if in_dram and rows >= 16:  # the vendor goes over these in several parts
        return []
    parts = 2 if (tile_format, rows, depth, columns) in HALF_BLOCKS else 1
    strip = max(width for width in range(1, DEST_TILES + 1) if columns % width == 0)
    passes = ["LoFi", "HiFi2", "HiFi3", "HiFi4"].index(p["fidelity"]) + 1
    products = rows * columns * depth * grid_columns  # of tiles, on each core
    repeats = 1 if products > 1000 else 8  # the vendor replays a trace, which hides the time to submit a short one
    shape = [grid_columns, rows, columns, strip, depth // parts, grid_columns * parts]
    command = " ".join(str(word) for word in ["product", repeats, *shape, int(in_dram), passes, tile_format])
    ideal = products * 16 * passes
    cost = repeats * ideal * grid_columns * GRID_ROWS
    return [
        Probe(name, "matmul, math thread", command, ideal / float(p["math_thread_util_pct"]) * 100, cost),
        Probe(name, "matmul, whole", command, float(p["time_ns"]) * MHZ / 1000, cost, "whole"),
    ]


def stream_probe(name: str, stream: Stream, value: float, unit: str) -> Probe:
    """The published rate is turned into the cycles that the stream would take."""
    if unit == "cycles/request":
        cycles = value * stream.total_bytes / stream.size
    else:
        gb_per_s = value / 100 * BANK_GB_PER_S if unit == "percent" else value
        cycles = stream.total_bytes / gb_per_s * MHZ / 1000
    return Probe(name, "DRAM streams", stream.command, cycles, stream.total_bytes // 64, "span")


def probes_of(row: dict[str, str]) -> list[Probe]:
    """None for a row that cannot be rebuilt from what was published."""
    name, measured = row["id"], float(row["value"])
    p = dict(pair.split("=", 1) for pair in row["parameters"].split(";"))
    group = "RISC-V" if name.startswith("riscv") else "Tensix"
    if name in PER_OPERATION:
        command, operations, overhead = PER_OPERATION[name]
        turns = int(command.split()[1])
        return [Probe(name, group, command, measured, scale=1 / (turns * operations), offset=overhead / operations)]
    if name in STREAMS:
        return [stream_probe(name, STREAMS[name], measured, row["unit"])]
    if "math_thread_util_pct" in p:
        return product_probes(name, p)
    if "test" in p:
        return [Probe(name, group, f"{p['test']} {p['iters']} 1 bf16", measured)]
    return [traffic_probe(name, measured, p)] if {"risc", "noc", "n"} <= p.keys() else []


def read_probes(path: Path) -> list[Probe]:
    with path.open(newline="") as file:
        probes = [probe for row in csv.DictReader(file) for probe in probes_of(row)]
    if any(probe.name in STREAMS for probe in probes):
        probes += [stream_probe(name, *row, "GB/s") for name, row in MIXED_STREAMS.items()]
    return probes


def replay(commands: Iterable[str], device: str = DEVICE) -> list[Cycles]:
    script = "".join(command + "\n" for command in commands)
    program = [str(BUILD / "tests" / "bin" / "timing_replay"), device]
    environment = os.environ | {"PENROSE_TIMEOUT": str(LONGEST_SECONDS)}
    output = subprocess.run(
        program, input=script, env=environment, stdout=subprocess.PIPE, text=True, check=True, timeout=LONGEST_SECONDS
    ).stdout
    return [Cycles(*map(float, line.split())) for line in output.splitlines()]


def by_group(probes: Iterable[Probe]) -> dict[str, list[Probe]]:
    groups: dict[str, list[Probe]] = {}
    for probe in probes:
        groups.setdefault(probe.group, []).append(probe)
    return groups


def run(probes: list[Probe]) -> dict[str, list[Probe]]:
    """Each group gets a new chip: a product of what other probes left in L1 would take the emulator's slow path."""
    groups = by_group(probes)
    results: dict[str, Cycles] = {}
    for group in groups.values():
        commands = [probe.command for probe in group if probe.command not in results]
        results.update(zip(commands, replay(commands), strict=True))
        for probe in group:
            probe.modelled = getattr(results[probe.command], probe.compared) * probe.scale - probe.offset
    return groups


def sample(probes: list[Probe], per_group: int, max_flits: float) -> list[Probe]:
    groups = by_group(probe for probe in probes if probe.flits <= max_flits)
    return [p for group in groups.values() for p in random.Random(1).sample(group, min(per_group, len(group)))]


def summarize(probes: list[Probe]) -> tuple[float, float, float]:
    """The median, the 90th percentile and the largest of the errors' sizes."""
    sizes = sorted(abs(probe.error) for probe in probes)
    return statistics.median(sizes), sizes[math.ceil(0.9 * len(sizes)) - 1], sizes[-1]


def plot_panel(name: str, probes: list[Probe], left: int) -> str:
    side, low, high = 220, 2, 8  # powers of ten

    def place(cycles: float) -> float:
        return round((math.log10(cycles) - low) / (high - low) * side, 1)

    median, ninetieth, _ = summarize(probes)
    parts = [f'<text x="110" y="-24" font-weight="bold">{name}, {len(probes)} rows</text>']
    parts.append(f'<text x="110" y="-8">median error {median:.1%}, 90th percentile {ninetieth:.1%}</text>')
    for power in range(low, high + 1):
        at = place(10**power)
        label = f'10<tspan dy="-4" font-size="8">{power}</tspan>'
        parts.append(f'<path d="M{at} 0V{side}M0 {at}H{side}" stroke="#ddd"/>')
        parts.append(f'<text x="{at}" y="{side + 15}">{label}</text><text x="-13" y="{side - at + 4}">{label}</text>')
    dots = "".join(sorted({f"M{place(p.measured)} {side - place(p.modelled):.1f}h0" for p in probes}))
    parts.append(f'<path d="M0 {side}L{side} 0" stroke="#888"/>')
    parts.append(f'<path d="{dots}" stroke="#1f5fa8" stroke-width="3" stroke-linecap="round"/>')
    parts.append(f'<text x="110" y="{side + 32}">measured cycles</text>')
    return f'<g transform="translate({left} 46)">' + "\n".join(parts) + "</g>"


def plot(groups: dict[str, list[Probe]]) -> str:
    panels = "\n".join(plot_panel(name, probes, 52 + 270 * i) for i, (name, probes) in enumerate(groups.items()))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{20 + 270 * len(groups)}" height="310" font-size="11" '
        'font-family="sans-serif" text-anchor="middle">\n<rect width="100%" height="100%" fill="white"/>\n'
        f'<text transform="translate(16 156) rotate(-90)">modelled cycles</text>\n{panels}\n</svg>\n'
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--per-group", type=int, default=10000, help="run a seeded sample of each group")
    parser.add_argument("--max-flits", type=float, default=math.inf, help="leave out the rows that move more")
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    parser.add_argument("--rows", action="store_true", help="print every row")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    everything = [probe for probe in read_probes(options.table) if re.search(options.only, probe.name)]
    groups = run(sample(everything, options.per_group, options.max_flits))
    for probe in everything if options.rows else []:
        if not math.isnan(probe.modelled):
            cycles = f"{probe.compared:6} {probe.measured:10g} {probe.modelled:10g}"
            print(f"{probe.name:18} {probe.command:48} {cycles} {probe.error:+7.1%}")
    for name, probes in groups.items():
        errors = " | ".join(f"{error:.1%}" for error in summarize(probes))
        print(f"| {name} | {len(probes)} of {sum(p.group == name for p in everything)} | {errors} |")
    if options.plot:
        options.plot.write_text(plot(groups))


if __name__ == "__main__":
    main()
