"""The libraries export what the public headers declare, and nothing else."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIBRARIES = ROOT / os.environ.get("PENROSE_BUILD", "build") / "lib"


def exports(name):
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", LIBRARIES / f"lib{name}.so"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def declared(in_model):
    texts = (path.read_text() for path in (ROOT / "include/penrose").rglob("*.h"))
    chosen = "".join(text for text in texts if ("libpenrose_model" in text) == in_model)
    return set(re.findall(r"^PEN_API [^(]*?(\w+)\(", chosen, re.MULTILINE))


def test_libpenrose():
    assert exports("penrose") == declared(in_model=False)


def test_libpenrose_model():
    assert exports("penrose_model") == declared(in_model=True) | {"pen_version"}  # from its copy of src/base


def test_libpenrose_sim():
    assert {name.split("_")[0] for name in exports("penrose_sim")} == {"libttsim"}
