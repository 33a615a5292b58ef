"""Flags that several commands share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import tyro

from mnemogym.errors import UsageError
from mnemogym.runs.job import Job
from mnemogym.runs.workers import Workers

Pairs = Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=VALUE")]
LOCAL = Workers()
UNFINISHED = "This shard is done. When all are, repeat the command without --shard."


@dataclass(frozen=True)
class JobFlags:
    """What to run.

    Attributes:
        participants: In each condition; the agent's own default if left out.
        seed: Runs with different seeds share no participant.
        condition: Play only this one; repeat for more. Otherwise all that the findings need.
        preset: A named set of settings; `mnemogym list AGENT` shows them.
        set: One of the agent's settings; repeat for more.
        env_set: One of the environment's options; `mnemogym list ENV` shows them.
        device: cpu or cuda.
        steps: For a pretrained agent, the training steps of each model.
        models: For a pretrained agent, how many models are trained.
        train_condition: For a pretrained agent, the condition that it trains on.
    """

    participants: int | None = None
    seed: int = 0
    condition: tuple[str, ...] = ()
    preset: str | None = None
    set: Pairs = ()
    env_set: Pairs = ()
    device: str = "cpu"
    steps: int | None = None
    models: int | None = None
    train_condition: str | None = None

    def job(self, env: str, agent: str) -> Job:
        fields: dict[str, Any] = dict(vars(self))
        return Job(
            env,
            agent,
            conditions=names(fields.pop("condition")),
            settings=pairs(fields.pop("set")),
            options=pairs(fields.pop("env_set")),
            **fields,
        )


DEFAULTS = JobFlags()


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
