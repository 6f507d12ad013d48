"""Each mistake in a user's kernel is named with its line, unasked, and leaves the device and other tensors sound."""

import re
from pathlib import Path

import numpy as np
import penrose
import pytest
from penrose import Buffer

ROOT = Path(__file__).parents[2]
SOURCE = Path(__file__).with_name("sources") / "mistakes.c"
LINES = enumerate(SOURCE.read_text().splitlines(), 1)
MISTAKES = {number: line.split("// ")[-1] for number, line in LINES if re.match(r" +(MISTAKE|ON_MATH) ", line)}
BUFFERS = [Buffer("bf16"), Buffer("bf16"), Buffer("int8", pages=1), Buffer("uint32", pages=1), Buffer.scratch(128)]
VALUES = np.arange(2048, dtype=np.float32).reshape(32, 64) % 251


@pytest.fixture(scope="module")
def scene():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PENROSE_CHECK", raising=False)
        device = penrose.open("emu:columns=0x7,banks=0xff")  # few cores, since each failure boots them all again
    with device:
        tensors = [device.tensor(VALUES, "bf16") for _ in range(4)]
        yield device.compile_kernel(SOURCE), *tensors


def test_without_a_mistake_the_kernel_copies(scene):
    kernel, _, x, out, _ = scene
    kernel.launch(x, out, 0, buffers=BUFFERS, cores=(2, 1))
    np.testing.assert_array_equal(out.numpy(), np.tile(VALUES[:, :32], 2))


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_named_with_its_line(scene, line):
    kernel, before, x, out, after = scene
    with pytest.raises(penrose.Error) as caught:
        kernel.launch(x, out, line, buffers=BUFFERS, cores=(2, 1))
    first = str(caught.value).splitlines()[0]
    assert re.search(MISTAKES[line], first) and f"mistakes.c:{line}" in first, caught.value
    np.testing.assert_array_equal((before - x + after).numpy(), VALUES)


def racy_sum(device):
    text = (ROOT / "examples/add/add.c").read_text().replace("pen_wait_reads();", "")
    x = device.tensor(VALUES, "bf16")
    kernel = device.compile_kernel(text, name="racy", include=[ROOT / "examples/add"])
    return lambda: kernel.launch(x, x, x + x, across=2, tiles=2, buffers=[Buffer()] * 3)


def test_the_checker_runs_unasked_even_among_ops(device):
    launch = racy_sum(device)
    with device.record() as program:
        launch()
    with pytest.raises(penrose.Error, match=r"^race: racy.c:21, in pen_add_tiles: an unpack .* before the barrier"):
        program.run()


def test_the_checker_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("PENROSE_CHECK", "0")
    with penrose.open("emu:p100") as device:
        assert racy_sum(device)() is None


NESTED = """
PEN_OUTLINE void inner(const uint32_t *a) { volatile char b[4096]; b[*a] = 1; }
PEN_READER void outer(const uint32_t *a) { volatile char b[4096]; b[*a] = 1; inner(a); b[0] = 2; }"""
IN_LOOP = """typedef struct { float a, b; } two;
PEN_COMPUTE void f(const two *x) {
    pen_compute_init((pen_compute_options){0});
    for (int i = 0; i < 9; i++) {
        pen_dst_acquire();
        pen_sfpu_set(PEN_V0, %s);
    }
}"""
OPERANDS = """PEN_COMPUTE void f(void) {
    pen_sfpu_mul(PEN_V0, PEN_V0, 3.0f);
    pen_sfpu_add(PEN_V0, 2, PEN_V0);
    pen_sfpu_copy(PEN_ONE, PEN_V0);
    pen_sfpu_mul_short(PEN_V0, PEN_V1);
}"""


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (NESTED, r"kernel.c:2: stack overflow: the reader \(NCRISC\) needs 8... bytes.*outer takes 4..., inner takes"),
        ("PEN_READER void f(int *n) { volatile char a[*n]; a[0] = 1; }", "kernel.c:1:.*needs a constant size"),
        (IN_LOOP % "x->a / x->b", "kernel.c:6: there is no __divsf3: .* floating-point"),
        (IN_LOOP % "sqrtf(x->a)", "kernel.c:6: there is no sqrtf: .* floating-point"),
        (OPERANDS, ":2:.*must be a register.*:3:.*must be a register.*:4:.*can be written.*:5:.*must be a number"),
    ],
    ids=["nested frames", "no size", "division", "root", "operands"],
)
def test_the_compiler_says_what_it_can_know(device, text, words):
    with pytest.raises(penrose.Error, match=f"(?s){words}"):
        device.compile_kernel(text)


def test_recursion_is_checked_as_it_runs(device):
    kernel = device.compile_kernel("""typedef struct { uint32_t depth; } args;
        static uint32_t down(uint32_t n) { volatile uint32_t room[64]; room[n % 64] = n;
            return n ? down(n - 1) + room[n % 64] : 0; }
        PEN_READER void read(const args *a) { PEN_ASSERT(2 * down(a->depth) == a->depth * (a->depth + 1)); }""")
    with pytest.raises(penrose.Error, match=r"^stack overflow \(kernel.c:3"):
        kernel.launch(100)
    kernel.launch(20)
    x = device.tensor(VALUES)
    np.testing.assert_array_equal((x + x).numpy(), 2 * VALUES)


def test_a_timeout_says_where_each_core_is():
    with penrose.open("emu:columns=0x7,banks=0xff") as device:
        kernel = device.compile_kernel("""PEN_READER void read(void) {
            for (volatile uint32_t i = 0;; i++) {} }
            PEN_WRITER void write(void) { pen_cb_wait(0); }""")
        device.set_timeout(0.02)
        with pytest.raises(penrose.Error, match="timed out") as caught:
            kernel.launch(buffers=[Buffer()], cores=(2, 1))
    assert re.search(r"kernel.c:2: the reader .* and 1 more is running", str(caught.value))
    assert re.search(r"kernel.c:3, in pen_cb_wait: the writer .* waits for a page of buffer 0", str(caught.value))
