"""penrose.Model."""

import os
import signal
import sys
import threading

import numpy as np
import pytest
import reference
from command import PROSE, ROOT, succeed
from tiny_model import CHATML, CONFIGS, LLAMA, llama_shapes, random_weights, write_checkpoint

sys.path.insert(0, str(ROOT / "bindings/python"))
import penrose  # noqa: E402

WEIGHTS = random_weights(llama_shapes(LLAMA))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("model"), LLAMA, WEIGHTS)


@pytest.fixture
def model(folder):
    with penrose.open("emu") as device, penrose.Model(device, folder, context=300) as opened:
        yield opened


def test_generate_gives_the_commands_text(model, folder):
    printed = succeed(
        "run",
        folder,
        "-p",
        "Héllo",
        "-n",
        30,
        "--temp",
        0.7,
        "--top-k",
        20,
        "--seed",
        5,
        "--min-p",
        0.1,
        "--repeat-penalty",
        2,
    ).stdout
    pieces = list(
        model.generate("Héllo", max_tokens=30, temperature=0.7, top_k=20, seed=5, min_p=0.1, repetition_penalty=2)
    )
    assert len(pieces) > 10 and "".join(pieces) + "\n" == printed.decode()
    assert model.ending == "limit"


def test_turns_add_up_until_reset(model):
    def say():
        return "".join(model.generate("Hi", max_tokens=8))

    first = say()
    assert say() != first
    model.reset()
    assert say() == first


def test_logits(model):
    ids = model.tokenize(PROSE[:200].decode())
    assert ids == list(PROSE[:200])
    assert np.abs(model.logits(ids) - reference.logits(LLAMA, WEIGHTS, ids)).max() < 0.5


def test_failures_raise_and_leave_the_model_usable(model, tmp_path):
    with pytest.raises(penrose.Error, match="context holds 300"):
        model.generate("x" * 300)
    with pytest.raises(penrose.Error, match="vocabulary"):
        model.logits([1, 259])
    with pytest.raises(penrose.Error, match="has no"):
        penrose.Model(model.device, tmp_path)
    abandoned = model.generate("Hi")
    assert list(model.generate("Hi", max_tokens=4))
    with pytest.raises(penrose.Error, match="moved on"):
        next(abandoned)
    model.close()
    with pytest.raises(penrose.Error, match="closed"):
        model.tokenize("Hi")


@pytest.fixture(params=["llama", "qwen3_5"])
def reasoner(request, tmp_path):
    """Says only ASCII. Like Qwen's, its template writes before a reply what it leaves out of earlier ones."""
    config = CONFIGS[request.param]
    weights = random_weights(llama_shapes(config))
    weights["lm_head.weight"][128:] = 0
    folder = write_checkpoint(tmp_path / "model", config, weights)
    (folder / "chat_template.jinja").write_text(CHATML + "{{ 'Hmm, ' if enable_thinking }}")
    with penrose.open("emu") as device, penrose.Model(device, folder, context=300) as opened:
        yield opened


def test_each_turn_renders_the_whole_conversation(reasoner):
    def say(prompt, thinking=True):
        return "".join(reasoner.generate(prompt, max_tokens=6, variables={"enable_thinking": thinking}))

    first, second = say("Hi"), say("Why?")
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": first}]
    messages.append({"role": "user", "content": "Why?"})
    assert say(messages) == second  # all of which the model has seen
    reasoner.reset()
    assert say(messages) == second
    assert say(messages[:1], thinking=False) != first
    assert say(messages[:1]) == first


def test_a_stop_string_is_in_neither_the_reply_nor_the_conversation(model):
    def say(prompt, **options):
        return "".join(model.generate(prompt, max_tokens=24, **options))

    hi = [{"role": "user", "content": "Hi"}]
    text = say(hi)
    assert say(hi, stop=[text[-2:] + "never", text[3:6] + "never"]) == text and model.ending == "limit"
    stop = next(
        text[i : i + 2] for i in range(2, 20) if "\0" not in text[i : i + 2] and text.find(text[i : i + 2]) == i
    )
    kept = say(hi, stop=stop)
    assert kept == text[: text.find(stop)] and model.ending == "stop"
    assert say("More") == say([*hi, {"role": "assistant", "content": kept}, {"role": "user", "content": "More"}])


def test_a_bad_request_changes_nothing(model):
    reply = model.generate("Hi", max_tokens=2)
    for prompt, options, words in [
        ([{"content": "Hi"}], {}, "role"),
        ([{"role": "user", "content": b"Hi"}], {}, "bytes is no JSON type"),
        ([{"role": "user"}], {}, "'content' is undefined"),
        ("Hi", {"stop": ""}, "stop string is empty"),
        ("Hi", {"variables": {"messages": []}}, "cannot be set"),
    ]:
        with pytest.raises(penrose.Error, match=words):
            model.generate(prompt, **options)
    assert list(reply)


def test_raw_text_goes_on_from_before_a_stop_string(reasoner, tmp_path):
    def say(prompt, **options):
        return "".join(raw.generate(prompt, max_tokens=12, **options))

    with penrose.Model(reasoner.device, tmp_path / "model", context=100, raw=True) as raw:
        stop = say("Hi")[5:].strip("\0")[0]
        raw.reset()
        kept, more = say("Hi", stop=stop), say("So")
        raw.reset()
        assert say("Hi" + kept + "So") == more
        with pytest.raises(penrose.Error, match="raw"):
            say([{"role": "user", "content": "Hi"}])


@pytest.mark.parametrize(
    "work", [lambda model: model.logits([1] * 200), lambda model: list(model.generate("x" * 200, max_tokens=2))]
)
def test_ctrl_c_raises_and_leaves_the_model_usable(reasoner, work):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    work(reasoner)  # which makes the passes that the model keeps
    logits = reasoner.logits([1, 2, 3])
    free = reasoner.device.free_bytes
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
        while True:
            reasoner.reset()
            work(reasoner)
    signal.signal(signal.SIGINT, before)
    assert (reasoner.logits([1, 2, 3]) == logits).all()
    assert reasoner.device.free_bytes == free
