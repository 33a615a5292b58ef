"""A run never mixes or reuses trials from different behaviour, whatever that depends on."""

import importlib
import json
import os
import shutil
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

import mnemogym
from mnemogym.errors import UsageError
from mnemogym.runs import source, verify, workers
from mnemogym.runs.grid import Grid
from mnemogym.runs.job import Job

ENV = "EGO-Momennejad-v0"
FIXED = """
class Fixed:
    def act(self, observation):
        return [1 - P, P]

    def learn(self, observation, action, after):
        pass
"""


def train(agent, out=None, env=ENV, **arguments):
    usual = {"participants": 2, "conditions": "reward", "jobs": 1, "progress": False}
    return mnemogym.train(agent, env, out=out, **usual | arguments)


def answers(run):
    return sorted(set(run.table()["p_action_1"]))


@pytest.fixture
def notebook(folder, monkeypatch):
    """Run a cell in a `__main__` that has no file."""
    main = type(sys)("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)

    def run(cell):
        exec(textwrap.dedent(cell), vars(main))
        return main

    return run


@pytest.mark.parametrize("participants", [2, 30], ids=["reused", "extended"])
def test_an_edited_notebook_class_is_refused(notebook, snapshot, participants):
    train(notebook("P = 0.1" + FIXED).Fixed, "run")
    before = snapshot()
    with pytest.raises(UsageError, match="participant 0 of reward again gives another p_action_1"):
        train(notebook("P = 0.9" + FIXED).Fixed, "run", participants=participants)
    assert snapshot() == before
    assert answers(train(notebook("P = 0.1" + FIXED).Fixed, "run", participants=30)) == [0.1]


def test_a_notebook_class_plays_on_workers_as_it_is_now(notebook):
    for p in (0.25, 0.875):
        agent = notebook(f"P = {p}" + FIXED).Fixed
        for name in (agent, "__main__:Fixed"):
            assert answers(train(name, participants=60, jobs=2)) == [p]


def test_a_local_class_plays_on_workers(folder):
    class Local:
        def act(self, observation):
            return [0.75, 0.25]

        def learn(self, observation, action, after):
            pass

    run = train(Local, participants=60, jobs=2)
    assert answers(run) == [0.25] and not run.record["importable"]


def test_workers_play_a_module_as_it_was_reloaded(module, notebook):
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **local) as cluster:
        places = [{"jobs": 2}, {"scheduler": cluster.scheduler_address}]
        for p in (0.25, 0.875):
            module("part", f"P = {p}")
            module("mine", "from part import P" + FIXED)
            for place in places:
                assert answers(train("mine:Fixed", participants=60, **place)) == [p]
        assert answers(train(notebook("P = 0.5" + FIXED).Fixed, **places[1])) == [0.5]


@pytest.mark.parametrize("seen_before", [True, False])
def test_a_file_edited_under_a_live_process_is_refused_until_it_is_reloaded(module, seen_before):
    module("mine", "P = 0.25" + FIXED)
    sys.path.append(str(Path.cwd()))
    mine = importlib.import_module("mine")
    if seen_before:
        train("mine:Fixed")
    Path("mine.py").write_text("P = 0.875" + FIXED)
    with pytest.raises(UsageError, match="reload"):
        train("mine:Fixed", "run")
    assert not Path("run").exists()
    importlib.reload(mine)
    assert answers(train("mine:Fixed", "run")) == [0.875]


def test_an_edit_that_shows_only_in_a_late_test_is_noticed(module):
    late = "P = {}" + FIXED.replace("- P, P]", "- P, P] if observation['asked'][0] else [0.5, 0.5]")
    module("mine", late.format(0.25))
    job = Job("Sparsity-Triads-v0", "mine:Fixed")  # the first question is step 360
    module("other", late.format(0.875))
    assert verify.sample(Job(job.env, "other:Fixed"), {}) != verify.sample(job, {})
    Path("mine.py").write_text(late.format(0.875))
    with pytest.raises(UsageError, match="reload"):
        train(job.agent, env=job.env, conditions="hybrid")


def test_a_class_from_before_its_module_was_reloaded_is_refused(module, notebook):
    module("mine", FIXED.replace("P", "0.25"))
    sys.path.append(str(Path.cwd()))
    main = notebook("import mine; from mine import Fixed")
    Path("mine.py").write_text(FIXED.replace("P", "0.875"))
    importlib.reload(main.mine)
    with pytest.raises(UsageError, match="Import it again: from mine import Fixed"):
        train(main.Fixed)
    assert answers(train(notebook("from mine import Fixed").Fixed)) == [0.875]


def test_workers_do_not_outlive_an_edit_to_our_own_package(monkeypatch):
    def processes():
        return set(workers.on_processes([os.getpid] * 2))

    before = processes()
    monkeypatch.setattr(workers, "_last_edit", lambda call: 1)
    assert not before & processes()
    # A Dask worker cannot be replaced from here, so it refuses.
    caller = workers._Caller("another process", "call", Path.cwd(), [], {}, {})
    with pytest.raises(UsageError, match="Restart any Dask workers"):
        caller.adopt()


def test_a_changed_data_file_is_noticed(module):
    module("mine", FIXED.replace("[1 - P, P]", "[1 - (p := float(open('p').read())), p]"))
    Path("p").write_text("0.25")
    train("mine:Fixed", "run")
    Path("p").write_text("0.26")
    with pytest.raises(UsageError, match="a file that they read has changed"):
        train("mine:Fixed", "run")


def test_a_changed_environment_is_noticed(folder, monkeypatch):
    from mnemogym.envs.momennejad import Momennejad

    train("random", "run")
    script = Momennejad.script

    def pays_more(self, schedule):
        laid_out = script(self, schedule)
        laid_out.rewards[:] += 1
        return laid_out

    monkeypatch.setattr(Momennejad, "script", pays_more)
    with pytest.raises(UsageError, match="gives another reward"):
        train("random", "run")


def test_changed_pretraining_is_noticed(module):
    module(
        "mine",
        """
        import numpy as np
        from mnemogym.agents.baselines.guessing import MODEL as RANDOM
        from mnemogym.agents.model import Model, Pretraining

        def fit(config, training):
            yield 1, {"w": np.loadtxt("start")}

        MODEL = Model("", RANDOM.config, RANDOM.build, pretraining=Pretraining(fit, 1, 1))
        """,
    )
    Path("start").write_text("1")
    train("mine:MODEL", "run")
    train("mine:MODEL", "run")
    Path("start").write_text("2")
    with pytest.raises(UsageError, match="Training model 0 again gives other weights"):
        train("mine:MODEL", "run")


def test_a_module_in_another_folder_counts_even_where_no_replay_reaches(module, tmp_path_factory):
    far = tmp_path_factory.mktemp("far")
    sys.path.append(str(far))
    module("mine", "import distant\nP = 0.5" + FIXED)
    (far / "distant.py").write_text("def rare(): return 1")
    train("mine:Fixed", "run")
    (far / "distant.py").write_text("def rare(): return 2")
    del sys.modules["distant"]
    with pytest.raises(UsageError, match="code has changed"):
        train("mine:Fixed", "run")


def test_the_hash_is_the_same_under_every_python():
    code = b"""
class A(B, key=1):
    "A docstring."
    def f(self, a, *b, c=(1, None), **d):
        for (x, y) in a: print(f"{x!r:>{y}} and {d['k']:.2f}", "", lambda: ...)
"""
    # From Python 3.11 and 3.13, whose syntax trees and `ast.unparse` differ on this.
    assert source._parse(code, "")[0] == "b11f72f4423fe6cc"


SHARED = {
    "a list": ("seen = []", "", "self.seen.append(0)", "len(self.seen) < 150"),
    "a count": ("n = 0", "", "type(self).n += 1", "self.n < 150"),
    "a global": ("", "", "SEEN.append(0)", "len(SEEN) < 150"),
    "reset by each": (
        "seen = []",
        "self.seen.clear()",
        "self.seen.append(0)",
        "len(self.seen) < 50",
    ),
}
TEMPLATE = """
import random
import numpy as np
SEEN, OWN = [], np.random.default_rng(0)

class Mine:
    {}
    def __init__(self, rng):
        self.rng = rng
        {}
    def learn(self, observation, action, after):
        {}
    def act(self, observation):
        p = 0.1 + 0.8 * ({})
        return [1 - p, p]
"""


@pytest.mark.parametrize("parts", SHARED.values(), ids=SHARED)
def test_state_that_participants_share_is_named(notebook, parts):
    agent = notebook(TEMPLATE.format(*parts)).Mine
    for _ in range(2):  # the look leaves no mark that would hide the fault the next time
        with pytest.raises(UsageError, match=r"through (Mine.seen|Mine.n|__main__.SEEN), which"):
            train(agent, "run")
    assert not Path("run").exists()


def test_a_fault_that_a_setting_switches_on_is_found_in_a_sweep(notebook):
    def sweep(*parts):
        agent = notebook(TEMPLATE.format(*parts).replace("self, rng", "self, rng, on=False")).Mine
        arguments = {"participants": 2, "conditions": "reward", "jobs": 1, "progress": False}
        return mnemogym.sweep(agent, ENV, grid={"on": [False, True]}, **arguments)

    with pytest.raises(UsageError, match=r"through __main__\.SEEN"):
        sweep("", "self.seen = SEEN if on else []", *SHARED["a list"][2:])
    with pytest.warns(UserWarning, match="cannot be repeated"):
        report = sweep("", "self.on = on", "pass", "self.on and np.random.rand()")
    assert all(run.notes for _, run in Grid(report.folder))


def test_shared_state_is_found_behind_a_slow_start(notebook, monkeypatch):
    monkeypatch.setattr(verify, "_EXAMINED_SECONDS", 0)
    monkeypatch.setattr(verify, "_SUSPECT_SECONDS", 600)
    with pytest.raises(UsageError, match=r"through Mine\.seen"):
        train(notebook(TEMPLATE.format(*SHARED["a list"])).Mine)


def test_a_default_that_only_looks_like_a_modules_name_is_no_part(notebook):
    cell = FIXED + "\n    def __init__(self, device=Path('cuda:0')): pass"
    assert answers(train(notebook("from pathlib import Path; P = 0.25" + cell).Fixed)) == [0.25]


def test_a_shared_log_or_cache_is_no_fault(notebook):
    main = notebook(TEMPLATE.format("", "", "SEEN.append(0)", "self.rng.random()"))
    run = train(main.Mine)
    assert "unrepeatable" not in run.record and len(main.SEEN) == len(run.table())


@pytest.mark.parametrize(
    "chance",
    ["np.random.rand()", "random.random()", "OWN.random()", "np.random.default_rng().random()"],
)
def test_global_chance_runs_once_and_is_marked(notebook, chance):
    agent = notebook(TEMPLATE.format("", "", "pass", chance)).Mine
    with pytest.warns(UserWarning, match="cannot be repeated.*`rng`"):
        run = train(agent, "run")
    assert "cannot be repeated" in run.notes[0] and len(answers(run)) > 100
    with pytest.raises(UsageError, match="neither resumed nor extended"):
        train(agent, "run", participants=3)


def test_a_global_generator_that_each_participant_seeds_at_once_is_repeatable(notebook):
    start = "np.random.seed(rng.integers(99)); self.p = np.random.rand()"
    assert not train(notebook(TEMPLATE.format("", start, "pass", "self.p")).Mine).notes


def test_a_command_says_when_nothing_was_left(cli):
    words = ("train", "--env", ENV, "--agent", "random", "--participants", 2, "--jobs", 1)
    assert "Nothing was left" not in cli(*words)[1]
    assert "Nothing was left" in cli(*words)[1]
    assert "Playing" not in cli(*words, "--seed", 1, "--out", "quiet", "--no-progress")[1]


def test_a_run_of_the_first_release_can_be_extended(folder):
    shutil.copytree(Path(__file__).parent / "format-1", "run")
    before = mnemogym.load("run")
    options = json.loads(Path("run/run.json").read_text())["job"]["options"]
    after = train("ego", "run", participants=3, conditions=(), options=options).table()
    assert len(after) == len(before) * 3 / 2
    assert np.allclose(
        after.query("participant < 2")["p_action_1"], before["p_action_1"], atol=1e-5
    )


@pytest.mark.parametrize(("place", "name"), [(".", "run.planted"), ("run", "planted")])
def test_no_code_is_run_from_inside_a_runs_folder(cli, monkeypatch, place, name):
    train("random", "run")
    Path("run/planted.py").write_text(f"open({str(Path('ran').absolute())!r}, 'w')")
    record = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps(record | {"env": f"{name}:{ENV}"}))
    marker, run = Path("ran").absolute(), Path("run").absolute()
    monkeypatch.chdir(place)
    with pytest.raises(UsageError, match="no code is run from there"):
        mnemogym.runs.run.Run(run).paradigm()
    cli("evaluate", run)
    assert not marker.exists()
