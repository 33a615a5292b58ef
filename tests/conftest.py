import gc
import os
import sys
import textwrap

# Before NumPy or PyTorch loads: test workers share the cores.
for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
# By default, the collector searches the objects of PyTorch and Numba again and again.
gc.set_threshold(50_000)

import pytest  # noqa: E402

from mnemogym.cli import main  # noqa: E402


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder. The modules and findings that a test adds are forgotten after."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("mnemogym.studies._REGISTERED", [])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.fixture
def module(folder):
    """Write a user's module into the working folder."""

    def write(name, source):
        (folder / f"{name}.py").write_text(textwrap.dedent(source))
        sys.modules.pop(name, None)
        sys.path_importer_cache.clear()

    return write


@pytest.fixture
def cli(folder, capsys):
    """Run a command in the working folder, and return its exit status and all that it printed."""

    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


@pytest.fixture
def snapshot(folder):
    """Return the content of every file in the working folder."""
    return lambda: {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
