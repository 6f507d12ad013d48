"""Inputs of the kinds that have broken other software for this chip, as a user would bring them."""

import numpy as np
import penrose
import pytest
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize("shape", [(64, 128), (3, 1056), (2, 33, 31), (1, 1)])
def test_layout_changes_keep_every_bit(device, shape):
    array = np.full(shape, 1.9908e-5, np.float32)
    x = device.tensor(array, "fp32", order="rows")
    assert_array_equal(x.to(order="tiles").to(order="tile_columns").mT.mT.to(order="rows").numpy(), array)


@pytest.mark.parametrize("format", ["bf16", "bfp8", "bfp4"])
@pytest.mark.parametrize("op", [penrose.reciprocal, penrose.rsqrt, penrose.exp, penrose.sigmoid, lambda x: x + 1])
def test_padding_stays_out_of_later_ops(device, op, format):
    x = op(device.tensor(np.ones((37, 45)), format)).to(format)
    value = x.numpy()[0, 0]
    assert_array_equal(x.numpy(), value)
    assert_allclose(penrose.mean(x, -1, format="fp32").numpy(), value, rtol=1e-6)
    assert_allclose(penrose.matmul(x.mT, x, format="fp32").numpy(), 37 * value**2, rtol=1e-6)


@pytest.mark.parametrize("shape", [(2, 8192), (1, 131072), (33, 5001)])
def test_long_rows_of_softmax_sum_to_one(device, shape):
    x = device.tensor(np.random.default_rng(0).standard_normal(shape))
    assert_allclose(penrose.softmax(x).numpy().sum(-1, np.float64), 1, atol=1e-3)


@pytest.mark.parametrize("cols", [1, 31, 4099])
def test_rows_of_one_value(device, cols):
    x = device.tensor(np.repeat([[-np.inf], [-3e38], [0], [1000.5], [3e38]], cols, 1), "fp32")
    assert_allclose(penrose.softmax(x).numpy()[:, -1], [np.nan, *[1 / cols] * 4], rtol=4e-6)
    assert_array_equal(penrose.masked_softmax(x).numpy()[0], 0)
    assert_array_equal(penrose.layer_norm(x[2:4]).numpy(), 0)
    assert_array_equal(penrose.max(x, -1).numpy(), x.numpy()[:, 0])


@pytest.mark.parametrize(
    "op", [penrose.softmax, penrose.rms_norm, penrose.layer_norm, lambda x: x.sum(1), lambda x: x.max(1)]
)
def test_a_nan_spoils_its_own_row_alone(device, op):
    array = np.ones((40, 3000), np.float32)
    array[34, 2999] = np.nan
    spoilt = np.isnan(op(device.tensor(array)).numpy().reshape(40, -1))
    assert spoilt[34].all()
    assert spoilt.sum() == spoilt.shape[1]


def test_ties_far_apart_come_lowest_first(device):
    array = np.zeros(50000, np.float32)
    array[[49999, 3, 25000, 12345]] = 1
    assert penrose.topk(device.tensor(array), 6)[1].numpy().tolist() == [3, 12345, 25000, 49999, 0, 1]


REFUSED = [
    lambda x, v: x + v,
    lambda x, v: x @ x,
    lambda x, v: penrose.rms_norm(x, v),
    lambda x, v: penrose.layer_norm(x, None, v),
    lambda x, v: penrose.masked_softmax(x, v),
    lambda x, v: penrose.rope(x, v),
    lambda x, v: penrose.topk(x, 41),
    lambda x, v: penrose.sum(x, 2),
    lambda x, v: x.reshape(7, -1),
    lambda x, v: penrose.embedding(x.device.tensor([3]), x),
    lambda x, v: penrose.put_rows(x, x.device.tensor([0]), v),
    lambda x, v: penrose.attention_apart(x, x, x, 40),
    lambda x, v: x.device.empty((2**20, 2**20)),
    lambda x, v: x.device.empty((2**19, 1)) * x.device.empty((2**19,)),
]


@pytest.mark.parametrize("attempt", REFUSED)
def test_a_refusal_leaves_the_device_usable(device, attempt):
    x, v = device.tensor(np.ones((3, 40))), device.tensor(np.ones(7))
    with pytest.raises(penrose.Error):
        attempt(x, v)
    assert_array_equal((x + x).numpy(), 2)


def test_ops_go_on_once_a_full_device_has_room_again():
    with penrose.open("emu:p100") as device:
        x, hoard = device.tensor(np.ones((64, 64))), []
        for rows in (2**bits for bits in range(22, 4, -1)):
            with pytest.raises(penrose.Error) as refusal:
                while True:
                    hoard.append(device.empty((rows, 32 if rows < 2**10 else 1024)))
            assert refusal.value.status == "memory"
        with pytest.raises(penrose.Error) as refusal:
            penrose.softmax(x, 0)
        assert refusal.value.status == "memory"
        hoard.pop(0).close()
        assert_array_equal(penrose.softmax(x, 0).numpy(), 1 / 64)


@pytest.mark.parametrize("outliers", [(100, 2048), (30, 30), (12, 12)])
def test_attention_keeps_its_bound_after_projections_with_large_biases(device, outliers):
    random = np.random.default_rng(0)
    x = device.tensor(random.standard_normal((40, 64)), "bf16")
    weights = [device.tensor(random.standard_normal((64, 64)) / 8, "bf16") for _ in range(3)]
    biases = [device.tensor(np.eye(64)[3] * outlier, "bf16") for outlier in (*outliers, 0)]

    def project():
        return [penrose.matmul(x, weight, bias=bias) for weight, bias in zip(weights, biases, strict=True)]

    with device.record() as program:
        out = penrose.scaled_dot_product_attention(*project())
    program.run()
    q, k, v = (tensor.numpy().astype(float) for tensor in project())
    scores = q @ k.T / 8
    terms = np.exp(scores - scores.max(-1, keepdims=True))
    assert_allclose(out.numpy(), terms / terms.sum(-1, keepdims=True) @ v, atol=0.02)
