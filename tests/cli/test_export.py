"""GGUF files from `penrose convert`. tests/bindings/ggml/test_serve.py gives them to llama.cpp."""

import json

import gguf
import numpy as np
import pytest
from command import PROSE, refusal, succeed
from tiny_model import CHATML, CONFIGS, LLAMA, byte_tokenizer, weights_for, write_checkpoint

WHOLE_BLOCKS = LLAMA | {"hidden_size": 64, "intermediate_size": 96, "head_dim": 32}


def checkpoint(tmp_path, config=LLAMA, weights=None):
    return write_checkpoint(tmp_path / "model", config, weights or weights_for(config))


def export(folder, *options):
    succeed("convert", folder, "-o", folder.parent / "model.gguf", *options)
    return folder.parent / "model.gguf"


def field(path, key):
    return gguf.GGUFReader(path).fields[key].contents()


@pytest.mark.parametrize("name", ["llama_tied_with_biases", "llama3", "qwen2", "qwen3", "gpt2"])
def test_the_runner_gives_the_checkpoints_logits(name, tmp_path):
    def logits(model):
        options = ["--temp", 0, "-n", 2, "--logits", tmp_path / "logits", "--format", "bf16"]
        succeed("run", model, *options, text=PROSE[200:220])
        return np.fromfile(tmp_path / "logits", "<f4")

    folder = checkpoint(tmp_path, CONFIGS[name])
    found, expected = logits(export(folder, "--format", "bf16")), logits(folder)
    assert np.abs(found - expected).max() <= (0.05 if name == "llama3" else 0)  # its frequencies are rounded twice


@pytest.mark.parametrize(("options", "kind"), [([], "Q8_0"), (["--format", "q4_0"], "Q4_0")])
def test_blocks_are_those_of_ggufs_own_package(options, kind, tmp_path):
    weights = weights_for(WHOLE_BLOCKS)
    tensors = {t.name: t for t in gguf.GGUFReader(export(checkpoint(tmp_path, WHOLE_BLOCKS), *options)).tensors}
    expected = gguf.quants.quantize(weights["model.layers.1.mlp.down_proj.weight"], gguf.GGMLQuantizationType[kind])
    assert np.array_equal(tensors["blk.1.ffn_down.weight"].data, expected)
    assert np.array_equal(tensors["output_norm.weight"].data, weights["model.norm.weight"])


def test_the_file_has_the_template_the_stops_and_the_sampling(tmp_path):
    folder = checkpoint(tmp_path, LLAMA | {"vocab_size": 270})
    settings = {"eos_token_id": [258, 65], "do_sample": True, "temperature": 0.5, "repetition_penalty": 1.25}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    path = export(folder)
    assert field(path, "tokenizer.chat_template") == CHATML
    assert [field(path, f"tokenizer.ggml.{key}_token_id") for key in ("eos", "eot")] == [258, 65]
    assert field(path, "tokenizer.ggml.token_type")[255:260] == [1, 3, 3, 3, 5]
    sampling = [field(path, f"general.sampling.{key}") for key in ("temp", "top_k", "min_p", "penalty_repeat")]
    assert sampling == [0.5, 50, 0, 1.25]


@pytest.mark.parametrize(("name", "cause"), [("qwen3_5", "qwen3_5_text"), ("mistral_with_yarn", "RoPE scaling")])
def test_a_model_that_cannot_be_written_is_named(name, cause, tmp_path):
    assert cause in refusal("convert", checkpoint(tmp_path, CONFIGS[name]), "-o", tmp_path / "model.gguf")
    assert not (tmp_path / "model.gguf").exists()


def test_a_tokenizer_that_llama_cpp_would_split_otherwise_is_refused(tmp_path):
    folder, tokenizer = checkpoint(tmp_path), byte_tokenizer()
    tokenizer["pre_tokenizer"] = tokenizer["pre_tokenizer"] | {"add_prefix_space": True}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert "way of splitting text" in refusal("convert", folder, "-o", tmp_path / "model.gguf")


def test_a_failure_leaves_the_old_file_and_a_strangers_file_stays(tmp_path):
    folder = checkpoint(tmp_path)
    path = export(folder)
    before, weights = path.read_bytes(), weights_for(LLAMA)
    weights["model.layers.1.mlp.up_proj.weight"][3, 5] = np.nan
    assert "model.layers.1.mlp.up_proj.weight" in refusal("convert", checkpoint(tmp_path, LLAMA, weights), "-o", path)
    assert path.read_bytes() == before
    path.write_bytes(before.replace(b"Penrose", b"Another"))
    assert "left alone" in refusal("convert", folder, "-o", path)
    assert "one format" in refusal("convert", folder, "-o", tmp_path / "other.gguf", "--format", "bfp8")


def test_serve_takes_its_model_only_as_its_own_argument():
    assert "before the --" in refusal("serve", "--", "-m", "other.gguf")


def test_serve_says_how_to_get_llama_cpp(tmp_path):
    assert "scripts/serve installs" in refusal("serve", checkpoint(tmp_path), env={"PATH": str(tmp_path)})
