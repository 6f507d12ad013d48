"""Builds the examples, with changes, and runs them on the emulator."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = (ROOT / os.environ.get("PENROSE_BUILD", "build")).resolve()


def run(*command, **settings):
    environment = os.environ | {"PENROSE_DEVICE": "emu"} | settings
    return subprocess.run(
        command, env=environment, cwd=ROOT, text=True, timeout=120, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def build_host(example, folder):
    sanitizers = re.search(r"^PENROSE_SANITIZE:STRING=(.+)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
    if sanitizers:
        pytest.skip("the examples do not link a sanitized library")
    library = BUILD / "lib"
    flags = ["-Iinclude", "-I.", f"-L{library}", f"-Wl,-rpath,{library}", "-lpenrose"]
    result = run("cc", f"examples/{example}/main.c", *flags, "-o", folder / example)
    assert result.returncode == 0, result.stdout
    return folder / example


def build_kernel(example, folder, old="", new=""):
    text = (ROOT / "examples" / example / f"{example}.c").read_text()
    assert old in text
    source = folder / f"{example}.c"
    source.write_text(text.replace(old, new))
    kernel = source.with_suffix(".elf")
    result = run(BUILD / "bin/penrose", "cc", source, "-I", f"examples/{example}", "-o", kernel)
    assert result.returncode == 0, result.stdout
    return kernel
