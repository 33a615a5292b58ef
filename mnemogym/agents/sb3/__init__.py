"""A2C, PPO and recurrent PPO from Stable-Baselines3: trained over many sessions, tested frozen."""

from collections.abc import Iterator, Sequence

from mnemogym.agents.model import ELSEWHERE, Model, Preset, Pretraining, Training
from mnemogym.agents.sb3.config import A2CConfig, Config, PPOConfig, RecurrentPPOConfig, check
from mnemogym.interface import Cohort, Setup, Tensors

_KNOWS = "It was pretrained on the rewards of many sessions, and its weights are frozen at test."


# Both import on use, so that listing the models does not load PyTorch.
def _train(config: Config, training: Training) -> Iterator[tuple[int, Tensors]]:
    from mnemogym.agents.sb3.training import train

    return train(config, training)


def _build(configs: Sequence[Config], setup: Setup) -> Cohort:
    from mnemogym.agents.sb3.cohort import FrozenPolicy
    from mnemogym.agents.sb3.policy import load_policy

    return FrozenPolicy(load_policy(configs[0], setup), configs, setup.task)


def _model(summary: str, config: type[Config]) -> Model:
    presets = {ELSEWHERE: {"default": Preset("our reconstruction", knows=_KNOWS)}}
    if config.history > 2:  # each further image makes the CNN dearer
        short = Preset("our reconstruction", {"history": 2}, knows=_KNOWS)
        presets["WiNN-WCST-v0"] = {"default": short}
    return Model(
        summary,
        config,
        _build,
        presets,
        check,
        chunk=50,
        pretraining=Pretraining(_train, steps=200_000, models=3),
        search={"learning_rate": [config.learning_rate * factor for factor in (0.25, 1, 4)]},
    )


A2C_MODEL = _model("Stable-Baselines3's A2C on the last few steps.", A2CConfig)
PPO_MODEL = _model("Stable-Baselines3's PPO on the last few steps.", PPOConfig)
RECURRENT_PPO_MODEL = _model("Stable-Baselines3's PPO with an LSTM.", RecurrentPPOConfig)
