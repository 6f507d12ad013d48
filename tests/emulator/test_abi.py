"""The libttsim ABI's own promises."""

import subprocess

import pytest
from sim_library import LIBRARY, run_python

OPEN = """
import ctypes, struct, sys
sim = ctypes.CDLL(sys.argv[1])
BAR0, WINDOW_CONFIG, SOFT_RESET = 1 << 32, 0x1FC00000, 0xFFB121B0

def write_bar0(offset, *words):
    data = struct.pack(f"<{len(words)}I", *words)
    sim.libttsim_pci_mem_wr_bytes(ctypes.c_uint64(BAR0 + offset), data, len(data))

def write(x, y, address, *words):
    write_bar0(WINDOW_CONFIG, address >> 21, x << 11 | y << 17, 0)
    write_bar0(address % (1 << 21), *words)
"""


def run(script, **settings):
    return run_python("-c", OPEN + script, LIBRARY, **settings)


def test_only_the_abi_is_exported():
    listing = subprocess.run(["nm", "-D", "--defined-only", LIBRARY], capture_output=True, text=True, check=True)
    names = "init exit clock set_pci_dma_mem_callbacks pci_config_rd32 pci_config_wr32 pci_mem_rd_bytes"
    names += " pci_mem_wr_bytes tile_rd_bytes tile_wr_bytes"
    assert {line.split()[-1] for line in listing.stdout.splitlines()} == {f"libttsim_{name}" for name in names.split()}


def test_the_chip_is_device_0_alone():
    result = run("sim.libttsim_init(); print([sim.libttsim_pci_config_rd32(n << 3, 0) % 2**32 for n in (0, 1)])")
    assert result.stdout.strip() == str([0xB1401E52, 0xFFFFFFFF])


@pytest.mark.parametrize(
    ("script", "board", "message"),
    [
        ("sim.libttsim_clock(1)", "", "undefined: libttsim_init has not been called"),
        ("sim.libttsim_init(); sim.libttsim_init()", "", "undefined: libttsim_init has already been called"),
        ("sim.libttsim_init()", "p9", 'there is no board "p9"'),
        ("sim.libttsim_init(); write(16, 2, 0, 1)", "p100", "bad_address: the host: a harvested tile is at (16,2)"),
    ],
)
def test_a_finding_is_one_line_and_ends_the_process(script, board, message):
    result = run(script + "; print('went on')", PENROSE_BOARD=board)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert result.stderr.startswith(f"penrose: {message}")


def test_semihosting_is_off_until_asked_for():
    script = """
def li(register, value): return value << 20 | register << 7 | 0x13
ECALL, WRITE, EXIT = 0x73, 64, 93
sim.libttsim_init()
write(1, 2, 0x100, int.from_bytes(b"hi!\\n", "little"))
write(1, 2, 0, li(17, WRITE), li(10, 1), li(11, 0x100), li(12, 4), ECALL, li(17, EXIT), li(10, 7), ECALL)
write(1, 2, SOFT_RESET, 0x47000)
sim.libttsim_clock(100)
"""
    assert run(script).stderr.startswith("penrose: unsupported: core (1,2) BRISC, pc 0x10, ecall")
    result = run(script, TTSIM_SEMIHOSTING="1")
    assert (result.returncode, result.stdout) == (7, "hi!\n")
