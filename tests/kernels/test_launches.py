"""Launches are checked against the kernel's struct, and kernels are compiled once."""

import ctypes
import struct
import subprocess

import numpy as np
import penrose
import pytest
from penrose import Buffer, _structs

ECHO = """typedef enum { SLOW, FAST } pace;
typedef struct {
    pen_tiles out;
    float scale;
    int8_t small;
    bool flag;
    struct { uint16_t rows, cols; } window;
    int32_t in[2][2];
    uint64_t large;
    pace pace;
} echo_args;
PEN_WRITER void write(const echo_args *a) {
    pen_zero_tiles(pen_cb_page(0), 1);
    uint32_t *to = pen_cb_scratch(0, 128);
    to[0] = pen_float_bits(a->scale), to[1] = a->small, to[2] = a->flag, to[3] = a->window.cols;
    to[4] = a->in[1][0], to[5] = a->large >> 32, to[6] = a->pace;
    pen_publish();
    pen_write_tiles(&a->out, 0, 0, pen_cb_page(0), 1);
}"""
NAMED = dict(scale=3, small=-2, flag=True, window=(4, 5), in_=[[6, 7], [8, 9]], large=10 << 32, pace=1)


@pytest.fixture
def echo(device):
    kernel, out = device.compile_kernel(ECHO, name="echo"), device.empty((32,), "uint32")

    def launch(*values, **named):
        kernel.launch(out, *values, buffers=[Buffer.scratch(128)], **named)
        return list(struct.unpack("<f6i", out.numpy()[:7].tobytes()))

    return launch


def test_members_go_by_position_or_by_name(echo):
    expected = [3.0, -2, 1, 5, 8, 10, 1]
    assert echo(**NAMED) == expected
    assert echo(*NAMED.values()) == expected
    assert echo(np.float64(3), -2, 1, 4, 5, struct.pack("<4i", 6, 7, 8, 9), pace=1, large=10 << 32) == expected


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"scale": None}, "echo: there is no value for `scale`"),
        ({"window": [4]}, "no value for `window.cols`"),
        ({"window": (4, 5, 6)}, "more values than the members `window` take"),
        ({"scael": 1}, "no member `scael`"),
        ({"out": 1}, "`out` is given twice"),
        ({"small": 1.5}, "`small` takes an integer"),
        ({"small": 128}, "`small` is 128, which does not fit"),
        ({"scale": "3"}, "`scale` takes a number"),
        ({"scale": 1e39}, "`scale` is 1e.39"),
    ],
)
def test_a_wrong_launch_names_the_member(echo, changes, words):
    with pytest.raises((TypeError, penrose.Error), match=words):
        echo(**{name: value for name, value in (NAMED | changes).items() if value is not None})


def test_one_argument_too_many_is_refused(echo):
    with pytest.raises(TypeError, match="more values than the members .* `pace` take"):
        echo(*NAMED.values(), 0)


@pytest.mark.parametrize(("size", "words"), [(72, "leave out `pace`"), (84, "end with `pace`, but the launch has 84")])
def test_c_checks_the_size(device, size, words):
    kernel = device.compile_kernel(ECHO, name="echo")
    launch = _structs.Launch(kernel._as_parameter_, (0, 0, 1, 1), (), bytes(size), size)
    with device.record() as program, pytest.raises(penrose.Error, match=f"echo: its arguments take 80 bytes.*{words}"):
        device.call("pen_program_add", program, ctypes.byref(launch))


def test_a_kernel_is_compiled_again_only_when_something_has_changed(device, tmp_path, monkeypatch):
    source, header, runs, run = tmp_path / "k.c", tmp_path / "k.h", [], subprocess.run
    source.write_text('#include "device/lib/kernel.h"\n#include "k.h"\nPEN_READER void f(const args *a) {}')
    monkeypatch.setattr(subprocess, "run", lambda *words, **options: runs.append(words) or run(*words, **options))
    for member, defines, expected, count in [
        ("one", {}, "one", 1),
        ("one", {}, "one", 1),
        ("two", {}, "two", 2),
        ("two", {"two": "three"}, "three", 3),
    ]:
        header.write_text(f"typedef struct {{ int {member}; }} args;")
        assert (device.compile_kernel(source, defines=defines).members[0].name, len(runs)) == (expected, count)
