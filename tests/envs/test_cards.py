import gymnasium as gym
import numpy as np
import pytest

import mnemogym  # noqa: F401
from mnemogym.envs.cards import DuncanShohamy, LuckyColor
from mnemogym.envs.sessions import Sessions
from mnemogym.envs.stimuli.cards import feature_bytes, unpacked
from mnemogym.errors import UsageError

DS, LUCKY = "EpisodicPolicy-DuncanShohamy-v0", "EpisodicPolicy-LuckyColor-v0"
RECORDED = {
    "scene": [7, 8, 7, 9],
    "left": [-1, 1, 3, 5],
    "right": [-1, 2, 4, 2],
    "left_value": [-1, 0.25, 0.5, 0.25],
    "right_value": [-1, 1, 0, 1],
}


def play(env, actions, **reset):
    """Return (observation, info, action, reward, next observation) for each step."""
    observation, info = env.reset(**reset)
    steps = []
    for action in actions:
        after, reward, done, _, next_info = env.step(action)
        steps.append((observation, info, action, reward, after))
        observation, info = after, next_info
    assert done
    return steps


def played_at_random(paradigm, sessions):
    """Return the history of sessions, with the action and the reward, without the lead-in."""
    rng = np.random.default_rng(0)
    side_by_side = Sessions(
        paradigm, [paradigm.script(paradigm.draw(rng)) for _ in range(sessions)]
    )
    actions = rng.integers(2, size=(side_by_side.steps, sessions))
    rewards = np.array([side_by_side.advance(action) for action in actions])
    history = side_by_side.history() | {"action": actions.T, "reward": rewards.T}
    return {name: column[:, 10:] for name, column in history.items()}


@pytest.mark.parametrize("env_id", [DS, LUCKY])
@pytest.mark.parametrize("seed", range(3))
def test_what_is_seen_agrees_with_what_was_chosen(env_id, seed):
    actions = np.random.default_rng(seed).integers(2, size=110)
    seen, scenes, chosen, returned = set(), set(), {}, 0
    for step, (now, info, action, reward, after) in enumerate(
        play(gym.make(env_id), actions, seed=seed)
    ):
        assert info["scene_familiar"] == (now["stimulus"].tobytes() in scenes)
        scenes.add(now["stimulus"].tobytes())
        if step < 10:
            assert not any(now[key].any() for key in ("asked", "option_0", "option_1"))
            assert reward == 0 and not after["feedback"].any()
            continue
        cards = now["option_0"], now["option_1"]
        assert after["feedback"].tolist() == [*cards[action], reward]
        assert reward == info[("left_value", "right_value")[action]]
        assert (cards[0][64:] + cards[1][64:]).tolist() == [env_id == LUCKY] * 2
        old = [side for side in (0, 1) if cards[side][:64].tobytes() in seen]
        assert old == ([info["old_side"]] if info["source"] >= 0 else [])
        if old:
            card, value = chosen.pop(info["source"])  # so it returns at most once
            assert 5 <= step - info["source"] <= 30
            assert (cards[old[0]] == card).all()
            assert info[("left_value", "right_value")[old[0]]] == value
            returned += 1
        else:
            chosen[step] = cards[action], reward
        seen.update(card[:64].tobytes() for card in cards)
    assert returned > 30


@pytest.mark.parametrize(
    ("paradigm", "rho"),
    [
        (DuncanShohamy(), 0),
        (DuncanShohamy(condition="correlated"), 1),
        (DuncanShohamy(correlation=-0.5), -0.5),
        (DuncanShohamy(correlation=-0.5, condition="orthogonal"), 0),
        (LuckyColor(), 1),
        (LuckyColor(condition="anti-episodic"), -1),
    ],
)
def test_the_correlation_is_the_one_asked_for(paradigm, rho):
    trials = played_at_random(paradigm, 100)
    measured = np.corrcoef(trials["scene_familiar"].ravel(), trials["source"].ravel() >= 0)[0, 1]
    assert measured == pytest.approx(rho, abs=0.03)


def test_perfect_memory_earns_65_cents_on_an_old_card():
    trials = played_at_random(DuncanShohamy(), 300)
    old, best = trials["source"] >= 0, trials["correct_action"]
    value = np.where(trials["old_side"] == 1, trials["right_value"], trials["left_value"])
    assert ((best < 0) == (~old | (value == 0.5))).all()
    earned = np.where(best == 1, trials["right_value"], trials["left_value"])
    # By hand: (1 + 0.75 + 3 * 0.5) / 5.
    assert earned[old].mean() == pytest.approx(0.65, abs=0.01)
    assert trials["old_side"][old].mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("beside_an_old_card", [False, True])
def test_new_cards_pay_63_in_the_lucky_colour_and_37_in_the_other(beside_an_old_card):
    trials = played_at_random(LuckyColor(), 300)
    new_on_left = trials["old_side"] == (1 if beside_an_old_card else -1)
    lucky = trials["left_colour"] == trials["lucky"]
    assert trials["left_value"][new_on_left & lucky].mean() == pytest.approx(0.63, abs=0.02)
    assert trials["left_value"][new_on_left & ~lucky].mean() == pytest.approx(0.37, abs=0.02)


def test_the_lucky_colour_lasts_16_to_24_trials():
    trials = played_at_random(LuckyColor(), 50)
    lengths = set()
    for lucky, since in zip(trials["lucky"], trials["since_reversal"], strict=True):
        swaps = np.flatnonzero(np.diff(lucky)) + 1
        assert np.flatnonzero(since == 0).tolist() == swaps.tolist()
        assert len(lucky) - swaps[-1] <= 24
        lengths.update(np.diff(swaps, prepend=0))
    assert lengths == set(range(16, 25))


@pytest.mark.parametrize("env_id", [DS, LUCKY])
def test_a_record_of_what_was_shown_replays_exactly(env_id):
    env, actions = gym.make(env_id), np.random.default_rng(1).integers(2, size=110)
    first = play(env, actions, seed=1)
    columns = env.unwrapped.paradigm.COLUMNS
    logged = [name for name, column in columns.items() if not column.derived or name == "lucky"]
    record = {name: [float(step[1][name]) for step in first] for name in logged}
    np.testing.assert_equal(play(env, actions, options={"schedule": record}), first)


def test_in_a_replay_the_card_that_returns_is_the_one_now_chosen():
    env = gym.make(DS)
    _, info, _, reward, _ = play(env, [0, 0, 0, 1], options={"schedule": RECORDED})[-1]
    assert (info["right"], reward, info["correct_action"]) == (1, 0.25, 0)
    _, info, _, reward, _ = play(env, [0, 1, 0, 1], options={"schedule": RECORDED})[-1]
    assert (info["right"], reward, info["correct_action"]) == (2, 1, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"left": [-1, 1, 2, 5]}, "only once"),
        ({"right_value": [-1, 1, -1, 1]}, "right_value does not go with left"),
        ({"scene": [7, 8.5, 7, 9]}, "whole number"),
        ({"source": [-1, 3, -1, -1]}, "earlier step"),
        ({"old_side": [-1, 0, -1, 1]}, "old_side"),
    ],
)
def test_a_schedule_that_contradicts_itself_is_refused(change, message):
    with pytest.raises(UsageError, match=message):
        gym.make(DS).reset(options={"schedule": RECORDED | change})


@pytest.mark.parametrize("options", [{"correlation": 1.5}, {"min_lag": 31}, {"max_block": 3}])
def test_impossible_options_are_refused(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        gym.make(LUCKY, **options)


def test_the_smallest_session_plays():
    options = {"trials": 1, "lead_in": 1, "min_block": 1, "condition": "anti-episodic"}
    lead_in, trial = play(gym.make(LUCKY, **options), [0, 1], seed=0)
    assert (trial[0]["stimulus"] == lead_in[0]["stimulus"]).all()


def test_neighbouring_ids_give_unrelated_vectors():
    vectors = unpacked(feature_bytes(np.arange(2000)))
    overlap = (vectors[1:] * vectors[:-1]).sum(axis=1)
    assert set(np.unique(vectors)) == {-1, 1}
    assert abs(vectors.mean(axis=0)).max() < 0.1
    assert (overlap.mean(), overlap.std()) == pytest.approx((0, 8), abs=0.6)  # 64 coin flips


def test_the_screen_turns_over_the_chosen_card():
    env = gym.make(DS, render_mode="ansi")
    env.reset(options={"schedule": RECORDED})
    env.step(0)
    right_card = env.render().split("[1] ")[1].strip()
    env.step(1)
    assert env.render().startswith(f"Feedback: {right_card} pays $1.00")


def test_noise_flips_its_share_of_entries_anew_at_each_showing():
    actions = np.random.default_rng(0).integers(2, size=110)
    clean, noisy = (play(gym.make(LUCKY, noise=p), actions, seed=0)[10:] for p in (0, 0.2))
    flips = np.array(
        [
            [a[0][k] != b[0][k] for k in ("option_0", "option_1")]
            for a, b in zip(clean, noisy, strict=True)
        ]
    )
    assert flips[..., :64].mean() == pytest.approx(0.2, abs=0.012) and not flips[..., 64:].any()
    twice = [
        flips[t, info["old_side"]] & flips[info["source"] - 10, actions[info["source"]]]
        for t, (_, info, *_) in enumerate(noisy)
        if info["source"] >= 0
    ]
    assert np.mean(twice) == pytest.approx(0.2**2, abs=0.012)
    for now, _, action, reward, after in noisy:
        assert after["feedback"].tolist() == [*now[f"option_{action}"], reward]
