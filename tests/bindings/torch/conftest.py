import importlib.util
import os
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[3] / "bindings" / "python"))
os.environ.setdefault("PENROSE_BUILD", "build")


@pytest.fixture(autouse=True)
def fresh_compiler():
    if importlib.util.find_spec("torch"):
        import torch

        torch.compiler.reset()
        torch.manual_seed(0)
