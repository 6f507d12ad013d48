"""The kernels of examples/kernels.py, and their profile by lines."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "examples/kernels.py"


@pytest.mark.parametrize(
    ("name", "bound"), [("select", 2e-7), ("cumsum", 6e-7), ("stencil", 3e-7), ("sort", 0), ("fft", 6e-7)]
)
def test_an_example_is_right(witnessed, name, bound):
    found, exact = witnessed(lambda device: runpy.run_path(str(SCRIPT))["run"](device, name))
    assert abs(found - exact).max() <= bound * abs(exact).max()


def test_a_profile_shows_each_cores_time_by_line():
    command = [Path(os.environ["PENROSE_BUILD"], "bin/penrose"), "profile", "program", "--json", "--lines"]
    settings = os.environ | {"PYTHONPATH": str(ROOT / "bindings/python"), "PENROSE_DEVICE": "emu"}
    done = subprocess.run(
        [*command, "--kernel", "cumsum", sys.executable, SCRIPT, "cumsum"], env=settings, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    costliest = {row["core"]: row for row in reversed(json.loads(done.stdout))}
    assert costliest["math"]["line"].endswith("cumsum.c:15, in pen_scan_rows") and costliest["math"]["time_pct"] > 50
    assert costliest["writer"]["stalled_pct"] > 50 and len(costliest) == 5
