"""Ctrl-C during a run."""

import functools
import gc
import operator
import os
import signal
import threading

import numpy as np
import pytest


def press_ctrl_c_soon():
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()


@pytest.fixture(autouse=True)
def usual_handler():
    """A job in a shell's background starts with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_matmul_and_leaks_nothing(device):
    small = device.tensor(np.ones((32, 32)), "bf16")
    large = device.tensor(np.random.default_rng(0).random((1024, 1024), np.float32) / 512, "bf16")
    (small @ small).numpy()
    free = device.free_bytes

    def multiply():
        with device.record() as program:
            power = functools.reduce(operator.matmul, [large] * 40)
        press_ctrl_c_soon()
        program.run()
        return power

    with pytest.raises(KeyboardInterrupt) as caught:
        multiply()
    assert caught.traceback[-1].locals["failure"].message == b"cancelled"  # so the run did not go on to its end
    del caught
    gc.collect()
    assert device.free_bytes == free
    assert ((small @ small).numpy() == 32).all()


def test_a_programs_own_handler_cancels_nothing(device):
    seen = []
    signal.signal(signal.SIGINT, lambda *_: seen.append(True))
    ones = device.tensor(np.ones((256, 256)), "bf16")
    press_ctrl_c_soon()
    while not seen:
        assert ((ones @ ones).numpy() == 256).all()
