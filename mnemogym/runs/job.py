"""The specification of a run, and the limits on its size."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from mnemogym.core.design import Design, Schedules
from mnemogym.core.play import participant_bytes
from mnemogym.core.player import Player
from mnemogym.envs import make_paradigm
from mnemogym.envs.paradigm import Paradigm
from mnemogym.errors import UsageError
from mnemogym.settings import Derived, check_whole

MAX_RUN_STEPS = 500_000_000
MAX_COMMAND_STEPS = 1_000_000_000  # of all the runs of a sweep, or of one shard of it
MAX_PARTICIPANT_BYTES = 2 * 10**9
MAX_CPU_HOURS = 12  # of a run, where its model can estimate them
MAX_MODELS = 1_000
MAX_TRAINING_STEPS = 10_000_000_000  # of all models together


@dataclass(frozen=True)
class Job(Derived):
    """The specification of a run: one agent in one environment.

    Fields that are left out take the defaults of the agent or the environment.

    Attributes:
        env: An environment ID, or `module:ID` if importing that module registers the ID.
        agent: A registered agent's name, or `package.module:Class`.
        participants: Number of participants per condition.
        seed: Random seed. Runs with different seeds have independent participants.
        conditions: The conditions to simulate. If empty, all that the published findings need.
        preset: A named set of agent settings and environment options.
        settings: Agent settings, which override the preset.
        options: Environment options, which override the preset.
        device: The PyTorch device, `cpu` or `cuda`.
        steps: Number of pretraining steps per model.
        models: Number of pretrained models. Participant p uses model `p % models`.
        train_condition: The conditions to pretrain on, separated by commas, or `all`.
        train_options: Environment options for pretraining, instead of `options`.
        train_seed: Random seed of pretraining, instead of `seed`.
        checkpoint: The training step of the checkpoint to test, instead of the final weights.
        individuals: Numeric settings that differ between participants, such as fitted values.
            Participant p gets entry `p % len(individuals)`. Any model accepts `lapse` (the
            probability of a random guess) and `temperature`. If some entries name a `condition`,
            the participants of that condition get only those entries.
        tuned_on: The IDs of findings on which `settings` or `individuals` were tuned.
        schedule: Custom trial sequences, instead of those that the paradigm generates.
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
    individuals: Sequence[Mapping[str, Any]] = ()
    tuned_on: Sequence[str] = ()
    schedule: Schedules | None = None

    def checked(self) -> Self:
        """Validate the job, and return a copy that loads the agent's code afresh."""
        job = replace(self)
        if not isinstance(job.env, str):
            raise UsageError(
                f"`env=` must be an environment's ID, such as 'EGO-Beukers-v0', and not "
                f"{job.env!r}. It comes after the agent, and takes its options from `options=`."
            )
        make_paradigm(job.env, {})  # name a misspelt environment before its presets are missed
        job.design.check()
        job.player.check(job.design.base.task())
        _ = job.training
        return job

    @cached_property
    def player(self) -> Player:
        return Player(
            self.agent, self.preset, self.settings, self.individuals, self.device, self.env
        )

    @cached_property
    def design(self) -> Design:
        listed = self.schedule.sessions if self.schedule else 1
        usual = listed if listed > 1 else self.player.model.participants
        options = {**self.player.preset.options, **self.options}
        participants = _default(self.participants, usual)
        return Design(self.env, options, self.conditions, participants, self.seed, self.schedule)

    @cached_property
    def training(self) -> dict[str, Any] | None:
        """How the agent is pretrained, as a run records it; None if it is not."""
        player, participants = self.player, self.design.participants
        if (pretraining := player.model.pretraining) is None:
            for name in ("steps", "models", "train_condition", "train_options", "checkpoint"):
                if getattr(self, name) is not None:
                    raise UsageError(
                        f"{self.agent} is not pretrained: it learns within the session. "
                        f"Leave out `{name}=`."
                    )
            return None
        steps = _default(self.steps, player.preset.steps or pretraining.steps)
        models = _default(self.models, min(pretraining.models, participants))
        check_whole("steps", steps, 1, MAX_TRAINING_STEPS)
        check_whole("models", models, 1, MAX_MODELS)
        if self.train_seed is None:  # otherwise the weights may be older than the rounding
            steps = pretraining.rounded(player.config, steps)
        if models * steps > MAX_TRAINING_STEPS:
            raise UsageError(
                f"{models:,} models would train for {models * steps:,} steps, and the limit is "
                f"{MAX_TRAINING_STEPS:,}. Lower `models=` or `steps=`."
            )
        if models > participants:
            raise UsageError(f"Each of {models} models needs a participant. Ask for {models}.")
        paradigm, *_ = mixture = self.training_paradigms()
        if paradigm.task() != self.design.base.task():
            raise UsageError(
                "These options change the observations that the weights were trained on. "
                "Leave them out, or train with them."
            )
        return {
            "steps": steps,
            "models": models,
            "condition": ",".join(each.condition for each in mixture),
            "options": options_of(paradigm),
            "seed": _default(self.train_seed, self.seed),
            "checkpoint": self.checkpoint,
        }

    def training_paradigms(self) -> list[Paradigm]:
        """Return the paradigm in each pretraining condition. Each session samples one of them."""
        preset = self.player.preset
        options = _default(self.train_options, {**preset.train_options, **self.options})
        paradigm = make_paradigm(self.env, {**preset.options, **options})
        usual = preset.train_condition or ""
        if not {*usual.split(",")} <= {*paradigm.conditions(), "all"}:  # under a user's curriculum
            usual = paradigm.TRAIN_CONDITION or paradigm.conditions()[0]
        return paradigm.mixture(self.train_condition or usual)


def cpu_seconds(job: Job) -> float:
    """Return the CPU time of all sessions, roughly; 0 where the model does not estimate it."""
    player, design, task = job.player, job.design, job.design.base.task()
    each = (player.model.seconds(player.config, task, steps) for steps in design.lengths)
    return sum(each) * design.participants


def check_sizes(jobs: Collection[Job], shards: int = 1) -> None:
    """Refuse work that could not finish. Each shard may be as large as one command."""
    lengths: dict[str, list[int]] = {}  # most cells of a sweep have the same sessions
    steps = training = 0
    for job in jobs:
        design = job.design
        if job.schedule is None:
            key = repr([design.paradigm(condition) for condition in design.conditions])
            vars(design)["lengths"] = lengths[key] = lengths.get(key) or design.lengths
        _check_size(job, shards)
        steps += design.steps
        training += job.training["steps"] * job.training["models"] if job.training else 0
    for total, limit in ((steps, MAX_COMMAND_STEPS), (training, MAX_TRAINING_STEPS)):
        if total > limit * shards:
            raise UsageError(
                f"These {len(jobs):,} runs would take {total:,} steps, and the limit for one "
                f"command is {limit:,}. Ask for fewer cells, participants or steps, or divide the "
                "work with `shard=`."
            )


def _check_size(job: Job, shards: int) -> None:
    design = job.design
    if design.steps > MAX_RUN_STEPS:
        raise UsageError(
            f"This run would have {design.steps:,} steps, and the limit is {MAX_RUN_STEPS:,}. "
            "Ask for fewer participants or shorter sessions."
        )
    short = ", ".join(f"{name}={value}" for name, value in design.base.SHORT.items())
    shorten = "Shorten the sessions with `options=`" + (f", as in {short}" if short else "")
    if (needed := participant_bytes(job.player, design)) > MAX_PARTICIPANT_BYTES:
        raise UsageError(
            f"One participant of {job.agent} would need about {needed / 1e9:,.1f} GB for "
            f"{max(design.lengths):,} steps. The limit is {MAX_PARTICIPANT_BYTES / 1e9:g} GB. "
            f"{shorten}."
        )
    if (hours := cpu_seconds(job) / 3600) > MAX_CPU_HOURS * shards:
        raise UsageError(
            f"This run would take about {hours:,.0f} CPU-hours, and the limit is "
            f"{MAX_CPU_HOURS} for one command. {shorten}; or ask for fewer participants, or "
            "divide the work with `shard=`."
        )


def options_of(paradigm: Paradigm) -> dict[str, Any]:
    return {name: value for name, value in asdict(paradigm).items() if name != "condition"}


def _default(value: Any, default: Any) -> Any:
    return default if value is None else value
