"""The manual's pages and their fenced blocks. CONTRIBUTING.md gives the convention."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("PENROSE_BUILD", "build")).resolve()
PAGES = {path.stem: path for path in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]}
FENCED = re.compile(
    r"^(?P<marks>(?: *<!--.*-->\n)*)(?P<indent> *)```(?P<language>\w*)\n(?P<text>(?s:.*?))^ *```$", re.M
)


@dataclass
class Block:
    place: str
    language: str
    text: str


def blocks_to_run(page):
    source = PAGES[page].read_text()
    for match in FENCED.finditer(source):
        if match["language"] == "text" or re.search(r"<!-- not run: \S.* -->", match["marks"]):
            continue
        place = f"{PAGES[page].name}:{len(source[: match.start('text')].splitlines())}"
        text = re.sub(f"(?m)^{match['indent']}", "", match["text"])
        for new, old in re.findall(r"<!-- run with (.+) for (.+) -->", match["marks"]):
            assert old in text, f"{place}: there is no {old} to replace"
            text = text.replace(old, new)
        yield Block(place, match["language"], text)


def prose(page):
    return FENCED.sub("", PAGES[page].read_text())
