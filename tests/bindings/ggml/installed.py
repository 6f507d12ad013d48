"""Where the plug-in is, and the llama.cpp that it was built for."""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("PENROSE_BUILD", ROOT / "build")).resolve()
PLUGIN = BUILD / "lib/libggml-penrose.so"
FOUND = PLUGIN.exists() and re.search(r"^PENROSE_GGML:\w+=(.+)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
TOOLS = Path(FOUND[1]) / "bin" if FOUND else None
NEEDED = pytest.mark.skipif(not (TOOLS and TOOLS.is_dir()), reason="PENROSE_GGML names no installed llama.cpp")
