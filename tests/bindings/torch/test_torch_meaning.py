"""Types, errors, weights, state and shapes."""

import gc
import math

import numpy as np
import pytest
from compiled import compiled, error, penrose, same, torch

nn, F = torch.nn, torch.nn.functional


@pytest.fixture
def uploads(monkeypatch):
    """The shapes of the weights that go to the device."""
    shapes, upload = [], penrose.torch.weights.upload
    monkeypatch.setattr(penrose.torch.weights, "upload", lambda to, host: (shapes.append(host.shape), upload(to, host)))
    return shapes


def test_promotion():
    def mix(i, b, h, u, f):
        return (
            i / 2,
            i + b,
            b + b,
            h * 2.5,
            h + f,
            h + i,
            h * f[0],
            u + 200,
            u.to(torch.int8),
            i > 1.5,
            b.sum(),
            i // -2,
        )

    i, f = torch.tensor([3, -4, 2**24 + 1]), torch.randn(3)
    same(mix, i, i > 0, f.bfloat16(), torch.tensor([1, 100, 255], dtype=torch.uint8), f)


def test_nan_and_infinity():
    def each(x):
        return x.relu(), x.max(), x.argmax(), x.softmax(0), x.clamp(0, 1), x == x, x[None] @ x[:, None], x.sort()[1]

    same(each, torch.tensor([1, math.nan, -math.inf, 0]))


def test_a_cast_to_fp16_rounds():
    x = torch.randn(4000) * 2.0 ** torch.randint(-28, 18, (4000,))
    x[:6] = torch.tensor([2049, 2051, 65519, 65520, -math.inf, 2.0**-25])
    assert torch.equal(compiled(lambda x: x.half().float())(x), x.half().float())


@pytest.mark.parametrize(
    "function, value",
    [
        (lambda x: x + 0, 2**31),
        (lambda x: x + 1, 2**31 - 1),
        (lambda x: x * x % 7, 70000),
        (lambda x: x.sum(), 2**30),
        (lambda x: (x * 1e6).long(), 10**6),
        (lambda x: x + 2**40, 1),
    ],
)
def test_int64_never_wraps(function, value):
    with pytest.raises(penrose.Error, match="does not fit"):
        compiled(function)(torch.full((3,), value))


def test_bad_values_fail_and_the_next_call_works():
    table = torch.randn(5, 8)
    look_up = compiled(lambda i, divisor: F.embedding(i // divisor, table))
    for index, divisor, message in (5, 1, "no row 5"), (-1, 1, "no row -1"), (1, 0, "division by zero"):
        with pytest.raises(penrose.Error, match=message):
            look_up(torch.tensor([index]), torch.tensor([divisor]))
    assert torch.equal(look_up(torch.tensor([4]), torch.tensor([2])), table[2:3])


def test_refusals_name_the_op_and_the_line():
    def model(x):
        return torch.i0(x) + 1

    with pytest.raises(Exception, match=r"lacks aten.i0.*test_torch_meaning.py\", line \d+.*torch.i0\(x\)"):
        compiled(model)(torch.ones(3))
    with pytest.raises(Exception, match="lacks torch.float64"):
        compiled(lambda x: x.double().exp())(torch.ones(3))
    with pytest.raises(Exception, match="no option 'weight'"):
        compiled(lambda x: x + 1, weight="bfp8")(torch.ones(3))
    assert compiled(lambda x: x.double() * 2, float64="fp32")(torch.ones(1)).dtype is torch.float64


@pytest.mark.parametrize("repeats", [(), (1, 2)])
def test_what_pytorch_leaves_to_the_host_is_reported(repeats):
    def inner(x):
        return x * 2

    def straight(x):
        print(end="")
        return inner(x)

    def looping(x):
        for _ in repeats:
            print(end="")
        return inner(x)

    with pytest.warns(penrose.torch.GraphBreakWarning, match="host runs it") as seen:
        assert compiled(looping if repeats else straight, fullgraph=False)(torch.ones(1)) == 2
    assert __file__ in [warning.filename for warning in seen]


def test_constants_in_float64_are_exact():
    def add_table(x):
        return x + (torch.arange(len(x), dtype=torch.float64) * 1234567.89).sin().float()

    run = compiled(add_table)
    for count in 50, 60:
        torch.testing.assert_close(run(x := torch.randn(count)), add_table(x))
    with pytest.raises(Exception, match="lacks torch.float64"):
        compiled(lambda x: x * torch.arange(3, dtype=torch.float64).sin())(torch.ones(3))


def test_in_place_ops_and_views():
    def change(x, y):
        x[1:, ::2] += y[:2, :2]
        y.mul_(x.sum()).relu_()
        x[x > 1] = 0
        return x.t(), (y * 2).t()

    same(change, torch.randn(3, 4), torch.randn(4, 3).t())
    x = torch.randn(2, 3, 4)
    assert compiled(lambda x: x.permute(2, 0, 1) * 2)(x).stride() == (x.permute(2, 0, 1) * 2).stride()


@torch.no_grad()
def test_weights_go_up_once_and_again_when_they_change(uploads):
    model, x = nn.Linear(40, 8), torch.randn(3, 40)
    run = compiled(model)
    for rows in 3, 3, 5, 70:
        assert error(run(x := torch.randn(rows, 40)), model(x)) < 1e-5
    assert len(uploads) == 2
    changes = [
        lambda: model.weight.mul_(2),
        lambda: model.weight.data.add_(1),
        lambda: model.load_state_dict(nn.Linear(40, 8).state_dict()),
        lambda: setattr(model.weight, "data", torch.randn(8, 40)),
        lambda: setattr(model, "weight", nn.Parameter(torch.randn(8, 40))),
    ]
    for change in changes:
        uploads.clear()
        change()
        assert error(run(x), model(x)) < 1e-5 and error(run(x), model(x)) < 1e-5
        assert uploads.count((40, 8)) == 1
    shared = model.weight.detach().numpy()
    for _ in range(3):
        np.negative(shared, out=shared)
        assert error(run(x), model(x)) < 1e-5


@torch.no_grad()
def test_weights_that_dlpack_shares():
    model, x = nn.Linear(4, 4), torch.randn(2, 4)
    shared, saved_bias, run = np.from_dlpack(model.weight.detach()), model.bias.detach(), compiled(model)
    for _ in range(3):
        assert error(run(x), model(x)) < 1e-5
        shared *= 2
    assert penrose.torch.weights.is_untouched(saved_bias), "an ordinary alias should not cost a checksum at each call"


@torch.no_grad()
def test_weights_that_are_mapped_from_a_file(tmp_path, uploads):
    model, x = nn.Linear(4, 4, bias=False), torch.randn(2, 4)
    torch.save(model.state_dict(), tmp_path / "model.pt")
    model.load_state_dict(torch.load(tmp_path / "model.pt", mmap=True), assign=True)
    run = compiled(model)
    run(x)
    assert penrose.torch.weights.is_untouched(model.weight)
    model.weight.data.neg_()
    assert error(run(x), model(x)) < 1e-5


@torch.no_grad()
def test_models_of_one_class_keep_their_own_weights_and_free_them():
    with penrose.open("emu:p100") as device:
        run, x = compiled(lambda model, x: model(x), device=device), torch.randn(2, 512)
        models = [nn.Linear(512, 512).bfloat16() for _ in range(3)]
        assert all(error(run(model, x.bfloat16()), model(x.bfloat16())) < 2e-2 for model in models * 2)
        free = device.free_bytes
        del models[1:]
        gc.collect()
        assert device.free_bytes >= free + 2 * 512 * 512 * 2


@torch.inference_mode()
def test_state_stays_on_the_device(uploads):
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.keys, self.count = nn.Buffer(torch.zeros(2, 40, 16)), nn.Buffer(torch.tensor([0]))

        def forward(self, key):
            self.keys.index_copy_(1, self.count, key)
            self.count.add_(1)
            return self.keys.sum(1)

    plain, model = Cache(), Cache()
    run = compiled(model)
    for step in range(6):
        if step == 4:
            assert len(uploads) == 2
            model.keys.zero_(), plain.keys.zero_()
        key = torch.randn(2, 1, 16)
        torch.testing.assert_close((run(key), model.state_dict()), (plain(key), plain.state_dict()))
    assert len(uploads) == 3 and "put_rows" in penrose.torch.programs()[-1].describe()
    model.count.fill_(40)
    with pytest.raises(penrose.Error, match="index"):
        run(key)
    model.count.fill_(6)
    torch.testing.assert_close((run(key), model.state_dict()), (plain(key), plain.state_dict()))


@torch.no_grad()
def test_precision_controls():
    model, x = nn.Linear(64, 64), torch.randn(32, 64)
    want, run = model(x), compiled(model)
    assert error(run(x), want) < 1e-6
    torch.set_float32_matmul_precision("high")
    try:
        assert 1e-5 < error(run(x), want) < 3e-3
    finally:
        torch.set_float32_matmul_precision("highest")
    assert error(run(x), want) < 1e-6
    heads, attend = [torch.randn(1, 2, 9, 16)] * 3, lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True)
    assert 1e-5 < error(compiled(attend, fidelity="hifi4")(*heads), attend(*heads)) < 3e-3
    with torch.autocast("cpu", torch.bfloat16):
        assert run(x).dtype is torch.bfloat16 and error(run(x), want) < 2e-2
    assert 1e-3 < error(compiled(model.bfloat16(), weights="bfp8")(x.bfloat16()), want) < 3e-2
    assert "bfp8" in penrose.torch.programs()[-1].describe()
    with torch.enable_grad(), pytest.raises(Exception, match="cannot have gradients"):
        compiled(model, weights="bfp8")(x.bfloat16())


def test_python_numbers_that_change():
    run = compiled(lambda x, factor, count: x[:count] * factor + count)
    for factor, count in (0.5, 2), (1.5, 3), (2.5, 4):
        torch.testing.assert_close(run(x := torch.randn(6), factor, count), x[:count] * factor + count)


def test_random_numbers_follow_the_seed():
    draw = compiled(lambda x: (torch.rand_like(x), torch.randn_like(x), F.dropout(x, 0.25)))
    x = torch.ones(100, 100)
    torch.manual_seed(1)
    (uniform, normal, dropped), second = draw(x), draw(x)
    torch.manual_seed(1)
    assert torch.equal(draw(x)[0], uniform) and not torch.equal(second[0], uniform)
    assert (uniform.flatten().sort()[0] - torch.linspace(0, 1, 10000)).abs().max() < 0.02
    assert abs(normal.mean()) < 0.04 and abs(normal.std() - 1) < 0.03
    assert abs((dropped == 0).float().mean() - 0.25) < 0.02 and abs(dropped.mean() - 1) < 0.03


@torch.no_grad()
def test_exported_program(tmp_path):
    model = nn.Sequential(nn.Linear(8, 40), nn.GELU(), nn.LayerNorm(40))
    batch = ({0: torch.export.Dim("batch")},)
    torch.export.save(torch.export.export(model, (torch.randn(3, 8),), dynamic_shapes=batch), tmp_path / "model.pt2")
    run = penrose.torch.load(tmp_path / "model.pt2", device="emu:p100")
    for rows in 3, 7:
        assert error(run(x := torch.randn(rows, 8)), model(x)) < 1e-5
