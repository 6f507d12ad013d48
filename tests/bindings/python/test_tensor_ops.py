"""That each op of the binding reaches the right C op with the right shapes. tests/ops judges their accuracy."""

import math

import numpy as np
import penrose
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def close(tensor, expected, tolerance=1e-5):
    assert tensor.shape == np.shape(expected)
    assert_allclose(tensor.numpy(), expected, rtol=tolerance, atol=tolerance)


def test_the_manual_s_example(device):
    x, w = device.tensor(normal(5, 70), format="bf16"), device.tensor(normal(70, 33) / 8, format="bfp8")
    close(penrose.softmax(x @ w), softmax(x.numpy() @ w.numpy()), 4e-3)
    values, indices = penrose.topk(x, 8)
    assert_array_equal(indices.numpy(), np.argsort(-x.numpy(), kind="stable")[:, :8])
    assert_array_equal(values.numpy(), -np.sort(-x.numpy())[:, :8])


def test_views_go_in_and_come_out(device):
    view = normal(4, 6, 50).transpose(2, 0, 1)[::-2]
    out = np.zeros((6, 4, 25), np.float32).T
    assert_array_equal(device.tensor(view, "fp32").numpy(out=out), view)
    assert np.asarray(device.tensor(1.5)) == 1.5
    assert device.tensor([7, 2**32 - 1]).numpy().tolist() == [7, 2**32 - 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("shape", [(3, 70), (2, 40_000)])
def test_views_go_in_and_come_out_of_plain_rows(device, dtype, shape):
    view = normal(2 * shape[1], shape[0]).astype(dtype)[::-2].T
    spaced = np.zeros((shape[0], 3 * shape[1]), dtype)
    device.tensor(view, "fp32", order="rows").numpy(out=spaced[:, 1::3])
    assert_array_equal(spaced[:, 1::3], view)
    assert not spaced[:, 0::3].any() and not spaced[:, 2::3].any()


def test_products_come_back_after_their_plans_are_dropped(device):
    for width in [*range(1, 41)] * 2:
        a, b = np.sign(normal(2, 40)), np.sign(normal(40, 8 * width))
        x, negated, w = (device.tensor(array, "bf16") for array in (a, -a, b))
        assert_array_equal((x @ w).numpy(), a @ b)
        assert_array_equal((negated @ w).numpy(), -a @ b)  # the same plan, at another address


@pytest.mark.parametrize("formula", ["a + b", "a - b", "a * b", "a / b", "2 - a * 3", "-a + 1", "1 / a", "a / 7 - 2"])
def test_operators(device, formula):
    arrays = {"a": normal(2, 1, 5, 40), "b": normal(3, 1, 1)}
    tensors = {name: device.tensor(array, "fp32") for name, array in arrays.items()}
    close(eval(formula, tensors), eval(formula, arrays))


FUNCTIONS = {
    penrose.relu: lambda x: np.maximum(x, 0),
    penrose.silu: lambda x: x / (1 + np.exp(-x)),
    penrose.sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    penrose.gelu: np.vectorize(lambda x: x * math.erfc(-x / math.sqrt(2)) / 2),
    penrose.softplus: lambda x: np.log1p(np.exp(x)),
    penrose.exp: np.exp,
    penrose.reciprocal: np.reciprocal,
    penrose.rsqrt: lambda x: x**-0.5,
    penrose.rms_norm: lambda x: x / np.sqrt((x * x).mean(-1, keepdims=True)),
    penrose.layer_norm: lambda x: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5),
    penrose.argmax: lambda x: x.argmax(),
}


@pytest.mark.parametrize("op", FUNCTIONS)
def test_functions(device, op):
    x = abs(normal(3, 37))
    close(op(device.tensor(x, "fp32")), FUNCTIONS[op](x))


@pytest.mark.parametrize("dim", [-1, 0, 1, None])
@pytest.mark.parametrize("name", ["sum", "mean", "max"])
def test_reductions_along_any_dimension(device, name, dim):
    x, keep = normal(3, 4, 35), name == "mean"
    close(getattr(penrose, name)(device.tensor(x, "fp32"), dim, keep), getattr(x, name)(dim, keepdims=keep))


def test_softmax_along_any_dimension(device):
    x = normal(3, 4, 35)
    close(penrose.softmax(device.tensor(x, "fp32"), 0), softmax(x, 0))


@pytest.mark.parametrize(("a", "b"), [((9,), (9,)), ((9,), (2, 9, 4)), ((2, 3, 9), (9,)), ((2, 1, 3, 9), (5, 9, 4))])
def test_matmul_shapes_are_numpy_s(device, a, b):
    left, right = device.tensor(normal(*a)), device.tensor(normal(*b))
    close(left @ right, left.numpy() @ right.numpy(), 1e-2)


def test_moving_values(device):
    array = normal(3, 4, 5, 40)
    x = device.tensor(array, "fp32")
    close(x[1, ..., None, 3:38:2], array[1, ..., None, 3:38:2], 0)
    close(x.reshape(-1, 25), array.reshape(-1, 25), 0)
    close(x.to(order="rows"), array, 0)
    for dims in [(0, 1), (1, 3), (-1, -2)]:
        close(x.transpose(*dims), array.swapaxes(*dims), 0)
    close(penrose.embedding(device.tensor([[4, 0], [1, 1]]), x[0, 0]), array[0, 0][[[4, 0], [1, 1]]], 0)


@pytest.mark.parametrize("format", ["bfp8", "bfp4"])
def test_moving_a_block_float_keeps_its_values(device, format):
    x = device.tensor(normal(3, 20, 40), format)
    array = x.numpy()
    close(x[:, 3:, 5:], array[:, 3:, 5:], 0)
    close(x.reshape(-1, 25), array.reshape(-1, 25), 0)
    close(x.transpose(0, 2), array.swapaxes(0, 2), 0)
    close(penrose.max(x, 1), array.max(1), 0)
    close(penrose.softmax(x, 0, format="fp32"), softmax(array, 0))
    results = (
        penrose.softmax(x, 0, format=format),
        penrose.sum(x, 0, format=format),
        penrose.transpose(x, format=format),
    )
    assert {result.format for result in results} == {format}


def test_attention_agrees_with_its_parts(device):
    q, k, v = (device.tensor(normal(2, 7, 20 + i)[..., :20], "bf16") for i in range(3))
    cache = device.tensor(np.zeros((2, 2, 16, 20)), "bf16")
    penrose.cache_append(cache, device.tensor(np.concatenate([k.numpy(), v.numpy()], -1)), 0)
    mask = device.tensor(np.triu(np.full((7, 7), -np.inf), 1))
    weights = penrose.masked_softmax(penrose.matmul(q, k.mT, format="fp32"), mask, scale=20**-0.5)
    close(penrose.attention(q, cache), (weights @ v).numpy(), 2e-2)


def test_a_window_of_one_gives_each_rows_own_value(device):
    q, kv = device.tensor(normal(7, 32), "bf16"), device.tensor(normal(7, 64), "bf16")
    cache = device.tensor(np.zeros((2, 16, 32)), "bf16")
    penrose.cache_append(cache, kv, 0)
    close(penrose.attention(q, cache, window=1), kv.numpy()[:, 32:], 2e-2)


def test_experts(device):
    x, chosen, shares = device.tensor(normal(3, 20), "bf16"), np.array([[2, 0], [1, 2], [0, 1]]), normal(3, 2)
    weights = device.tensor(normal(3, 20, 20) / 8, "bf16", order="tile_columns")
    products = np.einsum("td,tkdw->tkw", x.numpy(), weights.numpy()[chosen])
    close(penrose.expert_matmul(x, weights, device.tensor(chosen)), products.reshape(3, 40), 2e-2)
    mixed = penrose.expert_mlp(x, *[weights] * 3, device.tensor(chosen), device.tensor(shares), activation="relu")
    close(mixed, np.einsum("tk,tkd,tkdw->tw", shares, products.clip(0) * products, weights.numpy()[chosen]), 2e-2)


def test_attention_over_rows_that_were_put_in_place(device):
    q, k, v = (device.tensor(normal(5, 32 + i)[:, :32], "bf16") for i in range(3))
    keys, values = (device.tensor(np.zeros((64, 32)), "bf16") for _ in range(2))
    places = device.tensor(np.arange(32, 37))
    penrose.put_rows(keys, places, k)
    penrose.put_rows(values, places, v)
    close(keys[32:37], k.numpy(), 0)
    scores = q.numpy() @ k.numpy().T / math.sqrt(32)
    causal = softmax(scores + np.triu(np.full((5, 5), -np.inf), 1)) @ v.numpy()
    close(penrose.attention_apart(q, keys, values, 32, first=32), causal, 2e-2)
    mask = device.tensor(np.tile(np.where(np.arange(32) < 5, 0, -np.inf), (5, 1)))
    close(penrose.attention_apart(q, keys, values, 32, mask=mask, first=32), softmax(scores) @ v.numpy(), 2e-2)


def test_scaled_dot_product_attention_in_both_forms(device):
    q, k, v = (device.tensor(normal(2, 3, 7, 20 + i)[..., :20], "bf16") for i in range(3))
    shown = np.arange(7) != 2
    scores = q.numpy() @ k.numpy().swapaxes(-1, -2) / math.sqrt(20) + np.where(shown, 0, -np.inf)
    expected, mask = softmax(scores) @ v.numpy(), device.tensor(np.where(shown, 0, -np.inf))
    close(penrose.scaled_dot_product_attention(q, k, v, mask), expected, 2e-2)
    q, k, v = (device.tensor(x.numpy().swapaxes(1, 2).reshape(2, 7, 60), "bf16") for x in (q, k, v))
    close(penrose.scaled_dot_product_attention(q, k, v, mask, heads=3), expected.swapaxes(1, 2).reshape(2, 7, 60), 2e-2)


def test_tensors_in_l1(device):
    array, free = normal(3, 200), device.free_bytes
    x = device.tensor(array, "fp32", memory="l1")
    with device.placing("l1"):
        y = x + x
    assert (x.memory, y.memory, device.free_bytes) == ("l1", "l1", free)
    assert (x * 2).memory == y.to(memory="dram").memory == "dram"
    close(y, 2 * array, 0)
    with pytest.raises(penrose.Error, match="L1") as refusal:
        device.empty((8192, 8192), memory="l1")
    assert refusal.value.status == "memory"
    close(x, array, 0)


def test_sequence_ops(device):
    x = device.tensor([[1.0, 2, 3, 4], [5, 6, 7, 8]])
    close(penrose.rope(x, device.tensor([0.0, 0, 1, 1])), [[-3, -4, 1, 2], [-7, -8, 5, 6]])
    close(penrose.rope(x, device.tensor([0.0, 1]), interleaved=True), [[-2, 1, -4, 3], [-6, 5, -8, 7]])
    state = device.tensor(np.full((1, 4), -3.0))
    close(
        penrose.causal_conv1d(x, device.tensor(np.ones((2, 4))), state=state, activation="relu"),
        [[0, 0, 0, 1], [6, 8, 10, 12]],
    )
    close(state, [[5, 6, 7, 8]])
    keys, state = device.tensor(np.eye(2)), device.empty((1, 2, 4), "fp32")
    gates = device.tensor(np.zeros((2, 1))), device.tensor(np.ones((2, 1)))
    close(penrose.gated_delta_rule(keys, keys, x, *gates, state, scale=2, position=0), 2 * x.numpy())
    close(state, [x.numpy()])


def test_a_recorded_program_takes_variables(device):
    logits = device.tensor([0.0, 0.5, 0.25], "fp32")
    with device.record() as program:
        token = penrose.sample(logits, temperature=penrose.Variable(0), draw=penrose.Variable(1))

    def draws(temperature):
        return {(program.run(temperature, draw), int(token.numpy()))[1] for draw in range(20)}

    assert draws(0.0) == {1}
    assert draws(1.0) == {0, 1, 2}
