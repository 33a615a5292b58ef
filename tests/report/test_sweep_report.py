import shlex
import shutil

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import mnemogym
from mnemogym.report.figure_data import figure_data
from mnemogym.runs.grid import Grid

ENV = "EGO-Beukers-v0"
SMALL = {"participants": 4, "jobs": 1, "progress": False}


class Steady:
    """It always leans to one side. Its settings are named as columns of ours are."""

    def __init__(self, folder=0.5, verdict=1):
        self.p = folder

    def act(self, observation):
        return [1 - self.p, self.p]

    def learn(self, observation, action, after):
        pass


def test_a_varied_name_never_takes_a_column_of_ours(folder):
    grid = {"folder": [0.2, 0.9], "verdict": [7]}
    report = mnemogym.sweep(Steady, ENV, grid=grid, conditions="blocked", out="sweep", **SMALL)
    cells = pd.read_csv("sweep/sweep.csv")
    assert cells[["varied_folder", "varied_verdict"]].to_numpy().tolist() == [[0.2, 7], [0.9, 7]]
    assert all((folder / "sweep/cells" / name).is_dir() for name in cells["folder"])
    rows = report.table.query("id == 'beukers-blocked-accuracy'")
    test = mnemogym.load("sweep").query("phase == 'test'").groupby("cell")["p_correct"].mean()
    assert rows.set_index("cell")["measured"].to_dict() == pytest.approx(test.to_dict())
    assert rows["varied_folder"].tolist() == [0.2, 0.9] and 7 not in set(rows["verdict"])


def test_each_cells_accuracy_stands_under_its_own_condition(folder):
    curricula = {"curriculum": ["one=A4 B4", "two=I8"]}
    options = {"test_stories": 4}
    report = mnemogym.sweep("random", ENV, option_grid=curricula, options=options, **SMALL)
    table = next(each for each in report.tables if each.title == "Test accuracy").frame()
    assert table[["one", "two"]].to_numpy().tolist() == [[0.5, None], [None, 0.5]]


def test_the_figure_has_the_published_value_and_band_and_the_command_repeats_it(cli):
    grid = {"stickiness": [1, 5]}
    report = mnemogym.sweep("latent-cause", ENV, grid=grid, conditions="blocked", out="a", **SMALL)
    shown = figure_data(report.figures["sweep-measures"]).set_index("series")
    shown = shown[shown["panel"].str.endswith("beukers-blocked-accuracy")]
    assert shown.loc["published", "y"] == pytest.approx(0.892, abs=1e-3)  # Beukers et al. (2024)
    band = shown.loc["the rule's band", ["low", "high"]].tolist()
    assert band == pytest.approx([0.892 - 0.07, 0.892 + 0.07], abs=1e-3)

    shutil.move("a", "before")
    assert cli(*shlex.split(report.commands[0])[1:], "--jobs", 1)[0] == 0
    assert_frame_equal(mnemogym.load("a"), mnemogym.load("before"))


def test_long_text_values_are_numbered_and_have_a_key(folder):
    curricula = ["own=(A2 B2)x2 I4 A2", "own=(A2 B2)x2 I4 B2"]
    grid = {"option_grid": {"curriculum": curricula}, "options": {"test_stories": 4}}
    report = mnemogym.sweep("random", ENV, conditions="own", **grid, **SMALL)
    figure = report.figures["sweep-accuracy"]
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == ["#1", "#2"]
    assert [(row[0], row[2]) for row in report.key_tables[0].rows] == [
        ("#1", curricula[0]),
        ("#2", curricula[1]),
    ]
    assert f"#2  curriculum={curricula[1]}" in figure.get_suptitle()


def test_the_command_of_a_random_search_draws_the_same_cells(cli, monkeypatch):
    monkeypatch.setattr("mnemogym.report.evaluate.evaluate", lambda folder: None)
    search = {"grid": {"stickiness": (1, 5, "log")}, "samples": 2, "conditions": "blocked"}
    mnemogym.sweep("latent-cause", ENV, **search, out="a", **SMALL)
    before = Grid(shutil.move("a", "before"))
    assert cli(*shlex.split(before.command)[1:], "--jobs", 1, "--shard", "0/1")[0] == 0
    assert Grid("a").cells == before.cells
