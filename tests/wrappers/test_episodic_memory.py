"""`EpisodicMemory` beyond one card task: other paradigms, plain and vector environments."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from mnemogym.envs.tiers import TIERS
from mnemogym.errors import UsageError
from mnemogym.wrappers import ColourAverages, EpisodicMemory, Familiarity

LUCKY, TRIADS, RLWM = "EpisodicPolicy-LuckyColor-v0", "Sparsity-Triads-v0", "Classic-RLWM-v0"
CLASSICS = [f"Classic-{name}-v0" for name in ("CardSort", "RLWM", "HiddenFeature", "TwoStep")]


class Corridor(gym.Env):
    """Shows 0, 1, 0, 1 and so on in one reused array, and pays the step's number + action / 10."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(3)

    def __init__(self, length=5):
        self.length, self.shown = length, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.shown[0] = 0, -0.0
        return self.shown, {"t": 0}

    def step(self, action):
        self.t += 1
        self.shown[0] = self.t % 2
        return self.shown, self.t + action / 10, self.t == self.length, False, {"t": self.t}


@pytest.mark.parametrize(
    ("key", "recalled", "ago"),
    [(None, [0, 0, 1, 0, 0, 1.2], [-1, -1, 5]), (np.zeros_like, [1, 0, 1, 2, 0, 1.2], [3, -1, 5])],
)
def test_a_plain_environment_recalls_each_action_s_reward(key, recalled, ago):
    env = EpisodicMemory(Corridor(), key=key)
    env.reset()
    seen, rewards, _, _, infos = zip(*map(env.step, [0, 2, 0, 0, 1, 1]), strict=True)
    assert rewards == (0, 1.2, 0, 2, 0, 3.1)
    assert seen[1].tolist() == [0, 1, *[0] * 7] and seen[2].tolist() == [1, *[0] * 7, 1]
    assert seen[4].tolist() == pytest.approx([1, 0, *recalled, 0])
    assert infos[5]["encoded_ago"].tolist() == ago


@pytest.mark.parametrize("skip", [True, False])
def test_a_studied_pair_comes_back_at_test(skip):
    env, inner = EpisodicMemory(gym.make(TRIADS), (), (), skip=skip), gym.make(TRIADS)
    (seen, _), followed, studied = inner.reset(seed=0), {}, 0
    while not seen["asked"][0]:
        after = inner.step(0)[0]
        followed[seen["stimulus"].argmax()], seen, studied = after["feedback"], after, studied + 1
    env.reset(seed=0)
    for _ in range(0 if skip else 2 * studied):
        env.step(0)
    over, hits = False, 0
    while not over:
        expected = followed.get(seen["stimulus"].argmax())
        view, (*_, over, _, info) = env.step(1)[0], env.step(0)
        assert view[1] == (expected is not None)
        assert (view[2:] == (0 if expected is None else expected)).all()
        # Only a decision to encode can earn credit.
        assert (info["encoded_ago"][0] > 0) == (view[1] and not skip)
        seen, hits = inner.step(0)[0], hits + view[1]
    assert hits > 5


def test_a_key_lets_one_option_pay_differently_for_each_stimulus():
    def mean_reward(key):
        env = EpisodicMemory(gym.make(RLWM), (), (), key)
        (_, _), rewards, rng = env.reset(seed=0), [], np.random.default_rng(0)
        for _ in range(120):
            retrieve = int(rng.random() < 0.5)
            recalled = env.step(retrieve)[0][4:]
            reward = env.step(int(np.argmax(recalled + rng.random(3) / 10)))[1]
            rewards += [reward] * bool(recalled.max() > 0)
        return np.mean(rewards)

    assert mean_reward(lambda observation: observation["stimulus"]) > mean_reward(None) + 0.25


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "env_id", [*(tier for tier in TIERS if "Easy" in tier), *CLASSICS, "Blackjack-v1"]
)
def test_every_task_passes_the_checker_and_stays_in_its_space(env_id):
    env = EpisodicMemory(gym.make(env_id))
    if env_id in (RLWM, "Blackjack-v1"):
        check_env(env, skip_render_check=True)
    assert env.reset(seed=0)[0] in env.observation_space
    for action in np.random.default_rng(0).integers(2, size=40):
        seen, _, over, *_ = env.step(action)
        assert seen in env.observation_space
        if over:
            env.reset()


def cards(env):
    return EpisodicMemory(ColourAverages(Familiarity(env)))


def annotated(env):
    return ColourAverages(Familiarity(env))


SHORT = {"max_episode_steps": 32}
STORIES = {"curriculum": "short=A2 B2", "test_stories": 1}
# Under NEXT_STEP, the members of the last would fall out of step.
VECTORS = [
    (LUCKY, SHORT, None, cards),
    (LUCKY, SHORT, "async", EpisodicMemory),
    (LUCKY, SHORT, "sync", annotated),
    ("EGO-Beukers-v0", STORIES, None, EpisodicMemory),
    ("FrozenLake-v1", {}, "sync", EpisodicMemory),
]


@pytest.mark.parametrize(
    ("env_id", "options", "kind", "wrap", "mode"),
    [
        (*case, mode)
        for case in VECTORS
        for mode in AutoresetMode
        if (case[0], mode) != ("FrozenLake-v1", AutoresetMode.NEXT_STEP)
        and (case[2] != "async" or mode is AutoresetMode.NEXT_STEP)
    ],
)
def test_a_vector_form_equals_the_wrapper_around_each_member(env_id, options, kind, wrap, mode):
    modes = {"autoreset_mode": mode}
    chosen = {"vector_kwargs": modes} if kind else modes
    ours = wrap(gym.make_vec(env_id, 2, kind, **options, **chosen))
    theirs = SyncVectorEnv([lambda: wrap(gym.make(env_id, **options))] * 2, **modes)
    assert ours.observation_space == theirs.observation_space
    np.testing.assert_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    endings, credits = 0, 0
    for actions in np.random.default_rng(0).integers(2, size=(150, 2)):
        (*found, info), (*expected, wanted) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(found, expected)
        for key in {"choosing", "encoded_ago", "_encoded_ago", "final_obs"} & wanted.keys():
            np.testing.assert_equal(list(info[key]), list(wanted[key]))
        assert ("final_obs" in info) == ("final_obs" in wanted)
        if "encoded_ago" in wanted.get("final_info", {}):
            np.testing.assert_equal(*(i["final_info"]["encoded_ago"] for i in (info, wanted)))
        ended = found[2] | found[3]
        endings, credits = endings + ended.sum(), credits + np.sum(info.get("encoded_ago", 1) > 0)
        if mode is AutoresetMode.DISABLED and ended.any():
            seen = (env.reset(options={"reset_mask": ended})[0] for env in (ours, theirs))
            np.testing.assert_equal(*seen)
    ours.close()
    assert endings >= 2 and credits


def corridors(**options):
    return EpisodicMemory(SyncVectorEnv([lambda: Corridor(1), lambda: Corridor(3)], **options))


def test_a_member_that_ends_early_begins_with_an_empty_choice_step():
    envs = corridors()
    envs.reset()
    seen, rewards, ended, *_ = map(np.array, zip(*map(envs.step, [[0, 0]] * 6), strict=True))
    assert rewards.T.tolist() == [[0, 1, 0, 0, 0, 1], [0, 1, 0, 2, 0, 3]]
    assert ended.T.tolist() == [[0, 1, 0, 0, 0, 1], [0, 0, 0, 0, 0, 1]]
    assert seen[2, 0].tolist() == [1, *[0] * 8]
    assert not envs.step([1, 1])[0].any()  # both are on a first memory step
    assert not envs.step([1, 1])[0][:, 1:].any()  # and recall nothing


def test_a_reset_of_some_members_leaves_the_others_as_they_were():
    envs = corridors(autoreset_mode=AutoresetMode.DISABLED)
    envs.reset()
    envs.step([0, 0]), envs.step([0, 2])
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    first = {"reset_mask": np.array([True, False])}
    envs.reset(options=dict(first))
    before, *_, info = envs.step([0, 0])
    assert info["t"].tolist() == [0, 1] and info["_t"].all()
    np.testing.assert_equal(envs.reset(options=dict(first))[0], before)
    assert envs.step([1, 1])[1].tolist() == [1.1, 2.1]


def test_members_that_are_asked_at_different_times_recall_what_they_would_alone():
    """Each member has a lead-in of its own length, and only retrieves."""
    makers = [lambda n=n: gym.make(TRIADS, repetitions=n) for n in (1, 2)]
    envs = EpisodicMemory(SyncVectorEnv(makers), (), ["asked"])
    envs.reset(seed=0)
    views, over = [], np.zeros(2, bool)
    while not over.all():
        view = envs.step([1, 1])[0]
        views.append(view * ~over[:, None])
        over |= envs.step([0, 0])[2]
    for member, make in enumerate(makers):
        alone = EpisodicMemory(make(), (), ["asked"])
        alone.reset(seed=member)
        asked = [view[member] for view in views if view[member, -1]]
        assert np.array(asked)[:, 1].any()
        np.testing.assert_equal(asked, [(alone.step(1)[0], alone.step(0))[0] for _ in asked])


def test_gymnasium_s_native_vector_environment_loses_no_reward_or_episode():
    counted = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("CartPole-v1", 3))
    envs, returns, episodes = EpisodicMemory(counted), np.zeros(3), 0
    envs.reset(seed=0)
    for actions in np.random.default_rng(0).integers(2, size=(200, 3)):
        seen, rewards, ended, _, info = envs.step(actions)
        returns += rewards
        assert seen in envs.observation_space and ("episode" in info) == ended.any()
        if ended.any():
            assert (info["episode"]["r"][ended] == returns[ended]).all()
            returns[ended], episodes = 0, episodes + 1
    assert episodes > 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: EpisodicMemory(gym.make("Pendulum-v1")), "DiscretizeAction"),
        (lambda: EpisodicMemory(Corridor(), key="stimulus"), "must be a function"),
        (lambda: EpisodicMemory(Corridor(), cues="stimulus"), "Choose from: observation"),
        (lambda: EpisodicMemory(gym.make_vec(LUCKY, 2, max_episode_steps=3)).reset(), "no choice"),
        (lambda: [envs := corridors(), envs.reset(), envs.step([0, 3])], "Give 2 actions"),
    ],
)
def test_misuse_is_refused_with_the_fix(call, message):
    with pytest.raises(UsageError, match=message):
        call()
