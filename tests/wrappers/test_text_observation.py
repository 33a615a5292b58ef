import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import mnemogym
from mnemogym.envs import EXPERIMENTS, make_paradigm
from mnemogym.errors import UsageError
from mnemogym.wrappers.text import TextObservation


@pytest.mark.parametrize("name", EXPERIMENTS)
@pytest.mark.filterwarnings("ignore:.*unwrapped version")
def test_text_is_in_its_space_and_changes_no_session(name):
    short = dict(make_paradigm(name, {}).SHORT)
    short |= {"condition": "short"} if "curriculum" in short else {}
    plain, env = gym.make(name, **short), TextObservation(gym.make(name, **short))
    check_env(env, skip_render_check=True)
    actions = np.random.default_rng(0)
    for seed in (3, None):
        (seen, expected), (text, info) = plain.reset(seed=seed), env.reset(seed=seed)
        assert text.startswith(plain.unwrapped.paradigm.INSTRUCTIONS)
        ended = False
        while not ended:
            first, _ = info.pop("keys")
            assert info.pop("asked") == bool(seen["asked"][0]) == (f"[{first}]" in text)
            assert info == expected and text in env.observation_space
            action = int(actions.integers(2))
            seen, *outcome, expected = plain.step(action)
            text, reward, ended, cut, info = env.step(action)
            assert [reward, ended, cut] == outcome
        assert text.endswith("The session is over.\n")


def test_each_session_has_its_own_words_which_follow_from_the_seed():
    env = TextObservation(gym.make("EGO-Beukers-v0"))
    first, again = ([env.reset(seed=seed)[1]["keys"] for seed in (0, *[None] * 5)] for _ in "ab")
    assert first == again and len(set(first)) > 4


def test_a_users_class_from_make_agent_reads_the_same_text():
    heard = []

    class Listener:
        def read_instructions(self, text, keys):
            heard.append(text)

        def read_step(self, text, view):
            heard.append(text)

        def act(self, observation):
            return [0.5, 0.5]

        def learn(self, observation, action, after):
            pass

    env = TextObservation(gym.make("EGO-Flesch-v0"))
    agent, texts = mnemogym.make_agent(Listener, env), [env.reset(seed=0)[0]]
    for _ in range(3):
        agent.act(texts[-1])
        texts.append(env.step(1)[0])
    assert "".join(heard) == "".join(texts[:-1])


def test_several_environments():
    with pytest.raises(UsageError, match='vectorization_mode="sync"'):
        TextObservation(gym.make_vec("EGO-Flesch-v0", 2))
    envs = gym.make_vec("EGO-Flesch-v0", 2, vectorization_mode="sync", wrappers=[TextObservation])
    envs.reset(seed=0)
    texts, *_, info = envs.step(np.array([0, 1]))
    for text, keys in zip(texts, info["keys"], strict=True):
        assert f"[{keys[1]}] Accept" in text
