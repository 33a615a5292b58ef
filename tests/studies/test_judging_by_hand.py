"""The steps from a table of trials to a verdict, on tables small enough to work out by hand."""

import pandas as pd
import pytest

from mnemogym.studies.estimate import Estimate, proportion
from mnemogym.studies.finding import Finding, ability, above, below, within
from mnemogym.studies.result import judge
from mnemogym.studies.trials import Trials


def people(**scores):
    """Return trials of the stories from each condition's {phase: one score for each person}."""
    rows = [
        {"condition": condition, "participant": f"{condition}{i}", "phase": phase, "correct": x}
        for condition, phases in scores.items()
        for phase, values in phases.items()
        for i, x in enumerate(values)
    ]
    return Trials(pd.DataFrame(rows).assign(trial=range(len(rows))), "EGO-Beukers-v0")


def between(low, high):
    """Return a measure that has this interval, and a standard error of 0.03."""
    return lambda data: Estimate((low + high) / 2, 0.03, (low, high), 10)


def judged(measure, rule, scores=(0.8, 0.9, 1.0), **fields):
    finding = Finding("x", "", "people", "", measure, rule, **fields)
    (result,) = judge(people(blocked={"test": scores}), findings=[finding])
    return result


def test_a_lead_in_test_accuracy_takes_no_training_trial_of_either_condition():
    data = people(
        blocked={"train": [0.2, 0.3], "test": [0.8, 1.0]},
        interleaved={"train": [0.1, 0.2], "test": [0.5, 0.7]},
    )
    (lead,) = (r for r in judge(data) if r.finding.id == "beukers-blocked-beats-interleaved")
    assert lead.estimate.value == pytest.approx(0.9 - 0.6)


@pytest.mark.parametrize(("scores", "cause"), [((0.4, 0.9, 1.0), ""), ((0.4, 0.5, 0.7), "chance")])
def test_a_small_group_is_at_chance_by_its_mean(scores, cause):
    assert judged(between(1, 2), above(0), scores).cause == cause


def test_people_who_all_make_every_error_get_clopper_and_pearsons_interval():
    # For 0 of 10 it ends at 0.3085, by their table.
    assert proportion(pd.Series([0.0] * 10), people=True).interval == pytest.approx(
        (0, 0.3085), abs=1e-4
    )


@pytest.mark.parametrize(
    ("rule", "interval", "verdict"),
    [
        (above(0), (0, 1), "undecided"),
        (above(0), (-1, 0), "fails"),
        (below(0), (-1, 0), "undecided"),
        (below(0), (0, 1), "fails"),
        (within(1), (-1, 0), "undecided"),
    ],
)
def test_an_interval_that_touches_the_limit_does_not_hold(rule, interval, verdict):
    assert judged(between(*interval), rule).verdict == verdict


@pytest.mark.parametrize(
    ("claim", "needed", "verdict"),
    [
        ((1, 2), (1, 2), "holds"),
        ((1, 2), (-1, 1), "undecided"),
        ((1, 2), (-2, -1), "not-applicable"),
        ((-2, -1), (-1, 1), "fails"),
        ((-2, -1), (-2, -1), "fails"),
    ],
)
def test_a_missing_ability_takes_a_success_away_and_hides_no_failure(claim, needed, verdict):
    requires = [ability("It learns.", between(*needed), above(0))]
    assert judged(between(*claim), above(0), requires=requires).verdict == verdict


def test_the_gap_to_a_published_value_has_the_error_of_two_independent_samples():
    published = {"published": 0.8, "published_error": 0.04, "published_sd": 0.2}
    record = judged(between(0.4, 0.6), above(0), **published).record()
    found = [record[key] for key in ("difference", "difference_error", "distance")]
    assert found == pytest.approx([-0.3, 0.05, 1.5])
