"""Do preferences follow a change of rewards, and one of transitions? (Momennejad et al. 2017)"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import matplotlib.figure
import pandas as pd

from mnemogym.studies import plot
from mnemogym.studies.estimate import (
    Estimate,
    Missing,
    bootstrap,
    by_unit,
    difference,
    mean,
    proportion,
)
from mnemogym.studies.finding import Finding, Rule, ability, above, within
from mnemogym.studies.measures import ABOVE_CHANCE, Runs, other_length, tabulate
from mnemogym.studies.study import Figure, Study
from mnemogym.studies.trials import Trials, summary

CITATION = "Momennejad et al. (2017), Nature Human Behaviour 1, 680-692"

# Experiment 1, as the EGO paper's code has it. The control value is second-hand, with no error.
PEOPLE = {
    "reward": Estimate.from_error(0.5199, 0.0203, 58),
    "transition": Estimate.from_error(0.4503, 0.0229, 58),
    "control": Estimate(0.031, None, None, 58),
}
# Experiment 2: the share of 88 people who switched. All four are second-hand.
_SWITCHED = {"reward": 0.66, "transition": 0.47, "policy": 0.50, "control": 0.08}

# Of `preference`: the starts differ by 9 points of 10, first one way, then back.
FULL_REVERSAL = 1.8
SMALLEST_SCORE = 0.1  # a fifth of people's
_SMALLEST_LEAD = 0.015  # a fifth of people's
_CHOICE_MARGIN = 0.11  # twice the standard error of a share of one half among 88 people
_SCORE = "revaluation score: 0 is no change, 1 a full reversal"
_SECOND_HAND = "People's value is from a summary that we could not check against the article."
_POST_HOC = (
    "Post hoc: it holds only where preferences move more than in the control condition, because an "
    "agent that merely forgets meets the rule."
)


@summary(optional=("p_action_1", "correct_action", "preference"))
def _ratings(rows: pd.DataFrame, valued: bool) -> pd.DataFrame:
    """Return how far each probe favours the start that is better at the time, from 0 to 1.

    That is a person's rating, or an agent's probability. If `valued`, it is the difference of
    values that a model declares as its `preference`, which no temperature has squashed.
    """
    right = rows["score"]
    if {"p_action_1", "correct_action"} <= set(rows):
        side = rows["correct_action"].map({0: -1.0, 1: 1.0}).astype(float)
        lean = rows["p_action_1"] - 0.5
        if valued and "preference" in rows:
            lean = rows["preference"] / FULL_REVERSAL
        graded = 0.5 + side * lean.astype(float)
        right = graded.where(graded.notna(), right)
    return rows[["phase"]].assign(right=right)


def _favour(run: Trials, condition: str, valued: bool) -> tuple[pd.Series, pd.Series]:
    """Return how far each unit favours the start that was better at first: before, and at test."""
    rows = _ratings(run, condition, valued)
    right, test = rows["right"], (rows["phase"] == "test").to_numpy(bool)
    return right[~test], right[test] if condition == "control" else 1 - right[test]


def _prefers(condition: str) -> Finding:
    return ability(
        f"Before the change, the better start is preferred in the {condition} condition.",
        lambda run: mean(_favour(run, condition, valued=False)[0]),
        above(ABOVE_CHANCE),
    )


def scores(run: Trials, condition: str) -> pd.Series:
    """Return each unit's revaluation score: 0 for no change, 1 for a full reversal."""
    before, after = map(by_unit, _favour(run, condition, valued=True))
    return by_unit(before - after)


def _revalues(condition: str) -> Finding:
    """Forgetting moves preferences too, but as much without any change."""

    def beyond_control(run: Trials) -> Estimate:
        if "control" not in run.conditions:
            return score(condition, run)
        return difference(scores(run, condition), scores(run, "control"))

    claim = f"Preferences move more in the {condition} condition than without a change."
    return ability(claim, beyond_control, above(SMALLEST_SCORE))


def ratio(reward: pd.Series, transition: pd.Series) -> Estimate:
    """Return the mean transition score over the mean reward score."""
    divisor = mean(reward)
    if divisor.value <= 2 * (divisor.error or 0):
        raise Missing("There is no reward revaluation to compare with.")
    return bootstrap(lambda a, b: b.mean() / a.mean(), reward, transition)


def score(condition: str, run: Trials) -> Estimate:
    return mean(scores(run, condition))


def _switched(condition: str, run: Trials) -> Estimate:
    return proportion(1 - _favour(run, condition, valued=False)[1], run.people)


def _design(experiment: int, learning: int, relearning: int) -> dict[str, object]:
    return {
        "experiment": experiment,
        "chain_length": 3,
        "learning_trajectories": {None, learning},
        "relearning_trajectories": {None, relearning},
    }


def _rating(
    name: str,
    claim: str,
    measure: Callable[[Trials], Estimate],
    rule: Rule,
    people: tuple[float, float | None],
    paper: float | None = None,
    note: str = "",
    requires: Sequence[Finding] = (),
    derived: bool = False,
) -> Finding:
    return Finding(
        f"momennejad-{name}",
        claim,
        "people",
        f"{CITATION}, Experiment 1",
        measure,
        rule,
        *people,
        paper=paper,
        options=_design(1, 20, 20),
        figure="momennejad-scores",
        note=note,
        published_sd=people[1] and round(people[1] * PEOPLE["reward"].n ** 0.5, 4),
        requires=requires,
        derived=derived,
        design=other_length,
    )


def _choice(condition: str) -> Finding:
    change = "the control condition" if condition == "control" else f"{condition} revaluation"
    return Finding(
        f"momennejad-choice-{condition}",
        f"After {change} in Experiment 2, the proportion of participants who switch their choice "
        "of start state is near people's.",
        "people",
        f"{CITATION}, Experiment 2",
        partial(_switched, condition),
        within(_CHOICE_MARGIN, of=_SWITCHED[condition]),
        published=_SWITCHED[condition],
        published_sd=round((_SWITCHED[condition] * (1 - _SWITCHED[condition])) ** 0.5, 4),
        options=_design(2, 24, 12),
        design=other_length,
        figure="momennejad-choices",
        note=f"Our extension, under our schedule. {_SECOND_HAND}",
    )


def _bars(
    runs: Runs,
    experiment: int,
    measure: Callable[[str, Trials], Estimate],
    people: Mapping[str, Estimate],
    ylabel: str,
) -> matplotlib.figure.Figure:
    taken = {k: run for k, run in runs.items() if run.options.get("experiment", 1) == experiment}
    series = tabulate(lambda run, condition: measure(condition, run), taken)
    return plot.bar_chart(series, ylabel, people, chance=0)


STUDY = Study(
    "EGO-Momennejad-v0",
    [
        _rating(
            "reward-revalues",
            f"The preference between two start states shifts after their rewards swap ({_SCORE}).",
            partial(score, "reward"),
            above(SMALLEST_SCORE),
            (0.5199, 0.0203),
            paper=0.52,
            note="A model's score is its change in value over that of a full reversal, 18 points. "
            "The paper's 0.52 was scaled to equal people's. " + _POST_HOC,
            requires=[_revalues("reward")],
        ),
        _rating(
            "transition-revalues",
            "The preference between two start states shifts after the transitions to their end "
            f"states swap ({_SCORE}).",
            partial(score, "transition"),
            above(SMALLEST_SCORE),
            (0.4503, 0.0229),
            paper=0.34,
            note=_POST_HOC,
            requires=[_revalues("transition")],
        ),
        _rating(
            "control-stays",
            "The preference between two start states stays when neither rewards nor transitions "
            f"change ({_SCORE}).",
            partial(score, "control"),
            within(SMALLEST_SCORE),
            (0.031, None),
            note=_SECOND_HAND,
            requires=[_prefers("control")],
        ),
        _rating(
            "reward-beats-transition",
            "Preferences shift more after rewards swap than after transitions swap (difference in "
            "revaluation score).",
            lambda run: difference(scores(run, "reward"), scores(run, "transition")),
            above(_SMALLEST_LEAD),
            (0.0696, None),
            paper=0.18,
            note="People's error is unknown. The EGO paper quotes a paired t of 10.148, which "
            "would need a correlation of 0.96 between the two scores.",
            derived=True,
        ),
        _rating(
            "ratio",
            "The ratio of the transition revaluation score to the reward revaluation score is near "
            "people's.",
            lambda run: ratio(scores(run, "reward"), scores(run, "transition")),
            within(0.1, of=0.866),  # which leaves out a pure planner's 1
            (0.866, None),
            paper=0.65,
            note="The one measure here that does not depend on a scale. " + _POST_HOC,
            requires=[_revalues("reward")],
            derived=True,
        ),
        _rating(
            "reversal-is-partial",
            f"After rewards swap, preferences reverse about half way, as people's do ({_SCORE}).",
            partial(score, "reward"),
            within(SMALLEST_SCORE, of=0.5199),
            (0.5199, 0.0203),
            note="It takes the end of the rating scale to mean the true difference in value. "
            + _POST_HOC,
            requires=[_revalues("reward")],
            derived=True,
        ),
        *map(_choice, _SWITCHED),
    ],
    [
        Figure(
            "momennejad-scores",
            "Revaluation scores in Experiment 1, with 95% intervals (the EGO paper's Figure 5). "
            "Models are not scaled to people.",
            partial(_bars, experiment=1, measure=score, people=PEOPLE, ylabel="Revaluation score"),
            "People's published control value is second-hand.",
        ),
        Figure(
            "momennejad-choices",
            "The share of participants who switch their choice of start after relearning in "
            "Experiment 2, under our schedule.",
            partial(
                _bars,
                experiment=2,
                measure=_switched,
                people={name: Estimate(share, None, None, 88) for name, share in _SWITCHED.items()},
                ylabel="Share who switch",
            ),
            "People's published values are second-hand, and sources disagree on the order of "
            "transition and policy.",
        ),
    ],
)
