"""A sample of remove_waits.py: a wait of the NoC, one of the coprocessor, and one that is not needed."""

import sys

from workbench import run

SAMPLE = r"^pen_group_send: pen_wait_at_least|^pen_unpack_step: |^pen_cb_pop: pen_fence"


def test_a_removed_wait_is_reported_or_was_not_needed():
    result = run(sys.executable, "-B", "tests/emulator/check/remove_waits.py", "--seeds=0", SAMPLE)
    assert result.stdout.endswith("2 reported, 1 not needed, 0 missed\n"), result.stdout
