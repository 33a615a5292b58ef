"""Training on the kernels against training in PyTorch alone."""

from functools import partial

import gymnasium as gym

from benchmarks.ratio import Ratio, cpu_seconds
from mnemogym.agents.episodic_a2c import MODEL
from mnemogym.agents.episodic_a2c.config import EpisodicConfig
from mnemogym.agents.model import Training
from mnemogym.envs.cards import DuncanShohamy
from mnemogym.envs.sessions import Sessions
from mnemogym.interface import no_log

ENV_ID = "EpisodicPolicy-DuncanShohamy-v0"
STEPS_PER_UPDATE = 16 * 110


def _training_seconds(backend: str, steps: int) -> float:
    paradigm = DuncanShohamy(condition="correlated")
    training = Training(
        task=paradigm.task(),
        make_env=partial(gym.make, ENV_ID, condition=paradigm.condition),
        draw_script=lambda rng: paradigm.script(paradigm.draw(rng)),
        steps=steps,
        seed=0,
        resume=None,
        device="cpu",
        log=no_log,
        draw_sessions=lambda rng, n: Sessions.of(paradigm, [paradigm.draw(rng) for _ in range(n)]),
    )
    return cpu_seconds(
        lambda: list(MODEL.pretraining.train(EpisodicConfig(backend=backend), training))
    )


def measure() -> list[Ratio]:
    steps = MODEL.pretraining.steps
    _training_seconds("auto", 1)  # compiles
    fast = _training_seconds("auto", steps)
    one, eleven = (_training_seconds("torch", n * STEPS_PER_UPDATE) for n in (1, 11))
    plain = one + (eleven - one) / 10 * (steps / STEPS_PER_UPDATE - 1)
    what = "episodic-a2c, training one model"
    return [
        Ratio(
            what,
            "PyTorch alone",
            plain / fast,
            detail=f"{fast:.1f} s against {plain:.0f} s, extrapolated from 11 of 200 updates",
        ),
    ]
