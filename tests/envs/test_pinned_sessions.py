"""An ID's sessions never change. A change to what a seed draws needs a new version of the ID.

`pinned_sessions.json` was written by release 0.1.0, and the other files with their IDs. A new ID
adds its entries; none that has been released is rewritten.
"""

import hashlib
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from mnemogym.envs import CLASSICS, EXPERIMENTS, TIERS, make_paradigm

PINNED = {
    name: digests
    for file in ("pinned_sessions.json", "pinned_tiers.json", "pinned_classics.json")
    for name, digests in json.loads(Path(__file__).with_name(file).read_text()).items()
}
TOGETHER = json.loads(Path(__file__).with_name("pinned_together.json").read_text())  # by 0.3.0
STEPS = 1500


def digest(values):
    values = np.asarray(values)
    if values.dtype.kind != "U":  # rounded, as the last digit may differ between processors
        values = np.round(values.astype(float), 3) + 0.0
    return hashlib.sha256(repr(values.tolist()).encode()).hexdigest()[:8]


def session(env_id, condition):
    """Return a digest of each column that seed 0 draws, and of what fixed actions then meet."""
    options = {"observation": "factors"} if "WCST" in env_id else {}
    env = gym.make(env_id, condition=condition, **options)
    seen, rewards = [env.reset(seed=0)[0]], []
    for action in np.random.default_rng(1).integers(env.action_space.n, size=STEPS):
        observation, reward, terminated, *_ = env.step(action)
        seen.append(observation)
        rewards.append(reward)
        if terminated:
            break
    columns = {f"schedule {name}": values for name, values in env.unwrapped.schedule.items()}
    columns |= {key: [each[key] for each in seen] for key in seen[0]} | {"reward": rewards}
    return {name: digest(values) for name, values in columns.items()}


@pytest.mark.parametrize("name", PINNED)
def test_a_seed_draws_what_it_drew_at_release(name):
    now = session(*name.split())
    assert {key: now.get(key) for key in PINNED[name]} == PINNED[name]


def test_every_condition_is_pinned():
    names = {
        f"{env} {each}"
        for env in (*EXPERIMENTS, *CLASSICS)
        for each in make_paradigm(env, {}).conditions()
    }
    names |= {f"{env} {make_paradigm(env, {}).condition}" for env in TIERS}
    assert names == set(PINNED)


def members_drawn_together(env_id):
    """Return one digest of all that 210 members meet. So many take the paths for long rows."""
    options = make_paradigm(env_id, {}).SHORT | (
        {"observation": "factors"} if "WCST" in env_id else {}
    )
    envs = gym.make_vec(env_id, 210, draw="together", **options)
    envs.reset(seed=0)
    met = hashlib.sha256()
    for actions in np.random.default_rng(1).integers(envs.single_action_space.n, size=(60, 210)):
        observation, reward, _, _, info = envs.step(actions)
        for values in (
            *(observation[key] for key in sorted(observation)),
            reward,
            info["correct_action"],
        ):
            met.update((np.round(values.astype("<f8"), 3) + 0.0).tobytes())
    return met.hexdigest()[:8]


@pytest.mark.parametrize("env_id", TOGETHER)
def test_members_drawn_together_meet_what_they_met_at_release(env_id):
    assert members_drawn_together(env_id) == TOGETHER[env_id]
