"""An unmodified llama.cpp with the plug-in, against its own CPU backend, on tiny random models."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[3]
sys.path.append(str(ROOT / "tests/cli"))
import tiny_model  # noqa: E402

BUILD = Path(os.environ.get("PENROSE_BUILD", ROOT / "build")).resolve()
PLUGIN = BUILD / "lib/libggml-penrose.so"
FOUND = PLUGIN.exists() and re.search(r"^PENROSE_GGML:\w+=(.+)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
TOOLS = Path(FOUND[1]) / "bin" if FOUND else None
pytestmark = pytest.mark.skipif(not (TOOLS and TOOLS.is_dir()), reason="PENROSE_GGML names no installed llama.cpp")

ENVIRONMENT = os.environ | {"GGML_BACKEND_PATH": str(PLUGIN), "PENROSE_DEVICE": "emu,emu:p100", "OMP_NUM_THREADS": "1"}
CPU, ONE_CARD, TWO_CARDS = (["--device", name, "-ngl", "99"] for name in ("none", "Penrose0", "Penrose0,Penrose1"))
WHOLE_TILES = {"hidden_size": 96, "intermediate_size": 128, "head_dim": 32, "num_hidden_layers": 3}
CONFIGS = {
    "llama": tiny_model.LLAMA | WHOLE_TILES,
    "odd_sizes": tiny_model.LLAMA,
    "qwen3": tiny_model.CONFIGS["qwen3"] | WHOLE_TILES | {"head_dim": 64},
}


def call(tool, *arguments, env=None):
    command = [TOOLS / tool, *map(str, arguments)]
    done = subprocess.run(command, env=ENVIRONMENT | (env or {}), input=b"", capture_output=True, timeout=300)
    return done.returncode, done.stdout.decode("latin-1"), done.stderr.decode("latin-1")


def succeed(tool, *arguments, **options):
    status, output, log = call(tool, *arguments, **options)
    assert status == 0, log[-3000:]
    return output, log


def write_model(folder, name="llama", kind="F32"):
    config = CONFIGS[name]
    plain = tiny_model.write_gguf(folder / "plain.gguf", config, tiny_model.weights_for(config))
    settings = {"context_length": 2048, "attention.value_length": config["head_dim"]}
    options = [f for key, n in settings.items() for f in ("--override-kv", f"{config['model_type']}.{key}=int:{n}")]
    succeed("llama-quantize", "--pure", *options, plain, folder / "model.gguf", kind, 1)
    return ["-m", folder / "model.gguf", "-t", 1, "-fit", "off"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


def predict(folder, *options):
    """Log-probabilities for the later half of each of two pieces of text, and llama.cpp's log."""
    (folder / "text").write_bytes((ROOT / "LICENSE").read_bytes()[500:800])
    files = ["-f", folder / "text", "--save-all-logits", folder / "logits"]
    _, log = succeed("llama-perplexity", *options, *files, "-c", 64, "--chunks", 2, "-v")
    context, vocabulary, chunks = np.fromfile(folder / "logits", "<i4", 3, offset=8)
    row = np.dtype([("step", "<f4"), ("least", "<f4"), ("steps", "<u2", vocabulary + vocabulary % 2)])
    rows = np.fromfile(folder / "logits", row, offset=20 + 4 * context * chunks)
    assert len(rows) == 62
    return rows["least"][:, None] + rows["step"][:, None] * rows["steps"][:, :vocabulary], log


@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("llama", "F32", "-b 64 -ub 1"),  # one recording, replayed at each position
        ("llama", "F16", "-b 64 -ub 24"),
        ("llama", "BF16", "-b 128"),  # two sequences, each with a cache of its own
        ("llama", "F32", "-b 128 -kvu"),  # and sharing one
        ("llama", "F32", "-b 128 -ub 16"),  # and taking turns
        ("llama", "F32", "-b 64 -fa off"),
        ("llama", "Q8_0", "-b 64"),
        ("llama", "Q4_0", "-b 64"),
        ("odd_sizes", "F32", "-b 64 -ub 24"),
        ("qwen3", "F32", "-b 64 -ub 24"),
    ],
)
def test_every_prediction_is_near_the_cpus(name, kind, options, tmp_path):
    common = [*write_model(tmp_path, name, kind), *options.split()]
    expected, _ = predict(tmp_path, *CPU, *common)
    found, log = predict(tmp_path, *ONE_CARD, *common)
    assert "graph splits = 2\n" in log
    # With quantized weights the CPU rounds the activations to 8 bits.
    assert np.abs(found - expected).max() < (0.5 if kind.startswith("Q") else 0.2) < expected.std() / 2


def test_two_cards_give_the_bits_of_one(model, tmp_path):
    one, _ = predict(tmp_path, *ONE_CARD, *model, "-b", 64, "-ub", 8)
    two, log = predict(tmp_path, *TWO_CARDS, "--tensor-split", "1,1", *model, "-b", 64, "-ub", 8)
    assert "Penrose0 KV buffer" in log and "Penrose1 KV buffer" in log
    assert np.array_equal(one, two)


@contextlib.contextmanager
def server(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [TOOLS / "llama-server", *map(str, arguments), "--host", "127.0.0.1", "--port", str(port)]
    process = subprocess.Popen(command, env=ENVIRONMENT)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def request(path, body=None):
        return opener.open(f"http://127.0.0.1:{port}{path}", body and json.dumps(body).encode(), timeout=120)

    try:
        deadline = time.monotonic() + 120
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), request("/health"):
                break
            time.sleep(0.1)
        yield request
    finally:
        process.kill()
        process.wait()


def test_the_server_streams_one_reply_and_two_at_once(model):
    # Among so few tokens, rounding seldom changes which is best.
    settings = {"stream": True, "temperature": 0, "max_tokens": 8, "grammar": "root ::= [a-d]{20}"}

    def chat(question):
        with request(
            "/v1/chat/completions", {"messages": [{"role": "user", "content": question}], **settings}
        ) as reply:
            events = [json.loads(line[6:]) for line in reply if line.startswith(b"data: {")]
        return [piece for event in events if (piece := event["choices"][0]["delta"].get("content"))]

    questions = ["What is a tile?", "Name a prime number, please."]
    with server(*CPU, *model, "-c", 512) as request:
        expected = [chat(question) for question in questions]
    with server(*ONE_CARD, *model, "-c", 512) as request, ThreadPoolExecutor() as pool:
        assert chat(questions[0]) == expected[0]
        assert list(pool.map(chat, questions)) == expected
    assert expected[0] != expected[1] and len(expected[0]) == 8


def test_a_list_of_devices_may_have_commas_within_a_name():
    harvested = "emu:columns=0x3ffc,banks=0xfe"
    output, _ = succeed("llama-completion", "--list-devices", env={"PENROSE_DEVICE": f"{harvested},emu"})
    assert re.findall(r"(Penrose\d): (\S+) \([1-9]", output) == [("Penrose0", harvested), ("Penrose1", "emu")]


def test_a_device_that_cannot_be_opened_is_named(model):
    status, _, log = call("llama-completion", *ONE_CARD, *model, env={"PENROSE_DEVICE": "abacus"})
    assert status != 0
    assert re.search(r"Penrose0: .*abacus", log)


def test_another_version_of_ggml_is_refused(tmp_path):
    source = b'const char *ggml_version(void) { return "0.12.0.1"; }'
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "other.so"], input=source, check=True)
    output, log = succeed("llama-completion", "--list-devices", env={"LD_PRELOAD": str(tmp_path / "other.so")})
    assert "and this is ggml 0.12.0.1" in log
    assert "Penrose" not in output
