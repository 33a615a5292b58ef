"""WiNN's compiled path against plain autograd, and pixel steps against CartPole's."""

from functools import partial

import gymnasium as gym

import mnemogym
from benchmarks.ratio import Ratio, cpu_seconds

ENV = "WiNN-WCST-v0"
TRIALS = 600  # three blocks of the quick protocol
STEPS = 99_200  # one default session


def play(agent: str, backend: str, trials: int) -> None:
    env = gym.make(ENV, sequences=1, block_trials=200)
    model = mnemogym.make_agent(agent, env, backend=backend)
    observation, _ = env.reset(seed=0)
    for _ in range(trials):
        action = int(model.act(observation)[1] > 0.5)
        after, *_ = env.step(action)
        model.learn(observation, action, after)
        observation = after


def step(env_id: str, steps: int) -> None:
    env = gym.make(env_id)
    env.reset(seed=0)
    for t in range(steps):
        _, _, terminated, truncated, _ = env.step(t % 2)
        if terminated or truncated:
            env.reset()


def measure() -> list[Ratio]:
    step(ENV, 5000)  # fills the renderer's tables
    ours, theirs = (
        cpu_seconds(partial(step, name, STEPS)) / STEPS for name in (ENV, "CartPole-v1")
    )
    detail = f"{ours * 1e6:.0f} µs against {theirs * 1e6:.0f} µs"
    ratios = [Ratio(f"{ENV} pixels, a whole session", "CartPole-v1", theirs / ours, detail)]
    for agent, name in (("winn", "WiNN"), ("cnn", "CNN-s")):
        times = []
        for backend in ("auto", "torch"):
            play(agent, backend, 5)  # imports and compiles
            times.append(cpu_seconds(partial(play, agent, backend, TRIALS)) / TRIALS)
        detail = f"{times[0] * 1e3:.2f} ms against {times[1] * 1e3:.2f} ms, inner loops included"
        ratios.append(Ratio(f"{name}, per trial", "plain autograd", times[1] / times[0], detail))
    return ratios
