import gymnasium as gym
import numpy as np
import pytest

import mnemogym  # noqa: F401
from mnemogym.envs.batch import Streams
from mnemogym.envs.beukers import Beukers
from mnemogym.envs.flesch import Flesch
from mnemogym.errors import UsageError


def contexts(curriculum, seed=0, **options):
    drawn = Beukers(curriculum=curriculum, **options).draw_contexts(
        Streams([np.random.default_rng(seed)])
    )[:, 0]
    return "".join("AB"[context] for context in drawn)


@pytest.mark.parametrize(
    ("curriculum", "expected"),
    [
        ("A2 B3", "AABBB"),
        ("I5", "ABABA"),
        ("mine=(A2 B1)x2 I2", "AABAABAB"),
        ("mine = b1, (a1, b2) * 2", "BABBABB"),
    ],
)
def test_blocks_are_laid_out_as_written(curriculum, expected):
    assert contexts(curriculum) == expected


def test_a_shuffled_block_is_balanced_and_drawn_anew():
    first, second = contexts("A3 R40", seed=0), contexts("A3 R40", seed=1)
    assert first != second
    assert first.startswith("AAA")
    assert first[3:].count("A") == second[3:].count("A") == 20


def test_own_curricula_come_first_among_the_conditions():
    paradigm = Flesch(curriculum="slow=A9 B9; fast=I18")
    assert paradigm.condition == "slow"
    assert paradigm.conditions() == ("slow", "fast", *Flesch.CONDITIONS)
    assert contexts("slow=A2 B2; fast=I4", condition="fast") == "ABAB"


@pytest.mark.parametrize(
    ("env", "options", "steps"),
    [("EGO-Beukers-v0", {"test_stories": 2}, 44), ("EGO-Flesch-v0", {"test_trials": 2}, 9)],
)
def test_a_session_is_as_long_as_its_curriculum_and_test(env, options, steps):
    session = gym.make(env, curriculum="mine=A3 B4", **options)
    session.reset(seed=0)
    assert [session.step(0)[2] for _ in range(steps)] == [False] * (steps - 1) + [True]


@pytest.mark.parametrize(
    ("curriculum", "message"),
    [
        ("A10 C10", "Cannot read"),
        ("(A10 B10)", "Cannot read"),
        ("((A1)x2)x2", "Cannot read"),
        ("mine=", "Cannot read"),
        ("A0 B5", "at least 1"),
        ("(A5)x0", "at least 1"),
        ("(A999999999)x999999999", "100,000"),
        ("blocked=A5", "built in"),
        ("a=A5; a=B5", "its own name"),
        ("../up=A5", "Cannot name"),
    ],
)
def test_a_bad_curriculum_is_refused(curriculum, message):
    with pytest.raises(UsageError, match=message):
        Beukers(curriculum=curriculum)
