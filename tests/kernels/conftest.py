import hashlib
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "bindings" / "python"))
os.environ.setdefault("PENROSE_BUILD", "build")

import penrose  # noqa: E402

DIGESTS = Path(__file__).with_name("digests.json")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def device():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PENROSE_CHECK", raising=False)
        opened = penrose.open("emu:p100")
    with opened:
        yield opened


@pytest.fixture(scope="session")
def others():
    """A board whose cores and NoC keep other speeds, and ttsim if it is there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PENROSE_SEED", "1")
        seeded = penrose.open("emu:p150")
    library = os.environ.get("TTSIM_LIB")
    return seeded, library and penrose.open(f"ttsim:{library}")


@pytest.fixture
def witnessed(request, device, others):
    """Gives run(device), a list of arrays, once their bytes are those of ttsim and the same under a seed."""

    def digest(arrays):
        return hashlib.sha256(b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)).hexdigest()[:32]

    def check(run):
        (seeded, ttsim), name, recorded = others, request.node.name, json.loads(DIGESTS.read_text())
        found = run(device)
        assert digest(run(seeded)) == digest(found)
        if ttsim:
            recorded[name] = digest(run(ttsim))
            if os.environ.get("PENROSE_RECORD"):
                DIGESTS.write_text(json.dumps(recorded, indent=2, sort_keys=True) + "\n")
        assert digest(found) == recorded[name]
        return found

    return check
