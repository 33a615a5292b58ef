"""Agents from Stable-Baselines3: trained on the rewards of many sessions, and tested frozen.

The presets give each agent's history, training sessions and budget, by environment. They were
chosen for the return on seeds from 100 up, and on no finding about people.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from mnemogym.agents.model import ELSEWHERE, Model, Preset, Pretraining, Training
from mnemogym.agents.sb3.checks import check
from mnemogym.agents.sb3.config import (
    A2CConfig,
    Config,
    MemoryPPOConfig,
    PPOConfig,
    RecurrentPPOConfig,
    RelationalPPOConfig,
    rounded,
    window_bytes,
)
from mnemogym.interface import Cohort, Setup, Tensors

_FROZEN = "It was pretrained on the rewards of many sessions, and its weights are frozen at test."
_DESIGNED = f"{_FROZEN} Its reads of memory were designed with these tasks in view."
_CHOSEN = f"{_FROZEN} The `ego` memory and the option read were designed with these tasks in view."


_SHORT_SORTING = {"sequences": 1, "block_trials": 50, "context_tests": "none"}
_FACTORS = _SHORT_SORTING | {"observation": "factors"}


def _stock(settings: Mapping[str, Mapping[str, Any]], images: int) -> dict[str, dict[str, Preset]]:
    """Return a stock agent's presets. `images` is its history on pixels, where steps are dear."""
    preset = partial(Preset, "our reconstruction", knows=_FROZEN)
    named = {env: {"default": preset(own)} for env, own in settings.items()}
    sorting = {"default": preset({"history": images}), "factors": preset(options=_FACTORS)}
    plain = {"default": preset()}
    return {ELSEWHERE: plain, "WiNN-WCST-v0": sorting, "WiNN-WCSTHard-v0": plain} | named


def _relational(settings: Mapping[str, Any], **training: Any) -> Preset:
    return Preset("our reconstruction", settings, knows=_DESIGNED, **training)


_MORE_UPDATES = {"learning_rate": 0.004, "n_epochs": 8, "n_envs": 80, "n_steps": 25}
_EASY: dict[str, dict[str, Any]] = {
    "EGO-MomennejadEasy-v0": {"history": 7} | _MORE_UPDATES,
    "EGO-BeukersEasy-v0": {"history": 5} | _MORE_UPDATES,
    "EGO-FleschEasy-v0": {"history": 4} | _MORE_UPDATES,
    "EpisodicPolicy-DuncanShohamyEasy-v0": {"history": 1},
    "EpisodicPolicy-LuckyColorEasy-v0": {"history": 1, "n_epochs": 8, "n_envs": 80, "n_steps": 25},
    "Sparsity-TriadsEasy-v0": {"history": 1} | _MORE_UPDATES,
    "Sparsity-GraphDistanceEasy-v0": {"history": 11},
    "WiNN-WCSTEasy-v0": {"history": 5, "learning_rate": 0.004, "n_envs": 40, "n_steps": 50},
}
_BACK_TO_THE_STUDY: dict[str, dict[str, Any]] = {
    "EGO-MomennejadHard-v1": {"history": 145},
    "EGO-FleschHard-v1": {"history": 120},
    "Sparsity-TriadsHard-v1": {"history": 60},
    "Sparsity-GraphDistanceHard-v1": {"history": 64},
}
_WINDOWS = _EASY | _BACK_TO_THE_STUDY
_SHORT_ROLLOUTS = {"learning_rate": 0.005, "n_envs": 40, "n_steps": 25, "minibatches": 2}
_PPO = _stock(_WINDOWS, images=2)
_A2C = _stock({env: {"history": own["history"]} for env, own in _WINDOWS.items()}, images=2)
_RECURRENT = _stock(dict.fromkeys(_EASY, _SHORT_ROLLOUTS), images=1)

_WHOLE = {"test_history": 10_000}  # where a question is about a study phase long past
_FEW = {"n_envs": 10, "n_steps": 200}  # so that a rollout spans much of a long session
_IMAGES = {"history": 12, "n_envs": 10, "learning_rate": 0.003}

_DEFAULTS = {
    ELSEWHERE: _relational({}),
    "EGO-Momennejad-v0": _relational(_WHOLE | {"history": 102}, train_condition="all"),
    "EGO-Beukers-v0": _relational(
        {}, train_options={"curriculum": "short=(A5 B5)x2", "test_stories": 10}
    ),
    "EGO-Flesch-v0": _relational(
        _WHOLE | {"history": 100},
        train_options={"curriculum": "short=A40 B40", "test_trials": 20, "reward_test": True},
        steps=40_000,
    ),
    "EpisodicPolicy-DuncanShohamy-v0": _relational({"history": 32}),
    "EpisodicPolicy-LuckyColor-v0": _relational({"history": 32}, train_condition="all"),
    "Sparsity-Triads-v0": _relational(
        _WHOLE | {"history": 60}, train_options={"repetitions": 2}, steps=40_000
    ),
    "Sparsity-GraphDistance-v0": _relational(
        _WHOLE | {"history": 80}, train_options={"repetitions": 2, "judgments": 4}, steps=40_000
    ),
    "WiNN-WCST-v0": _relational(
        _FEW | {"history": 32},
        options=_FACTORS,
        train_options={"rules_per_factor": 1},
        steps=40_000,
    ),
    # Only shortened, so that the budget holds enough sessions.
    "Classic-RLWM-v0": _relational({}, train_options={"set_sizes": "2 3 4 5 6"}),
    "Classic-HiddenFeature-v0": _relational({}, train_options={"trials": 200}),
}
# On a tier it trains as it is tested: (settings, steps).
_TIERS: dict[str, tuple[dict[str, Any], int]] = {
    "EGO-MomennejadEasy-v0": ({"history": 7}, 30_000),
    "EGO-BeukersEasy-v0": ({"history": 16}, 30_000),
    "EGO-FleschEasy-v0": ({"history": 51}, 30_000),
    "EpisodicPolicy-DuncanShohamyEasy-v0": ({"history": 8}, 30_000),
    "EpisodicPolicy-LuckyColorEasy-v0": ({"history": 21}, 30_000),
    "Sparsity-TriadsEasy-v0": ({"history": 48}, 30_000),
    "Sparsity-GraphDistanceEasy-v0": ({"history": 11}, 30_000),
    "WiNN-WCSTEasy-v0": (_FEW | {"history": 32}, 30_000),
    "EGO-MomennejadHard-v0": ({"history": 134}, 60_000),
    "EGO-BeukersHard-v0": (_FEW | {"history": 160, "test_history": 400}, 40_000),
    "EGO-FleschHard-v0": ({"history": 44}, 60_000),
    "EpisodicPolicy-DuncanShohamyHard-v0": ({"history": 16}, 100_000),
    "EpisodicPolicy-LuckyColorHard-v0": ({"history": 16}, 80_000),
    "Sparsity-TriadsHard-v0": (_FEW | {"history": 216}, 30_000),
    "Sparsity-GraphDistanceHard-v0": ({"history": 128, "n_envs": 16, "n_steps": 125}, 40_000),
    "WiNN-WCSTHard-v0": ({"history": 32}, 60_000),
    "EpisodicPolicy-DuncanShohamyHard-v1": ({"history": 92}, 100_000),
    "EpisodicPolicy-LuckyColorHard-v1": ({"history": 40}, 80_000),
    "EGO-MomennejadHard-v1": ({"history": 145}, 60_000),
    "EGO-FleschHard-v1": ({"history": 120}, 60_000),
    "Sparsity-TriadsHard-v1": ({"history": 60}, 30_000),
    "Sparsity-GraphDistanceHard-v1": ({"history": 64}, 40_000),
}
_DEFAULTS |= {env: _relational(own, steps=steps) for env, (own, steps) in _TIERS.items()}
_RELATIONAL = {env: {"default": preset} for env, preset in _DEFAULTS.items()}
_RELATIONAL["EGO-Flesch-v0"]["pixels"] = _relational(
    _IMAGES,
    options={"observation": "pixels"},
    train_options={"curriculum": "short=A40 B40", "test_trials": 1},
    steps=40_000,
)
_RELATIONAL["WiNN-WCST-v0"]["pixels"] = _relational(
    _IMAGES, options=_SHORT_SORTING, train_options={"rules_per_factor": 1}, steps=100_000
)


def _memory(n_steps: int, env: str = "", **training: Any) -> Preset:
    """The same for every memory. A rollout is `n_steps`, the length of a training session."""
    cards = {"option_read": True} if env.startswith("EpisodicPolicy-") else {}
    settings = {"n_steps": n_steps} | cards | training.pop("settings", {})
    return Preset("our reconstruction", settings, knows=_CHOSEN, **training)


_SHORT_TREES = {"curriculum": "short=A40 B40", "test_trials": 40, "reward_test": True}
_SHORT_RULES = {"rules_per_factor": 1, "block_trials": 24}
_TRAINED_SHORTER = {
    ELSEWHERE: _memory(128),
    "EGO-Beukers-v0": _memory(
        149, train_options={"curriculum": "short=(A5 B5)x2", "test_stories": 10}
    ),
    "EGO-Flesch-v0": _memory(120, train_options=_SHORT_TREES),
    "Sparsity-Triads-v0": _memory(84, train_options={"repetitions": 4}),
    "Sparsity-GraphDistance-v0": _memory(80, train_options={"repetitions": 2, "judgments": 4}),
    "WiNN-WCST-v0": _memory(192, options=_FACTORS, train_options=_SHORT_RULES),
    "Classic-RLWM-v0": _memory(128, train_options={"set_sizes": "2 3 4 5 6"}),
    "Classic-HiddenFeature-v0": _memory(200, train_options={"trials": 200}),
}
_ALL_CONDITIONS = {
    "EGO-Momennejad-v0": 102,
    "EpisodicPolicy-DuncanShohamy-v0": 110,
    "EpisodicPolicy-LuckyColor-v0": 110,
}
_TRAINED_AS_TESTED = {
    "Classic-TwoStep-v0": 250,
    "EGO-MomennejadEasy-v0": 70,
    "EGO-MomennejadHard-v0": 134,
    "EGO-MomennejadHard-v1": 145,
    "EGO-BeukersEasy-v0": 79,
    "EGO-BeukersHard-v0": 399,
    "EGO-BeukersHard-v1": 319,
    "EGO-FleschEasy-v0": 51,
    "EGO-FleschHard-v0": 88,
    "EGO-FleschHard-v1": 120,
    "EpisodicPolicy-DuncanShohamyEasy-v0": 63,
    "EpisodicPolicy-DuncanShohamyHard-v0": 110,
    "EpisodicPolicy-DuncanShohamyHard-v1": 250,
    "EpisodicPolicy-LuckyColorEasy-v0": 63,
    "EpisodicPolicy-LuckyColorHard-v0": 110,
    "EpisodicPolicy-LuckyColorHard-v1": 160,
    "Sparsity-TriadsEasy-v0": 48,
    "Sparsity-TriadsHard-v0": 216,
    "Sparsity-TriadsHard-v1": 60,
    "Sparsity-GraphDistanceEasy-v0": 66,
    "Sparsity-GraphDistanceHard-v0": 128,
    "Sparsity-GraphDistanceHard-v1": 64,
    "WiNN-WCSTEasy-v0": 400,
    "WiNN-WCSTHard-v0": 160,
    "WiNN-WCSTHard-v1": 120,
}
_MEMORY = {
    env: {"default": preset}
    for env, preset in (
        _TRAINED_SHORTER
        | {env: _memory(n, env, train_condition="all") for env, n in _ALL_CONDITIONS.items()}
        | {env: _memory(n, env) for env, n in _TRAINED_AS_TESTED.items()}
    ).items()
}
_MEMORY["WiNN-WCST-v0"]["pixels"] = _memory(
    192, settings={"n_envs": 16}, options=_SHORT_SORTING, train_options=_SHORT_RULES
)
_MEMORY["EGO-Flesch-v0"]["pixels"] = _memory(
    120, settings={"n_envs": 16}, options={"observation": "pixels"}, train_options=_SHORT_TREES
)


# Both import on use, so that listing the models does not load PyTorch.
def _train(config: Config, training: Training) -> Iterator[tuple[int, Tensors]]:
    from mnemogym.agents.sb3.training import train

    return train(config, training)


def _build(configs: Sequence[Config], setup: Setup) -> Cohort:
    from mnemogym.agents.sb3.cohort import frozen
    from mnemogym.agents.sb3.policy import load_policy

    # One step of a few vectors is quicker on the CPU than on a GPU.
    device = setup.device if setup.task.pixels else "cpu"
    policy = load_policy(configs[0], setup.task, setup.weights, device)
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


A2C_MODEL = _model(A2CConfig, _A2C, 200_000)
PPO_MODEL = _model(PPOConfig, _PPO, 200_000)
RECURRENT_PPO_MODEL = _model(RecurrentPPOConfig, _RECURRENT, 200_000)
MEMORY_PPO_MODEL = _model(MemoryPPOConfig, _MEMORY, 500_000)
RELATIONAL_PPO_MODEL = _model(RelationalPPOConfig, _RELATIONAL, 60_000)
