"""What the commands print, and how they fail."""

import json
import signal
import struct
import subprocess

import numpy as np
import pytest
from command import ENVIRONMENT, PENROSE, PROSE, penrose, read_logits, refusal, succeed
from tiny_model import LLAMA, llama_shapes, random_weights, write_checkpoint


@pytest.fixture
def folder(tmp_path):
    return write_checkpoint(tmp_path / "model", LLAMA, random_weights(llama_shapes(LLAMA)))


def change_config(folder, **settings):
    (folder / "config.json").write_text(json.dumps(LLAMA | settings))


def test_the_text_is_the_likeliest_tokens(folder, tmp_path):
    done = succeed("run", folder, "--raw", "-p", "Hello", "-n", 20, "--logits", tmp_path / "logits")
    ids = read_logits(tmp_path / "logits", LLAMA).argmax(-1)
    assert len(ids) == 20 and ids.max() < 256
    assert done.stdout.decode() == bytes(ids.tolist()).decode(errors="replace") + "\n"
    assert b"on emu" in done.stderr and b"tokens/s" in done.stderr


def test_a_prompt_is_put_in_chatml(folder, tmp_path):
    succeed("run", folder, "-p", "Hi", "-n", 1, "--logits", tmp_path / "chat")
    spelled = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    succeed("run", folder, "--raw", "-p", spelled, "-n", 1, "--logits", tmp_path / "raw")
    assert (tmp_path / "chat").read_bytes() == (tmp_path / "raw").read_bytes()


def test_a_byte_order_mark_is_no_part_of_the_prompt(folder, tmp_path):
    succeed("run", folder, "-p", "Hi", "-n", 1, "--logits", tmp_path / "typed")
    succeed("run", folder, "-n", 1, "--logits", tmp_path / "saved", text="\ufeffHi".encode())
    assert (tmp_path / "saved").read_bytes() == (tmp_path / "typed").read_bytes()


def test_an_empty_input_is_no_prompt(folder):
    assert "standard input is empty" in refusal("run", folder, text=b"")


def test_a_stop_token_ends_the_reply(folder, tmp_path):
    succeed("run", folder, "--raw", "-p", "Hello", "-n", 1, "--logits", tmp_path / "logits")
    change_config(folder, eos_token_id=int(read_logits(tmp_path / "logits", LLAMA).argmax()))
    assert succeed("run", folder, "--raw", "-p", "Hello").stdout == b"\n"


def test_a_full_context_ends_the_reply(folder):
    done = succeed("run", folder, "--raw", "-p", "Hello", "--context", 8)
    assert b"reply: 4 tokens" in done.stderr and b"full context" in done.stderr


def test_a_long_text_is_scored_in_windows(folder):
    def score(text, *options):
        return json.loads(succeed("perplexity", folder, "--json", *options, text=text).stdout)

    whole, parts = score(PROSE[:81], "--context", 40), [score(PROSE[:40]), score(PROSE[40:80])]
    assert (whole["tokens"], whole["predicted"]) == (81, 78)
    assert whole["perplexity"] == pytest.approx(np.sqrt(parts[0]["perplexity"] * parts[1]["perplexity"]))


def test_tokenize(folder):
    assert succeed("tokenize", folder, text="é<|im_end|>".encode()).stdout == b"195\n169\n258\n"


@pytest.mark.parametrize(("board", "cores", "banks"), [("p100", 120, 7), ("p150", 120, 8), ("p150-140", 140, 8)])
def test_info(board, cores, banks):
    info = json.loads(succeed("info", "--json", "--device", f"emu:{board}").stdout)
    assert (info["cores"], info["banks"]) == (cores, banks)
    assert succeed("info", "--device", f"emu:{board}").stdout.count(b"  T") == cores


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_missing_or_cut_off_file_is_named(folder, name):
    whole = (folder / name).read_bytes()
    (folder / name).write_bytes(whole[: len(whole) * 2 // 3])
    assert name in refusal("run", folder, "-p", "Hi")
    (folder / name).unlink()
    assert name in refusal("run", folder, "-p", "Hi")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"rope_scaling": {"rope_type": "longrope", "factor": 4.0}}, "longrope"),
        ({"model_type": "mamba"}, "mamba"),
        ({"intermediate_size": 101}, "gate_proj"),
    ],
)
def test_an_unsupported_setting_is_named(folder, settings, words):
    change_config(folder, **settings)
    assert words in refusal("run", folder, "-p", "Hi")


def test_a_prompt_beyond_the_context(folder, tmp_path):
    line = refusal("run", folder, "--raw", "--logits", tmp_path / "logits", text=PROSE[:2049])
    assert "2049 tokens" in line and "2048" in line
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_model_too_large_for_the_chip(folder):
    """The file is all holes, so it takes no room on the disk."""
    settings = {"hidden_size": 8192, "intermediate_size": 65536, "num_hidden_layers": 24}
    header, end = {}, 0
    for name, shape in llama_shapes(LLAMA | settings).items():
        start, end = end, end + 2 * int(np.prod(shape))
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with open(folder / "model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)
    change_config(folder, **settings)
    assert "too large" in refusal("run", folder, "-p", "Hi")


@pytest.mark.parametrize("arguments", [[], ["fly"], ["run", "-n", "0"], ["run", "--format", "int8"], ["run", "a", "b"]])
def test_wrong_usage_exits_2(arguments):
    done = penrose(*arguments)
    assert (done.returncode, done.stdout) == (2, b"")


def test_ctrl_c_leaves_no_file(folder, tmp_path):
    change_config(folder, eos_token_id=None, max_position_embeddings=100000)
    command = [PENROSE, "run", folder, "--raw", "-p", "Hi", "-n", "90000", "--logits", tmp_path / "logits"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=ENVIRONMENT) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == -signal.SIGINT
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_timing_adds_a_modelled_speed_and_changes_no_logit(folder, tmp_path):
    for name, options in [("plain", []), ("timed", ["--timing"])]:
        done = succeed("run", folder, "--raw", "-p", "Hello", "-n", 3, "--logits", tmp_path / name, *options)
        assert (b"modelled tokens/s" in done.stderr) == bool(options)
    assert (tmp_path / "plain").read_bytes() == (tmp_path / "timed").read_bytes()


def test_a_profile_covers_the_whole_pass(folder):
    rows = json.loads(succeed("profile", "model", folder, "--json").stdout)
    assert {"matvec", "attention_decode"} <= {row["kernel"] for row in rows}
    assert sum(row["time_pct"] for row in rows) == pytest.approx(100)
