"""Giallanza, Campbell & Cohen (2024): one framework on revaluation, stories and trees."""

from mnemogym.papers.ego import revaluation, stories, trees
from mnemogym.runs.job import Job
from mnemogym.runs.sweep import Sweep
from mnemogym.studies.study import Paper


def _arms(full: bool) -> dict[str, Job | Sweep]:
    return revaluation.arms(full) | stories.arms(full) | trees.arms(full)


PAPER = Paper(
    "EGO: episodic generalization and optimization",
    "Giallanza, Campbell & Cohen (2024). Toward the emergence of intelligent control: episodic "
    "generalization and optimization.",
    _arms,
    [*revaluation.JUDGED, *stories.JUDGED, *trees.JUDGED],
    [*revaluation.FINDINGS, *stories.FINDINGS, *trees.FINDINGS],
    [*revaluation.FIGURES, *stories.FIGURES, *trees.FIGURES],
    minutes=(3, 5),
    notes=[
        "The preset `reference` follows the authors' code, and `paper` follows the printed text, "
        "with its gaps filled by us. A finding that fails under `paper` has therefore failed only "
        "in our reconstruction. `bounded` and `gated-replay` are our own variants. Post hoc: they "
        "were chosen to reproduce people's means.",
        "Verdicts against people use the experiments that people took. The paper's own results "
        "are measured on the simplified tasks that it simulated. Every score is of an answer "
        "given before the feedback, and none is smoothed.",
    ],
)
