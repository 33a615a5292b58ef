import errno
import json
import random
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from pandas.testing import assert_frame_equal

import mnemogym
from mnemogym.errors import UsageError
from mnemogym.report.evaluate import evaluate
from mnemogym.report.report import prose
from mnemogym.report.runs import short_labels
from mnemogym.studies import find_study, plot

TRAIN = ("train", "--env", "EGO-Beukers-v0", "--jobs", 1, "--participants", 20)
TWO = ("--condition", "blocked", "--condition", "interleaved")
LEAD = "beukers-blocked-beats-interleaved"
ENV = "EGO-Beukers-v0"
SMALL = {"participants": 6, "conditions": ["blocked", "interleaved"], "jobs": 1, "progress": False}


@pytest.fixture
def played(folder):
    return lambda agent, out=None, **more: mnemogym.train(
        agent, ENV, out=out or agent, **SMALL | more
    )


@pytest.fixture(autouse=True)
def few_figures(monkeypatch):
    """Drawing takes most of a report's time, and the studies test their own figures."""

    def shortened(run):
        study = find_study(run)
        return replace(
            study, figures=study.figures[:2] if "Flesch" in run.env else study.figures[:1]
        )

    monkeypatch.setattr("mnemogym.report.runs.find_study", shortened)


def findings(folder):
    records = json.loads(Path(folder, "findings.json").read_text())
    return {(record["agent"], record["id"]): record for record in records}


def test_findings_are_measured_on_the_table_beside_people(cli):
    for agent in ("latent-cause", "random"):
        cli(*TRAIN, *TWO, "--agent", agent, "--out", agent)
    status, printed = cli("evaluate", "latent-cause", "random")
    assert status == 0 and LEAD in printed and "latent-cause/report.html" in printed
    found = findings("latent-cause")
    test = mnemogym.load("latent-cause").query("phase == 'test'")
    means = test.groupby("condition")["p_correct"].mean()
    lead = found["latent-cause", LEAD]
    assert lead["measured"] == pytest.approx(means["blocked"] - means["interleaved"])
    assert lead["difference"] == pytest.approx(lead["measured"] - (0.8919 - 0.6135))
    assert (lead["verdict"], lead["fitted"], lead["source"]) == ("holds", True, "people")
    assert found["random", LEAD]["reason"] == "Accuracy is at chance."
    unplayed = found["latent-cause", "beukers-early-accuracy"]
    assert (unplayed["verdict"], unplayed["measured"]) == ("not-applicable", None)
    page = Path("latent-cause/report.html").read_text()
    assert page.index("data:image/png") < page.index("Verdicts") < page.index("Run it again")
    assert all(
        link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="(.*?)"', page)
    )


def test_users_text_stays_text_and_the_printed_command_repeats_the_run(cli, module):
    module(
        "mine",
        """
        class Named:
            def __init__(self, name=""): pass
            def act(self, observation): return [0.3, 0.7]
            def learn(self, observation, action, after): pass
        """,
    )
    text = "<script>x</script> [/b] $\\bad$ `touch x`"
    cli(*TRAIN, *TWO, "--agent", "mine:Named", "--set", f"name={text}", "--out", "my run")
    status, printed = cli("evaluate", "my run", "--label", text)
    page = Path("my run/report.html").read_text()
    assert status == 0 and "[/b]" in printed and "<script>" not in page

    words = shlex.split(evaluate("my run").commands[0])
    shutil.move("my run", "before")
    assert cli(*words[1:], "--jobs", 1)[0] == 0
    assert_frame_equal(mnemogym.load("my run"), mnemogym.load("before"))


def test_labels_name_the_runs_everywhere_and_a_joint_report_has_its_own_folder(played, snapshot):
    cause, guess = played("latent-cause"), played("random")
    before = snapshot()
    report = mnemogym.evaluate({"_mine": cause, "$1 and $2": str(guess.folder)}, out="joint")
    assert before.items() <= snapshot().items()
    assert list(report.table) == list(json.loads(Path("joint/findings.json").read_text())[0])
    assert report.table["label"].unique().tolist() == ["_mine", "$1 and $2"]
    report.save("paper", format="svg")
    drawing = ElementTree.parse("paper/figures/beukers-accuracy.svg")
    texts = {(node.text or "").strip() for node in drawing.iterfind(".//{*}text")}
    assert {"_mine", "$1 and $2", "Test accuracy"} <= texts
    assert len(repr(report)) < 700 and "<html" not in report._repr_html_()


def test_runs_of_one_agent_are_told_apart_by_what_differs(played):
    shared = {"concentration_sd": 0.25, "smoothing": 0.5}
    runs = [played("latent-cause", f"s{n}", settings=shared | {"stickiness": n}) for n in (4, 6)]
    twins = [played("random", name) for name in ("left", "right")]
    assert short_labels([*runs, *twins]) == [
        "latent-cause (stickiness=4.0)",
        "latent-cause (stickiness=6.0)",
        "random (left)",
        "random (right)",
    ]


def test_saved_figures_and_tables_hold_the_runs_numbers(played, cli):
    run = played("latent-cause")
    assert cli("evaluate", run.folder, "--save", "paper")[0] == 0
    test = run.table().query("phase == 'test'")
    expected = test.groupby("condition")["p_correct"].mean().to_dict()
    shown = pd.read_csv("paper/figures/beukers-accuracy.csv").query("mark == 'bar'")
    ours = shown[shown["series"].str.startswith("latent-cause")]
    assert ours.set_index("x_name")["y"].to_dict() == pytest.approx(expected)
    table = pd.read_csv("paper/tables/test-accuracy-on-ego-beukers-v0.csv")
    assert table.loc[0, list(expected)].to_dict() == pytest.approx(expected)
    assert f"{expected['blocked']:.3f}" in Path("paper/tables/verdicts.tex").read_text()
    pdf = Path("paper/figures/beukers-accuracy.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf  # an embedded font, not drawn letters


def test_saving_replaces_no_file_of_the_users(played, snapshot):
    report = mnemogym.evaluate(played("random"))
    report.save("paper")
    report.save("paper", format="svg")
    assert Path("paper/figures/beukers-accuracy.pdf").exists()
    Path("paper/tables/verdicts.tex").write_text("an hour of work")
    before = snapshot()
    with pytest.raises(UsageError, match=r"verdicts\.tex is your own file"):
        report.save("paper", format="png")
    assert snapshot() == before


@pytest.mark.parametrize("indexed", [True, False], ids=["now", "release 0.1.0"])
def test_a_new_report_leaves_no_stale_figure_and_all_of_the_users(played, indexed):
    stories = played("random")
    trees = mnemogym.train("random", "EGO-Flesch-v0", participants=2, conditions="blocked", jobs=1)
    mnemogym.evaluate(stories, trees)
    figures = stories.folder / "figures"
    shutil.copy(figures / "flesch-accuracy.png", figures / "kept.png")
    (figures / "flesch-learning.png").write_text("drawn over")
    if not indexed:
        (stories.folder / ".report.json").unlink()
    report = mnemogym.evaluate(stories)
    assert {path.stem for path in figures.iterdir()} == {*report.figures, "kept", "flesch-learning"}


def test_a_read_only_run_shows_its_scorecard_and_can_be_saved_elsewhere(played, cli, monkeypatch):
    run, write = played("latent-cause"), Path.write_bytes

    def refusing(path, content):
        if run.folder.resolve() in path.resolve().parents:
            raise OSError(errno.EROFS, "Read-only file system")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", refusing)  # permissions do not bind a superuser
    status, printed = cli("evaluate", run.folder)
    assert status == 0 and LEAD in printed and "--save FOLDER" in printed
    assert not (run.folder / "report.html").exists()
    status, printed = cli("evaluate", run.folder, "--save", "copy")
    assert status == 0 and "copy/report.html" in printed and Path("copy/report.html").exists()


def test_the_report_opens_on_the_users_own_contrast_and_folds_what_does_not_apply(played):
    own = {"options": {"curriculum": "short=A5 B5 I150"}, "conditions": ["short", "interleaved"]}
    report = mnemogym.evaluate(played("latent-cause", **own))
    page = (report.folder / "report.html").read_text()
    shown, folded = page[page.index("<h1>") :].split("<details>")
    assert "higher after short than after interleaved" in report.headline
    assert re.search(r'<tbody id="(.+?)"', shown)[1] == "short-beats-interleaved"
    assert "Blocked training beats" in folded and "Blocked training beats" not in shown


def test_tuned_findings_and_other_designs_stay_out_of_the_headlines_count(played):
    stock = mnemogym.evaluate(played("latent-cause"))
    measured = stock.table["measured"].notna().sum()
    assert f"of {measured - 5} findings" in stock.headline  # the preset was tuned on five
    assert "5 more are not counted (tuned on)" in stock.headline
    other = mnemogym.evaluate(played("latent-cause", "other", options={"layout": "paper"}))
    assert "measured but not counted (another design)" in other.headline
    assert "published" not in other.headline


def test_a_person_who_took_no_test_is_named(played):
    trials = played("latent-cause").table()
    trials = trials.drop(columns=["p_correct", "correct", "reward"]).astype({"participant": str})
    trials = trials[trials["asked"] & (trials["condition"] == "blocked")]
    trials["participant"] = "p" + trials["participant"]
    trials = trials[(trials["participant"] != "p3") | (trials["phase"] != "test")]
    report = mnemogym.evaluate(mnemogym.import_trials(trials, ENV, out="people"))
    assert "p3" in repr(report) and "p3" in Path("people/report.html").read_text()


def test_a_class_without_a_module_gets_a_call_that_repeats_it_or_a_warning(folder):
    class Lucky:
        def __init__(self, rng, lean=0.5):
            self.p = lean * rng.random()

        def act(self, observation):
            return [1 - self.p, self.p]

        def learn(self, observation, action, after):
            pass

    run = mnemogym.train(Lucky, ENV, settings={"lean": 0.9}, out="run", **SMALL)
    report, trials = mnemogym.evaluate(run), run.table()
    assert set(report.table["label"]) == {"Lucky (lean=0.9)"} and not report.warnings
    shutil.rmtree("run")
    exec("\n".join(report.commands), {"mnemogym": mnemogym, "Lucky": Lucky})
    assert_frame_equal(mnemogym.load("run"), trials)

    class Unseeded(Lucky):
        def __init__(self):
            self.p = random.random()

    with pytest.warns(UserWarning):
        run = mnemogym.train(Unseeded, ENV, **SMALL)
    (warning,) = mnemogym.evaluate(run).warnings
    assert "cannot be repeated" in warning


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "--label", "a", "--label", "b"], "2 labels for 1 folder"),
        (["run", "other", "--label", "a", "--label", "a"], "labelled 'a'"),
        (["run", "--out", "run/run.json"], "is a file"),
        (["run", "--save", "run/run.json"], "is a file"),
        (["run", "--seed", "3"], "--out"),
        (["run", "--seed", "3", "--out", "new"], "holds no weights"),
        (["run", "nowhere"], "holds no run"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(played, cli, snapshot, words, message):
    for name in ("run", "other"):
        played("random", name, participants=2)
    before = snapshot()
    status, printed = cli("evaluate", *words)
    assert status == 2 and message in printed and snapshot() == before


def test_backticks_become_code_and_all_else_stays_text():
    assert prose("<i> `b<` c") == "&lt;i&gt; <code>b&lt;</code> c"


def people_like(run, out):
    trials = run.table().query("asked").drop(columns=["p_correct", "correct", "reward"])
    trials["participant"] = trials["condition"].astype(str) + trials["participant"].astype(str)
    return mnemogym.import_trials(trials, ENV, options=run.record["job"]["options"], out=out)


def bar_colours(figure):
    return {bars.get_label(): to_hex(bars[0].get_facecolor()) for bars in figure.axes[0].containers}


def test_a_labs_own_people_are_counted_and_never_drawn_as_the_published_ones(played):
    own = {"options": {"curriculum": "short=A5 B5 I10"}, "conditions": ["short"]}
    model = played("latent-cause", **own)
    report = mnemogym.evaluate({"people": people_like(model, "people"), "model": model})
    (picture,) = report.pictures
    assert [text.get_text() for text in picture.figure.legends[0].get_texts()] == [
        "people",
        "model",
    ]
    assert plot.PEOPLE not in bar_colours(picture.figure).values()
    assert "Beukers" not in picture.caption
    said = "“people” has 6 people. Simulated participants: “model” (6 per condition)."
    assert said in repr(report) and said in Path("people/report.html").read_text()

    (picture,) = mnemogym.evaluate(played("random")).pictures
    assert bar_colours(picture.figure)[plot.PUBLISHED] == plot.PEOPLE.lower()
    assert "Beukers et al." in picture.caption


def test_an_agent_keeps_its_colour_where_another_is_absent(played):
    trees = mnemogym.train("random", "EGO-Flesch-v0", participants=2, conditions="blocked", jobs=1)
    figures = mnemogym.evaluate(played("latent-cause"), played("random"), trees).figures
    stories = bar_colours(figures["beukers-accuracy"])
    (line,) = (x for x in figures["flesch-learning"].axes[0].lines if x.get_label() == "random")
    assert stories["random"] == bar_colours(figures["flesch-accuracy"])["random"]
    assert stories["random"] == to_hex(line.get_color()) and len(set(stories.values())) == 3


def test_a_short_schedule_named_blocked_is_drawn_as_it_is_and_without_the_published_people(folder):
    steps = mnemogym.schedule("EGO-Flesch-v0", conditions="blocked")[340:410]
    run = mnemogym.train(
        "random", "EGO-Flesch-v0", schedule={"blocked": steps}, participants=2, jobs=1
    )
    figures = mnemogym.evaluate({"random": run}).figures
    assert "flesch-accuracy" in figures and not any(map(plot.shows_people, figures.values()))
    (line,) = (x for x in figures["flesch-learning"].axes[0].lines if x.get_label() == "random")
    assert list(line.get_xdata()) == [25, 60]
    (choices,) = (each for each in find_study(run).figures if each.id == "flesch-choices")
    image = choices.draw({"random": run}).axes[0].images[0]
    assert to_hex(image.to_rgba(np.array([[np.nan]]))[0, 0]) == "#999999"
