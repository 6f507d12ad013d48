"""What the manual names outside its blocks exists."""

import functools
import re
import subprocess
import sys

import pytest
from pages import BUILD, FENCED, PAGES, ROOT, prose

SOURCE_PATH = r"`((?:bindings|cmake|device|examples|hw|include|packaging|scripts|src|tests)/[a-z0-9_./*-]*)[` ]"
OWN_NAME = r"\b(?:pen|PEN|PENROSE)_\w+"

each_page = pytest.mark.parametrize("page", PAGES)


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)[)#]", prose(page))
    assert [target for target in targets if not (PAGES[page].parent / target).exists()] == []


def anchors(path):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", path.read_text()), re.MULTILINE)
    return {re.sub(r"\]\(.*\)|[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_name_a_heading(page):
    links = re.findall(r"\]\(([^):#]*)#([^)]+)\)", prose(page))
    here = PAGES[page]
    assert [(name, part) for name, part in links if part not in anchors(here.parent / (name or here.name))] == []


@functools.cache
def names_in_the_source():
    folders = (".ci", "bindings", "cmake", "device", "examples", "hw", "include", "scripts", "src", "tests")
    paths = [ROOT / "CMakeLists.txt", *(path for folder in folders for path in (ROOT / folder).rglob("*"))]
    texts = (path.read_text(errors="replace") for path in paths if path.is_file() and path.suffix != ".pyc")
    return set(re.findall(OWN_NAME, " ".join(texts)))


@each_page
def test_names_exist(page):
    assert set(re.findall(OWN_NAME, prose(page))) - names_in_the_source() == set()


@each_page
def test_files_exist(page):
    assert [path for path in re.findall(SOURCE_PATH, prose(page)) if not any(ROOT.glob(path))] == []


@functools.cache
def help_of(*words):
    return subprocess.run([BUILD / "bin/penrose", *words, "--help"], capture_output=True, text=True, check=True).stdout


@each_page
def test_commands_and_their_options_exist(page):
    for line in re.findall(r"`(?:\w+=\S+ )*(?:build/bin/)?penrose ([a-z][^`]*)`", prose(page)):
        words, command = line.split(), []
        while words and words[0].isalpha() and words[0].islower() and "COMMAND" in help_of(*command):
            command.append(words.pop(0))
        options = re.findall(r"(?<![\w-])--?[a-z][a-z0-9-]*", " ".join(words))
        assert [option for option in options if not re.search(rf" {option}\b", help_of(*command))] == [], line


def test_the_readme_lists_every_page():
    assert [path.name for path in ROOT.glob("docs/*.md") if f"(docs/{path.name})" not in prose("README")] == []


def test_the_install_page_lists_the_packages_that_the_build_installs():
    required = re.search(r"^scripts/require ((?:.*\\\n)*.*)", (ROOT / "scripts/build").read_text(), re.MULTILINE)[1]
    listed = re.findall(r"\| `([^`]+)` \|$", prose("install").split("\n## ")[1], re.MULTILINE)
    assert set(" ".join(listed).split()) == set(required.split()) - {"\\"}


def test_the_reference_is_that_of_the_headers():
    done = subprocess.run([sys.executable, ROOT / "scripts/reference.py", "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
