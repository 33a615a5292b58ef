"""What to run, as a user asks for it, and the checked plan that follows from it."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import MISSING, asdict, dataclass, field, fields, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np

from mnemogym.agents import find_model
from mnemogym.envs import lineage, make_paradigm
from mnemogym.envs.paradigm import Paradigm, Schedule
from mnemogym.errors import UsageError, unknown
from mnemogym.registry import is_importable
from mnemogym.runs.schedules import Schedules
from mnemogym.runs.seeds import Stream, participant_stream
from mnemogym.runs.source import Source
from mnemogym.settings import Settings

MAX_PARTICIPANTS = 100_000  # in a condition
MAX_RUN_STEPS = 500_000_000
MAX_COMMAND_STEPS = 1_000_000_000  # of all the runs of a sweep, or of one shard of it
MAX_PARTICIPANT_BYTES = 2 * 10**9
CHUNK_BYTES = 500 * 10**6
MAX_CPU_HOURS = 12  # of a run, where its model can estimate them
MAX_MODELS = 1_000
MAX_TRAINING_STEPS = 10_000_000_000  # of all models together
_TABLE_BYTES = 300  # of a step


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
        train_condition: The condition of pretraining; several with commas, or `all`.
        train_options: The options of pretraining, in place of `options`.
        train_seed: The seed of pretraining, in place of `seed`.
        checkpoint: The step of pretraining whose weights play, in place of the last.
        individuals: Numeric settings that differ between participants, such as those of a fit.
            Participant p takes entry p modulo their number. `lapse` is the share of guesses,
            and `temperature` applies to any model.
        tuned_on: Findings that `settings` or `individuals` were tuned on.
        schedule: A hand-made design, in place of the schedules that the paradigm draws.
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
    schedule: Schedules | None = None


class Plan:
    """A job with its defaults filled in. Making one checks everything, and writes nothing."""

    def __init__(self, job: Job):
        self.job = job
        if not isinstance(job.env, str):
            raise UsageError(
                f"`env=` must be an environment's ID, such as 'EGO-Beukers-v0', and not "
                f"{job.env!r}. It comes after the agent, and takes its options from `options=`."
            )
        make_paradigm(job.env, {})  # name a misspelt environment before its presets are missed
        self.model = find_model(job.agent)
        self.preset_name, self.preset = self.model.preset(lineage(job.env), job.preset)
        self.config = self.model.config.of({**self.preset.settings, **job.settings})
        self._paradigm = make_paradigm(job.env, {**self.preset.options, **job.options})
        self._paradigms: dict[str, Paradigm] = {}
        self.conditions = self._conditions()
        listed = job.schedule.sessions if job.schedule else 1
        usual = listed if listed > 1 else self.model.participants
        self.participants = _default(job.participants, usual)
        check_whole("participants", self.participants, 1, MAX_PARTICIPANTS)
        check_whole("seed", job.seed, 0, 2**63 - 1)
        if job.device not in ("cpu", "cuda"):
            raise unknown("device", job.device, ["cpu", "cuda"])
        asked, self.config = vars(self.config), self.model.pin(self.config)
        self.pinned = {k: v for k, v in vars(self.config).items() if v is not asked[k]}
        self.model.check_task(job.agent, self.config, self._paradigm.task())
        self.training = self._training()
        for participant in range(len(job.individuals)):
            self.individual(participant)

    def paradigm(self, condition: str) -> Paradigm:
        if condition not in self._paradigms:
            known = condition in self._paradigm.conditions()  # a hand-made design names its own
            changes: dict[str, Any] = {"condition": condition} if known else {}
            self._paradigms[condition] = replace(self._paradigm, **changes)
        return self._paradigms[condition]

    def stream(self, condition: str, participant: int, name: Stream) -> np.random.Generator:
        return participant_stream(self.job.seed, self._paradigm, participant, name, condition)

    def schedules(self, condition: str, participants: Sequence[int]) -> list[Schedule]:
        paradigm = self.paradigm(condition)
        rngs = [self.stream(condition, participant, "schedule") for participant in participants]
        if self.job.schedule is None:
            return paradigm.draw_each(rngs)
        return list(map(partial(self.job.schedule.draw, paradigm, condition), participants, rngs))

    def schedule(self, condition: str, participant: int) -> Schedule:
        return self.schedules(condition, [participant])[0]

    @cached_property
    def source(self) -> Source:
        return Source(self.job.agent, self.model, self.config, self._paradigm)

    def training_paradigms(self) -> list[Paradigm]:
        """Return the paradigm in each condition of pretraining. A session draws one of them."""
        job, preset = self.job, self.preset
        options = _default(job.train_options, {**preset.train_options, **job.options})
        paradigm = make_paradigm(job.env, {**preset.options, **options})
        usual = preset.train_condition or ""
        if not {*usual.split(",")} <= {*paradigm.conditions(), "all"}:  # under a user's curriculum
            usual = paradigm.TRAIN_CONDITION or paradigm.conditions()[0]
        return paradigm.mixture(job.train_condition or usual)

    def individual(self, participant: int) -> tuple[Settings, float]:
        """Return a participant's settings and lapse rate."""
        if not (own := self._own(participant)):
            return self.config, 0.0
        lapse = own.pop("lapse", 0.0)
        if not 0 <= lapse <= 1:
            raise UsageError(f"lapse={lapse} is out of range. It must be from 0 to 1.")
        if "temperature" not in vars(self.config) and not own.pop("temperature", 1) > 0:
            raise UsageError("A temperature must be above 0.")
        return self.config.of({**vars(self.config), **own}), lapse

    def temperature(self, participant: int) -> float:
        """Return the softmax temperature that the runner adds to a model that has none."""
        has_its_own = "temperature" in vars(self.config)
        return 1.0 if has_its_own else self._own(participant).get("temperature", 1.0)

    def _own(self, participant: int) -> dict[str, float]:
        individuals = self.job.individuals
        return dict(individuals[participant % len(individuals)]) if individuals else {}

    @cached_property
    def lengths(self) -> list[int]:
        """The steps of a session in each condition."""
        if self.job.schedule:
            return [len(self.schedule(condition, 0)["phase"]) for condition in self.conditions]
        for condition in self.conditions:
            self.paradigm(condition).check_playable()
        return [self.paradigm(condition).n_steps() for condition in self.conditions]

    @property
    def steps(self) -> int:
        return sum(self.lengths) * self.participants

    @cached_property
    def seconds(self) -> float:
        """The CPU time of all sessions, roughly; 0 where the model does not estimate it."""
        task = self._paradigm.task()
        each = (self.model.seconds(self.config, task, steps) for steps in self.lengths)
        return sum(each) * self.participants

    def check_size(self, shards: int = 1) -> None:
        if self.steps > MAX_RUN_STEPS:
            raise UsageError(
                f"This run would have {self.steps:,} steps, and the limit is {MAX_RUN_STEPS:,}. "
                "Ask for fewer participants or shorter sessions."
            )
        steps = max(self.lengths)
        short = ", ".join(f"{name}={value}" for name, value in self._paradigm.SHORT.items())
        shorten = "Shorten the sessions with `options=`" + (f", as in {short}" if short else "")
        if (needed := self._bytes) > MAX_PARTICIPANT_BYTES:
            raise UsageError(
                f"One participant of {self.job.agent} would need about {needed / 1e9:,.1f} GB for "
                f"{steps:,} steps. The limit is {MAX_PARTICIPANT_BYTES / 1e9:g} GB. {shorten}."
            )
        if (hours := self.seconds / 3600) > MAX_CPU_HOURS * shards:
            raise UsageError(
                f"This run would take about {hours:,.0f} CPU-hours, and the limit is "
                f"{MAX_CPU_HOURS} for one command. {shorten}; or ask for fewer participants, or "
                "divide the work with `shard=`."
            )

    def chunk(self) -> int:
        """Return how many participants are played together: fewer, where sessions are long."""
        grown = min(self.model.largest_chunk, self.participants // 4, 50_000 // max(self.lengths))
        return int(max(1, min(max(self.model.chunk, grown), CHUNK_BYTES // self._bytes)))

    @cached_property
    def _bytes(self) -> float:
        task, steps = self._paradigm.task(), max(self.lengths)
        step = _TABLE_BYTES + self._paradigm.session_bytes() / self._paradigm.n_steps()
        return steps * step + self.model.memory(self.config, task, steps)

    def defaults(self) -> dict[str, Any]:
        """Return what stands for a setting or an option that is newer than a stored record."""
        kinds = {"settings": self.config, "options": self._paradigm}
        defaults = {
            kind: {f.name: f.default for f in fields(values) if f.default is not MISSING}
            for kind, values in kinds.items()
        }
        pretraining = self.training and {"options": defaults["options"]}
        return _as_json(defaults | {"pretraining": pretraining})

    def record(self) -> dict[str, Any]:
        """Return the full configuration, as `run.json` holds it."""
        job = self.job
        settings, options = asdict(self.config), _options(self._paradigm)
        asked = replace(
            job,
            settings={name: settings[name] for name in job.settings},
            options={name: getattr(self._paradigm, name) for name in job.options},
            schedule=None,
        )
        record = {
            "env": job.env.removeprefix("mnemogym:"),
            "lineage": lineage(job.env),
            "agent": job.agent,
            "importable": is_importable(job.agent),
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
            "cautions": {
                column: text.format(**settings) for column, text in self.model.cautions.items()
            },
            "chunk": self.chunk(),
            "schedule": job.schedule and job.schedule.digest,
            "paired": self._paradigm.PAIRED,
            "source_hash": self.source.hash(),
            "origin": self.preset.origin,
            "knows": self.preset.knows,
            "tuned_on": [*self.preset.tuned_on, *job.tuned_on],
            "job": asdict(asked),
        }
        return _as_json(record)

    def _conditions(self) -> tuple[str, ...]:
        named = list(self.job.conditions)
        if "condition" in self.job.options:
            named.append(self._paradigm.condition)
        made = self.job.schedule.conditions if self.job.schedule else ()
        for condition in named:
            if condition not in (known := made or self._paradigm.conditions()):
                raise unknown("condition", condition, known)
        return tuple(dict.fromkeys(named)) or made or self._paradigm.studied_conditions()

    def _training(self) -> dict[str, Any] | None:
        job, pretraining = self.job, self.model.pretraining
        if pretraining is None:
            for name in ("steps", "models", "train_condition", "train_options", "checkpoint"):
                if getattr(job, name) is not None:
                    raise UsageError(
                        f"{job.agent} is not pretrained: it learns within the session. "
                        f"Leave out `{name}=`."
                    )
            return None
        steps = _default(job.steps, self.preset.steps or pretraining.steps)
        models = _default(job.models, min(pretraining.models, self.participants))
        check_whole("steps", steps, 1, MAX_TRAINING_STEPS)
        check_whole("models", models, 1, MAX_MODELS)
        if job.train_seed is None:  # otherwise the weights may be older than the rounding
            steps = pretraining.rounded(self.config, steps)
        if models * steps > MAX_TRAINING_STEPS:
            raise UsageError(
                f"{models:,} models would train for {models * steps:,} steps, and the limit is "
                f"{MAX_TRAINING_STEPS:,}. Lower `models=` or `steps=`."
            )
        if models > self.participants:
            raise UsageError(f"Each of {models} models needs a participant. Ask for {models}.")
        paradigm, *_ = mixture = self.training_paradigms()
        if paradigm.task() != self._paradigm.task():
            raise UsageError(
                "These options change the observations that the weights were trained on. "
                "Leave them out, or train with them."
            )
        return {
            "steps": steps,
            "models": models,
            "condition": ",".join(each.condition for each in mixture),
            "options": _options(paradigm),
            "seed": _default(job.train_seed, job.seed),
            "checkpoint": job.checkpoint,
        }


def check_sizes(plans: Collection[Plan], shards: int = 1) -> None:
    """Refuse work that could not finish. Each shard may be as large as one command."""
    lengths: dict[str, list[int]] = {}  # most cells of a sweep have the same sessions
    steps = training = 0
    for plan in plans:
        if plan.job.schedule is None:
            design = repr([plan.paradigm(condition) for condition in plan.conditions])
            plan.lengths = lengths[design] = lengths.get(design) or plan.lengths
        plan.check_size(shards)
        steps += plan.steps
        training += plan.training["steps"] * plan.training["models"] if plan.training else 0
    for total, limit in ((steps, MAX_COMMAND_STEPS), (training, MAX_TRAINING_STEPS)):
        if total > limit * shards:
            raise UsageError(
                f"These {len(plans):,} runs would take {total:,} steps, and the limit for one "
                f"command is {limit:,}. Ask for fewer cells, participants or steps, or divide the "
                "work with `shard=`."
            )


def check_whole(name: str, value: Any, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise UsageError(
            f"{name}={value!r} is out of range. It must be a whole number from {low} to {high:,}."
        )


def _default(value: Any, default: Any) -> Any:
    return default if value is None else value


def _options(paradigm: Paradigm) -> dict[str, Any]:
    return {name: value for name, value in asdict(paradigm).items() if name != "condition"}


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    """A default of a user's class may be any object. Its address must not reach the record."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return getattr(value, "__qualname__", type(value).__qualname__)
