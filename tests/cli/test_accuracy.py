"""Tiny random models against the NumPy reference, against ttsim, and on every board."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pytest
import reference
from command import PROSE, read_logits, succeed
from tiny_model import CONFIGS, GRANITE_MOE, LLAMA, QWEN3_5, QWEN3_MOE, YARN, weights_for, write_checkpoint, write_gguf

DIGESTS = Path(__file__).with_name("digests.json")
PROMPT = PROSE[200:333]


@pytest.fixture(scope="module", params=CONFIGS)
def model(request, tmp_path_factory):
    config = CONFIGS[request.param]
    weights = weights_for(config)
    return write_checkpoint(tmp_path_factory.mktemp("models") / request.param, config, weights), config, weights


def generate(folder, path, *options, env=None):
    succeed("run", folder, "--raw", "--temp", 0, "-n", 5, "--logits", path, *options, text=PROMPT, env=env)
    return path.read_bytes()


def score(folder, config, text, *options):
    done = succeed("perplexity", folder, "--json", "--logits", folder / "logits", *options, text=text)
    return json.loads(done.stdout)["perplexity"], read_logits(folder / "logits", config)


def assert_close(found, expected, largest, typical):
    assert np.abs(found - expected).max() <= largest
    assert np.sqrt(np.mean((found - expected) ** 2)) <= typical


# The logits' deviation is 1.5. In bf16, transformers itself is off by up to 0.44, and typically by up to 0.039.
@pytest.mark.parametrize(("options", "largest", "typical"), [([], 0.9, 0.08), (["--format", "bf16"], 0.6, 0.04)])
def test_perplexity_and_divergence(model, options, largest, typical):
    folder, config, weights = model
    text = PROSE[200:500]
    ids = np.frombuffer(text, np.uint8)
    expected, (printed, found) = reference.logits(config, weights, ids), score(folder, config, text, *options)
    assert printed == pytest.approx(reference.perplexity(found, ids), rel=1e-5)
    assert printed == pytest.approx(reference.perplexity(expected, ids), rel=0.01)
    assert reference.mean_kl(expected, found) <= 0.01
    assert_close(found, expected, largest, typical)


def test_a_prompt_of_4096_tokens(tmp_path):
    config = LLAMA | {"max_position_embeddings": 4096, "num_attention_heads": 2, "num_key_value_heads": 1}
    weights, ids = weights_for(config), np.frombuffer(PROSE[:4096], np.uint8)
    printed, found = score(write_checkpoint(tmp_path, config, weights), config, ids.tobytes())
    expected = reference.logits(config, weights, ids)
    assert printed == pytest.approx(reference.perplexity(expected, ids), rel=0.01)
    assert reference.mean_kl(expected, found) <= 0.01
    assert_close(found[-512:], expected[-512:], 0.9, 0.08)


def test_decoding_follows_the_reference(model, tmp_path):
    folder, config, weights = model
    generate(folder, tmp_path / "logits")
    found = read_logits(tmp_path / "logits", config)
    ids = [*PROMPT, *found.argmax(-1)[:-1]]
    assert len(found) == 5
    assert_close(found, reference.logits(config, weights, ids)[len(PROMPT) - 1 :], 0.4, 0.09)


def test_a_recurrent_model_forgets_all_at_position_0(tmp_path):
    folder = write_checkpoint(tmp_path, QWEN3_5, weights_for(QWEN3_5))
    _, found = score(folder, QWEN3_5, PROMPT[:40] * 2, "--context", 40)
    assert np.array_equal(found[:40], found[40:])


def test_qwen3_5_with_its_part_for_images(tmp_path):
    weights = weights_for(QWEN3_5)
    text = {key: value for key, value in QWEN3_5.items() if key != "architectures"}
    config = {"model_type": "qwen3_5", "architectures": ["Qwen3_5ForConditionalGeneration"], "text_config": text}
    renamed = {name.replace("model.", "model.language_model."): weight for name, weight in weights.items()}
    whole = write_checkpoint(tmp_path / "whole", config, renamed | {"model.visual.pos_embed.weight": np.ones((4, 8))})
    alone = write_checkpoint(tmp_path / "alone", QWEN3_5, weights)
    assert np.array_equal(score(whole, text, PROMPT[:9])[1], score(alone, text, PROMPT[:9])[1])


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


@pytest.mark.parametrize("model", ["llama", "qwen3_5"], indirect=True)
def test_same_bytes_with_any_harvesting(model, tmp_path):
    folder = model[0]
    expected = generate(folder, tmp_path / "logits")
    random = np.random.default_rng(0)
    for _ in range(5):
        columns = 0x3FFF - sum(1 << int(bit) for bit in random.choice(14, random.integers(0, 5), replace=False))
        banks = 0xFF & ~(1 << random.integers(0, 9))
        device = f"emu:columns={columns:#x},banks={banks:#x}"
        assert generate(folder, tmp_path / "logits", "--device", device) == expected, device


@pytest.mark.parametrize("model", ["llama", "gpt2"], indirect=True)
def test_clean_under_the_checker_and_the_same_under_a_seed(model, tmp_path):
    folder = model[0]
    found = generate(folder, tmp_path / "logits", env={"PENROSE_CHECK": "1", "PENROSE_SEED": "1"})
    assert hashlib.sha256(found).hexdigest() == json.loads(DIGESTS.read_text())[folder.name]


def test_a_prompt_of_two_passes(tmp_path):
    config = LLAMA | {"max_position_embeddings": 4096, "num_attention_heads": 1, "num_key_value_heads": 1}
    weights, text = weights_for(config), PROSE[:2100]
    folder = write_checkpoint(tmp_path, config, weights)
    succeed("run", folder, "--raw", "--temp", 0, "-n", 2, "--logits", tmp_path / "logits", text=text)
    found = read_logits(tmp_path / "logits", config)
    assert_close(found, reference.logits(config, weights, [*text, found[0].argmax()])[-2:], 0.4, 0.09)


def test_a_cache_of_8_bits(tmp_path):
    weights = weights_for(LLAMA)
    folder = write_checkpoint(tmp_path, LLAMA, weights)
    narrow = generate(folder, tmp_path / "logits", "--kv-cache", "bfp8", env={"PENROSE_CHECK": "1"})
    found = read_logits(tmp_path / "logits", LLAMA)
    assert_close(found, reference.logits(LLAMA, weights, [*PROMPT, *found.argmax(-1)[:-1]])[-5:], 0.4, 0.09)
    assert narrow != generate(folder, tmp_path / "logits")


@pytest.mark.parametrize("config", [QWEN3_MOE, QWEN3_MOE | {"norm_topk_prob": False}, GRANITE_MOE])
def test_experts_follow_the_reference(config, tmp_path):
    weights = weights_for(config)
    folder, exact = write_checkpoint(tmp_path, config, weights), reference.Llama(config, weights)
    generate(folder, tmp_path / "logits", "--format", "bf16")
    decoded = read_logits(tmp_path / "logits", config)
    found = np.concatenate([score(folder, config, PROMPT, "--format", "bf16")[1][:-1], decoded])
    expected = exact.logits([*PROMPT, *decoded.argmax(-1)[:-1]])
    is_clear = exact.closest_choice > 0.05  # else rounding may rightly choose another expert
    assert is_clear.mean() > 0.8 and is_clear[-4:].sum() >= 2
    assert_close(found[is_clear], expected[is_clear], 0.6, 0.04)


HYBRID = QWEN3_5 | {"head_dim": 32, "full_attention_interval": 2}


@pytest.mark.parametrize("config", [QWEN3_MOE, GRANITE_MOE, HYBRID, LLAMA | {"rope_scaling": YARN}])
def test_a_split_gguf_and_its_conversion_give_what_the_checkpoint_does(config, tmp_path):
    def logits_of(model):
        succeed("perplexity", model, "--format", "bf16", "--logits", tmp_path / "logits", text=PROMPT[:20])
        return read_logits(tmp_path / "logits", config)

    weights = weights_for(config)
    write_gguf(tmp_path / "model.gguf", config, weights, split_max_tensors=10)
    first = min(tmp_path.glob("model-*-of-*.gguf"))
    found = logits_of(first)
    # DeltaNet's heads come in another order, and so do the terms of the sum after them.
    assert np.abs(found - logits_of(write_checkpoint(tmp_path / "folder", config, weights))).max() <= 0.1 * (
        config is HYBRID
    )
    succeed("convert", first, "--format", "bf16", "-o", tmp_path / "converted.safetensors")
    assert np.array_equal(logits_of(tmp_path / "converted.safetensors"), found)
