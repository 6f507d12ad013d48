"""Runs Python against libpenrose_sim.so, in a child, since a finding ends the process."""

import os
import subprocess
import sys
from pathlib import Path

LIBRARY = Path(os.environ.get("PENROSE_BUILD", "build")).resolve() / "lib" / "libpenrose_sim.so"


def run_python(*arguments, **settings):
    command = [sys.executable, "-B", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=600)
