"""Running the penrose command on the emulator."""

import os
import subprocess

from silicon import BUILD

SMALL_PRODUCT = ["--shape", "256x512x384", "--format", "bfp8", "--fidelity", "hifi2"]


def penrose(*arguments, status=0, **settings):
    environment = os.environ | {"PENROSE_DEVICE": "emu"} | settings
    done = subprocess.run(
        [BUILD / "bin/penrose", *arguments], capture_output=True, text=True, env=environment, timeout=600
    )
    assert done.returncode == status, done.stderr
    return done
