"""Runs clang-tidy once on each C file in git: host files as the build compiles them, and device files for RISC-V."""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEVICE_FLAGS = [*(ROOT / "device/lib/compile_flags.txt").read_text().split(), "-DPEN_RISC=3", f"-I{ROOT}"]


def host_flags():
    """A vector file is built once for each instruction set; any one of them will do."""
    flags = {}
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags.setdefault(entry["file"], [w for w in words if re.match(r"-(I|D|std|m(?!tune))", w)])
    return flags


def main():
    host = host_flags()
    names = subprocess.run(["git", "ls-files", "*.c"], cwd=ROOT, capture_output=True, text=True, check=True).stdout

    def check(name):
        path = ROOT / name
        flags = host.get(str(path))
        if flags is None and (name.startswith("device/") or "device/lib/" in path.read_text()):
            is_users = name.startswith(("examples/", "tests/kernels/"))  # built by `penrose cc`
            flags = DEVICE_FLAGS + ["-DPEN_ALL_FORMATS=1", "-Wno-missing-field-initializers"] * is_users
        elif flags is None and name.startswith("examples/"):
            flags = [f"-I{ROOT}", f"-I{ROOT}/include"]
        if flags is None:
            return f"{name}: not checked, since this build leaves it out\n", 0
        done = subprocess.run(["clang-tidy-14", "--quiet", path, "--", *flags], capture_output=True, text=True)
        return done.stdout, done.returncode

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(check, names.split()))
    print("".join(text for text, _ in results), end="")
    return any(code for _, code in results)


if __name__ == "__main__":
    sys.exit(main())
