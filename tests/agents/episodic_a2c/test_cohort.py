import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from mnemogym.agents.episodic_a2c import MODEL
from mnemogym.agents.episodic_a2c.config import EpisodicConfig
from mnemogym.envs import make_paradigm
from mnemogym.envs.cards import LuckyColor
from mnemogym.envs.sessions import Sessions
from mnemogym.errors import UsageError
from mnemogym.interface import Setup


def play(weights, configs, seeds):
    """Return the cohort's columns and the sessions' history, with sides taken in turn."""
    paradigm = LuckyColor()
    scripts = [paradigm.script(paradigm.draw(np.random.default_rng(seed))) for seed in seeds]
    rngs = [np.random.default_rng([1, seed]) for seed in seeds]
    cohort = MODEL.build(configs, Setup(paradigm.task(), rngs, weights))
    sessions, rows = Sessions(paradigm, scripts), []
    for t in range(sessions.steps):
        observation, action = sessions.observe(), np.full(len(seeds), t % 2 * (t >= 10))
        p_action_1 = cohort.act(observation)[:, 1]
        reward = sessions.advance(action)
        cohort.learn(observation, action, sessions.observe())
        rows.append(cohort.columns() | {"p_action_1": p_action_1, "reward": reward})
    return {key: np.stack([row[key] for row in rows], 1) for key in rows[0]} | sessions.history()


def test_a_value_comes_back_only_if_it_was_encoded_and_is_looked_up(weights):
    table = {key: column[0] for key, column in play(weights, [EpisodicConfig()], [0]).items()}
    source, retrieved = table["source"], table["retrieved"]
    hit = (source >= 0) & (retrieved == 1) & (retrieved[source] == 0)
    assert 0 < hit.sum() < (source >= 0).sum()
    for side, name in enumerate(("left_recalled", "right_recalled")):
        expected = np.where(hit & (table["old_side"] == side), table["reward"][source], np.nan)
        np.testing.assert_equal(table[name], expected)


def test_a_participant_is_the_same_in_any_company(weights):
    own = EpisodicConfig(autoencoder_rate=0.3, colour_rate=0.5, temperature=2)
    alone, together = play(weights, [own], [5]), play(weights, [EpisodicConfig(), own], [4, 5])
    for key, column in alone.items():
        np.testing.assert_equal(column[0], together[key][1])


def test_temperature_scales_the_log_odds_down_to_a_hard_rule(weights):
    configs = [EpisodicConfig(temperature=value) for value in (1, 2, 0)]
    plain, warm, hard = play(weights, configs, [0] * 3)["p_action_1"]
    np.testing.assert_allclose(np.log(plain / (1 - plain)), 2 * np.log(warm / (1 - warm)))
    assert (hard == (plain > 0.5)).all()


def test_a_broken_memory_policy_gives_no_answer(weights):
    broken = weights | {"policy.head.bias": np.float32([np.nan, 0])}
    assert np.isnan(play(broken, [EpisodicConfig()], [0])["p_action_1"]).all()


def test_playing_saved_weights_needs_no_torch(weights, tmp_path):
    save_file(weights, tmp_path / "weights.safetensors")
    code = """
import sys, gymnasium as gym, numpy as np
from safetensors.numpy import load_file
from mnemogym.agents.episodic_a2c import MODEL
from mnemogym.agents.lift import Single
from mnemogym.interface import Setup
env = gym.make("EpisodicPolicy-LuckyColor-v0")
setup = Setup(env.unwrapped.task, [np.random.default_rng(0)], load_file("weights.safetensors"))
assert Single(MODEL.build([MODEL.config()], setup)).act(env.reset()[0]).sum() == 1
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("env_id", "settings", "message"),
    [
        ("EGO-Beukers-v0", {}, "needs payoffs"),
        ("EpisodicPolicy-LuckyColor-v0", {"colours": 66}, "leaves nothing"),
        ("EpisodicPolicy-LuckyColor-v0", {"colours": 3, "colour_rule": "mirrored"}, "two colours"),
    ],
)
def test_what_makes_no_sense_is_refused(env_id, settings, message):
    with pytest.raises(UsageError, match=message):
        MODEL.check(EpisodicConfig(**settings), make_paradigm(env_id, {}).task())
