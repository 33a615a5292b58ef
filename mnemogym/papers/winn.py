"""Sommers et al.: WiNN against its controls, and against itself with parts removed."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import matplotlib.figure
import pandas as pd

from mnemogym.envs.wcst import KINDS
from mnemogym.papers.reproduce import Arms
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.studies import plot, wcst
from mnemogym.studies.estimate import Estimate, Missing, mean, proportion
from mnemogym.studies.finding import Finding, Rule, ability, above, below, within
from mnemogym.studies.study import Figure, Paper
from mnemogym.studies.wcst import PAPER as CITATION
from mnemogym.studies.wcst import SHORTENED, SMALLEST_LEAD, context_only, criterion, validation

_EXPERIMENTS = 10
_GENERIC = {"backbone": "generic"}
_ABLATED = ("unfrozen", "fixed-readout", "fixed-attention", "fixed-both")
# Arm: agent, preset, when context-only tests are made, and experiments in the quick protocol.
_ARMS = {
    "winn": ("winn", "reference", "sequence", 10),
    "cnn-s": ("cnn", "slow", "none", 10),
    "cnn-f": ("cnn", "fast", "none", 10),
    "cnn-fh": ("cnn", "fast-high", "none", 3),
    "cnn-fl": ("cnn", "fast-low", "none", 3),
    "cnn-f-101": ("cnn", "paper-fast", "none", 3),
    "generic-winn": ("winn", "paper", "none", 5),
    "generic-cnn-s": ("cnn", "slow", "none", 5),
    "generic-cnn-f": ("cnn", "fast", "none", 5),
    "unfrozen": ("winn", "unfrozen", "last", 5),
    "random": ("winn", "random", "none", 5),
    "random-unfrozen": ("winn", "random-unfrozen", "none", 5),
    "fixed-readout": ("winn", "fixed-readout", "last", 5),
    "fixed-attention": ("winn", "fixed-attention", "last", 5),
    "fixed-both": ("winn", "fixed-both", "last", 5),
    "cnn-fh-101": ("cnn", "paper-fast-high", "none", 0),
    "cnn-fl-101": ("cnn", "paper-fast-low", "none", 0),
    "layer-norm-winn": ("winn", "layer-norm", "none", 0),
    "layer-norm-cnn-s": ("cnn", "slow-layer-norm", "none", 0),
    "layer-norm-cnn-f": ("cnn", "fast-layer-norm", "none", 0),
    # The same participants again, with tests after every block: six times the cost.
    "winn-by-block": ("winn", "reference", "block", 0),
    **{f"{name}-by-block": ("winn", name, "block", 0) for name in _ABLATED},
}

_FEWEST_TRIALS = 5  # half the criterion's streak
_NEAR_CHANCE = 0.6  # accuracy
_SAME_SPEED = 10  # trials
_ABLATION = 0.05  # the loss of accuracy that parts "impaired" from "not impaired"
_OUR_READING = (
    "This control stops its inner loop once the answer is right, which is our reading. Over long "
    "sessions it can lose its active units and fall to chance, as the paper's CNN-f does not."
)
_POST_HOC = (
    "Post hoc: both networks have layer normalisation, chosen because it keeps CNN-f learning. "
    "CNN-f stops its inner loop once the answer is right, which is our reading."
)


def _arms(full: bool) -> dict[str, Job]:
    jobs = {}
    for arm, (agent, preset, tests, quick) in _ARMS.items():
        if full or quick:
            options: dict[str, Any] = {} if full else dict(SHORTENED)
            if agent == "winn" and (full or tests != "sequence"):  # else the preset's own
                options["context_tests"] = "ends" if tests == "sequence" else tests
            settings = _GENERIC if arm.startswith("generic-cnn") else {}
            size = _EXPERIMENTS if full else quick
            jobs[arm] = Job(
                "WiNN-WCST-v0", agent, size, preset=preset, settings=settings, options=options
            )
    return jobs


def _gap(sample: Callable[[Run], pd.Series], first: str, second: str, arms: Arms) -> Estimate:
    """Experiment i has the same rules and scenes in every arm, so the difference is paired."""
    return mean(sample(arms.run(first)) - sample(arms.run(second)))


def _finding(
    name: str,
    claim: str,
    panel: str,
    measure: Callable[[Arms], Estimate],
    rule: Rule,
    arm: str,
    figure: str,
    rival: str | None = None,
) -> Finding:
    note = _OUR_READING if _ARMS[rival or arm][1].startswith("fast") else ""
    note = _POST_HOC if arm.startswith("layer-norm") else note
    return Finding(
        f"winn-{name}",
        claim,
        "model",
        f"{CITATION}, Figure {panel}",
        measure,
        rule,
        figure=f"winn-{figure}",
        note=note,
        arm=arm,
    )


def _beats(rival: str, name: str, panel: str = "2D", figure: str = "controls") -> list[Finding]:
    winn = f"{rival.partition('cnn')[0]}winn" if "cnn" in rival else "winn"  # the same backbone
    return [
        _finding(
            f"beats-{rival}",
            f"WiNN generalises to new scenes better than {name} (difference in validation "
            "accuracy).",
            panel,
            partial(_gap, validation, winn, rival),
            above(SMALLEST_LEAD),
            winn,
            figure,
            rival,
        ),
        _finding(
            f"faster-than-{rival}",
            f"WiNN finds a rule sooner than {name} (difference in trials until ten correct answers "
            "in a row).",
            panel,
            partial(_gap, criterion, rival, winn),
            above(_FEWEST_TRIALS),
            winn,
            figure,
            rival,
        ),
    ]


def _loses(name: str, claim: str, kind: str, better: str, worse: str, rule: Rule) -> Finding:
    measure = partial(_gap, partial(context_only, kind=kind), better, worse)
    return _finding(
        name, claim, "4" if worse == "unfrozen" else "3A", measure, rule, worse, "ablations"
    )


def _played(arms: Arms, *names: str) -> dict[str, Run]:
    rivals = [name for name in names if name != "winn"]  # alone, it has its study's figures
    if not any(name in arms for name in rivals):
        raise Missing(f"None of the arms {', '.join(rivals)} was played.")
    return {name: arms.run(name) for name in names if name in arms}


def _figure(
    name: str, caption: str, draw: Callable[[Mapping[str, Run]], Any], *names: str
) -> Figure:
    return Figure(f"winn-{name}", caption, lambda arms: draw(_played(arms, *names)))


def _ablations(runs: Mapping[str, Run]) -> matplotlib.figure.Figure:
    figure, (axes,) = plot.panels(size=(6.4, 3.3))
    series = {
        arm: {k: proportion(context_only(run, k)) for k in KINDS} for arm, run in runs.items()
    }
    plot.bars(axes, KINDS, series)
    axes.set(ylabel="Context-only accuracy", ylim=(0, 1.05))
    plot.chance_line(axes)
    plot.legend(figure)
    return figure


def _by_block(runs: Mapping[str, Run]) -> matplotlib.figure.Figure:
    tested = {arm: run for arm, run in runs.items() if run.options["context_tests"] == "block"}
    if not tested:
        raise Missing("No run with tests after every block was played.")
    return wcst.draw_context_only(tested)


# Two networks that have learnt nothing would be alike too.
_LEARNS = ability(
    "WiNN's validation accuracy is above chance.",
    lambda arms: proportion(validation(arms.run("winn"))),
    above(_NEAR_CHANCE),
)
_INFERS = ability(
    "WiNN infers seen rules above chance with its weights frozen.",
    lambda arms: proportion(context_only(arms.run("winn"), "seen")),
    above(_NEAR_CHANCE),
)
_CNN_S = "CNN-s, a CNN with one weight update per image"
_CNN_F = "CNN-f, a CNN with many weight updates per image"
_CNN_FH = "CNN-fh, a CNN with many weight updates per image at a high learning rate"
_CNN_FL = "CNN-fl, a CNN with many weight updates per image at a low learning rate"
_BOTH_GENERIC = "when both backbones were pretrained without the task's scenes"
_BOTH_NORMALISED = "when both have layer normalisation"
_CONTEXT_ONLY = "when only the context adapts (drop in accuracy)"
_CONTROLS = [arm for arm in _ARMS if arm.startswith("cnn")]

PAPER = Paper(
    "WiNN: sparks of cognitive flexibility",
    CITATION,
    _arms,
    judged=["winn"],
    findings=[
        *_beats("cnn-s", _CNN_S),
        *_beats("cnn-f", _CNN_F),
        *_beats("cnn-f-101", "CNN-f, a CNN with all 101 weight updates on every image"),
        *_beats("cnn-fh", _CNN_FH),
        *_beats("cnn-fl", _CNN_FL),
        _finding(
            "cnn-fh-near-chance",
            f"The validation accuracy of {_CNN_FH}, is near chance.",
            "2B",
            lambda arms: proportion(validation(arms.run("cnn-fh"))),
            below(_NEAR_CHANCE),
            "cnn-fh",
            "controls",
        ),
        *_beats("generic-cnn-s", f"{_CNN_S}, {_BOTH_GENERIC}", figure="generic"),
        *_beats("generic-cnn-f", f"{_CNN_F}, {_BOTH_GENERIC}", figure="generic"),
        *_beats("layer-norm-cnn-s", f"{_CNN_S}, {_BOTH_NORMALISED}", figure="layer-norm"),
        *_beats("layer-norm-cnn-f", f"{_CNN_F}, {_BOTH_NORMALISED}", figure="layer-norm"),
        *_beats("random", "WiNN with a random, frozen backbone", "2E", "backbones"),
        *_beats("random-unfrozen", "WiNN with a random, trainable backbone", "2E", "backbones"),
        _finding(
            "unfreezing-validates-better",
            "Unfreezing WiNN's pretrained backbone raises validation accuracy slightly (unfrozen "
            "minus frozen).",
            "2E",
            partial(_gap, validation, "unfrozen", "winn"),
            above(SMALLEST_LEAD / 2),
            "unfrozen",
            "backbones",
        ),
        replace(
            _finding(
                "unfreezing-keeps-speed",
                "Unfreezing WiNN's pretrained backbone does not change how soon a rule is found "
                "(trials until ten correct answers in a row, unfrozen minus frozen).",
                "2E",
                partial(_gap, criterion, "unfrozen", "winn"),
                within(_SAME_SPEED),
                "unfrozen",
                "backbones",
            ),
            requires=[_LEARNS],
        ),
        replace(
            _loses(
                "fixed-readout-is-harmless",
                "Leaving WiNN's readout untrained barely impairs the inference of seen rules "
                f"{_CONTEXT_ONLY}.",
                "seen",
                "winn",
                "fixed-readout",
                within(_ABLATION),
            ),
            requires=[_INFERS],
        ),
        _loses(
            "fixed-attention-hurts",
            "Leaving WiNN's attention weights untrained impairs the inference of seen rules "
            f"{_CONTEXT_ONLY}.",
            "seen",
            "winn",
            "fixed-attention",
            above(_ABLATION),
        ),
        _loses(
            "fixing-both-hurts-more",
            "Leaving both WiNN's attention weights and its readout untrained, and not the "
            f"attention alone, further impairs the inference of seen rules {_CONTEXT_ONLY}.",
            "seen",
            "fixed-attention",
            "fixed-both",
            above(_ABLATION),
        ),
        *(
            _loses(
                f"unfreezing-hurts-{kind}",
                f"Unfreezing WiNN's backbone in training impairs the inference of {kind} rules "
                f"{_CONTEXT_ONLY}.",
                kind,
                "winn",
                "unfrozen",
                above(SMALLEST_LEAD),
            )
            for kind in KINDS
        ),
    ],
    figures=[
        _figure(
            "controls",
            "WiNN and its controls, with one standard error. Controls named 101 take the paper's "
            "101 updates on every image; the other fast learners stop updating once they answer "
            "correctly. After Figures 2B to 2D.",
            wcst.draw_learning,
            "winn",
            *_CONTROLS,
        ),
        _figure(
            "factors",
            "Validation accuracy in the last sequence by the rule's factor, with 95% intervals.",
            wcst.draw_factors,
            "winn",
            *_CONTROLS,
        ),
        _figure(
            "generic",
            "WiNN and its controls on the backbone that was distilled on collages only, with one "
            "standard error.",
            wcst.draw_learning,
            *("generic-winn", "generic-cnn-s", "generic-cnn-f"),
        ),
        _figure(
            "layer-norm",
            "WiNN and its controls with layer normalisation, which is post hoc, with one standard "
            "error. After Figures 2B to 2D.",
            wcst.draw_learning,
            *("layer-norm-winn", "layer-norm-cnn-s", "layer-norm-cnn-f"),
        ),
        _figure(
            "backbones",
            "WiNN on a pretrained or a random backbone, frozen or not. After Figure 2E.",
            wcst.draw_learning,
            *("winn", "unfrozen", "random", "random-unfrozen"),
        ),
        _figure(
            "ablations",
            "Context-only accuracy (the weights are frozen, and only the context adapts) after "
            "training, with 95% intervals. After Figures 3A and 4.",
            _ablations,
            "winn",
            *_ABLATED,
        ),
        _figure(
            "by-block",
            "Context-only accuracy (the weights are frozen, and only the context adapts) after "
            "every block, with one standard error. After Figures 3A, 3B and 4.",
            _by_block,
            *(arm for arm in _ARMS if arm.endswith("by-block")),
            *_ABLATED,
        ),
    ],
    minutes=(20, 1200),
    notes=[
        "A participant here is one of the paper's experiments: a new network with its own rules. "
        "The paper's text gives no accuracies, layer sizes or formula for the gains, so the "
        "network is our reconstruction, the thresholds of the verdicts are ours, and a finding "
        "that fails has failed only in this reconstruction. The scenes are drawn by our renderer.",
        "The default backbone was distilled on unlabelled scenes of the task's kind, which the "
        "paper's backbone had not seen. The runs named generic use a backbone that saw only "
        "collages.",
    ],
    provisional="The default run has 3 sequences of 200-trial blocks, where the paper has 10 of "
    "800. Short blocks flatter WiNN's lead, and trends over sequences need the paper's length.",
)
