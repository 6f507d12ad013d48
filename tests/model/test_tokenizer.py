"""The tokenizer against the `tokenizers` package."""

import itertools
import json
import random

import pytest
from model_probe import probe, refusal, write_json
from sample_tokenizers import byte_level, make_tokenizer, mixed_text, save, trained_json
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

WRAP, PLAIN = 1, 2


def samples():
    text = mixed_text(30_000, seed=2)
    return ["", " ", text, *(text[i : i + 7] for i in range(0, 2000, 7))]


def check(tokenizer, folder, texts, flags=0):
    found = probe("tokenize", folder, flags, stdin=texts)
    for text, ids in zip(texts, found, strict=True):
        expected = tokenizer.encode(text, add_special_tokens=bool(flags & WRAP)).ids
        if ids != expected:
            at = next(
                (i for i, (a, b) in enumerate(zip(ids, expected, strict=False)) if a != b), min(len(ids), len(expected))
            )
            pytest.fail(f"token {at} differs, near {tokenizer.decode(expected[max(at - 3, 0) : at + 5], False)!r}")


def with_merges(styled, alphabet, merges):
    tokens = dict.fromkeys([*alphabet, *(a + b for a, b in merges)])
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = styled.pre_tokenizer
    return tokenizer


@pytest.mark.parametrize("style", ["gpt2", "smollm", "llama3", "qwen"])
def test_families(style, tmp_path):
    tokenizer = make_tokenizer(style)
    check(tokenizer, save(tokenizer, tmp_path), [mixed_text(250_000), *samples()], WRAP)


@pytest.mark.parametrize("style", ["gpt2", "smollm", "llama3", "qwen"])
def test_where_words_end(style, tmp_path):
    """Every pair of bytes merges, so that any cut in the wrong place shows."""
    parts = [*" \t\r\n\xa0\u3000'sStrelLvdmſé世1٣.@[`{🙂", "abcdefghi"]
    alphabet = sorted(set(byte_level(use_regex=False).pre_tokenize_str("".join(parts))[0][0]))
    rng = random.Random(0)
    merges = rng.sample([(a, b) for a in alphabet for b in alphabet], len(alphabet) ** 2)
    tokenizer = with_merges(make_tokenizer(style), alphabet, merges)
    check(tokenizer, save(tokenizer, tmp_path), ["".join(rng.choices(parts, k=12)) for _ in range(4000)])


def test_merges_in_any_order(tmp_path):
    """A merge may make one of a lower rank possible."""
    rng = random.Random(0)
    words = ["".join(letters) for length in (1, 2, 3) for letters in itertools.product("ab", repeat=length)]
    merges = rng.sample([(a, b) for a in words for b in words], len(words) ** 2)
    tokenizer = with_merges(make_tokenizer("gpt2"), "ab", merges)
    texts = ["".join(rng.choices("ab", k=length)) for length in [*range(200), 20_000]]
    check(tokenizer, save(tokenizer, tmp_path), texts)


def test_long_words(tmp_path):
    rng = random.Random(0)
    marks = "a" + "\u0301\u0323" * 20_000
    texts = ["e" * 50_001, "".join(rng.choices("etaoin", k=50_000)), " " * 50_000 + "x", "\n " * 20_000, marks]
    tokenizer = make_tokenizer("qwen")
    check(tokenizer, save(tokenizer, tmp_path), texts)


@pytest.mark.parametrize("behavior", ["isolated", "removed", "contiguous", "merged_with_previous", "merged_with_next"])
@pytest.mark.parametrize("invert", [False, True])
def test_split_behaviors(behavior, invert, tmp_path):
    tokenizer = make_tokenizer("gpt2")
    split = pre_tokenizers.Split(Regex(r"[aeiou\s]"), behavior, invert)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, byte_level(use_regex=False)])
    check(tokenizer, save(tokenizer, tmp_path), samples())


@pytest.mark.parametrize(
    "step", [pre_tokenizers.Digits(), pre_tokenizers.Punctuation("contiguous"), pre_tokenizers.Split(".", "isolated")]
)
def test_other_steps_and_a_prefix_space(step, tmp_path):
    tokenizer = make_tokenizer("gpt2")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([step, byte_level(add_prefix_space=True)])
    check(tokenizer, save(tokenizer, tmp_path), samples())


@pytest.mark.parametrize(
    "steps",
    [
        [pre_tokenizers.Digits(individual_digits=True)],
        [pre_tokenizers.Digits(), pre_tokenizers.Split(Regex("[0-9][0-9][0-9]"), "isolated")],
        [pre_tokenizers.Split("Ġ", "removed"), pre_tokenizers.Punctuation()],
    ],
)
def test_steps_after_byte_level_see_its_alphabet(steps, tmp_path):
    """There, some bytes of other scripts are digits such as ² and ½."""
    tokenizer = make_tokenizer("gpt2")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([byte_level(add_prefix_space=True), *steps])
    check(tokenizer, save(tokenizer, tmp_path), samples())


@pytest.mark.parametrize("forms", [["NFD"], ["NFKC"], ["NFKD"], ["NFKD", "NFC"], []])
def test_normalizers(forms, tmp_path):
    tokenizer = make_tokenizer("gpt2")
    tokenizer.normalizer = normalizers.Sequence([getattr(normalizers, form)() for form in forms])
    check(tokenizer, save(tokenizer, tmp_path), samples())


def test_added_token_flags(tmp_path):
    tokenizer = make_tokenizer("qwen")
    added = [
        AddedToken("<l>", lstrip=True),
        AddedToken("<r>", rstrip=True, normalized=False),
        AddedToken("<r>>", lstrip=True, rstrip=True, normalized=False),
        AddedToken("qz", single_word=True),
        AddedToken("e\u0301!", normalized=True),
        AddedToken("o\u0301!", normalized=False),
        AddedToken("x y"),
    ]
    tokenizer.add_tokens(added)
    parts = [*(token.content for token in added), *" \n\u3000_ж1.>", "é!", "ó!", "<|im_end|>", "<"]
    rng = random.Random(0)
    check(tokenizer, save(tokenizer, tmp_path), ["".join(rng.choices(parts, k=8)) for _ in range(2000)])


def test_what_tokenizer_config_json_changes(tmp_path):
    tokenizer = make_tokenizer("gpt2")
    save(tokenizer, tmp_path)
    tokenizer.add_special_tokens(["<new>"])
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=True)
    listed = {token.pop("id"): token for token in json.loads(tokenizer.to_str())["added_tokens"]}
    settings = {"tokenizer_class": "GPT2TokenizerFast", "add_prefix_space": True, "added_tokens_decoder": listed}
    write_json(tmp_path / "tokenizer_config.json", settings)
    check(tokenizer, tmp_path, ["the<new>the<|im_end|>"])


def test_special_tokens_can_stay_text(tmp_path):
    tokenizer = make_tokenizer("qwen")
    tokenizer.encode_special_tokens = True
    check(tokenizer, save(tokenizer, tmp_path), samples(), PLAIN)


def test_plain_text_never_merges_into_a_special_token(tmp_path):
    tokenizer = make_tokenizer("llama3")
    tokenizer.add_special_tokens(["en"])
    (ids,) = probe("tokenize", save(tokenizer, tmp_path), PLAIN, stdin=["en"])
    assert [tokenizer.id_to_token(i) for i in ids] == ["e", "n"]


def test_wrapping_is_optional(tmp_path):
    tokenizer = make_tokenizer("gpt2")
    tokenizer.post_processor = processors.RobertaProcessing(("<|im_end|>", 2), ("<|im_start|>", 1))
    for flags in (0, WRAP):
        check(tokenizer, save(tokenizer, tmp_path), ["", "some text"], flags)


@pytest.mark.parametrize("unknown", [None, "<|endoftext|>"])
def test_old_spelling_and_missing_bytes(unknown, tmp_path):
    document = json.loads(trained_json())
    model = document["model"]
    model["merges"] = [" ".join(pair) for pair in model["merges"] if "q" not in "".join(pair)]
    model["vocab"]["unused"] = model["vocab"].pop("q")
    model["unk_token"] = unknown
    del model["type"]
    write_json(tmp_path / "tokenizer.json", document)
    check(Tokenizer.from_str(json.dumps(document)), tmp_path, ["q", "tqhqe", *samples()])


def test_decoding_gives_whole_characters(tmp_path):
    tokenizer = make_tokenizer("gpt2")
    text = mixed_text(20_000)
    pieces = probe("decode", save(tokenizer, tmp_path), stdin=tokenizer.encode(text).ids)
    assert "" in pieces[:-1] and "".join(pieces) == text


def test_decoding_replaces_bad_bytes(tmp_path):
    tokenizer = make_tokenizer("gpt2")
    ids = [*random.Random(0).choices(range(400), k=20_000), 1_000_000, tokenizer.token_to_id("â")]
    assert "".join(probe("decode", save(tokenizer, tmp_path), stdin=ids)) == tokenizer.decode(ids, False)


def test_text_must_be_utf8(tmp_path):
    (tmp_path / "text").write_bytes(b"caf\xe9 au lait")
    assert "0xe9 at offset 3" in refusal("time", save(make_tokenizer("gpt2"), tmp_path), tmp_path / "text")


@pytest.mark.parametrize(
    ("part", "change", "words"),
    [
        ("model", {"type": "Unigram"}, '"Unigram" tokenizer is not supported'),
        ("model", {"type": None, "merges": None}, "WordPiece"),
        ("model", {"byte_fallback": True}, "SentencePiece"),
        ("model", {"dropout": 0.1}, "dropout = 0.1"),
        ("model", {"end_of_word_suffix": "</w>"}, "end_of_word_suffix"),
        ("model", {"merges": ["no such"]}, "the vocabulary lacks"),
        ("model", {"vocab": {"a": -1}}, "the id -1"),
        (None, {"normalizer": {"type": "Lowercase"}}, "Lowercase"),
        (None, {"pre_tokenizer": {"type": "Metaspace"}}, "Metaspace"),
        (None, {"pre_tokenizer": None}, "no ByteLevel"),
        (None, {"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "("}}}, "missing closing parenthesis"),
        (None, {"decoder": {"type": "Sequence", "decoders": [{"type": "Strip"}]}}, 'decoder "Strip"'),
        (None, {"post_processor": {"type": "BertProcessing"}}, "BertProcessing"),
    ],
)
def test_refusals(part, change, words, tmp_path):
    document = json.loads(trained_json())
    (document[part] if part else document).update(change)
    assert words in refusal("tokenize", write_json(tmp_path / "tokenizer.json", document), 0)
