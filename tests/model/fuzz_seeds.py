"""Writes small valid inputs for each fuzz target: python fuzz_seeds.py FOLDER."""

import json
import sys
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType as Type
from model_probe import GPT2_CONFIG, LLAMA_CONFIG
from safetensors.numpy import save_file
from sample_tokenizers import make_tokenizer, mixed_text
from test_chat import BOS, TEMPLATES
from test_config import LLAMA3_SCALING
from test_gguf import random_blocks, tokenizer_keys, write
from test_jinja import EXPRESSIONS, STATEMENTS
from tokenizers import AddedToken, Regex, Tokenizer, pre_tokenizers

STYLES = {"gpt2": "gpt-2", "smollm": "smollm", "llama3": "llama-bpe", "qwen": "qwen2"}


def tiny_tokenizer(style):
    document = json.loads(make_tokenizer(style).to_str())
    words = [token["content"] for token in document["added_tokens"]] + [*"Ġtheé1", "th", "the", "Ġthe", "ĠĠ"]
    document["model"]["vocab"] = {word: i for i, word in enumerate(words)}
    document["model"]["merges"] = [["t", "h"], ["th", "e"], ["Ġ", "the"], ["Ġ", "Ġ"]]
    return Tokenizer.from_str(json.dumps(document))


def write_tokenizers(folder):
    for style in STYLES:
        tokenizer = tiny_tokenizer(style)
        tokenizer.add_tokens([AddedToken("é", lstrip=True, rstrip=True, single_word=True)])
        if style == "gpt2":
            split = pre_tokenizers.Split(Regex(r"[e\s]|\S\d"), "merged_with_next")
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel()])
        (folder / style).write_text(tokenizer.to_str() + mixed_text(300, len(style)) + " é " + "the" * 50)


def write_safetensors(folder):
    for name, (style, template) in TEMPLATES.items():
        documents = {
            "config.json": GPT2_CONFIG if style == "smollm" else LLAMA_CONFIG | {"rope_scaling": LLAMA3_SCALING},
            "generation_config.json": {"eos_token_id": [1, 2], "do_sample": True},
            "tokenizer.json": json.loads(tiny_tokenizer(style).to_str()),
            "tokenizer_config.json": {"bos_token": BOS, "chat_template": template},
        }
        tensors = {key: np.frombuffer(json.dumps(value).encode(), np.uint8) for key, value in documents.items()}
        save_file(tensors | {"h.0.attn.c_attn.weight": np.ones((4, 6), np.float16)}, folder / name)
    stamps = dict.fromkeys(tensors, "uint8 0123456789abcdef")
    save_file(tensors, folder / "converted", {"format": "penrose", "version": "1", "weights": "bfp8"} | stamps)


def write_ggufs(folder):
    kinds = [Type[name] for name in ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]]
    for kind, (style, template) in zip(kinds, [*TEMPLATES.values()] * 2, strict=False):
        tensors = {
            "token_embd.weight": (random_blocks(kind, 1, 256), kind),
            "blk.0.attn_q.weight": np.ones((16, 2), np.float16),
            "rope_freqs.weight": np.ones(8, np.float32),
        }
        keys = tokenizer_keys(tiny_tokenizer(style), STYLES[style]) | {"tokenizer.chat_template": template}
        write(folder, tensors, keys=keys).rename(folder / kind.name)


def write_templates(folder):
    names = "{% set s, d, words, people = messages[1].content, messages[2], ['b', 'A'], messages %}"
    templates = [names + "{{ " + line + " }}" for line in EXPRESSIONS] + [names + text for text in STATEMENTS]
    for number, template in enumerate(templates + [template for _, template in TEMPLATES.values()]):
        (folder / str(number)).write_text(template)


if __name__ == "__main__":
    for target, writer in {
        "tokenizer": write_tokenizers,
        "safetensors": write_safetensors,
        "gguf": write_ggufs,
        "jinja": write_templates,
    }.items():
        corpus = Path(sys.argv[1], target)
        corpus.mkdir(parents=True, exist_ok=True)
        writer(corpus)
