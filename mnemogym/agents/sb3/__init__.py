"""Agents from Stable-Baselines3: trained on the rewards of many sessions, and tested frozen."""

from collections.abc import Iterator, Mapping, Sequence

from mnemogym.agents.model import Model, Preset, Pretraining, Training
from mnemogym.agents.sb3 import presets
from mnemogym.agents.sb3.config import (
    A2CConfig,
    Config,
    PPOConfig,
    RecurrentPPOConfig,
    RelationalPPOConfig,
    check,
    rounded,
    window_bytes,
)
from mnemogym.interface import Cohort, Setup, Tensors


# Both import on use, so that listing the models does not load PyTorch.
def _train(config: Config, training: Training) -> Iterator[tuple[int, Tensors]]:
    from mnemogym.agents.sb3.training import train

    return train(config, training)


def _build(configs: Sequence[Config], setup: Setup) -> Cohort:
    from mnemogym.agents.sb3.cohort import frozen
    from mnemogym.agents.sb3.policy import load_policy

    policy = load_policy(configs[0], setup.task, setup.weights, setup.device)
    return frozen(policy, configs, setup.task)


def _model(config: type[Config], named: Mapping[str, Mapping[str, Preset]], steps: int) -> Model:
    return Model(
        "",
        config,
        _build,
        named,
        check,
        chunk=50,
        pretraining=Pretraining(_train, steps, models=3, rounded=rounded),
        search={"learning_rate": [config.learning_rate * factor for factor in (0.25, 1, 4)]},
        backend=lambda *_: "torch",
        memory=window_bytes,
    )


A2C_MODEL = _model(A2CConfig, presets.A2C, 200_000)
PPO_MODEL = _model(PPOConfig, presets.PPO, 200_000)
RECURRENT_PPO_MODEL = _model(RecurrentPPOConfig, presets.RECURRENT, 200_000)
RELATIONAL_PPO_MODEL = _model(RelationalPPOConfig, presets.RELATIONAL, 60_000)
