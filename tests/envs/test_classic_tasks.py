"""The memory load, hidden feature and two-step tasks, against their published designs."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.envs import make_paradigm
from mnemogym.envs.batch import OneStream, Streams
from mnemogym.envs.hidden_feature import HiddenFeature
from mnemogym.envs.memory_load import MemoryLoad
from mnemogym.envs.returns import reference_returns
from mnemogym.envs.sessions import Sessions, lay_out
from mnemogym.envs.two_step import TwoStep
from mnemogym.errors import UsageError

LOAD, FEATURE, FLIGHTS = "Classic-RLWM-v0", "Classic-HiddenFeature-v0", "Classic-TwoStep-v0"
STREAMS = {
    "apart": lambda n: Streams(np.random.default_rng(0).spawn(n)),
    "together": lambda n: OneStream(np.random.default_rng(0), n),
}


def drawn(paradigm, sessions, how="apart"):
    history = Sessions.drawn(paradigm, STREAMS[how](sessions)).history()
    table = pd.DataFrame({name: column.ravel() for name, column in history.items()})
    return table.assign(session=np.arange(sessions).repeat(paradigm.n_steps()))


def on(vector):
    return np.flatnonzero(vector).tolist()


@pytest.mark.parametrize("env", [LOAD, FEATURE, FLIGHTS])
def test_the_contract_is_kept(env):
    mnemogym.check(env, **make_paradigm(env, {}).SHORT)
    mnemogym.check(env, **make_paradigm(env, {}).SHORT, shuffle_roles=False)


@pytest.mark.parametrize("how", STREAMS)
def test_each_block_shows_new_pictures_nine_times(how):
    rows = drawn(MemoryLoad(), 30, how)
    trials = rows[rows["asked"]]
    pictures = trials.groupby(["session", "picture"]).agg(
        showings=("key", "size"), keys=("key", "nunique"), blocks=("block", "nunique")
    )
    assert len(pictures) == 30 * 66 and (pictures == [9, 1, 1]).all(axis=None)
    blocks = rows.groupby(["session", "block"])
    assert (blocks["picture"].first() == -1).all()
    assert (blocks.size() == 1 + 9 * blocks["set_size"].first()).all()
    orders = blocks["set_size"].first().unstack()
    assert len(orders.drop_duplicates()) == 30
    assert sorted(orders.iloc[0]) == sorted([2, 3, 2, 5, 6, 4, 2, 3, 6, 5, 4, 2, 3, 2, 5, 6, 4, 2])
    assert (trials.groupby("picture")["key"].nunique() == 3).all()


# Counted in collins2012: the share of blocks in which the keys have so many pictures each, and the
# share of each delay, from 1 up, in the first nine showings.
PEOPLES_SPLITS = {
    2: {"2": 0.18, "11": 0.82},
    3: {"21": 0.5, "111": 0.5},
    4: {"31": 0.34, "22": 0.35, "211": 0.32},
    5: {"32": 0.32, "311": 0.34, "221": 0.34},
    6: {"321": 0.33, "222": 0.67},
}
PEOPLES_DELAYS = {
    2: [0.366, 0.325, 0.309],
    3: [0.225, 0.207, 0.198, 0.188, 0.182],
    4: [0.168, 0.156, 0.142, 0.132, 0.139, 0.134, 0.129],
    5: [0.141, 0.113, 0.113, 0.111, 0.105, 0.105, 0.106, 0.102, 0.103],
    6: [0.111, 0.101, 0.095, 0.091, 0.090, 0.086, 0.090, 0.084, 0.088, 0.081, 0.084],
}


@pytest.mark.parametrize("how", STREAMS)
def test_keys_and_delays_are_those_that_people_had(how):
    trials = drawn(MemoryLoad(), 100, how).query("asked")
    for size, rows in trials.groupby("set_size"):
        keys = rows.drop_duplicates(["session", "picture"]).groupby(["session", "block"])["key"]
        splits = keys.agg(lambda key: "".join(map(str, key.value_counts())))
        shares = splits.value_counts(normalize=True).to_dict()
        assert shares == pytest.approx(PEOPLES_SPLITS[size], abs=0.04)
        delays = rows.reset_index().groupby(["session", "picture"])["index"].diff()
        shares = delays.value_counts(normalize=True).sort_index().tolist()
        assert shares == pytest.approx(PEOPLES_DELAYS[size], abs=0.035)
        # Neither a picture's place in its set, nor coming first, tells its key.
        place = (rows["picture"] - rows["first_picture"]) % 66
        assert pd.crosstab(place, rows["key"], normalize="index").to_numpy().max() < 0.43
        assert keys.first().value_counts(normalize=True).max() < 0.43


@pytest.mark.parametrize(("sizes", "showings"), [([1], 1), ([1, 12, 7], 2), ([12, 1, 2], 100)])
def test_any_set_shows_each_picture_equally_often_and_without_a_long_wait(sizes, showings):
    trials = drawn(MemoryLoad(set_sizes=sizes, showings=showings), 5).query("asked").reset_index()
    pictures = trials.groupby(["session", "picture"])["index"]
    assert pictures.size().tolist() == [showings] * (5 * sum(sizes))
    assert (pictures.diff().fillna(0) < 2 * trials["set_size"]).all()


def test_a_block_opens_with_its_pictures_and_feedback_tells_only_right_or_wrong():
    schedule = {"block": [0] * 4, "set_size": [3] * 4, "first_picture": [65] * 4}
    schedule |= {"picture": [-1, 0, 65, 1], "key": [-1, 2, 0, 0]}
    env = gym.make(LOAD, render_mode="ansi")
    opening, _ = env.reset(options={"schedule": schedule})
    assert on(opening["stimulus"]) == [0, 1, 65] and opening["start"] and not opening["asked"]
    trial, reward, *_ = env.step(2)
    assert on(trial["stimulus"]) == [0] and reward == 0 and not trial["feedback_shown"]
    for action, feedback, word in (
        (2, [0, 0, 1, 1], "Correct"),
        (1, [0, 1, 0, 0], "Wrong"),
        (0, [1, 0, 0, 1], "Correct"),
    ):
        after, reward, *_ = env.step(action)
        assert after["feedback"].tolist() == feedback and reward == feedback[-1]
        assert f"Feedback: {word}" in env.render()


@pytest.mark.parametrize("given", ["2,3,6", "2 3 6", "[2, 3, 6]", (2, 3, 6), np.array([2, 3, 6])])
def test_set_sizes_are_a_list_or_text(given):
    assert MemoryLoad(set_sizes=given).n_steps() == 3 + 9 * 11


@pytest.mark.parametrize("given", ["", "two", [0], [13], [2.5], [6] * 200, None])
def test_other_set_sizes_are_refused(given):
    with pytest.raises(UsageError, match="set_sizes"):
        MemoryLoad(set_sizes=given)


@pytest.mark.parametrize("how", STREAMS)
def test_the_hidden_feature_pays_and_changes_as_it_did_for_people(how):
    rows = drawn(HiddenFeature(), 100, how)
    best = rows["correct_action"].to_numpy()
    pays = rows[["pays_0", "pays_1", "pays_2"]].to_numpy()
    has = np.equal.outer(best, range(3))
    assert (pays[has].mean(), pays[~has].mean()) == pytest.approx((0.8, 0.2), abs=0.01)
    for i, dimension in enumerate(("colour", "shape", "pattern")):
        cards = rows.filter(like=dimension).to_numpy()
        assert (np.sort(cards) == [0, 1, 2]).all()
        assert (3 * i + cards[has] == rows["feature"])[rows["feature"] // 3 == i].all()
    before = rows.groupby("session")["feature"].shift()
    opens = rows["feature"] != before
    games = rows.groupby(["session", opens.cumsum()]).size()
    whole = games[games.index.get_level_values(0).duplicated(keep="last")]
    assert set(whole) == set(range(16, 26))
    within = (rows["feature"] // 3 == before // 3)[opens & before.notna()]
    assert within.mean() == pytest.approx(1 / 3, abs=0.04)
    assert rows["feature"][before.isna()].nunique() == 9


def test_feedback_is_the_chosen_card_and_its_payoff():
    paradigm = HiddenFeature(trials=40)
    schedule = paradigm.draw(np.random.default_rng(1))
    actions = np.arange(40) % 3
    seen = lay_out(paradigm, schedule, actions).seen
    assert not seen["stimulus"].any() and on(seen["start"]) == [0]
    for t, k in enumerate(actions):
        colour, shape, pattern, pays = (
            schedule[f"{name}_{k}"][t] for name in ("colour", "shape", "pattern", "pays")
        )
        assert on(seen[f"option_{k}"][t]) == [colour, 3 + shape, 6 + pattern]
        assert seen["feedback"][t].tolist() == [*seen[f"option_{k}"][t], pays]


def flights(**columns):
    """Return a schedule in which ship 0 usually flies to planet 1, and only alien 2 pays."""
    fixed = {"pairing": 1, "pays_0": 0, "pays_1": 0, "pays_2": 1, "pays_3": 0}
    fixed |= {"chance_0": 0.3, "chance_1": 0.4, "chance_2": 0.7, "chance_3": 0.3}
    steps = np.arange(len(columns["left"]))
    table = pd.DataFrame({"flight": steps // 2, "stage": 1 + steps % 2, **columns, **fixed})
    return TwoStep().checked(table)


def test_two_flights_by_hand():
    # Ship 0 is on the right, and flies to planet 1. Then it is on the left, and goes astray.
    schedule = flights(left=[1, 1, 0, 0], common=[1, 1, 0, 0])
    script = lay_out(TwoStep(), schedule, [1, 1, 0, 1])
    seen = {key: [on(row) for row in rows] for key, rows in script.seen.items() if rows.ndim > 1}
    assert seen["stimulus"] == [[8], [3], [8], [2]]
    assert seen["option_0"] == [[1], [7], [0], [4]] and seen["option_1"] == [[0], [6], [1], [5]]
    assert seen["feedback"] == [[3], [6, 9], [2], [5]]
    assert script.rewards.tolist() == [[0, 0], [0, 1], [0, 0], [0, 0]]
    assert script.info["correct_action"].tolist() == [1, 1, 0, 1]
    assert script.info["ship"].tolist() == [-1, 0, -1, 0]


def test_the_screens_show_where_the_chosen_ship_went_and_what_the_alien_paid():
    env = gym.make(FLIGHTS, render_mode="ansi")
    env.reset(options={"schedule": flights(left=[1, 1, 0, 0], common=[1, 1, 0, 0])})
    said = []
    for action in (1, 1, 0, 1):
        env.step(action)
        said.append(env.render().splitlines()[0].removeprefix("Feedback: "))
    assert said == [
        "It lands on the blue planet",
        "1 point",
        "It lands on the orange planet",
        "0 points",
    ]


def test_no_ship_flies_after_a_miss():
    script = lay_out(TwoStep(), flights(left=[0] * 4, common=[1] * 4), [-1, 0, 0, 0])
    assert script.seen["asked"].tolist() == [1, 0, 1, 1]
    assert script.seen["feedback_shown"].tolist() == [0, 0, 1, 1]
    assert not script.seen["stimulus"][1].any()


def test_flights_and_payoffs_have_the_published_probabilities():
    schedules = TwoStep().draw_each(np.random.default_rng(0).spawn(100))
    rows = pd.concat(map(pd.DataFrame, schedules)).query("stage == 1")
    chances, pays = (rows.filter(like=name).to_numpy() for name in ("chance", "pays"))
    assert rows["common"].mean() == pytest.approx(0.7, abs=0.015)
    assert chances.min() >= 0.25 - 1e-9 and chances.max() <= 0.75
    moves = np.diff(chances.reshape(100, 125, 4), axis=1)
    assert moves.std() == pytest.approx(0.025, abs=0.002)  # a bounce shortens a few
    assert np.polyfit(chances.ravel(), pays.ravel(), 1) == pytest.approx([1, 0], abs=0.04)
    first = rows.query("flight == 0").filter(regex="pairing|chance").round(6)
    assert len(first.drop_duplicates()) == 2 * 8


def test_chance_and_the_oracle_by_hand():
    assert reference_returns(MemoryLoad(set_sizes=[2, 4])) == pytest.approx((18, 54))
    assert reference_returns(HiddenFeature(trials=100)) == pytest.approx((40, 80))
    # Without drift the best aliens of the two planets pay 0.75 and 0.6, and all four average 0.5.
    chance, oracle = reference_returns(TwoStep(trials=100, drift=0))
    assert (chance, oracle) == pytest.approx((50, 70 * 0.75 + 30 * 0.6), abs=0.3)


@pytest.mark.parametrize(
    ("paradigm", "column", "wrong", "message"),
    [
        (MemoryLoad(), "key", lambda s, a: np.where(s["key"] < 0, -1, a), "not the one pressed"),
        (HiddenFeature(), "feature", lambda s, a: a, "not its card"),
        (TwoStep(), "pairing", lambda s, a: a, "not the planet that was reached"),
        (TwoStep(), "common", lambda s, a: a, "two rows of a flight"),
    ],
)
def test_a_recorded_column_that_holds_the_choice_is_refused(paradigm, column, wrong, message):
    rng = np.random.default_rng(0)
    schedule = paradigm.draw(rng)
    actions = rng.integers(paradigm.task().n_options, size=paradigm.n_steps())
    paradigm.check_recorded(schedule, actions.astype(float))
    with pytest.raises(UsageError, match=message):
        paradigm.check_recorded(
            schedule | {column: wrong(schedule, actions)}, actions.astype(float)
        )


@pytest.mark.parametrize(
    ("paradigm", "said", "unsaid"),
    [
        (HiddenFeature(), "Now and then", "never"),
        (HiddenFeature(trials=20), "may take its place", "Now and then"),
        (HiddenFeature(trials=16), "never changes", "its place"),
        (TwoStep(), "changes slowly", "own chance"),
        (TwoStep(drift=0, p_common=1), "own chance", "may land"),
    ],
)
def test_instructions_follow_the_options(paradigm, said, unsaid):
    assert said in paradigm.instructions() and unsaid not in paradigm.instructions()
