"""An agent with its settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from mnemogym.agents import find_model
from mnemogym.agents.model import Model, Preset
from mnemogym.envs import lineage
from mnemogym.errors import UsageError, unknown
from mnemogym.interface import Task
from mnemogym.settings import Derived, Settings

LAPSE, TEMPERATURE = "lapse", "temperature"
CONDITION = "condition"  # the key by which an entry of `individuals` is kept to one


class Member(NamedTuple):
    """One participant's settings and choice rule. If the model has a temperature, see `config`."""

    config: Settings
    lapse: float = 0.0
    temperature: float = 1.0


@dataclass(frozen=True)
class Player(Derived):
    """An agent with its settings. `Job` describes the fields.

    Attributes:
        env: The environment whose presets apply, once that is known.
    """

    agent: str
    named_preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    individuals: Sequence[Mapping[str, Any]] = ()
    device: str = "cpu"
    env: str | None = None

    def check(self, task: Task) -> None:
        if self.device not in ("cpu", "cuda"):
            raise unknown("device", self.device, ["cpu", "cuda"])
        self.model.check_task(self.agent, self.config, task)
        self.member(0)

    @cached_property
    def model(self) -> Model:
        return find_model(self.agent)

    @property
    def preset_name(self) -> str:
        return self._preset[0]

    @property
    def preset(self) -> Preset:
        return self._preset[1]

    @cached_property
    def config(self) -> Settings:
        """All settings, with those that could resolve differently later pinned by `Model.pin`."""
        return self.model.pin(self._unpinned)

    @property
    def pinned(self) -> dict[str, Any]:
        """The settings that `Model.pin` changed."""
        return {k: v for k, v in vars(self.config).items() if v is not vars(self._unpinned)[k]}

    def member(self, individual: int, condition: str | None = None) -> Member:
        members = self._by_condition.get(condition) or self._members
        return members[individual % len(members)]

    @cached_property
    def _preset(self) -> tuple[str, Preset]:
        return self.model.preset(lineage(self.env) if self.env else "", self.named_preset)

    @cached_property
    def _unpinned(self) -> Settings:
        return self.model.config.of({**self.preset.settings, **self.settings})

    @cached_property
    def _by_condition(self) -> dict[Any, list[Member]]:
        found: dict[Any, list[Member]] = {}
        for own, member in zip(self.individuals, self._members, strict=False):
            if CONDITION in own:
                found.setdefault(own[CONDITION], []).append(member)
        return found

    @cached_property
    def _members(self) -> list[Member]:
        members = []
        for own in map(dict, self.individuals):
            own.pop(CONDITION, None)
            lapse = own.pop(LAPSE, 0.0)
            temperature = 1.0 if TEMPERATURE in vars(self.config) else own.pop(TEMPERATURE, 1.0)
            if not 0 <= lapse <= 1:
                raise UsageError(f"lapse={lapse} is out of range. It must be from 0 to 1.")
            if not temperature > 0:
                raise UsageError("A temperature must be above 0.")
            members.append(Member(self.config.of(vars(self.config) | own), lapse, temperature))
        return members or [Member(self.config)]
