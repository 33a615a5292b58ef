"""The paradigms, and their registration with Gymnasium."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import gymnasium as gym

from mnemogym.envs.tiers import CLASSICS, EXPERIMENTS, TIERS
from mnemogym.envs.tiers import tier_id as tier_id
from mnemogym.errors import UsageError, unknown
from mnemogym.registry import Registry, import_nearby, keep, locate, path_of

if TYPE_CHECKING:
    from collections.abc import Mapping

    from mnemogym.envs.paradigm import Paradigm

PARADIGMS = Registry("environment", "paradigms", {})
"""`EXPERIMENTS`, `CLASSICS` and those that users add. The Easy and Hard IDs are in `TIERS`."""
_CLASSES: dict[str, type] = {}  # of the IDs that were registered with a class, and not its name


def register(
    env_id: str, paradigm: str | type[Paradigm], reward_threshold: float | None = None
) -> None:
    """Make a `Paradigm` a Gymnasium environment, and give it to every command and function.

    Args:
        env_id: Such as `MyTask-v0`.
        paradigm: The class, also one from a notebook, or its name as `package.module:Class`.
        reward_threshold: The return at which Gymnasium counts the task as solved.
    """
    _CLASSES.pop(env_id, None)
    if not isinstance(paradigm, str):
        from mnemogym.envs.paradigm import Paradigm

        if not (isinstance(paradigm, type) and issubclass(paradigm, Paradigm)):
            raise UsageError(f"Cannot register {paradigm!r}. Pass a subclass of Paradigm itself.")
        cls, paradigm = paradigm, path_of(paradigm)
        # Classes that a loop defines have one name, and each earlier ID keeps its own.
        for earlier, namesake in _CLASSES.items():
            if namesake is not cls and PARADIGMS.paths.get(earlier) == paradigm:
                PARADIGMS.paths[earlier] = keep(f"{paradigm}#{earlier}", namesake)
                gym.spec(earlier).kwargs["paradigm"] = PARADIGMS.paths[earlier]
        _CLASSES[env_id] = cls
    if env_id in PARADIGMS.paths:  # a notebook's cell may run again
        gym.registry.pop(env_id, None)
    PARADIGMS.paths[env_id] = paradigm
    _register_with_gymnasium(env_id, paradigm, reward_threshold)


def _register_with_gymnasium(env_id: str, paradigm: str, reward_threshold: float | None) -> None:
    gym.register(
        env_id,
        reward_threshold=reward_threshold,
        entry_point="mnemogym.envs.single:SessionEnv",
        vector_entry_point="mnemogym.envs.vector:SessionVectorEnv",
        order_enforce=False,  # the environment raises ResetNeeded itself
        kwargs={"paradigm": paradigm},
    )


def make_paradigm(env_id: str, options: Mapping[str, Any]) -> Paradigm:
    """Return a paradigm by its id. As in `gym.make`, `module:ID` imports the module first."""
    if module := env_id.rpartition(":")[0]:
        import_nearby(module)
    return locate(_path(plain_id(env_id))).of(options)


def _path(name: str) -> str:
    if name in TIERS:
        return TIERS[name].paradigm
    if name not in PARADIGMS.paths and name not in PARADIGMS.names():
        own = "Name your own as module:ID, where that module calls mnemogym.register."
        raise unknown("environment", name, [*PARADIGMS.names(), *TIERS], own)
    return PARADIGMS.path(name)


def lineage(env_id: str) -> list[str]:
    """Return an id, then those of the paradigms that its class derives from, the nearest first.

    A tier is followed by its earlier versions. A variant inherits presets and findings along this
    list.
    """
    # Where one class has several IDs, the first that was registered stands for it.
    ids = {_path(name): name for name in reversed([*TIERS, *PARADIGMS.names()])}
    found = [plain_id(env_id)]
    classes = type(make_paradigm(env_id, {})).__mro__
    for cls in classes[1:] if "#" in _path(found[0]) else classes:  # its name is now another's
        if name := ids.get(f"{cls.__module__}:{cls.__name__}"):
            found.append(name)
            if tier := TIERS.get(name):
                found += [name.replace(f"-v{tier.version}", f"-v{v}") for v in range(tier.version)][
                    ::-1
                ]
            if name in EXPERIMENTS:
                break  # each of our eight is an experiment of its own
    return list(dict.fromkeys(found))


def plain_id(env_id: str) -> str:
    return env_id.rpartition(":")[2]


for _id, _experiment in EXPERIMENTS.items():
    register(_id, _experiment.paradigm, _experiment.middle.reward_threshold)
for _id, _paradigm in CLASSICS.items():
    register(_id, _paradigm)
for _id, _tier in TIERS.items():
    _register_with_gymnasium(_id, _tier.paradigm, _tier.reward_threshold)
