"""Finding the C library, and calling it."""

import ctypes
import functools
import os
from collections.abc import Sequence
from pathlib import Path

from ._structs import STATUSES, Failure


class Error(Exception):
    """Any failure. `status` names its kind, as pen_status does: "argument", "memory", "deadlock" and so on."""

    __module__ = "penrose"  # as tracebacks name it

    def __init__(self, message: str, status: str = "argument") -> None:
        super().__init__(message)
        self.status = status


@functools.cache
def library(name: str = "penrose") -> ctypes.CDLL:
    """libNAME.so, from $PENROSE_BUILD/lib; or from this package, the build tree that it lies in, or the system."""
    file, package = f"lib{name}.so", Path(__file__).resolve().parent
    if build := os.environ.get("PENROSE_BUILD"):
        path = str(Path(build, "lib", file))
    else:
        places = (package / "lib" / file, package.parent.parent.parent / "build" / "lib" / file)
        path = next((str(place) for place in places if place.exists()), file)
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise Error(f"{error}: run scripts/build, or set PENROSE_BUILD to a build folder", "io") from None


def call(function: str, *arguments: object, source: str = "penrose") -> None:
    """Calls a function that takes a pen_error last, and raises what it reports."""
    failure = Failure()
    if status := getattr(library(source), function)(*arguments, ctypes.byref(failure)):
        raise Error(failure.message.decode(errors="replace"), STATUSES[status])


def choice(kind: str, name: str, names: Sequence[str]) -> int:
    """The value of a C enum whose members have these names."""
    if name not in names:
        raise Error(f"there is no {kind} {name!r}; there are {', '.join(names)}")
    return names.index(name)


def unsigned(what: str, value: int, bits: int = 32) -> int:
    """`value`, if C can hold it; ctypes would wrap it."""
    if not 0 <= value < 1 << bits:
        raise Error(f"{what} is {value}; it must be from 0 to 2^{bits} - 1", "range")
    return int(value)
