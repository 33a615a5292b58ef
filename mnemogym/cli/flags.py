"""Flags that several commands share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import tyro

from mnemogym.errors import UsageError
from mnemogym.runs.workers import Workers

Pairs = Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=VALUE")]
LOCAL = Workers()
UNFINISHED = "This shard is done. When all are, repeat the command without --shard."


@dataclass(frozen=True)
class RunFlags:
    """What to run.

    Attributes:
        participants: In each condition; the agent's own default if left out.
        seed: Runs with different seeds share no participant. The default is 0.
        condition: Play only this one; repeat for more. Otherwise all that the findings need.
        preset: A named set of settings; `mnemogym list AGENT` shows them.
        set: One of the agent's settings; repeat for more.
        env_set: One of the environment's options; `mnemogym list ENV` shows them.
        device: cpu, the default, or cuda.
        steps: For a pretrained agent, the training steps of each model.
        models: For a pretrained agent, how many models are trained.
        train_condition: For a pretrained agent, the conditions that it trains on, with commas,
            or all.
    """

    participants: int | None = None
    seed: int | None = None
    condition: tuple[str, ...] = ()
    preset: str | None = None
    set: Pairs = ()
    env_set: Pairs = ()
    device: str | None = None
    steps: int | None = None
    models: int | None = None
    train_condition: str | None = None

    def arguments(self) -> dict[str, Any]:
        """Return the flags that were given, as the functions name them."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        given["conditions"] = names(given.pop("condition"))
        given["settings"] = pairs(given.pop("set"))
        given["options"] = pairs(given.pop("env_set"))
        return given


DEFAULTS = RunFlags()


def pairs(words: Sequence[str]) -> dict[str, str]:
    """Read NAME=VALUE words. Settings give the values their types."""
    values = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not (name.strip() and equals):
            raise UsageError(f"Cannot read {word!r}. Write NAME=VALUE, as in learning_rate=0.5.")
        values[name.strip().replace("-", "_")] = value.strip()
    return values


def names(words: Sequence[str]) -> list[str]:
    """Read a flag that is repeated, or that lists its values with commas."""
    return [name.strip() for word in words for name in word.split(",")]
