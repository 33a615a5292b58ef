"""The figures of a fit."""

import matplotlib.figure
import numpy as np

from mnemogym.fitting.results import CHANCE, Fit
from mnemogym.studies import plot
from mnemogym.studies.estimate import Missing
from mnemogym.studies.study import Figure


def _held_out(fit: Fit) -> matplotlib.figure.Figure:
    standings = {model: each for model, each in fit.standings().items() if model != CHANCE}
    figure, (axes,) = plot.panels(size=(7.2, 0.9 + 0.65 * len(standings)))
    scores = fit.scores["held_out"].unstack("model")
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(scores))
    for row, (model, standing) in enumerate(standings.items()):
        gains, middle = scores[model] - scores[CHANCE], standing.above_chance
        axes.scatter(gains, row + jitter, s=10, c=_colour(fit, model), alpha=0.55, linewidths=0)
        axes.plot(middle.interval or [], [row, row] if middle.interval else [], color="black")
        axes.plot(middle.value, row, "|", color="black", markersize=16, markeredgewidth=2)
    axes.axvline(0, color="#888888", linewidth=0.8, linestyle=":")
    axes.set_yticks(range(len(standings)), standings, parse_math=False)
    axes.set(xlabel="Held-out log-likelihood minus chance's", ylim=(len(standings) - 0.5, -0.5))
    return figure


def _recovery(fit: Fit) -> matplotlib.figure.Figure:
    models = [model for model in fit.models if fit.bounds(model)]
    if not (fit.recovered and models):
        raise Missing("Recovery was not run.")
    columns = max(len(fit.bounds(model)) for model in models)
    figure, panels = plot.panels(columns, len(models), (1.9, 1.9))
    for row, model in enumerate(models):
        own, free = panels[row * columns : (row + 1) * columns], fit.bounds(model)
        for axes, (name, bounds) in zip(own, free.items(), strict=False):
            pairs, _ = fit.recovery(model, name)
            axes.scatter(pairs[:, 0], pairs[:, 1], s=14, c=_colour(fit, model))
            ends = [pairs.min(initial=bounds.high), pairs.max(initial=bounds.low)]
            axes.plot(ends, ends, color="#888888", linewidth=0.8, linestyle=":")
            scale = "log" if bounds.log else "linear"
            axes.set(title=name, xscale=scale, yscale=scale)
            axes.tick_params(labelsize=7)
            axes.tick_params(which="minor", labelbottom=False, labelleft=False)
        own[0].set_ylabel(model, parse_math=False)
        for axes in own[len(free) :]:
            axes.remove()
    figure.supxlabel("True value", size=9)
    return figure


def _colour(fit: Fit, model: str) -> str:
    return plot.COLOURS[list(fit.models).index(model)]


FIGURES = (
    Figure(
        "fit-held-out",
        "How much better than chance each model predicts held-out choices, in nats: a dot for "
        "each participant, and the mean with its 95% interval.",
        _held_out,
    ),
    Figure(
        "fit-recovery",
        "Parameter recovery: fitted against true values, with a dot for each simulated data set. "
        "On the dotted line they are equal.",
        _recovery,
    ),
)
