"""The paradigms, and their registration with Gymnasium."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import gymnasium as gym

from mnemogym.errors import UsageError
from mnemogym.registry import Registry, import_nearby, path_of

if TYPE_CHECKING:
    from collections.abc import Mapping

    from mnemogym.envs.paradigm import Paradigm

PARADIGMS = Registry("environment", "paradigms", {})


def register(env_id: str, paradigm: str | type[Paradigm]) -> None:
    """Make a `Paradigm` a Gymnasium environment, and give it to every command and function.

    Args:
        env_id: Such as `MyTask-v0`.
        paradigm: The class, also one from a notebook, or its name as `package.module:Class`.
    """
    if not isinstance(paradigm, str):
        from mnemogym.envs.paradigm import Paradigm

        if not (isinstance(paradigm, type) and issubclass(paradigm, Paradigm)):
            raise UsageError(f"Cannot register {paradigm!r}. Pass a subclass of Paradigm itself.")
        paradigm = path_of(paradigm)
    if env_id in PARADIGMS.paths:  # a notebook's cell may run again
        gym.registry.pop(env_id, None)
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
    return PARADIGMS.load(plain_id(env_id)).of(options)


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
