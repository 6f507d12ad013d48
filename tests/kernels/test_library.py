"""Shifts, scans, streams, and cores that work together."""

from pathlib import Path

import numpy as np
import penrose
import pytest
from penrose import Buffer

MOVES = Path(__file__).with_name("sources") / "moves.c"


@pytest.mark.parametrize("axis", [0, 1])
def test_shifts_move_every_bit(witnessed, axis):
    x, y = np.random.default_rng(0).integers(0, 2**32, (2, 32, 32), np.uint32)
    places = [(2, 1), (0, 1), (1, 1), (0, 2), (2, 0)]
    cases = [(by, *places[i % 5]) for i, by in enumerate([1, -1, 3, -4, 7, 16, -17, 30, -31, 32, -32, 0, -2, 2, 18])]

    def run(device):
        kernel, operands = device.compile_kernel(MOVES), (device.tensor(x), device.tensor(y))
        with device.record() as program:
            outs = [kernel(*operands, job=axis, by=by, to=to, beside=b, cores=(1, 1)) for by, to, b in cases]
        program.run()
        return [out.numpy() for out in outs]

    for found, (by, _, beside) in zip(witnessed(run), cases, strict=True):
        other = (x, y, 0 * x)[beside]
        np.testing.assert_array_equal(
            found, np.concatenate([other, x, other], axis).take(range(32 - by, 64 - by), axis)
        )


def test_exchanges_move_every_bit(witnessed):
    x, masks = np.random.default_rng(0).integers(0, 2**32, (32, 32), np.uint32), [0, 6, 8, 17, 96, 341, 682, 1023]

    def run(device):
        kernel, given = device.compile_kernel(MOVES), device.tensor(x)
        return [kernel(given, given, job=2, by=mask, to=1, beside=0, cores=(1, 1)).numpy().ravel() for mask in masks]

    np.testing.assert_array_equal(witnessed(run), [x.flat[np.arange(1024) ^ mask] for mask in masks])


def test_scans_run_across_tiles(witnessed):
    x = np.random.default_rng(0).integers(-99, 99, (2, 70, 100)).astype(np.float32)

    def run(device):
        kernel, given = device.compile_kernel(MOVES), device.tensor(x)
        return [kernel(given, given, job=job, by=0, to=0, beside=0, cores=(2, 2)).numpy() for job in range(3, 7)]

    expected = [function.accumulate(x, axis) for axis in (2, 1) for function in (np.add, np.maximum)]
    np.testing.assert_array_equal(witnessed(run), expected)


TWO_WAYS = """typedef struct { pen_tiles x, out_sum, out_same; } args;
PEN_VECTOR void f(float *v, const args *a) { v[1] = v[0] + 1; v[2] = v[0]; }
PEN_ELEMENTWISE(args, 1, 2, f)"""


@pytest.mark.parametrize("shape", [(40, 40), (3, 1, 70), (100,), (4200, 33), (224, 700)], ids=str)
def test_streams_reach_every_tile_and_round_as_the_ops_do(witnessed, shape):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    x.flat[:4] = [np.nan, -np.inf, 1 + 2**-8, 1 + 3 * 2**-8]

    def run(device):
        given, kernel = device.tensor(x), device.compile_kernel(TWO_WAYS)
        results = kernel(given, out_same=device.empty(shape, "bf16"), cores=(3, 2))
        return [result.numpy() for result in (*results, given.to("bf16"))]

    total, same, cast = witnessed(run)
    np.testing.assert_array_equal(total, x + 1)
    np.testing.assert_array_equal(same, cast)


def test_what_a_kernel_leaves_in_the_padding_reaches_no_op(device):
    x = np.random.default_rng(0).integers(-3, 3, (40, 40)).astype(np.float32)
    out, _ = device.compile_kernel(TWO_WAYS)(device.tensor(x, "bf16"))
    np.testing.assert_array_equal(penrose.matmul(out, out, format="fp32").numpy(), (x + 1) @ (x + 1))


@pytest.mark.parametrize("name", ["emu:p100", "emu:p100,timing"])
def test_a_kernel_among_ops_takes_tensors_in_l1(name):
    x = np.random.default_rng(0).integers(-3, 3, (64, 64)).astype(np.float32)
    with penrose.open(name) as device, device.placing("l1"):
        given, kernel = device.tensor(x), device.compile_kernel(TWO_WAYS)
        with device.record() as program:
            total, same = kernel(given @ given, cores=(2, 2))
            result = kernel(total * same, cores=(2, 2))[0] + 1
        for _ in range(2):
            program.run()
            np.testing.assert_array_equal(result.numpy(), (x @ x + 1) * (x @ x) + 2)


def test_streams_refuse_tensors_that_differ(device):
    with pytest.raises(penrose.Error, match="must have one shape"):
        device.compile_kernel(TWO_WAYS)(device.tensor(np.ones((64, 64), np.float32)), device.empty((64, 63), "fp32"))


TOGETHER = """typedef struct { pen_tiles out; } args;
enum { MINE, THEIRS, SCRATCH };
PEN_WRITER void write(const args *a) {
    pen_group all = pen_group_join(pen_cores(), 0), row = pen_group_join(pen_my_row(), 1);
    int32_t *mine = pen_cb_scratch(MINE, 128), *theirs = pen_cb_scratch(THEIRS, 128), me = pen_core_index();
    pen_zero_tiles(pen_cb_page(MINE), 1);
    mine[0] = pen_group_reduce(&all, pen_cores(), SCRATCH, PEN_WORD_SUM, me);
    mine[1] = pen_group_reduce(&all, pen_cores(), SCRATCH, PEN_WORD_MAX, me - 2);
    pen_group_barrier(&all);
    mine[2] = 10 + pen_group_reduce(&row, pen_my_row(), SCRATCH, PEN_WORD_MIN, me - 2);
    mine[3] = me;
    pen_publish();
    if (pen_neighbour(1, 0))
        pen_send_tiles(pen_neighbour(1, 0), pen_cb_page(THEIRS), pen_cb_page(MINE), 1);
    pen_group_barrier(&all);
    mine[4] = pen_neighbour(-1, 0) ? theirs[3] : 99;
    pen_publish();
    pen_write_tiles(&a->out, me, 0, pen_cb_page(MINE), 1);
}"""


def test_cores_reduce_and_pass_tiles_to_neighbours(witnessed):
    def run(device):
        out, buffers = device.empty((6, 32), "uint32", order="rows"), [Buffer.scratch(128)] * 3
        device.compile_kernel(TOGETHER).launch(out, buffers=buffers, cores=(3, 2), origin=(1, 1))
        return [out.numpy()[:, :5]]

    assert witnessed(run)[0].tolist() == [[15, 3, 8 + me // 3 * 3, me, me - 1 if me % 3 else 99] for me in range(6)]
