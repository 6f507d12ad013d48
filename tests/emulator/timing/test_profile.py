"""penrose profile, of an op and of other programs."""

import json
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest
from silicon import BUILD, MHZ
from timed_command import SMALL_PRODUCT, penrose

ROOT = Path(__file__).resolve().parents[3]
CORES = {f"{role} core" for role in ("reader", "writer", "unpack", "math", "pack")}
NIUS = {f"NIU {noc} {way}" for noc in (0, 1) for way in ("in", "out")}
REPLAY = f"{BUILD / 'tests/bin/timing_replay'}"
ONE_CORE_WRITES = "traffic 0 0 1 1 0 1 1 1 0 0 0 0 0 16384 64 23"


def tracks_of(trace):
    """The events of each thread, by the names of its process and of itself."""
    events = json.loads(trace.read_text())
    processes = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    threads = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] in "BEXi":
            tracks[processes[event["pid"]], threads[event["tid"]]].append(event)
    return tracks


def busy_cycles(tracks, thread):
    return sum(e["args"]["busy_cycles"] for (_, name), events in tracks.items() if name == thread for e in events)


def test_an_op_accounts_for_its_work(tmp_path):
    trace, picture = tmp_path / "trace.json", tmp_path / "chip.svg"
    done = penrose("profile", "matmul", *SMALL_PRODUCT, "--json", "--trace", trace, "--svg", picture)
    (row,) = json.loads(done.stdout)
    matrix_cycles = row["compute_pct"] / 100 * row["modelled_cycles"] * 120
    assert matrix_cycles == pytest.approx(8 * 16 * 12 * 32, rel=0.05)
    least_bytes = (8 * 16 + 16 * 12 + 8 * 12) * 1088
    assert least_bytes <= row["dram_pct"] / 100 * row["modelled_cycles"] / 1.35e9 * 512e9 < 4 * least_bytes
    assert len(ElementTree.parse(picture).findall(".//{*}g/{*}rect")) == 2 * 17 * 12

    tracks = tracks_of(trace)
    assert busy_cycles(tracks, "matrix unit") == pytest.approx(matrix_cycles)
    for tile in {tile for tile, thread in tracks if thread == "matrix unit"}:
        assert {thread for place, thread in tracks if place == tile} >= CORES | NIUS
    for events in tracks.values():
        phases = Counter(event["ph"] for event in events)
        assert phases["B"] == phases["E"]
        times = [time for event in events for time in (event["ts"], event["ts"] + event.get("dur", 0))]
        assert times == sorted(times) and times[0] >= 0 and times[-1] * MHZ <= row["modelled_cycles"] + 1


def test_the_kernels_of_another_program(tmp_path):
    """It runs twice, each time in a process of its own below the shell's."""
    trace = tmp_path / "trace.json"
    once = f"echo {ONE_CORE_WRITES} | {REPLAY} emu"
    done = penrose("profile", "program", "--json", "--trace", trace, "sh", "-c", f"{once} && {once}")
    (row,) = (row for row in json.loads(done.stdout) if row["kernel"] == "traffic")
    assert row["steps"] == 2 and row["limit"].startswith("NIU 0")
    tracks = tracks_of(trace)
    assert busy_cycles(tracks, "NIU 0 in") == pytest.approx(2 * 64 * 257, rel=0.05)
    first, second = (step for step in tracks["The chip, modelled", "steps"] if step["name"] == "traffic")
    assert second["ts"] >= first["ts"] + first["dur"] - 1e-6


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (["true"], "nothing ran on a device"),
        (["--", sys.executable, "-c", "exit(3)"], "failed with status 3"),
        (["sh", "-c", "kill $$"], "ended by a signal"),
        (["./not-there"], "cannot run ./not-there"),
        (["sh", "-c", "echo junk >> $PENROSE_PROFILE"], "is not a whole profile"),
        (["sh", "-c", f"echo {ONE_CORE_WRITES} | {REPLAY} emu && truncate -s -1 $PENROSE_PROFILE"], "not a whole"),
        (["sh", "-c", f"for d in emu emu:p100; do echo {ONE_CORE_WRITES} | {REPLAY} $d; done"], "of one device"),
    ],
)
def test_a_program_that_gives_no_profile(tmp_path, command, complaint):
    assert complaint in penrose("profile", "program", "--trace", tmp_path / "trace.json", *command, status=1).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", ["/dev/full", "/nowhere/steps"])
def test_a_profile_that_cannot_be_written(path):
    assert "PENROSE_PROFILE" in penrose("bench", "matmul", *SMALL_PRODUCT, status=1, PENROSE_PROFILE=path).stderr


PRODUCT_SCRIPT = """
import numpy as np, penrose
with penrose.open() as device:
    a, b = (device.tensor(np.ones(shape), format="bfp8") for shape in ((256, 512), (512, 384)))
    print(penrose.matmul(a, b, fidelity="hifi2").numpy()[0, 0], end="")
"""


def test_totals_are_of_programs_as_they_run_unprofiled():
    once = f"echo {ONE_CORE_WRITES} | {REPLAY} emu"
    *answers, last = penrose(
        "profile", "program", "--totals", "--json", "sh", "-c", f"{once} && {once}"
    ).stdout.splitlines()
    totals = json.loads(last)
    whole = sum(float(answer.split()[2]) for answer in answers if answer)  # which includes loading the kernel
    assert totals["runs"] == 2
    assert totals["modelled_us"] + totals["transfer_us"] == pytest.approx(whole / MHZ)
    assert totals["modelled_us"] > 2 * 64 * 257 / MHZ
    assert "nothing ran" in penrose("profile", "program", "--totals", "true", status=1).stderr
    assert "--totals" in penrose("profile", "program", "--totals", "--svg", "x.svg", "true", status=2).stderr


def test_transfers_are_kept_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "bindings/python"))
    picture, script = tmp_path / "chip.svg", [sys.executable, "-c", PRODUCT_SCRIPT]
    printed, last = penrose("profile", "program", "--totals", "--json", *script).stdout.splitlines()
    totals = json.loads(last)
    assert printed == "512.0" and totals["transfer_us"] > 8 * 12 * 1088 / 16e3

    rows = json.loads(penrose("profile", "program", "--json", "--svg", picture, *script).stdout)
    kernels = [row for row in rows if row["kernel"] != "relay"]
    cycles = sum(row["modelled_cycles"] for row in kernels)
    assert len(kernels) < len(rows) and 0.5 * cycles < totals["modelled_us"] * MHZ < cycles
    assert f"the {cycles} modelled cycles of all kernels" in picture.read_text()


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        (b"caf\xe9.elf", r"caf\xe9.elf"),
        ("é" * 50 + "x.elf", "..." + "é" * 27 + "x.elf"),
        ("é<b>&\"'\x1b.elf".encode(), "é<b>&\"'\\x1b.elf"),
    ],
)
def test_a_kernels_name_stays_text(tmp_path, monkeypatch, name, shown):
    example, library = ROOT / "examples/add", BUILD / "lib"
    compile_host = ["cc", example / "main.c", f"-I{ROOT}/include", f"-I{ROOT}", f"-L{library}", "-lpenrose"]
    subprocess.run([*compile_host, f"-Wl,-rpath,{library}", "-o", tmp_path / "add"], check=True, timeout=120)
    monkeypatch.chdir(tmp_path)
    penrose("cc", example / "add.c", "-o", name)
    options = ["--json", "--trace", "trace.json", "--svg", "chip.svg", "--kernel"]
    rows = json.loads(penrose("profile", "program", *options, shown, "./add", name).stdout)
    assert shown in {row["kernel"] for row in rows}
    assert shown in {step["name"] for step in tracks_of(tmp_path / "trace.json")["The chip, modelled", "steps"]}
    assert any(shown in text for text in ElementTree.parse("chip.svg").getroot().itertext())
    assert "no kernel named sub" in penrose("profile", "program", *options, "sub", "./add", name, status=1).stderr


def test_a_trace_does_not_replace_the_script(tmp_path):
    script = tmp_path / "script.sh"
    script.write_text(text := f"echo {ONE_CORE_WRITES} | {REPLAY} emu")
    assert "script.sh" in penrose("profile", "program", "--trace", script, "sh", script, status=1).stderr
    assert script.read_text() == text
