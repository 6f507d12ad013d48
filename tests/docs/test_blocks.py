"""Runs every command and example that the manual shows."""

import contextlib
import functools
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from pages import BUILD, PAGES, ROOT, blocks_to_run

sys.path.append(str(ROOT / "tests/cli"))
import tiny_model  # noqa: E402

SETUP = Path(__file__).parent / "setup"
SKIPPED = 77
STAND_INS = {"HuggingFaceTB/SmolLM2-135M-Instruct": "llama", "openai-community/gpt2": "gpt2"}
C_FRAME = """
#include <stdlib.h>
#include <string.h>
{includes}
int main(void) {{
    pen_error err = {{0}};
    pen_device *device;
    if (pen_device_open(NULL, &device, &err) == PEN_OK) {{
        {setup}
        {{ {text} }}
    }}
    return fputs(err.message, stderr), err.status;
}}
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A cache of the Hub that has tiny random models under the real names, and a model.gguf."""
    cache = tmp_path_factory.mktemp("models")
    for name, kind in STAND_INS.items():
        folder, config, commit = cache / f"models--{name.replace('/', '--')}", tiny_model.CONFIGS[kind], "0" * 40
        tiny_model.write_checkpoint(folder / "snapshots" / commit, config, tiny_model.weights_for(config))
        (folder / "refs").mkdir()
        (folder / "refs/main").write_text(commit)
    tiny_model.write_gguf(cache / "model.gguf", tiny_model.LLAMA, tiny_model.weights_for(tiny_model.LLAMA))
    return cache


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def not_source(folder, names):
    return [name for name in names if Path(folder) == ROOT and re.match(r"\.|build|dist", name)]


class Reader:
    """Someone who follows one page, in a copy of the checkout."""

    def __init__(self, page, home, models):
        self.page, self.home = page, home
        self.folder = shutil.copytree(ROOT, home / "penrose", ignore=not_source)
        (self.folder / "build").symlink_to(BUILD)
        (self.folder / "model.gguf").symlink_to(models / "model.gguf")
        (home / "exported").touch()
        self.environment = {name: value for name, value in os.environ.items() if name != "PENROSE_PRESET"} | {
            "HOME": str(home),
            "PATH": f"{BUILD / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT / "bindings/python"),
            "PENROSE_BUILD": str(BUILD),
            "PENROSE_DEVICE": "emu",
            "HF_HUB_CACHE": str(models),
            "HF_HUB_OFFLINE": "1",
            "TTSIM_LIB": str(BUILD / "lib/libpenrose_sim.so"),
            "PORT": str(free_port()),
        }

    def setup(self, suffix):
        path = SETUP / f"{self.page}.{suffix}"
        return path.read_text() if path.exists() else ""

    def shell(self, script):
        """Its status and output. What it exports lasts for the page, and what it leaves running is ended."""
        command = ["bash", "-ec", f". ~/exported\n{script}\nexport -p >~/exported"]
        with tempfile.TemporaryFile() as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(command, cwd=self.folder, env=self.environment, process_group=0, **streams)
            try:
                status = process.wait(timeout=600)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            output.seek(0)
            return status, output.read().decode(errors="replace")

    def succeed(self, script, place):
        status, printed = self.shell(script)
        if status == SKIPPED:
            pytest.skip(printed.strip())
        assert status == 0, f"{place}\n{printed[-3000:]}"

    def follow_sh(self, block):
        self.succeed(block.text, block.place)

    def follow_console(self, block):
        steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE)
        assert steps, f"{block.place}: there is no command"
        for command, shown in steps:
            status, printed = self.shell(command)
            pattern = ".*".join(map(re.escape, shown.split("...")))
            assert re.fullmatch(pattern, printed, re.DOTALL), f"{block.place}: {command} printed\n{printed}"
            assert status == 0 or shown.strip(".\n"), f"{block.place}: {command} failed\n{printed}"

    def follow_python(self, block):
        (self.home / "block.py").write_text(self.setup("py") + block.text)
        self.succeed("python ~/block.py", block.place)

    def follow_c(self, block):
        if squeezed(block.text) in c_sources():
            return
        includes = "\n".join(f'#include "{path}"' for path in (ROOT / "include/penrose").glob("*.h"))
        framed = C_FRAME.format(includes=includes, setup=self.setup("inc"), text=block.text)
        (self.home / "block.c").write_text(block.text if "int main(" in block.text else framed)
        flags = "-Werror -Iinclude -I. -Lbuild/lib -Wl,-rpath,$PWD/build/lib -lpenrose_model -lpenrose -lm"
        self.succeed(f"cc ~/block.c {flags} -o ~/block; ~/block", block.place)


def squeezed(text):
    return " ".join(text.split())


@functools.cache
def c_sources():
    folders = ("bindings", "device", "examples", "hw", "include", "src", "tests")
    return squeezed(" ".join(path.read_text() for folder in folders for path in (ROOT / folder).rglob("*.[ch]")))


@pytest.mark.parametrize("page", [page for page in PAGES if list(blocks_to_run(page))])
def test_page(page, tmp_path, models):
    if re.search(r"^PENROSE_SANITIZE:STRING=.", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE):
        pytest.skip("the manual's commands do not link a sanitized library")
    reader = Reader(page, tmp_path, models)
    reader.succeed(reader.setup("sh"), f"setup/{page}.sh")
    for block in blocks_to_run(page):
        follow = getattr(reader, f"follow_{block.language}", None)
        assert follow, f"{block.place}: a block is sh, console, python, c or text, or is marked as not run"
        follow(block)
