import os
import subprocess
from pathlib import Path

import numpy as np
import penrose
import pytest


def test_failures_leave_the_device_usable(device):
    x, free = device.tensor(np.ones((3, 4))), device.free_bytes
    for call, words in [
        (lambda: x @ x, "3x4 and 3x4"),
        (lambda: x + device.tensor(np.ones(3)), "do not broadcast"),
        (lambda: device.empty((1 << 20, 1 << 20)), "DRAM"),
        (lambda: penrose.topk(x, 5), "at most 4"),
        (lambda: penrose.embedding(device.tensor([3]), x), "no row 3"),
    ]:
        with pytest.raises(penrose.Error, match=words):
            call()
    with pytest.raises(TypeError, match="not a tensor"):
        penrose.rms_norm(x, [1, 1, 1, 1])
    assert (x + x).numpy().min() == 2
    assert device.free_bytes == free


def test_nothing_works_after_closing(device):
    with penrose.open("emu") as other:
        x = other.tensor([1.0])
        with pytest.raises(penrose.Error, match="another device"):
            x + device.tensor([1.0])
    for call in (x.numpy, lambda: x + x, lambda: other.tensor([1.0])):
        with pytest.raises(penrose.Error, match="closed"):
            call()
    with pytest.raises(penrose.Error, match="nonesuch"):
        penrose.open("nonesuch")


def test_shards(device):
    plan = device.plan_shards(12, [penrose.Operand(bytes_per_core=1 << 20), penrose.Operand(4096, False, base=1 << 30)])
    assert [piece.source_offset for piece in plan.pieces[0]] == [core << 20 for core in range(12)]
    assert all(a.bank != b.bank and b.address >= 1 << 30 for a, b in zip(*plan.pieces, strict=True))
    assert {piece.bank for piece in plan.pieces[0]} == set(range(device.banks))
    assert plan.most_streams_on_a_bank - plan.fewest_streams_on_a_bank <= 1
    with pytest.raises(penrose.Error):
        device.plan_shards(12, [penrose.Operand(0)])


KERNEL = """
#include "device/lib/kernel.h"
typedef struct { pen_tiles in, out; uint32_t shift; } roll_args;
PEN_READER void roll_read(const roll_args *args) {
    pen_fill_page(0, &args->in, 0, pen_core_index(), 1);
}
PEN_WRITER void roll_write(const roll_args *args) {
    pen_drain_page(0, &args->out, 0, (pen_core_index() + args->shift) % pen_core_count(), 1);
}
"""


def test_a_user_s_kernel(device, tmp_path):
    (tmp_path / "roll.c").write_text(KERNEL)
    subprocess.run(
        [Path(os.environ["PENROSE_BUILD"], "bin/penrose").resolve(), "cc", "roll.c"], cwd=tmp_path, check=True
    )
    values = np.arange(32 * 192.0).reshape(32, 192)
    x, out = device.tensor(values, "fp32"), device.empty(values.shape, "fp32")
    roll = device.load_kernel(tmp_path / "roll.elf")
    roll.launch(x, out, 1, buffers=[penrose.Buffer("fp32")], cores=(3, 2))
    assert np.array_equal(out.numpy(), np.roll(values, 32, axis=1))
    with pytest.raises(TypeError, match="not ndarray"):
        roll.launch(values, out, 1)

    x, out = device.tensor(values[0], "fp32"), device.empty(values[0].shape, "fp32")
    with pytest.raises(penrose.Error, match="tile height, which is 1"):
        roll.launch(x, out, 1, buffers=[penrose.Buffer("fp32")], cores=(3, 2))
    roll.launch(x, out, 1, buffers=[penrose.Buffer("fp32", height=1)], cores=(3, 2))
    assert np.array_equal(out.numpy(), np.roll(values[0], 32))


def test_an_assignment_through_a_slice_is_never_lost(device):
    x = device.tensor(np.zeros((2, 3)))
    for copy in (x[0], x.T[0], x.reshape(-1)):
        with pytest.raises(penrose.Error, match="is a copy"):
            copy[1] = 5
    for own in (x[0].copy(), (x + 0)[0]):
        own[1] = 5
        assert own.tolist() == [0, 5, 0]


def test_import_star_gives_the_functions_and_hides_few_built_ins():
    names = {}
    exec("from penrose import *", names)
    assert names.keys() >= {"add", "relu", "matmul", "Tensor", "open", "sum", "max"}
    assert not names.keys() & {"abs", "all", "any", "min", "pow", "round", "ops", "Callable"}
