"""examples/minilm/embed.py, on a tiny random encoder."""

import json
import runpy
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

EXAMPLE = Path(__file__).parents[3] / "examples" / "minilm" / "embed.py"
WIDTH, HEADS, LAYER = 64, 2, "encoder.layer.0"
LINEARS = [f"attention.self.{part}" for part in ("query", "key", "value")]
LINEARS += ["attention.output.dense", "intermediate.dense", "output.dense"]


def random_weights(random):
    shapes = {f"embeddings.{kind}_embeddings.weight": (50, WIDTH) for kind in ("word", "position", "token_type")}
    for name in LINEARS:
        shapes |= {f"{LAYER}.{name}.weight": (WIDTH, WIDTH), f"{LAYER}.{name}.bias": (WIDTH,)}
    for name in ("embeddings", f"{LAYER}.attention.output", f"{LAYER}.output"):
        shapes |= {f"{name}.LayerNorm.{part}": (WIDTH,) for part in ("weight", "bias")}
    return {
        name: random.normal(name.endswith("LayerNorm.weight"), 0.125, shape).astype("f")
        for name, shape in shapes.items()
    }


def reference(w, tokens):
    """The mean over one sentence, which has no padding."""

    def linear(x, name):
        return x @ w[f"{LAYER}.{name}.weight"].T + w[f"{LAYER}.{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    words, places, types = (w[f"embeddings.{kind}_embeddings.weight"] for kind in ("word", "position", "token_type"))
    x = norm(words[tokens] + places[: len(tokens)] + types[0], "embeddings")
    q, k, v = (linear(x, name).reshape(len(x), HEADS, -1).swapaxes(0, 1) for name in LINEARS[:3])
    terms = np.exp(q @ k.swapaxes(1, 2) / np.sqrt(WIDTH / HEADS))
    attended = (terms / terms.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
    x = norm(linear(attended, "attention.output.dense") + x, f"{LAYER}.attention.output")
    hidden = linear(x, "intermediate.dense")
    hidden = hidden / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (hidden + 0.044715 * hidden**3)))
    return norm(linear(hidden, "output.dense") + x, f"{LAYER}.output").mean(0)


def test_the_encoder_matches_numpy_and_fuses_its_attention(device, tmp_path):
    random = np.random.default_rng(0)
    weights, tokens, lengths = random_weights(random), random.integers(0, 50, (2, 40)), [40, 13]
    save_file(weights, tmp_path / "model.safetensors")
    config = {"num_attention_heads": HEADS, "num_hidden_layers": 1, "layer_norm_eps": 1e-12}
    (tmp_path / "config.json").write_text(json.dumps(config))
    encoder = runpy.run_path(str(EXAMPLE))["Encoder"](device, tmp_path)
    inputs = device.tensor(tokens), device.tensor(np.arange(40) < np.reshape(lengths, (2, 1)), "bf16")
    with device.record() as program:
        means = encoder(*inputs)
    assert "attention(" in program.describe()
    program.run()
    wanted = [reference(weights, row[:length]) for row, length in zip(tokens, lengths, strict=True)]
    np.testing.assert_allclose(means.numpy(), wanted, atol=0.03)
