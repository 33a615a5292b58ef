"""A printed command can be pasted into the platform's shell, and installs nothing by our name."""

import importlib.metadata
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from mnemogym.commands import as_command
from mnemogym.errors import install_hint
from mnemogym.shell import shell_line

TEXTS = ["my runs/a", "$HOME", "R&D", "%PATH%", "it's", 'a "b"', "a^b!", "x>=1", "C:\\a b\\", ""]


@pytest.fixture
def mslex(monkeypatch):
    module = pytest.importorskip("mslex")
    monkeypatch.setattr("mnemogym.shell.sys", type("Windows", (), {"platform": "win32"}))
    return module


def test_this_platforms_shell_passes_text_on_unchanged():
    line = shell_line([sys.executable, "-c", "import sys; print(sys.argv[1:])", *TEXTS])
    done = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert done.stdout.strip() == repr(TEXTS)


def test_on_windows_text_is_quoted_for_cmd(mslex):
    assert mslex.split(shell_line(TEXTS), like_cmd=True) == TEXTS
    # cmd.exe has no single quotes, and expands %NAME% even inside double quotes.
    words = [Path("my runs"), "it's", "R&D", "%PATH%", "$HOME"]
    assert shell_line(words) == '"my runs" it\'s R^&D ^%PATH^% $HOME'
    assert as_command("evaluate", runs=Path("my runs")) == 'mnemogym evaluate "my runs"'


@pytest.mark.parametrize("extra", ["cluster", "distill", "llm", "shapes", "web"])
def test_a_hint_installs_the_libraries_of_an_extra(extra):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    libraries, hint = project["project"]["optional-dependencies"][extra], install_hint(extra)
    assert shlex.split(hint) == ["Run:", "pip", "install", *libraries]
    assert "'" not in hint and "mnemogym" not in hint


def test_without_an_installation_a_hint_names_the_source_folder(monkeypatch):
    monkeypatch.setattr(importlib.metadata.Distribution, "discover", lambda **_: iter(()))
    assert install_hint("web").endswith('pip install ".[web]"')
