"""penrose cc and disasm, and the aids for finding a bottleneck."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("PENROSE_BUILD", "build")).resolve()
HEADER = '#include "device/lib/kernel.h"\n'
EMPTY = HEADER + "PEN_READER void go(const void *args) { (void)args; }\n"


def shell(command, folder):
    environment = {**os.environ, "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}", "PENROSE_DEVICE": "emu"}
    return subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=environment,
        text=True,
        timeout=120,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A folder that looks like the repository's root, and takes the files that commands make."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("examples", "include", "hw"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "build").symlink_to(BUILD)
    return folder


def compile_text(text, folder, options=""):
    (folder / "k.c").write_text(text)
    return shell(f"penrose cc k.c {options}", folder)


def sanitized():
    return re.search(r"^PENROSE_SANITIZE:STRING=.", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def tutorial(checkout):
    """Builds what the tutorial builds. tests/docs checks what its commands print."""
    if sanitized():
        pytest.skip("the tutorial's compiler commands do not link a sanitized library")
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    for command in re.findall(r"^\$ ((?:penrose )?cc .*)", "".join(blocks), re.MULTILINE):
        shell(command, checkout)


@pytest.mark.usefixtures("tutorial")
def test_delays_change_no_result(checkout):
    delays = "--delay unpack=3000 --delay math=100 --delay pack=9000"
    done = shell(f"penrose cc examples/matmul/matmul.c {delays} -o slow.elf && ./matmul slow.elf", checkout)
    assert done.returncode == 0, done.stdout


def run_changed_sum(checkout, old, new, options=""):
    text = (ROOT / "examples/add/add.c").read_text()
    assert old in text
    assert compile_text(text.replace(old, new), checkout, f"-I examples/add {options}").returncode == 0
    return shell("./add k.elf", checkout)


@pytest.mark.usefixtures("tutorial")
def test_a_delay_slows_its_thread(checkout):
    old = "pen_dst dst = pen_dst_acquire();"
    new = f"uint64_t before = pen_clock(); {old} PEN_ASSERT(!PEN_IS_MATH || pen_clock() - before >= 1000000);"
    assert run_changed_sum(checkout, old, new, "--delay math=1000000").returncode == 0
    assert "k.c:20: assertion failed" in run_changed_sum(checkout, old, new).stdout


@pytest.mark.usefixtures("tutorial")
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("pen_cb_wait(CB_SUM)", "pen_cb_wait(5)", "the host has not declared this buffer (k.c:33, in pen_cb_wait"),
        (
            "&args->b, row, col, 1",
            "&args->b, row, col, 8",
            "the tiles lie outside the tensor (k.c:9, in pen_read_tiles",
        ),
        ("pen_cb_reserve(CB_A)", "(pen_tile){0}", "1 for plain rows and most vectors (k.c:8, in pen_read_tiles"),
        ("pen_dst_commit();", "pen_noc_read(0, 0, 0, 64);", "only the reader and the writer can use the NoC (k.c:"),
        ("pen_wait_sent();", "pen_write_row(&args->sum, 9, 0, 0, pen_cb_wait(CB_SUM), 0, 1);", "outside the tensor"),
        ("pen_wait_sent();", "pen_write_row(&args->sum, 0, 0, 32, pen_cb_wait(CB_SUM), 0, 1);", "outside its tile"),
        ("pen_cb_wait(CB_SUM)", "pen_cb_peek(CB_SUM, 2)", "too few pages to look so far ahead (k.c:33"),
        ("pen_wait_reads();", "pen_tag_reads(16);", "a read's tag is at most 15 (k.c:10"),
        ("pen_dst_commit();", "pen_mop_set_loops((pen_mop_loops){1, 1024});", "count from 1 to 1,023 (k.c:"),
        ("pen_dst_commit();", "pen_matmul_init(32, 5, false);", "1 to 4 fidelity passes (k.c:"),
        ("pen_dst_commit();", "if (PEN_IS_MATH) pen_sfpu_mul_short(PEN_V0, 1.1f);", "bf16 cannot hold this constant"),
    ],
)
def test_kernel_and_host_cannot_disagree_silently(checkout, old, new, words):
    assert words in run_changed_sum(checkout, old, new).stdout


@pytest.mark.usefixtures("tutorial")
@pytest.mark.parametrize(("thread", "work"), [("unpack", "UNPACR "), ("math", "MOP "), ("pack", " PACR")])
def test_one_thread_works_alone(checkout, thread, work):
    done = shell(f"penrose cc examples/matmul/matmul.c --only {thread} -o only.elf && ./matmul only.elf", checkout)
    assert re.fullmatch(r"\d+ of \d+ products are right\n", done.stdout)
    listing = shell("penrose disasm only.elf", checkout).stdout
    assert [name for name in ("UNPACR ", "MOP ", " PACR") if name in listing] == [work]


def test_a_message_is_shown_once(tmp_path):
    done = compile_text(EMPTY.replace("(void)args;", "int idle; (void)args;"), tmp_path)
    assert (done.returncode, done.stdout.count("warning: unused variable 'idle'")) == (0, 1)
    before = (tmp_path / "k.elf").read_bytes()
    done = compile_text(EMPTY.replace("(void)args;", "(void)args; oops;"), tmp_path)
    assert (done.returncode, done.stdout.count("k.c:2:"), done.stdout.count("error:")) == (1, 1, 1)
    assert (tmp_path / "k.elf").read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["k.c", "k.elf"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEADER, "has no PEN_READER, PEN_COMPUTE or PEN_WRITER"),
        (EMPTY + "PEN_READER void again(void) {}", "PEN_ONE_FUNCTION_FOR_EACH_ROLE"),
        (HEADER + "static volatile int n;\nPEN_READER void go(void) { n++; }", "cannot have mutable global"),
        (HEADER + "PEN_READER void go(float *x) { *x *= x[1]; }", "no floating-point arithmetic"),
        (HEADER + "PEN_COMPUTE void go(int *i) { volatile int a[1000]; a[*i] = 1; }", "k.c:2: stack overflow"),
        (EMPTY + "int helper(void) { return 1; }", "must be static"),
        (HEADER + "static const char a[300000] = {1};\nPEN_READER void go(int *i) { *i = a[*i]; }", "has room for"),
    ],
)
def test_what_cannot_run_is_refused(tmp_path, text, words):
    done = compile_text(text, tmp_path)
    assert done.returncode == 1
    assert words in done.stdout
    assert not (tmp_path / "k.elf").exists()


def test_a_kernel_for_another_protocol_is_refused(tmp_path):
    older = '#include "hw/protocol.h"\n#undef PEN_PROTOCOL_VERSION\n#define PEN_PROTOCOL_VERSION 0u\n'
    done = compile_text(older + EMPTY, tmp_path)
    assert done.returncode == 1 and "built for another version" in done.stdout


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("penrose cc", 2, "exactly one file"),
        ("penrose cc k.c --only reader", 2, "unpack, math or pack"),
        ("penrose cc k.c --delay math", 2, "whole number"),
        ("penrose cc missing.c", 1, "cannot read missing.c"),
        ("penrose cc k.c -o ./k.c", 1, "would overwrite ./k.c"),
        ("PENROSE_DEVICE_CC=./no-clang penrose cc k.c", 1, "cannot run ./no-clang"),
        ("penrose disasm k.c", 1, "k.c is not a Penrose kernel"),
    ],
)
def test_wrong_commands_say_why(tmp_path, command, status, words):
    (tmp_path / "k.c").write_text(EMPTY)
    done = shell(command, tmp_path)
    assert (done.returncode, words in done.stdout) == (status, True), done.stdout
    assert (tmp_path / "k.c").read_text() == EMPTY


def test_an_installed_command_finds_the_library_beside_it(tmp_path):
    prefix = tmp_path / "a prefix"
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(BUILD / "bin/penrose", prefix / "bin")
    (tmp_path / "k.c").write_text(EMPTY)
    assert "the kernel library is not in" in shell("'a prefix/bin/penrose' cc k.c", tmp_path).stdout
    for name in ("hw", "device/lib"):
        shutil.copytree(ROOT / name, prefix / "include/penrose" / name)
    assert shell("'a prefix/bin/penrose' cc k.c", tmp_path).returncode == 0


def test_instructions_are_listed_by_name_under_their_lines(tmp_path):
    assembly = ["lw a0, -8(sp)", "sw t1, 12(a5)", "sh2add s2, s3, t6", "lui a1, 0xffb00", "srai a2, a3, 31"]
    body = "\\n".join(assembly)
    text = HEADER + f'PEN_COMPUTE void go(void) {{\n__asm__("{body}");\nPEN_PUSH(MVMUL, .dst = 16, .flip = 1);\n}}'
    assert compile_text(text, tmp_path).returncode == 0
    lines = [
        re.sub(r"^ +\w+:  \w{8}  ", "", line) for line in shell("penrose disasm k.elf", tmp_path).stdout.split("\n")
    ]
    start = lines.index(assembly[0])
    assert lines[start - 1 : start + 7] == ["; k.c:3", *assembly, "; k.c:4, in pen_push", "MVMUL dst=0x10 flip=1"]
