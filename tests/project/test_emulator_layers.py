"""The emulator's folders form layers: none includes from, or calls into, a folder that depends on it."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

EMULATOR = Path(__file__).resolve().parents[2] / "src/emulator"
INTERFACE = "emulator.h"  # any folder may use its types; a call counts for the folder that defines the function
OBSERVERS = {"check", "gdb", "timing"}


def folder_of(name):
    return Path(name).parent.as_posix().split("/")[0]


def dependencies(sources):
    """From each folder to the others that it needs. `sources` maps paths within the emulator to their text."""
    code = {name: re.sub(r"//.*", "", text) for name, text in sources.items()}
    homes = {
        function: folder_of(name)
        for name, text in code.items()
        for function in re.findall(r"^\w[^;(){}=\n]*\b(pen_\w+)\([^;{}]*\) \{", text, re.MULTILINE)
    }
    graph = {folder_of(name): set() for name in code}
    for name, text in code.items():
        if name != INTERFACE:
            included = set(re.findall(r'#include "emulator/([^"]+)"', text)) - {INTERFACE}
            called = {homes[word] for word in re.findall(r"\bpen_\w+", text) if word in homes}
            graph[folder_of(name)] |= (set(map(folder_of, included)) | called) - {folder_of(name)}
    return graph


GRAPH = dependencies({path.relative_to(EMULATOR).as_posix(): path.read_text() for path in EMULATOR.rglob("*.[ch]")})


def test_the_folders_have_no_cycle():
    assert {"bus", "riscv", "noc", "tensix"} <= GRAPH["tile"]
    TopologicalSorter(GRAPH).prepare()


@pytest.mark.parametrize("use", ['#include "emulator/tile/tile.h"', "void pen_up(void);"])
def test_a_cycle_would_be_found(use):
    sources = {"bus/bus.c": use, "tile/tile.c": '#include "emulator/bus/bus.h"\nvoid pen_up(void) {\n}'}
    with pytest.raises(CycleError):
        TopologicalSorter(dependencies(sources)).prepare()


def test_only_the_top_knows_the_observers():
    assert {folder for folder, needs in GRAPH.items() if needs & OBSERVERS} == {"."}


def test_the_bus_and_the_coprocessor_know_no_other_part():
    assert GRAPH["bus"] == GRAPH["tensix"] == {"common"}
    assert "tile" not in GRAPH["peripherals"]
