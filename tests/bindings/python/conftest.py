import os
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[3] / "bindings" / "python"))
os.environ.setdefault("PENROSE_BUILD", "build")

import penrose  # noqa: E402


@pytest.fixture(scope="module")
def device():
    with penrose.open("emu:p100") as opened:
        yield opened
