"""Capacity, sparsity and training schedule (Noh, Zhou et al. 2026), end to end."""

import re

from mnemogym.studies.papers.sparsity import graph_findings, triad_findings
from mnemogym.studies.papers.sparsity.arms import arms
from mnemogym.studies.papers.sparsity.claims import CITATION
from mnemogym.studies.papers.sparsity.figures import FIGURES
from mnemogym.studies.study import Paper

PAPER = Paper(
    "Sparsity and memory constraints interact with training sequence",
    CITATION,
    arms,
    judged=("triads-similarity", "triads-retrieval", "graph-similarity"),
    findings=sorted(
        [*triad_findings.FINDINGS, *graph_findings.FINDINGS],
        key=lambda finding: int(re.findall(r"\d+", finding.id)[0]),
    ),
    figures=FIGURES,
    minutes=(5, 26),
    notes=(),
    provisional="The default run trains a sixth of the paper's networks. Add --full for all.",
)
