import gymnasium as gym
import pytest

from mnemogym.agents.episodic_a2c import MODEL
from mnemogym.agents.episodic_a2c.config import EpisodicConfig
from mnemogym.agents.model import Training
from mnemogym.envs import make_paradigm
from mnemogym.envs.sessions import Sessions
from mnemogym.interface import no_log


@pytest.fixture(scope="session")
def training():
    def make(env, steps=1, *, seed=0, resume=None, log=no_log, **options):
        paradigm = make_paradigm(env, options) if isinstance(env, str) else env
        return Training(
            task=paradigm.task(),
            make_env=lambda: gym.make(env, **options),
            draw_script=lambda rng: paradigm.script(paradigm.draw(rng)),
            steps=steps,
            seed=seed,
            resume=resume,
            device="cpu",
            log=log,
            draw_sessions=lambda rng, n: Sessions.of(
                paradigm, [paradigm.draw(rng) for _ in range(n)]
            ),
        )

    return make


@pytest.fixture(scope="session")
def weights(training):
    """A model that has begun to learn, so that every input matters to it."""
    config = EpisodicConfig(sessions_per_update=4, learning_rate=0.05)
    *_, (_, tensors) = MODEL.pretraining.train(
        config, training("EpisodicPolicy-LuckyColor-v0", 4_000)
    )
    return tensors
