"""Downloads and the cache, against a mock Hub and beside huggingface_hub."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
from mock_hub import COMMIT, REPOSITORY, MockHub
from model_probe import LLAMA_CONFIG, PROBE, ROOT, probe, refusal, run

WEIGHTS = random.Random(0).randbytes(300_000)
NEEDED = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    files = {name: f'"{name}"'.encode() for name in [*NEEDED, "README.md", "pytorch_model.bin"]}
    mock = MockHub(files | {"config.json": json.dumps(LLAMA_CONFIG).encode(), "model.safetensors": WEIGHTS})
    for name in list(os.environ):
        if name.upper().startswith(("HF_", "HUGGING", "TRANSFORMERS_", "XDG_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", mock.url)
    monkeypatch.setenv("HOME", str(tmp_path))
    mock.cache = tmp_path / ".cache/huggingface/hub"
    mock.snapshot = mock.cache / "models--owner--tiny/snapshots" / COMMIT
    yield mock
    mock.close()


def resolve(*args):
    return Path(probe("resolve", *(args or [REPOSITORY])))


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def assert_whole(hub):
    assert resolve() == hub.snapshot
    assert (hub.snapshot / "model.safetensors").read_bytes() == WEIGHTS


def assert_nothing_partial(hub):
    assert not os.path.lexists(hub.snapshot / "model.safetensors")
    for blob in (hub.snapshot.parents[1] / "blobs").iterdir():
        assert blob.suffix == ".incomplete" or blob.read_bytes() in hub.files.values()


def start_and_await(words):
    process = subprocess.Popen(
        [PROBE, "resolve", REPOSITORY], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    assert any(words in line for line in process.stderr)
    return process


def test_downloads_what_is_needed_once(hub):
    progress = run("resolve", REPOSITORY).stderr.decode()
    assert progress.count("model.safetensors 300000 300000") == 1
    assert names(hub.snapshot) == NEEDED
    hub.requests.clear()
    assert_whole(hub)
    assert resolve(f"{REPOSITORY}@{COMMIT}") == hub.snapshot
    assert hub.requests == []


def test_tokenizer_only(hub):
    assert names(resolve(REPOSITORY, "tokenizer-only")) == ["tokenizer.json", "tokenizer_config.json"]


def test_an_unsupported_model_is_refused_before_its_weights(hub):
    hub.files["config.json"] = b'{"model_type": "t5"}'
    assert '"t5" is not supported' in refusal("resolve", REPOSITORY)
    assert names(hub.snapshot) == ["config.json"]


def test_huggingface_hub_reads_our_cache(hub):
    resolve()
    path = huggingface_hub.hf_hub_download(REPOSITORY, "model.safetensors", cache_dir=hub.cache, endpoint=hub.url)
    assert Path(path) == hub.snapshot / "model.safetensors" and len(hub.downloads()) == 1
    scan = huggingface_hub.scan_cache_dir(hub.cache)
    assert scan.warnings == [] and [list(repository.refs) for repository in scan.repos] == [["main"]]
    absent = huggingface_hub.try_to_load_from_cache(REPOSITORY, "generation_config.json", hub.cache)
    assert absent is huggingface_hub._CACHED_NO_EXIST


def test_we_read_its_cache_with_the_hub_down(hub):
    for name in NEEDED:
        huggingface_hub.hf_hub_download(REPOSITORY, name, cache_dir=hub.cache, endpoint=hub.url)
    hub.close()
    assert_whole(hub)


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"XDG_CACHE_HOME": "~/x"}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "~/h"}, "h/hub"),
        ({"HF_HOME": "~/h", "HF_HUB_CACHE": "~/c"}, "c"),
    ],
)
def test_where_the_cache_is(variables, cache, hub, tmp_path):
    assert Path(probe("resolve", REPOSITORY, env=os.environ | variables)).parents[2] == tmp_path / cache


def test_offline(hub):
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    assert "HF_HUB_OFFLINE" in refusal("resolve", REPOSITORY, env=offline) and hub.requests == []
    resolve()
    assert Path(probe("resolve", REPOSITORY, env=offline)) == hub.snapshot


def test_local_paths_revisions_old_names_and_single_files(hub, tmp_path):
    assert resolve(tmp_path) == tmp_path and hub.requests == []
    assert names(resolve("old-name")) == NEEDED
    hub.files["q4/model.gguf"] = WEIGHTS
    path = resolve(f"{REPOSITORY}/q4/model.gguf@refs/pr/1")
    assert path == hub.snapshot / "q4/model.gguf" and path.read_bytes() == WEIGHTS
    assert (hub.snapshot.parents[1] / "refs/refs/pr/1").read_text() == COMMIT


def test_shards(hub):
    del hub.files["model.safetensors"]
    assert "no weights in safetensors form" in refusal("resolve", REPOSITORY)
    index = {"weight_map": {"x": "a.safetensors", "y": "b.safetensors", "z": "a.safetensors"}}
    hub.files |= {"model.safetensors.index.json": json.dumps(index).encode()}
    hub.files |= {"a.safetensors": WEIGHTS, "b.safetensors": WEIGHTS[::-1]}
    assert (resolve() / "b.safetensors").read_bytes() == WEIGHTS[::-1] and len(hub.downloads()) == 2
    hub.requests.clear()
    assert resolve() == hub.snapshot and hub.requests == []


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_opens_a_gated_model_and_stays_with_the_hub(source, hub, monkeypatch):
    hub.token = "made_up"
    assert "owner/tiny is gated" in refusal("resolve", REPOSITORY)
    if source == "variable":
        monkeypatch.setenv("HF_TOKEN", hub.token)
    else:
        hub.cache.mkdir(parents=True)
        (hub.cache.parent / "token").write_text(hub.token + "\n")
    assert_whole(hub)
    assert [headers["Authorization"] for store, _, _, headers in hub.requests if store] == [None]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("owner/other", "neither a local path nor a model that the Hub offers"),
        (f"{REPOSITORY}@v9", "has no revision v9"),
        (f"{REPOSITORY}/none.gguf", "has no none.gguf"),
        *(
            (name, "is not a file or folder")
            for name in ["./gone", "gone.gguf", "a/b/c", "a/b@../x", "a/b/../c.gguf", ""]
        ),
    ],
)
def test_missing_models(model, words, hub):
    assert words in refusal("resolve", model)
    assert not hub.cache.exists()


def test_an_unreachable_hub(hub):
    hub.close()
    assert "the Hub cannot be reached" in refusal("resolve", REPOSITORY)


@pytest.mark.parametrize("header", ["ETag", "X-Repo-Commit"])
def test_headers_cannot_name_a_path(header, hub):
    hub.small_file_headers = {header: "../../outside"}
    assert "no valid commit, hash and size" in refusal("resolve", REPOSITORY)
    assert not hub.cache.exists()


def test_an_index_cannot_name_a_path(hub):
    del hub.files["model.safetensors"]
    hub.files["model.safetensors.index.json"] = b'{"weight_map": {"x": "../../../outside.safetensors"}}'
    assert "not a file in its folder" in refusal("resolve", REPOSITORY)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_dropped_download_resumes(ranges, hub):
    hub.stop_at = 100_000
    assert "stopped after 100000 of 300000 bytes" in refusal("resolve", REPOSITORY)
    assert_nothing_partial(hub)
    hub.stop_at, hub.ranges = None, ranges
    hub.requests.clear()
    assert_whole(hub)
    assert hub.downloads() == ["bytes=100000-"] + ([] if ranges else [None])


def test_a_silent_server(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.3")
    hub.stop_at, hub.stall = 100_000, True
    assert "the server was silent for 0.3 s" in refusal("resolve", REPOSITORY)


@pytest.mark.parametrize(("size", "words"), [(1000, "sent more than"), (300_001, "stopped after"), (10**18, "MB free")])
def test_the_size_is_checked(size, words, hub):
    hub.large_file_headers = {"X-Linked-Size": size}
    assert words in refusal("resolve", REPOSITORY)
    assert_nothing_partial(hub)


def test_a_write_that_fails(hub):
    message = refusal("resolve", REPOSITORY, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)))
    assert "cannot write" in message and "File too large" in message
    assert_nothing_partial(hub)
    assert_whole(hub)


def test_cancelling_a_download_and_a_wait_for_it(hub):
    hub.stop_at, hub.stall = 100_000, True
    processes = [start_and_await("model.safetensors 100000") for _ in range(2)]
    for process in reversed(processes):
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=10)[1].endswith("the download was cancelled\n")
    assert_nothing_partial(hub)


def test_two_processes_share_one_download(hub):
    hub.stop_at, hub.stall = 100_000, True
    processes = [start_and_await("model.safetensors 100000") for _ in range(2)]
    hub.released.set()
    assert [json.loads(process.communicate(timeout=30)[0]) for process in processes] == [str(hub.snapshot)] * 2
    assert_whole(hub)
    assert len(hub.downloads()) == 1


DAMAGED = WEIGHTS[:50_000] + bytes(200_000) + WEIGHTS[250_000:]


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("model.safetensors", DAMAGED),
        ("model.safetensors", b"<html>Sign in</html>"),
        ("tokenizer.json", b"<html>Sign in to use this network</html>"),
        ("tokenizer.json", b'"tokenizer.jsom"'),
    ],
    ids=["zeroed", "short page", "long page", "one byte"],
)
def test_wrong_bytes_are_fetched_again(name, body, hub):
    hub.faults["GET", name] = [(200, {}, body)]
    assert (resolve() / name).read_bytes() == hub.files[name]


def test_bytes_that_stay_wrong_never_enter_the_cache(hub):
    hub.faults["GET", "model.safetensors"] = [(200, {}, DAMAGED)] * 3
    assert "do not match the Hub's hash" in refusal("resolve", REPOSITORY)
    assert_nothing_partial(hub)
    assert_whole(hub)


@pytest.mark.parametrize("name", NEEDED)
def test_a_damaged_cached_file_is_named_with_the_remedy(name, hub):
    path = resolve() / name
    before = path.stat()
    path.write_bytes(hub.files[name][:-1] + b"?")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert f"{path} is damaged" in refusal("resolve", REPOSITORY) and "Delete it" in refusal("resolve", REPOSITORY)
    path.unlink()
    assert (resolve() / name).read_bytes() == hub.files[name]


def test_a_cached_file_is_hashed_only_once(hub):
    resolve()
    stamps = {path: path.stat().st_mtime_ns for path in hub.cache.glob(".locks/*/*.checked")}
    resolve()
    assert len(stamps) == len(NEEDED) and stamps == {path: path.stat().st_mtime_ns for path in stamps}


def seconds_paused():
    done = run("resolve", REPOSITORY)
    lines = done.stderr.decode().splitlines()
    return done.returncode, sum(int(line.split()[2]) for line in lines if line.startswith("progress: pause")) / 1e6


@pytest.mark.parametrize("asked", [("HEAD", "config.json"), ("HEAD", "tokenizer_config.json"), ("GET", NEEDED[1])])
@pytest.mark.parametrize(
    ("statuses", "headers", "seconds"),
    [
        ([429], {"Retry-After": 2}, 3),
        ([429], {"RateLimit": '"resolvers";r=0;t=7'}, 8),
        ([503], {}, 1),
        ([408, 500, 502, 503, 504], {}, 23),
    ],
)
def test_retries(asked, statuses, headers, seconds, hub):
    hub.faults[asked] = [(status, headers, b"") for status in statuses]
    assert seconds_paused() == (0, seconds)
    assert names(hub.snapshot) == NEEDED


def test_retries_end(hub):
    hub.faults["HEAD", "config.json"] = [(429, {"Retry-After": 86400}, b"")]
    assert "a pause of 86400 s" in refusal("resolve", REPOSITORY)
    hub.faults["GET", "config.json"] = [(403, {}, b"")]
    assert seconds_paused() == (1, 0)
    hub.faults["HEAD", "tokenizer_config.json"] = [(503, {}, b"")] * 12
    for _ in range(2):  # the second time, all that came before is in the cache
        assert "HTTP 503 for tokenizer_config.json" in refusal("resolve", REPOSITORY)
    assert names(resolve()) == NEEDED


def test_the_token_can_be_withheld(hub, monkeypatch):
    hub.token = "made_up"
    monkeypatch.setenv("HF_TOKEN", hub.token)
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    assert "unset HF_HUB_DISABLE_IMPLICIT_TOKEN" in refusal("resolve", REPOSITORY)
    assert [headers["Authorization"] for *_, headers in hub.requests] == [None]


def test_old_checkpoints_bring_their_token_map(hub):
    hub.files["special_tokens_map.json"] = b'{"bos_token": "<s>"}'
    assert "special_tokens_map.json" in names(resolve())


def test_a_second_template_for_tools(hub):
    hub.files |= {"chat_template.jinja": b"a", "additional_chat_templates/tool_use.jinja": b"b"}
    assert probe("templates", resolve()) == [
        {"name": "default", "template": "a"},
        {"name": "tool_use", "template": "b"},
    ]


INTERRUPTED = """
import os, sys, threading
from penrose import _hub
before = os.listdir("/proc/self/fd")
try:
    _hub.resolve(sys.argv[1])
except KeyboardInterrupt:
    print(os.listdir("/proc/self/fd") == before, threading.active_count())
"""


def test_ctrl_c_in_python_ends_a_stalled_download_and_leaks_nothing(hub):
    hub.stop_at, hub.stall = 100_000, True
    environment = os.environ | {"PYTHONPATH": str(ROOT / "bindings/python")}
    process = subprocess.Popen([sys.executable, "-c", INTERRUPTED, REPOSITORY], stdout=subprocess.PIPE, env=environment)
    while not hub.downloads() and process.poll() is None:
        hub.released.wait(0.01)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=10)[0] == b"True 1\n"
    hub.released.set()
    assert_whole(hub)
