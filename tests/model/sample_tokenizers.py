"""Mixed text, and small tokenizers in each family's style, trained on it by the `tokenizers` package."""

import functools
import json
import random

from model_probe import ROOT
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

SCRIPTS = [
    (0x00A1, 0x024F),  # Latin
    (0x0300, 0x034E),  # combining marks
    (0x0391, 0x03C9),  # Greek
    (0x0410, 0x044F),  # Cyrillic
    (0x05D0, 0x05EA),  # Hebrew
    (0x0621, 0x0669),  # Arabic
    (0x0901, 0x096F),  # Devanagari
    (0x0E01, 0x0E59),  # Thai
    (0x1100, 0x1175),  # Hangul jamo
    (0x2150, 0x2188),  # fractions and Roman numerals
    (0x3041, 0x30FF),  # kana
    (0x4E00, 0x4FFF),  # Han
    (0xAC00, 0xAD00),  # Hangul
    (0xFB00, 0xFB06),  # ligatures
    (0xFF01, 0xFF5E),  # full-width forms
    (0x1D400, 0x1D454),  # mathematical letters
    (0x1F300, 0x1F64F),  # emoji
]
ODD = [
    *" \t\n\r\v\f\0\x1c\x1f\x7f\x85\xa0\xad\u1680\u180e\u2003\u200b\u2028\u2029\u202f\u3000\ufeff\ufffd",
    *["\r\n", "   ", " \n \n", "\n\n\n", "'s", "'LL", "'\u017f", "’s", "1234567", "3.14", "e\u0301", "a\u0301\u0323"],
    *[
        "👩\u200d👩\u200d👧",
        "🇳🇴",
        "👍🏽",
        "1\ufe0f\u20e3",
        "<|endoftext|>",
        "<|im_end|>",
        "<|eot_id|>",
        "<|im_",
        "<think>",
    ],
]
SPECIALS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
SPECIALS += ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]


@functools.cache
def mixed_text(size, seed=0):
    """At least `size` bytes of prose, code, scripts, emoji and odd white space."""
    rng = random.Random(seed)
    sources = [path.read_text() for path in [ROOT / "LICENSE", *sorted((ROOT / "src/model/text").glob("*.c"))]]
    parts = []
    while size > 0:
        source = rng.choice([sources[0], rng.choice(sources)])
        start = rng.randrange(len(source))
        part = source[start : start + rng.randrange(200)]
        for _ in range(rng.randrange(4)):
            first, last = rng.choice(SCRIPTS)
            part += "".join(chr(rng.randint(first, last)) for _ in range(rng.randrange(10)))
            part += "".join(rng.choices(ODD, k=rng.randrange(4)))
        parts.append(part)
        size -= len(part.encode())
    return "".join(parts)


def byte_level(**options):
    return pre_tokenizers.ByteLevel(**{"add_prefix_space": False, **options})


def split_words(digits, marks=""):
    pattern = (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?"
        + (r"[\p{L}\p{M}]" if marks else r"\p{L}")
        + "+|"
        + digits
        + r"| ?[^\s\p{L}"
        + marks
        + r"\p{N}]+[\r\n]*"
        r"|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), byte_level(use_regex=False)])


@functools.cache
def trained_json():
    """Words are not split for training, so that a wrong split shows in the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = byte_level(use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=3000, initial_alphabet=alphabet, special_tokens=SPECIALS, show_progress=False
    )
    text = mixed_text(100_000, seed=1).replace("<|", "")
    tokenizer.train_from_iterator((text[i : i + 20] for i in range(0, len(text), 20)), trainer)
    tokenizer.add_tokens(["<think>"])
    return tokenizer.to_str()


def make_tokenizer(style):
    document = json.loads(trained_json())
    document["model"]["ignore_merges"] = style == "llama3"
    tokenizer = Tokenizer.from_str(json.dumps(document))
    tokenizer.pre_tokenizer = {
        "gpt2": byte_level(),
        "smollm": pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), byte_level()]),
        "llama3": split_words(r"\p{N}{1,3}"),
        "qwen": split_words(r"\p{N}"),
        "qwen3_5": split_words(r"\p{N}", r"\p{M}"),
    }[style]
    if style.startswith("qwen"):
        tokenizer.normalizer = normalizers.NFC()
    if style == "llama3":
        bos = "<|begin_of_text|>"
        template = processors.TemplateProcessing(f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def save(tokenizer, folder):
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
