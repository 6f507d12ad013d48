"""GGUF files against the `gguf` package."""

import json
import os

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from model_probe import probe, refusal, tensor
from sample_tokenizers import make_tokenizer, mixed_text

EMBEDDING = "model.embed_tokens.weight"
VALUES = np.random.default_rng(0).standard_normal((64, 64), np.float32)
SETTINGS = {
    "block_count": 2,
    "embedding_length": 64,
    "feed_forward_length": 96,
    "context_length": 512,
    "attention.head_count": 4,
    "attention.head_count_kv": 2,
    "attention.layer_norm_rms_epsilon": 0.125,
    "rope.freq_base": 256.0,
    "rope.dimension_count": 16,
}


def write(folder, tensors=None, architecture="llama", settings=None, keys=None, alignment=None):
    """A tensor is an array, or a pair of its bytes and their type."""
    writer = gguf.GGUFWriter(folder / "model.gguf", architecture)
    if alignment:
        writer.add_custom_alignment(alignment)
    own = {f"{architecture}.{key}": value for key, value in (SETTINGS | (settings or {})).items()}
    for key, value in (own | (keys or {})).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, value in ({"token_embd.weight": VALUES} | (tensors or {})).items():
        data, raw_type = value if isinstance(value, tuple) else (value, None)
        writer.add_tensor(name, data, raw_dtype=raw_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder / "model.gguf"


def random_blocks(kind, rows, cols):
    values, size = gguf.GGML_QUANT_SIZES[kind]
    return np.random.default_rng(kind).integers(0, 256, (rows, cols // values * size), np.uint8)


@pytest.mark.parametrize("level", ["base", "avx2", "avx512"])
@pytest.mark.parametrize(
    "name",
    ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4"],
)
def test_quantized_types(name, level, tmp_path, monkeypatch):
    """Random bytes, so the scales include denormals, infinities and NaNs. A level that the host lacks runs its best."""
    monkeypatch.setitem(os.environ, "PENROSE_SIMD", level)
    blocks = random_blocks(Type[name], 200, 768)
    with np.errstate(invalid="ignore", over="ignore"):
        expected = gguf.dequantize(blocks, Type[name])
    found = tensor(write(tmp_path, {"token_embd.weight": (blocks, Type[name])}), EMBEDDING, (200, 768))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("name", "dtype"), [("F32", np.uint32), ("F16", np.uint16), ("BF16", np.uint16)])
def test_plain_types(name, dtype, tmp_path):
    stored = gguf.quantize(VALUES, Type[name])
    path = write(tmp_path, {"token_embd.weight": (stored, Type[name])}, alignment=256)
    assert tensor(path, EMBEDDING, VALUES.shape, dtype).tobytes() == stored.tobytes()


@pytest.mark.parametrize("kind", [Type.F32, Type.Q8_0])
@pytest.mark.parametrize("step", [5, 32])
def test_only_llama_has_its_query_and_key_rows_interleaved(kind, step, tmp_path):
    stored = gguf.quantize(VALUES, kind)
    expected = gguf.dequantize(stored, kind)
    interleaved = stored.reshape(4, 2, 8, -1).swapaxes(1, 2).reshape(stored.shape)
    tensors = {
        "blk.1.attn_q.weight": interleaved,
        "blk.1.attn_k.weight": interleaved[:32],
        "blk.1.attn_v.weight": stored,
    }
    path = write(tmp_path, {name: (data, kind) for name, data in tensors.items()})
    for name, rows in [("q", 64), ("k", 32), ("v", 64)]:
        found = tensor(path, f"model.layers.1.self_attn.{name}_proj.weight", (rows, 64), step=step)
        assert np.array_equal(found, expected[:rows])
    path = write(tmp_path, {"blk.1.attn_q.weight": (stored, kind)}, "qwen2")
    assert np.array_equal(tensor(path, "model.layers.1.self_attn.q_proj.weight", (64, 64), step=step), expected)


@pytest.mark.parametrize(
    ("architecture", "names"),
    [
        (
            "qwen3",
            ["model.norm", "lm_head"]
            + [f"model.layers.1.{name}_layernorm" for name in ["input", "post_attention"]]
            + [f"model.layers.1.self_attn.{name}" for name in ["q_norm", "k_norm", "o_proj"]]
            + [f"model.layers.1.mlp.{name}_proj" for name in ["gate", "up", "down"]],
        ),
        (
            "gpt2",
            ["transformer.wte", "transformer.wpe", "transformer.ln_f", "transformer.h.1.ln_1", "transformer.h.1.ln_2"]
            + [f"transformer.h.1.{name}" for name in ["attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj"]],
        ),
    ],
)
def test_names(architecture, names, tmp_path):
    mapping = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], 2)
    tensors = {mapping.get_name(name) + ".weight": VALUES + i for i, name in enumerate(names)}
    path = write(tmp_path, tensors, architecture)
    for i, name in enumerate(names):
        assert np.array_equal(tensor(path, name + ".weight", VALUES.shape), VALUES + i)


def test_settings(tmp_path):
    keys = {"tokenizer.ggml.eos_token_id": 3, "tokenizer.ggml.eot_token_id": 4, "general.sampling.temp": 0.5}
    config = probe("config", write(tmp_path, keys=keys))
    expected = {"layers": 2, "hidden": 64, "intermediate": 96, "vocabulary": 64, "heads": 4, "kv_heads": 2}
    expected |= {"head_dim": 16, "context": 512, "epsilon": 0.125, "tied": True, "stop": [3, 4], "temperature": 0.5}
    assert config.items() >= expected.items()
    plain = 0.5 ** np.arange(8)
    assert config["rope"] == list(plain)

    divisors = np.arange(1, 9, dtype=np.float32)
    path = write(tmp_path, {"rope_freqs.weight": divisors, "output.weight": VALUES})
    assert probe("config", path)["rope"] == pytest.approx(plain / divisors) and not probe("config", path)["tied"]
    assert np.array_equal(tensor(path, "lm_head.weight", VALUES.shape), VALUES)
    path = write(tmp_path, settings={"rope.scaling.type": "linear", "rope.scaling.factor": 4.0})
    assert probe("config", path)["rope"] == list(plain / 4)


def test_sampling_settings(tmp_path):
    keys = {"general.sampling.min_p": 0.25, "general.sampling.penalty_repeat": 1.5}
    assert probe("config", write(tmp_path, keys=keys)).items() >= {"min_p": 0.25, "penalty": 1.5, "window": 64}.items()
    assert probe("config", write(tmp_path, keys=keys | {"general.sampling.penalty_last_n": -1}))["window"] == 2**32 - 1


@pytest.mark.parametrize(
    ("tokens", "stops"),
    [
        (["<|im_end|>", "<|endoftext|>", "<|im_start|>", "<|file_sep|>", "<|end|>", "</s>"], [0, 1, 3, 4]),
        (["a", "<|end|>", "<|return|>", "<|call|>"], [0, 2, 3]),
    ],
)
def test_stop_tokens_are_also_known_by_their_spelling(tokens, stops, tmp_path):
    keys = {"tokens": tokens, "token_type": [3 if "|" in token else 1 for token in tokens], "eos_token_id": 0}
    path = write(tmp_path, keys={f"tokenizer.ggml.{key}": value for key, value in keys.items()})
    assert sorted(probe("config", path)["stop"]) == stops


def test_a_second_template_for_tools(tmp_path):
    path = write(tmp_path, keys={"tokenizer.chat_template": "a", "tokenizer.chat_template.tool_use": "b"})
    assert probe("templates", path) == [{"name": "default", "template": "a"}, {"name": "tool_use", "template": "b"}]


def tokenizer_keys(tokenizer, pre):
    document = json.loads(tokenizer.to_str())
    types = {token["id"]: 3 if token["special"] else 4 for token in document["added_tokens"]}
    ids = range(tokenizer.get_vocab_size())
    keys = {"model": "gpt2", "pre": pre, "bos_token_id": tokenizer.token_to_id("<|begin_of_text|>")}
    keys |= {"tokens": [tokenizer.id_to_token(i) for i in ids], "token_type": [types.get(i, 1) for i in ids]}
    keys["merges"] = [" ".join(pair) for pair in document["model"]["merges"]]
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


@pytest.mark.parametrize(
    ("style", "pre"),
    [("gpt2", "gpt-2"), ("smollm", "smollm"), ("llama3", "llama-bpe"), ("qwen", "qwen2"), ("qwen3_5", "qwen35")],
)
def test_tokenizer_and_chat(style, pre, tmp_path):
    tokenizer = make_tokenizer(style)
    template = "{{ bos_token }}<|im_start|>system\nBe brief.<|im_end|>{{ messages[0].content }}"
    path = write(tmp_path, keys=tokenizer_keys(tokenizer, pre) | {"tokenizer.chat_template": template})
    text = mixed_text(30_000)
    assert probe("tokenize", path, 1, stdin=[text]) == [tokenizer.encode(text).ids]
    (ids,) = probe("chat", path, stdin=["Hi"])
    assert tokenizer.decode(ids, False) == "<|begin_of_text|><|im_start|>system\nBe brief.<|im_end|>Hi"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"architecture": "gemma3"}, '"gemma3" is not supported'),
        ({"settings": {"rope.dimension_count": 8}}, "partial_rotary_factor = 0.5"),
        ({"settings": {"rope.scaling.type": "longrope"}}, '"longrope"'),
        ({"settings": {"expert_count": 4}}, "llama.expert_count = 4"),
        ({"settings": {"logit_scale": 4.0}}, "llama.logit_scale = 4"),
        ({"settings": {"rope.scaling.attn_factor": 2.0}}, "llama.rope.scaling.attn_factor = 2"),
        ({"settings": {"attention.sliding_window": 8}}, "sliding_window = 8"),
        ({"settings": {"rope.freq_base": float("nan")}}, '"NaN", not a number'),
        ({"keys": {"general.sampling.mirostat": 2}}, "general.sampling.mirostat = 2"),
        ({"tensors": {"output.bias": VALUES[0]}}, "output.bias is not supported"),
        ({"tensors": {"blk.1.attn_q.bias": VALUES[0]}}, "blk.1.attn_q.bias is not supported"),
        ({"tensors": {"blk.0.attn_q_norm.weight": VALUES[0]}}, "attn_q_norm.weight is not supported"),
        ({"tensors": {"blk.2.attn_q.weight": VALUES}}, "blk.2.attn_q.weight is not supported"),
        ({"keys": {"split.count": 2}}, "several GGUF files"),
        ({"tensors": {"blk.0.ffn_gate_inp.weight": VALUES}}, "ffn_gate_inp.weight is not supported"),
        ({"tensors": {"token_embd.weight": (random_blocks(Type.IQ3_S, 64, 256), Type.IQ3_S)}}, "IQ3_S"),
    ],
)
def test_refusals(options, words, tmp_path):
    assert words in refusal("tensor", write(tmp_path, **options), EMBEDDING, 64, 64)


def test_other_tokenizers_are_refused(tmp_path):
    for model, pre, words in [("llama", "default", 'model = "llama"'), ("gpt2", "tekken", 'pre = "tekken"')]:
        path = write(tmp_path, keys={"tokenizer.ggml.model": model, "tokenizer.ggml.pre": pre})
        assert words in refusal("tokenize", path, 0)


@pytest.mark.parametrize("length", [6, 30, 300, 1000, -1])
def test_cut_off(length, tmp_path):
    path = write(tmp_path)
    path.write_bytes(path.read_bytes()[:length])
    assert "model.gguf is cut off" in refusal("config", path)
