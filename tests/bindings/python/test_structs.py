"""The binding's copies of C's structs and enums are those of the headers."""

import ctypes
import subprocess
from pathlib import Path

from penrose import _structs

ROOT = Path(__file__).resolve().parents[3]
ENUMS = {
    "FORMATS": lambda name: f"PEN_{name}",
    "ARGUMENT_KINDS": lambda name: f"PEN_ARGUMENT_{name}",
    "MEMORIES": lambda name: f"PEN_IN_{name}",
    "REDUCTIONS": lambda name: f"PEN_{name}",
    "RESIZE_MODES": lambda name: f"PEN_RESIZE_{name.replace('-', '_')}",
    "STATUSES": lambda name: "PEN_OK" if name == "ok" else f"PEN_ERR_{name}",
    "ORDERS": lambda name: "PEN_STORE_TILE_ROWS" if name == "tiles" else f"PEN_STORE_{name}",
    "FIDELITIES": lambda name: f"PEN_{name}" if "fi" in name else f"PEN_FIDELITY_{name}",
}


def facts():
    for kind in vars(_structs).values():
        if isinstance(kind, type) and issubclass(kind, ctypes.Structure):
            name = kind.__name__
            yield f"sizeof({name}) {'>=' if kind is _structs.ChipInfo else '=='} {ctypes.sizeof(kind)}"
            for member, member_kind in kind._fields_:
                place, value = getattr(kind, member), f"(({name} *)0)->{member}"
                yield f"offsetof({name}, {member}) == {place.offset} && sizeof {value} == {place.size}"
                is_float = member_kind in (ctypes.c_float, ctypes.c_double)
                yield f"_Generic({value}, float: 1, double: 1, default: 0) == {int(is_float)}"
    for enum, constant in ENUMS.items():
        yield from (f"{constant(name).upper()} == {i}" for i, name in enumerate(getattr(_structs, enum)))
    for name in ("MAX_RANK", "BUFFERS", "INFER_SHAPE", "INFER_FORMAT"):
        yield f"PEN_{name} == {getattr(_structs, name)}"
    yield f"sizeof(pen_tiles) == {ctypes.sizeof(_structs.Tiles)}"


def test_structs_and_enums_match_the_headers():
    headers = sorted((ROOT / "include").rglob("*.h"))
    lines = [f'#include "{header}"' for header in headers] + [f'_Static_assert({fact}, "{fact}");' for fact in facts()]
    assert len(lines) > 300
    command = ["cc", "-fsyntax-only", "-w", f"-I{ROOT}", f"-I{ROOT}/include", "-xc", "-"]
    done = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
