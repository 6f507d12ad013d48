"""Compiling kernels with `penrose cc`, and keeping what it makes."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from ._native import Error, library

HEADER = "device/lib/kernel.h"
MOST_KEPT = 512
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n]+)[">])?', re.MULTILINE)


def _command() -> Path:
    beside = Path(library()._name).resolve().parent.parent / "bin" / "penrose"
    found = beside if os.sep in library()._name and beside.exists() else shutil.which("penrose")
    if not found:
        raise Error("compiling a kernel needs the `penrose` command, which is not installed", "io")
    return Path(found).resolve()


def _sources(text: bytes, folder: Path, search: Sequence[Path], seen: set[Path]) -> list[bytes] | None:
    """A file and all that it may include. None if a macro names one of those."""
    texts = [text]
    for name in _INCLUDE.findall(text):
        if not name:
            return None
        places = ((place / os.fsdecode(name)).resolve() for place in (folder, *search))
        path = next((place for place in places if place.is_file()), None)
        if path and path not in seen:
            seen.add(path)
            if (inner := _sources(path.read_bytes(), path.parent, search, seen)) is None:
                return None
            texts += inner
    return texts


def _entry(command: Path, words: Sequence[str], text: bytes, folder: Path, search: Sequence[Path]) -> Path | None:
    """Where the cache has this kernel, or would."""
    headers = command.parent.parent / "include" / "penrose"
    texts = _sources(text, folder, [*search, (headers / "device").resolve().parent, headers], set())
    if texts is None:
        return None
    tools = [os.environ.get(f"PENROSE_DEVICE_{name}") or usual for name, usual in (("CC", "clang"), ("LD", "ld.lld"))]
    files = [command, Path(library()._name), *(Path(shutil.which(tool) or tool) for tool in tools)]
    stamps = [(str(file), file.stat().st_mtime_ns) for file in files if file.exists()]
    key = hashlib.sha256(repr((words, stamps, [hashlib.sha256(part).digest() for part in texts])).encode())
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(caches, "penrose", "kernels", f"{key.hexdigest()}.elf") if os.path.isabs(caches) else None


def _keep(entry: Path, elf: bytes) -> None:
    """A cache that cannot be written only costs time."""
    with contextlib.suppress(OSError):
        entry.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as folder:
            Path(folder, "new").write_bytes(elf)
            Path(folder, "new").replace(entry)
        for old in sorted(entry.parent.glob("*.elf"), key=lambda file: file.stat().st_mtime)[:-MOST_KEPT]:
            old.unlink()


def _run(command: Path, words: Sequence[str], folder: Path | str) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "kernel.elf")
        done = subprocess.run([command, "cc", "-o", output, *words], cwd=folder, capture_output=True, check=False)
        said = done.stderr.decode(errors="replace").strip()
        if done.returncode:
            raise Error(said, "format")
        if said:
            warnings.warn(said, stacklevel=4)
        return output.read_bytes()


def build(
    source: str | os.PathLike[str], name: str, defines: Mapping[str, object], include: Sequence[str | os.PathLike[str]]
) -> tuple[str, bytes]:
    """The name and the ELF file of a kernel. A string of several lines, or with a brace, is its text."""
    is_text = isinstance(source, str) and ("\n" in source or "{" in source)
    search = [Path(folder).resolve() for folder in (*include, *["."] * is_text)]
    if is_text:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise Error(f"a kernel's name is letters, digits, dots and dashes, not {name!r}")
        path, text = Path(f"{name}.c"), f'#include "{HEADER}"\n#line 1\n{source}\n'.encode()
    else:
        path = Path(source)
        if not path.is_file():
            raise Error(f"there is no file {path}", "io")
        text = path.read_bytes()
    words = [*(f"-D{key}={value}" for key, value in defines.items()), *(f"-I{folder}" for folder in search)]
    words += ["--", str(path)]
    command = _command()
    entry = _entry(command, words, text, path.resolve().parent if not is_text else search[0], search)
    with contextlib.suppress(OSError):
        if entry:
            return path.stem, entry.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        if is_text:
            Path(folder, path).write_bytes(text)
        elf = _run(command, words, folder if is_text else ".")
    if entry and (is_text or path.read_bytes() == text):
        _keep(entry, elf)
    return path.stem, elf
