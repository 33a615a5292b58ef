"""A model specification: an agent, what is fixed about it, and which of its settings are free."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from itertools import combinations, count
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_type_hints

import numpy as np

from mnemogym import __version__
from mnemogym.agents import AGENTS, AgentLike, agent_name, find_model
from mnemogym.core.design import Design
from mnemogym.core.player import CONDITION, LAPSE, TEMPERATURE, Player
from mnemogym.envs import lineage, make_paradigm, plain_id
from mnemogym.envs.paradigm import Paradigm
from mnemogym.envs.variants import same_trials
from mnemogym.errors import AgentError, UsageError, unknown
from mnemogym.files import folder_name
from mnemogym.interface import Tensors
from mnemogym.runs import verify
from mnemogym.runs.job import Job
from mnemogym.runs.pretrain import load_weights
from mnemogym.runs.run import Run
from mnemogym.runs.simulate import in_memory
from mnemogym.runs.source import Source
from mnemogym.runs.store import record_of
from mnemogym.runs.sweep import Range
from mnemogym.runs.train import retest, train_all
from mnemogym.runs.workers import Workers
from mnemogym.settings import Derived

if TYPE_CHECKING:
    from mnemogym.studies.trials import Trials

USUAL_BOUNDS = {TEMPERATURE: Range(0.001, 100, log=True), LAPSE: Range(0.001, 1)}
CHANCE = "chance"  # guessing, which every comparison includes
MAX_MODELS = 7  # with the people, as many as a report's figures have colours
_TRAINING = ("steps", "train_condition", "train_seed", "checkpoint")

ModelLike = AgentLike | os.PathLike[str]


@dataclass(frozen=True)
class ModelSpec(Derived):
    """One model. `on` and `for_run` put it on a design.

    Attributes:
        name: What tables call it.
        player: Its agent, preset and fixed settings.
        free: The bounds of each setting to fit.
        asked: Its design, with only the options that were asked for. `job` adds the preset's.
        weights: The run that trained it, if it is pretrained.
        tuned_on: Findings that its settings were tuned on.
        prior: For some free settings, the 95% prior interval of the population's median.
    """

    name: str
    player: Player
    free: Mapping[str, Range] = field(default_factory=dict)
    asked: Design | None = None
    weights: Path | None = None
    tuned_on: Sequence[str] = ()
    prior: Mapping[str, Range] = field(default_factory=dict)

    @classmethod
    def named(cls, model: ModelLike) -> Self:
        """Take `AGENT`, `AGENT@PRESET`, a class, or a run whose settings and weights it has."""
        if isinstance(model, os.PathLike):
            return cls._from_run(Run(model))
        name = agent_name(model)
        agent, _, preset = name.partition("@")
        if agent not in AGENTS.names() and Path(name).is_dir():
            return cls._from_run(Run(name))
        if find_model(agent).pretraining:
            raise UsageError(
                f"{agent} is pretrained. Train it with `mnemogym train`, and give that run's "
                "folder as the agent."
            )
        return cls(name.removeprefix("__main__:"), Player(agent, preset or None))

    @classmethod
    def _from_run(cls, run: Run) -> Self:
        if run.people:
            raise UsageError(f"{run.folder} holds people, and no model. Name a model's run.")
        job = Job(**run.record["job"])
        player = Player(job.agent, job.preset, job.settings, job.individuals)
        asked = Design(job.env, _without_condition(job.options))
        weights = run.folder if run.pretrained else None
        return cls(str(run.folder), player, {}, asked, weights, job.tuned_on)

    @cached_property
    def job(self) -> Job:
        """The run that plays it on its design, checked."""
        player, asked, training = self.player, self.asked, {}
        assert asked, "It is on no design."
        if self.weights:
            run = Run(self.weights)
            training = {name: run.record["job"][name] for name in _TRAINING}
            training |= {"train_options": run.training["options"], "models": run.training["models"]}
        return Job(
            asked.env,
            player.agent,
            max(asked.participants, training.get("models", 1)),
            asked.seed,
            asked.named_conditions,
            player.named_preset,
            player.settings,
            asked.options,
            individuals=player.individuals,
            tuned_on=self.tuned_on,
            schedule=asked.hand_made,
            **training,
        ).checked()

    @cached_property
    def trained(self) -> list[Tensors]:
        """Each trained model's weights; one empty set if it is not pretrained."""
        if self.weights is None:
            return [{}]
        run = Run(self.weights)
        models, checkpoint = run.training["models"], run.training["checkpoint"]
        return [load_weights(run, model, checkpoint) for model in range(models)]

    @property
    def slug(self) -> str:
        """The model's name, made safe for a folder."""
        return folder_name(self.name.replace(".", " "))  # a run may be named ".."

    def choice_rule(self) -> list[str]:
        """Return which of temperature and lapse the runner applies, as the model lacks them."""
        return [LAPSE] if TEMPERATURE in self._fields() else [LAPSE, TEMPERATURE]

    def settings(self) -> list[str]:
        return list(dict.fromkeys([*self._fields(), *self.choice_rule()]))

    def fixing(self, values: Mapping[str, Any]) -> Self:
        settings = dict(values)
        rule = {n: _number(n, settings.pop(n)) for n in self.choice_rule() if n in settings}
        # What is set here also replaces the individual values of an earlier fit.
        individuals = [
            {name: value for name, value in own.items() if name not in values} | rule
            for own in self.player.individuals or ([{}] if rule else [])
        ]
        settings = {**self.player.settings, **settings}
        return replace(
            self, player=replace(self.player, settings=settings, individuals=individuals)
        )

    def freeing(
        self, free: Mapping[str, Range | None], fixed: Mapping[str, Any] | None = None
    ) -> Self:
        """Free some settings and fix others. Temperature and lapse are free unless fixed."""
        fixed = fixed or {}
        if both := free.keys() & fixed.keys():
            raise UsageError(f"{min(both)} of {self.name} is both free and set. Choose one.")
        names = dict.fromkeys([*free, *(name for name in USUAL_BOUNDS if name not in fixed)])
        return replace(self.fixing(fixed), free={n: self._bounds(n, free.get(n)) for n in names})

    def expecting(self, prior: Mapping[str, Range]) -> Self:
        """Return the model with a prior for some of its free settings."""
        for name, given in prior.items():
            if not (bounds := self.free.get(name)):
                raise UsageError(
                    f"{name} of {self.name} has a prior, and is not free. Name it in `free=`."
                )
            if not bounds.low < given.low < given.high < bounds.high:
                raise UsageError(
                    f"The prior of {name} must lie strictly inside its bounds, {bounds.low:g} to "
                    f"{bounds.high:g}, as 2.5% of it is beyond each end. Narrow `prior=`."
                )
        return replace(self, prior=prior)

    def at(self, individuals: Sequence[Mapping[str, Any]]) -> Self:
        """Return the model with values for its free settings: one set, or one a participant."""
        merged = [{**self.shared(), **values} for values in individuals]
        return replace(self, player=replace(self.player, individuals=merged), free={})

    def shuffled(self) -> Self:
        """Return the model with its individuals in a random order, so that the first are typical.

        The n-th of each condition stay together, as they may be one person.
        """
        individuals = self.player.individuals
        ranks = np.random.default_rng(0).permutation(len(individuals))
        places: dict[Any, Iterator[int]] = defaultdict(count)
        ordered = sorted(individuals, key=lambda own: ranks[next(places[own.get(CONDITION)])])
        return replace(self, player=replace(self.player, individuals=ordered))

    def pooled(self) -> Self:
        """Return the model with no individual kept to a condition."""
        pool = [_without_condition(own) for own in self.player.individuals]
        return replace(self, player=replace(self.player, individuals=pool))

    def accepts(self, values: Mapping[str, float]) -> bool:
        """Whether these values are valid together, which is not implied by each being valid."""
        try:
            self.at([values]).job  # noqa: B018
        except UsageError:
            return False
        return True

    def shared(self) -> Mapping[str, float]:
        """Return the values that every participant has, on top of the player's settings."""
        if len(self.player.individuals) > 1:
            raise UsageError(
                f"The participants of {self.name} differ in their settings, so it is no single "
                "model. Name its agent instead."
            )
        return self.player.individuals[0] if self.player.individuals else {}

    def on(self, env: str, options: Mapping[str, Any]) -> Self:
        """Return the model on a paradigm, having checked its settings and bounds there."""
        asked = self.asked or Design(env)
        if plain_id(asked.env) != plain_id(env):
            raise UsageError(f"{self.name} is no model of {plain_id(env)}. Name one that is.")
        usual = self.player.model.participants
        model = replace(self, asked=Design(env, {**asked.options, **options}, participants=usual))
        ends = [{name: end} for name, b in self.free.items() for end in (b.low, b.high)]
        replace(model.job, individuals=[*self.player.individuals, *ends]).checked()
        return model

    def taking(self, **changes: Any) -> Self:
        """Return the model with other fields of its `Design`."""
        assert self.asked
        return replace(self, asked=replace(self.asked, **changes))

    def for_run(self, run: Run) -> Self:
        given = run.record["given_options"] if run.people else run.record["job"]["options"]
        return self.for_design(run.record["env"], given, run.paradigm())

    def for_design(
        self, env: str, given: Mapping[str, Any], design: Paradigm | None = None
    ) -> Self:
        """Return the model on a design.

        Its preset may only say how stimuli are encoded, and only where the options that a user
        has `given` do not.
        """
        options, design = _without_condition(given), design or make_paradigm(env, given)
        _, preset = self.player.model.preset(lineage(env), self.player.named_preset)
        own = make_paradigm(env, {**preset.options, **(self.asked.options if self.asked else {})})
        for name, value in _without_condition(asdict(design)).items():
            if value != (wanted := getattr(own, name)) and not _only_encodes(design, name, wanted):
                options[name] = value
        return self.on(env, options)

    def play(self, folder: Path, workers: Workers) -> None:
        """Play it into a run folder."""
        if self.weights is None:
            train_all({folder: self.job}, workers)
            return
        kept = ("participants", "seed", "settings", "options", "conditions", "individuals")
        own = {name: getattr(self.job, name) for name in (*kept, "tuned_on", "schedule")}
        retest(Run(self.weights), folder, workers, **own)

    def simulate(self, participants: int, seed: int) -> "Trials":
        """Play it in this process, and store nothing."""
        return self.simulate_copies(participants, seed, 1)[0]

    def simulate_copies(self, participants: int, seed: int, copies: int) -> list["Trials"]:
        """Play the same participants under each of its `copies` sets of individual values."""
        from mnemogym.studies.trials import Trials

        job = self.taking(participants=participants, seed=seed).job
        design = job.design.paradigm(job.design.conditions[0])
        return [
            Trials(
                table,
                job.env,
                asdict(design),
                unit=["participant"] if design.PAIRED else ["condition", "participant"],
                agent=job.agent,
                graded=job.player.model.graded,
                representations=representations,
            )
            for table, representations in in_memory(job, self.trained, copies)
        ]

    def fingerprint(self, others: Sequence[Self] = ()) -> dict[str, Any]:
        """Return what shows later whether its code is the same, on its design and on `others`."""
        models = [self, *others]
        return {
            "release": __version__,
            "source_hash": "+".join(Source(each.job).hash() for each in models),
            "samples": [each._sample() for each in models],
        }

    def record(self, others: Sequence[Self] = ()) -> dict[str, Any]:
        """Return its entry in the record of a fit, a power analysis or a design.

        `others` is the same model on any further designs.
        """
        job = record_of(self.job)
        kept = ("agent", "preset", "settings", "options", "individuals")
        return {name: job[name] for name in kept} | {
            "folder": self.slug,
            "unrepeatable": verify.examine(self.job),
            "code": self.fingerprint(others),
            "pretraining": self.weights and Run(self.weights).training,
            "free": {name: [b.low, b.high, b.log] for name, b in self.free.items()},
            "prior": {name: [b.low, b.high] for name, b in self.prior.items()},
        }

    def _sample(self) -> list[float]:
        """A default may switch a mechanism off, so other values of the free settings play too."""
        own = {n: from_unit(b, 0.4) for n, b in self.free.items() if n not in USUAL_BOUNDS}
        weights, answers, errors = self.trained, [], []
        for model in [self, self.at([own])] if own else [self]:
            try:
                answers += verify.sample(replace(model.job, seed=0), weights[0])
            except (AgentError, UsageError) as error:  # other values may still do
                errors.append(error)
        if not answers:
            raise errors[0]
        return answers + [float(sum(np.abs(w).sum() for w in each.values())) for each in weights]

    def _fields(self) -> dict[str, Any]:
        return {spec.name: spec for spec in fields(self.player.model.config)}

    def _bounds(self, name: str, given: Range | None) -> Range:
        if name not in self.settings():
            raise unknown("setting", name, self.settings())
        bounds = given or USUAL_BOUNDS.get(name)
        if name not in self.choice_rule():
            config = self.player.model.config
            hint, limits = get_type_hints(config)[name], self._fields()[name].metadata
            number = hint is Any and isinstance(getattr(config(), name), Real)
            if hint not in (float, float | None) and not number:
                raise UsageError(
                    f"{name} of {self.name} is not continuous, so it cannot be free. Compare its "
                    "values as separate models: train a run with each, and name those as agents."
                )
            if bounds is None and None not in (limits.get("low"), limits.get("high")):
                bounds = Range(limits["low"], limits["high"])
        if bounds is None:
            raise UsageError(
                f"{name} has no natural bounds. Give its lowest and highest in `free=`."
            )
        return bounds


def check_models(models: Sequence[ModelSpec]) -> None:
    if not 0 < len({model.name for model in models} - {CHANCE}) == len(models) <= MAX_MODELS:
        raise UsageError(f"Name from 1 to {MAX_MODELS} different models in `agents=`.")


def check_distinct(models: Sequence[ModelSpec], runs: Sequence[Run]) -> None:
    """Refuse two names for one model, as when the setting that parts two presets is freed."""

    def fitted(model: ModelSpec) -> list[Any]:
        def fixed(values: Mapping[str, Any]) -> dict[str, str]:
            return {name: repr(value) for name, value in values.items() if name not in model.free}

        found: list[Any] = [model.free, model.prior, model.weights]
        for job in (model.for_run(run).job for run in runs):
            individuals = [own for own in map(fixed, job.individuals) if own]
            found += [job.agent, fixed(vars(job.player.config)), individuals, repr(job.design.base)]
        return found

    for (one, its), (other, theirs) in combinations([(m, fitted(m)) for m in models], 2):
        if its == theirs:
            first, second = (vars(m.for_run(runs[0]).job.player.config) for m in (one, other))
            freed = [name for name in one.free if first.get(name) != second.get(name)]
            raise UsageError(
                f"{one.name} and {other.name} would be the same model, as they differ only in "
                f"{', '.join(freed)}, which both would fit. Free it in one model alone, as "
                f"AGENT.{freed[0]} in `free=`, or leave one model out."
                if freed
                else f"{one.name} and {other.name} are the same model here. Leave one out."
            )


def for_each(models: Sequence[ModelSpec], values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Assign values to models: `AGENT.NAME` to one, and `NAME` to all that have the setting."""
    known = {model.name: model.settings() for model in models}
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
    return [dealt[model.name] for model in models]


def to_unit(bounds: Range, value: float) -> float:
    """Map a value to its position between its bounds, from 0 to 1."""
    scale = np.log if bounds.log else float
    inside = min(max(value, bounds.low), bounds.high)
    return float((scale(inside) - scale(bounds.low)) / (scale(bounds.high) - scale(bounds.low)))


def from_unit(bounds: Range, place: Any) -> Any:
    """Map a position from 0 to 1, or an array of them, to a value between the bounds."""
    if bounds.log:
        value = bounds.low * (bounds.high / bounds.low) ** place
    else:
        value = bounds.low + (bounds.high - bounds.low) * place
    value = np.clip(value, bounds.low, bounds.high)
    return value if np.ndim(value) else float(value)


def _only_encodes(paradigm: Paradigm, option: str, value: Any) -> bool:
    """Whether another value of an option leaves the trials, feedback and rewards as they are."""
    try:
        other = replace(paradigm, **{option: value})
    except UsageError:
        return False
    return same_trials(paradigm, other)


def _without_condition(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name != "condition"}


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise UsageError(f"{name}={value} must be a number.") from None
