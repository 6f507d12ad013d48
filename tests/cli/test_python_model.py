"""penrose.Model."""

import sys

import numpy as np
import pytest
import reference
from command import PROSE, ROOT, succeed
from tiny_model import LLAMA, llama_shapes, random_weights, write_checkpoint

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
    printed = succeed("run", folder, "-p", "Héllo", "-n", 30, "--temp", 0.7, "--top-k", 20, "--seed", 5).stdout
    pieces = list(model.generate("Héllo", max_tokens=30, temperature=0.7, top_k=20, seed=5))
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
