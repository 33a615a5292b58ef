"""Study 2: EGO's learnt context, the LSTM and the latent-cause model on the stories."""

from dataclasses import replace
from functools import partial

import matplotlib.figure
import numpy as np
import pandas as pd

from mnemogym.envs.beukers import STORY
from mnemogym.interface import Array
from mnemogym.papers.ego.parts import (
    claim,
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
from mnemogym.studies import plot
from mnemogym.studies.accuracy import FinalAccuracy
from mnemogym.studies.beukers import MARGIN, PEOPLE, SMALLEST_LEAD
from mnemogym.studies.estimate import Estimate, Missing, by_unit, difference, proportion
from mnemogym.studies.finding import above, below, within
from mnemogym.studies.human import boundaries
from mnemogym.studies.measures import answers
from mnemogym.studies.study import Figure
from mnemogym.studies.trials import represented

_ENV = "EGO-Beukers-v0"
_PARTICIPANTS = 100
_SIMULATED = ("blocked", "interleaved")
_OWN_LAYOUT = {f"stories-{preset}-layout": preset for preset in ("reference", "paper")}
_RNN = "stories-rnn"
_SWEEPS = {f"stories-{preset}-rates": preset for preset in ("reference", "paper")}
_BLOCK = 40  # stories

_ON_HUMAN_LAYOUT = {
    **{
        f"stories-{preset}": Job(_ENV, "ego", _PARTICIPANTS, preset=preset)
        for preset in ("reference", "paper", "bounded")
    },
    "stories-latent-cause": Job(_ENV, "latent-cause", 3 * _PARTICIPANTS),  # it varies most
    "stories-lstm": Job(_ENV, "lstm", _PARTICIPANTS),
}
JUDGED = list(_ON_HUMAN_LAYOUT)


def arms(full: bool) -> dict[str, Job | Sweep]:
    own = {
        arm: Job(_ENV, "ego", _PARTICIPANTS, 0, _SIMULATED, preset, options={"layout": preset})
        for arm, preset in _OWN_LAYOUT.items()
    }
    simple = replace(own["stories-reference-layout"], settings={"context": "rnn"})
    return {**_ON_HUMAN_LAYOUT, **own, _RNN: simple, **sweeps(_SWEEPS, full)}


def raw(run: Run, condition: str, read: str = "first") -> pd.Series:
    """Return the paper's score: the memory read's mass on the true state, over the test."""
    column = f"raw_{read}"
    return by_unit(answers(run, [column], condition=condition, phase="test")[column])


def _contexts(run: Run, condition: str) -> tuple[Array, dict[str, Array], pd.Index]:
    """Return the stored contexts, each step's story, graph and phase, and the units."""
    contexts, units = represented(run, condition, "context")
    table = run.table(["story", "graph", "phase"], condition)
    return contexts, {k: table[k].to_numpy().reshape(len(contexts), -1) for k in table}, units


def decoding(run: Run, condition: str) -> pd.Series:
    """Return how well a classifier fitted in training reads the graph from contexts at test."""
    from sklearn.linear_model import LogisticRegression

    contexts, steps, units = _contexts(run, condition)
    found = [
        LogisticRegression().fit(x[~test], graph[~test]).score(x[test], graph[test])
        for x, graph, test in zip(contexts, steps["graph"], steps["phase"] == "test", strict=True)
    ]
    return pd.Series(found, units)


def separation(run: Run, condition: str) -> pd.Series:
    """Return the mean cosine of contexts within a graph minus that across graphs.

    It covers the second half of training, as the paper finds little structure in the first block.
    """
    contexts, steps, units = _contexts(run, condition)
    late = (steps["story"] >= 2 * _BLOCK) & (steps["phase"] == "train")
    first, second = (
        contexts.mean(axis=1, where=(late & (steps["graph"] == graph))[..., None])
        for graph in (0, 1)
    )
    return pd.Series(((first - second) ** 2).sum(axis=1) / 2, units)  # contexts have length 1


def _decoded(condition: str, run: Run) -> Estimate:
    return proportion(decoding(run, condition))


def _new_block(run: Run) -> Estimate:
    rows = answers(run, condition="blocked", phase="train")
    return proportion(rows["score"][(rows["story"] % _BLOCK == 0) & (rows["story"] > 0)])


def _gate_lead(played: Arms) -> Estimate:
    return difference(*(raw(played.run(a), "blocked") for a in ("stories-reference-layout", _RNN)))


def _cell_scores(run: Run) -> pd.DataFrame:
    both = {name: raw(run, name) for name in _SIMULATED}
    return pd.concat(both, names=["condition", "unit"]).rename("score").reset_index()


def _rate_gain(condition: str, grid: Grid) -> Estimate:
    table = grid.collect(_cell_scores)
    ends = table["learning_rate"].max(), table["learning_rate"].min()
    return difference(*(select(table, condition=condition, learning_rate=rate) for rate in ends))


def _draw_reads(played: Arms) -> matplotlib.figure.Figure:
    runs = labelled(played, _OWN_LAYOUT | {_RNN: "reference, simple RNN"})
    figure, panels = plot.panels(2, size=(3.8, 3.2), sharey=True)
    titles = {"first": "The answer (first read)", "last": "Diagnostic: after learning the target"}
    for axes, (read, title) in zip(panels, titles.items(), strict=True):
        series = {
            label: {name: proportion(raw(run, name, read)) for name in _SIMULATED}
            for label, run in runs.items()
        }
        plot.bars(axes, _SIMULATED, {plot.PUBLISHED: PEOPLE.estimates(), **series})
        label_bars(axes)
        axes.set(title=title, ylim=(0.4, 1.05))
        plot.chance_line(axes)
    panels[0].set_ylabel("Mass on the true state at test")
    plot.legend(figure)
    return figure


def _draw_similarity(played: Arms) -> matplotlib.figure.Figure:
    runs = labelled(played, _OWN_LAYOUT)
    figure, panels = plot.panels(2, len(runs), (3.7, 3.1))
    pairs = [(label, run, name) for label, run in runs.items() for name in _SIMULATED]
    for axes, (label, run, condition) in zip(panels, pairs, strict=True):
        contexts = represented(run, condition, "context")[0][0]
        image = axes.imshow(contexts @ contexts.T, "RdBu_r", vmin=-1, vmax=1)
        plot.boundary_lines(axes, STORY * np.array(boundaries(run, condition)), over=True)
        axes.set(title=f"{label}: {condition}", xlabel="Step", ylabel="Step")
    figure.colorbar(image, ax=panels, label="Cosine", shrink=0.6)
    return figure


def _draw_rates(played: Arms) -> matplotlib.figure.Figure:
    grids = {preset: played.grid(arm) for arm, preset in _SWEEPS.items() if arm in played}
    if not grids:
        raise Missing("Neither sweep was played.")
    figure, panels = plot.panels(len(grids), size=(3.6, 3.0), sharey=True)
    for axes, (preset, grid) in zip(panels, grids.items(), strict=True):
        table = grid.collect(_cell_scores).set_index("unit")
        for name in _SIMULATED:
            plot.curve(
                axes, table[table["condition"] == name], "learning_rate", label=name, marker="o"
            )
        rates = np.unique(table["learning_rate"])
        axes.set(title=preset, xscale="log", xlabel="Learning rate", ylim=(0.45, 1.02))
        axes.set_xticks(rates, map("{:g}".format, rates))
        axes.minorticks_off()
        plot.chance_line(axes)
    panels[0].set_ylabel("Mass on the true state at test")
    plot.legend(figure)
    return figure


_SCORE = "test probability of retrieving the true next state"
_RAW = "Retrieval is scored before any learning on that step."
_LSTM = "The paper gives no settings for its LSTM; these are ours."
FINDINGS = [
    *on_runs(
        _OWN_LAYOUT,
        claim(
            "beukers-raw-blocking-helps",
            "On the authors' version of the task, blocked training beats interleaved training "
            f"(difference in the {_SCORE}).",
            "Figure 8",
            lambda run: difference(*(raw(run, name) for name in _SIMULATED)),
            above(SMALLEST_LEAD),
            "ego-reads",
            note=_RAW,
        ),
        claim(
            "beukers-raw-near-ceiling",
            f"After blocked training the model is near ceiling, as people are ({_SCORE}).",
            "Figure 8",
            lambda run: proportion(raw(run, "blocked")),
            above(0.82),  # people's 0.89, less the margin
            "ego-reads",
        ),
        claim(
            "beukers-raw-near-chance",
            f"After interleaved training the model is near chance, as people are ({_SCORE}).",
            "Figure 8",
            lambda run: proportion(raw(run, "interleaved")),
            below(0.68),  # people's 0.61, plus the margin
            "ego-reads",
        ),
        *(
            claim(
                f"beukers-decoding-{condition}",
                f"After {condition} training, the schema that generated a story is decoded from "
                "the model's context as well as in the paper (classifier's test accuracy).",
                "Study 2",
                partial(_decoded, condition),
                within(MARGIN, of=published[0]),
                "ego-similarity",
                published,
            )
            for condition, published in zip(
                _SIMULATED, [(0.885, 0.005), (0.595, 0.0065)], strict=True
            )
        ),
        claim(
            "beukers-blocks-part-contexts",
            "Blocked training separates the two schemas' context vectors more than interleaved "
            "training does (difference in within-schema minus between-schema cosine similarity).",
            "Figures 9 and S5",
            lambda run: difference(*(separation(run, name) for name in _SIMULATED)),
            above(0.1),
            "ego-similarity",
            note="Measured in stories 81 to 160.",
        ),
    ),
    replace(
        claim(
            "beukers-gate-helps",
            "After blocked training, a gated recurrent context layer beats a simple RNN "
            f"(difference in the {_SCORE}).",
            "Figure S3",
            _gate_lead,
            above(SMALLEST_LEAD),
            "ego-reads",
            note="The simple RNN's weights are our choice.",
        ),
        arm=_RNN,
    ),
    *on_runs(
        ["stories-lstm"],
        claim(
            "beukers-lstm-is-opposite",
            "Unlike people, an LSTM does better after interleaved than after blocked training "
            "(difference in test accuracy).",
            "Figure 8",
            FinalAccuracy("interleaved", minus="blocked"),
            above(SMALLEST_LEAD),
            "beukers-accuracy",
            note=_LSTM,
        ),
        claim(
            "beukers-lstm-forgets",
            "An LSTM's accuracy is below chance on the first story after a change of training "
            "block.",
            "Figure 8",
            _new_block,
            below(0.5),
            "beukers-learning",
            (0.0, None),
            _LSTM,
        ),
    ),
    *on_grids(
        _SWEEPS,
        claim(
            "beukers-lead-at-every-rate",
            "Blocked training beats interleaved training at each of five learning rates (smallest "
            f"difference in the {_SCORE}).",
            "the sensitivity analysis of Study 2",
            lambda grid: weakest_lead(grid.collect(_cell_scores)),
            above(SMALLEST_LEAD),
            "ego-story-rates",
        ),
        *(
            claim(
                f"beukers-rate-helps-{condition}",
                f"A higher learning rate improves {condition} training ({_SCORE}, at the highest "
                "rate minus the lowest).",
                "the sensitivity analysis of Study 2",
                partial(_rate_gain, condition),
                above(SMALLEST_LEAD),
                "ego-story-rates",
                note="Four times the preset's rate against a quarter of it.",
            )
            for condition in _SIMULATED
        ),
    ),
]

FIGURES = [
    Figure(
        "ego-reads",
        "The paper's score, which is the share of the memory read that falls on the true next "
        "state, with each preset on its version of the task (the paper's Figures 8 and S3). "
        "Verdicts use the left panel. The right one is the score of the authors' tutorial code, "
        "which reads memory after nine gradient steps towards the true state; `paper` takes no "
        "such steps. We do not know which the published figure used. People's bars are their test "
        "accuracy.",
        _draw_reads,
    ),
    Figure(
        "ego-similarity",
        "The cosine between all stored contexts of the first participant (the paper's Figures 9 "
        "and S5). Lines mark the blocks, and the start of the test at step 800.",
        _draw_similarity,
    ),
    Figure(
        "ego-story-rates",
        "The paper's score (the share of the memory read that falls on the true next state) by "
        "learning rate, with one standard error.",
        _draw_rates,
    ),
]
