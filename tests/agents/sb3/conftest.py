from collections import defaultdict
from functools import partial
from types import SimpleNamespace

import pytest

from mnemogym.agents import find_model
from mnemogym.agents.model import Training
from mnemogym.core.design import Design
from mnemogym.envs import make_paradigm
from mnemogym.envs.sessions import Sessions
from mnemogym.envs.single import SessionEnv
from mnemogym.envs.vector import SessionVectorEnv
from mnemogym.runs.held_out import held_out_scores


@pytest.fixture
def prepare(monkeypatch):
    """Return a function that sets up a tiny pretraining on short sessions."""
    monkeypatch.setattr("mnemogym.runs.held_out.reference_returns", lambda paradigm: (0, 10))

    def prepare(agent, env, steps, options=(), resume=None, conditions=None, **settings):
        paradigm = env
        if isinstance(env, str):
            paradigm = make_paradigm(env, {**make_paradigm(env, {}).SHORT, **dict(options)})
        model, curves = find_model(agent), defaultdict(list)
        tiny = {"n_envs": 4, "n_steps": 16, "units": 16, "checkpoints": 1}
        tiny |= {} if agent == "sb3-memory-ppo" else {"history": 2}
        config = model.config.of(tiny | settings)
        player = SimpleNamespace(model=model, config=config, device="cpu")
        mixture = [each.condition for each in paradigm.mixture(conditions)]
        design = type("OfParadigm", (Design,), {"base": paradigm})("", {}, mixture)
        training = Training(
            paradigm.task(),
            lambda: SessionEnv(paradigm),
            lambda rng: paradigm.script(paradigm.draw(rng)),
            steps,
            seed=0,
            resume=resume,
            device="cpu",
            log=lambda tag, value, step: curves[tag].append((step, value)),
            make_vec=lambda members: SessionVectorEnv(paradigm, members, conditions=conditions),
            normalize=lambda earned: earned / 10,
            draw_sessions=lambda rng, n: Sessions.of(
                paradigm, [paradigm.draw(rng) for _ in range(n)]
            ),
            held_out=partial(held_out_scores, player, design, 1),
        )
        return SimpleNamespace(
            model=model,
            config=config,
            training=training,
            curves=curves,
            train=lambda: dict(model.pretraining.train(config, training)),
        )

    return prepare
