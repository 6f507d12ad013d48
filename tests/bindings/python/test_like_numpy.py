"""Tensors do what a NumPy user expects, or refuse."""

import copy
import gc

import numpy as np
import penrose
import pytest
from numpy.testing import assert_allclose, assert_array_equal

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "a": RANDOM.standard_normal((3, 4, 35)).astype(np.float32),
    "b": RANDOM.uniform(0.5, 2, (4, 1)).astype(np.float32),
    "i": RANDOM.integers(-50, 50, (3, 4, 35), np.int32),
    "j": RANDOM.integers(1, 4, (35,), np.int32),
    "m": RANDOM.random((4, 35)) < 0.5,
}


def check(found, expected):
    expected = np.asarray(expected)
    assert (found.shape, found.dtype.kind) == (expected.shape, expected.dtype.kind)
    assert_allclose(found.numpy().astype(float), expected.astype(float), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("values", "format"),
    [
        (np.float32([257, 1.0009]), "fp32"),
        ([257.0], "fp32"),
        (np.float16([2047]), "fp32"),
        ([-3, 2**31 - 1], "int32"),
        ([7, 2**32 - 1], "uint32"),
        (np.uint8([200]), "uint32"),
        ([True, False], "bool"),
        (np.zeros((2, 0)), "fp32"),
    ],
)
def test_an_array_keeps_its_precision(device, values, format):
    tensor = device.tensor(values)
    assert tensor.format == format
    assert_array_equal(tensor.numpy(), values)


@pytest.mark.parametrize("values", [[1e300], [2**40], [-1, 2**31], [1j], ["a"]])
def test_what_no_format_holds_is_refused(device, values):
    with pytest.raises(penrose.Error):
        device.tensor(values)


FORMULAS = """
    a == a; a != b; a < b; 0.5 >= a; (a > 0) & m; ~m | (i % 2 == 0); m ^ m; abs(a) ** b; 2 ** a; a // b; i // j; i % j
    i - 1; i / 2; i * 0.5; i << j; -i; +a; i * m; a.T; a.transpose(2, 0, 1); a.transpose((1, 0, 2)); a.swapaxes(0, 2)
    a.flatten(); b.squeeze(); a.astype(np.int32); i.astype(bool); m.astype(np.float32); a.clip(-1, 0.5); a.round()
    a.sum(); a.sum(0); a.sum((0, 1)); a.mean(axis=(0, 2), keepdims=True); a.max(); a.min(-1); i.sum(1); m.sum()
    a.argmax(); a.argmax(1); a.argmin(-1); m.any(0); m.all(); a.cumsum(); i.cumsum(axis=1)
    a.var(1, ddof=1); a.std(ddof=0); a[...]
    a[1]; a[-1, 2, 3]; a[..., ::-2]; a[:, None, 1:3]; a[5:]; a[:, [3, 0, -1]]; a[j - 1]; a[0, j]; a[:, :0].sum(1); a[[]]
    a + np.arange(35); np.ones(35) - a; a * ([2] * 35); np.ones((2, 4)) @ b; np.float32(2) * a; np.exp(a); np.abs(i)
    np.maximum(a, b); np.sum(a); np.mean(a, axis=0); np.std(a); m.sum(dtype=np.float32); a.round(1); b.T.dot(b)
    a.take([2, 0], axis=1); a.take(j); b.repeat(3); a.repeat(2, axis=1); divmod(i, j)[1]; b.squeeze(axis=1)
    (i * 9).astype(np.int8); i.astype("uint8")
"""


@pytest.mark.parametrize("formula", [part.strip() for part in FORMULAS.strip().replace("\n", ";").split(";")])
def test_formulas(device, formula):
    tensors = {name: device.tensor(array) for name, array in ARRAYS.items()}
    check(eval(formula, {"np": np}, tensors), eval(formula, {"np": np}, ARRAYS))


@pytest.mark.parametrize(
    "statement",
    ["a += b", "a *= 2", "i //= j", "m |= ~m", "a[1] = 7", "a[:, 1:3, ::2] += 1", "i[[2, 0]] = j", "a[a < 0] = 0"],
)
def test_statements(device, statement):
    tensors = {name: device.tensor(array) for name, array in ARRAYS.items()}
    arrays, same = copy.deepcopy(ARRAYS), tensors[statement[0]]
    exec(statement, {}, tensors)
    exec(statement, {}, arrays)
    check(same, arrays[statement[0]])


@pytest.mark.parametrize(
    "statement", ["i += 0.5", "i /= 2", "b += a", "a[m]", "a[j, j]", "a[0, :, j]", "a[3]", "a[True]", "a.astype('f2')"]
)
def test_refusals(device, statement):
    with pytest.raises((penrose.Error, IndexError)):
        exec(statement, {}, {name: device.tensor(array) for name, array in ARRAYS.items()})


def test_functions(device):
    a, m, j = (device.tensor(ARRAYS[name]) for name in "amj")
    x = ARRAYS["a"]
    check(penrose.sum(a), x.sum())
    check(penrose.argmax(a), x.argmax())
    check(penrose.sum(a, dim=(0, 1)), x.sum((0, 1)))
    check(penrose.where(m, a, -1.0), np.where(ARRAYS["m"], x, -1))
    check(a.where(m, 0), np.where(ARRAYS["m"], x, 0))
    check(penrose.maximum(a.tanh(), 0.1), np.maximum(np.tanh(x), 0.1))
    check(penrose.concatenate([a, a[:, :1]], 1), np.concatenate([x, x[:, :1]], 1))
    check(penrose.stack([a, -a], -1), np.stack([x, -x], -1))
    check(penrose.pad(a, [(0, 1), (2, 0), (1, 1)], 5), np.pad(x, [(0, 1), (2, 0), (1, 1)], constant_values=5))
    check(penrose.gather(a, 2, penrose.broadcast_to(j, a.shape)), x[..., ARRAYS["j"]])
    check(device.zeros(3) + device.ones((2, 1)) * device.full((), 7), np.full((2, 3), 7.0))
    check(a.var(ddof=1000), np.inf)
    assert "erf" in dir(penrose)
    with pytest.raises(AttributeError):
        penrose.nonesuch  # noqa: B018


def test_truth_and_conversions(device):
    assert not device.tensor([0.0]) and device.tensor(2)
    assert (float(device.tensor(1.5)), int(device.tensor([3])), "abc"[device.tensor(1)]) == (1.5, 3, "b")
    assert f"{device.tensor(1.25):.1f}" == "1.2" and 2 in device.tensor([[1, 2]]) and device.tensor(1) not in (None, "")
    assert [row.tolist() for row in device.tensor([[1], [2]])] == [[1], [2]]
    with pytest.raises(ValueError, match="ambiguous"):
        bool(device.tensor([1, 2]))
    with pytest.raises(TypeError, match="copied"):
        copy.copy(device.tensor(1))


def test_dlpack_both_ways(device):
    class Foreign:
        __dlpack__, __dlpack_device__ = ARRAYS["i"].__dlpack__, ARRAYS["i"].__dlpack_device__

    assert_array_equal(np.from_dlpack(device.tensor(Foreign())), ARRAYS["i"])


def test_a_recorded_update_runs_each_time(device):
    x = device.tensor([0.0])
    with device.record() as program:
        x += 1
    for _ in range(3):
        program.run()
    assert x.item() == 3


def test_a_result_cannot_be_read_before_it_is_computed(device):
    x = device.tensor([1.0])
    with device.record() as program:
        y = x * 2
        x += 1
        for early in (y.numpy, x.numpy, lambda: bool(y > 0)):
            with pytest.raises(penrose.Error, match="has not run"):
                early()
    for early in (y.numpy, lambda: y + 1):
        with pytest.raises(penrose.Error, match="has not run"):
            early()
    program.submit()
    program.wait()
    assert y.item() == x.item() == 2


def test_variables_take_the_kind_that_their_ops_need(device):
    logits = device.tensor([0.0, 0.5, 0.25])
    with device.record() as program:
        token = penrose.sample(logits, temperature=penrose.Variable(0), draw=penrose.Variable(1))
    assert {(program.run(1, float(draw)), int(token))[1] for draw in range(20)} == {0, 1, 2}
    for wrong in [(1, 0.5), (1,)]:
        with pytest.raises(penrose.Error):
            program.run(*wrong)
    with pytest.raises(penrose.Error, match="recorded"):
        penrose.sample(logits, temperature=penrose.Variable(0))


def test_a_program_describes_itself(device):
    x = device.tensor(np.ones((2, 64, 64)), "bf16")
    with device.record() as program:
        y = penrose.gelu(x.reshape(128, 64) @ x[0] + 1)
    assert "1 steps" in program.describe() and y.shape == (128, 64)


def test_many_live_tensors_with_gaps_between_them(device):
    gc.collect()
    free = device.free_bytes
    tensors = [device.empty((1,)) for _ in range(100_000)]
    del tensors[::2]
    tensors += [device.empty((64, 64)) for _ in range(50_000)]
    del tensors
    assert device.free_bytes == free


@pytest.mark.parametrize("change", ["x.write(np.zeros((2, 3)))", "x *= 0", "x[...] = 0", "program.run()", "x.close()"])
def test_a_view_keeps_the_values_of_its_time(device, change):
    x = device.tensor([[1.0, 2, 3], [4, 5, 6]])
    with device.record() as program:
        x += 1
    row, turned = x[1], x.reshape(3, 2).T
    exec(change, {"np": np, "x": x, "program": program})
    assert (row.tolist(), (turned + 0).tolist()) == ([4, 5, 6], [[1, 3, 5], [2, 4, 6]])


def test_small_slices_do_not_keep_their_sources(device):
    gc.collect()
    free = device.free_bytes
    rows = [device.full((256, 256), i, "fp32")[-1] for i in range(100)]
    assert free - device.free_bytes < 2e6
    assert [int(row[0]) for row in rows] == list(range(100))
