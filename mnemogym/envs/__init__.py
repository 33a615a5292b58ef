"""The paradigms, and their registration with Gymnasium."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import gymnasium as gym

from mnemogym.registry import Registry, import_nearby

if TYPE_CHECKING:
    from collections.abc import Mapping

    from mnemogym.envs.paradigm import Paradigm

PARADIGMS = Registry("environment", "paradigms", {})


def register(env_id: str, paradigm: str) -> None:
    """Make a `Paradigm`, named as `package.module:Class`, a Gymnasium environment."""
    PARADIGMS.paths[env_id] = paradigm
    gym.register(
        env_id,
        entry_point="mnemogym.envs.single:SessionEnv",
        vector_entry_point="mnemogym.envs.vector:SessionVectorEnv",
        kwargs={"paradigm": paradigm},
    )


def make_paradigm(env_id: str, options: Mapping[str, Any]) -> Paradigm:
    """Return a paradigm by its id. As in `gym.make`, `module:ID` imports the module first."""
    if module := env_id.rpartition(":")[0]:
        import_nearby(module)
    return PARADIGMS.load(plain_id(env_id)).of(options, "option")


def lineage(env_id: str) -> list[str]:
    """Return an id, then those of the paradigms that its class derives from, the nearest first.

    A variant inherits presets and findings along this list.
    """
    ids = {PARADIGMS.path(name): name for name in reversed(PARADIGMS.names())}
    found = [plain_id(env_id)]
    for cls in type(make_paradigm(env_id, {})).__mro__:
        if name := ids.get(f"{cls.__module__}:{cls.__name__}"):
            found.append(name)
            if cls.__module__.startswith(f"{__name__}."):
                break  # each of our eight is an experiment of its own
    return list(dict.fromkeys(found))


def plain_id(env_id: str) -> str:
    return env_id.rpartition(":")[2]


register("EGO-Momennejad-v0", "mnemogym.envs.momennejad:Momennejad")
register("EGO-Beukers-v0", "mnemogym.envs.beukers:Beukers")
register("EGO-Flesch-v0", "mnemogym.envs.flesch:Flesch")
register("EpisodicPolicy-DuncanShohamy-v0", "mnemogym.envs.cards:DuncanShohamy")
register("EpisodicPolicy-LuckyColor-v0", "mnemogym.envs.cards:LuckyColor")
register("Sparsity-Triads-v0", "mnemogym.envs.triads:Triads")
register("Sparsity-GraphDistance-v0", "mnemogym.envs.graph_distance:GraphDistance")
register("WiNN-WCST-v0", "mnemogym.envs.wcst:CardSorting")
