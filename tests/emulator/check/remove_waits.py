#!/usr/bin/env python3
"""Removes each barrier, fence and wait from the matmul kernel in turn, and runs the matmul's tests under the checker.

Each removal must be reported, or have its reason in not_needed.txt. The build must have PROGRAMS.
"""

import argparse
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("PENROSE_BUILD", "build")
PROGRAMS = ["check_matmul_chains", "check_matmul_tests"]
CORES = 5

UNITS = r"PEN_WAIT_(?:UNPACKER[01]|PACKER|MATRIX|SFPU)"
ARGUMENTS = r"(?:[^()]|\((?:[^()]|\([^()]*\))*\))*"
WAITS = r"pen_(?:fence|publish|stall|load_now|a?wait_\w+|\w+_sync|tensix_wait|matrix_begin|sfpu_begin)"
# The expression that waits, and what takes its place.
RULES = [
    (rf"^ +(?P<site>{WAITS}\((?P<arguments>{ARGUMENTS})\));", lambda m: f"(void)({m['arguments'] or 0})"),
    (rf"(?<!define )(?P<site>PEN_WAIT_UNTIL\({ARGUMENTS}\)|PEN_PUSH\(\w*NOP\))", lambda m: "true"),
    (rf"(?:while \(|for \([^;]*; )(?P<site>{ARGUMENTS}?);?\) \{{\s*\}}", lambda m: "0"),
    (rf"(?<!pen_tile )(?P<site>pen_cb_(?:wait|reserve)\((?P<cb>{ARGUMENTS})\))", lambda m: f"pen_cb_page({m['cb']})"),
    (r"(?<!pen_tile )(?P<site>pen_cb_peek)\(", lambda m: "pen_cb_page_ahead"),
    (rf"pen_(?!stall)\w+\([^;{{]*?, (?P<site>{UNITS}(?: \| {UNITS})*)\);", lambda m: "PEN_WAIT_MOVER"),
]


@dataclass
class Site:
    path: Path
    start: int
    end: int
    replacement: str
    line: int
    name: str  # its function and its text, which outlast most edits


def find_in(path):
    text = (ROOT / path).read_text()
    for pattern, replace in RULES:
        for match in re.finditer(pattern, text, re.MULTILINE):
            start, end = match.span("site")
            function = re.findall(r"^(?:#define |PEN_\w+ .*?\b)(?!_)(\w+)\(", text[:start], re.MULTILINE)[-1]
            name = f"{function}: {' '.join(match['site'].split())}"
            yield Site(path, start, end, replace(match), text.count("\n", 0, start) + 1, name)


def build(folder, edits):
    """Builds the kernel as cmake/device.cmake does, with (start, end, text) edits to each path."""
    shutil.copytree(ROOT / "device", folder / "device", dirs_exist_ok=True)
    for path, changes in edits.items():
        text = (ROOT / path).read_text()
        for start, end, new in sorted(changes, reverse=True):
            text = text[:start] + new + text[end:]
        (folder / path).write_text(text)
    clang = ["clang", "@device/lib/compile_flags.txt", "-w", "-I.", f"-I{ROOT}", "-c"]
    commands = [
        [*clang, f"-DPEN_RISC={core}", "device/kernels/matmul/matmul.c", "-o", f"{core}.o"] for core in range(CORES)
    ]
    objects = [f"{core}.o" for core in range(CORES)]
    commands += [
        [*clang, "device/lib/builtins.c"],
        ["ld.lld", "@device/lib/link_flags.txt", "-T", "device/lib/kernel.ld", *objects, "builtins.o", "-o", "k.elf"],
    ]
    for command in commands:
        subprocess.run(command, cwd=folder, check=True)
    return folder / "k.elf"


def find_sites(folder):
    """Those that the kernel has code for: each candidate is made to leave a symbol."""
    paths = [*ROOT.glob("device/lib/*.h"), *ROOT.glob("device/kernels/*/*.h"), ROOT / "device/kernels/matmul/matmul.c"]
    sites = [site for path in sorted(paths) for site in find_in(path.relative_to(ROOT))]
    edits = {}
    for index, site in enumerate(sites):
        mark = f'(({{ __asm__ volatile(".weak site_{index}_\\n.set site_{index}_, 1"); }}), '
        edits.setdefault(site.path, []).extend([(site.start, site.start, mark), (site.end, site.end, ")")])
    kernel = build(folder, edits).read_bytes()
    return sorted((s for i, s in enumerate(sites) if b"site_%d_" % i in kernel), key=lambda s: (s.path, s.start))


def try_kernel(kernel, seeds):
    """The first finding; else the first wrong result; else nothing."""
    wrong = ""
    for seed, program in itertools.product(seeds, PROGRAMS):
        settings = {"PENROSE_MATMUL_ELF": str(kernel), "PENROSE_CHECK": "1", "PENROSE_SEED": seed, "TTSIM_LIB": ""}
        output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(BUILD / "tests/bin" / program, cwd=ROOT, env=os.environ | settings, **output) as tests:
            for line in tests.stderr:
                if finding := re.search(r"\b(race|deadlock|undefined): .*", line):
                    tests.kill()
                    return f"reported{f' under seed {seed}' if seed else ''}: {finding[0]}"
        wrong = wrong or ("MISSED: the tests fail with no finding" if tests.returncode else "")
    return wrong


def read_reasons():
    """Lines that name sites, and then an indented reason."""
    text = (Path(__file__).parent / "not_needed.txt").read_text()
    entries = re.findall(r"^((?:\w.*\n)+)((?: .*\n)+)", text, re.MULTILINE)
    return {name: " ".join(reason.split()) for names, reason in entries for name in names.splitlines()}


def judge(folder, site, reasons, seeds):
    verdict = try_kernel(build(folder, {site.path: [(site.start, site.end, site.replacement)]}), seeds)
    return verdict or (f"not needed: {reasons[site.name]}" if site.name in reasons else "MISSED, or not needed")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="try only the sites whose names match it")
    parser.add_argument("--seeds", type=int, default=2, help="to try as well where the plain check finds nothing")
    options = parser.parse_args()
    seeds = ["", *(str(seed + 1) for seed in range(options.seeds))]
    reasons, verdicts = read_reasons(), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if verdict := try_kernel(build(folder, {}), seeds):
            sys.exit(f"with nothing removed: {verdict}")
        for site in find_sites(folder):
            if re.search(options.pattern, site.name):
                verdicts.append(judge(folder, site, reasons, seeds))
                print(f"{site.path}:{site.line}: {site.name}\n  {verdicts[-1]}", flush=True)
    counts = {kind: sum(v.startswith(kind) for v in verdicts) for kind in ("reported", "not needed", "MISSED")}
    print(", ".join(f"{count} {kind.lower()}" for kind, count in counts.items()))
    return 1 if counts["MISSED"] or not verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
