"""Repeats published measurements of Blackhole cards on the cycle model, and tabulates and plots the errors.

python tests/timing/silicon.py sweeps.csv [--plot docs/timing.svg] [--rows]
"""

import argparse
import csv
import math
import os
import random
import statistics
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(os.environ.get("PENROSE_BUILD", "build"))
DEVICE = "emu:p150-140,timing"  # the card's harvested columns were not recorded
TO_TILES, TO_RECTANGLE, TO_ONE_BANK, TO_OWN_BANK, TO_EACH_BANK = range(5)
BANK_PATTERNS = {"0": TO_ONE_BANK, "core_index_mod_banks": TO_OWN_BANK, "round_robin": TO_EACH_BANK}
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
    "tensix-001": ("matmul 25 1 bfp4", UNROLL, 0),
    "tensix-002": ("matmul 25 2 bfp4", UNROLL, 0),
    "tensix-003": ("matmul 25 3 bfp4", UNROLL, 0),
    "tensix-004": ("matmul 25 4 bfp4", UNROLL, 0),
    "tensix-012": ("pack 25 1 bf16", UNROLL, 0),
    "tensix-013": ("mad_dep 1000 1 bf16", UNROLL, 0),
    "tensix-014": ("mad_ind 1000 1 bf16", UNROLL, 0),
    "tensix-015": ("mad_ind 1000 1 bf16", UNROLL, 0),
    "tensix-016": ("swap 1000 1 bf16", UNROLL, 0),
    "tensix-017": ("push_nop 1000 1 bf16", UNROLL, 2),
}


@dataclass
class Probe:
    name: str
    group: str
    command: str  # for timing_replay
    measured: float
    flits: int = 0  # what running it costs
    whole_span: bool = False  # from the first core's start to the last one's end, and not the median core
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
    return Probe(name, group, command, measured, packets * (int(p["bytes"]) // 64 + 34), whole_span=group == "DRAM")


def product_probe(name: str, p: dict[str, str]) -> Probe | None:
    """Against the math thread's cycles, which leave out the host and any throttling."""
    side = int(p["M"]) // (10 * 32)
    if (p.get("grid"), p.get("in0"), p["K"], p["N"]) != (
        "11x10",
        "l1_sharded",
        str(side * 11 * 32),
        p["K"],
    ) or side > 8:
        return None
    passes = ["LoFi", "HiFi2", "HiFi3", "HiFi4"].index(p["fidelity"]) + 1
    ideal = 11 * side**3 * 16 * passes
    command = f"product {side} {passes} {p['format'].removesuffix('_b')}"
    return Probe(name, "matmul", command, ideal / float(p["math_thread_util_pct"]) * 100, flits=ideal * 110)


def probe_of(row: dict[str, str]) -> Probe | None:
    """None for a row that cannot be rebuilt from what was published."""
    name, measured = row["id"], float(row["value"])
    p = dict(pair.split("=", 1) for pair in row["parameters"].split(";"))
    group = "RISC-V" if name.startswith("riscv") else "Tensix"
    if name in PER_OPERATION:
        command, operations, overhead = PER_OPERATION[name]
        turns = int(command.split()[1])
        return Probe(name, group, command, measured, scale=1 / (turns * operations), offset=overhead / operations)
    if "math_thread_util_pct" in p:
        return product_probe(name, p)
    if "test" in p:
        return Probe(name, group, f"{p['test']} {p['iters']} 1 bf16", measured)
    return traffic_probe(name, measured, p) if {"risc", "noc", "n"} <= p.keys() else None


def read_probes(path: Path) -> list[Probe]:
    with path.open(newline="") as file:
        return [probe for row in csv.DictReader(file) if (probe := probe_of(row))]


def replay(commands: Iterable[str], device: str = DEVICE) -> list[tuple[float, float]]:
    """The median core's cycles, and the whole span, of each command."""
    script = "".join(command + "\n" for command in commands)
    program = [str(BUILD / "tests" / "bin" / "timing_replay"), device]
    output = subprocess.run(program, input=script, stdout=subprocess.PIPE, text=True, check=True, timeout=3600).stdout
    return [(float(median), float(span)) for median, span in map(str.split, output.splitlines())]


def by_group(probes: Iterable[Probe]) -> dict[str, list[Probe]]:
    groups: dict[str, list[Probe]] = {}
    for probe in probes:
        groups.setdefault(probe.group, []).append(probe)
    return groups


def run(probes: list[Probe]) -> dict[str, list[Probe]]:
    """Each group gets a new chip: a product of what other probes left in L1 would take the emulator's slow path."""
    groups = by_group(probes)
    for group in groups.values():
        for probe, (median, span) in zip(group, replay(probe.command for probe in group), strict=True):
            probe.modelled = (span if probe.whole_span else median) * probe.scale - probe.offset
    return groups


def sample(probes: list[Probe], per_group: int, max_flits: float) -> list[Probe]:
    groups = by_group(probe for probe in probes if probe.flits <= max_flits)
    return [p for group in groups.values() for p in random.Random(1).sample(group, min(per_group, len(group)))]


def summarize(probes: list[Probe]) -> tuple[float, float, float]:
    """The median, the 90th percentile and the largest of the errors' sizes."""
    sizes = sorted(abs(probe.error) for probe in probes)
    return statistics.median(sizes), sizes[math.ceil(0.9 * len(sizes)) - 1], sizes[-1]


def plot_panel(name: str, probes: list[Probe], left: int) -> str:
    side, low, high = 220, 2, 7  # powers of ten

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
    parser.add_argument("--rows", action="store_true", help="print every row")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    everything = read_probes(options.table)
    groups = run(sample(everything, options.per_group, options.max_flits))
    for probe in everything if options.rows else []:
        if not math.isnan(probe.modelled):
            print(f"{probe.name:18} {probe.command:52} {probe.measured:10g} {probe.modelled:10g} {probe.error:+7.1%}")
    for name, probes in groups.items():
        errors = " | ".join(f"{error:.1%}" for error in summarize(probes))
        print(f"| {name} | {len(probes)} of {sum(p.group == name for p in everything)} | {errors} |")
    if options.plot:
        options.plot.write_text(plot(groups))


if __name__ == "__main__":
    main()
