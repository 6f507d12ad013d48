"""`penrose serve`, with llama.cpp's server and with a stand-in that prints what it was given."""

import json
import os
import sys

import numpy as np
import pytest
from installed import NEEDED, PLUGIN, ROOT, TOOLS
from serving import serving

sys.path.append(str(ROOT / "tests/cli"))
import command  # noqa: E402
import tiny_model  # noqa: E402

pytestmark = NEEDED


def checkpoint(tmp_path, config=tiny_model.LLAMA):
    return tiny_model.write_checkpoint(tmp_path / "model", config, tiny_model.weights_for(config))


@pytest.mark.parametrize("name", ["llama_tied_with_biases", "llama3", "qwen2", "qwen3", "gpt2"])
def test_a_checkpoint_is_served_with_the_runners_predictions(name, tmp_path):
    config = tiny_model.CONFIGS[name]
    folder, prompt = checkpoint(tmp_path, config), command.PROSE[200:280]
    command.succeed("run", folder, "--raw", "-n", 1, "--format", "bf16", "--logits", tmp_path / "logits", text=prompt)
    logits = command.read_logits(tmp_path / "logits", config)[-1].astype(np.float64)
    expected = logits - np.logaddexp.reduce(logits)

    environment = command.ENVIRONMENT | {"PATH": f"{TOOLS}:{os.environ['PATH']}", "XDG_CACHE_HOME": str(tmp_path)}
    options = ["--", "-t", 1, "--no-warmup"]
    with serving(lambda port: [command.PENROSE, "serve", folder, "--port", port, *options], environment) as request:
        settings = {"prompt": prompt.decode(), "n_predict": 1, "n_probs": 20, "grammar": "root ::= [a-z]+"}
        best = json.load(request("/completion", settings))["completion_probabilities"][0]["top_logprobs"]
        assert len(best) == 20
        assert max(abs(token["logprob"] - expected[token["id"]]) for token in best) < 0.2 < expected.std() / 2
        assert json.load(request("/v1/models"))["data"][0]["id"] == str(folder)
        request.process.terminate()
        assert request.process.wait(60) == 0


@pytest.fixture
def launch(tmp_path):
    """Gives the server's two variables, and then its arguments."""
    server = tmp_path / "llama-server"
    server.write_text('#!/bin/sh\nprintf "%s\\n" "$GGML_BACKEND_PATH" "$PENROSE_DEVICE" "$@"\n')
    server.chmod(0o755)
    environment = {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    return lambda *words: command.succeed("serve", *words, env=environment).stdout.decode().splitlines()


def test_the_users_options_replace_the_defaults(launch, tmp_path):
    model = str(
        tiny_model.write_gguf(tmp_path / "a b.gguf", tiny_model.LLAMA, tiny_model.weights_for(tiny_model.LLAMA))
    )
    start = ["--model", model, "--alias", model, "--device", "Penrose0"]
    assert launch(model) == [str(PLUGIN), "emu", *start, "--gpu-layers", "999", "--host", "127.0.0.1"]
    given = ["-ngl", "1", "--host", "::1"]
    assert launch(model, "-d", "emu:p100", "--port", 81, "--", *given)[1:] == [
        "emu:p100",
        *start,
        "--port",
        "81",
        *given,
    ]


def test_a_checkpoint_is_written_once_and_again_when_it_changes(launch, tmp_path):
    folder = checkpoint(tmp_path)
    first = launch(folder)[3]
    written = os.stat(first).st_mtime_ns
    assert (launch(folder)[3], os.stat(first).st_mtime_ns) == (first, written)
    (folder / "generation_config.json").write_text('{"repetition_penalty": 1.5}')
    second = launch(folder)[3]
    assert [str(path) for path in (tmp_path / "cache/penrose").iterdir()] == [second] != [first]
