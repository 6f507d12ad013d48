#!/usr/bin/env python3
"""Writes the reference in docs/api.md from include/penrose. With --check, fails if the page is out of date.

A header's first comment introduces it. Any other comment describes the declarations below it, up to a blank line, or if
it stands alone, those that follow.
"""

import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/api.md"
MARKER = "<!-- scripts/reference.py writes the rest of this page from include/penrose. -->\n"
# Guards, includes, the definition of PEN_API, and the names of opaque types.
LEFT_OUT = re.compile(
    r"^#ifdef __cplusplus.*?^#endif\n|^(#(ifndef|define PENROSE_|include|endif)|typedef struct pen_)[^\n]*\n",
    re.M | re.S,
)
DECLARATION = re.compile(
    r"^((?:#define[^\n]*|(?:typedef )?(?:struct|enum) \{.*?\}[^;]*;|\w[^;]*;))([^\n]*)", re.M | re.S
)


def squeezed(text: str) -> str:
    return " ".join(text.split())


def sentence(comment: str) -> str:
    """As Markdown, with C's names as code."""
    parts = squeezed(re.sub(r"(?m)^\s*//", "", comment)).split("`")
    for i in range(0, len(parts), 2):
        parts[i] = re.sub(r"([*<\[])", r"\\\1", parts[i])
        parts[i] = re.sub(r"\b(pen_\w+|PEN(ROSE)?_\w+)", r"`\1`", parts[i])
        parts[i] = re.sub(r"\bdocs/([\w-]+\.md)", r"[\1](\1)", parts[i])
    return "`".join(parts)


def members(body: str) -> Iterator[str]:
    """Those of a struct or an enum. Neighbours with no comment share a line."""
    plain: list[str] = []
    for above, code, beside in re.findall(r"((?:^ *//.*\n)*)^ *([^/\n].*?) *(//.*)?$", body, re.M):
        if not (above or beside):
            plain.append(code.strip())
            continue
        yield from [f"`{' '.join(plain)}`"] if plain else []
        plain = []
        yield f"`{code.strip()}` {sentence(above + beside)}"
    yield from [f"`{' '.join(plain)}`"] if plain else []


def row(paragraph: str) -> str:
    comment = "".join(re.findall(r"^//.*\n", paragraph + "\n", re.M))
    names, meaning = [], [sentence(comment)]
    for code, beside in DECLARATION.findall(paragraph):
        meaning.append(sentence(beside))
        if compound := re.fullmatch(r"(?:typedef )?(struct|enum) \{(.*)\}(.*);", code, re.S):
            names.append(compound[3].strip() or compound[1])
            meaning.extend(members(compound[2]))
        else:
            names.append(squeezed(code.removeprefix("PEN_API ").removesuffix(";")))
    if "PEN_API" in paragraph and not any(meaning):
        sys.exit(f"{names[0]} needs a comment")
    cells = ("<br>".join(f"`{name}`" for name in names), "<br>".join(filter(None, meaning)))
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def introduction(comment: str) -> Iterator[str]:
    for part in re.sub(r"(?m)^// ?", "", comment).split("\n\n"):
        is_sketch = part.startswith("    ")
        yield f"```text\n{textwrap.dedent(part).rstrip()}\n```" if is_sketch else sentence(part)


def section(header: Path) -> str:
    opening, _, rest = header.read_text().replace("\\\n", "").partition("#ifndef")
    rows = [row(part) for part in LEFT_OUT.sub("", "#ifndef" + rest).split("\n\n") if part.strip()]
    name = header.relative_to(ROOT / "include")
    table = ["\n".join(["| Declaration | Meaning |", "|---|---|", *rows])] if rows else []
    return "\n\n".join([f"## [{name}](../include/{name})", *introduction(opening), *table])


def main() -> None:
    old = PAGE.read_text()
    sections = map(section, sorted((ROOT / "include/penrose").rglob("*.h")))
    new = old[: old.index(MARKER)] + MARKER + "\n" + "\n\n".join(sections) + "\n"
    if "--check" not in sys.argv:
        PAGE.write_text(new)
    elif new != old:
        sys.exit("docs/api.md is not that of include/penrose: run scripts/reference.py")


if __name__ == "__main__":
    main()
