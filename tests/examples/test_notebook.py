"""The example notebook, in a real Jupyter kernel, whose class reaches two workers."""

import json
import sys
from pathlib import Path

import nbformat
import pandas as pd
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "examples" / "own_model.ipynb"
CHECKS = """
assert JOBS == 2
assert sweep.table["threshold"].unique().tolist() == [0.6, 0.8, 0.95]
assert 0.7 < fit.fitted("TwoSchemas")[0]["threshold"] < 0.9  # 0.8 was planted
assert "mnemogym.train(TwoSchemas, " in report.commands[1]
"""


def test_the_notebook_goes_from_a_class_to_a_pdf(folder, monkeypatch):
    kernel = folder / "jupyter" / "kernels" / "ours"  # this Python, whatever else is installed
    kernel.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "ours"}))
    monkeypatch.setenv("JUPYTER_PATH", str(folder / "jupyter"))
    monkeypatch.setenv("IPYTHONDIR", str(folder / "ipython"))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS))
    NotebookClient(notebook, kernel_name="ours", timeout=None).execute()

    shown = {
        cell.source.splitlines()[-1]: output.data
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if output.output_type == "execute_result"
    }
    assert len(shown["report"]["text/plain"]) < 1000
    assert "Two schemas" in shown["report"]["text/html"] and "image/png" in shown["figure"]
    assert (folder / "paper/figures/beukers-accuracy.pdf").read_bytes().startswith(b"%PDF")
    table = pd.read_csv(folder / "paper/tables/all.csv").set_index(["label", "id"])
    assert table.loc[("Two schemas", "beukers-blocked-beats-interleaved"), "verdict"] == "holds"
