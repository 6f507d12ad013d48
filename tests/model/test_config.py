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
        "min_p": 0,
        "penalty": 1,
        "window": 2**32 - 1,
        "max_new_tokens": 0,
        "max_length": 0,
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
        (GPT2_CONFIG, {"num_attention_heads": 2, "max_position_embeddings": 64}, {"heads": 2, "context": 64}),
        (LLAMA_CONFIG, {"sliding_window": 2048, "per_layer_config": {}}, {"context": 2048}),
        (LLAMA_CONFIG, {"rope_scaling": {"type": "yarn", "factor": 4}}, {"context": 8192}),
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


def test_which_rope_keys_win(tmp_path):
    linear = {"rope_type": "linear", "factor": 2}
    assert read(tmp_path, rope_scaling={}, rope_parameters=linear)["rope"] == pytest.approx(frequencies(10000) / 2)
    inner = read(tmp_path, rope_scaling=LLAMA3_SCALING | {"original_max_position_embeddings": 64})
    assert read(tmp_path, rope_scaling=LLAMA3_SCALING, original_max_position_embeddings=64) == inner


def test_numbers_as_python_writes_them(tmp_path):
    odd = {"limit": [0.0, float("inf"), -float("inf")], 'a "NaN\\': float("nan"), "text": "NaN", "huge": 10**30}
    assert read(tmp_path, **odd) == read(tmp_path)


def test_qwen3_5_turns_a_quarter_of_each_head(tmp_path):
    assert read(tmp_path, QWEN3_5)["rope"] == pytest.approx([*frequencies(10000, 64), *[0] * 96], rel=1e-6)


def test_generation_defaults(tmp_path):
    write_json(tmp_path / "generation_config.json", {"eos_token_id": [7, 9], "do_sample": True, "temperature": 0.5})
    assert read(tmp_path).items() >= {"stop": [7, 9], "temperature": 0.5, "top_k": 50, "top_p": 1}.items()
    write_json(tmp_path / "generation_config.json", {"temperature": 0.5, "top_p": 0.75})
    assert read(tmp_path).items() >= {"stop": [2], "temperature": 0, "top_p": 0.75}.items()


def test_generation_settings_are_in_config_json_only_without_their_own_file(tmp_path):
    settings = {"do_sample": True, "min_p": 0.25, "repetition_penalty": 1.5, "max_new_tokens": 7, "max_length": 90}
    expected = {"temperature": 1, "min_p": 0.25, "penalty": 1.5, "max_new_tokens": 7, "max_length": 90}
    assert read(tmp_path, **settings).items() >= expected.items()
    assert read(tmp_path, {"model_type": "qwen3_5"}, text_config=QWEN3_5 | settings).items() >= expected.items()
    write_json(tmp_path / "generation_config.json", {})
    assert read(tmp_path, **settings) == read(tmp_path)
    write_json(tmp_path / "generation_config.json", settings | {"top_p": 0})
    assert read(tmp_path).items() >= expected.items() and 0 < read(tmp_path)["top_p"] < 1e-30


@pytest.mark.parametrize(
    ("key", "off", "on"),
    [
        ("num_beams", 1, 4),
        ("num_return_sequences", 1, 2),
        ("min_length", 0, 5),
        ("min_new_tokens", 0, 5),
        ("no_repeat_ngram_size", 0, 3),
        ("encoder_no_repeat_ngram_size", 0, 3),
        ("encoder_repetition_penalty", 1.0, 1.2),
        ("guidance_scale", 1, 2),
        ("max_time", None, 1.5),
        ("stop_strings", [], "."),
        ("bad_words_ids", None, [[5]]),
        ("force_words_ids", None, [[5]]),
        ("forced_bos_token_id", None, 0),
        ("forced_eos_token_id", None, 0),
        ("suppress_tokens", [], [5]),
        ("begin_suppress_tokens", [], [5]),
        ("sequence_bias", None, [[[5], -1.0]]),
        ("exponential_decay_length_penalty", None, [5, 1.1]),
        ("remove_invalid_values", False, True),
        ("token_healing", False, True),
        ("watermarking_config", None, {"bias": 2.0}),
        ("dola_layers", None, "high"),
        ("cache_implementation", "static", "quantized"),
        ("penalty_alpha", 0, 0.6),
        ("typical_p", 1.0, 0.9),
        ("epsilon_cutoff", 0.0, 3e-4),
        ("eta_cutoff", 0.0, 3e-4),
        ("top_h", None, 0.4),
        ("repetition_penalty", 1.0, 0),
        ("min_p", 0, 2),
    ],
)
def test_a_generation_setting_is_off_or_refused_by_name(key, off, on, tmp_path):
    write_json(tmp_path / "generation_config.json", {"do_sample": key != "penalty_alpha", key: off})
    read(tmp_path)
    write_json(tmp_path / "generation_config.json", {"do_sample": key != "penalty_alpha", key: on})
    assert f"generation_config.json: {key} " in refusal("config", tmp_path)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "gemma3"}, '"gemma3" is not supported'),
        ({"model_type": None}, "model_type is missing"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"hidden_act": "gelu"}, 'hidden_act = "gelu"'),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, '"dynamic"'),
        ({"rope_parameters": {"rope_type": "yarn", "factor": 2, "mscale": 0.7}}, "mscale = 0.7"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "factor is missing"),
        ({"rope_interleaved": True}, "rope_interleaved"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor = 0.5"),
        ({"rope_parameters": {"partial_rotary_factor": 0.25}}, "partial_rotary_factor = 0.25"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ({"model_type": "qwen3_moe", "moe_intermediate_size": 8, "mlp_only_layers": [0]}, "mlp_only_layers"),
        ({"model_type": "granitemoe", "num_local_experts": 2, "num_experts_per_tok": 3}, "num_experts_per_tok is 3"),
        ({"model_type": "qwen3", "use_sliding_window": True, "layer_types": ["sliding_attention"]}, "layer 1"),
        ({"sliding_window": 8}, "sliding_window = 8"),
        ({"attention_chunk_size": 8}, "attention_chunk_size = 8"),
        ({"per_layer_config": {"1": {"rms_norm_eps": 1}}}, "per_layer_config"),
        ({"transformers_weights": "other.safetensors"}, "transformers_weights"),
        ({"model_type": "qwen3_5", "text_config": QWEN3_5 | {"is_causal": False}}, "is_causal"),
        ({"num_beams": 4}, "num_beams = 4"),
        ({"rms_norm_eps": float("nan")}, 'rms_norm_eps is "NaN"'),
        ({"rope_theta": float("inf")}, 'rope_theta is "Infinity"'),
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
