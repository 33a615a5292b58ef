"""Can distances be judged in a graph that was seen one edge at a time? (Rmus et al. 2022)"""

import matplotlib.figure

from mnemogym.studies import plot
from mnemogym.studies.accuracy import FinalAccuracy, draw_accuracy
from mnemogym.studies.finding import Finding, above
from mnemogym.studies.measures import ABOVE_CHANCE, Runs, other_training, tabulate, totals
from mnemogym.studies.study import Figure, Study

_CITATIONS = {
    "blocked": "Noh et al. (2025), PsyArXiv, doi 10.31234/osf.io/3mhj6",
    "interleaved": "Rmus et al. (2022), Cognition 225, 105103",
}


def _judges(condition: str) -> Finding:
    return Finding(
        f"graph-{condition}-judges-distance",
        f"After {condition} study of a graph's edges, accuracy in judging which of two nodes is "
        "nearer to a third is above chance.",
        "people",
        _CITATIONS[condition],
        FinalAccuracy(condition),
        above(ABOVE_CHANCE),
        pattern=False,
        options={"graph": None, "repetitions": 44, "judgments": 17}
        | ({"mini_blocks": 4} if condition == "blocked" else {}),
        design=other_training,
        figure="graph-accuracy",
        note="We have no published numbers for this task, only the direction.",
    )


def _difficulty(runs: Runs) -> matplotlib.figure.Figure:
    series = tabulate(lambda run, c: totals(run, c, "difference").eval("score = sum / count"), runs)
    return plot.curve_chart(series, "difference", "Difference in distance (edges)", marker="o")


STUDY = Study(
    "Sparsity-GraphDistance-v0",
    [_judges(condition) for condition in _CITATIONS],
    [
        Figure(
            "graph-accuracy",
            "Accuracy by schedule, with 95% intervals; a dot is a participant.",
            draw_accuracy,
        ),
        Figure(
            "graph-difficulty",
            "Accuracy by how much the two options differ in distance, with one standard error.",
            _difficulty,
        ),
    ],
)
