"""An unmodified llama.cpp with the plug-in, against its own CPU backend, on tiny random models."""

import itertools
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from installed import BUILD, NEEDED, PLUGIN, ROOT, TOOLS
from serving import serving

sys.path.append(str(ROOT / "tests/cli"))
import reference  # noqa: E402
import tiny_model  # noqa: E402

pytestmark = NEEDED

ENVIRONMENT = os.environ | {"GGML_BACKEND_PATH": str(PLUGIN), "PENROSE_DEVICE": "emu,emu:p100", "OMP_NUM_THREADS": "1"}
CPU, ONE_CARD, TWO_CARDS = (["--device", name, "-ngl", "99"] for name in ("none", "Penrose0", "Penrose0,Penrose1"))
WHOLE_TILES = {"hidden_size": 96, "intermediate_size": 128, "head_dim": 32, "num_hidden_layers": 3}
CONFIGS = {
    "llama": tiny_model.LLAMA | WHOLE_TILES,
    "odd_sizes": tiny_model.LLAMA,
    "qwen3": tiny_model.CONFIGS["qwen3"] | WHOLE_TILES | {"head_dim": 64},
    "mixtral": tiny_model.LLAMA | WHOLE_TILES,
    "qwen3_moe": tiny_model.QWEN3_MOE | {"head_dim": 32},
    "granite_moe": tiny_model.GRANITE_MOE | WHOLE_TILES,
    "yarn": tiny_model.LLAMA | WHOLE_TILES | {"rope_scaling": tiny_model.YARN},
    "qwen3_5": tiny_model.QWEN3_5
    | {"head_dim": 32, "full_attention_interval": 2, "linear_key_head_dim": 32, "linear_value_head_dim": 32},
    "mamba": tiny_model.LLAMA | WHOLE_TILES | {"model_type": "mamba"},
}
# The keys of a file that is no plain transformer, and the shapes that replace those of each layer's parts.
VARIANTS = {
    "mixtral": (
        {"expert_count": 4, "expert_used_count": 2},
        ("mlp",),
        {"ffn_gate_inp.weight": (4, 96), "ffn_down_exps.weight": (4, 96, 128)}
        | dict.fromkeys(["ffn_gate_exps.weight", "ffn_up_exps.weight"], (4, 128, 96)),
    ),
    "mamba": (
        {"ssm.conv_kernel": 4, "ssm.inner_size": 192, "ssm.state_size": 16, "ssm.time_step_rank": 8},
        ("mlp", "self_attn", "post_attention"),
        {
            "ssm_in.weight": (384, 96),
            "ssm_conv1d.weight": (192, 4),
            "ssm_conv1d.bias": (192,),
            "ssm_x.weight": (40, 192),
        }
        | {
            "ssm_dt.weight": (192, 8),
            "ssm_dt.bias": (192,),
            "ssm_a": (192, 16),
            "ssm_d": (192,),
            "ssm_out.weight": (96, 192),
        },
    ),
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
    keys, replaced, shapes = VARIANTS.get(name, ({}, (), {}))
    weights = {k: w for k, w in tiny_model.weights_for(config).items() if not any(part in k for part in replaced)}
    random = np.random.default_rng(1)
    for layer, (part, shape) in itertools.product(range(config["num_hidden_layers"]), shapes.items()):
        values = random.standard_normal(shape, np.float32) * shape[-1] ** -0.5
        weights[f"blk.{layer}.{part}"] = -np.abs(values) if part == "ssm_a" else values
    plain = tiny_model.write_gguf(folder / "plain.gguf", config, weights)
    settings = {"context_length": 2048, "attention.value_length": config["head_dim"]} | keys
    architecture = tiny_model.gguf_architecture(config)
    options = [f for key, n in settings.items() for f in ("--override-kv", f"{architecture}.{key}=int:{n}")]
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
        ("llama", "BF16", "-b 64 -ub 1 -fa off"),
        ("llama", "BF16", "-b 128 -fa off"),
        ("llama", "BF16", "-b 64 -ub 24 -fa on -ctk q8_0 -ctv q8_0"),
        ("llama", "BF16", "-b 64 -ub 1 -fa on -ctk q8_0 -ctv q8_0"),
        ("llama", "BF16", "-b 64 -ub 24 -fa off -ctk f32 -ctv f32"),
        ("llama", "Q8_0", "-b 64"),
        ("llama", "Q4_0", "-b 64"),
        ("odd_sizes", "F32", "-b 64 -ub 24"),
        ("qwen3", "F32", "-b 64 -ub 24"),
        ("mixtral", "F32", "-b 64 -ub 24 -fa off -ctk f32 -ctv f32"),  # so that no rounding picks another expert
        ("mamba", "F32", "-b 64 -ub 24"),
        ("mamba", "F32", "-b 128 -ub 16"),
    ],
)
def test_every_prediction_is_near_the_cpus(name, kind, options, tmp_path):
    common = [*write_model(tmp_path, name, kind), *options.split()]
    expected, _ = predict(tmp_path, *CPU, *common)
    found, log = predict(tmp_path, *ONE_CARD, *common)
    assert ("graph splits = 2\n" in log) == (name not in VARIANTS)
    # With quantized weights or keys, the CPU rounds the other operand to 8 bits.
    assert (
        np.abs(found - expected).max()
        < (0.5 if kind.startswith("Q") or "q8_0" in options else 0.2)
        < expected.std() / 2
    )


@pytest.mark.parametrize(("kind", "bound", "strays"), [("BF16", 0.2, 3), ("Q8_0", 0.5, 10)])
@pytest.mark.parametrize(("name", "batch"), [("qwen3_moe", 1), ("granite_moe", 24)])
def test_experts_run_on_the_device(name, batch, kind, bound, strays, tmp_path):
    common = [*write_model(tmp_path, name, kind), "-b", 64, "-ub", batch]
    expected, _ = predict(tmp_path, *CPU, *common)
    found, log = predict(tmp_path, *ONE_CARD, *common)
    assert "graph splits = 2\n" in log
    # For a few tokens rounding picks another expert, and for more if the CPU rounds its activations to 8 bits.
    assert np.sum(np.abs(found - expected).max(1) >= bound) <= strays


@pytest.mark.parametrize("name", ["qwen3_moe", "granite_moe", "yarn", "qwen3_5"])
def test_the_runner_reads_a_file_as_llama_cpp_does(name, tmp_path):
    options = write_model(tmp_path, name)
    expected, _ = predict(tmp_path, *CPU, *options, "-b", 64)
    command = [BUILD / "bin/penrose", "perplexity", options[1], "--format", "bf16", "--logits", tmp_path / "ours"]
    subprocess.run(command, input=(tmp_path / "text").read_bytes()[:64], check=True, capture_output=True, timeout=300)
    found = reference.log_softmax(np.fromfile(tmp_path / "ours", np.float32).reshape(64, -1)[32:63])
    assert np.sort(np.abs(found - expected[:31]).max(1))[-3 if "moe" in name else -1] < 0.4


@pytest.mark.parametrize("attention", [1, 0])
def test_a_token_is_fused_and_keeps_only_its_outputs(attention, tmp_path):
    options = [*write_model(tmp_path, kind="Q4_0")[:4], "-fa", attention, "-p", 0, "-n", 1, "-r", 1]
    _, log = succeed("llama-bench", *ONE_CARD, *options, env={"PENROSE_PRINT_GRAPHS": "1"})
    listing = log.split("est. us")[-1]
    assert listing.count("attention(") == 3
    assert len(re.findall(r"\.\d  t\d+ ", listing)) == 2  # the logits, and the norm before them


def test_a_quantized_cache_is_read_where_it_lies(tmp_path):
    options = [
        *write_model(tmp_path, kind="Q4_0")[:4],
        "-fa",
        1,
        "-ctk",
        "q8_0",
        "-ctv",
        "q8_0",
        "-p",
        0,
        "-n",
        1,
        "-r",
        1,
    ]
    _, log = succeed("llama-bench", *ONE_CARD, *options, env={"PENROSE_PRINT_GRAPHS": "1"})
    steps = [line for line in log.split("est. us")[-1].splitlines() if "bfp8" in line]
    assert len(steps) == 3 and all(re.match(r" +1 .* attention\(", step) for step in steps)


def test_two_cards_give_the_bits_of_one(model, tmp_path):
    one, _ = predict(tmp_path, *ONE_CARD, *model, "-b", 64, "-ub", 8)
    two, log = predict(tmp_path, *TWO_CARDS, "--tensor-split", "1,1", *model, "-b", 64, "-ub", 8)
    assert "Penrose0 KV buffer" in log and "Penrose1 KV buffer" in log
    assert np.array_equal(one, two)


def server(*arguments):
    return serving(
        lambda port: [TOOLS / "llama-server", *arguments, "--host", "127.0.0.1", "--port", port], ENVIRONMENT
    )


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
