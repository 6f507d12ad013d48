"""The cycle model: its promises, its errors against published measurements, and the commands that use it."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from silicon import (
    BANK_0,
    BESIDE_BANK,
    BUILD,
    MHZ,
    MIXED_STREAMS,
    NOTHING,
    READ,
    WRITE,
    Stream,
    read_probes,
    replay,
    run,
    sample,
    summarize,
)
from timed_command import SMALL_PRODUCT, penrose

needs_shared = pytest.mark.skipif("PENROSE_SHARED" not in os.environ, reason="PENROSE_SHARED is not set")
TABLES = Path(os.environ.get("PENROSE_SHARED", "")) / "silicon"


def spans(*commands):
    return [cycles.span for cycles in replay(commands)]


@pytest.mark.parametrize("test", ["ops_matmul", "ops_attention", "device_multicast", "runtime_reports"])
def test_results_keep_their_bits_and_faults_their_reports(test):
    """These compare with the digests that ttsim gave."""
    environment = {name: value for name, value in os.environ.items() if name != "TTSIM_LIB"} | {"PENROSE_TIMING": "1"}
    subprocess.run([BUILD / "tests/bin" / test], env=environment, check=True, capture_output=True, timeout=600)


def test_cycles_repeat_and_the_abi_library_gives_nearly_the_same(monkeypatch):
    """Behind ttsim's ABI the firmware boots without a few settings, and so leaves other lines in the cores' caches."""
    commands = ["traffic 0 0 3 3 0 0 3 3 0 0 0 0 0 2048 4 23", "product 1 11 2 2 2 2 11 1 2 bf16", "mul_dep 100 1 bf16"]
    built_in = replay(commands)
    assert replay(commands) == built_in
    monkeypatch.setenv("PENROSE_TIMING", "1")
    behind_abi = replay(commands, f"ttsim:{BUILD / 'lib/libpenrose_sim.so'}")
    assert behind_abi == [pytest.approx(cycles, rel=0.02) for cycles in built_in]


def test_a_round_trip_takes_nine_cycles_a_hop():
    _, column, elsewhere = spans(*(f"traffic 0 0 1 1 {to} 1 1 0 0 0 0 0 64 1 23" for to in ["0 1", "0 1", "1 1"]))
    assert elsewhere - column == pytest.approx(17 * 9, abs=4)  # a mispredicted jump


def test_the_known_slow_cases_are_slow():
    def bytes_per_cycle(columns, rows, pattern, noc, size, count):
        (span,) = spans(f"traffic 0 0 {columns} {rows} 0 0 1 1 {pattern} {noc} 1 0 0 {size} {count} 35")
        return columns * rows * size * count / span

    bank_peak = 64e9 / 1.35e9
    interleaved = bytes_per_cycle(11, 10, 4, 0, 2048, 64)
    assert interleaved < 0.75 * 8 * bank_peak
    assert bytes_per_cycle(11, 10, 4, 1, 2048, 64) < 0.75 * interleaved
    assert bytes_per_cycle(1, 1, 2, 0, 576, 256) < 0.5 * bank_peak
    assert 0.95 * bank_peak < bytes_per_cycle(1, 1, 2, 0, 16384, 256) < bank_peak


def gb_per_s(*streams):
    cycles = spans(*(stream.command for stream in streams))
    return [stream.total_bytes / span * MHZ / 1000 for stream, span in zip(streams, cycles, strict=True)]


def test_dram_is_never_faster_than_the_best_measurement():
    """The longest requests lose least, and one bank has the NoC to itself."""
    streams = [Stream(BANK_0, 2, *actions, 16384, 512, depth=4) for actions in ((READ, NOTHING), (NOTHING, WRITE))]
    assert all(490 < 8 * rate <= 500 for rate in gb_per_s(*streams))
    assert 475 < gb_per_s(Stream(BESIDE_BANK, 8, READ, NOTHING, 16384, 256, depth=2))[0] <= 500


@pytest.mark.parametrize("size", [2048, 16384])
def test_a_bank_loses_time_between_reads_and_writes(size):
    actions = ((READ, NOTHING), (NOTHING, WRITE), (READ, WRITE))
    reads, writes, both = gb_per_s(*(Stream(BANK_0, 2, *pair, size, 2**21 // size, depth=8) for pair in actions))
    assert 0.8 < both / min(reads, writes) < 0.92


def test_mixed_traffic_is_near_the_published_rate_and_no_faster():
    stream, measured = MIXED_STREAMS["dram-neg-bfp8"]
    assert 0.75 * measured < gb_per_s(stream)[0] < measured


def test_a_macro_stores_beside_the_next_load_and_is_waited_for():
    macro, plain, soon, late = spans(
        "tile_macro 100 1 bf16", "tile_identity 100 1 bf16", "macro_drain 100 1 bf16", "macro_drain 100 4 bf16"
    )
    assert 32 < macro / 100 < plain / 100 - 48
    assert (late - soon) / (100 * 16) == pytest.approx(3, abs=0.01)


def test_waiting_read_requests_slow_the_responses():
    """Reads and writes move the same bytes between the same cores."""
    writes, reads = replay(f"traffic 0 0 8 8 0 0 8 8 0 {noc_and_op} 0 0 1024 4 35" for noc_and_op in ("0 0", "1 1"))
    assert reads.median > 1.5 * writes.median


def test_linked_multicasts_reserve_their_path_once():
    unlinked, linked = spans(*(f"traffic 8 0 1 1 0 0 8 8 1 0 0 {linked} 0 2048 16 23" for linked in (0, 1)))
    assert unlinked > 3 * linked


@needs_shared
def test_the_rows_of_cores_and_units():
    groups = run([p for p in read_probes(TABLES / "figures.csv") if p.group in ("RISC-V", "Tensix")])
    assert len(groups["RISC-V"]) == 15 and summarize(groups["RISC-V"])[2] <= 0.10
    assert len(groups["Tensix"]) == 13 and summarize(groups["Tensix"])[2] <= 0.15


@needs_shared
def test_the_rows_of_dram_streams():
    (probes,) = run([p for p in read_probes(TABLES / "figures.csv") if p.group == "DRAM streams"]).values()
    median, _, largest = summarize(probes)
    assert len(probes) == 12 and median <= 0.12 and largest <= 0.30


@needs_shared
@pytest.mark.parametrize("group", ["unicast", "multicast", "DRAM", "all-to-all"])
def test_a_sample_of_the_sweeps(group):
    probes = sample([p for p in read_probes(TABLES / "sweeps.csv") if p.group == group], 40, max_flits=1e6)
    errors = summarize(run(probes)[group])
    assert errors[0] <= 0.10 and errors[1] <= 0.25


@needs_shared
def test_the_smaller_matmuls_of_the_vendor():
    groups = run([p for p in read_probes(TABLES / "figures.csv") if p.group.startswith("matmul") and p.flits < 5e6])
    assert [len(probes) for probes in groups.values()] == [5, 5]
    assert all(summarize(probes)[2] <= 0.15 for probes in groups.values())


def test_bench_matmul_is_repeatable_and_no_faster_than_the_matrix_units():
    first, second = (json.loads(penrose("bench", "matmul", *SMALL_PRODUCT, "--json").stdout) for _ in range(2))
    assert first == second and first["shape"] == [256, 512, 384]
    assert first["modelled_us"] > 8 * 16 * 12 * 32 / 120 / 1350
    assert "modelled" in penrose("bench", "matmul", *SMALL_PRODUCT).stdout


def test_bench_ops_stays_under_both_rooflines():
    (row,) = json.loads(penrose("bench", "ops", "softmax", "--shape=70x100", "--json").stdout)
    assert row["modelled_gb_per_s"] == pytest.approx(2 * 2 * 70 * 100 / row["modelled_us"] / 1e3)
    assert 0 < row["dram_pct"] < 100
    assert 0 < row["sfpu_pct"] < 100
    assert "layer_norm" in penrose("bench", "ops", "batch_norm", status=2).stderr


def test_bench_dispatch_takes_at_least_a_trip_round_the_chip():
    (row,) = json.loads(penrose("bench", "dispatch", "--json").stdout)
    assert row["cores"] == 120 and row["modelled_us"] > (17 + 12) * 9 / 1350


@pytest.mark.parametrize(
    "option",
    ["--shape=1x2", "--shape=0x1x1", "--shape=1x1x1x1", "--fidelity=x", "--format=x", "--sums=x", "--cores=0"],
)
def test_bench_matmul_names_a_wrong_option(option):
    assert option.split("=")[0] in penrose("bench", "matmul", option, status=2).stderr


def test_a_wrong_setting_is_refused():
    assert "PENROSE_TIMING" in penrose("info", status=1, PENROSE_TIMING="yes").stderr
