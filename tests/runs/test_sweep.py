import json
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

import mnemogym
from mnemogym.errors import UsageError
from mnemogym.files import as_csv
from mnemogym.runs.grid import Grid
from mnemogym.runs.job import Job
from mnemogym.runs.sweep import Range, Sweep

BASE = (
    *("--env", "EGO-Beukers-v0", "--agent", "latent-cause", "--participants", 3, "--jobs", 1),
    *("--condition", "blocked,interleaved"),
)
TOML = """
env = "EGO-Beukers-v0"
agent = "latent-cause"
participants = 3
conditions = ["blocked", "interleaved"]
[vary.settings]
temperature = [0.25, 1000]
[vary.options]
test_stories = [5]
"""


def test_a_cell_is_the_run_with_its_values_from_flags_or_a_file(cli):
    grid = ("--grid", "temperature=0.25,1000", "--env-grid", "test_stories=5")
    assert cli("sweep", *BASE, *grid, "--out", "flags")[0] == 0
    Path("sweep.toml").write_text(TOML, encoding="utf-8-sig")
    assert cli("sweep", "sweep.toml", "--out", "file", "--jobs", 1)[0] == 0
    cli("train", *BASE, "--set", "temperature=0.25", "--env-set", "test_stories=5", "--out", "one")
    trials, one = mnemogym.load("flags"), mnemogym.load("one")
    assert_frame_equal(trials, mnemogym.load("file"))
    assert_frame_equal(trials.query("temperature == 0.25")[one.columns], one)

    table = pd.read_csv("flags/sweep.csv").set_index("temperature")
    expected = one.query("phase == 'test' and condition == 'blocked'")["p_correct"].mean()
    assert table["accuracy:blocked"].tolist() == pytest.approx([expected, 0.5], abs=1e-3)
    assert table.loc[1000, "beukers-blocked-beats-interleaved:verdict"] == "not-applicable"
    assert json.loads(Path("flags/findings.json").read_text())[0]["cell"]["temperature"] == 0.25
    assert Path("flags/figures/sweep-map.png").exists()


def test_a_grid_can_grow_but_not_change(cli, snapshot):
    for values in ("1", "1,2"):
        assert cli("sweep", *BASE, "--grid", f"stickiness={values}", "--out", "s")[0] == 0
    before = snapshot()
    for change in (("--grid", "stickiness=2,3"), ("--grid", "stickiness=1,2,3", "--seed", 1)):
        status, printed = cli("sweep", *BASE, *change, "--out", "s")
        assert status == 2 and "different" in printed and snapshot() == before


def test_a_random_search_is_seeded_and_uniform_on_its_scale():
    axes = {"smoothing": Range(0.01, 100, log=True), "skipped_move": Range(0, 3)}
    sweep = Sweep(Job("EGO-Beukers-v0", "latent-cause"), axes, samples=200, independent=True)
    cells = sweep.cells()
    values = pd.DataFrame([values for values, _ in cells.values()])
    assert list(cells) == list(sweep.cells())
    assert (values["smoothing"] < 1).mean() == pytest.approx(0.5, abs=0.12)
    assert set(values["skipped_move"]) == {0, 1, 2, 3}
    assert len({job.seed for _, job in cells.values()}) == 200


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("participants", "partcipants", "Did you mean 'participants'"),
        ("= 3", '= "3"', "must be a whole number"),
        ("[vary.settings]", "[vary]", r"under \[vary.settings\]"),
        ("[0.25, 1000]", "0.25", "a list of values"),
        ("[0.25, 1000]", "{low = 1, high = 2}", "number of samples"),
        ("[0.25, 1000]", "[0.25, -1]", "out of range"),
        ("[5]", str(list(range(1, 5002))), "limit is 10,000"),
        ('"latent-cause"', "latent-cause", "line 3"),
    ],
    ids=range(8),
)
def test_a_bad_file_names_its_fault(tmp_path, old, new, message):
    (tmp_path / "sweep.toml").write_text(TOML.replace(old, new))
    with pytest.raises(UsageError, match=message):
        Sweep.read(tmp_path / "sweep.toml").cells()


def test_text_cannot_become_a_formula():
    table = pd.DataFrame({"label": ["=1+1", "@x", "plain"], "number": [-1, 2, 3]})
    assert as_csv(table) == "label,number\n'=1+1,-1\n'@x,2\nplain,3\n"


def test_a_flag_wins_over_the_file_even_at_its_default(cli):
    Path("sweep.toml").write_text("seed = 7" + TOML)
    assert cli("sweep", "sweep.toml", "--seed", 0, "--out", "s", "--jobs", 1)[0] == 0
    assert {run.record["seed"] for _, run in Grid("s")} == {0}
    status, printed = cli("sweep", "sweep.toml", "--set", "temperature=1", "--out", "t")
    assert status == 2 and "temperature is both set and varied" in printed


class Contextual:
    def __init__(self, context=None):
        pass

    def act(self, observation):
        return [0.5, 0.5]

    def learn(self, observation, action, after):
        pass


def test_a_varied_name_never_replaces_a_column_and_tensorboard_gets_one_type(folder):
    grid = {"context": [None, 5, "wide"]}
    arguments = {"participants": 1, "conditions": "interleaved", "jobs": 1}
    report = mnemogym.sweep(Contextual, "EGO-Flesch-v0", grid=grid, **arguments)
    trials = mnemogym.load(report.folder)
    assert set(trials["context"]) == {1, 2} and set(trials["varied_context"].dropna()) == {
        5,
        "wide",
    }
    shown = []
    for _, run in Grid(report.folder):
        events = EventAccumulator(str(run.curve_folder("interleaved"))).Reload()
        (content,) = events.PluginTagToContent("hparams").values()
        hparams = HParamsPluginData.FromString(content).session_start_info.hparams
        shown += [hparams["context"].string_value] if "context" in hparams else []
    assert shown == ["5", "wide"]


def test_a_sweep_that_could_not_finish_is_refused(cli, snapshot):
    grid = ("--grid", "stickiness=" + ",".join(map(str, range(30))), "--participants", 100_000)
    status, printed = cli("sweep", *BASE[:4], *BASE[6:], *grid, "--out", "s")
    assert status == 2 and "30 runs would take 5,994,000,000" in printed and not snapshot()


def test_a_random_search_takes_a_tuple_as_a_range_and_a_list_as_its_values(folder):
    grid = {"temperature": (0.1, 10, "log"), "stickiness": (1, 2), "concentration": [1, 2]}
    quick = {"conditions": "blocked", "participants": 1, "jobs": 1}
    mnemogym.sweep(
        "latent-cause", "EGO-Beukers-v0", grid=grid, samples=2, shard="0/1", out="s", **quick
    )
    cells = pd.DataFrame(Grid("s").cells.values())
    assert cells["temperature"].between(0.1, 10).all()
    assert cells["stickiness"].between(1, 2, inclusive="neither").all()
    assert cells["concentration"].isin([1, 2]).all()
