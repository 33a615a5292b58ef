"""What to run, as a user asks for it, and the checked plan that follows from it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from mnemogym.agents import find_model
from mnemogym.envs import lineage, make_paradigm
from mnemogym.envs.paradigm import Paradigm
from mnemogym.errors import UsageError, unknown
from mnemogym.runs.source import source_hash
from mnemogym.settings import Settings

MAX_PARTICIPANTS = 100_000  # in a condition
MAX_RUN_STEPS = 500_000_000
MAX_MODELS = 1_000
MAX_TRAINING_STEPS = 10_000_000_000


@dataclass(frozen=True)
class Job:
    """One agent on one paradigm. Whatever is left out has the model's or the paradigm's default.

    Attributes:
        env: An environment id, or `module:ID` where importing the module registers it.
        agent: A registered name, or `package.module:Class`.
        participants: In each condition.
        seed: Runs with different seeds share no participant.
        conditions: Those that the paradigm's findings need, if empty.
        preset: A named set of settings and options.
        settings: The agent's, on top of the preset.
        options: The environment's, on top of the preset.
        device: `cpu` or `cuda`.
        steps: The budget for pretraining one model.
        models: How many are pretrained. Participant p is played by model p modulo this.
        train_condition: The condition of pretraining.
        train_options: The options of pretraining, in place of `options`.
        train_seed: The seed of pretraining, in place of `seed`.
        checkpoint: The step of pretraining whose weights play, in place of the last.
        individuals: Numeric settings that differ between participants, such as those of a fit.
            Participant p takes entry p modulo their number. `lapse` is the share of guesses.
        tuned_on: Findings that `settings` or `individuals` were tuned on.
    """

    env: str
    agent: str
    participants: int | None = None
    seed: int = 0
    conditions: Sequence[str] = ()
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    device: str = "cpu"
    steps: int | None = None
    models: int | None = None
    train_condition: str | None = None
    train_options: Mapping[str, Any] | None = None
    train_seed: int | None = None
    checkpoint: int | None = None
    individuals: Sequence[Mapping[str, float]] = ()
    tuned_on: Sequence[str] = ()


class Plan:
    """A job with its defaults filled in. Making one checks everything, and writes nothing."""

    def __init__(self, job: Job):
        self.job = job
        make_paradigm(job.env, {})  # name a misspelt environment before its presets are missed
        self.model = find_model(job.agent)
        self.preset_name, self.preset = self.model.preset(lineage(job.env), job.preset)
        self.config = self.model.config.of({**self.preset.settings, **job.settings})
        self._paradigm = make_paradigm(job.env, {**self.preset.options, **job.options})
        self.conditions = self._conditions()
        self.participants = _default(job.participants, self.model.participants)
        check_whole("participants", self.participants, 1, MAX_PARTICIPANTS)
        check_whole("seed", job.seed, 0, 2**63 - 1)
        if job.device not in ("cpu", "cuda"):
            raise unknown("device", job.device, ["cpu", "cuda"])
        self.model.check(self.config, self._paradigm.task())
        self.training = self._training()
        for participant in range(len(job.individuals)):
            self.individual(participant)

    def paradigm(self, condition: str) -> Paradigm:
        return replace(self._paradigm, condition=condition)

    def training_paradigm(self) -> Paradigm:
        job = self.job
        options = _default(job.train_options, {**job.options, **self.preset.train_options})
        paradigm = make_paradigm(job.env, {**self.preset.options, **options})
        condition = job.train_condition or paradigm.TRAIN_CONDITION or paradigm.conditions()[0]
        return replace(paradigm, condition=condition)

    def individual(self, participant: int) -> tuple[Settings, float]:
        """Return a participant's settings and lapse rate."""
        if not self.job.individuals:
            return self.config, 0.0
        own = dict(self.job.individuals[participant % len(self.job.individuals)])
        lapse = own.pop("lapse", 0.0)
        if not 0 <= lapse <= 1:
            raise UsageError(f"lapse={lapse} is out of range. It must be from 0 to 1.")
        return self.config.of({**vars(self.config), **own}), lapse

    def check_size(self) -> None:
        rng = np.random.default_rng(0)
        lengths = [len(self.paradigm(name).draw(rng)["phase"]) for name in self.conditions]
        if (steps := sum(lengths) * self.participants) > MAX_RUN_STEPS:
            raise UsageError(
                f"This run would have {steps:,} steps, and the limit is {MAX_RUN_STEPS:,}. "
                "Ask for fewer participants or shorter sessions."
            )

    def record(self) -> dict[str, Any]:
        """Return the full configuration, as `run.json` holds it."""
        job = self.job
        settings, options = asdict(self.config), _options(self._paradigm)
        asked = replace(
            job,
            settings={name: settings[name] for name in job.settings},
            options={name: getattr(self._paradigm, name) for name in job.options},
        )
        record = {
            "env": job.env.removeprefix("mnemogym:"),
            "agent": job.agent,
            "preset": self.preset_name,
            "conditions": self.conditions,
            "participants": self.participants,
            "seed": job.seed,
            "settings": settings,
            "options": options,
            "individuals": job.individuals,
            "pretraining": self.training,
            "device": job.device,
            "backend": self.model.backend(self.config, self._paradigm.task(), job.device),
            "graded": self.model.graded,
            "chunk": self.model.chunk,
            "paired": self._paradigm.PAIRED,
            "source_hash": source_hash(self.model, self.config, self._paradigm),
            "origin": self.preset.origin,
            "knows": self.preset.knows,
            "tuned_on": [*self.preset.tuned_on, *job.tuned_on],
            "job": asdict(asked),
        }
        return json.loads(json.dumps(record, default=_plain))

    def _conditions(self) -> tuple[str, ...]:
        named = list(self.job.conditions)
        if "condition" in self.job.options:
            named.append(self._paradigm.condition)
        for condition in named:
            if condition not in self._paradigm.conditions():
                raise unknown("condition", condition, self._paradigm.conditions())
        return tuple(dict.fromkeys(named)) or self._paradigm.studied_conditions()

    def _training(self) -> dict[str, Any] | None:
        job, pretraining = self.job, self.model.pretraining
        if pretraining is None:
            for name in ("steps", "models", "train_condition", "checkpoint"):
                if getattr(job, name) is not None:
                    raise UsageError(
                        f"{job.agent} is not pretrained: it learns within the session. "
                        f"Leave out --{name.replace('_', '-')}."
                    )
            return None
        steps = _default(job.steps, pretraining.steps)
        models = _default(job.models, min(pretraining.models, self.participants))
        check_whole("steps", steps, 1, MAX_TRAINING_STEPS)
        check_whole("models", models, 1, MAX_MODELS)
        if models > self.participants:
            raise UsageError(f"Each of {models} models needs a participant. Ask for {models}.")
        paradigm = self.training_paradigm()
        if paradigm.task() != self._paradigm.task():
            raise UsageError(
                "These options change the observations that the weights were trained on. "
                "Leave them out, or train with them."
            )
        return {
            "steps": steps,
            "models": models,
            "condition": paradigm.condition,
            "options": _options(paradigm),
            "seed": _default(job.train_seed, job.seed),
            "checkpoint": job.checkpoint,
        }


def check_whole(name: str, value: Any, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise UsageError(
            f"{name}={value!r} is out of range. It must be a whole number from {low} to {high:,}."
        )


def _default(value: Any, default: Any) -> Any:
    return default if value is None else value


def _options(paradigm: Paradigm) -> dict[str, Any]:
    return {name: value for name, value in asdict(paradigm).items() if name != "condition"}


def _plain(value: Any) -> Any:
    """A default of a user's class may be any object. Its address must not reach the record."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return getattr(value, "__qualname__", type(value).__qualname__)
