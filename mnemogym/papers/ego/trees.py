"""Study 3: EGO's semantic pathway and its rivals on the trees."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import matplotlib.figure
import pandas as pd

from mnemogym.papers.ego.parts import (
    claim,
    heat_map,
    label_bars,
    labelled,
    select,
    sweeps,
    weakest_lead,
)
from mnemogym.papers.reproduce import Arms, on_grids, on_runs
from mnemogym.runs.grid import Grid
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Sweep
from mnemogym.studies import flesch_geometry, plot
from mnemogym.studies.estimate import Estimate, bootstrap, by_unit, difference, proportion
from mnemogym.studies.finding import above, within
from mnemogym.studies.flesch import BIN, EXPERIMENT_1A, SMALLEST_TEST_LEAD, SMALLEST_TRAINING_LEAD
from mnemogym.studies.human import boundaries
from mnemogym.studies.measures import answers
from mnemogym.studies.study import Figure

_ENV = "EGO-Flesch-v0"
_PARTICIPANTS = 200
_SIMULATED = ("blocked", "interleaved")
_PUBLISHED = {"blocked": (0.822, 0.004), "interleaved": (0.793, 0.010)}
_SIM = {
    "trees-reference-sim": "reference",
    "trees-random-sim": "reference, inhibition=0",
    "trees-paper-sim": "paper",
}
_SWEEP = "trees-rates"
_BOUNDARY = 2.5  # of a pathway's summed output
_WINDOW = 50  # trials, of the authors' trailing mean

_ON_HUMAN_PROTOCOL = {
    **{
        f"trees-{preset}": Job(_ENV, "ego", _PARTICIPANTS, preset=preset)
        for preset in ("reference", "paper", "gated-replay")
    },
    **{
        f"trees-{name}": Job(_ENV, name, _PARTICIPANTS)
        for name in ("mlp", "hebbian-gating", "lstm")
    },
}
JUDGED = list(_ON_HUMAN_PROTOCOL)


def arms(full: bool) -> dict[str, Job | Sweep]:
    # The published lead is 0.03, so these have more participants.
    simulated = Job(_ENV, "ego", 2 * _PARTICIPANTS, options={"protocol": "sim"})
    return {
        **_ON_HUMAN_PROTOCOL,
        "trees-reference-sim": simulated,
        "trees-random-sim": replace(simulated, settings={"inhibition": 0}),
        "trees-paper-sim": replace(simulated, preset="paper"),
        **sweeps([_SWEEP], full),
    }


def scored(run: Run, condition: str) -> pd.DataFrame:
    """Return trials with `raw`, the authors' score: the mean of the two pathways' 0 or 1."""
    pathways = ["episodic_sum", "semantic_sum"]
    rows = answers(run, pathways, condition=condition)
    right = (rows[pathways] > _BOUNDARY).eq(rows["correct_action"] == 1, axis=0)
    return rows[["trial", "phase", "score"]].assign(raw=right.mean(axis=1))


def raw(run: Run, condition: str, phase: str = "test", column: str = "raw") -> pd.Series:
    rows = scored(run, condition)
    return by_unit(rows[column][rows["phase"] == phase])


def smoothed(run: Run, condition: str) -> pd.Series:
    """Return the published score: a trailing mean, averaged over all test trials but the first."""
    rows = scored(run, condition)
    trailing = rows.pivot(columns="trial", values="raw").T.rolling(_WINDOW).mean()
    return trailing[trailing.index > rows["trial"][rows["phase"] == "test"].min()].mean()


def _lead(phase: str, run: Run) -> Estimate:
    return difference(*(raw(run, condition, phase) for condition in _SIMULATED))


def _level(condition: str, run: Run) -> Estimate:
    return proportion(raw(run, condition))


def _cell_scores(run: Run) -> pd.DataFrame:
    both = {
        condition: pd.DataFrame({phase: raw(run, condition, phase) for phase in ("train", "test")})
        for condition in _SIMULATED
    }
    return pd.concat(both, names=["condition", "unit"]).reset_index()


def _in_proportion(grid: Grid) -> pd.DataFrame:
    """Return the cells in which the context's rate is a quarter of the semantic one, as preset."""
    table = grid.collect(_cell_scores)
    return table[4 * table["learning_rate"] == table["semantic_rate"]]


def _widening(grid: Grid) -> Estimate:
    table = _in_proportion(grid)
    ends = table["semantic_rate"].max(), table["semantic_rate"].min()
    high, low = (
        [select(table, "train", condition=name, semantic_rate=rate) for name in _SIMULATED]
        for rate in ends
    )
    return bootstrap(lambda a, b, c, d: a.mean() - b.mean() - c.mean() + d.mean(), *high, *low)


def _draw_learning(runs: Mapping[str, Run]) -> matplotlib.figure.Figure:
    figure, panels = plot.panels(len(runs), size=(3.2, 2.9), sharey=True)
    for axes, (label, run) in zip(panels, runs.items(), strict=True):
        for condition, colour in plot.colours(_SIMULATED).items():
            people = EXPERIMENT_1A.curves()[condition]["mean"]
            name = f"people, {condition}"
            axes.plot(people.index + BIN / 2, people, "--", color=colour, linewidth=1, label=name)
            rows = scored(run, condition)
            rows = rows[rows["trial"] < rows["trial"].max()]  # the 601st would be a bin alone
            rows = rows.assign(trial=BIN / 2 * (rows["trial"] // (BIN / 2) + 0.5))
            plot.curve(axes, rows, "trial", "raw", label=condition, color=colour)
        plot.boundary_lines(axes, boundaries(run, "blocked"))
        axes.set(title=label, xlabel="Trial")
    panels[0].set_ylabel("Accuracy of the two pathways")
    plot.legend(figure)
    return figure


def _draw_scores(runs: Mapping[str, Run]) -> matplotlib.figure.Figure:
    ways: dict[str, Callable[[Run, str], pd.Series]] = {
        "smoothed": smoothed,
        "unsmoothed": raw,
        "answer": partial(raw, column="score"),
    }
    figure, panels = plot.panels(len(runs), size=(4.1, 3.0), sharey=True)
    for axes, (label, run) in zip(panels, runs.items(), strict=True):
        series = {
            condition: {"published": Estimate.from_error(*published, 20)}
            | {name: proportion(way(run, condition)) for name, way in ways.items()}
            for condition, published in _PUBLISHED.items()
        }
        plot.bars(axes, ["published", *ways], series)
        label_bars(axes)
        axes.set(title=label, ylim=(0.6, 1))
    panels[0].set_ylabel("Test accuracy")
    plot.legend(figure)
    return figure


def _draw_rates(played: Arms) -> matplotlib.figure.Figure:
    table = played.grid(_SWEEP).collect(_cell_scores)
    figure, panels = plot.panels(2, size=(3.7, 2.8))
    for axes, (phase, title) in zip(
        panels, {"train": "training", "test": "test"}.items(), strict=True
    ):
        means = table.pivot_table(phase, ["condition", "learning_rate"], "semantic_rate")
        heat_map(axes, means.loc["blocked"] - means.loc["interleaved"], "PuOr", -0.1, 0.1, digits=3)
        axes.set_title(f"Blocked minus interleaved: {title}")
    return figure


def _simulated(draw: Callable[[Mapping[str, Run]], matplotlib.figure.Figure]) -> Callable:
    return lambda played: draw(labelled(played, _SIM))


_RAW = "The authors' score, the mean accuracy of the two pathways, without their smoothing."
FINDINGS = [
    *on_runs(
        ["trees-reference-sim", "trees-paper-sim"],
        claim(
            "flesch-sim-trains-better",
            "On the paper's simplified task, accuracy during training is higher in the blocked "
            "curriculum than in the interleaved one (difference in accuracy).",
            "Figure 12",
            partial(_lead, "train"),
            above(SMALLEST_TRAINING_LEAD),
            "ego-tree-learning",
            note=_RAW,
        ),
        claim(
            "flesch-sim-tests-better",
            "On the paper's simplified task, blocked training beats interleaved training "
            "(difference in test accuracy).",
            "Figure 12",
            partial(_lead, "test"),
            above(SMALLEST_TEST_LEAD),
            "ego-tree-scores",
            (0.029, 0.011),
            "The published score is smoothed by a window that reaches back into training, and "
            "rests on 20 runs.",
        ),
        *(
            claim(
                f"flesch-sim-{condition}-accuracy",
                f"Test accuracy after {condition} training matches that of the paper's model.",
                "Figure 12",
                partial(_level, condition),
                within(0.02, of=published[0]),  # twice the larger standard error
                "ego-tree-scores",
                published,
            )
            for condition, published in _PUBLISHED.items()
        ),
    ),
    *on_runs(_SIM, *flesch_geometry.FINDINGS),
    *on_grids(
        [_SWEEP],
        claim(
            "flesch-lead-at-every-rate",
            "Accuracy during training is higher in the blocked curriculum than in the interleaved "
            "one at each of four learning rates (smallest difference in accuracy).",
            "the sensitivity analysis of Study 3",
            lambda grid: weakest_lead(_in_proportion(grid), "train"),
            above(SMALLEST_TRAINING_LEAD),
            "ego-tree-rates",
            note="A difference above 0 is in the paper's direction, even if it is too small to "
            "meet the rule.",
        ),
        claim(
            "flesch-rate-widens-lead",
            "The advantage of the blocked over the interleaved curriculum grows with the learning "
            "rate (difference in training accuracy, at the highest rate minus the lowest).",
            "the sensitivity analysis of Study 3",
            _widening,
            above(SMALLEST_TEST_LEAD),
            "ego-tree-rates",
            note="Twice the preset's rates against a quarter of them.",
        ),
    ),
]

FIGURES = [
    Figure(
        "ego-tree-learning",
        "Our rerun of the paper's Figure 12, in bins of 25 trials, beside people's accuracy. Lines "
        "mark the second block and the test. The model gets feedback in the test; people did not.",
        _simulated(_draw_learning),
    ),
    Figure(
        "ego-tree-scores",
        "Test accuracy in the paper's simulation, scored three ways: the two pathways with the "
        "authors' trailing mean of 50 trials, the same without it, and the answer that mixes the "
        "pathways, which the paper describes. Verdicts use the unsmoothed score.",
        _simulated(_draw_scores),
    ),
    Figure(
        "ego-tree-rsa",
        "RSA in the paper's simulation (its Figure 14). In the authors' code each entry of the "
        "context starts by inhibiting a quarter of the hidden units; inhibition=0 omits that.",
        _simulated(flesch_geometry.draw_rsa),
    ),
    Figure(
        "ego-tree-mds",
        f"The paper's simulation. {flesch_geometry.MDS_CAPTION}",
        _simulated(flesch_geometry.draw_mds),
    ),
    Figure(
        "ego-tree-rates",
        "Blocked minus interleaved accuracy, unsmoothed, by the semantic and context learning "
        "rates. The preset uses 2 and 0.5.",
        _draw_rates,
    ),
]
