"""Can an agent infer a rule with its weights frozen? (Sommers et al., Figures 2 and 3)"""

from collections.abc import Callable
from typing import Any

import pandas as pd

from mnemogym.runs.run import Run
from mnemogym.studies.estimate import mean
from mnemogym.studies.finding import Finding, Rule, above, within
from mnemogym.studies.study import Figure, Study
from mnemogym.studies.wcst import figures
from mnemogym.studies.wcst.measures import (
    context_only,
    context_only_gain,
    context_similarity,
    validation,
)

PAPER = 'Sommers, Thorat, Anthes & Kietzmann, "Sparks of cognitive flexibility"'

# The paper's text gives no accuracies, so these sizes are ours.
SMALLEST_LEAD = 0.01  # one scene of a probe's hundred
_ABOVE_CHANCE = 0.55
_SMALL_CORRELATION = 0.1


def _finding(
    name: str, claim: str, panel: str, sample: Callable[[Run], pd.Series], rule: Rule, **rest: Any
) -> Finding:
    figure = {"2B": "learning", "3A": "context-only", "3B": "context-only"}.get(panel, "contexts")
    return Finding(
        f"wcst-{name}",
        claim,
        "model",
        f"{PAPER}, Figure {panel}",
        lambda run: mean(sample(run)),
        rule,
        figure=f"wcst-{figure}",
        **rest,
    )


def _closer(run: Run, related: str, unrelated: str) -> pd.Series:
    similarity = context_similarity(run)
    return similarity[related] - similarity[unrelated]


def _inferred(kind: str, rules: str) -> list[Finding]:
    return [
        _finding(
            f"{kind}-inferred",
            f"With its weights frozen, the agent infers {rules} above chance.",
            "3B",
            lambda run: context_only(run, kind),
            above(_ABOVE_CHANCE),
            pattern=False,
        ),
        _finding(
            f"{kind}-trail-seen",
            f"It infers {rules} less well than seen rules.",
            "3B",
            lambda run: context_only(run, "seen") - context_only(run, kind),
            above(SMALLEST_LEAD),
        ),
    ]


def _unstructured(shared: str) -> Finding:
    return _finding(
        f"contexts-ignore-{shared}",
        f"An unseen rule's context is no nearer to seen rules of the same {shared} than to others.",
        "3C",
        lambda run: _closer(run, f"same {shared}", "neither"),
        within(_SMALL_CORRELATION),
        note="A difference of correlations. The paper reports F(2, 18) = 1.09, p = 0.36.",
    )


STUDY = Study(
    "WiNN-WCST-v0",
    [
        _finding(
            "rules-generalise",
            "In the last sequence, accuracy on new scenes at the end of a block is high.",
            "2B",
            validation,
            above(0.9),
            pattern=False,
        ),
        _finding(
            "seen-inferred",
            "With its weights frozen, the agent infers seen rules almost perfectly.",
            "3A",
            lambda run: context_only(run, "seen"),
            above(0.95),
            pattern=False,
        ),
        _finding(
            "seen-improve",
            "Context-only accuracy on seen rules rises from the first sequence to the last.",
            "3A",
            lambda run: context_only_gain(run, "seen"),
            above(SMALLEST_LEAD),
        ),
        *_inferred("unseen", "unseen rules"),
        _finding(
            "unseen-stable",
            "Context-only accuracy on unseen rules changes little after the first sequence.",
            "3B",
            lambda run: context_only_gain(run, "unseen"),
            within(0.1),
            note="The paper describes a slight fall after the first few sequences.",
        ),
        *_inferred("compositional", "conjunctions"),
        _finding(
            "compositional-improve",
            "Context-only accuracy on conjunctions rises from the first sequence to the last.",
            "3B",
            lambda run: context_only_gain(run, "compositional"),
            above(SMALLEST_LEAD),
        ),
        _unstructured("factor"),
        _unstructured("hue"),
        _finding(
            "contexts-compose",
            "A conjunction's context is nearer to those of its parts than to other seen rules'.",
            "3D",
            lambda run: _closer(run, "its parts", "other rules"),
            above(_SMALL_CORRELATION),
            note="A difference of correlations. The paper reports t(9) = 13.31.",
        ),
    ],
    [
        Figure(
            "wcst-learning",
            "Accuracy on new scenes at the end of a block, and trials until ten right answers in a "
            "row, by sequence, with one standard error. After Figures 2B and 2C.",
            figures.learning,
        ),
        Figure(
            "wcst-factors",
            "Validation accuracy in the last sequence by the rule's factor, with 95% intervals.",
            figures.factors,
        ),
        Figure(
            "wcst-inner-loop",
            "The first participant at the last change of rule in training. Each error (a dot) "
            "starts an inner loop, whose line joins the loss before and after it. After Figure 2A.",
            figures.inner_loop,
        ),
        Figure(
            "wcst-context-only",
            "Accuracy on new scenes after a block under a rule with slow learning off, with one "
            "standard error. After Figures 3A and 3B.",
            figures.context_only,
        ),
        Figure(
            "wcst-contexts",
            "Correlations between the contexts that those tests end in, after training, with 95% "
            "intervals. After Figures 3C and 3D.",
            figures.contexts,
        ),
    ],
)
