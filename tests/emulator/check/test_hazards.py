"""The checker behind the libttsim ABI, on the programs in $PENROSE_SHARED."""

import os
import sys
from pathlib import Path

import pytest
from workbench import BUILD, run

pytestmark = pytest.mark.skipif("PENROSE_SHARED" not in os.environ, reason="PENROSE_SHARED is not set")
FOLDER = Path(os.environ.get("PENROSE_SHARED", "")).resolve() / "conformance"
LIBRARY = BUILD / "lib/libpenrose_sim.so"
PLAY = """
import sys, replay
case = replay.load(replay.Path(sys.argv[2]))
print(case["hazard"], flush=True)
replay.play(replay.Chip(sys.argv[1]), case["steps"])
"""


def test_each_hazard_gets_its_kind():
    hazards = sorted((FOLDER / "hazards").glob("*.case"))
    assert hazards
    for hazard in hazards:
        result = run(sys.executable, "-B", "-c", PLAY, LIBRARY, hazard, PYTHONPATH=str(FOLDER), PENROSE_CHECK="1")
        kind, finding = result.stdout.split("\n", 1)
        assert result.returncode == 1 and finding.startswith(f"penrose: {kind}: "), hazard.name
        assert "core (" in finding


@pytest.mark.parametrize("seed", ["", "1"])
def test_no_case_raises_an_alarm(seed):
    cases = FOLDER / "cases"
    result = run(sys.executable, "-B", FOLDER / "replay.py", LIBRARY, cases, PENROSE_CHECK="1", PENROSE_SEED=seed)
    assert result.returncode == 0, result.stdout
