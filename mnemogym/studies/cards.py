"""Does a familiar scene make people use their memories, and a novel one make them form new ones?"""

from collections.abc import Callable

import numpy as np

from mnemogym.runs.run import Run
from mnemogym.studies import card_figures as figures
from mnemogym.studies import card_measures as measures
from mnemogym.studies.estimate import Estimate, Missing, bootstrap
from mnemogym.studies.finding import Finding, Rule, above
from mnemogym.studies.study import Figure, Study

MODEL_PAPER = "Lu, Norman & Shohamy"
_DS16 = "Duncan & Shohamy (2016), Journal of Experimental Psychology: General 145, 1420"
_D19 = "Duncan, Semmler & Shohamy (2019), Journal of Cognitive Neuroscience 31, 1455"

# People's effect sizes are not known to us, so the bar is low: a choice that moves by five
# points from the worst old card to the best.
_SMALLEST_SLOPE = 0.05
_DIRECTION_ONLY = f"We have only the direction of people's effect, as {MODEL_PAPER} report it."
INTERVALS = "Means with 95% bootstrap intervals; a dot is a trained model or a participant."


def pro_minus_anti_slope(run: Run) -> Estimate:
    pro, anti = (
        measures.slope(measures.old_card_trials(run, name))
        for name in ("pro-episodic", "anti-episodic")
    )
    return bootstrap(lambda a, b: a.mean() - b.mean(), pro, anti)


def _anti_minus_pro_switching(run: Run) -> Estimate:
    anti, pro = (
        measures.reversal_curve(run, name).reindex(columns=measures.AFTER_REVERSAL).mean(axis=1)
        for name in ("anti-episodic", "pro-episodic")
    )
    return bootstrap(lambda a, b: a.mean() - b.mean(), anti, pro)


def _old_value_slope(run: Run) -> Estimate:
    return measures.average(measures.slope(measures.old_card_trials(run, "orthogonal")))


def _familiarity_range(run: Run) -> Estimate:
    rates = measures.retrieval_by_familiarity(run)
    return measures.average(rates.iloc[:, -1] - rates.iloc[:, 0])


def _smallest_rise(run: Run) -> Estimate:
    rates = measures.retrieval_by_familiarity(run)
    return bootstrap(lambda table: np.diff(table.mean(axis=0)).min(), rates)


def _worst_decision(run: Run) -> Estimate:
    """The least, over recalled values, of P(taking a card above 0.5, or leaving one below)."""
    left = measures.choice_by_recalled_value(run)
    good, bad = left.loc[:, left.columns > 0.5], left.loc[:, left.columns < 0.5]
    right = good.join(1 - bad).dropna()
    if right.empty:
        raise Missing("Too few values were recalled.")
    return bootstrap(lambda table: table.mean(axis=0).min(), right)


def _of_people(
    id: str, claim: str, citation: str, measure: Callable[[Run], Estimate], figure: str
) -> Finding:
    rule = above(_SMALLEST_SLOPE)
    return Finding(
        id, claim, "people", citation, measure, rule, figure=figure, note=_DIRECTION_ONLY
    )


def _of_the_model(
    name: str, claim: str, panel: str, measure: Callable[[Run], Estimate], rule: Rule
) -> Finding:
    citation = f"{MODEL_PAPER}, Figure 1{panel}"
    return Finding(
        f"duncan-shohamy-{name}", claim, "model", citation, measure, rule, figure="cards-policy"
    )


DUNCAN_SHOHAMY = Study(
    "EpisodicPolicy-DuncanShohamy-v0",
    [
        _of_people(
            "duncan-shohamy-old-value",
            "The more an old card paid, the more often it is chosen again.",
            _DS16,
            _old_value_slope,
            "cards-scenes",
        ),
        _of_people(
            "duncan-shohamy-scene-at-choice",
            "An old card's value guides choice more after a familiar scene.",
            _DS16,
            measures.averaged(measures.scene_gain, "choice"),
            "cards-scenes",
        ),
        _of_people(
            "duncan-shohamy-scene-at-encoding",
            "An old card's value guides choice more if it was learned after a novel scene.",
            _DS16,
            measures.averaged(measures.scene_gain, "encoding"),
            "cards-scenes",
        ),
        _of_the_model(
            "card-familiarity",
            "It retrieves more for the most familiar fifth of cards than for the least.",
            "c",
            _familiarity_range,
            above(0.3),
        ),
        _of_the_model(
            "card-familiarity-steps",
            "Retrieval rises with each fifth of card familiarity (the smallest rise).",
            "c",
            _smallest_rise,
            above(0.01),
        ),
        _of_the_model(
            "scene-effect",
            "It retrieves more after a familiar scene than after a novel one.",
            "d",
            measures.averaged(measures.retrieval_effect, "scene"),
            above(0.3),
        ),
        _of_the_model(
            "recalled-value",
            "It takes a card recalled as good and leaves one recalled as bad (the worst value).",
            "e",
            _worst_decision,
            above(0.9),
        ),
    ],
    [
        Figure(
            "cards-policy",
            "When the model retrieves, and what it does with a recalled value, in the orthogonal "
            f"condition ({MODEL_PAPER}, Figure 1c-e). {INTERVALS}",
            figures.draw_policy,
        ),
        Figure(
            "cards-scenes",
            "Choice of the old card by its value and by the scene, in the orthogonal condition "
            f"({MODEL_PAPER}, Figure 1f and g). {INTERVALS}",
            figures.draw_scenes,
        ),
    ],
)

LUCKY_COLOR = Study(
    "EpisodicPolicy-LuckyColor-v0",
    [
        _of_people(
            "lucky-color-old-value",
            "An old card's value guides choice more in the pro-episodic condition.",
            _D19,
            pro_minus_anti_slope,
            "cards-colours",
        ),
        Finding(
            "lucky-color-reversal",
            "Choice follows the new lucky colour sooner in the anti-episodic condition.",
            "people",
            _D19,
            _anti_minus_pro_switching,
            above(0.03),
            figure="cards-colours",
            note=f"People relied more on the colours' averages there, and {MODEL_PAPER} measure "
            "that by the speed of switching. We take trials 1 to 8 after a reversal. episodic-a2c "
            "shows it with mirrored colour averages (preset reference), which we added after the "
            "fact, and not with independent ones (preset paper).",
        ),
    ],
    [
        Figure(
            "cards-colours",
            "Choice of the old card by its value, and of the lucky colour after it swaps "
            f"({MODEL_PAPER}, Figure 1h and i). The colour averages of episodic-a2c are mirrored "
            f"in its preset reference, and independent in paper. {INTERVALS}",
            figures.draw_colours,
        )
    ],
)
