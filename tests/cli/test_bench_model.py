"""`penrose bench model`, which needs no weights."""

import json
import re
import sys

import pytest
from command import ROOT, penrose, refusal, succeed
from tiny_model import CONFIGS, LLAMA, QWEN3_5, weights_for, write_checkpoint, write_gguf

sys.path.append(str(ROOT / "tests/model"))
from mock_hub import REPOSITORY, MockHub  # noqa: E402

SHORT = ["--position", 40, "--prompt", 33]


def settings_only(folder, config):
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def bench(model, *options, **settings):
    return json.loads(succeed("bench", "model", model, "--json", *options, **settings).stdout)


def test_the_settings_alone_give_the_speed_of_a_real_run(tmp_path):
    folder = write_checkpoint(tmp_path / "model", LLAMA, weights_for(LLAMA))
    said = succeed("run", folder, "--raw", "--timing", "-n", 5, text=b"x" * 38).stderr.decode()
    real = float(re.search(r"(\S+) modelled tokens/s", said)[1])
    result = bench(settings_only(tmp_path, LLAMA), *SHORT)
    assert result["modelled_tokens_per_s"] == pytest.approx(real, rel=0.05)
    assert result["modelled_prompt_tokens_per_s"] > result["modelled_tokens_per_s"]
    assert 0 < result["matrices_gb"] < result["device_gb"]
    assert "modelled" in succeed("bench", "model", tmp_path, "--prompt", 0).stdout.decode()


@pytest.mark.parametrize(
    ("config", "layers_run"),
    [
        (LLAMA | {"num_hidden_layers": 12}, 3),
        (QWEN3_5 | {"num_hidden_layers": 10, "layer_types": ["linear_attention", "full_attention"] * 5}, 4),
        (QWEN3_5 | {"num_hidden_layers": 6, "layer_types": ["linear_attention"] * 4 + ["full_attention"] * 2}, 6),
    ],
)
def test_layers_that_repeat_are_extrapolated(tmp_path, config, layers_run):
    quick, whole = (bench(settings_only(tmp_path, config), *SHORT, *more) for more in ([], ["--all-layers"]))
    assert (quick["layers_run"], whole["layers_run"]) == (layers_run, config["num_hidden_layers"])
    for key in ("modelled_tokens_per_s", "modelled_prompt_tokens_per_s", "device_gb"):
        assert quick[key] == pytest.approx(whole[key], rel=0.03)


def test_files_keep_their_formats(tmp_path):
    weights = weights_for(LLAMA)
    folder, converted = write_checkpoint(tmp_path / "model", LLAMA, weights), tmp_path / "tiles.safetensors"
    write_gguf(tmp_path / "model.gguf", LLAMA, weights)
    succeed("convert", folder, "-o", converted, "--format", "bfp4")
    usual, narrow = bench(folder, *SHORT), bench(folder, *SHORT, "--format", "bfp4")
    assert narrow["matrices_gb"] == pytest.approx(usual["matrices_gb"] * 576 / 1088)
    assert bench(converted, *SHORT) == narrow
    assert bench(tmp_path / "model.gguf", *SHORT)["matrices_gb"] == usual["matrices_gb"]


def test_only_the_settings_come_from_the_hub(tmp_path):
    hub = MockHub(
        {"config.json": json.dumps(CONFIGS["gpt2"]).encode(), "model.safetensors": b"", "tokenizer.json": b""}
    )
    try:
        settings = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0", "NO_PROXY": "*"}
        assert bench(REPOSITORY, *SHORT, env=settings | {"no_proxy": "*", "HF_TOKEN": ""})["architecture"] == "gpt2"
    finally:
        hub.close()
    assert {path.rsplit("/", 1)[1] for _, _, path, _ in hub.requests} == {"config.json", "generation_config.json"}


def test_a_short_context_lowers_the_defaults_but_not_what_is_asked(tmp_path):
    folder = settings_only(tmp_path, LLAMA | {"max_position_embeddings": 64})
    result = bench(folder)
    assert (result["position"], result["prompt"], result["default_context"]) == (63, 64, 64)
    for option in ("--position=64", "--prompt=65"):
        done = penrose("bench", "model", folder, option)
        assert (done.returncode, done.stdout) == (1, b"") and b"context of 64" in done.stderr


def test_a_model_that_does_not_fit(tmp_path):
    large = LLAMA | {"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80}
    assert re.search(
        r"weights alone take 6\d\.\d GB.*too large", refusal("bench", "model", settings_only(tmp_path, large))
    )
    assert "config.json" in refusal("bench", "model", ROOT / "docs")
