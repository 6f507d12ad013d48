"""Finding a model's files, and downloading them."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor, wait
from ctypes import byref, c_char_p, c_int

from ._native import call
from ._structs import HubOptions

# A signal may be delivered to any thread, and then does not wake the one that waits.
POLL_SECONDS = 0.1


def _resolve(name: bytes, cancel: c_int) -> bytes:
    path = c_char_p()
    call("pen_hub_resolve", name, byref(HubOptions(cancel=ctypes.pointer(cancel))), byref(path), source="penrose_model")
    try:
        return path.value or b""
    finally:
        ctypes.CDLL(None).free(path)


def resolve(name: str | os.PathLike[str]) -> bytes:
    """The local path of a model. Python sees Ctrl-C only outside C, so the download runs in another thread."""
    cancel = c_int()
    with ThreadPoolExecutor(1) as pool:
        try:
            job = pool.submit(_resolve, os.fsencode(name), cancel)
            while not job.done():
                wait([job], POLL_SECONDS)
            return job.result()
        finally:
            cancel.value = 1
