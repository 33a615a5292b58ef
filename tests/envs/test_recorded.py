"""Each paradigm refuses recorded sessions that vary in what it holds fixed, and no others."""

from dataclasses import replace

import numpy as np
import pytest

from mnemogym.envs import make_paradigm
from mnemogym.envs.recorded import previous
from mnemogym.envs.sessions import Sessions
from mnemogym.envs.tiers import EXPERIMENTS, TIERS
from mnemogym.errors import UsageError

TREES, STORIES, JOURNEYS = "EGO-Flesch-v0", "EGO-Beukers-v0", "EGO-Momennejad-v0"
CARDS, COLOURS = "EpisodicPolicy-DuncanShohamy-v0", "EpisodicPolicy-LuckyColor-v0"
TRIADS, GRAPH, ROOMS = "Sparsity-Triads-v0", "Sparsity-GraphDistance-v0", "WiNN-WCST-v0"
FEW_ROOMS = {"observation": "factors", "sequences": 1, "block_trials": 10}
OPTIONS = [
    *((env, FEW_ROOMS if env == ROOMS else {}) for env in (*EXPERIMENTS, *TIERS)),
    (TREES, {"protocol": "sim"}),
    (TREES, {"rules": "diagonal", "shuffle_roles": False}),
    (STORIES, {"layout": "reference", "noise": 1.0, "test_stories": 1}),
    (STORIES, {"layout": "paper", "graphs": 8, "story_states": 12, "test_stories": 1}),
    (JOURNEYS, {"experiment": 2}),
    (JOURNEYS, {"experiment": 2, "learning_trajectories": 2, "relearning_trajectories": 1}),
    (JOURNEYS, {"learning_trajectories": 2, "relearning_trajectories": 1}),
    (CARDS, {"correlation": -0.5, "min_lag": 1, "lead_in": 1}),
    (COLOURS, {"min_block": 1, "max_block": 1}),
    (TRIADS, {"triads": 2, "repetitions": 1}),
    (GRAPH, {"lists": "fresh", "repetitions": 1}),
    (ROOMS, FEW_ROOMS | {"block_trials": 2}),
]


def recorded(paradigm, skill=0.7, seed=0):
    """Return the columns and the actions of a simulated participant, as a lab would record them."""
    rng = np.random.default_rng(seed)
    sessions = Sessions.of(paradigm, [paradigm.draw(rng)])
    actions = []
    for step in range(paradigm.n_steps()):
        best = sessions.row(0, step)["correct_action"]
        action = rng.integers(2) if best < 0 else best ^ (rng.random() >= skill)
        actions.append(action if sessions.asked()[0] else np.nan)
        sessions.advance(np.array([int(actions[-1] == 1)]))
    history = sessions.history()
    return {name: np.array(history[name][0]) for name in paradigm.COLUMNS}, np.array(actions, float)


def check(paradigm, table, actions, rows=slice(None), without=()):
    columns = {name: values[rows] for name, values in table.items() if name not in without}
    paradigm.check_recorded(paradigm.checked(columns), actions[rows])


def chosen(table, actions, otherwise):
    return np.where(np.isnan(actions), otherwise, np.where(actions, table["right"], table["left"]))


def test_previous_finds_the_latest_row_with_the_same_keys():
    first, second = np.array([1, 2, 1, 1, 2, 1]), np.array([0, 0, 0, 5, 0, 0])
    assert previous(first, second).tolist() == [-1, -1, 0, -1, 1, 2]
    assert previous(first, among=np.arange(6) != 2).tolist() == [-1, -1, -1, 0, 1, 3]


@pytest.mark.parametrize(("env", "options"), OPTIONS)
def test_all_that_a_paradigm_draws_is_accepted(env, options):
    for seed, paradigm in enumerate(make_paradigm(env, options).mixture("all")):
        table, actions = recorded(paradigm, skill=(0.7, 1, 0)[seed % 3], seed=seed)
        derived = [name for name, column in paradigm.COLUMNS.items() if column.derived]
        check(paradigm, table, actions)
        check(paradigm, table, actions, without=derived)
        check(paradigm, table, np.full(len(actions), np.nan))
        check(paradigm, table, actions, slice(len(actions) // 2))  # a dropout
        check(paradigm, table, actions, slice(1))
        if env != ROOMS and "Episodic" not in env:
            check(paradigm, table, actions, ~np.isnan(actions))  # the questions alone


@pytest.mark.parametrize("rules", ["cardinal", "diagonal"])
@pytest.mark.parametrize("skill", [0.7, 1])
def test_earnings_are_not_taken_for_a_trees_payoff(rules, skill):
    paradigm = make_paradigm(TREES, {"rules": rules})
    table, actions = recorded(paradigm, skill)
    payoff = table["reward_if_accepted"]
    for wrong in (payoff * (actions == 1), payoff * (table["phase"] == "train")):
        with pytest.raises(UsageError, match=r"step \d+, .*not what was earned"):
            check(paradigm, table | {"reward_if_accepted": wrong}, actions)


def test_a_trees_payoff_may_reverse_with_the_rule_but_not_with_the_choice():
    paradigm = make_paradigm(TREES, {})
    table, actions = recorded(paradigm)
    payoff, step = table["reward_if_accepted"], np.arange(len(actions))
    check(paradigm, table | {"reward_if_accepted": np.where(step < 100, payoff, -payoff)}, actions)
    check(paradigm, table, (payoff != 0).astype(float))  # rejects just the trees that pay 0
    typo = np.flatnonzero(payoff)[-1]
    for flipped, match in ((actions == 0, "same tree"), (step == typo, f"step {typo},")):
        wrong = np.where(flipped, -payoff, payoff)
        with pytest.raises(UsageError, match=match):
            check(paradigm, table | {"reward_if_accepted": wrong}, actions)


@pytest.mark.parametrize("questions_only", [False, True])
@pytest.mark.parametrize(
    ("env", "answer"), [(STORIES, "next_state"), (TRIADS, "partner"), (GRAPH, "partner")]
)
def test_the_choice_is_not_taken_for_the_right_answer(env, answer, questions_only):
    paradigm = make_paradigm(env, {})
    table, actions = recorded(paradigm, skill=0.5)
    if questions_only and env == TRIADS:  # the test taken twice, as each question comes once
        again = np.r_[np.arange(len(actions)), -36:0]
        table = {name: values[again] for name, values in table.items()}
        actions = np.r_[actions, 1 - actions[-36:]]
    table[answer] = chosen(table, actions, table[answer])
    with pytest.raises(UsageError, match=rf"step \d+, .*{answer}.* not the \w+ chosen"):
        check(paradigm, table, actions, ~np.isnan(actions) | (not questions_only))


def test_an_object_cannot_be_both_right_and_wrong_for_one_cue():
    table = {"item": [2, 2], "partner": [0, 3], "left": [0, 0], "right": [6, 3]}
    table |= {"stream": ["blocked"] * 2, "pair": ["AC"] * 2}
    with pytest.raises(UsageError, match=r"step 1, .*both a right and a wrong"):
        check(make_paradigm(TRIADS, {}), table, np.array([0.0, 1.0]))


@pytest.mark.parametrize("condition", ["reward", "transition", "control"])
@pytest.mark.parametrize("errors", [[0], [1], [0, 1]])
def test_the_chosen_start_is_not_taken_for_the_better_one(condition, errors):
    paradigm = make_paradigm(JOURNEYS, {"condition": condition})
    table, actions = recorded(paradigm, skill=1)
    probes = np.flatnonzero(table["left"] >= 0)[errors]
    actions[probes] = 1 - actions[probes]
    with pytest.raises(UsageError, match=rf"step {probes[0]}, .*not the one chosen"):
        check(paradigm, table | {"better": chosen(table, actions, -1)}, actions)


def test_revaluation_needs_no_baseline_and_no_mark_where_relearning_begins():
    paradigm = make_paradigm(JOURNEYS, {})
    table, actions = recorded(paradigm)
    rows = table["phase"] != "baseline"
    table["phase"][table["phase"] == "relearning"] = "learning"
    check(paradigm, table, actions, rows)
    with pytest.raises(UsageError, match="Check the condition"):
        check(replace(paradigm, condition="control"), *recorded(paradigm))


@pytest.mark.parametrize("env", [CARDS, COLOURS])
def test_a_card_that_was_never_turned_over_may_have_any_value(env):
    paradigm = make_paradigm(env, {})
    table, actions = recorded(paradigm)
    for side, name in enumerate(("left_value", "right_value")):
        table[name][(actions == 1 - side) & (table["old_side"] != side)] = 0
    check(paradigm, table, actions)
    for side, name in enumerate(("left_value", "right_value")):
        table[name][actions == 1 - side] = 0
    with pytest.raises(UsageError, match="not what was earned"):
        check(paradigm, table, actions)


def last(values, new):
    return np.append(values[:-1], new)


@pytest.mark.parametrize(
    ("env", "name", "wrong", "message"),
    [
        (STORIES, "left", lambda t, a: np.where(t["left"] < 0, -1, t["right"]), "one other state"),
        (JOURNEYS, "payoff", lambda t, a: t["payoff"].cumsum() % 10, "not a total"),
        (CARDS, "scene_familiar", lambda t, a: 1 - t["scene_familiar"], "shown before"),
        (COLOURS, "left_colour", lambda t, a: t["left_colour"] ^ (a == 1), "another colour"),
        (COLOURS, "lucky", lambda t, a: t["lucky"] ^ (t["left_colour"] == 1), "not its side"),
        (TRIADS, "stream", lambda t, a: np.where(a == 1, "blocked", "interleaved"), "stream is"),
        (TRIADS, "pair", lambda t, a: np.where(a == 1, "AB", "AC"), "pair is"),
        (GRAPH, "difference", lambda t, a: last(t["difference"], 9), "step 907, .*difference is 9"),
        (ROOMS, "rule_floor", lambda t, a: t["scene"] // 48_000, "not the scene's levels"),
        (ROOMS, "block", lambda t, a: t["sequence"], "step 10, .*within a block"),
    ],
)
def test_a_miscoded_column_is_named(env, name, wrong, message):
    paradigm = make_paradigm(env, FEW_ROOMS if env == ROOMS else {})
    table, actions = recorded(paradigm)
    with pytest.raises(UsageError, match=message):
        check(paradigm, table | {name: wrong(table, actions)}, actions)
