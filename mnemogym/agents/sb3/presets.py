"""Each agent's history, training sessions and budget, by environment.

They were chosen for the return on seeds from 100 up, and on no finding about people.
"""

from collections.abc import Mapping
from typing import Any

from mnemogym.agents.model import ELSEWHERE, Preset

_FROZEN = "It was pretrained on the rewards of many sessions, and its weights are frozen at test."
_DESIGNED = f"{_FROZEN} Its reads of memory were designed with these tasks in view."


def _stock(settings: Mapping[str, Any]) -> dict[str, Preset]:
    return {"default": Preset("our reconstruction", settings, knows=_FROZEN)}


def _relational(settings: Mapping[str, Any], **training: Any) -> Preset:
    return Preset("our reconstruction", settings, knows=_DESIGNED, **training)


RECURRENT = {ELSEWHERE: _stock({})}
A2C = RECURRENT | {"WiNN-WCST-v0": _stock({"history": 2})}  # each further image is dear
PPO = A2C

_WHOLE = {"test_history": 10_000}  # where a question is about a study phase long past
_IMAGES = {"history": 12, "n_envs": 10, "learning_rate": 0.003}
_SHORT_SORTING = {"sequences": 1, "block_trials": 50, "context_tests": "none"}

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
        {"history": 32, "n_envs": 10, "n_steps": 200},
        options=_SHORT_SORTING | {"observation": "factors"},
        train_options={"rules_per_factor": 1},
        steps=40_000,
    ),
}
RELATIONAL = {env: {"default": preset} for env, preset in _DEFAULTS.items()}
RELATIONAL["EGO-Flesch-v0"]["pixels"] = _relational(
    _IMAGES,
    options={"observation": "pixels"},
    train_options={"curriculum": "short=A40 B40", "test_trials": 1},
    steps=40_000,
)
RELATIONAL["WiNN-WCST-v0"]["pixels"] = _relational(
    _IMAGES, options=_SHORT_SORTING, train_options={"rules_per_factor": 1}, steps=100_000
)
