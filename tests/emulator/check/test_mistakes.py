"""The examples are clean under the checker and under seeds, and each mistake put into them is reported."""

import re

import pytest
from workbench import build_host, build_kernel, run

PACK = "pen_pack_tile(pen_cb_reserve(CB_SUM), dst);"
ADD = "pen_add_tiles(dst, pen_cb_wait(CB_A), pen_cb_wait(CB_B), 0);"
POPS = "pen_cb_pop(CB_A);\n        pen_cb_pop(CB_B);"
POP_AT_ONCE = "for (int cb = CB_A; PEN_IS_UNPACK && cb <= CB_B; cb++) PEN_WORD(PEN_CB_POPPED(cb)) = pen_cb_advance(cb);"
RELEASE = "pen_dst_release();\n        pen_cb_push(CB_SUM);"
PUSH_AT_ONCE = "if (PEN_IS_PACK) pen_cb_report(PEN_CB_PUSHED(CB_SUM), pen_cb_advance(CB_SUM), PEN_WAIT_THCON);"
COMMIT_AT_ONCE = "if (PEN_IS_MATH) PEN_PUSH(SEMPOST, .sems = 1 << pen_dest_semaphore()); else pen_dst_commit();"
LOAD_AT_ONCE = "if (PEN_IS_MATH) { PEN_PUSH(ELWADD, .dst = dst); pen_sfpu_load(PEN_V0, dst); }"
WORD = "PEN_WORD(PEN_TENSIX_CFG_BASE + 4 * PEN_CFG_WORD(PEN_CFG_RELU_MODE))"
STORE_RELU = f"if (PEN_IS_PACK) {WORD} = PEN_CFG_PLACE(PEN_CFG_RELU_MODE, 1);"
SET_FORMAT = "if (PEN_IS_UNPACK) pen_config_set(PEN_CFG_UNPACK_OUT_FORMAT, PEN_DATA_FP16);"
STEP_AT_ONCE = """if (PEN_IS_UNPACK) {
    pen_unpack_select(PEN_UNPACKER_A, pen_cb_wait(CB_A), PEN_TO_SOURCE);
    PEN_PUSH(SETDMAREG, .half_reg = 2 * PEN_GPR_FIRST_FREE, .value = pen_cb_wait(CB_B).address / 16 - 1);
    PEN_PUSH(WRCFG, .index = PEN_CFG_WORD(PEN_CFG_UNPACK_L1_ADDRESS), .reg = PEN_GPR_FIRST_FREE);
    pen_unpack(PEN_UNPACKER_A, 32, false);
}"""
MISTAKES = {
    "no read barrier": ("add", "pen_wait_reads();", "", "unpack from .* before the barrier"),
    "no wait for a write": ("add", "pen_wait_sent();", "", "pack to .* may not have left"),
    "no wait for room": ("add", "pen_cb_reserve(CB_A)", "pen_cb_page(CB_A)", "response to .* not have been read"),
    "no wait for a page": ("add", ADD, ADD.replace("wait", "page"), "unpack"),
    "pop before the unpacker ends": ("add", POPS, POP_AT_ONCE, "not have been read"),
    "push before the packer ends": ("add", RELEASE, PUSH_AT_ONCE + "pen_dst_release();", "NoC write from"),
    "commit before the sum": ("add", "pen_dst_commit();", COMMIT_AT_ONCE, "PACR uses Dest .* ELWADD"),
    "config under the packer": ("add", PACK, PACK + "if (PEN_IS_PACK) pen_config_set(PEN_CFG_RELU_MODE, 1);", "PACR"),
    "config stored under the packer": ("add", PACK, PACK + STORE_RELU, "configuration word 2"),
    "config by another thread": (
        "add",
        PACK,
        PACK + "if (PEN_IS_MATH) pen_config_set(PEN_CFG_RELU_MODE, 1);",
        "word 2",
    ),
    "config under the unpacker": ("add", ADD, ADD + SET_FORMAT, "word 72, which an earlier UNPACR"),
    "config used at once": ("add", ADD, STEP_AT_ONCE + ADD, "UNPACR uses configuration .* NOP"),
    "SFPU load after the sum": ("add", ADD, LOAD_AT_ONCE + ADD, "SFPLOAD reads Dest"),
    "multicast before the barrier": ("matmul", "pen_wait_reads();", "", "NoC write from .* before the barrier"),
    "multicast with no room": ("matmul", "pen_cb_reserve(cb)", "pen_cb_page(cb)", "(not have been read|on its way)"),
}


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    return {example: build_host(example, folder) for example in ("add", "matmul")}


@pytest.mark.parametrize(("example", "seeds"), [("add", 20), ("matmul", 3)])
def test_an_example_is_clean_and_right_under_seeds(hosts, tmp_path, example, seeds):
    kernel = build_kernel(example, tmp_path)
    plain = run(hosts[example], kernel)
    assert plain.returncode == 0, plain.stdout
    for seed in ["", *range(seeds)]:
        assert run(hosts[example], kernel, PENROSE_CHECK="1", PENROSE_SEED=str(seed)).stdout == plain.stdout


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_reported_with_both_lines(hosts, tmp_path, mistake):
    example, old, new, expected = MISTAKES[mistake]
    result = run(hosts[example], build_kernel(example, tmp_path, old, new), PENROSE_CHECK="1")
    assert result.returncode == 1, result.stdout
    assert re.match(f"race: .*{expected}", result.stdout), result.stdout
    first, other = result.stdout.splitlines()[:2]
    assert re.search(r"\.[ch]:\d+", first) and re.search(r"the other access: .*\.[ch]:\d+", other), result.stdout
