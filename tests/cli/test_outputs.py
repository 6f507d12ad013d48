"""An output never overwrites an input, and a run that fails leaves the old file."""

import subprocess

import pytest
from command import ENVIRONMENT, PENROSE, succeed
from tiny_model import LLAMA, weights_for, write_checkpoint

SMALL = LLAMA | {"num_hidden_layers": 1}
TEXT = b"Some text"


@pytest.fixture
def shell(tmp_path):
    write_checkpoint(tmp_path / "model", SMALL, weights_for(SMALL))
    (tmp_path / "a.txt").write_bytes(TEXT)
    (tmp_path / "old").write_bytes(b"old")
    (tmp_path / "k.c").write_text('#include "k.h"\n')
    (tmp_path / "k.h").write_text('#include "device/lib/kernel.h"\n')
    (tmp_path / "soft").symlink_to("a.txt")
    (tmp_path / "hard").hardlink_to(tmp_path / "a.txt")
    (tmp_path / "model/link").symlink_to("../old")

    def run(line):
        command = f"'{PENROSE}' {line}"
        return subprocess.run(
            command, shell=True, cwd=tmp_path, env=ENVIRONMENT, input=b"", capture_output=True, timeout=120
        )

    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        *(
            (f"perplexity model -f a.txt --logits {name}", "would overwrite a.txt")
            for name in ["a.txt", "soft", "hard"]
        ),
        ("perplexity model --logits a.txt < soft", "standard input"),
        ("run model --logits a.txt < a.txt", "standard input"),
        ("perplexity model -f a.txt --logits old >> old", "standard output"),
        ("run model -p Hi --logits model/model.safetensors", "would overwrite model/model.safetensors"),
        ("run model/model.safetensors -p Hi --logits model/config.json", "would overwrite model/config.json"),
        ("convert model -o model/model.safetensors", "left alone"),
        ("cc k.c -o k.h", "would overwrite k.h"),
        ("perplexity model --logits model/link", "at least 2 tokens"),
        ("perplexity model --logits model/link <&-", "cannot read standard input"),
        ("perplexity model -f a.txt --logits model/link >&-", "cannot write to standard output"),
        ("run model -p Hi -n 1 --logits old > /dev/full", "cannot write to standard output"),
    ],
)
def test_a_failure_changes_no_file(line, words, shell, tmp_path):
    before = contents(tmp_path)
    done = shell(line)
    assert done.returncode == 1 and words in done.stderr.decode()
    assert contents(tmp_path) == before


def test_links_closed_streams_and_modes(shell, tmp_path):
    assert shell("perplexity model -f a.txt --logits plain").returncode == 0
    expected = (tmp_path / "plain").read_bytes()
    (tmp_path / "old").chmod(0o600)
    (tmp_path / "dangling").symlink_to("new")
    for ending, name in [("model/link 2>&- <&-", "old"), ("dangling", "new"), ("/dev/fd/3 3> third", "third")]:
        assert shell(f"perplexity model -f a.txt --logits {ending}").returncode == 0
        assert (tmp_path / name).read_bytes() == expected
    assert (tmp_path / "model/link").is_symlink() and (tmp_path / "old").stat().st_mode & 0o777 == 0o600


def test_convert_through_a_link_with_standard_error_closed(shell, tmp_path):
    (tmp_path / "old").write_bytes(b"")
    assert shell("convert model -o model/link 2>&-").returncode == shell("convert model -o plain").returncode == 0
    assert (tmp_path / "old").read_bytes() == (tmp_path / "plain").read_bytes()


@pytest.mark.parametrize("command", ["perplexity", "tokenize"])
def test_a_byte_order_mark_is_not_text(command, shell, tmp_path):
    plain, marked = (succeed(command, tmp_path / "model", text=mark + TEXT).stdout for mark in (b"", b"\xef\xbb\xbf"))
    assert plain == marked
