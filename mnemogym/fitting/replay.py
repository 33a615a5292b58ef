"""A run's sessions, and a model that is taken through them and made to take the same actions."""

import hashlib
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import count
from math import ceil
from pathlib import Path
from typing import Any, Self
from zlib import crc32

import numpy as np
import pyarrow.parquet as pq
from scipy.special import ndtr

from mnemogym.core.design import Schedules, Session
from mnemogym.core.play import CHUNK_BYTES, WIDER
from mnemogym.core.player import LAPSE, TEMPERATURE
from mnemogym.core.playthrough import Playthrough, blamed
from mnemogym.core.seeds import Stream, derived_seed, stream
from mnemogym.envs.paradigm import Paradigm, Schedule
from mnemogym.envs.sessions import lay_out
from mnemogym.errors import UsageError
from mnemogym.fitting.models import ModelSpec
from mnemogym.interface import Array, Reads, Script, Setup, Tensors
from mnemogym.people.session import difference
from mnemogym.runs.run import Run
from mnemogym.runs.store import schedule_file
from mnemogym.runs.trials import SESSION, without_probes
from mnemogym.settings import Lazy, Settings, Varied

Values = Mapping[str, float]  # of a model's free settings
MAX_STEPS = 5_000_000  # of all sessions together
_ANSWER_BYTES = 40  # for each option on each step of a replay


@dataclass(frozen=True)
class Recorded:
    """One session. Each array has one entry a step.

    Attributes:
        trials: The numbers that the run gives the steps.
        actions: What the participant did; NaN where they did nothing.
        responses: What a model must predict: the action, or a rating of action 1 from 0 to 1.
        correct: The right action, or -1 where there is none.
        run: Which of a fit's runs it is from.
        names_rng: Draws the words in which it is told, as in its exported transcript.
        drawn: The whole schedule, if the session responded to its choices and the run kept that.
        stand_ins: Whether the schedule has stand-ins for what other choices would have brought.
    """

    participant: str
    condition: str
    schedule: Schedule
    trials: Array
    actions: Array
    responses: Array
    correct: Array
    run: int = 0
    names_rng: np.random.Generator | None = None
    drawn: Schedule | None = None
    stand_ins: bool = False
    _scripts: dict[str, Script] = field(default_factory=dict, init=False, repr=False)

    @property
    def person(self) -> tuple[int, str]:
        return self.run, self.participant

    @property
    def name(self) -> str:
        """What tells it from the other sessions of its run."""
        return f"{self.condition}/{self.participant}"

    @property
    def label(self) -> dict[str, Any]:
        """How a fit's results name it."""
        return {"run": self.run, "participant": self.participant, "condition": self.condition}

    @cached_property
    def answered(self) -> Array:
        """The steps that have a response."""
        return np.flatnonzero(~np.isnan(self.responses))

    @cached_property
    def choices(self) -> Array:
        """The responses on those steps."""
        return self.responses[self.answered]

    def script(self, paradigm: Paradigm) -> Script | None:
        """Return a session that responds, laid out under its actions. That is done only once."""
        if paradigm.responds and (key := repr(paradigm)) not in self._scripts:
            self._scripts[key] = lay_out(paradigm, self.drawn or self.schedule, self.actions)
        return self._scripts[key] if paradigm.responds else None

    def without(self, held: Array) -> Self:
        """Return the session with some responses unscored. A model still learns from them."""
        responses = self.responses.copy()
        responses[self.answered[held]] = np.nan
        return replace(self, responses=responses)

    def only(self, steps: Array) -> Self:
        """Return the session as if it had had only the steps that are marked."""
        if steps.all():
            return self
        names = ("trials", "actions", "responses", "correct")
        kept = {name: getattr(self, name)[steps] for name in names}
        schedule = {name: column[steps] for name, column in self.schedule.items()}
        return replace(self, schedule=schedule, drawn=None, **kept)

    def to_play(
        self, model: ModelSpec, rng: Callable[[Stream], np.random.Generator], individual: int = 0
    ) -> Session:
        """Return the session for a model to take. `rng` gives all streams but that of the names."""

        def streams(name: Stream) -> np.random.Generator:
            return deepcopy(self.names_rng) if name == "names" and self.names_rng else rng(name)

        paradigm, schedule = model.job.design.paradigm(self.condition), self.drawn or self.schedule
        return Session(paradigm, self.condition, self.participant, schedule, streams, individual)


def read_sessions(run: Run, index: int = 0) -> list[Recorded]:
    """Return every session that has a response, without any probes."""
    if unfit := run.record["unfit"]:
        raise UsageError(f"{run.folder} cannot be fitted. {unfit} Import a fuller table.")
    if (steps := sum(pq.read_metadata(file).num_rows for file in run.trial_files())) > MAX_STEPS:
        raise UsageError(
            f"{run.folder} has {steps:,} steps, and the limit for a fit is {MAX_STEPS:,}. "
            "Fit a run with fewer participants."
        )
    table = run.table()
    if made_up := run.record["stand_ins"]:
        table = table.join(run.table(made_up))
    spanning = run.people or run.record["paired"]
    sessions, drawn, paradigms = [], _drawn(run), lru_cache(run.paradigm)
    for (condition, participant), rows in without_probes(table).groupby(SESSION, sort=False):
        actions = rows["action"].where(rows["asked"]).to_numpy(float)
        ratings = rows["p_action_1"].to_numpy(float) if run.people else actions
        session = Recorded(
            str(participant) if spanning else f"{condition}/{participant}",
            condition,
            paradigms(condition).checked(rows),
            rows["trial"].to_numpy(),
            actions,
            np.where(np.isnan(ratings), actions, ratings),
            rows["correct_action"].to_numpy(),
            index,
            run.names_rng(condition, participant),
            drawn.get((condition, participant)),
            bool(made_up),
        )
        paradigm, schedule = paradigms(condition), session.drawn or session.schedule
        if paradigm.responds and (found := difference(paradigm, schedule, rows)):
            raise UsageError(
                f"Participant {participant!r} of {run.folder} {found}, so {run.env} has changed "
                "since. Restore the paradigm as it was, and register the new one under another ID."
            )
        if session.answered.size:
            sessions.append(session)
    if not sessions:
        raise UsageError(f"{run.folder} holds no response. Fit a run that does.")
    return sessions


def _drawn(run: Run) -> dict[Any, Schedule]:
    """Return the whole schedules that a run keeps, by condition and participant."""
    files = filter(Path.is_file, map(schedule_file, run.trial_files()))
    tables = (pq.ParquetFile(file).read().to_pandas() for file in files)
    return {
        who: run.paradigm(who[0]).checked(rows)
        for table in tables
        for who, rows in table.groupby(["condition", "participant"])
    }


def has_own_design(run: Run, sessions: Sequence[Recorded]) -> bool:
    """Whether fitted models should play a run's own schedules, in place of newly drawn ones.

    That is so for a run with a hand-made design. An import does not record whether it had one, so
    we assume that it did if no session has the paradigm's usual length.
    """
    record = run.record
    drawn = not run.people or record["dataset"] or record["served"] or record["played"]
    if record["schedule"] or drawn or record["stand_ins"] or run.paradigm().responds:
        return bool(record["schedule"])
    usual = {condition: run.paradigm(condition).n_steps() for condition in run.conditions}
    return all(len(session.trials) != usual[session.condition] for session in sessions)


def schedules_of(sessions: Sequence[Recorded]) -> Schedules:
    sources: dict[str, Any] = {}
    for session in sessions:
        sources.setdefault(session.condition, []).append(session.drawn or session.schedule)
    return Schedules(sources)


def by_person(sessions: Sequence[Recorded]) -> dict[tuple[int, str], list[Recorded]]:
    people: dict[tuple[int, str], list[Recorded]] = {}
    for session in sessions:
        people.setdefault(session.person, []).append(session)
    return people


def odd_numbered(sessions: Sequence[Recorded]) -> Array:
    """Return whether each session's participant is odd-numbered.

    The number ends their label. Where a label ends otherwise, all are counted in order, from 0.
    """
    labels = list(dict.fromkeys(session.participant for session in sessions))
    ends = [re.search(r"\d$", label) for label in labels]
    numbers = [int(end[0]) for end in ends if end] if all(ends) else range(len(labels))
    odd = {label: number % 2 == 1 for label, number in zip(labels, numbers, strict=True)}
    return np.array([odd[session.participant] for session in sessions])


def fingerprint(sessions: Sequence[Recorded]) -> str:
    digest = hashlib.sha256()
    for session in sessions:
        digest.update(repr((session.participant, session.condition)).encode())
        for values in (*session.schedule.values(), np.nan_to_num(session.responses, nan=-1)):
            digest.update(values.tobytes())
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Draws:
    """The Monte Carlo samples of a stochastic model. They do not depend on its settings.

    A draw fixes all of the model's random numbers, and which of its trained models plays.

    Attributes:
        stratified: Spread the draws' first normal deviates evenly over their distribution.
    """

    count: int
    seed: int = 0
    stratified: bool = False

    def rng(self, session: Recorded, paired: bool, draw: int, name: Stream) -> np.random.Generator:
        who = None if paired else session.condition, crc32(session.participant.encode())
        return stream(_draw_seeds(self.seed, who, self.count, self.stratified)[draw], *who, name)


def _position(rng: np.random.Generator) -> str:
    return repr((rng.bit_generator.state, rng.bit_generator.seed_seq))


def _global_positions() -> int:
    """PyTorch's is left out, as making a network moves it even where weights are then loaded."""
    _, keys, place, *_ = np.random.get_state()  # noqa: NPY002
    return hash((random.getstate(), np.asarray(keys).tobytes(), place))


class Watched(Draws):
    """Draws that tell, after a replay, whether the model took a random number.

    That a few draws agree shows nothing, since the one that differs may be rare.
    """

    def __init__(self, draws: Draws):
        super().__init__(draws.count, draws.seed, draws.stratified)
        self._given: dict[tuple[int, str], list[tuple[np.random.Generator, str]]] = {}
        self._global = _global_positions()

    def rng(self, session: Recorded, paired: bool, draw: int, name: Stream) -> np.random.Generator:
        rng = super().rng(session, paired, draw, name)
        if name == "agent":
            self._given.setdefault((session.run, session.name), []).append((rng, _position(rng)))
        return rng

    def stochastic(self, model: ModelSpec, session: Recorded) -> bool:
        given = self._given.get((session.run, session.name), ())
        moved = any(_position(rng) != start for rng, start in given)
        return moved or len(model.trained) > 1 or _global_positions() != self._global


def predict(
    models: Sequence[ModelSpec],
    sessions: Sequence[Recorded],
    candidates: Sequence[Values],
    draws: Draws,
) -> list[Array]:
    """Return each session's probabilities as (candidates, draws, responses, options).

    They are NaN where the model has diverged. `models` is the model on each run's design.
    """
    for run in {session.run for session in sessions}:
        models[run].at(candidates).job  # noqa: B018  # refuses a bad value by its name
    shape, found = (len(sessions), len(candidates) * draws.count), []
    values = {
        name: np.broadcast_to(np.repeat([own[name] for own in candidates], draws.count), shape)
        for name in (candidates[0] if candidates else ())
    }
    for session in sessions:
        options = models[session.run].job.design.base.task().n_options
        found.append(np.empty((shape[1], session.answered.size, options)))
    for i, copies, p in replays(models, sessions, values, draws, shape[1]):
        found[i][copies] = p
    return [each.reshape(len(candidates), draws.count, *each.shape[1:]) for each in found]


def replays(
    models: Sequence[ModelSpec],
    sessions: Sequence[Recorded],
    values: Mapping[str, Array],
    draws: Draws,
    width: int | None = None,
) -> Iterator[tuple[int, Array, Array]]:
    """Take many copies of a model through each session, each with settings of its own.

    Yields a session's index, some copies' indices, and their probabilities as (copies, responses,
    options). Those are NaN where a copy has diverged, or where its settings exclude each other.

    Args:
        values: The settings that differ, each as (sessions, copies). Copy c has draw c, modulo
            the number of draws.
        width: The number of copies; one for each draw if left out.
    """
    trained = models[0].trained
    weights_of = np.arange(draws.count if width is None else width) % draws.count % len(trained)
    alike: dict[tuple[int, str], list[int]] = {}
    for i in sorted(range(len(sessions)), key=lambda i: len(sessions[i].trials)):
        alike.setdefault((sessions[i].run, sessions[i].condition), []).append(i)
    for (run, _), indices in alike.items():
        size = cohort_members(models[run], len(sessions[indices[-1]].trials))
        for weights in np.unique(weights_of):
            for copies in _parts(np.flatnonzero(weights_of == weights), size):
                for some in _parts(np.array(indices), max(1, size // len(copies))):
                    own = {name: each[some][:, copies].T.ravel() for name, each in values.items()}
                    taken = [sessions[i] for i in some]
                    p = _replay_cohort(models[run], taken, own, draws, copies, trained[weights])
                    for column, i in enumerate(some.tolist()):
                        yield i, copies, p[sessions[i].answered, :, column].swapaxes(0, 1)


def cohort_members(model: ModelSpec, steps: int = 0) -> int:
    """Return how many copies are replayed together. A model with large chunks is a light one."""
    player, design = model.job.player, model.job.design
    steps, task, chunk = steps or max(design.lengths), design.base.task(), player.model.chunk
    needed = steps * _ANSWER_BYTES * task.n_options + player.model.memory(
        player.config, task, steps
    )
    return int(max(1, min(chunk * max(WIDER, chunk // 3), CHUNK_BYTES // needed)))


def _parts(items: Array, most: int) -> list[Array]:
    return np.array_split(items, ceil(len(items) / most))


def _replay_cohort(
    model: ModelSpec,
    sessions: Sequence[Recorded],
    values: dict[str, Array],
    draws: Draws,
    copies: Array,
    weights: Tensors,
) -> Array:
    """Replay one cohort, and return its probabilities as (steps, copies, sessions, options)."""
    model.shared()  # refuses a model whose participants differ
    player, size = model.job.player, len(sessions) * len(copies)
    usual, paradigm = player.member(0), model.job.design.paradigm(sessions[0].condition)
    rule: dict[str, Any] = {LAPSE: usual.lapse, TEMPERATURE: usual.temperature}
    rule |= {name: values.pop(name) for name in model.choice_rule() if name in values}
    configs, refused = _configs(Varied(usual.config, values, size))

    def rng(name: Stream, member: int) -> np.random.Generator:
        copy, session = divmod(member, len(sessions))
        own = partial(draws.rng, sessions[session], paradigm.PAIRED, copies[copy] % draws.count)
        return sessions[session].to_play(model, own).rng(name)

    taken = [session.to_play(model, partial(draws.rng, session, False, 0)) for session in sessions]
    setup = Setup(paradigm.task(), Lazy(partial(rng, "agent"), size), weights, player.device)
    with np.errstate(all="ignore"):
        with blamed(taken, "before the first trial", spared=UsageError):
            cohort = player.model.build(configs, setup)
        # A reader is told of each action, which a script does not record.
        scripts = [] if isinstance(cohort, Reads) else [s.script(paradigm) for s in sessions]
        played = Playthrough(
            cohort,
            paradigm,
            [each.schedule for each in taken],
            taken * len(copies),
            actions=[session.actions for session in sessions],
            copies=len(copies),
            scripts=[*filter(None, scripts)],
            lapse=np.full(size, rule[LAPSE], float),
            temperature=np.full(size, rule[TEMPERATURE], float),
            name_rngs=lambda: Lazy(partial(rng, "names"), size),
        )
        played.run()
        p = played.probabilities()
    p[:, refused] = np.nan
    return p.reshape(len(p), len(copies), len(sessions), -1)


def _configs(varied: Varied) -> tuple[Sequence[Settings], list[int]]:
    """Return a cohort's configs, and the members whose settings are refused, and so replaced."""
    if type(varied.config).__post_init__ is Settings.__post_init__:  # it checks only the bounds
        return varied, []
    configs, refused = [], []
    for member in range(len(varied)):
        try:
            configs.append(varied[member])
        except UsageError:
            configs.append(varied.config)
            refused.append(member)
    return configs, refused


@lru_cache(maxsize=10_000)
def _draw_seeds(seed: int, who: tuple[str | None, int], draws: int, stratified: bool) -> list[int]:
    """Return a seed for each draw. Stratified, draw d is the first in quantile d that comes."""
    seeds: dict[int, int] = {}
    for attempt in count():
        own, draw = derived_seed(seed, f"draw-{attempt}"), attempt
        if stratified:
            draw = min(int(ndtr(stream(own, *who, "agent").standard_normal()) * draws), draws - 1)
        seeds.setdefault(draw, own)
        if len(seeds) == draws:
            break
    return [seeds[draw] for draw in range(draws)]
