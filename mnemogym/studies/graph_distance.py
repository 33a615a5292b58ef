"""Can distances be judged in a graph that was seen one edge at a time? (Rmus et al. 2022)"""

from collections.abc import Mapping
from contextlib import suppress

import matplotlib.figure

from mnemogym.runs.run import Run
from mnemogym.studies import plot
from mnemogym.studies.accuracy import FinalAccuracy, draw_accuracy
from mnemogym.studies.estimate import Missing
from mnemogym.studies.finding import Finding, above
from mnemogym.studies.measures import answers
from mnemogym.studies.study import Figure, Study

_CITATIONS = {
    "blocked": "Noh et al. (2025), PsyArXiv, doi 10.31234/osf.io/3mhj6",
    "interleaved": "Rmus et al. (2022), Cognition 225, 105103",
}


def _judges(condition: str) -> Finding:
    return Finding(
        f"graph-{condition}-judges-distance",
        f"After {condition} study of single edges, relative distance is judged above chance.",
        "people",
        _CITATIONS[condition],
        FinalAccuracy(condition),
        above(0.55),
        pattern=False,
        figure="graph-accuracy",
        note="We have no published numbers for this task, only the direction.",
    )


def _difficulty(runs: Mapping[str, Run]) -> matplotlib.figure.Figure:
    figure, panels = plot.panels(len(_CITATIONS), sharey=True)
    for axes, condition in zip(panels, _CITATIONS, strict=True):
        for colour, (label, run) in zip(plot.COLOURS * len(runs), runs.items(), strict=False):
            with suppress(Missing):
                rows = answers(run, ["difference"], condition=condition)
                plot.curve(axes, rows, "difference", label=label, color=colour, marker="o")
        axes.set(title=condition, xlabel="Difference in distance (edges)")
        axes.locator_params("x", integer=True)
    if not any(axes.lines for axes in panels):
        raise Missing("No run has judgments with a known difference in distance.")
    for axes in panels:
        plot.chance_line(axes)
    panels[0].set_ylabel("Accuracy")
    plot.legend(figure, 2)
    return figure


STUDY = Study(
    "Sparsity-GraphDistance-v0",
    [_judges(condition) for condition in _CITATIONS],
    [
        Figure("graph-accuracy", "Accuracy by schedule, with 95% intervals.", draw_accuracy),
        Figure(
            "graph-difficulty",
            "Accuracy by how much the two options differ in distance, with one standard error.",
            _difficulty,
        ),
    ],
)
