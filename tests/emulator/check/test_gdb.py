"""Debugs the examples with gdb-multiarch."""

import os
import re
import shutil
import socket
import subprocess

import pytest
from workbench import build_host, build_kernel, run

pytestmark = pytest.mark.skipif(not shutil.which("gdb-multiarch"), reason="gdb-multiarch is not installed")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return build_host("add", tmp_path_factory.mktemp("host"))


def debug(host, kernel, *commands, as_user=(), **settings):
    """Returns what GDB printed, and what the program did."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {"PENROSE_DEVICE": "emu", "PENROSE_GDB": str(port)} | settings
    script = ["set breakpoint pending on", f"target remote 127.0.0.1:{port}", f"monitor follow {kernel}", *commands]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([host, kernel], env=environment, **output) as program:
        try:
            gdb = run(*as_user, "gdb-multiarch", "-q", "-nx", "-batch", *(f"--eval-command={line}" for line in script))
            return gdb.stdout, program.communicate(timeout=60)[0]
        finally:
            program.kill()


def test_breakpoint_backtrace_and_steps(host, tmp_path):
    commands = ["break pen_wait_reads", "continue", "backtrace", "up", "print args->tiles"]
    commands += ["print $pc", "stepi", "print $pc", "delete", "finish", "step", "continue"]
    shown, printed = debug(host, build_kernel("add", tmp_path), *commands)
    assert re.search(r'"NCRISC" hit Breakpoint 1.*pen_wait_reads', shown), shown
    assert re.search(r"#0 +pen_wait_reads .*\n#1 .*add_read .*add\.c:10\n", shown), shown
    assert "$1 = 28" in shown, shown
    before, after = (int(pc, 16) for pc in re.findall(r"\$[23] = .* 0x(\w+) <add_read", shown))
    assert after == before + 4
    assert "exited normally" in shown
    assert printed == "20000 of 20000 sums are right\n"


def test_another_tile_and_a_change_to_memory(host, tmp_path):
    commands = ["monitor tile 2 2", "break add_write", "continue", "info threads", "set var args->sum.address += 4096"]
    shown, printed = debug(
        host, build_kernel("add", tmp_path), *commands, "detach", PENROSE_CHECK="0"
    )  # it makes a race
    assert len(re.findall(r"tile \(2,2\)", shown)) == 5, shown
    assert re.fullmatch(r"1?\d{1,4} of 20000 sums are right\n", printed), printed


def test_a_hang_stops_in_the_debugger(host, tmp_path):
    shown, printed = debug(host, build_kernel("hang", tmp_path), "continue", "thread 2", "backtrace", "continue")
    assert re.search(r"SIGABRT.*pen_cb_reserve.*hang_read", shown, re.DOTALL), shown
    assert "deadlock: " in printed


def test_ctrl_c_stops_a_busy_kernel(host, tmp_path):
    spin = "for (volatile int busy = tile == 0, laps = 0; busy; laps++) {} pen_wait_reads();"
    ctrl_c = "shell (sleep 1; kill -INT $PPID) &"
    commands = ["break add_read", "continue", "delete", ctrl_c, "continue", "thread 2", "set var busy = 0", "continue"]
    shown, printed = debug(host, build_kernel("add", tmp_path, "pen_wait_reads();", spin), *commands)
    assert re.search(r"SIGINT.*add_read .*add\.c:10\n", shown, re.DOTALL), shown
    assert printed == "20000 of 20000 sums are right\n"


def test_a_finding_stops_in_the_debugger(host, tmp_path):
    kernel = build_kernel("add", tmp_path, "pen_wait_reads();", "")
    shown, printed = debug(host, kernel, "continue", "detach", PENROSE_CHECK="1")
    assert re.search(r"penrose: race: .*SIGABRT", shown, re.DOTALL), shown
    assert printed.startswith("race: ")


def test_bad_commands_are_refused(host, tmp_path):
    commands = ["monitor tile 8 2", f"monitor follow {tmp_path}/add.c", "x/x 0x200000", "continue"]
    shown, printed = debug(host, build_kernel("add", tmp_path), *commands)
    assert re.search(r"working Tensix tile.*not a linked.*Cannot access memory", shown, re.DOTALL), shown
    assert printed == "20000 of 20000 sums are right\n"


def test_a_port_in_use_is_an_error(host):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run(host, "add.elf", PENROSE_GDB=str(taken.getsockname()[1]))
    assert result.returncode == 1 and "cannot listen for GDB on 127.0.0.1" in result.stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a debugger as another user")
def test_another_user_cannot_attach(host, tmp_path):
    _, printed = debug(host, build_kernel("add", tmp_path), "continue", as_user=("setpriv", "--reuid=65534"))
    assert "refused a connection" in printed
