"""Tiny random models against the NumPy reference, against ttsim, and on every board."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pytest
import reference
from command import PROSE, read_logits, succeed
from tiny_model import LLAMA, llama_shapes, random_weights, write_checkpoint

DIGESTS = Path(__file__).with_name("digests.json")
CONFIGS = {
    "llama": LLAMA,
    "llama_tied_with_biases": LLAMA
    | {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True, "head_dim": 12, "num_key_value_heads": 6},
}
PROMPT = PROSE[200:333]  # one more pass of prefill than a whole one


@pytest.fixture(scope="module", params=CONFIGS)
def model(request, tmp_path_factory):
    config = CONFIGS[request.param]
    weights = random_weights(llama_shapes(config))
    return write_checkpoint(tmp_path_factory.mktemp("models") / request.param, config, weights), config, weights


def generate(folder, path, *options, env=None):
    succeed("run", folder, "--raw", "--temp", 0, "-n", 5, "--logits", path, *options, text=PROMPT, env=env)
    return path.read_bytes()


@pytest.mark.parametrize(("options", "largest_error"), [([], 0.5), (["--format", "bf16"], 0.2)])
def test_perplexity_and_divergence(model, tmp_path, options, largest_error):
    folder, config, weights = model
    ids = np.frombuffer(PROSE[:2048], np.uint8)
    done = succeed("perplexity", folder, "--json", "--logits", tmp_path / "logits", *options, text=ids.tobytes())
    expected, found = reference.llama(config, weights, ids), read_logits(tmp_path / "logits", config)
    assert json.loads(done.stdout)["perplexity"] == pytest.approx(reference.perplexity(found, ids), rel=1e-5)
    assert reference.perplexity(found, ids) == pytest.approx(reference.perplexity(expected, ids), rel=0.01)
    assert reference.mean_kl(expected, found) <= 0.01
    assert np.abs(found - expected).max() <= largest_error


def test_decoding_follows_the_reference(model, tmp_path):
    folder, config, weights = model
    generate(folder, tmp_path / "logits")
    found = read_logits(tmp_path / "logits", config)
    ids = [*PROMPT, *found.argmax(-1)[:-1]]
    assert len(found) == 5
    assert np.abs(found - reference.llama(config, weights, ids)[len(PROMPT) - 1 :]).max() <= 0.3


def test_same_bytes_as_ttsim_on_every_board(model, tmp_path):
    folder = model[0]
    recorded = json.loads(DIGESTS.read_text())
    if library := os.environ.get("TTSIM_LIB"):
        witnessed = generate(folder, tmp_path / "logits", "--device", f"ttsim:{library}")
        recorded[folder.name] = hashlib.sha256(witnessed).hexdigest()
        if os.environ.get("PENROSE_RECORD"):
            DIGESTS.write_text(json.dumps(recorded, indent=2, sort_keys=True) + "\n")
    for device, threads in [("emu:p150-140", 1), ("emu:p150", 2), ("emu:p100", 3)]:
        found = generate(folder, tmp_path / "logits", "--device", device, env={"PENROSE_THREADS": str(threads)})
        assert hashlib.sha256(found).hexdigest() == recorded[folder.name], device


def test_same_bytes_with_any_harvesting(model, tmp_path):
    folder = model[0]
    expected = generate(folder, tmp_path / "logits")
    random = np.random.default_rng(0)
    for _ in range(10):
        columns = 0x3FFF - sum(1 << int(bit) for bit in random.choice(14, random.integers(0, 5), replace=False))
        banks = 0xFF & ~(1 << random.integers(0, 9))
        device = f"emu:columns={columns:#x},banks={banks:#x}"
        assert generate(folder, tmp_path / "logits", "--device", device) == expected, device
