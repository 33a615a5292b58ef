"""Any number of options, sessions that respond, and sessions of different lengths."""

import copy
import pickle
from dataclasses import dataclass, replace
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import SyncVectorEnv
from stable_baselines3.common.env_util import make_vec_env

import mnemogym
from mnemogym.envs import PARADIGMS, make_paradigm, returns
from mnemogym.envs.card_sort import CardSort
from mnemogym.envs.paradigm import (
    Column,
    Paradigm,
    Step,
    Task,
    Tile,
    View,
    observation_space,
    one_hot,
    outcomes,
    rows,
    vector,
)
from mnemogym.envs.returns import reference_returns
from mnemogym.envs.sessions import Sessions, lay_out
from mnemogym.envs.single import SessionEnv
from mnemogym.envs.text import Narrator
from mnemogym.envs.vector import SessionVectorEnv
from mnemogym.errors import UsageError
from mnemogym.interface import Script
from mnemogym.wrappers import Flatten, History, SB3VecEnv, TextObservation

ID = "Mine-v0"
ITEMS = np.eye(6)  # two ships, then two aliens on each of two planets


@dataclass(frozen=True)
class Toy(Paradigm):
    CONDITIONS = ("one", "other")
    INSTRUCTIONS = "Choose."
    SHORT: ClassVar = {}
    PHASE: ClassVar = {"phase": Column("", choices=("test",), derived=True)}

    def view(self, info):
        tiles = tuple(Tile(str(action)) for action in range(self.task().n_options))
        return View("Which?", None, tiles if info.get("question", True) else None, Tile("Done"))


@dataclass(frozen=True)
class Voyage(Toy):
    """The ship decides the planet, and a missed first choice leaves nothing to ask."""

    COLUMNS: ClassVar = Toy.PHASE | {
        **{f"planet_if_{i}": Column("", -1, 1, stand_in="planet") for i in (0, 1)},
        **{f"pays_{i}": Column("", 0, 1, stand_in="reward") for i in range(4)},
    }

    def task(self):
        return Task(observation_space(vector(2), vector(6), vector(7)), "earn")

    def draw(self, rng):
        drawn = {name: rng.integers(2, size=12) for name in self.COLUMNS}
        return drawn | {"phase": np.full(12, "test")}

    def play(self, schedule):
        for t, row in enumerate(rows(schedule)):
            if t % 2 == 0:
                ship = yield Step(options=ITEMS[:2], start=True, info=_at(-1, True))
            elif ship is None:
                yield Step(info=_at(-1, False))
            else:
                planet = (row.planet_if_0, row.planet_if_1)[ship]
                aliens = ITEMS[2 + 2 * planet :][:2]
                pays = [getattr(row, f"pays_{2 * planet + i}") for i in (0, 1)]
                yield Step(
                    stimulus=one_hot(planet, 2),
                    options=aliens,
                    feedback=outcomes(aliens, pays),
                    rewards=pays,
                    info=_at(planet, True),
                )


def _at(planet, question):
    return {"planet": planet, "question": question}


@dataclass(frozen=True)
class Blocks(Toy):
    """A picture's number is its answer. A right one skips the rest of its block of four rows."""

    COLUMNS: ClassVar = Toy.PHASE | {"block": Column("", 0), "picture": Column("", 0, 2)}

    def task(self):
        image = gym.spaces.Box(0, 255, (4, 4, 3), np.uint8)
        return Task(observation_space(image, vector(3), vector(3), options=3), "match")

    def draw(self, rng):
        drawn = {"block": np.arange(12) // 4, "picture": rng.integers(3, size=12)}
        return self.complete(drawn)

    def picture(self, code):
        return np.full((4, 4, 3), code + 1, np.uint8)

    def play(self, schedule):
        passed = -1
        for i, (block, picture) in enumerate(zip(*map(schedule.get, ("block", "picture")))):  # noqa: B905
            if block > passed:
                action = yield Step(
                    stimulus=picture,
                    options=np.eye(3),
                    feedback=one_hot([picture] * 3, 3),
                    rewards=one_hot(picture, 3) - 1,
                    correct_action=picture,
                    row=i,
                )
                passed = block if action == picture else passed


@dataclass(frozen=True)
class Echo(Toy):
    """A script with sixteen options, and from three to eight steps."""

    COLUMNS: ClassVar = Toy.PHASE | {"cue": Column("", 0, 15)}

    def task(self):
        return Task(observation_space(vector(16), vector(16), vector(16), options=16), "match")

    def draw(self, rng):
        return self.complete({"cue": rng.integers(16, size=rng.integers(3, 9))})

    def script(self, schedule):
        cue, ones = one_hot(schedule["cue"], 16), np.ones(len(schedule["cue"]), int)
        seen = {f"option_{i}": one_hot(i * ones, 16) for i in range(16)}
        seen |= {"stimulus": cue, "feedback": cue}
        seen |= dict.fromkeys(("asked", "start", "feedback_shown"), ones)
        return Script(seen, cue, schedule | {"correct_action": schedule["cue"]})


QUICK_SORT = CardSort(criterion=1, n_rules=2, n_cards=12)
EACH = pytest.mark.parametrize(
    "paradigm", [QUICK_SORT, Voyage(), Blocks(), Echo()], ids=lambda p: type(p).__name__
)


@pytest.fixture(autouse=True)
def unregister():
    yield
    PARADIGMS.paths.pop(ID, None)
    gym.registry.pop(ID, None)


def same(first, second):
    return data_equivalence(first, second, exact=True)


def drawn(paradigm, count=5):
    return paradigm.draw_each([np.random.default_rng(seed) for seed in range(count)])


def guesses(paradigm, shape, low=0):
    return np.random.default_rng(0).integers(low, paradigm.task().n_options, size=shape)


@EACH
@pytest.mark.filterwarnings("error", "ignore:.*not having a spec")
def test_the_checks_pass(paradigm):
    mnemogym.register(ID, type(paradigm))
    mnemogym.check(ID)
    check_env(gym.make(ID, render_mode="rgb_array").unwrapped)


@EACH
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("limit", [None, 5])
def test_a_vector_member_equals_the_single_environment(paradigm, mode, limit):
    options = {"conditions": "all", "render_mode": "ansi", "numeric_info": limit is None}
    single = lambda: gym.wrappers.TimeLimit(SessionEnv(paradigm, **options), limit or 99)  # noqa: E731
    ours = SessionVectorEnv(paradigm, 4, autoreset_mode=mode, max_episode_steps=limit, **options)
    theirs = SyncVectorEnv([single] * 4, autoreset_mode=mode)
    assert same(ours.reset(seed=3)[0], theirs.reset(seed=3)[0])
    ends = []
    for actions in guesses(paradigm, (40, 4)):
        (*mine, info), (*expected, their_info) = ours.step(actions), theirs.step(actions)
        assert same(mine, expected) and ours.render() == theirs.render()
        assert info.keys() == their_info.keys()
        assert all(list(info[k]) == list(their_info[k]) for k in info if "final" not in k)
        ends.append(int((mine[2] | mine[3]).sum()))
    assert sum(ends) >= 8 and (limit or isinstance(paradigm, Voyage) or set(ends) - {0, 4})


@EACH
def test_side_by_side_each_session_is_as_it_is_alone(paradigm):
    schedules, actions = drawn(paradigm), guesses(paradigm, (12, 5))
    sessions, seen, rewards = Sessions.of(paradigm, schedules), [], []
    while not sessions.over:
        seen.append(sessions.observe())
        rewards.append(sessions.advance(actions[sessions.t] * sessions.asked()))
    seen.append(sessions.observe())
    history, env = sessions.history(), SessionEnv(paradigm)
    for member, schedule in enumerate(schedules):
        (observation, info), t, ended = env.reset(options={"schedule": schedule}), 0, False
        while not ended:
            assert info == {key: history[key][member, t] for key in info}
            observation, reward, ended, _, info = env.step(actions[t, member])
            t += 1
            assert same(observation, {key: rows[member] for key, rows in seen[t].items()})
            assert reward == rewards[t - 1][member]
        assert sessions.lengths[member] == sessions.played()[member].sum() == t
        assert not any(rows[member].any() for later in seen[t + 1 :] for rows in later.values())
        assert not any(later[member] for later in rewards[t:])
        assert not history["asked"][member, t:].any()


@EACH
def test_copies_go_on_as_the_original_does(paradigm):
    def rest(env, actions):
        steps = []
        for action in actions:
            steps.append(env.step(action))
            if isinstance(env, SessionEnv) and steps[-1][2]:
                steps.append(env.reset())
        return steps

    for env, shape in ((SessionEnv(paradigm), 30), (SessionVectorEnv(paradigm, 3), (30, 3))):
        env.reset(seed=0)
        actions = guesses(paradigm, shape)
        rest(env, actions[:7])
        copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
        expected = rest(env, actions[7:])
        assert all(same(rest(each, actions[7:]), expected) for each in copies)


def test_sessions_are_copied_with_their_misses_and_their_ended_members():
    sessions = Sessions.of(QUICK_SORT, drawn(QUICK_SORT, 8))
    for actions in guesses(QUICK_SORT, (12, 8), low=-1):
        twin = pickle.loads(pickle.dumps(sessions))
        assert same(twin.observe(), sessions.observe())
        assert same(twin.advance(actions), sessions.advance(actions))
        assert same(twin.history(), sessions.history())
    assert len(set(sessions.lengths)) > 2


@pytest.mark.parametrize("env", ["Classic-CardSort-v0", "EpisodicPolicy-DuncanShohamy-v0"])
def test_a_limit_cuts_a_session_short_and_changes_nothing_before(env):
    paradigm, limits = make_paradigm(env, {}), [30, 7, 18]
    schedules, actions = drawn(paradigm, 3), guesses(paradigm, (30, 3), low=-1)
    whole, cut = Sessions.of(paradigm, schedules), Sessions.of(paradigm, schedules, limits)
    for t, taken in enumerate(actions):
        playing = cut.playing()
        assert list(playing) == [t < limit for limit in limits]
        for key, values in cut.observe().items():
            assert (values[playing] == whole.observe()[key][playing]).all()
        rewards = cut.advance(taken * cut.asked())
        assert (rewards == whole.advance(taken * whole.asked()) * playing).all()
    assert cut.over and not whole.over and cut.rows(1) == (None, None)


def test_after_a_miss_a_script_goes_on_as_after_action_0_and_pays_nothing():
    paradigm = make_paradigm("EGO-Flesch-v0", {})
    schedule = drawn(paradigm, 1)[0]
    missed, zero = (lay_out(paradigm, schedule, [action] * 20) for action in (-1, 0))
    assert len(missed) == 20 and same(missed.columns(), zero.columns())
    sessions = Sessions.of(Echo(), [Echo().checked({"cue": [0]})] * 2)
    assert list(sessions.advance(np.array([-1, 0]))) == [0, 1]


def test_a_question_has_feedback_only_once_it_is_answered():
    sessions = Sessions.of(QUICK_SORT, drawn(QUICK_SORT, 1) * 3)
    assert sessions.view(0, 0).feedback is None
    right = sessions.row(0, 0)["correct_action"]
    sessions.advance(np.array([right, (right + 1) % 4, -1]))
    assert [sessions.view(i, 0).feedback for i in range(3)] == [
        Tile("Correct"),
        Tile("Wrong"),
        None,
    ]


def test_skipped_rows_are_left_out_of_the_record():
    schedule = Blocks().checked({"block": [0, 0, 0, 1, 1, 1], "picture": [0, 1, 2, 2, 1, 0]})
    script = lay_out(Blocks(), schedule, [2, 1, 2, 0, 0, 0])
    assert (list(script.info["block"]), list(script.info["picture"])) == ([0, 0, 1], [0, 1, 2])


def test_what_was_shown_chosen_and_received_is_enough_to_replay_what_was_seen():
    paradigm, actions = Voyage(), np.array([0, 1, 1, 0, -1, 0, 1, -1, 0, 0, 1, 1])
    true = lay_out(paradigm, drawn(paradigm, 1)[0], actions)
    reward = np.where(actions < 0, np.nan, true.rewards[np.arange(12), actions])
    record = pd.DataFrame({"planet": true.info["planet"], "reward": reward})
    replayed = lay_out(paradigm, paradigm.checked(paradigm.stand_ins(record)), actions)
    assert same(dict(replayed.seen), dict(true.seen))
    assert list(true.seen["asked"][4:6]) == [1, 0] and np.nansum(reward) > 0
    assert (replayed.rewards != true.rewards).any()


def test_the_levels_follow_the_number_of_options_and_the_sessions_lengths(monkeypatch):
    monkeypatch.setattr(returns, "_BATCH_STEPS", 5000)
    monkeypatch.setattr(returns, "_MOST_SESSIONS", 400)
    chance, oracle = reference_returns(Echo())
    assert oracle == pytest.approx(5.5, abs=0.25) and chance == pytest.approx(oracle / 16, rel=0.06)
    # In each of three blocks, a guesser makes an error on try k with probability (2/3)^k.
    errors = 3 * sum((2 / 3) ** k for k in (1, 2, 3, 4))
    assert reference_returns(Blocks()) == pytest.approx((-errors, 0), abs=0.35)


def test_without_right_answers_there_is_no_scale(monkeypatch):
    monkeypatch.setattr(returns, "_BATCH_STEPS", 500)
    chance, oracle = reference_returns(Voyage())
    assert chance == oracle == pytest.approx(3, abs=0.5)  # six trials, each paying half the time


def sorting(change):
    """Register a card sort in which `change` alters each step."""

    def play(self, schedule):
        steps, action = CardSort.play(self, schedule), None
        for t in range(len(schedule["phase"])):
            try:
                step = steps.send(action)
            except StopIteration:
                return
            action = yield change(step, t, schedule)

    mnemogym.register(ID, type("Changed", (CardSort,), {"play": play}))


def test_rewards_under_which_mistakes_pay_are_refused():
    sorting(lambda step, *_: replace(step, rewards=np.add(step.rewards, 1)))
    for use in (lambda: mnemogym.check(ID), lambda: mnemogym.normalized_return(ID, 60)):
        with pytest.raises(UsageError, match="Finishing early earns less: always right earns 60,"):
            use()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s, *_: replace(s, rewards=[0, 1]), r"rewards has shape \(2,\), not \(4,\)"),
        (lambda s, *_: replace(s, feedback=s.feedback[0]), "one for each action"),
        (lambda s, t, _: replace(s, options=s.options[: 4 - t // 9]), "step 9.*options=N"),
        (lambda s, t, _: replace(s, correct_action=t), "step 4, correct_action is 4"),
        (lambda s, t, _: replace(s, info={} if t else s.info), "Only some steps have"),
        (lambda s, t, _: s.stimulus, "Yield a Step"),
        (lambda s, t, _: replace(s, stimulus=2 * s.stimulus), "outside its space"),
        (lambda s, *_: replace(s, info=s.info | {"reward": 1}), "is taken"),
        (lambda s, *_: replace(s, start=np.random.default_rng().random() < 0.5), "randomness"),
        (lambda s, _, d: replace(s, info=s.info | {"total": d["shape"].sum()}), "first rows"),
    ],
)
def test_check_names_the_cause(change, cause):
    sorting(change)
    with pytest.raises(UsageError, match=cause):
        mnemogym.check(ID)


@pytest.mark.parametrize("shown", ["best", "pays_0"])
def test_check_refuses_a_stand_in_that_changes_what_is_seen(shown):
    @dataclass(frozen=True)
    class Cued(Toy):
        """A light shows six choices of the best arm in a row, or else what arm 0 would pay."""

        COLUMNS: ClassVar = Toy.PHASE | {
            "best": Column("", -1, 15, stand_in=-1),
            "pays_0": Column("", 0, 1, stand_in="reward"),
        }

        def task(self):
            return Task(observation_space(vector(1), vector(1), vector(2), options=16), "earn")

        def draw(self, rng):
            return self.complete({"best": np.full(8, 3), "pays_0": rng.integers(2, size=8)})

        def play(self, schedule):
            streak, arms = 0, np.ones((16, 1))
            for row in rows(schedule):
                light = streak >= 6 if shown == "best" else row.pays_0
                pays = [row.pays_0] + [0] * 15
                paid = {"feedback": outcomes(arms, pays), "rewards": pays}
                action = yield Step(stimulus=[light], options=arms, correct_action=row.best, **paid)
                streak = streak + 1 if action == row.best else 0

    mnemogym.register(ID, Cued)
    with pytest.raises(UsageError, match=f"With a stand-in for {shown}, participants see"):
        mnemogym.check(ID)


def endless(self, schedule):
    while True:
        yield Step(options=np.eye(3))


def careless(self, schedule):
    for _ in schedule["phase"]:
        (yield Step(options=np.eye(3))) + 1


@pytest.mark.parametrize(
    ("play", "cause"),
    [
        (endless, "more steps than the schedule's 12 rows"),
        (careless, "after a missed response"),
        (lambda self, schedule: [], "yielded nothing"),
        (Paradigm.play, "neither `play` nor `script`"),
    ],
)
def test_check_names_a_fault_of_the_generator(play, cause):
    mnemogym.register(ID, type("Changed", (Blocks,), {"play": play}))
    with pytest.raises(UsageError, match=cause):
        mnemogym.check(ID)


@pytest.mark.parametrize("count", [1, 17, 2.5])
def test_the_number_of_options_has_limits(count):
    with pytest.raises(UsageError, match="2 to 16 options"):
        observation_space(vector(1), vector(1), vector(1), options=count)


def test_an_action_past_the_last_option_is_refused():
    env, envs = SessionEnv(QUICK_SORT), SessionVectorEnv(QUICK_SORT, 1)
    env.reset(), envs.reset()
    for action in (-1, 4):
        for step in (lambda a: env.step(a), lambda a: envs.step([a])):
            with pytest.raises(UsageError, match="from 0 to 3"):
                step(action)


def test_sixteen_options_have_sixteen_keys_and_tiles():
    narrator = Narrator(Echo(), np.random.default_rng(0))
    assert len(set(narrator.keys)) == 16
    assert f"{', '.join(narrator.keys[:-1])} or {narrator.keys[-1]}." in narrator.instructions
    env = TextObservation(SessionEnv(Echo(), render_mode="rgb_array"))
    text, info = env.reset(seed=0)
    assert all(f"[{key}] {action}" in text for action, key in enumerate(info["keys"]))
    white = (env.render()[:, -640:] == 255).all(axis=2).astype(int)
    assert [(np.diff(white[y]) == 1).sum() for y in (305, 400)] == [8, 8]


@pytest.mark.parametrize("paradigm", [QUICK_SORT, Echo()], ids=["responds", "script"])
def test_stable_baselines_sees_the_same_through_the_wrappers(paradigm):
    ours = SB3VecEnv(Flatten(History(SessionVectorEnv(paradigm, 3), 2)))
    theirs = make_vec_env(lambda: Flatten(History(SessionEnv(paradigm), 2)), 3, seed=0)
    ours.seed(0)
    assert same(ours.reset(), theirs.reset())
    lengths = set()
    for actions in guesses(paradigm, (40, 3)):
        (*mine, infos), (*expected, their_infos) = ours.step(actions), theirs.step(actions)
        assert same(mine, expected)
        for i in np.flatnonzero(mine[2]):
            assert same(*(each[i]["terminal_observation"] for each in (infos, their_infos)))
            assert infos[i]["episode"].items() <= their_infos[i]["episode"].items()
            lengths.add(infos[i]["episode"]["l"])
    assert len(lengths) > 2
