"""Penrose installed in each of its three ways, outside the checkout."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("PENROSE_BUILD", "build")).resolve()
LEAKS = ("PENROSE_BUILD", "PYTHONPATH", "LD_LIBRARY_PATH")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in LEAKS} | {"PENROSE_DEVICE": "emu"}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800, **{"env": ENVIRONMENT, **options})
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@dataclass
class Installed:
    commands: Path  # the folder that a user has on PATH
    package: Path | None = None

    def shell(self, script, folder):
        path = f"{self.commands}:{ENVIRONMENT['PATH']}"
        return run("bash", "-euo", "pipefail", "-c", script, cwd=folder, env=ENVIRONMENT | {"PATH": path})

    @property
    def prefix(self):
        return Path(run(self.commands / "penrose", "--prefix").strip())


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    """Installed in one place and then moved."""
    folder = tmp_path_factory.mktemp("tree")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return Installed((folder / "first").rename(folder / "moved") / "bin")


@pytest.fixture(scope="session")
def deb(tmp_path_factory):
    """Unpacked, so that the machine's own packages stay as they are."""
    folder = tmp_path_factory.mktemp("deb")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    (package,) = folder.glob("*.deb")
    run("dpkg-deb", "--extract", package, folder / "root")
    return Installed(folder / "root/usr/bin", package)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Of the last commit, by way of a git URL. This second build also shows that clang has no warnings."""
    folder = tmp_path_factory.mktemp("wheel")
    with_clang = ENVIRONMENT | {"CC": "clang", "CMAKE_ARGS": "-DPENROSE_WERROR=ON"}
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, f"git+{ROOT.as_uri()}", env=with_clang)
    (package,) = folder.glob("*.whl")
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", package)
    return Installed(folder / "venv/bin", package)


@pytest.fixture(params=["tree", "deb", "wheel"])
def installed(request):
    return request.getfixturevalue(request.param)
