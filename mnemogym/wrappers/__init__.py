"""Gymnasium wrappers, for use with any agent. Each is imported when it is first asked for."""

from importlib import import_module
from typing import Any

from mnemogym.errors import import_or_stand_in

_MODULES = {
    "ColourAverages": "colour_averages",
    "EpisodicMemory": "episodic_memory",
    "Familiarity": "familiarity",
    "Flatten": "flatten",
    "History": "history",
    "MemoryCredit": "memory_credit",
    "SB3VecEnv": "sb3_vec_env",
    "TextObservation": "text",
    "VectorEpisodicMemory": "episodic_memory",
    "VectorFlatten": "flatten",
    "VectorHistory": "history",
}
__all__ = list(_MODULES)
_NEEDS = {"Familiarity": "numba"} | dict.fromkeys(
    ("MemoryCredit", "SB3VecEnv"), "stable_baselines3"
)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"There is no wrapper {name!r}. Choose from: {', '.join(_MODULES)}.")
    module = f"{__name__}.{_MODULES[name]}"
    if name in _NEEDS:
        return import_or_stand_in(module, name, name, _NEEDS[name])
    return getattr(import_module(module), name)


def __dir__() -> list[str]:
    return __all__
