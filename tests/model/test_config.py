"""config.json and generation_config.json."""

import numpy as np
import pytest
from model_probe import GPT2_CONFIG, LLAMA_CONFIG, probe, refusal, write_json

LLAMA3_SCALING = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3_SCALING |= {"rope_type": "llama3", "original_max_position_embeddings": 8192}
QWEN3_5 = LLAMA_CONFIG | {"model_type": "qwen3_5_text"}


def read(folder, base=LLAMA_CONFIG, **changes):
    return probe("config", write_json(folder / "config.json", base | changes))


def frequencies(theta, head_dim=16):
    return theta ** -(np.arange(0, head_dim, 2) / head_dim)


def test_llama_and_its_defaults(tmp_path):
    config = read(tmp_path)
    assert config.pop("rope") == pytest.approx(frequencies(10000), rel=1e-6)
    assert config.pop("epsilon") == pytest.approx(1e-6)
    assert config == {
        "architecture": "llama",
        "layers": 2,
        "hidden": 64,
        "intermediate": 96,
        "vocabulary": 100,
        "heads": 4,
        "kv_heads": 2,
        "head_dim": 16,
        "context": 2048,
        "tied": False,
        "biases": [False] * 3,
        "stop": [2],
        "temperature": 0,
        "top_p": 1,
        "top_k": 0,
    }


@pytest.mark.parametrize(
    ("base", "changes", "expected"),
    [
        (LLAMA_CONFIG, {"num_key_value_heads": None, "head_dim": None}, {"kv_heads": 4, "head_dim": 16}),
        (LLAMA_CONFIG, {"head_dim": 40, "tie_word_embeddings": True}, {"head_dim": 40, "tied": True}),
        (LLAMA_CONFIG, {"attention_bias": True, "mlp_bias": True}, {"biases": [True] * 3}),
        (LLAMA_CONFIG, {"model_type": "qwen2", "sliding_window": 8}, {"biases": [True, False, False]}),
        (LLAMA_CONFIG, {"model_type": "qwen2", "use_sliding_window": True, "max_window_layers": 2}, {"layers": 2}),
        (LLAMA_CONFIG, {"model_type": "qwen3"}, {"head_dim": 128, "biases": [False] * 3}),
        ({"model_type": "qwen3_5"}, {"text_config": QWEN3_5, "tie_word_embeddings": True}, {"tied": True, "stop": [2]}),
        (GPT2_CONFIG, {"eos_token_id": 50256}, {"intermediate": 192, "head_dim": 12, "tied": True, "stop": []}),
    ],
)
def test_settings(base, changes, expected, tmp_path):
    assert read(tmp_path, base, **changes).items() >= expected.items()


@pytest.mark.parametrize("old", [True, False])
def test_rope_scaling(old, tmp_path):
    def rope(scaling):
        if old:
            return read(tmp_path, rope_theta=500000, rope_scaling=scaling)["rope"]
        return read(tmp_path, rope_parameters={"rope_theta": 500000.0, **scaling})["rope"]

    plain = frequencies(500000)
    assert rope({"rope_type": "default"}) == pytest.approx(plain, rel=1e-6)
    assert rope({"type": "linear", "factor": 4}) == pytest.approx(plain / 4, rel=1e-6)
    kept = np.clip((8192 * plain / (2 * np.pi) - 1) / 3, 0, 1)
    assert ((kept > 0) & (kept < 1)).any()
    assert rope(LLAMA3_SCALING) == pytest.approx(plain * kept + plain / 8 * (1 - kept), rel=1e-6)


def test_qwen3_5_turns_a_quarter_of_each_head(tmp_path):
    assert read(tmp_path, QWEN3_5)["rope"] == pytest.approx([*frequencies(10000, 64), *[0] * 96], rel=1e-6)


def test_generation_defaults(tmp_path):
    write_json(tmp_path / "generation_config.json", {"eos_token_id": [7, 9], "do_sample": True, "temperature": 0.5})
    assert read(tmp_path).items() >= {"stop": [7, 9], "temperature": 0.5, "top_k": 50, "top_p": 1}.items()
    write_json(tmp_path / "generation_config.json", {"temperature": 0.5, "top_p": 0.75})
    assert read(tmp_path).items() >= {"stop": [2], "temperature": 0, "top_p": 0.75}.items()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "gemma3"}, '"gemma3" is not supported'),
        ({"model_type": None}, "model_type is missing"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"hidden_act": "gelu"}, 'hidden_act = "gelu"'),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, '"dynamic"'),
        ({"rope_parameters": {"rope_type": "yarn"}}, '"yarn"'),
        ({"rope_scaling": {"rope_type": "llama3"}}, "factor is missing"),
        ({"rope_interleaved": True}, "rope_interleaved"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor = 0.5"),
        ({"rope_parameters": {"partial_rotary_factor": 0.25}}, "partial_rotary_factor = 0.25"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ({"model_type": "qwen2", "use_sliding_window": True, "max_window_layers": 1}, "use_sliding_window"),
        ({"model_type": "qwen3", "use_sliding_window": True, "layer_types": ["sliding_attention"]}, "sliding"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"hidden_size": "64"}, 'hidden_size is "64"'),
        ({"hidden_size": 64.5}, "not a whole number"),
        ({"num_attention_heads": 0}, "num_attention_heads is 0"),
        ({"num_key_value_heads": 3}, "does not divide"),
        ({"head_dim": 15}, "even head_dim"),
        (QWEN3_5 | {"layer_types": ["linear_attention", "mamba"]}, 'layer 1 the type "mamba"'),
        (QWEN3_5 | {"linear_num_key_heads": 3}, "linear_num_key_heads, 3, does not divide"),
        (QWEN3_5 | {"linear_key_head_dim": 256}, "linear_key_head_dim is 256"),
        (QWEN3_5 | {"head_dim": 20}, "even head_dim times partial_rotary_factor, not 5"),
        (GPT2_CONFIG | {"activation_function": "gelu"}, "activation_function"),
        (GPT2_CONFIG | {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
    ],
)
def test_refusals(changes, words, tmp_path):
    message = refusal("config", write_json(tmp_path / "config.json", LLAMA_CONFIG | changes))
    assert "config.json: " in message and words in message


def test_missing_and_damaged_files(tmp_path):
    assert "has no config.json" in refusal("config", tmp_path)
    path = tmp_path / "config.json"
    write_json(path, LLAMA_CONFIG)
    path.write_text("\ufeff" + path.read_text())
    assert probe("config", tmp_path)["hidden"] == 64
    path.write_text(path.read_text()[:50])
    assert "cut-off or damaged JSON at line 1" in refusal("config", tmp_path)
