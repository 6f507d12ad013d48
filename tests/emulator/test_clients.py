"""The vendor's own clients, unmodified, on libpenrose_sim.so and the descriptor beside it."""

import subprocess
from importlib.util import find_spec

import pytest
from sim_library import LIBRARY, run_python

pytestmark = pytest.mark.skipif(not find_spec("ttexalens"), reason="tt-umd and tt-exalens are not installed")

UMD = """
import struct, sys, tt_umd
device = tt_umd.TTSimTTDevice.create(sys.argv[1])
device.init_tt_device()
AI_CLOCK, GO_BUSY, BRISC_RESET = 14, 0x52, 1 << 11
telemetry = device.get_firmware_telemetry_reader()
assert device.get_board_type() == tt_umd.BoardType.P150
assert telemetry.read_entry(AI_CLOCK) == 800
assert device.arc_msg(GO_BUSY)[0] == 0
assert telemetry.read_entry(AI_CLOCK) == 1350

data = bytes(range(251)) * 400
for x, y, address in [(16, 11, 0x10000), (17, 12, 0x7FFFF000)]:
    device.noc_write(x, y, address, data)
    assert device.noc_read(x, y, address, len(data)) == data

# lw a0, 0x100(zero); mul a0, a0, a0; sw a0, 0x104(zero); j .
device.noc_write(1, 2, 0, struct.pack("<4I", 0x10002503, 0x02A50533, 0x10A02223, 0x6F))
device.noc_write32(1, 2, 0x100, 12)
device.set_risc_reset_state(1, 2, device.get_risc_reset_state(1, 2) & ~BRISC_RESET)
assert any(device.noc_read32(1, 2, 0x104) == 144 for _ in range(100))
print("finished")
"""

# Its telemetry call fails on any simulator, as it never initialises the UMD device, so this walks the table itself.
EXALENS = """
import sys
from ttexalens import tt_exalens_lib as lens
from ttexalens.tt_exalens_init import init_ttexalens
init_ttexalens(simulation_directory=sys.argv[1], safe_mode=False)
ARC, VALUES, TABLE, AI_CLOCK = "8-0", 0x80030430, 0x80030434, 14
values, table = (lens.read_word_from_device(ARC, pointer) for pointer in (VALUES, TABLE))
entries = lens.read_words_from_device(ARC, table + 8, word_count=lens.read_word_from_device(ARC, table + 4))
indices = {entry & 0xFFFF: entry >> 16 for entry in entries}
assert lens.read_word_from_device(ARC, values + 4 * indices[AI_CLOCK]) == 800

for place in ["3,4", "ch5"]:
    lens.write_to_device(place, 0x30000, b"penrose!")
    assert lens.read_from_device(place, 0x30000, num_bytes=8) == b"penrose!"

for place, core in [("0,0", "brisc"), ("1,0", "trisc1")]:
    lens.run_elf(sys.argv[2], place, core)
    assert any(lens.read_word_from_device(place, 0x20000) == 42 for _ in range(100))
print("finished")
"""


def build_program(folder, source, address):
    """Return an ELF file whose .init section is the assembly in `source`, at `address`."""
    (folder / "program.S").write_text(f'.section .init, "ax"\n.globl _start\n_start:\n{source}\n')
    flags = ["--target=riscv32", "-march=rv32im", "-mno-relax", "-nostdlib", "-fuse-ld=lld"]
    link = f"-Wl,--section-start=.init={address:#x}"
    subprocess.run(["clang", *flags, link, "program.S", "-o", "program.elf"], cwd=folder, check=True)
    return folder / "program.elf"


def expect_finished(result):
    assert result.returncode == 0 and "finished" in result.stdout, result.stderr


def test_tt_umd():
    expect_finished(run_python("-c", UMD, LIBRARY))


def test_tt_exalens(tmp_path):
    program = build_program(tmp_path, "li a0, 0x20000; li a1, 42; sw a1, 0(a0); 1: j 1b", 0x8000)
    expect_finished(run_python("-c", EXALENS, LIBRARY, program))
