"""A checkpoint's settings reach the text that it generates."""

import ctypes
import json

import numpy as np
import pytest
from command import PENROSE, penrose, read_logits, refusal, succeed
from tiny_model import CONFIGS, LLAMA, weights_for, write_checkpoint, write_gguf

SMALL = LLAMA | {"num_hidden_layers": 1}
TABLE, HEAD = "model.embed_tokens.weight", "lm_head.weight"


def logits_of(model, tmp_path):
    succeed("perplexity", model, "--logits", tmp_path / "logits", text=b"Some text")
    return (tmp_path / "logits").read_bytes()


def test_tying_only_fills_in_a_missing_tensor(tmp_path):
    weights, tied = weights_for(SMALL), SMALL | {"tie_word_embeddings": True}

    def logits(config, tensors):
        return logits_of(write_checkpoint(tmp_path / "model", config, tensors), tmp_path)

    assert logits(tied, weights) == logits(SMALL, weights)
    both = weights | {TABLE: weights[HEAD].copy()}
    for missing in (TABLE, HEAD):
        assert logits(tied, {name: w for name, w in both.items() if name != missing}) == logits(SMALL, both)


@pytest.mark.parametrize("zeroed", [(), ("o_proj",), ("q_proj", "k_proj", "v_proj")])
def test_attention_biases_in_a_llama_gguf(zeroed, tmp_path):
    config = CONFIGS["llama_tied_with_biases"] | {"num_hidden_layers": 1, "mlp_bias": False}
    weights = weights_for(config)
    absent = [f"model.layers.0.self_attn.{name}.bias" for name in zeroed]
    folder = write_checkpoint(tmp_path / "model", config, weights | {name: weights[name] * 0 for name in absent})
    path = write_gguf(tmp_path / "model.gguf", config, {n: w for n, w in weights.items() if n not in absent})
    found, expected = (np.frombuffer(logits_of(model, tmp_path), "<f4") for model in (path, folder))
    assert np.abs(found - expected).max() <= (0.1 if zeroed else 0)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", [TABLE, "model.norm.weight", "model.layers.0.mlp.up_proj.weight"])
def test_a_weight_that_is_not_finite_is_refused_by_name(name, value, tmp_path):
    weights = weights_for(SMALL)
    weights[name].flat[-1] = value
    assert f"the tensor {name} holds" in refusal("perplexity", write_checkpoint(tmp_path, SMALL, weights), text=b"Hi")


def penalized(logits, seen, penalty):
    logits, seen, penalty = logits.copy(), list(seen), np.float32(penalty)
    logits[seen] = np.where(logits[seen] < 0, logits[seen] * penalty, logits[seen] / penalty)
    return logits


def test_the_penalty_of_generation_config_json(tmp_path):
    folder = write_checkpoint(tmp_path, SMALL, weights_for(SMALL))
    (folder / "generation_config.json").write_text(json.dumps({"repetition_penalty": 1.5, "eos_token_id": []}))
    ids = list(range(32, 127))
    done = succeed("run", folder, "--raw", "-n", 12, "--logits", tmp_path / "logits", text=bytes(ids))
    rows = read_logits(tmp_path / "logits", SMALL)
    for row in rows:
        ids.append(int(penalized(row, ids, 1.5).argmax()))
    assert ids[95:] != list(rows.argmax(-1))
    assert done.stdout.decode().startswith(bytes(i for i in ids[95:] if i < 256).decode(errors="replace")[:-1])


class Sampler(ctypes.Structure):
    _fields_ = [("others", ctypes.c_uint32 * 5), ("repetition_penalty", ctypes.c_float)]


def test_a_recurrent_model_keeps_the_tokens_before_a_rewind_or_a_failure(tmp_path):
    config = CONFIGS["qwen3_5"]
    path = write_checkpoint(tmp_path, config, weights_for(config))
    c = ctypes.CDLL(str(PENROSE.parents[1] / "lib/libpenrose_model.so"))
    device, model, token = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint32()
    assert c.pen_device_open(b"emu", ctypes.byref(device), None) == 0
    assert c.pen_model_open(device, bytes(path), None, ctypes.byref(model), None) == 0

    def feed(*ids):
        new, logits = np.uint32(ids), np.empty(config["vocab_size"], np.float32)
        assert c.pen_model_feed(model, new.ctypes, ctypes.c_size_t(len(new)), None, ctypes.byref(token), None) == 0
        assert c.pen_model_logits(model, logits.ctypes, None) == 0
        return logits.tolist()

    feed(1, 2, 3)
    expected = feed(4)
    assert feed(4) != expected
    c.pen_model_rewind(model, 3)
    assert feed(4) == expected
    c.pen_model_rewind(model, 3)
    c.pen_device_set_cancel(device, ctypes.byref(cancel := ctypes.c_int(1)))
    assert c.pen_model_feed(model, np.uint32([4]).ctypes, ctypes.c_size_t(1), None, ctypes.byref(token), None) != 0
    cancel.value = 0
    assert feed(4) == expected
    c.pen_model_close(model)
    c.pen_device_close(device)


@pytest.mark.parametrize("window", [None, 3])
def test_the_penalty_follows_rewinds(window, tmp_path):
    """Through the C API, with a vocabulary whose set of seen tokens has several tiles."""
    config = SMALL | {"vocab_size": 2100, "hidden_size": 32}
    if window:
        path = write_gguf(tmp_path / "m.gguf", config, weights_for(config), {"general.sampling.penalty_last_n": window})
    else:
        path = write_checkpoint(tmp_path, config, weights_for(config))
    c = ctypes.CDLL(str(PENROSE.parents[1] / "lib/libpenrose_model.so"))
    device, model, token = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint32()
    assert c.pen_device_open(b"emu", ctypes.byref(device), None) == 0
    assert c.pen_model_open(device, bytes(path), None, ctypes.byref(model), None) == 0
    random, ids, logits = np.random.default_rng(0), [], np.empty(2100, np.float32)
    for _ in range(40):
        if random.random() < 0.3:
            del ids[random.integers(len(ids) + 1) :]
            c.pen_model_rewind(model, len(ids))
        # A penalty far below 1 makes a seen token win, so one that is wrongly in the set or out of it shows.
        new, penalty = (
            random.integers(2100, size=random.choice([1, 1, 3]), dtype=np.uint32),
            random.choice([1, 0.01, 0.01]),
        )
        ids += list(new)
        sampler, count = Sampler(repetition_penalty=penalty), ctypes.c_size_t(len(new))
        assert c.pen_model_feed(model, new.ctypes, count, ctypes.byref(sampler), ctypes.byref(token), None) == 0
        assert c.pen_model_logits(model, logits.ctypes, None) == 0
        assert token.value == penalized(logits, ids[-(window or len(ids)) :], penalty).argmax()
    c.pen_model_close(model)
    c.pen_device_close(device)


def test_an_old_checkpoint_names_its_tokens_in_a_file_of_their_own(tmp_path):
    folder = write_checkpoint(tmp_path / "model", SMALL, weights_for(SMALL))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": "{{ bos_token }}Hi", "bos_token": "x"}))
    (folder / "special_tokens_map.json").write_text(json.dumps({"bos_token": {"content": "<|im_start|>"}}))
    succeed("run", folder, "-p", "unused", "-n", 1, "--logits", tmp_path / "chat")
    succeed("run", folder, "--raw", "-p", "<|im_start|>Hi", "-n", 1, "--logits", tmp_path / "raw")
    assert (tmp_path / "chat").read_bytes() == (tmp_path / "raw").read_bytes()


def test_a_filter_that_only_sampling_would_use(tmp_path):
    folder = write_checkpoint(tmp_path, SMALL, weights_for(SMALL))
    (folder / "generation_config.json").write_text(json.dumps({"typical_p": 0.5}))
    succeed("run", folder, "-p", "Hi", "-n", 1)
    done = penrose("run", folder, "-p", "Hi", "-n", 1, "--temp", 1)
    assert done.returncode == 1 and b"typical_p" in done.stderr
