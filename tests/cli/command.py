"""Running the `penrose` command."""

import os
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
PENROSE = Path(os.environ.get("PENROSE_BUILD", ROOT / "build")).resolve() / "bin/penrose"
# The tests choose their device themselves, whatever the machine has.
ENVIRONMENT = os.environ | {"PENROSE_DEVICE": "emu", "HF_HUB_OFFLINE": "1"}
PROSE = (ROOT / "LICENSE").read_bytes()


def penrose(*arguments, text=b"", env=None):
    command = [PENROSE, *map(str, arguments)]
    return subprocess.run(command, input=text, capture_output=True, env=ENVIRONMENT | (env or {}), timeout=600)


def succeed(*arguments, **options):
    done = penrose(*arguments, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done


def refusal(*arguments, **options):
    """The one line with which the command fails."""
    done = penrose(*arguments, **options)
    lines = done.stderr.decode().splitlines()
    assert (done.returncode, done.stdout, len(lines)) == (1, b"", 1), done.stderr.decode()
    assert lines[0].startswith("penrose: ")
    return lines[0]


def read_logits(path, config):
    return np.fromfile(path, "<f4").reshape(-1, config["vocab_size"])
