from copy import deepcopy
from dataclasses import fields, replace
from functools import cache
from itertools import product

import numpy as np
import pytest
from gymnasium import spaces
from scipy.special import expit

from mnemogym.agents.episodic_schema import MODEL, PRESETS
from mnemogym.agents.episodic_schema.config import SchemaConfig
from mnemogym.agents.episodic_schema.store import CAPACITY, Store
from mnemogym.envs.paradigm import observation_space, vector
from mnemogym.errors import UsageError
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.penalty import needed_options, select
from mnemogym.interface import Setup, Task
from mnemogym.studies.estimate import without_intervals

# One cause, one schema and nothing else, so that each test adds the part that it calculates.
BARE = PRESETS["core"].settings | {
    "fresh": 0,
    "cue_weight": 0,
    "spread": 0,
    "prior": 1,
    "drift": 0,
    "gain": 0,
    "onward": 0,
    "beta": 1,
    "guess": 0,
}
EYE = np.eye(4)


class Participant:
    """One member of a cohort, shown one-hot states by number."""

    def __init__(self, goal="match", **settings):
        feedback = vector(4 + (goal == "earn"))
        task = Task(observation_space(vector(4), vector(4), feedback), goal)
        setup = Setup(task, [np.random.default_rng(0)])
        self.cohort = MODEL.build([SchemaConfig.of(BARE | settings)], setup)
        self.earns = goal == "earn"

    def step(self, state, then=None, options=None, action=0, start=False, pay=None, missed=False):
        """Return P(action 1), and learn that `then` followed and `pay` was paid."""

        def code(index):
            return np.zeros((1, 4)) if index is None else EYE[None, index]

        left, right = options or (None, None)
        seen = {"stimulus": code(state), "option_0": code(left), "option_1": code(right)}
        seen |= {"asked": np.array([[options is not None]]), "start": np.array([[start]])}
        p = self.cohort.act(seen)[0, 1]
        feedback = np.hstack([code(then), [[pay or 0]]]) if self.earns else code(then)
        shown = np.array([[then is not None or pay is not None]])
        if missed:
            self.cohort.miss(np.array([True]))
        self.cohort.learn(seen, np.array([action]), {"feedback": feedback, "feedback_shown": shown})
        return p

    def ask(self, state, options):
        return deepcopy(self).step(state, options=options)


def test_a_schema_is_a_kalman_filter():
    agent = Participant()
    # With a prior variance of 1, the weight after n sightings is n / (n + 1).
    answers = [agent.step(0, 2, options=(1, 2)) for _ in range(4)]
    np.testing.assert_allclose(answers, expit([0, 1 / 2, 2 / 3, 3 / 4]))


def test_drift_speeds_up_learning():
    agent = Participant(drift=0.5)
    agent.step(0, 2)  # P falls to 1/2, and the drift restores it
    agent.step(0, 2)
    assert agent.ask(0, (1, 2)) == pytest.approx(expit(3 / 4))


def test_familiarity_weakens_encoding_and_strengthens_retrieval():
    agent = Participant(prior=0, gain=2, gate=0.75, decay=0.5, sharpness=1)
    agent.step(0, 1)  # novel: a strength of 1, which then halves
    agent.step(0, 2)  # familiar: a strength of 1/4
    assert agent.ask(0, (1, 2)) == pytest.approx(expit(2 * (1 / 4 - 1 / 2) / (1 + 2 * 3 / 4)))
    near = np.exp(-2)  # both the familiarity of another state and its similarity
    weight = 2 * (1 - 0.75 * (1 - near)) * near
    assert agent.ask(3, (1, 2)) == pytest.approx(expit(-weight / 4 / (1 + weight * 3 / 4)))


@pytest.mark.parametrize(("margin", "cause"), [(0.99, 0), (1.01, 1)])
def test_a_surprise_opens_a_cause_when_its_posterior_is_greater(margin, cause):
    # The old cause has |E|² = 5/4 and S = 3/2, and a new one 1 and 2. Their priors are 1 and alpha.
    tie = np.exp(np.log(2) + 1 / 2 - np.log(3 / 2) - 5 / 6)
    agent = Participant(switch=1, fresh=margin * tie, sensitivity=1, noise=1)
    agent.step(0, 1, start=True)
    agent.step(0, 2, start=True)
    assert agent.cohort.columns()["cause"] == [cause]


def test_a_ninth_cause_replaces_the_one_that_learnt_longest_ago():
    agent, causes = Participant(switch=1, fresh=1e9), []
    for _ in range(12):
        agent.step(0, 1, start=True)
        causes.append(agent.cohort.columns()["cause"][0])
        assert agent.ask(0, (2, 1)) == pytest.approx(expit(1 / 2))  # each starts from nothing
    assert causes == [*range(9), 0, 1, 2]


def test_a_chain_stops_after_one_two_or_three_reads():
    agent = Participant(onward=0.6, guess=0.2)
    agent.step(0, 1)
    agent.step(1, 2)
    # State 2 comes to mind on the second read, at half of a half.
    assert agent.ask(0, (3, 2)) == pytest.approx(0.1 + 0.8 * (0.4 / 2 + 0.6 * expit(1 / 4)))


@pytest.mark.parametrize(("optimism", "odds"), [(0, 1), (2 * np.log(3), 3)])
def test_a_chain_adds_up_payoffs_and_leans_towards_the_better_door(optimism, odds):
    agent = Participant("earn", payoff_rate=1, onward=1, optimism=optimism)
    agent.step(0, 1, pay=0)
    agent.step(0, 2, pay=0)  # each door now has a weight of 1/3
    agent.step(2, pay=0.75)  # 1/2 above the mean payoff so far
    assert agent.ask(None, (3, 0)) == pytest.approx(expit(2 / 3 * odds / (odds + 1) / 2))


def test_attention_is_summed_out_exactly():
    settings = {"beta": 6, "blur": 2, "focus": 1, "tracking": 0, "coupling": 0, "shift": 0.2}
    agent = Participant(**settings, blur_up=0.3, blur_down=0.1)
    actions = [1, 0, 0, 1, 1]  # 1 is right
    found = [agent.step(0, 2, options=(1, 2), action=action) for action in actions]

    levels = np.arange(4) / 3
    usual = np.exp(-levels) / np.exp(-levels).sum()
    wander = 0.8 * np.eye(4) + 0.2 * usual
    up, down = 0.3 * np.eye(4, k=1), 0.1 * np.eye(4, k=-1)
    moves = [wander @ (step + np.diag(1 - step.sum(axis=1))) for step in (up, down)]
    total = 0.0
    for path in product(range(4), repeat=len(actions)):
        chance = usual[path[0]]
        for t, action in enumerate(actions):
            chance *= expit((2 * action - 1) * 6 * np.exp(-2 * levels[path[t]]) * t / (t + 1))
            chance *= moves[action][path[t], path[t + 1]] if t + 1 < len(actions) else 1
        total += chance
    assert np.where(actions, found, 1 - np.array(found)).prod() == pytest.approx(total)


def test_a_habit_follows_the_option_and_spreads_to_similar_stimuli():
    agent = Participant(prior=0, habit_rate=2, correction=0.5, width=0.25, fade=0.5)
    agent.step(0, 1, options=(1, 2), action=1)  # chose 2 and was taught 1: 2 / 2 - 0.5 / 2
    assert agent.ask(0, (1, 2)) == pytest.approx(expit(0.75))
    assert agent.ask(0, (2, 1)) == pytest.approx(expit(-0.75))
    assert agent.ask(3, (1, 2)) == pytest.approx(expit(0.75 * np.exp(-0.5)))
    agent.step(3, options=(0, 3))
    assert agent.ask(0, (1, 2)) == pytest.approx(expit(0.375))


def test_a_missed_response_forms_no_habit_and_the_next_one_does():
    agent = Participant(prior=0, habit_rate=2)
    agent.step(0, options=(1, 2), missed=True)
    assert agent.step(0, options=(1, 2)) == pytest.approx(0.5)
    assert agent.ask(0, (1, 2)) == pytest.approx(expit(-1))


def test_a_frozen_schema_learns_nothing():
    agent = Participant()
    agent.step(0, 2)
    agent.cohort.freeze()
    agent.step(0, 2)
    assert agent.ask(0, (1, 2)) == pytest.approx(expit(1 / 2))


def test_a_full_store_drops_its_oldest_key_and_merges_equal_ones():
    store, one = Store(1, 1, 1), np.ones(1)
    for key in [*range(CAPACITY + 1), 5]:
        store.write(one > 0, np.array([[key]], float), np.ones((1, 1)), one)
    sums, nearest = store.read(np.array([[[0.0], [1.0], [5.0]]]), 50 * one)
    np.testing.assert_allclose(sums[0, :, 0], [0, 1, 2], atol=1e-12)
    assert nearest[0].tolist() == [1, 0, 0]


def test_members_with_different_settings_do_not_affect_each_other():
    model = ModelSpec.named("episodic-schema").on("EGO-Momennejad-v0", {})
    values = [{"gain": 1.0, "switch": 0.1}, {"beta": 3.0, "optimism": 3.0}]
    together = model.at(values).simulate(2, 0).answers
    for member, own in enumerate(values):
        alone = model.at([own]).simulate(2, 0).answers
        rows = together["participant"] == member
        np.testing.assert_allclose(together["p_action_1"][rows], alone["p_action_1"][rows])


def test_images_and_unbounded_stimuli_are_refused():
    for stimulus, message in (
        (spaces.Box(0, 255, (8, 8, 3), np.uint8), "shows images"),
        (spaces.Box(-np.inf, np.inf, (4,)), "finite low and high"),
    ):
        task = Task(observation_space(stimulus, vector(2), vector(2)), "match")
        with pytest.raises(UsageError, match=message):
            MODEL.check(SchemaConfig(), task)


def test_every_paradigm_has_the_same_values_and_the_marks_name_findings():
    for presets in MODEL.presets.values():
        assert {name: replace(own, options={}) for name, own in presets.items()} == PRESETS
    for preset in PRESETS.values():
        assert len(select(preset.tuned_on)) == len(preset.tuned_on)
        assert not any("1b" in name for name in preset.tuned_on)
    assert set(PRESETS["core"].settings) <= {spec.name for spec in fields(SchemaConfig)}


def simulate(env, conditions, participants, options=None, **settings):
    model = ModelSpec.named("episodic-schema").fixing(settings).for_design(env, options or {})
    model = model.taking(named_conditions=conditions)
    return model.simulate(participants, seed=0)


@cache
def measure(name, conditions, participants, **settings):
    ((env, finding),) = select([name])
    trials = simulate(env, conditions, participants, needed_options(finding, env), **settings)
    with without_intervals():
        return finding.measure(trials).value


FIXED_ATTENTION = dict.fromkeys(("blur_up", "blur_down", "lag_up", "lag_down"), 0)

# A lesion, the finding that depends on it, the conditions that this needs, and its least change.
LESIONS = [
    ({"fresh": 0}, "beukers-blocked-accuracy", ("blocked",), -0.2),
    ({"sensitivity": 0}, "beukers-blocked-accuracy", ("blocked",), -0.05),
    ({"cue_weight": 0}, "flesch-blocked-accuracy", ("blocked",), -0.1),
    ({"spread": 0, "cue_spread": 0}, "beukers-interleaved-spread", ("interleaved",), -0.05),
    ({"follow": 1}, "beukers-first-story-of-block-3", ("blocked",), 0.1),
    ({"gain": 0}, "duncan-shohamy-old-value", ("orthogonal",), -0.15),
    ({"gate": 0}, "duncan-shohamy-scene-at-choice", ("orthogonal",), -0.2),
    ({"decay": 0}, "momennejad-reward-revalues", ("reward",), -0.2),
    ({"onward": 0}, "triads-inference", ("hybrid",), -0.2),
    ({"payoff_rate": 0}, "momennejad-reward-revalues", ("reward",), -0.2),
    ({"optimism": 0}, "momennejad-choice-policy", ("policy",), -0.03),
    ({"blur": 0}, "flesch-blocked-spread", ("blocked",), -0.02),
    (FIXED_ATTENTION, "beukers-first-story-of-block-4", ("blocked",), -0.1),
]


@pytest.mark.parametrize(("lesion", "name", "conditions", "least"), LESIONS, ids=str)
def test_a_lesion_removes_its_effect(lesion, name, conditions, least):
    change = measure(name, conditions, 60, **lesion) - measure(name, conditions, 60)
    assert change / least > 1


def test_salience_lets_the_payoff_weights_find_the_lucky_colour():
    def lucky_share(**lesion):
        rows = simulate("EpisodicPolicy-LuckyColor-v0", ("anti-episodic",), 60, **lesion).answers
        left_is_lucky = rows["left_colour"] == rows["lucky"]
        return rows["p_action_1"].mask(left_is_lucky, 1 - rows["p_action_1"]).mean()

    assert lucky_share() > 0.57
    assert lucky_share(salience=0) < 0.55


def test_drift_lets_card_sorting_follow_a_new_rule():
    def late_accuracy(**lesion):
        short = {"sequences": 1, "rules_per_factor": 1, "block_trials": 200}
        short |= {"validation_trials": 2, "context_tests": "none"}
        rows = simulate("WiNN-WCST-v0", ("seen",), 20, short, **lesion).answers
        return rows.query("phase == 'test' and position >= 150")["p_correct"].mean()

    assert late_accuracy() > late_accuracy(drift=0) + 0.05
