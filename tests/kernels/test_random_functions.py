"""Random vector functions give the same integers as the same C on the host. PENROSE_ROUNDS=N tries N kernels."""

import ctypes
import os
import random
import subprocess

import numpy as np
import pytest

FUNCTIONS = 8
KERNEL = """typedef struct { pen_tiles a, b, out_a, out_b; uint32_t which, given; } args;
PEN_STREAMS(args, 2, 2, PEN_BY_PAGES)
PEN_COMPUTE void compute(const args *a) {
    pen_compute_init((pen_compute_options){.whole = true});
    PEN_FOR_MY_TILES (tile, &a->a, PEN_BY_PAGES) {
        pen_dst dst = pen_dst_acquire();
        pen_load_next(dst, 0, &tile), pen_load_next(dst + 64, 1, &tile);
        %s
        pen_dst_commit(), pen_pack_next_tile(2, dst, &tile), pen_pack_next_tile(3, dst + 64, &tile), pen_dst_release();
    }
}"""
PLACES = ["v[0]", "v[1]", "x", "y", "t[0]", "t[1]"]


def expression(r, depth):
    if not depth:
        return r.choice([*PLACES, "given", f"{r.choice([0, 1, 3, 255, 5000, 2**31, 2**32 - 2])}u"])
    a, b = expression(r, depth - 1), expression(r, r.randrange(depth))
    forms = [f"({a} {operator} {b})" for operator in "+-*&|^"] + [f"({a} << ({b} & 31))", f"({a} >> {r.randrange(32)})"]
    forms += [f"(uint32_t)({condition(r, depth - 1)})", f"({condition(r, depth - 1)} ? {a} : {b})", f"t[{a} < {b}]"]
    return r.choice([*forms, f"(uint32_t)(int8_t){a}", f"(uint32_t)((int32_t){a} >> ({b} & 7))"])


def condition(r, depth):
    a, b = expression(r, depth), expression(r, 0)
    if depth and r.random() < 0.4:
        return f"({condition(r, depth - 1)} {r.choice(['&&', '||', '!='])} !{condition(r, 0)})"
    return r.choice([f"({a} < {b})", f"((int32_t){a} >= (int32_t){b})", f"({a} % 4 == {b} % 4)", f"!({a} & 2)"])


def statements(r, depth, in_loop=False):
    text = ""
    for _ in range(r.randint(1, 3)):
        kind = r.randrange(5) if depth else 0
        if kind < 2:
            text += f"{r.choice(PLACES)} {r.choice(['=', '+=', '^='])} {expression(r, 2)};\n"
        elif kind == 2:
            then, otherwise = (statements(r, depth - 1, in_loop) for _ in "ab")
            text += f"if ({condition(r, 1)}) {{ {then} }} else {{ {otherwise} }}\n"
        elif kind == 3:
            text += f"for (uint32_t i = 0; i < {r.randint(2, 4)}; i++) {{ x += i; {statements(r, depth - 1, True)} }}\n"
        else:
            text += f"if ({condition(r, 1)}) {r.choice(['break', 'continue', 'return'] if in_loop else ['return'])};\n"
    return text


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(int(os.environ.get("PENROSE_ROUNDS", 1))))
def test_a_random_function_agrees_with_the_host(device, tmp_path, seed):
    r = random.Random(seed)
    functions = "".join(
        f"PEN_VECTOR void f{i}(uint32_t *v, uint32_t given) {{ uint32_t x = v[0], y = 9, t[2] = {{v[1], 4}};\n"
        f"{statements(r, 3)} v[0] += x ^ t[0]; v[1] += y ^ t[1]; }}\n"
        for i in range(FUNCTIONS)
    )
    (tmp_path / "host.c").write_text(f"#include <stdint.h>\n#define PEN_VECTOR\n{functions}")
    subprocess.run(["cc", "-w", "-shared", "-fPIC", "host.c", "-o", "host.so"], cwd=tmp_path, check=True)
    host = ctypes.CDLL(str(tmp_path / "host.so"))
    calls = "".join(f"if (a->which == {i}) pen_apply(f{i}, dst, 8, a->given);" for i in range(FUNCTIONS))
    kernel = device.compile_kernel(functions + KERNEL % calls)
    numbers = np.random.default_rng(seed)
    pairs = (numbers.integers(-(2**31), 2**31, (1024, 2)) >> numbers.integers(0, 32, (1024, 2))).astype(np.uint32)
    operands = [device.tensor(column.reshape(32, 32)) for column in pairs.T]
    for i in range(FUNCTIONS):
        expected = pairs.copy()
        for row in range(len(expected)):
            getattr(host, f"f{i}")(ctypes.c_void_p(expected.ctypes.data + 8 * row), 77)
        found = [result.numpy().ravel() for result in kernel(*operands, which=i, given=77, cores=(1, 1))]
        np.testing.assert_array_equal(found, expected.T, f"f{i}")
