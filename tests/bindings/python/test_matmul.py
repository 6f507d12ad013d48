"""Products as NumPy and PyTorch define them: their precision, NaN and infinity, and the axes of a bias."""

import numpy as np
import penrose
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def test_the_identity_changes_no_fp32_value(device):
    x = np.float32([2049, 1.0009, 100001])
    assert_array_equal((device.tensor(x, "fp32") @ device.tensor(np.eye(3), "fp32")).numpy(), x)


@pytest.mark.parametrize("format", ["fp32", "bf16"])
@pytest.mark.parametrize(
    ("a", "b", "activation", "expected"),
    [
        ([np.nan, 1], [0, 1], None, np.nan),
        ([np.inf, 1], [0.001, 1], None, np.inf),
        ([np.nan, 1], [-1, 1], "relu", np.nan),
    ],
)
def test_nan_and_infinity_propagate(device, format, a, b, activation, expected):
    product = penrose.matmul(device.tensor(a, format), device.tensor(b, format), activation=activation)
    assert_array_equal(product.numpy(), expected)


def test_a_nan_from_an_op_needs_the_ieee_fidelity(device):
    x, w = penrose.rsqrt(device.tensor([-1.0, 1.0], "bf16")), device.tensor([0.0, 1.0], "bf16")
    with pytest.raises(penrose.Error, match="matmul: .* NaN"):
        (x @ w).numpy()
    assert np.isnan(penrose.matmul(x, w, fidelity="ieee").numpy())


@pytest.mark.parametrize(
    ("a", "b", "bias"),
    [
        ((4,), (2, 2, 4, 3), (2, 1, 1)),
        ((4,), (2, 2, 4, 3), (2, 3)),
        ((4,), (4, 3), (3,)),
        ((2, 2, 3, 4), (4,), (2, 1, 1)),
        ((2, 3, 4), (4,), (3,)),
        ((4,), (4,), ()),
    ],
)
def test_a_bias_broadcasts_against_the_product_as_numpy_shapes_it(device, a, b, bias):
    random = np.random.default_rng(0)
    arrays = [random.normal(size=shape).astype(np.float32) for shape in (a, b, bias)]
    x, w, added = (device.tensor(array, "fp32") for array in arrays)
    expected = arrays[0] @ arrays[1] + arrays[2]
    assert_allclose(penrose.matmul(x, w, bias=added).numpy(), expected, atol=1e-5, strict=True)
