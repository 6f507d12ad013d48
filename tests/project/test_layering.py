"""Each folder includes only from the layers below it, as docs/architecture.md draws them."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# The layer that each public header belongs to.
PUBLIC = {
    "status": "base",
    "load": "base",
    "guard": "base",
    "format": "format",
    "quantized": "format",
    "chip": "driver",
    **dict.fromkeys(["device", "tensor", "program", "kernel", "debug", "profile", "health", "shard"], "runtime"),
    **dict.fromkeys(["ops", "function"], "ops"),
    **dict.fromkeys(["hub", "tokenizer", "chat", "model", "model_time", "generator", "convert"], "model"),
}
LIBRARY = {"public base", "public format", "public driver", "public runtime", "public ops"}

# What each layer may include besides itself and its own public headers.
ALLOWED = {
    "hw": set(),
    "base": set(),
    "emulator": {"hw", "base", "public base"},
    "format": {"base", "public base"},
    "driver": {"hw", "base", "public base"},
    "runtime": {"hw", "base", "format", "public base", "public format", "public driver", "kernel arguments"},
    "ops": {"hw", "base", "runtime", "kernel arguments", *LIBRARY},
    "graph": {"hw", "base", "runtime", "ops", "kernel arguments", *LIBRARY},
    "model": {"base", *LIBRARY},
    "cli": {"hw", "base", "public model", *LIBRARY},
    "bindings": {"public model", *LIBRARY},
    "device/lib": {"hw"},
    "device/firmware": {"hw", "device/lib", "kernel arguments"},
    "device/kernels": {"hw", "device/lib", "kernel arguments"},
}

CROSSINGS = {
    ("src/driver/transport/emu.c", "emulator/emulator.h"),  # the PCIe line
}


def includes(path):
    return re.findall(r'^\s*#\s*include\s+"([^"]+)"', path.read_text(), re.MULTILINE)


def layer_of(name):
    """`name` is a path from the root, or as an include spells it."""
    parts = Path(name.removeprefix("src/").removeprefix("include/")).parts
    if parts[0] == "penrose":
        return "public " + PUBLIC[Path(parts[1]).stem]
    return "/".join(parts[:2]) if parts[0] == "device" else parts[0]


def included_layer(name):
    """The host may include a kernel's header only if that needs nothing of the kernel library."""
    layer = layer_of(name)
    if layer in ("device/kernels", "device/firmware") and not any("device/lib" in n for n in includes(ROOT / name)):
        return "kernel arguments"
    return layer


SOURCES = sorted(
    str(path.relative_to(ROOT))
    for top in ("bindings", "device", "hw", "include", "src")
    for path in (ROOT / top).rglob("*.[ch]")
)


def violations(source):
    layer = layer_of(source)
    owner = layer.removeprefix("public ")
    allowed = ALLOWED[owner] | {layer, f"public {owner}"}
    if layer != owner:
        allowed = {other for other in allowed if other.startswith("public ") or other == "hw"}
    names = [name for name in includes(ROOT / source) if "/" in name and (source, name) not in CROSSINGS]
    return [f"{source} includes {name}" for name in names if included_layer(name) not in allowed]


def test_includes_point_down():
    assert len(SOURCES) > 100
    assert [line for source in SOURCES for line in violations(source)] == []


@pytest.mark.parametrize("layer", ["runtime", "ops", "graph", "model"])
def test_nothing_above_the_transport_names_a_device(layer):
    for path in (ROOT / "src" / layer).rglob("*.[ch]"):
        assert not re.search(r'"(emu|ttsim|card|pci)[:"]', path.read_text()), path


def test_the_emulator_knows_nothing_of_our_firmware():
    for path in (ROOT / "src/emulator").rglob("*.[ch]"):
        assert "hw/protocol.h" not in includes(path), path
