"""The figures of card sorting. Each takes runs by label, and leaves out those without the data."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mnemogym.envs.wcst import KINDS, RULED
from mnemogym.runs.run import Run
from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate, Missing, mean
from mnemogym.studies.measures import Runs, available
from mnemogym.studies.wcst.measures import blocks, context_similarity, followed, last, read

_BEFORE, _AFTER = 15, 40  # trials shown around a change of rule


def learning(runs: Runs) -> Figure:
    figure, panels = plot.panels(2, size=(3.8, 3.3))
    for axes, phase, y in zip(panels, ("validation", "train"), ("score", "criterion"), strict=True):
        for label, colour in plot.colours(runs).items():
            with suppress(Missing):
                rows = blocks(runs[label], phase)
                rows = rows.assign(x=rows["sequence"] + 1)
                plot.curve(axes, rows, "x", y, label=label, color=colour, marker=".")
        axes.set_xlabel("Sequence")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if not panels[1].lines:
        raise Missing("The trials have no blocks of training.")
    panels[0].set(ylabel="Validation accuracy", ylim=(0.45, 1.02))
    panels[1].set(ylabel="Trials to criterion", ylim=(0, None))
    plot.chance_line(panels[0])
    plot.legend(figure)
    return figure


def factors(runs: Runs) -> Figure:
    def by_factor(run: Run) -> dict[str, Estimate]:
        rows = last(blocks(run, "validation"))
        return _means({f: rows["score"][rows[f"rule_{f}"] >= 0] for f in RULED})

    figure, (axes,) = plot.panels(size=(6.4, 3.3))
    plot.bars(axes, RULED, available(by_factor, runs))
    axes.set(ylabel="Validation accuracy", ylim=(0, 1.05))
    plot.chance_line(axes)
    plot.legend(figure)
    return figure


def inner_loop(runs: Runs) -> Figure:
    traces = available(_around_last_change, runs)
    figure, panels = plot.panels(1, len(traces), (7.2, 2.3))
    for axes, (label, trials) in zip(panels, traces.items(), strict=True):
        steps = trials["inner_steps"].to_numpy()
        start = np.cumsum(steps + 1) - steps - 1
        losses = trials[["loss", "loss_after_inner_loop"]].to_numpy().T
        axes.plot([start, start + steps], losses, color=plot.COLOURS[0], linewidth=1.2)
        for looped, name, colour in (
            (False, "no inner loop", "#999999"),
            (True, "inner loop", plot.COLOURS[0]),
        ):
            chosen = (steps > 0) == looped
            axes.plot(start[chosen], losses[0, chosen], ".", color=colour, label=name)
        change = start[trials["block"].to_numpy().argmax()] - 0.5
        axes.axvline(change, color=plot.COLOURS[1], linewidth=1, label="the rule changes")
        plot.chance_line(axes, np.log(2))
        axes.set(title=label, xlabel="Updates, inner and slow", ylabel="Cross-entropy")
    plot.legend(figure)
    return figure


def context_only(runs: Runs) -> Figure:
    tests = available(lambda run: [followed(run, kind) for kind in KINDS], runs)
    figure, panels = plot.panels(3, size=(2.7, 3.1), sharey=True)
    for label, colour in plot.colours(tests).items():
        for axes, rows in zip(panels, tests[label], strict=True):
            plot.curve(
                axes, rows.assign(x=rows["block"] + 1), "x", label=label, color=colour, marker="."
            )
    for axes, kind in zip(panels, KINDS, strict=True):
        axes.set(title=kind, xlabel="Blocks of training", ylim=(0.45, 1.02))
        plot.chance_line(axes)
    panels[0].set_ylabel("Context-only accuracy")
    plot.legend(figure)
    return figure


def contexts(runs: Runs) -> Figure:
    similarity = available(lambda run: _means(dict(context_similarity(run).items())), runs)
    figure, (simple, compound) = plot.panels(2, sharey=True)
    plot.bars(simple, ("same factor", "same hue", "neither"), similarity)
    plot.bars(compound, ("its parts", "other rules"), similarity)
    simple.set(title="Unseen against seen hue rules", ylabel="Correlation of contexts")
    compound.set(title="Conjunctions against seen rules")
    plot.legend(figure)
    return figure


def _around_last_change(run: Run) -> pd.DataFrame:
    columns = ["participant", "phase", "block", "inner_steps", "loss", "loss_after_inner_loop"]
    trials = read(run.trial_files()[0], columns)
    trials = trials[
        (trials["participant"] == trials["participant"].iloc[0]) & (trials["phase"] == "train")
    ]
    change = int(trials["block"].to_numpy().argmax())
    return trials.iloc[max(change - _BEFORE, 0) : change + _AFTER]


def _means(samples: Mapping[str, pd.Series]) -> dict[str, Estimate]:
    return {name: mean(sample) for name, sample in samples.items() if sample.notna().any()}
