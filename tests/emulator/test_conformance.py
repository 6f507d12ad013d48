"""Device programs with the results that ttsim gave, from $PENROSE_SHARED."""

import os
from pathlib import Path

import pytest
from sim_library import LIBRARY, run_python

pytestmark = pytest.mark.skipif("PENROSE_SHARED" not in os.environ, reason="PENROSE_SHARED is not set")
FOLDER = Path(os.environ.get("PENROSE_SHARED", "")) / "conformance"


@pytest.mark.parametrize(("threads", "translate"), [("1", "1"), ("2", "1"), ("2", "0")])
def test_every_case_gives_ttsims_bytes(threads, translate):
    cases = list((FOLDER / "cases").rglob("*.case"))
    settings = {"PENROSE_THREADS": threads, "PENROSE_TRANSLATE": translate}
    result = run_python(FOLDER / "replay.py", LIBRARY, *cases, **settings)
    failures = [line for line in result.stdout.splitlines() if not line.startswith("ok")]
    assert failures == [f"{len(cases)} passed, 0 failed"], result.stderr


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("bad_address_coordinate", "bad_address"),
        ("bad_address_l1_overrun", "bad_address"),
        ("misaligned_dram_read", "misaligned"),
    ],
)
def test_faults_are_found_without_the_checker(name, kind):
    play = "import sys, replay; replay.play(replay.Chip(sys.argv[1]), replay.load(replay.Path(sys.argv[2]))['steps'])"
    result = run_python("-c", play, LIBRARY, FOLDER / "hazards" / f"{name}.case", PYTHONPATH=str(FOLDER))
    assert result.returncode == 1
    assert result.stderr.startswith(f"penrose: {kind}: core (")
