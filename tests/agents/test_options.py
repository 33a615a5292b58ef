"""The models on more than two options, and on sessions that end at different times."""

import numpy as np
import pytest
from scipy.special import softmax

from mnemogym.agents import find_model
from mnemogym.agents.backend import MadeUpSessions
from mnemogym.agents.choice import choose, draw
from mnemogym.envs.paradigm import observation_space, vector
from mnemogym.envs.sessions import Sessions
from mnemogym.interface import Setup, Task


def build(agent, task, members, **settings):
    model = find_model(agent)
    config = model.config.of({**model.preset("any", None)[1].settings, **settings})
    model.check_task(agent, config, task)
    return model.build([config] * len(members), Setup(task, [*map(np.random.default_rng, members)]))


def play(agent, paradigm, members, **settings):
    """Return the sessions, and the probabilities as (members, steps, options)."""
    cohort = build(agent, paradigm.task(), members, **settings)
    rngs = [np.random.default_rng([member, 1]) for member in members]
    sessions, answers = Sessions.of(paradigm, [paradigm.draw(rng) for rng in rngs]), []
    observation = sessions.observe()
    while not sessions.over:
        answers.append(cohort.act(observation))
        action = draw(answers[-1], np.array([rng.random() for rng in rngs])) * sessions.asked()
        sessions.advance(action)
        after = sessions.observe()
        cohort.learn(observation, action, after)
        observation = after
    return sessions, np.stack(answers, axis=1)


def test_choose_is_a_softmax_over_the_leads_and_splits_ties_at_temperature_zero():
    leads = np.array([[np.log(4), np.log(9)], [3, 3], [0, -1], [-1, -2], [1e4, 0]])
    expected = [[1 / 6, 2 / 6, 3 / 6], [0, 0.5, 0.5], [0.5, 0.5, 0], [1, 0, 0], [0, 1, 0]]
    assert choose(leads, np.array([2, 0, 0, 0, 1])) == pytest.approx(np.array(expected))
    assert np.isnan(choose(np.array([[np.nan, 1.0]]), 1.0)).all()  # so that divergence is reported


def test_draw_counts_from_the_last_action_and_never_takes_an_impossible_one():
    uniform = np.array([0, 0.49, 0.5, 0.74, 0.75, 0.999])
    assert draw(np.array([0.25, 0.25, 0, 0.5]), uniform).tolist() == [3, 3, 1, 1, 0, 0]
    assert draw(np.array([0.5, 0.5]), uniform).tolist() == [1, 1, 0, 0, 0, 0]


def dense_task(goal, n_options):
    return Task(
        observation_space(vector(5), vector(5), vector(5 + (goal == "earn")), n_options), goal
    )


@pytest.mark.parametrize(
    ("agent", "goal", "settings"),
    [
        ("lstm", "match", {}),
        ("ego", "match", {"temperature": 1}),
        ("ego", "match", {"temperature": 1, "choice": "sum", "semantic_units": 4}),
        ("ego", "earn", {"temperature": 0.1}),
        ("episodic-schema", "match", {"beta": 3}),
        ("episodic-schema", "match", {"beta": 3, "relative": False}),
        ("episodic-schema", "earn", {"beta": 3}),
    ],
)
def test_reordering_the_options_reorders_the_probabilities(agent, goal, settings):
    task, rng, spread = dense_task(goal, 4), np.random.default_rng(0), 0
    plain, reordered = (build(agent, task, range(3), **settings) for _ in range(2))
    sessions = MadeUpSessions(task, 3)
    for _ in range(40):
        seen, order = sessions.observe(), rng.permutation(4)
        moved = seen | {f"option_{i}": seen[f"option_{j}"] for i, j in enumerate(order)}
        p = plain.act(seen)
        assert reordered.act(moved) == pytest.approx(p[:, order], abs=1e-6)
        assert p.sum(axis=1) == pytest.approx(1)
        action, spread = rng.integers(4, size=3), max(spread, np.ptp(p))
        sessions.advance(action)
        plain.learn(seen, action, sessions.observe())
        reordered.learn(moved, order.argsort()[action], sessions.observe())
    assert spread > 0.1


@pytest.mark.parametrize(
    ("agent", "goal", "settings"),
    [
        ("lstm", "match", {}),
        ("lstm", "earn", {}),
        ("ego", "match", {}),
        ("ego", "earn", {}),
        ("ego", "earn", {"assembly": "rollout"}),
    ],
)
def test_the_kernel_agrees_with_the_definition_on_sixteen_options(agent, goal, settings):
    model = find_model(agent)
    config = model.config.of(settings)
    assert model.build.__self__.difference([config], dense_task(goal, 16)) == ""


@pytest.mark.parametrize("goal", ["match", "earn"])
@pytest.mark.parametrize("agent", ["lstm", "ego", "episodic-schema"])
def test_it_learns_each_of_three_answers(to_criterion, agent, goal):
    sessions, answers = play(agent, to_criterion(goal=goal), range(30))
    right = sessions.column("correct_action")
    p_right = np.take_along_axis(answers, right[..., None], axis=2)[..., 0]
    for action in range(3):
        assert p_right[:, -20:][right[:, -20:] == action].mean() > 0.6


class One:
    """One participant among four one-hot states, of which the last three are the options."""

    def __init__(self, agent, goal, options=None, **settings):
        task = Task(observation_space(vector(4), vector(4), vector(4 + (goal == "earn")), 3), goal)
        self.cohort = build(agent, task, [0], **settings)
        self.options = np.eye(4)[1:] if options is None else np.array(options, float)

    def step(self, feedback, action=0, state=0, asked=True):
        seen = {f"option_{i}": option[None] * asked for i, option in enumerate(self.options)}
        seen |= {"stimulus": np.eye(4)[[state]], "asked": np.array([[asked]])}
        p = self.cohort.act(seen | {"start": np.zeros((1, 1))})[0]
        after = {"feedback": np.array([feedback], float), "feedback_shown": np.ones((1, 1))}
        self.cohort.learn(seen, np.array([action]), after)
        return p


# With no weight on the context, every episode of a state has the same share of a read.
BY_STATE = {"state_weight": 1, "reads": 1, "temperature": 1, "learning_rate": 0}


def test_ego_matches_the_frequencies_of_three_outcomes():
    agent = One("ego", "match", **BY_STATE)
    for outcome in (1, 2, 2, 3, 3, 3):
        agent.step(np.eye(4)[outcome])
    assert agent.step(np.eye(4)[1]) == pytest.approx([1 / 6, 2 / 6, 3 / 6])
    columns = agent.cohort.columns()
    assert [*columns["preference"], *columns["preference_2"]] == pytest.approx(np.log([2, 3]))


def test_ego_s_sum_rule_is_the_two_option_rule_between_even_neighbours():
    levels = [[0, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 1]]
    agent = One("ego", "match", levels, choice="sum", **BY_STATE)
    agent.step([1, 1, 0.5, 0])
    # The predicted level, 2.5, is 1.5 past the first boundary and 0.5 short of the second.
    assert agent.step(levels[0]) == pytest.approx(softmax([0, 1.5, 1.0]))


@pytest.mark.parametrize("assembly", ["prediction", "rollout"])
def test_ego_reads_each_option_s_payoff(assembly):
    agent, payoffs = One("ego", "earn", assembly=assembly, **BY_STATE), [0.25, 1.0, 0.5]
    for state, payoff in enumerate(payoffs, 1):
        agent.step([*np.eye(4)[state], payoff], state=state, asked=False)
    assert agent.step([0, 1, 0, 0, 0]) == pytest.approx(softmax(payoffs), abs=1e-6)


SCHEMA = {"fresh": 0, "cue_weight": 0, "spread": 0, "prior": 1, "drift": 0, "gain": 0, "onward": 0}
SCHEMA |= {"beta": 1, "guess": 0, "blur": 0, "follow": 1, "habit_rate": 0, "correction": 0}


def test_a_schema_scores_each_option_by_its_distance_from_the_prediction():
    agent = One("episodic-schema", "match", **SCHEMA | {"guess": 0.3})
    agent.step(np.eye(4)[3])  # the weight is now 1/2, and options are 2 apart in squared distance
    assert agent.step(np.eye(4)[3]) == pytest.approx(0.1 + 0.7 * softmax([0, 0, 1 / 4]))


def test_a_habit_grows_towards_the_option_taken_and_the_one_taught():
    agent = One(
        "episodic-schema", "match", **SCHEMA | {"prior": 0, "habit_rate": 3, "correction": 1}
    )
    agent.step(np.eye(4)[2], action=2)  # option 1 was right
    # H = (3 o_2 + o_1 - 4 mean) / √2, and the pull on an option is H · o / √2.
    assert agent.step(np.eye(4)[2]) == pytest.approx(softmax([0, 1 / 2, 3 / 2]))


def test_feedback_that_is_equally_near_two_options_corrects_no_habit():
    agent = One("episodic-schema", "match", **SCHEMA | {"prior": 0, "correction": 1})
    for between in ([0, 0.5, 0.5, 0], [0, 0, 0.5, 0.5], [1, 0, 0, 0]):
        agent.step(between)
    assert agent.step(np.eye(4)[1]) == pytest.approx([1 / 3] * 3)


def test_a_payoff_moves_the_other_options_by_equal_shares_the_other_way():
    agent = One("episodic-schema", "earn", **SCHEMA | {"payoff_rate": 1})
    agent.step([0, 1, 0, 0, 0], action=0)
    agent.step([0, 0, 0, 1, 1], action=2)  # 1/2 above the mean payoff
    assert agent.step([0, 1, 0, 0, 0]) == pytest.approx(softmax([-1 / 4, -1 / 4, 1 / 2]))


@pytest.mark.parametrize(
    ("agent", "goal", "choices", "settings"),
    [
        *((a, g, 3, {}) for a in ("lstm", "ego", "episodic-schema") for g in ("match", "earn")),
        ("ego", "earn", 3, {"assembly": "rollout", "temperature": 1, "rollouts": 5}),
        ("latent-cause", "match", 2, {}),
        ("hybrid", "earn", 2, {}),
        ("hebbian-gating", "match", 2, {}),
        ("sparsity", "match", 2, {"epochs": 3, "pretraining_epochs": 3}),
        ("winn", "match", 2, {}),
    ],
)
def test_a_member_plays_as_if_alone_while_others_finish(
    to_criterion, agent, goal, choices, settings
):
    paradigm = to_criterion(goal=goal, choices=choices, trials=30, criterion=4)
    sessions, together = play(agent, paradigm, range(5), **settings)
    assert sessions.lengths.min() < sessions.lengths.max()
    assert np.isfinite(together).all()
    last = int(sessions.lengths.argmax())
    assert play(agent, paradigm, [last], **settings)[1][0] == pytest.approx(
        together[last], abs=1e-5
    )
