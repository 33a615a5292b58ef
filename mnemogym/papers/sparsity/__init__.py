"""Capacity, sparsity and training schedule (Noh, Zhou et al. 2026), end to end."""

from mnemogym.papers.sparsity.figures import FIGURES
from mnemogym.papers.sparsity.findings import CITATION, FINDINGS
from mnemogym.papers.sparsity.readouts import arms
from mnemogym.studies.study import Paper

PAPER = Paper(
    "Sparsity and memory constraints interact with training sequence",
    CITATION,
    arms,
    judged=("triads-similarity", "triads-retrieval", "graph-similarity"),
    findings=FINDINGS,
    figures=FIGURES,
    minutes=(5, 32),
    notes=[
        "The paper prints no scale for its penalty. Read literally (`paper`), it collapses nearly "
        "every network. `reference` has a scale that we fitted to the activations and ties in the "
        "authors' archived results, and to no finding.",
        "The authors gave all networks one list of pair directions, in which blocked and "
        "interleaved triads differ. The paper's triad findings use that list, with the trials "
        "reshuffled and the items redrawn. The findings on final A-C similarity are repeated with "
        "random directions, drawn once per pair or on every trial.",
        "Graph integration over right answers is positive by selection, so it is also given over "
        "all judgments. Intervals are over networks, not over rows.",
    ],
    provisional="The default run trains a sixth of the paper's networks. `full=` trains all.",
)
