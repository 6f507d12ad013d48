"""Running probe.c, which shows what the model layer makes of a model's files."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
PROBE = ROOT / os.environ.get("PENROSE_BUILD", "build") / "tests/bin/model_probe"


def run(*args, stdin=None, **options):
    data = json.dumps(stdin).encode()
    return subprocess.run(
        [PROBE, *map(str, args)], input=data, capture_output=True, check=False, timeout=120, **options
    )


def output(*args, **options):
    result = run(*args, **options)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def probe(*args, **options):
    return json.loads(output(*args, **options))


def refusal(*args, **options):
    """The message of a command that must fail with one line."""
    result = run(*args, **options)
    lines = [line for line in result.stderr.decode().splitlines() if not line.startswith("progress: ")]
    assert result.returncode == 1 and len(lines) == 1, result.stderr.decode()
    return lines[0]


def tensor(path, name, shape, dtype=np.float32, step=32):
    rows, cols = (1, *shape)[-2:]
    return np.frombuffer(output("tensor", path, name, rows, cols, step), dtype).reshape(shape)


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path.parent


LLAMA_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 100,
    "eos_token_id": 2,
}
GPT2_CONFIG = {"model_type": "gpt2", "n_layer": 2, "n_embd": 48, "n_head": 4, "vocab_size": 100}
