"""Checkpoints that the `safetensors` package wrote."""

import json
import struct

import numpy as np
import pytest
from model_probe import GPT2_CONFIG, LLAMA_CONFIG, probe, refusal, tensor, write_json
from safetensors.numpy import save_file

NAME = "model.embed_tokens.weight"
VALUES = np.random.default_rng(0).standard_normal((100, 64), np.float32)


@pytest.fixture
def folder(tmp_path):
    return write_json(tmp_path / "config.json", LLAMA_CONFIG)


def write_raw(folder, entry, data=b""):
    header = json.dumps({NAME: entry}).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)


def failure(path):
    return refusal("tensor", path, NAME, 100, 64)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("step", [1, 32, 100])
def test_rows(dtype, step, folder):
    values = VALUES.astype(dtype)
    save_file({NAME: values, "mask": np.ones((1, 1, 4, 4), bool)}, folder / "model.safetensors", {"format": "pt"})
    assert np.array_equal(tensor(folder, NAME, values.shape, dtype, step), values)


def test_bf16(folder):
    bits = (VALUES.view(np.uint32) >> 16).astype(np.uint16)
    write_raw(folder, {"dtype": "BF16", "shape": [100, 64], "data_offsets": [0, bits.nbytes]}, bits.tobytes())
    assert np.array_equal(tensor(folder, NAME, bits.shape, np.uint16), bits)


def test_shards(folder):
    save_file({NAME: VALUES}, folder / "a.safetensors")
    save_file({"model.norm.weight": VALUES[3]}, folder / "b.safetensors")
    index = folder / "model.safetensors.index.json"
    write_json(index, {"weight_map": {NAME: "a.safetensors", "model.norm.weight": "b.safetensors"}})
    assert np.array_equal(tensor(folder, NAME, VALUES.shape), VALUES)
    assert np.array_equal(tensor(folder, "model.norm.weight", (64,)), VALUES[3])
    (folder / "b.safetensors").unlink()
    assert "b.safetensors: No such file" in failure(folder)
    write_json(index, {"weight_map": {NAME: f"../{folder.name}/a.safetensors"}})
    assert "not a file in its folder" in failure(folder)


@pytest.mark.parametrize("prefix", ["", "transformer."])
def test_gpt2_layers_come_with_a_row_for_each_output(prefix, tmp_path):
    write_json(tmp_path / "config.json", GPT2_CONFIG)
    save_file({f"{prefix}h.0.mlp.c_fc.weight": VALUES, f"{prefix}wte.weight": VALUES}, tmp_path / "model.safetensors")
    assert np.array_equal(tensor(tmp_path, "transformer.h.0.mlp.c_fc.weight", (64, 100), step=24), VALUES.T)
    assert np.array_equal(tensor(tmp_path, "transformer.wte.weight", (100, 64)), VALUES)


@pytest.mark.parametrize(("dtype", "bits"), [(np.float32, np.uint32), (np.float16, np.uint16)])
def test_a_large_gpt2_layer_is_read_in_bands(dtype, bits, tmp_path):
    stored = np.random.default_rng(0).standard_normal((1001, 2500)).astype(dtype)
    save_file({"h.0.mlp.c_fc.weight": stored}, write_json(tmp_path / "config.json", GPT2_CONFIG) / "model.safetensors")
    found = tensor(tmp_path, "transformer.h.0.mlp.c_fc.weight", (2500, 1001), bits, step=24)
    assert np.array_equal(found, stored.T.view(bits))


def test_a_file_takes_its_documents_from_inside_or_else_from_beside_it(folder):
    path = folder / "other.safetensors"
    write_json(folder / "generation_config.json", {"eos_token_id": 5})
    save_file({NAME: VALUES}, path)
    assert probe("config", path)["stop"] == [5]
    save_file({"config.json": np.frombuffer(json.dumps(GPT2_CONFIG).encode(), np.uint8)}, path)
    assert probe("config", path).items() >= {"architecture": "gpt2", "stop": []}.items()


def test_wrong_tensors(folder):
    assert "has neither model.safetensors nor" in failure(folder)
    for tensors, words in [
        ({"other": VALUES}, f"lacks the tensor {NAME}"),
        ({NAME: VALUES[:90]}, "is 90 x 64, but the model's settings imply 100 x 64"),
        ({NAME: VALUES.astype(np.int8)}, "the type I8"),
    ]:
        save_file(tensors, folder / "model.safetensors")
        assert words in failure(folder)


@pytest.mark.parametrize("length", [0, 5, 40, 1000, -1])
def test_cut_off(length, folder):
    path = folder / "model.safetensors"
    save_file({NAME: VALUES}, path)
    path.write_bytes(path.read_bytes()[:length])
    assert "model.safetensors is cut off" in failure(folder)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"shape": [2**40, 2**40]}, "impossible shape"),
        ({"shape": [-1]}, "does not describe a tensor"),
        ({"data_offsets": [4]}, "does not describe a tensor"),
        ({"data_offsets": [0, 8]}, "does not match its shape"),
        ({"dtype": "F4"}, '"F4" is not supported'),
    ],
)
def test_damaged_header(change, words, folder):
    write_raw(folder, {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]} | change, bytes(8))
    assert words in failure(folder)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "is a Git LFS pointer"),
        ("<!DOCTYPE html><html></html>", "neither a safetensors nor a GGUF file"),
    ],
)
def test_other_files_under_the_name(contents, words, folder):
    (folder / "model.safetensors").write_text(contents)
    assert words in failure(folder)
    assert words in failure(folder / "model.safetensors")
