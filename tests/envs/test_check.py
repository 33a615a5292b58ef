"""What a user's own paradigm meets: `register`, `check`, and the limits of the frame."""

from dataclasses import dataclass, replace
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest

import mnemogym
from mnemogym.envs import EXPERIMENTS, PARADIGMS, TIERS, lineage, make_paradigm, tiers
from mnemogym.envs.beukers import Beukers
from mnemogym.envs.paradigm import Column, Paradigm, Tile, View, observation_space, one_hot, vector
from mnemogym.envs.sessions import Sessions
from mnemogym.errors import UsageError
from mnemogym.interface import Fork, Script, Task

ID = "Mine-v0"


@pytest.fixture(autouse=True)
def unregister():
    yield
    PARADIGMS.paths.pop(ID, None)
    gym.registry.pop(ID, None)


@dataclass(frozen=True)
class Echo(Paradigm):
    CONDITIONS = ("only",)
    COLUMNS: ClassVar = {"phase": Column("", choices=("test",)), "cue": Column("", 0, 1)}
    INSTRUCTIONS = "Repeat the cue."
    SHORT: ClassVar = {}

    def task(self):
        return Task(observation_space(vector(2), vector(2), vector(2)), "match")

    def draw(self, rng):
        return {"phase": np.full(20, "test"), "cue": rng.integers(2, size=20)}

    def script(self, schedule):
        cue, ones = one_hot(schedule["cue"], 2), np.ones(len(schedule["cue"]), int)
        seen = {"stimulus": cue, "option_0": one_hot(0 * ones, 2), "option_1": one_hot(ones, 2)}
        seen |= {"asked": ones, "start": ones, "feedback": cue, "feedback_shown": ones}
        return Script(seen, cue, schedule | {"correct_action": schedule["cue"]})

    def view(self, info):
        return View("Which?", Tile(str(info["cue"])), (Tile("0"), Tile("1")))


def register_with(method, change):
    """Register a subclass of Echo in which `change` alters what one method returns."""
    original = getattr(Echo, method)
    mnemogym.register(ID, type("Changed", (Echo,), {method: lambda *a: change(original(*a))}))


def seeing(**columns):
    return lambda script: replace(script, seen=script.seen | columns)


def third_option(task):
    return Task(gym.spaces.Dict({**task.observation_space, "option_2": vector(2)}), "match")


THREE = [
    ("task", third_option),
    ("script", seeing(option_2=np.zeros((20, 2)))),
    ("script", lambda s: replace(s, rewards=np.ones((20, 3)))),
    ("script", lambda s: replace(s, info=s.info | {"correct_action": s.info["cue"] * 2})),
]


@pytest.mark.parametrize("env", [*(env for env in EXPERIMENTS if "WCST" not in env), *TIERS])
def test_our_environments_pass_and_know_their_length(env):
    short = make_paradigm(env, {}).SHORT
    mnemogym.check(env, **short)
    for options in ({}, short):
        paradigm = make_paradigm(env, options)
        assert paradigm.n_steps() == len(paradigm.draw(np.random.default_rng(0))["phase"])


@pytest.mark.parametrize(("method", "change"), THREE)
def test_a_third_option_is_refused_unless_task_and_script_agree(method, change, folder):
    register_with(method, change)
    for use in (
        lambda: mnemogym.check(ID),
        lambda: gym.make(ID).reset(),
        lambda: gym.make_vec(ID, 2).reset(),
        lambda: mnemogym.train("random", ID, participants=1, jobs=1, out="run", progress=False),
    ):
        with pytest.raises(UsageError, match=r"options=N|lacks option_2"):
            use()


@pytest.mark.parametrize(
    ("method", "change", "cause"),
    [
        ("task", lambda task: replace(task, goal="earn"), "one more for the payoff"),
        ("draw", lambda s: s | {"cue": np.random.default_rng().integers(2, size=20)}, "`rng`"),
        ("draw", lambda s: s | {"cue": s["cue"] - 1}, "cue=-1"),
        ("draw", lambda s: {"cue": s["cue"]}, "includes phase"),
        ("draw", lambda s: None, "must return a dict"),
        ("draw", lambda s: s | {"extra": s["cue"]}, "differ in extra"),
        ("script", lambda s: replace(s, rewards=np.random.default_rng().random((20, 2))), "chance"),
        ("script", lambda s: replace(s, info=s.info | {"action": s.info["cue"]}), "is taken"),
        ("script", lambda s: replace(s, forks=[Fork(np.zeros(20, int), {})]), "later one"),
        ("script", seeing(stimulus=np.full((20, 2), 3)), "outside its space"),
        ("script", seeing(feedback_shown=np.zeros(20)), "hidden feedback"),
        ("script", seeing(start=np.ones(19)), "19 rows"),
        ("view", lambda view: View("Which?"), "2 options"),
    ],
)
def test_check_names_the_cause(method, change, cause):
    register_with(method, change)
    with pytest.raises(UsageError, match=cause):
        mnemogym.check(ID)


def test_an_unknown_id_says_how_to_name_ones_own():
    with pytest.raises(UsageError, match=r"module:ID, where that module calls mnemogym\.register"):
        mnemogym.check("Unheard-v0")


def test_a_class_registers_again_and_plays_as_edited():
    for rewards in (np.ones((20, 2)), np.zeros((20, 2))):
        register_with("script", lambda script, new=rewards: replace(script, rewards=new))
        mnemogym.check(ID)
        env = gym.make(ID)
        env.reset()
        assert env.step(0)[1] == rewards[0, 0]


def test_a_variant_and_a_tier_name_what_they_derive_from():
    mnemogym.register(ID, type("Same", (Beukers,), {}))
    assert lineage(ID) == [ID, "EGO-Beukers-v0"]
    mnemogym.register(ID, type("Easier", (tiers.BeukersEasy,), {}))
    assert lineage(ID) == [ID, "EGO-BeukersEasy-v0", "EGO-Beukers-v0"]
    lucky = "EpisodicPolicy-LuckyColor"
    assert lineage(f"mnemogym:{lucky}Hard-v0") == [f"{lucky}Hard-v0", f"{lucky}-v0"]


def test_a_subclass_is_played_through_its_own_draw_and_script():
    class Changed(Beukers):
        def draw(self, rng):
            return {name: column[:7] for name, column in super().draw(rng).items()}

        def script(self, schedule):
            return replace(super().script(schedule), rewards=np.full((7, 2), 5.0))

    mnemogym.register(ID, Changed)
    envs = gym.make_vec(ID, 2, draw="together")
    envs.reset(seed=0)
    steps = [envs.step(np.zeros(2, int)) for _ in range(7)]
    assert steps[-1][2].all() and all((step[1] == 5).all() for step in steps)
    assert Sessions.of(Changed(), Changed().draw_each([np.random.default_rng(0)])).steps == 7


@pytest.mark.parametrize(
    ("env", "options", "fix"),
    [
        ("EGO-Beukers-v0", {"curriculum": "x=I100000"}, "500,199 steps.*MB.*curriculum"),
        ("Sparsity-Triads-v0", {"triads": 32, "repetitions": 10_000}, "repetitions"),
        (
            "Sparsity-GraphDistance-v0",
            {"repetitions": 10_000, "judgments": 10_000, "graph": [(i, i + 1) for i in range(30)]},
            "judgments",
        ),
        ("WiNN-WCST-v0", {"sequences": 40, "block_trials": 2000}, "block_trials"),
    ],
)
def test_a_session_too_long_for_memory_is_refused_at_once(env, options, fix):
    for make in (gym.make, gym.make_vec):
        with pytest.raises(UsageError, match=fix):
            make(env, **options)
    make_paradigm(env, options)  # a stored run still opens


def test_an_unknown_option_is_pythons_own_error_too():
    with pytest.raises(TypeError, match="unexpected keyword argument 'frameskip'") as caught:
        gym.make("EGO-Beukers-v0", frameskip=1)
    assert isinstance(caught.value, UsageError)
