"""Each paradigm's findings, on choices with planted effects of known sign and size."""

import numpy as np
import pandas as pd
import pytest

from mnemogym.envs import make_paradigm
from mnemogym.studies import beukers, find_study, flesch, people_accuracy
from mnemogym.studies.human import boundaries
from mnemogym.studies.human.__main__ import statistics
from mnemogym.studies.result import judge
from mnemogym.studies.trials import Trials

STORIES, TREES, TRIADS = "EGO-Beukers-v0", "EGO-Flesch-v0", "Sparsity-Triads-v0"
LUCKY = "EpisodicPolicy-LuckyColor-v0"


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("mnemogym.studies.estimate.RESAMPLES", 100)


def planted(env, conditions, p_correct, n=12, agent="planted", **options):
    """Return real sessions in which `p_correct(rows)` is the chance of a right answer."""
    rng, sessions = np.random.default_rng(0), []
    for condition in conditions:
        paradigm = make_paradigm(env, options | {"condition": condition})
        for participant in range(n):
            script = paradigm.script(paradigm.draw(rng))
            rows = pd.DataFrame(script.info).rename_axis("trial").reset_index()
            rows = rows.assign(condition=condition, participant=participant)
            sessions.append(rows[script.seen["asked"] > 0])
    rows = pd.concat(sessions, ignore_index=True)
    p = pd.Series(p_correct(rows), rows.index).where(rows["correct_action"] >= 0)
    rows = rows.assign(p_correct=p, correct=(rng.random(len(p)) < p).where(p.notna()).astype(float))
    return Trials(rows, env, options, agent=agent, unit=["condition", "participant"])


def verdicts(trials, *ids):
    findings = {finding.id: finding for finding in find_study(trials).findings}
    return judge(trials, findings=[findings[id] for id in ids])


def check(trials, expected):
    for result, (value, verdict) in zip(
        verdicts(trials, *expected), expected.values(), strict=True
    ):
        assert (result.finding.id, result.verdict) == (result.finding.id, verdict)
        if value is not None:
            assert result.estimate.value == pytest.approx(value, abs=1e-6), result.finding.id


@pytest.mark.parametrize(("sign", "verdict"), [(1, "holds"), (-1, "fails")])
def test_stories_leads(sign, verdict):
    gain = {"blocked": 0.2, "early": 0.15, "middle": 0.05, "late": 0.0, "interleaved": -0.05}
    trials = planted(STORIES, gain, lambda rows: 0.78 + sign * rows["condition"].map(gain), n=2)
    leads = {"blocked-beats-interleaved": 0.25, "early-beats-interleaved": 0.2}
    leads |= {"early-beats-middle": 0.1, "early-beats-late": 0.15}
    check(trials, {f"beukers-{name}": (sign * lead, verdict) for name, lead in leads.items()})


def test_a_lead_over_a_condition_below_chance_is_no_learning():
    def p_correct(rows):
        return np.where(
            rows["phase"] == "train", 0.9, np.where(rows["condition"] == "blocked", 0.5, 0.2)
        )

    trials = planted(STORIES, ["blocked", "interleaved"], p_correct, n=2)
    (result,) = verdicts(trials, "beukers-blocked-beats-interleaved")
    assert (result.verdict, result.cause) == ("not-applicable", "ability")
    assert result.estimate.value == pytest.approx(0.3)


def test_the_same_mean_with_and_without_a_split_into_learners():
    alike = planted(STORIES, ["middle", "interleaved"], lambda rows: 0.75, n=40)
    check(
        alike, {"beukers-middle-split": (0, "fails"), "beukers-interleaved-spread": (None, "fails")}
    )
    # The spread is that of 80 choices, although all probabilities are the same.
    (result,) = verdicts(alike, "beukers-interleaved-spread")
    assert result.estimate.value == pytest.approx((0.75 * 0.25 / 80) ** 0.5, rel=0.25)
    split = planted(
        STORIES, ["middle"], lambda rows: np.where(rows["participant"] % 4, 1, 0.3), n=40
    )
    check(split, {"beukers-middle-split": (0.25, "holds")})


def test_only_a_blocks_first_story_counts_as_its_first():
    dips = {40: 0.2, 80: 0.7, 120: 0.3}
    trials = planted(STORIES, ["blocked"], lambda rows: rows["story"].map(dips).fillna(1), n=2)
    expected = {2: (0.2, "holds"), 3: (0.7, "holds"), 4: (0.3, "fails")}
    check(trials, {f"beukers-first-story-of-block-{k}": v for k, v in expected.items()})


@pytest.mark.parametrize(("shift", "verdict"), [(0.0, "holds"), (-0.1, "fails")])
def test_the_gap_between_whole_curves(shift, verdict):
    stories = beukers.PEOPLE.curves()["blocked"]["mean"] + shift
    trials = planted(
        STORIES, ["blocked"], lambda rows: (rows["story"] // 10 * 10).map(stories), n=2
    )
    check(trials, {"beukers-blocked-curve": (-shift, verdict)})
    trees = flesch.EXPERIMENT_1A.curves()["blocked"]["mean"] + shift
    trials = planted(TREES, ["blocked"], lambda rows: (rows["trial"] // 50 * 50).map(trees), n=2)
    check(trials, {"flesch-blocked-curve": (-shift, verdict)})


def test_the_right_mean_at_test_is_not_the_right_curve():
    trials = planted(TREES, ["interleaved"], lambda rows: 0.8757, n=2)
    expected = {"accuracy": (0.8757, "holds"), "curve": (None, "fails")}
    check(trials, {f"flesch-interleaved-{name}": each for name, each in expected.items()})


@pytest.mark.parametrize(("rules", "prefix"), [("cardinal", "flesch"), ("diagonal", "flesch-1b")])
@pytest.mark.parametrize(("sign", "verdict"), [(1, "holds"), (-1, "fails")])
def test_trees_congruency_and_training(rules, prefix, sign, verdict):
    def p_correct(rows):
        tree = rows.groupby(["condition", "participant", "leafiness", "branchiness"])
        payoffs = tree["reward_if_accepted"]
        conflict = payoffs.transform("min") * payoffs.transform("max") < 0
        worse = rows["condition"] == ("interleaved" if sign > 0 else "blocked")
        return np.where(rows["phase"] == "test", 0.9 - 0.2 * worse * conflict, 0.9 - 0.1 * worse)

    trials = planted(TREES, ["blocked", "interleaved"], p_correct, n=3, rules=rules)
    expected = {"blocking-lowers-congruency": -0.2, "blocked-trains-better": 0.1}
    check(trials, {f"{prefix}-{name}": (sign * size, verdict) for name, size in expected.items()})


def test_diagonal_payoffs_are_never_held_to_the_cardinal_numbers():
    diagonal = planted(TREES, ["blocked"], lambda rows: 0.9178, n=2, rules="diagonal")
    undeclared = Trials(diagonal.answers, TREES, agent="planted")
    for trials in (diagonal, undeclared):
        (result,) = verdicts(trials, "flesch-blocked-accuracy")
        assert (result.verdict, result.counted, result.distance) == ("not-applicable", False, None)
        assert "diagonal" in result.reason and result.estimate.value == pytest.approx(0.9178)


@pytest.mark.parametrize(("inferred", "verdict"), [(0.8, "holds"), (0.5, "not-applicable")])
def test_triads_patterns_need_inference(inferred, verdict):
    trials = planted(
        TRIADS, ["hybrid"], lambda rows: np.where(rows["pair"] == "AC", inferred, 0.95)
    )
    expected = {"schedules-alike": 0, "studied-beats-inferred": 0.95 - inferred}
    check(trials, {f"triads-{name}": (size, verdict) for name, size in expected.items()})


def test_triads_schedule_effect_is_interleaved_minus_blocked():
    trials = planted(
        TRIADS, ["hybrid"], lambda rows: np.where(rows["stream"] == "blocked", 0.6, 0.83)
    )
    expected = {"schedules-alike": (0.23, "fails"), "inference-interleaved": (0.83, "holds")}
    expected |= {"inference-blocked": (0.6, "fails"), "studied-beats-inferred": (0, "fails")}
    check(trials, {f"triads-{name}": each for name, each in expected.items()})


def test_graph_judgments():
    def p_correct(rows):
        return np.where(rows["condition"] == "blocked", 0.52, 0.7)

    trials = planted("Sparsity-GraphDistance-v0", ["blocked", "interleaved"], p_correct, n=2)
    expected = {"blocked": (0.52, "fails"), "interleaved": (0.7, "holds")}
    check(trials, {f"graph-{name}-judges-distance": each for name, each in expected.items()})


def choosing(p_action_1):
    """Return sessions of the lucky colour with these probabilities of taking the right card."""
    rows = planted(LUCKY, ["pro-episodic", "anti-episodic"], lambda rows: 0.7, n=3).answers
    return Trials(rows.assign(p_action_1=p_action_1(rows)), LUCKY, agent="planted", unit="unit")


@pytest.mark.parametrize(
    ("pro", "anti", "verdict"),
    [(0.6, 0.8, "holds"), (0.8, 0.6, "fails"), (0.3, 0.45, "not-applicable")],
)
def test_the_lucky_colour_is_followed_sooner_when_anti_episodic(pro, anti, verdict):
    def p_action_1(rows):
        lucky = np.where(rows["condition"] == "pro-episodic", pro, anti)
        return np.where(rows["left_colour"] == rows["lucky"], 1 - lucky, lucky)

    check(choosing(p_action_1), {"lucky-color-reversal": (anti - pro, verdict)})


@pytest.mark.parametrize(("pro", "anti", "verdict"), [(0.8, 0.2, "holds"), (0.2, 0.8, "fails")])
def test_old_values_matter_more_when_pro_episodic(pro, anti, verdict):
    def p_action_1(rows):
        slope = np.where(rows["condition"] == "pro-episodic", pro, anti)
        lean = np.where(rows["old_side"] == 1, rows["right_value"] - 0.5, 0.5 - rows["left_value"])
        return 0.5 + slope * lean

    check(choosing(p_action_1), {"lucky-color-old-value": (pro - anti, verdict)})


@pytest.mark.parametrize(("unseen", "verdict"), [(0.8, "holds"), (0.5, "not-applicable")])
def test_card_sorting(unseen, verdict):
    accuracy = {("seen", 0): 0.9, ("seen", 9): 0.98, ("compositional", 0): 0.9}
    accuracy |= {("compositional", 9): 0.7, ("unseen", 0): unseen, ("unseen", 9): unseen}
    rows = pd.DataFrame(
        {"participant": who, "rule_kind": kind, "sequence": at, "block": at, "p_correct": p}
        | {
            "rule_floor": len(kind),
            "rule_wall": -1,
            "rule_object": -1,
            "rule_shape": -1,
        }
        for who in (0, 1)
        for (kind, at), p in accuracy.items()
    ).assign(condition="seen", phase="inference", trial=0, correct=1.0)
    expected = {"seen-inferred": (0.98, "holds"), "seen-improve": (0.08, "holds")}
    expected |= {"compositional-improve": (-0.2, "fails"), "unseen-stable": (0, verdict)}
    expected |= {"unseen-trail-seen": (0.98 - unseen, verdict)}
    trials = Trials(rows, "WiNN-WCST-v0", agent="planted")
    check(trials, {f"wcst-{name}": each for name, each in expected.items()})

    short = {"sequences": 3, "block_trials": 200}
    for options, marks in (
        (short, ("provisional",)),
        (short | {"sequences": 2}, ("other design",)),
    ):
        trials = Trials(rows, "WiNN-WCST-v0", options, agent="planted")
        (result,) = verdicts(trials, "wcst-seen-inferred")
        assert (result.marks, result.counted) == (marks, options == short)


def test_peoples_statistics_are_means_over_people_of_measures_within_each():
    trials = planted(
        STORIES, ["blocked"], lambda rows: rows["participant"] % 2, n=4, agent="people"
    )
    table = statistics(trials, "beukers2024").set_index("measure")
    # By hand: 0, 1, 0 and 1 have a standard deviation of the root of a third.
    assert table.loc["test_accuracy"].tolist() == ["blocked", 0.5, 0.2887, 0.5774, 4]
    assert table.loc["test_spread", "mean"] == 0.5774
    assert list(table.index) == list(beukers.PEOPLE.table.xs("blocked", level=1).index)


def test_the_stored_statistics_agree_with_the_published_tests():
    # Flesch et al. (2018) report t(93) = 2.32 for blocked against interleaved in Experiment 1a.
    people = people_accuracy(TREES)
    blocked, interleaved = people["blocked"], people["interleaved"]
    assert blocked.n + interleaved.n - 2 == 93
    t = (blocked.value - interleaved.value) / np.hypot(blocked.error, interleaved.error)
    assert t == pytest.approx(2.32, abs=0.03)
    assert sum(each.n for each in people_accuracy(STORIES).values()) == 245
    assert sum(each.n for each in people_accuracy(TREES, {"rules": "diagonal"}).values()) == 166
    assert people_accuracy(STORIES, {"layout": "paper"}) == {}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("blocked", [40, 80, 120, 160]),
        ("middle", [40, 80, 120, 160]),
        ("early", [40, 80, 160]),
        ("own", [5, 10, 30]),
    ],
)
def test_block_boundaries(condition, expected):
    trials = planted(STORIES, [condition], lambda rows: 1, n=1, curriculum="own=A5 B5 R20")
    assert boundaries(trials, condition) == expected
