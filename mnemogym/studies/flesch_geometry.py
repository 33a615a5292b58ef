"""How a hidden layer lays out the 50 trees-in-gardens: RSA and MDS (the EGO paper's Study 3)."""

from functools import partial

import matplotlib.figure
import numpy as np
import pandas as pd
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import pdist, squareform

from mnemogym.envs.flesch import LEVELS
from mnemogym.interface import Array
from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate, difference, mean
from mnemogym.studies.finding import Finding, above
from mnemogym.studies.measures import Runs, available, tabulate
from mnemogym.studies.study import Figure
from mnemogym.studies.trials import Trials, remembered, responses

EGO_CITATION = "Giallanza, Campbell & Cohen (2024)"
_CONDITIONS = ("blocked", "interleaved")
_PAPER = {"specific": (0.58, 0.39), "general": (0.51, 0.60)}

# The catalogue's order: context, then leafiness, then branchiness.
_DESIGN = np.indices((2, LEVELS, LEVELS)).reshape(3, -1).T


def _templates() -> dict[str, Array]:
    """Return the similarity of each pair: by the relevant feature alone, or by all three."""
    context, leaves, branches = _DESIGN.T
    ones, leafy = np.tri(LEVELS), (context == 0)[:, None]
    relevant = np.hstack([ones[leaves] * leafy, ones[branches] * ~leafy])
    return {"specific": 1 - pdist(relevant, "cosine"), "general": -pdist(_DESIGN)}


def rsa(run: Trials, condition: str, template: str) -> pd.Series:
    """Return each participant's correlation of cosine similarities with a template."""
    return _correlations(run, condition)[template]


@remembered
def _correlations(run: Trials, condition: str) -> pd.DataFrame:
    templates = _templates()

    def correlate(hidden: Array) -> Array:
        ideal = list(templates.values())
        with np.errstate(invalid="ignore", divide="ignore"):  # a layer that is silent or constant
            return np.array([np.corrcoef(1 - pdist(own, "cosine"), ideal)[0, 1:] for own in hidden])

    return pd.DataFrame(*responses(run, condition, len(_DESIGN), correlate), list(templates))


def squared_distances(hidden: Array) -> Array:
    return np.array([pdist(own, "sqeuclidean") for own in hidden], np.float32)


def layout(distances: Array) -> Array:
    """Return classical MDS, in three dimensions, of a cohort's mean `squared_distances`.

    It is rotated to lie as near as it can to (context, leafiness, branchiness).
    """
    squared = squareform(distances.mean(axis=0, dtype=float))
    centring = np.eye(len(squared)) - 1 / len(squared)
    values, vectors = np.linalg.eigh(-centring @ squared @ centring / 2)
    points = vectors[:, -3:] * np.sqrt(values[-3:].clip(0))
    return points @ orthogonal_procrustes(points, centring @ _DESIGN)[0]


def _lead(template: str, more: str, less: str, run: Trials) -> Estimate:
    return difference(rsa(run, more, template), rsa(run, less, template))


def _mean_rsa(template: str, run: Trials, condition: str) -> Estimate:
    return mean(rsa(run, condition, template))


def draw_rsa(runs: Runs) -> matplotlib.figure.Figure:
    figure, panels = plot.panels(2, size=(3.8, 3.3 + 0.08 * len(runs)), sharey=True)
    for axes, (template, published) in zip(panels, _PAPER.items(), strict=True):
        series = tabulate(partial(_mean_rsa, template), runs, _CONDITIONS)
        plot.bars(axes, _CONDITIONS, series)
        edges = np.arange(len(published))
        axes.hlines(published, edges - 0.42, edges + 0.42, "black", "--", label="the paper's model")
        axes.set_title(f"Task-{template} template")
    panels[0].set_ylabel("Correlation with the template")
    plot.legend(figure)
    return figure


def draw_mds(runs: Runs) -> matplotlib.figure.Figure:
    def both(run: Trials) -> list[Array]:
        return [layout(responses(run, c, len(_DESIGN), squared_distances)[0]) for c in _CONDITIONS]

    layouts = available(both, runs)
    width = max(5 / len(layouts), 2.0)
    figure, panels = plot.panels(len(layouts), 2, (width, 2.3))
    for column, (label, by_condition) in enumerate(layouts.items()):
        panels[column].set_title(plot.wrapped(label), size=9)
        for axes, points in zip(panels[column :: len(layouts)], by_condition, strict=True):
            gardens = points.reshape(2, LEVELS, LEVELS, 3)
            features = ("leafiness", "branchiness")
            for grid, feature, colour in zip(gardens, features, plot.COLOURS, strict=False):
                x, y = grid[..., 1], grid[..., 2]
                axes.plot(np.hstack([x, x.T]), np.hstack([y, y.T]), color=colour, linewidth=0.7)
                axes.scatter(x, y, 7, colour, label=f"where {feature} matters")
            axes.set(xticks=[], yticks=[], aspect="equal", adjustable="datalim")
    for axes, condition in zip(panels[:: len(layouts)], _CONDITIONS, strict=True):
        axes.set_ylabel(f"{condition}\nbranchiness →")
    for axes in panels[len(layouts) :]:
        axes.set_xlabel("leafiness →")
    plot.legend(figure)
    return figure


_NOTE = "The paper measured it under protocol=sim; elsewhere it is our extension."
FINDINGS = [
    Finding(
        "flesch-blocked-is-specific",
        "The hidden layer codes the task-relevant feature alone more after blocked than after "
        "interleaved training (difference in RSA correlation with a task-specific template).",
        "model",
        f"{EGO_CITATION}, Figure 14",
        partial(_lead, "specific", "blocked", "interleaved"),
        above(0.04),  # a fifth of the published lead, here and below
        published=0.19,
        figure="flesch-rsa",
        note=_NOTE,
    ),
    Finding(
        "flesch-interleaved-is-general",
        "The hidden layer codes both features in both tasks more after interleaved than after "
        "blocked training (difference in RSA correlation with a task-general template).",
        "model",
        f"{EGO_CITATION}, Figure 14",
        partial(_lead, "general", "interleaved", "blocked"),
        above(0.02),
        published=0.09,
        figure="flesch-rsa",
        note=_NOTE,
    ),
]
RSA_CAPTION = (
    "Representational similarity analysis (RSA) of the hidden layer, with 95% intervals (the EGO "
    "paper's Figure 14)."
)
MDS_CAPTION = (
    "Multidimensional scaling (MDS) of the hidden layer's responses to the 50 inputs, from "
    "distances averaged over participants, viewed along the axis that separates the gardens (the "
    "EGO paper's Figure 13 shows single runs). A task-specific layer flattens each garden's grid "
    "along its irrelevant feature."
)
FIGURES = [Figure("flesch-rsa", RSA_CAPTION, draw_rsa), Figure("flesch-mds", MDS_CAPTION, draw_mds)]
