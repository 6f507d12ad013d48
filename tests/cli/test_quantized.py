"""Models whose weights stay in GGUF's blocks, against the reference on the values that those blocks hold."""

import json

import gguf
import numpy as np
import pytest
import reference
from command import PROSE, read_logits, refusal, succeed
from gguf import GGMLQuantizationType as Type
from tiny_model import CONFIGS, LLAMA, QWEN3_MOE, weights_for, write_checkpoint, write_gguf

PROMPT = PROSE[200:240]
BLOCKS = {"hidden_size": 64, "intermediate_size": 96, "head_dim": 32}
TYPES = {"v_proj": Type.Q8_0, "up_proj": Type.Q5_1, "down_proj": Type.Q5_0, "embed": Type.Q4_1, "mlp.gate.": None}


def mixed(name):
    return next((kind for part, kind in TYPES.items() if part in name), Type.Q4_0)


def as_stored(weights, type_of):
    kinds = {name: type_of(name) for name, weight in weights.items() if weight.ndim > 1 and type_of(name)}
    return weights | {name: gguf.dequantize(gguf.quantize(weights[name], kind), kind) for name, kind in kinds.items()}


def generate(model, config, *options):
    path = model.parent / "logits"
    succeed("run", model, "--raw", "--temp", 0, "-n", 4, "--logits", path, *options, text=PROMPT)
    return read_logits(path, config)


def assert_follows(found, config, weights):
    expected = reference.logits(config, weights, [*PROMPT, *found.argmax(-1)[:-1]])[-len(found) :]
    assert np.abs(found - expected).max() <= 0.3


def bench(model, *options):
    return json.loads(succeed("bench", "model", model, "--json", "--prompt", 0, *options).stdout)


@pytest.mark.parametrize(
    "config",
    [
        LLAMA | BLOCKS | {"tie_word_embeddings": True, "attention_bias": True},
        CONFIGS["qwen3"] | BLOCKS | {"head_dim": 48},  # the output projection is widened, for the heads' padding
        QWEN3_MOE | BLOCKS | {"num_experts_per_tok": 6},  # all, so that rounding cannot change the choice
    ],
)
def test_a_file_and_its_conversion_keep_their_blocks(config, tmp_path):
    weights = weights_for(config)
    source = write_gguf(tmp_path / "model.gguf", config, weights, type_of=mixed)
    found = generate(source, config)
    assert_follows(found, config, as_stored(weights, mixed))
    report = json.loads(succeed("convert", source, "-o", tmp_path / "kept.safetensors", "--json").stdout)
    formats = {row["tensor"].removeprefix("model."): row["format"] for row in report}
    assert (formats["embed_tokens.weight"], formats["layers.1.self_attn.v_proj.weight"]) == ("q4_1", "q8_0")
    assert ("lm_head.weight" in formats) != config["tie_word_embeddings"]
    assert np.array_equal(generate(tmp_path / "kept.safetensors", config, "--device", "emu:p100"), found)


@pytest.mark.parametrize("kind", [Type.Q8_0, Type.Q4_0])
def test_a_checkpoint_is_rounded_as_llama_cpp_rounds_it(kind, tmp_path):
    config, format = LLAMA | BLOCKS, kind.name.lower()
    weights = weights_for(config)
    folder = write_checkpoint(tmp_path / "model", config, weights)
    found = generate(folder, config, "--format", format)
    assert_follows(found, config, as_stored(weights, lambda name: None if "embed" in name else kind))
    succeed("convert", folder, "-o", tmp_path / "rounded.safetensors", "--format", format)
    assert np.array_equal(generate(tmp_path / "rounded.safetensors", config), found)


def test_inputs_that_are_not_whole_blocks_stay_bf16(tmp_path):
    folder = write_checkpoint(tmp_path / "model", LLAMA, weights_for(LLAMA))
    report = json.loads(succeed("convert", folder, "-o", tmp_path / "out", "--format", "q8_0", "--json").stdout)
    quantized = {row["tensor"].split(".")[-2] for row in report if row["format"] == "q8_0"}
    assert quantized == {"o_proj", "down_proj"}  # whose inputs are padded anyway
    assert_follows(generate(tmp_path / "out", LLAMA), LLAMA, weights_for(LLAMA))


def test_a_damaged_block_is_refused_by_name(tmp_path):
    config = LLAMA | BLOCKS
    path = write_gguf(tmp_path / "model.gguf", config, weights_for(config), type_of=mixed)
    tensor = next(tensor for tensor in gguf.GGUFReader(path, "r+").tensors if tensor.name == "blk.1.attn_k.weight")
    tensor.data[37, 18:20] = np.float16([np.nan]).view(np.uint8)
    for command in (["run", path, "-p", "Hi"], ["convert", path, "-o", tmp_path / "out"]):
        assert "model.layers.1.self_attn.k_proj.weight" in refusal(*command)


def test_settings_alone_stand_for_a_mix(tmp_path):
    sizes = {"hidden_size": 256, "intermediate_size": 288, "num_attention_heads": 8, "num_hidden_layers": 8}
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | BLOCKS | sizes | {"vocab_size": 64}))
    q4_k, q5_0, q6_k, q8_0 = 144 / 256, 22 / 32, 210 / 256, 34 / 32
    finer = 4 * 64 * (q4_k + q6_k) + 4 * 288 * (q5_0 + q8_0)  # layers 0, 3, 6 and 7, and the other four
    expected = 256 * (8 * (2 * 256 + 64 + 2 * 288) * q4_k + finer + 64 * q6_k)
    assert bench(tmp_path, "--format", "q4_k_m")["matrices_gb"] == pytest.approx(expected / 1e9)
