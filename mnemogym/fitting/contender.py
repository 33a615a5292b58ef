"""A model as a fit or a power analysis names it, and which of its settings are free."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from pathlib import Path
from typing import Any, Self, get_type_hints

import numpy as np

from mnemogym.agents import AGENTS
from mnemogym.envs import plain_id
from mnemogym.errors import UsageError, unknown
from mnemogym.files import folder_name
from mnemogym.interface import Tensors
from mnemogym.runs.job import Job, Plan
from mnemogym.runs.pretrain import load_weights
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Range
from mnemogym.runs.train import retest, train_all
from mnemogym.runs.workers import Workers

LAPSE, TEMPERATURE = "lapse", "temperature"
USUAL_BOUNDS = {TEMPERATURE: Range(0.001, 100, log=True), LAPSE: Range(0.001, 1)}


@dataclass(frozen=True)
class Contender:
    """One model, with all that is fixed about it.

    Attributes:
        name: As the user wrote it.
        job: Its agent, preset, fixed settings and options.
        weights: The run that trained it, if it is pretrained.
        free: The bounds of each setting to fit.
        lapse: The share of guesses, unless that is free.
    """

    name: str
    job: Job
    weights: Path | None = None
    free: Mapping[str, Range] = field(default_factory=dict)
    lapse: float = 0.0

    @classmethod
    def named(cls, name: str, env: str, options: Mapping[str, Any]) -> Self:
        """Read `AGENT`, `AGENT@PRESET`, or the folder of a run whose agent and weights it takes."""
        agent, _, preset = name.partition("@")
        if agent in AGENTS.names() or not Path(name).is_dir():
            job = Job(env, agent, preset=preset or None, options=options)
            if Plan(job).training:
                raise UsageError(
                    f"{agent} is pretrained. Train it with `mnemogym train`, and give that run's "
                    "folder as the agent."
                )
            return cls(name, job)
        run = Run(name)
        if run.people or run.env != plain_id(env):
            raise UsageError(f"{name} holds no model of {plain_id(env)}. Name a run that does.")
        job = Job(**run.record["job"])
        kept = {key: value for key, value in job.options.items() if key != "condition"}
        job = replace(job, conditions=(), options={**kept, **options}, device="cpu")
        if run.pretrained:
            trained = run.record["pretraining"]
            job = replace(job, train_options=trained["options"], models=trained["models"])
        return cls(name, job, run.folder if run.pretrained else None)

    @property
    def slug(self) -> str:
        """Its name as a folder's."""
        return folder_name(self.name.replace(".", " "))  # a run may be named ".."

    def settings(self) -> list[str]:
        return [*(spec.name for spec in fields(Plan(self.job).config)), LAPSE]

    def fixing(self, values: Mapping[str, Any]) -> Self:
        settings = dict(values)
        try:
            lapse = float(settings.pop(LAPSE, self.lapse))
        except ValueError:
            raise UsageError(f"lapse={values[LAPSE]} must be a number from 0 to 1.") from None
        # What is set here also replaces the individual values of an earlier fit.
        shared = {LAPSE: lapse} if LAPSE in values else {}
        individuals = [
            {name: value for name, value in own.items() if name not in values} | shared
            for own in self.job.individuals or [{}] * len(shared)
        ]
        job = replace(self.job, settings={**self.job.settings, **settings}, individuals=individuals)
        Plan(job)
        return replace(self, job=job, lapse=lapse)

    def freeing(self, free: Mapping[str, Range | None], fixed: Mapping[str, Any]) -> Self:
        """Fix some settings and free others. Temperature and lapse are free unless fixed."""
        if both := free.keys() & fixed.keys():
            raise UsageError(f"{min(both)} of {self.name} is both free and set. Choose one.")
        contender = self.fixing(fixed)
        plan = Plan(contender.job)
        usual = [name for name in USUAL_BOUNDS if name in self.settings() and name not in fixed]
        names = dict.fromkeys([*free, *usual])
        return replace(contender, free={n: _bounds(plan, n, free.get(n)) for n in names})

    def load_weights(self) -> list[Tensors]:
        """Return each trained model's weights; one empty set if it is not pretrained."""
        if self.weights is None:
            return [{}]
        run = Run(self.weights)
        trained = run.record["pretraining"]
        return [load_weights(run, i, trained["checkpoint"]) for i in range(trained["models"])]

    def play(self, folder: Path, workers: Workers, **changes: Any) -> None:
        """Play it into a run folder. `changes` are fields of `Job`."""
        if self.weights is None:
            train_all({folder: replace(self.job, **changes)}, workers)
            return
        own = {name: getattr(self.job, name) for name in ("settings", "options", "conditions")}
        retest(Run(self.weights), folder, workers, **{**own, "device": "cpu", **changes})

    def record(self) -> dict[str, Any]:
        """Return all that its likelihoods depend on."""
        job = Plan(self.job).record()
        kept = ("agent", "preset", "settings", "options", "individuals", "source_hash")
        return {name: job[name] for name in kept} | {
            "folder": self.slug,
            "pretraining": self.weights and Run(self.weights).record["pretraining"],
            "free": {name: [b.low, b.high, b.log] for name, b in self.free.items()},
            "lapse": self.lapse,
        }


def for_each(contenders: Sequence[Contender], values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Deal out values. `AGENT.NAME` is for one model, and `NAME` for all that have the setting."""
    known = {contender.name: contender.settings() for contender in contenders}
    spelt = {name.replace("-", "_"): name for name in known}
    dealt: dict[str, dict[str, Any]] = {name: {} for name in known}
    for word in sorted(values, key=lambda word: "." in word):  # one model's own value wins
        owner, _, name = word.replace("-", "_").rpartition(".")
        if owner and owner not in spelt:
            raise unknown(f"agent in {word}:", owner, known)
        owners = [spelt[owner]] if owner else list(known)
        if not any(name in known[each] for each in owners):
            raise unknown("setting", name, dict.fromkeys(s for each in owners for s in known[each]))
        for each in owners:
            if name in known[each]:
                dealt[each][name] = values[word]
    return [dealt[contender.name] for contender in contenders]


def to_unit(bounds: Range, value: float) -> float:
    """Return a value's place between its bounds, from 0 to 1."""
    scale = np.log if bounds.log else float
    inside = min(max(value, bounds.low), bounds.high)
    return float((scale(inside) - scale(bounds.low)) / (scale(bounds.high) - scale(bounds.low)))


def from_unit(bounds: Range, place: float) -> float:
    if bounds.log:
        value = bounds.low * (bounds.high / bounds.low) ** place
    else:
        value = bounds.low + (bounds.high - bounds.low) * place
    return float(min(max(value, bounds.low), bounds.high))


def _bounds(plan: Plan, name: str, given: Range | None) -> Range:
    bounds = given or USUAL_BOUNDS.get(name)
    if name != LAPSE:
        hint, value = get_type_hints(type(plan.config))[name], getattr(plan.config, name)
        if hint not in (float, float | None) and not (hint is Any and isinstance(value, Real)):
            raise UsageError(
                f"{name} of {plan.job.agent} is not continuous, so it cannot be free. Compare its "
                "values as separate models: train a run with each, and name those as agents."
            )
        limits = next(spec.metadata for spec in fields(plan.config) if spec.name == name)
        if bounds is None and None not in (limits.get("low"), limits.get("high")):
            bounds = Range(limits["low"], limits["high"])
    if bounds is None:
        raise UsageError(f"{name} has no natural bounds. Give some, as in --free {name}=0:2.")
    for end in (bounds.low, bounds.high):
        Plan(replace(plan.job, individuals=[{name: end}]))
    return bounds
