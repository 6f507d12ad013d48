"""Ops beyond core ATen, and those whose shapes depend on values. sweep_opinfo.py has the core ones."""

import math

import pytest
from compiled import compiled, error, penrose, same, torch

nn, F = torch.nn, torch.nn.functional


def test_shapes_and_branches_that_depend_on_values():
    def choose(x):
        count = (x > 0).sum().item()
        either = torch.cond(x.sum() > 0, lambda y: y * 2, lambda y: y - 1, (x,))
        return x[x > 0] * count, x[:, x[0] > 0], x.nonzero(), either, x.round().unique(return_counts=True)

    run, x = compiled(choose), torch.randn(4, 5)
    for given in x, -x, x, torch.zeros(4, 5):
        torch.testing.assert_close(run(given), choose(given))


def test_complex_numbers_and_fourier_transforms():
    def rotate(x, turns):
        rotated = torch.view_as_real(torch.view_as_complex(x.reshape(3, 5, 2)) * turns.conj()).flatten(1)
        spectrum = torch.fft.rfft2(rotated, norm="ortho")
        return spectrum.abs(), torch.fft.irfft(spectrum / turns[0], 11), torch.fft.fft(turns[1:] + 1j), turns.imag

    same(rotate, torch.randn(3, 10), torch.polar(torch.ones(5), torch.randn(5)))
    with pytest.raises(Exception, match="lacks complex numbers in aten.tanh"):
        compiled(lambda z: z.tanh())(torch.ones(2, dtype=torch.complex64))


def test_special_functions():
    x = torch.cat([torch.linspace(-9.01, 9, 500), torch.tensor([0, -2, 1e20, math.inf, -math.inf, math.nan])])
    y = torch.cat([torch.linspace(-1, 1, 501), 1 - torch.logspace(-7, -1, 20), torch.tensor([1e-20, 2])])
    results = compiled(lambda x, y: (x.erfc(), y.erfinv(), x.lgamma(), x.digamma()))(x, y)
    torch.testing.assert_close(results[:2], (x.erfc(), y.erfinv()), rtol=1e-5, atol=0, equal_nan=True)
    exact = x.double().lgamma().float(), x.double().digamma().float()
    torch.testing.assert_close(results[2:], exact, rtol=1e-5, atol=1e-5, equal_nan=True)


@pytest.mark.parametrize("is_weight", [False, True])
@torch.no_grad()
def test_grouped_products(is_weight):
    rows, experts = torch.randn(9, 48).bfloat16(), torch.randn(3, 40, 48).bfloat16()
    run = compiled(lambda rows, experts, ends: torch._grouped_mm(rows, experts.mT, ends))
    experts = nn.Parameter(experts) if is_weight else experts
    got = run(rows, experts, torch.tensor([4, 4, 9], dtype=torch.int32))
    assert ("expert" in penrose.torch.programs()[-1].describe()) == is_weight
    assert error(got, torch.cat([rows[:4] @ experts[0].T, rows[4:] @ experts[2].T])) < 1e-2


def test_common_divisors_and_multiples():
    a, b = torch.tensor([1134903170, 0, -12, 0, 7]), torch.tensor([1836311903, 5, 18, 0, 0])  # Fibonacci's are slowest
    same(lambda a, b: (a.gcd(b), a[1:].lcm(b[1:])), a, b)


def test_statistics():
    x = torch.randn(6, 9)
    same(lambda x: (x.histc(7), x.median(1), x.kthvalue(2, 0), x.round().cummax(1), x.logcumsumexp(0)), x)


def test_integer_windows_are_exact_or_fail():
    def slide(x):
        return F.conv2d(x, x[:, :, :2, :2]), F.avg_pool2d(x, 3, 2, 1, count_include_pad=False), F.max_pool2d(x, 2)

    same(slide, x := torch.randint(-500, 500, (1, 2, 6, 6)))
    with pytest.raises(penrose.Error, match="does not fit"):
        compiled(slide)(x * 100)


def test_antialiased_resizing():
    def resize(x):
        return [F.interpolate(x, (5, 17), mode=mode, antialias=True) for mode in ("bilinear", "bicubic")]

    same(resize, torch.randn(1, 2, 13, 9))


def test_distributions():
    def draw(weights, x):
        chosen = torch.multinomial(weights, 4000, True), torch.multinomial(weights.expand(4000, 3), 2)
        return *chosen, torch.randint(-3, 2, (4000,)), torch.normal(x, 2.0), x.clone().uniform_(1, 3)

    weights = torch.tensor([0.75, 0, 0.25])
    many, pairs, whole, normal, uniform = compiled(draw)(weights, torch.ones(4000))
    assert all((drawn.bincount() / 4000 - weights).abs().max() < 0.03 for drawn in (many, pairs[:, 0]))
    assert (pairs.sum(1) == 2).all() and ((whole + 3).bincount() / 4000 - 0.2).abs().max() < 0.03
    assert abs(normal.mean() - 1) < 0.12 and abs(normal.std() - 2) < 0.1
    assert uniform.min() >= 1 and uniform.max() < 3 and abs(uniform.mean() - 2) < 0.04
    with pytest.raises(penrose.Error, match="probabilities"):
        compiled(draw)(-weights, torch.ones(4000))


@torch.no_grad()
@torch._dynamo.config.patch(allow_rnn=True)
def test_layers_that_pytorch_has_cpu_kernels_for():
    lstm, attention = nn.LSTM(16, 8, bidirectional=True), nn.MultiheadAttention(16, 2, batch_first=True).eval()
    encoders = [nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, norm_first=n).eval() for n in (False, True)]

    def layers(x, padding):
        masked = encoders[0](x, src_key_padding_mask=padding), attention(x, x, x, padding)
        return lstm(x), encoders[1](x), attention(x, x, x, need_weights=False)[0], *masked

    same(layers, torch.randn(2, 3, 16), torch.arange(3) > torch.tensor([[2], [1]]))


def test_gradients_of_volumes():
    model = nn.Sequential(
        *(nn.ReplicationPad3d(1), nn.utils.parametrizations.weight_norm(nn.Conv3d(2, 4, 2, (2, 1, 1)))),
        *(nn.MaxPool3d((1, 2, 2)), nn.ConvTranspose3d(4, 2, 2, 2), nn.AvgPool3d(2, 1), nn.AdaptiveAvgPool3d(2)),
    )
    x = torch.randn(1, 2, 3, 4, 4, requires_grad=True)
    got, want = (
        torch.autograd.grad(run(x).square().sum(), [x, *model.parameters()]) for run in (compiled(model), model)
    )
    assert max(map(error, got, want)) < 1e-4
