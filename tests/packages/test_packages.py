"""What each package holds, and that it works with no checkout."""

import re
import shutil
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
VERSION = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
SUMS = "20000 of 20000 sums are right\n"
MAX_WHEEL_BYTES = 20e6


def shown(language, words):
    """The block of the install page that has these words."""
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.DOTALL)
    (block,) = (block for block in blocks if words in block)
    return block


@pytest.fixture
def examples(installed, tmp_path):
    return shutil.copytree(installed.prefix / "share/doc/penrose/examples", tmp_path / "examples").parent


def test_it_answers(installed, tmp_path):
    assert installed.shell("penrose run --raw -n 2 -p 'The capital of France is'", tmp_path).strip() == "Paris."


def test_a_kernel_is_built_with_pkg_config(installed, examples):
    assert installed.shell(shown("sh", "pkg-config --cflags"), examples) == SUMS


def test_a_kernel_is_built_with_cmake(installed, examples):
    (examples / "CMakeLists.txt").write_text(shown("cmake", "find_package"))
    installed.shell('cmake -B b -G Ninja -DCMAKE_PREFIX_PATH="$(penrose --prefix)" && ninja -C b', examples)
    assert installed.shell("b/add b/add.elf", examples) == SUMS


def test_a_hang_names_its_lines(installed, examples):
    installed.shell(shown("sh", "pkg-config --cflags"), examples)
    report = installed.shell("penrose cc examples/hang/hang.c; ! ./add hang.elf 2>&1", examples)
    assert re.search(r"examples/hang/hang\.c:\d+, in pen_cb_wait", report)


def test_every_header_stands_alone(tree, tmp_path):
    flags = tree.shell(f"pkg-config --cflags {tree.prefix}/lib/pkgconfig/penrose.pc", tmp_path).strip()
    for header in (tree.prefix / "include/penrose").glob("*.h"):
        for compiler in ("cc -xc -std=c11", "clang -xc++"):
            command = f"{compiler} -Wall -Werror -fsyntax-only {flags} -"
            tree.shell(f"echo '#include <penrose/{header.name}>' | {command}", tmp_path)


def test_nothing_leads_back_to_the_checkout(installed, tmp_path):
    prefix = installed.prefix
    for file in ("bin/penrose", "lib/libpenrose_model.so"):
        ours = re.findall(r"libpenrose\S* => (\S+)", installed.shell(f"ldd {prefix / file}", tmp_path))
        assert ours and all(Path(path).resolve().is_relative_to(prefix) for path in ours)
    for path in prefix.rglob("*"):
        assert path.resolve().is_relative_to(prefix)
        assert path.suffix not in (".pc", ".cmake") or str(ROOT) not in path.read_text()


def test_the_versions_agree(installed, tmp_path):
    assert installed.shell("penrose --version", tmp_path) == f"penrose {VERSION}\n"
    query = f"PKG_CONFIG_PATH={installed.prefix}/lib/pkgconfig pkg-config --modversion penrose_model"
    assert installed.shell(query, tmp_path) == f"{VERSION}\n"
    assert not installed.package or VERSION in installed.package.name


def test_the_emulator_serves_as_ttsim(installed, tmp_path):
    folder = installed.prefix / "lib/penrose"
    assert (folder / "soc_descriptor.yaml").exists()
    installed.shell(f"penrose info --device ttsim:{folder}/libpenrose_sim.so", tmp_path)


def test_the_deb_is_complete(deb, tmp_path):
    assert {"libc6", "libcurl4", "libjansson4"} <= set(
        re.findall(r"lib[a-z]+\d", deb.shell(f"dpkg-deb --field {deb.package} Depends", tmp_path))
    )
    assert (deb.prefix / "share/man/man1/penrose.1.gz").exists()
    for name in ("penrose", "penrose_model"):
        soname = f"lib{name}.so.1"
        assert f"soname: [{soname}]" in deb.shell(f"readelf -d {deb.prefix}/lib/{soname}", tmp_path)


def test_the_wheel_is_small(wheel):
    assert sum(entry.file_size for entry in zipfile.ZipFile(wheel.package).infolist()) < MAX_WHEEL_BYTES


def test_the_wheel_runs_ops_and_models(wheel, tmp_path):
    (tmp_path / "job.py").write_text(
        "import numpy, penrose\n"
        "with penrose.open() as device, penrose.Model(device, raw=True) as model:\n"
        "    ones = device.tensor(numpy.ones((40, 40)))\n"
        "    print((ones @ ones).numpy().min(), *model.generate('The capital of France is', max_tokens=1))\n"
    )
    assert wheel.shell("python job.py", tmp_path).split() == ["40.0", "Paris"]


def test_the_man_page_has_every_command_and_option(tree, tmp_path):
    page = tree.shell(f"mandoc -Tascii -Owidth=999 -Werror {tree.prefix}/share/man/man1/penrose.1", tmp_path)
    page = re.sub(".\b", "", page)
    for command in ("run", "cc", "info", "bench matmul"):
        section = page.split(f"\n   penrose {command} [OPTION...]")[1].split("\n   penrose ")[0]
        options = set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", tree.shell(f"penrose {command} --help", tmp_path), re.M))
        assert options and all(option in section for option in options - {"--usage"})


# Each prints what the shell offers at the end of the line $1.
COMPLETERS = {
    "bash": """
        . "$SHARE/bash-completion/completions/penrose"
        COMP_WORDS=($1) COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _penrose penrose "${COMP_WORDS[-1]}"; echo "${COMPREPLY[@]}"
    """,
    "fish": 'source $SHARE/fish/vendor_completions.d/penrose.fish; complete -C "$argv[1]"',
    "zsh": """
        zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell 'fpath+=($SHARE/zsh/vendor-completions); autoload compinit; compinit -uD'
        zpty -w shell 'show() { print "line=$BUFFER=" }; zle -N show; bindkey "^T" show'
        zpty -w -n shell "$1"$'\\t\\C-t'
        zpty -r shell printed '*line=penrose*='; print $printed; zpty -d shell
    """,
}


@pytest.mark.parametrize("shell", COMPLETERS)
@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("penrose perp", "perplexity"),
        ("penrose bench mat", "matmul"),
        ("penrose bench matmul --json --fid", "--fidelity"),
    ],
)
def test_shells_complete(tree, tmp_path, shell, line, word):
    (tmp_path / "script").write_text(COMPLETERS[shell])
    assert word in tree.shell(f"HOME=$PWD SHARE={tree.prefix}/share timeout 60 {shell} script '{line}'", tmp_path)
