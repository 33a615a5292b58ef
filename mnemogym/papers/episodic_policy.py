"""Lu, Norman & Shohamy's two simulations, their ablations, and what those depend on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import matplotlib.figure
import numpy as np
import pandas as pd

from mnemogym.papers.reproduce import Arms
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.studies import cards, plot
from mnemogym.studies.cards import INTERVALS, MODEL_PAPER, pro_minus_anti_slope
from mnemogym.studies.estimate import Estimate, Missing, bootstrap
from mnemogym.studies.finding import Finding, Rule, above, below, within
from mnemogym.studies.study import Figure, Paper

_LONG_DISCOUNT = 0.9
_ENTROPY_BONUS = 0.01
_SCENE_EFFECT = cards.averaged(cards.retrieval_effect, "scene")
_IGNORES_SCENES = (
    "retrieves about as often after a familiar scene as after a novel one (difference in "
    "probability)"
)
_NAMES = {
    "full": "Full model",
    "uncorrelated": "No autocorrelation",
    "no-credit": "No memory credit",
    "no-credit-entropy": f"No credit, β = {_ENTROPY_BONUS}",
    "no-credit-long": f"No credit, γ = {_LONG_DISCOUNT}",
    "full-long": f"Full model, γ = {_LONG_DISCOUNT}",
}


def _arms(full: bool) -> dict[str, Job]:
    """All arms share their seeds, so model i of one arm is paired with model i of another."""
    models, sessions = (20, 200) if full else (10, 100)
    scenes = Job(
        "EpisodicPolicy-DuncanShohamy-v0", "episodic-a2c", models * sessions, models=models
    )
    colours = replace(scenes, env="EpisodicPolicy-LuckyColor-v0")
    no_credit = {"memory_credit": False}
    return {
        "full": scenes,
        "uncorrelated": replace(scenes, train_condition="orthogonal"),
        "no-credit": replace(
            scenes,
            settings=no_credit,
            tuned_on=("duncan-shohamy-no-credit-scene", "duncan-shohamy-no-credit-encodes"),
        ),
        "no-credit-entropy": replace(
            scenes, settings=no_credit | {"memory_entropy": _ENTROPY_BONUS}
        ),
        "no-credit-long": replace(scenes, settings=no_credit | {"discount": _LONG_DISCOUNT}),
        "full-long": replace(scenes, settings={"discount": _LONG_DISCOUNT}),
        "mirrored": colours,
        "independent": replace(colours, preset="paper"),
    }


def _finding(
    id: str,
    claim: str,
    arm: str,
    measure: Callable[[Run], Estimate],
    rule: Rule,
    where: str = "Figure 1d",
    figure: str = "cards-ablations",
    note: str = "",
    requires: Sequence[Finding] = (),
) -> Finding:
    return Finding(
        id,
        claim,
        "model",
        f"{MODEL_PAPER}, {where}",
        lambda arms: measure(arms.run(arm)),
        rule,
        figure=figure,
        note=note,
        arm=arm,
        requires=requires,
    )


def _without_credit(arm: str, reading: str, note: str) -> list[Finding]:
    figure = "cards-ablations" if arm == "no-credit" else "cards-credit"
    return [
        _finding(
            f"duncan-shohamy-{arm}-{name}",
            f"Trained with {reading}, and without credit for encoding a useful memory, the model "
            f"{claim}.",
            arm,
            measure,
            below(0.15),
            figure=figure,
            note=note,
        )
        for name, claim, measure in (
            ("scene", _IGNORES_SCENES, _SCENE_EFFECT),
            (
                "encodes",
                "seldom encodes (probability of encoding)",
                cards.averaged(cards.encoding_rate),
            ),
        )
    ]


def _credit_pays(suffix: str, discount: float) -> Finding:
    def measure(arms: Arms) -> Estimate:
        runs = (arms.run(f"{arm}{suffix}") for arm in ("full", "no-credit"))
        return bootstrap(lambda a, b: a.mean() - b.mean(), *map(cards.old_card_reward, runs))

    return Finding(
        f"duncan-shohamy-credit-pays{suffix}",
        f"At a discount factor of {discount}, crediting the encoding of a useful memory raises the "
        "reward on trials with an old card (difference in mean reward).",
        "model",
        f"{MODEL_PAPER}, Simulation 1",
        measure,
        above(0.01),  # a fifteenth of what perfect memory adds
        figure="cards-credit",
        arm=f"full{suffix}",
    )


def _draw_groups(
    names: Sequence[str], panels: Mapping[str, Callable[[Run], pd.Series]], arms: Arms
) -> matplotlib.figure.Figure:
    played = [name for name in names if name in arms]
    if not played:
        raise Missing(f"None of the arms {', '.join(names)} was played.")
    figure, row = plot.panels(len(panels), size=(3, 0.9 + 0.45 * len(played)), sharey=True)
    for axes, (label, sample) in zip(row, panels.items(), strict=True):
        for y, name in enumerate(played):
            values, colour = sample(arms.run(name)), plot.COLOURS[list(_NAMES).index(name)]
            estimate = cards.average(values)
            spread = np.linspace(-0.22, 0.22, len(values))
            axes.plot(values, y + spread, ".", color=colour, alpha=0.7, gid="individuals")
            axes.plot(estimate.value, y, "|", color="black", markersize=14)
            axes.plot(estimate.interval or (), [y, y] if estimate.interval else (), color="black")
        axes.set_xlabel(label)
        axes.grid(axis="x", color="#e4e4e4")
    row[0].set_yticks(range(len(played)), [_NAMES[name] for name in played])
    row[0].set_ylim(len(played) - 0.5, -0.5)
    return figure


_SCENE = {"Scene effect on P(retrieve)": partial(cards.retrieval_effect, cue="scene")}
_CARD = {"Card effect on P(retrieve)": partial(cards.retrieval_effect, cue="card")}
_ENCODING = {"P(encode)": cards.encoding_rate}
_REWARD = {"Reward with an old card ($)": cards.old_card_reward}
_POST_HOC = "Post hoc: this discount, and no entropy bonus, were chosen to reproduce this finding."
_OUR_SETTING = "The paper gives no such setting, so this describes our reconstruction alone."
_STILL_RETRIEVES = _finding(
    "duncan-shohamy-uncorrelated-cards",
    "Trained where familiar scenes do not predict old cards, the model still retrieves more often "
    "when a card is old than when both are new (difference in probability).",
    "uncorrelated",
    cards.averaged(cards.retrieval_effect, "card"),
    above(0.3),
    note="Our control: the scene effect is not missing for want of learning.",
)

PAPER = Paper(
    "Learning when to encode and when to retrieve",
    f"{MODEL_PAPER}, A normative account of the influence of contextual familiarity and novelty "
    "on episodic memory policy",
    _arms,
    judged=("full", "mirrored", "independent"),
    findings=[
        *(
            _finding(
                f"duncan-shohamy-{moment}-slope",
                f"A {scene} scene at {moment} strongly increases the model's use of an old card's "
                f"remembered value (difference in the {cards.SLOPE}).",
                "full",
                cards.averaged(cards.scene_gain, moment),
                above(0.2),
                f"Figure 1{panel}",
                "cards-scenes",
            )
            for moment, scene, panel in (("choice", "familiar", "f"), ("encoding", "novel", "g"))
        ),
        *(
            _finding(
                f"lucky-color-{rule}-slope",
                f"With {rule} running averages of the two colours' payoffs, the model uses an old "
                "card's value much more when old cards follow familiar scenes than novel ones "
                f"(difference in the {cards.SLOPE}).",
                rule,
                pro_minus_anti_slope,
                above(0.4),
                "Figure 1h",
                "cards-colours",
            )
            for rule in ("mirrored", "independent")
        ),
        _finding(
            "duncan-shohamy-reward",
            "The model's mean reward on trials with an old card is high (0.50 without memory, 0.65 "
            "with perfect memory).",
            "full",
            cards.averaged(cards.old_card_reward),
            above(0.59),
            "Simulation 1",
            "cards-credit",
        ),
        _finding(
            "duncan-shohamy-uncorrelated-scene",
            f"Trained where familiar scenes do not predict old cards, the model {_IGNORES_SCENES}.",
            "uncorrelated",
            _SCENE_EFFECT,
            within(0.1),
            requires=[_STILL_RETRIEVES],
        ),
        _STILL_RETRIEVES,
        *_without_credit("no-credit", "a discount factor of 0.5 and no entropy bonus", _POST_HOC),
        *_without_credit(
            "no-credit-entropy", f"an entropy bonus of {_ENTROPY_BONUS}", _OUR_SETTING
        ),
        *_without_credit("no-credit-long", f"a discount factor of {_LONG_DISCOUNT}", _OUR_SETTING),
        _credit_pays("", 0.5),
        _credit_pays("-long", _LONG_DISCOUNT),
    ],
    figures=[
        Figure(
            "cards-ablations",
            f"The two ablations ({MODEL_PAPER}, Figure 1d), tested in the orthogonal condition. An "
            f"effect is P(retrieve) when the cue is familiar minus when it is novel. {INTERVALS}",
            partial(
                _draw_groups, ("full", "uncorrelated", "no-credit"), _SCENE | _CARD | _ENCODING
            ),
        ),
        Figure(
            "cards-credit",
            "What the failure without memory credit depends on: the discount γ and the entropy "
            f"bonus β, by default 0.5 and 0. Reward is from the correlated condition. {INTERVALS}",
            partial(
                _draw_groups,
                ("full", "no-credit", "no-credit-entropy", "full-long", "no-credit-long"),
                _SCENE | _ENCODING | _REWARD,
            ),
        ),
    ],
    minutes=(5, 15),
    notes=(
        "The paper gives no hyperparameters and we found no code, so every verdict is on our "
        "reconstruction. We have only the directions of its effects and of people's. Post hoc: "
        "most thresholds were set with a prototype's results in view.",
        "Two results depend on details that the paper leaves open, and both readings of each are "
        "shown. Post hoc: the short discount without an entropy bonus, and the mirrored colour "
        "average, were each chosen to reproduce a finding. Those verdicts are marked as fitted.",
    ),
)
