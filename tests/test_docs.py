"""The manual's examples run, its commands parse, and its generated parts are current."""

import re
import runpy
import shlex
from contextlib import suppress
from pathlib import Path

import pytest

import mnemogym
from mnemogym.cli.parser import parse
from mnemogym.envs import PARADIGMS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def pages_with(pattern):
    pages = [page for page in PAGES if re.search(pattern, page.read_text("utf-8"))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page):
    return re.findall(r"^```(\w+)([^\n]*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def commands(code):
    lines = code.replace("\\\n", " ").splitlines()
    lines = [re.sub(r"^python (train|evaluate)\.py", r"mnemogym \1", line) for line in lines]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("mnemogym ")]


def expanded(word, page):
    """Expand one of the page's arrays, or a list in braces, as Bash does."""
    if array := re.fullmatch(r"\$\{(\w+)\[@\]\}", word):
        words = re.search(rf"^{array[1]}=\((.*?)\)", page.read_text("utf-8"), re.S | re.M)[
            1
        ].split()
    elif braces := re.fullmatch(r"(.*?)\{([^{}]*,[^{}]*)\}(.*)", word):
        words = [braces[1] + each + braces[3] for each in braces[2].split(",")]
    else:
        return [word]
    return [each for word in words for each in expanded(word, page)]


@pages_with(r"```(python|bash)")
def test_examples_run(page, cli, monkeypatch):
    """`python` and `bash` blocks run in order; a block with a title is written to that file."""
    monkeypatch.setattr(PARADIGMS, "paths", dict(PARADIGMS.paths))  # a page may register its own
    namespace = {"__name__": "__main__"}
    for language, attributes, code in blocks(page):
        if title := re.search(r'title="(.+)"', attributes):
            Path(title[1]).write_text(code)
        elif language == "python":
            exec(compile(code, str(page), "exec"), namespace)
        elif language == "bash":
            for words in commands(code):
                status, printed = cli(*words)
                assert status == 0, printed


@pages_with(r"```(sh|console)\n(?s:.*)(mnemogym|\.py) ")
def test_commands_too_long_to_run_have_valid_flags(page):
    for language, _, code in blocks(page):
        for name, *words in commands(code) if language in ("sh", "console") else ():
            with suppress(SystemExit):  # after --help
                parse(name, [each for word in words for each in expanded(word, page)])


def test_the_introductory_pages_can_be_followed_in_one_folder():
    pages = [PAGES[0], ROOT / "docs/quickstart.md", *(ROOT / "docs/tutorials").glob("*.md")]
    written = r'(?:--out |out=")(runs/[\w-]+)'
    folders = [name for page in pages for name in {*re.findall(written, page.read_text("utf-8"))}]
    assert len(folders) == len(set(folders)) > 10


@pages_with("<!-- end -->")
def test_generated_parts_are_current(page):
    rewritten = runpy.run_path(str(ROOT / "docs" / "generate.py"))["rewritten"]
    assert page.read_text("utf-8") == rewritten(page), "Run `make docs`."


def test_the_api_page_lists_every_name_that_the_manual_and_the_examples_use():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    listed = {path.rpartition(".")[2] for path in re.findall(r"mnemogym[\w.]+", page)}
    used = set(mnemogym.__all__)
    for file in [*PAGES, *(ROOT / "examples").rglob("*.py"), *(ROOT / "examples").glob("*.ipynb")]:
        for names in re.findall(r"from mnemogym[\w.]* import ([\w, ]+)", file.read_text("utf-8")):
            used |= {name.split()[0] for name in names.split(",")}
    assert used - listed == set()
