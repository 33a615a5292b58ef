import copy
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from mnemogym.errors import UsageError
from mnemogym.memory.familiarity import FamiliarityConfig, burn_in
from mnemogym.wrappers import ColourAverages, EpisodicMemory, Familiarity

DS, LUCKY = "EpisodicPolicy-DuncanShohamy-v0", "EpisodicPolicy-LuckyColor-v0"
# A lead-in scene, two pairs of new cards, and then card 2 again, on the right.
SCHEDULE = {
    "scene": [7, 8, 7, 9],
    "left": [-1, 1, 3, 5],
    "right": [-1, 2, 4, 2],
    "left_value": [-1, 0.25, 0, 0.25],
    "right_value": [-1, 1, 0.5, 1],
    "left_colour": [-1, 0, 0, 0],
}


def stack(env_id=LUCKY):
    return EpisodicMemory(ColourAverages(Familiarity(gym.make(env_id))))


def test_what_was_seen_before_is_more_familiar():
    env, rows = Familiarity(gym.make(DS)), []
    for seed in range(10):
        observation, info = env.reset(seed=seed)
        for _ in range(110):
            if observation["asked"]:
                rows.append([*observation["familiarity"], info["scene_familiar"], info["source"]])
            observation, *_, info = env.step(0)
    scene, cards, familiar, source = np.transpose(rows)
    novel = scene[familiar == 0]
    assert (novel.mean(), novel.std()) == pytest.approx((0, 1), abs=0.3)
    assert scene[familiar == 1].mean() > 1.5
    assert cards[source >= 0].mean() - cards[source < 0].mean() > 1


@pytest.mark.parametrize(
    ("rule", "expected"),
    # The right card's colour pays 1, then the left card's pays 0, at a rate of one half.
    [("independent", [[0, 0.5], [-0.5, 0.5]]), ("mirrored", [[-0.5, 0.5], [-0.75, 0.75]])],
)
def test_colour_averages_by_hand(rule, expected):
    env = ColourAverages(gym.make(LUCKY), colour_rate=0.5, colour_rule=rule)
    for _ in range(2):
        env.reset(options={"schedule": SCHEDULE})
        seen = [env.step(action)[0]["colour_averages"].tolist() for action in (0, 1, 0)]
        assert seen == [[0, 0], *expected]


@pytest.mark.parametrize(("first", "last"), [(0, 1), (0, 0), (1, 1)])
def test_a_value_is_recalled_only_after_encoding_and_retrieving(first, last):
    env, hit = stack(), int((first, last) == (0, 1))
    for actions in ([0, 1, 0, 0, 1, 1], [first, 1, 0, 0, last, 1]):  # nothing outlasts a reset
        env.reset(options={"schedule": SCHEDULE})
        seen, rewards, ended, _, infos = zip(*map(env.step, actions), strict=True)
    assert rewards == (0, 1, 0, 0, 0, 1)
    assert ended == (False,) * 5 + (True,)
    assert [info["choosing"] for info in infos] == [view[0] for view in seen] == [1, 0] * 3
    assert seen[4].tolist() == pytest.approx([1, 0, 0, 0, hit, 0, hit, -0.3, 0.3])
    assert seen[1][1] > 1 and not seen[1][3:].any()  # scene 7 again
    ago = [info["encoded_ago"].tolist() for info in infos]
    assert ago == [[-1, -1]] * 5 + [[-1, 5 if hit else -1]]


def test_any_keys_can_be_the_cues():
    env = EpisodicMemory(gym.make(DS), cues=["stimulus"], evidence=["option_0"])
    inner = gym.make(DS)
    inner.reset(seed=0)
    first_trial = [inner.step(0)[0] for _ in range(10)][-1]
    assert (env.reset(seed=0)[0][1:65] == first_trial["stimulus"]).all()
    assert (env.step(0)[0][-66:] == first_trial["option_0"]).all()


@pytest.mark.filterwarnings("error", "ignore:.*different from the unwrapped version")
def test_the_stack_passes_both_checkers():
    check_env(stack(), skip_render_check=True)
    sb3_check_env(stack())


def test_copies_and_refused_actions_leave_a_session_as_it_was():
    env, actions = stack(), np.random.default_rng(0).integers(2, size=200)
    env.reset(seed=0)
    for action in actions[:101]:
        env.step(action)
    twins = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    for action in actions[101:]:
        for bad in (2, -1, 0.5):
            with pytest.raises(UsageError, match="not valid"):
                env.step(bad)
        np.testing.assert_equal([twin.step(action) for twin in twins], [env.step(action)] * 2)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: EpisodicMemory(gym.make(DS), "familiarity"), "Put Familiarity inside"),
        (lambda: Familiarity(gym.make("CartPole-v1")), "own observations"),
        (lambda: ColourAverages(gym.make("EGO-Beukers-v0")), "such as an EpisodicPolicy"),
        (lambda: ColourAverages(gym.make(DS), color_rate=0.1), "Did you mean 'colour_rate'"),
        (lambda: Familiarity(gym.make(DS), autoencoder_rate=-1), "out of range"),
        (lambda: Familiarity(gym.make(DS), autoencoder_units=999, autoencoder_rate=2), "diverge"),
        (lambda: burn_in(FamiliarityConfig(), 1, np.random.default_rng(0)), "set colours=0"),
    ],
)
def test_misuse_is_refused_with_the_fix(make, message):
    with pytest.raises(UsageError, match=message):
        make()


def test_the_wrappers_load_neither_torch_nor_stable_baselines3():
    code = (
        "import sys; from mnemogym.wrappers import ColourAverages, EpisodicMemory, Familiarity; "
        "assert not {'torch', 'stable_baselines3'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_four_options_are_each_recalled_and_averaged():
    """A key card's last four entries are its number, which serves as its colour here."""
    cards = {"colour": [3, 0, 1], "shape": [0, 0, 0], "number": [0, 0, 0]}
    sort = Familiarity(gym.make("Classic-CardSort-v0"), autoencoder_units=6)
    env = EpisodicMemory(ColourAverages(sort, colours=4, colour_rate=0.5))
    env.reset(options={"schedule": cards})
    # Key 3 is encoded as right and key 2 as wrong. Then all four are looked up.
    seen = [env.step(action)[0] for action in (0, 3, 0, 2, 3)][-1]
    assert seen in env.observation_space
    assert seen[3:].reshape(3, 4).tolist() == [[0, 0, 1, 1], [0, 0, -1, 1], [0, 0, -0.5, 0.5]]
    _, reward, ended, _, info = env.step(1)
    assert (reward, ended, list(info["encoded_ago"])) == (0, True, [-1, -1, 3, 5])
