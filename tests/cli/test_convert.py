"""`penrose convert`, and running what it writes."""

import json
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import ENVIRONMENT, PENROSE, PROSE, penrose, refusal, succeed
from safetensors import safe_open
from tiny_model import CONFIGS, LLAMA, weights_for, write_checkpoint, write_gguf

UP = "model.layers.1.mlp.up_proj.weight"


@pytest.fixture
def folder(tmp_path):
    return write_checkpoint(tmp_path / "model", LLAMA, weights_for(LLAMA))


@pytest.fixture
def output(tmp_path):
    return tmp_path / "tiles.safetensors"


def convert(folder, output, *options, **settings):
    rows = json.loads(succeed("convert", folder, "-o", output, "--json", *options, **settings).stdout)
    report = {row["tensor"]: row for row in rows}
    assert len(report) == len(rows)
    return report


def logits(model, *options):
    path = model.parent / "logits"
    succeed("run", model, "--temp", 0, "-n", 2, "--logits", path, *options, text=PROSE[200:220])
    return path.read_bytes()


def round_to_bf16(values):
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def round_to_blocks(weight, bits):
    """Each input's weights for 16 outputs share an exponent."""
    blocks = np.pad(weight, ((0, -len(weight) % 16), (0, 0))).reshape(-1, 16, weight.shape[1])
    step = 2.0 ** (np.frexp(np.abs(blocks).max(1, keepdims=True))[1] - bits)
    rounded = np.clip(np.round(blocks / step), 1 - 2**bits, 2**bits - 1) * step
    return rounded.reshape(-1, weight.shape[1])[: len(weight)]


@pytest.mark.parametrize(
    ("name", "format"), [("llama_tied_with_biases", "bfp4"), ("qwen3_5", "bfp8"), ("gpt2", "bf16")]
)
def test_the_file_gives_the_checkpoints_logits_on_any_board(name, format, tmp_path, output):
    weights = weights_for(CONFIGS[name])
    folder = write_checkpoint(tmp_path / "model", CONFIGS[name], weights)
    report = convert(folder, output, "--format", format)
    assert {name.removeprefix("transformer.") for name in report} == {*weights, "lm_head.weight"}
    expected = logits(folder, "--format", format)
    assert logits(output, "--device", "emu:p100") == logits(output, "--device", "emu:p150-140") == expected


@pytest.mark.parametrize("name", ["llama", "qwen3"])
def test_a_gguf_file_and_its_conversion_give_the_checkpoints_logits(name, tmp_path, output):
    weights = weights_for(CONFIGS[name])
    source = write_gguf(tmp_path / "model.gguf", CONFIGS[name], weights)
    convert(source, output)
    assert logits(output) == logits(source) == logits(write_checkpoint(tmp_path / "model", CONFIGS[name], weights))


def test_the_file_is_safetensors_as_documented(folder, output):
    convert(folder, output)
    with safe_open(output, "numpy") as file:
        metadata = file.metadata()
        assert metadata.items() >= {"format": "penrose", "version": "1", "weights": "bfp8"}.items()
        assert json.loads(file.get_tensor("config.json").tobytes()) == LLAMA
        assert file.get_tensor("lm_head.weight").shape == (9, 3 * 1088)
        assert metadata["lm_head.weight"].startswith("bfp8 ")
        table = file.get_tensor("model.embed_tokens.weight").view("<u2").astype(np.uint32) << 16
    expected = np.pad(round_to_bf16(weights_for(LLAMA)["model.embed_tokens.weight"]), ((0, 0), (0, 24)))
    assert np.array_equal(table.view(np.float32), expected)


@pytest.mark.parametrize("simd", ["base", "avx2", "avx512"])
def test_the_errors_are_the_true_ones(simd, tmp_path, output):
    weights = weights_for(LLAMA)
    weights[UP] *= np.float32(1e30)
    folder = write_checkpoint(tmp_path / "model", LLAMA, weights)
    report = convert(folder, output, "--tensor", "lm_head.*=bfp4", env={"PENROSE_SIMD": simd})
    for name, rounded in {
        "model.embed_tokens.weight": round_to_bf16(weights["model.embed_tokens.weight"]),
        "model.norm.weight": round_to_bf16(weights["model.norm.weight"]),
        "lm_head.weight": round_to_blocks(weights["lm_head.weight"], 3),
        UP: round_to_blocks(weights[UP], 7),
    }.items():
        exact = weights[name].astype(np.float64)
        relative, largest = np.linalg.norm(rounded - exact) / np.linalg.norm(exact), np.abs(rounded - exact).max()
        assert (report[name]["relative_error"], report[name]["largest_error"]) == pytest.approx(
            (relative, largest), rel=1e-4
        )


def test_no_tensor_is_coarser_than_asked(folder, output):
    rules = ["*=bfp4", "*.0.self_attn.k_proj.weight=bf16", "*.mlp.*=bfp8", f"{UP}=bfp4", "*.1.mlp.down*=bfp4"]
    report = convert(folder, output, *(f"--tensor={rule}" for rule in rules))
    formats = {name.removeprefix("model.").removesuffix(".weight"): row["format"] for name, row in report.items()}
    expected = {"embed_tokens": "bf16", "norm": "bf16", "lm_head": "bfp4", "layers.1.self_attn.k_proj": "bfp4"}
    expected |= {f"layers.0.self_attn.{letter}_proj": "bf16" for letter in "qkv"}
    expected |= {"layers.1.mlp.up_proj": "bfp8", "layers.0.mlp.down_proj": "bfp8", "layers.1.mlp.down_proj": "bfp4"}
    assert formats.items() >= expected.items()
    assert logits(output)
    assert "converted to bfp8" in refusal("run", output, "-p", "Hi", "--format", "bf16")
    assert "already converted" in refusal("convert", output, "-o", output, "--format", "bf16")
    assert '"up_proj" matches no tensor' in refusal("convert", folder, "-o", output, "--tensor", "up_proj=bf16")


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [(UP, np.nan, "NaN"), ("model.norm.weight", -np.inf, "Inf"), ("model.embed_tokens.weight", 3.4e38, "round to Inf")],
)
def test_inf_and_nan_are_refused_by_name(name, value, words, tmp_path, output):
    weights = weights_for(LLAMA)
    weights[name].flat[-1] = value
    folder = write_checkpoint(tmp_path / "model", LLAMA, weights)
    for command in (["convert", "-o", output], ["run", "-p", "Hi"], ["run", "-p", "Hi", "--format", "bf16"]):
        line = refusal(*command, folder)
        assert name in line and line.endswith(words)
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-1], "cut off"),
        (lambda data: data[:20000] + bytes([data[20000] ^ 1]) + data[20001:], "embed_tokens.weight does not match its"),
        (lambda data: data.replace(b'"hidden_size":72', b'"hidden_size":73'), "config.json does not match its"),
        (lambda data: data.replace(b'"version":"1"', b'"version":"3"'), "convert the model again"),
        (lambda data: data.replace(b'weight":"bfp8', b'weight":"bfp4', 1), "lm_head.weight does not fit"),
        (lambda data: data.replace(b'"tokenizer_config', b'"tokenizer_Config', 1), "has no format and checksum"),
    ],
)
def test_damage_is_found(damage, words, folder, output):
    convert(folder, output)
    output.write_bytes(damage(output.read_bytes()))
    assert words in refusal("run", output, "-p", "Hi")


def test_only_a_conversion_is_replaced(folder, output):
    checkpoint = folder / "model.safetensors"
    before = checkpoint.read_bytes()
    assert "left alone" in refusal("convert", folder, "-o", checkpoint)
    assert checkpoint.read_bytes() == before
    convert(folder, output, "--format", "bf16")
    larger = output.stat().st_size
    convert(folder, output)
    assert output.stat().st_size < larger


@pytest.mark.parametrize("killed", [False, True])
def test_running_out_of_room_keeps_the_old_file(killed, folder, output):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (50000, 50000))

    convert(folder, output)
    before = output.read_bytes()
    command = [PENROSE, "convert", folder, "-o", output, "--format", "bf16"]
    done = subprocess.run(command, capture_output=True, env=ENVIRONMENT, preexec_fn=limit_files, timeout=60)
    assert done.returncode == (-signal.SIGXFSZ if killed else 1)
    assert output.read_bytes() == before
    if not killed:
        assert b"cannot write" in done.stderr and sorted(output.parent.iterdir()) == [folder, output]


@pytest.mark.parametrize("arguments", [[], ["-o", "x", "--tensor", "bf16"], ["-o", "x", "--tensor", "*=fp32"]])
def test_wrong_usage_exits_2(arguments):
    done = penrose("convert", *arguments)
    assert (done.returncode, done.stdout) == (2, b"")


# What tests/cli/data/version_1.safetensors was converted from, by the first release and with its default format.
VERSION_1 = LLAMA | {"num_hidden_layers": 1, "hidden_size": 24, "intermediate_size": 40, "head_dim": 12}
VERSION_1 |= {"num_attention_heads": 2, "num_key_value_heads": 1, "attention_bias": True}


def test_a_file_of_version_1_still_gives_the_logits_of_its_source(tmp_path):
    source = write_checkpoint(tmp_path / "source", VERSION_1, weights_for(VERSION_1))
    for model, name in [(source, "expected"), (Path(__file__).parent / "data/version_1.safetensors", "found")]:
        succeed("run", model, "-p", "Hello", "-n", 3, "--logits", tmp_path / name)
    assert (tmp_path / "found").read_bytes() == (tmp_path / "expected").read_bytes() != b""
