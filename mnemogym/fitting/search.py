"""The search for a model's best settings: CMA-ES, with each generation replayed as cohorts."""

import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy.special import expit
from scipy.stats import qmc

from mnemogym.errors import AgentError, UsageError, unknown
from mnemogym.files import write_text
from mnemogym.fitting.folder import read_result
from mnemogym.fitting.likelihood import MAX_DRAWS, ChoiceRule, log_odds
from mnemogym.fitting.models import LAPSE, TEMPERATURE, ModelSpec, from_unit, to_unit
from mnemogym.fitting.penalty import Penalty
from mnemogym.fitting.replay import Recorded, Replayer, Values, by_person
from mnemogym.interface import Array
from mnemogym.runs.job import MAX_PARTICIPANTS, Plan, check_whole
from mnemogym.runs.seeds import derived_seed
from mnemogym.runs.workers import Workers

SAVE_SECONDS = 5.0
_TELL_SECONDS = 10.0
INVALID = -1e15  # the score of a candidate that is refused, or that diverges
_NEGLIGIBLE = 0.02  # nats a person, and
_NEGLIGIBLE_IN_ALL = 0.05  # nats over all people: a search ends when it gains less than either
_SMALLEST_STEP = 0.03  # of a search that starts from the results of others, or starts again
_STEPS_AT_ONCE = 1_000_000  # of all candidates that are replayed together
_STARTS = {TEMPERATURE: 1.0, LAPSE: 0.05}  # where a model has no value of its own

Outcome = list[float]  # a candidate's score, then whatever else was found with it


@dataclass(frozen=True)
class Method:
    """How models are fitted and scored. `mnemogym.fit` describes each field."""

    by: Literal["group", "participant"] = "group"
    hold_out: Literal["folds", "odd"] = "folds"
    folds: int = 2
    draws: int = 32
    seed: int = 0
    start: Literal["default", "neutral"] = "default"
    step: float = 0.2
    population: int | None = None
    generations: int | None = None
    search_draws: int = 4
    search_people: int | None = None

    def __post_init__(self) -> None:
        for kind, value, choices in (
            ("way to fit", self.by, ("group", "participant")),
            ("way to hold out", self.hold_out, ("folds", "odd")),
            ("start", self.start, ("default", "neutral")),
        ):
            if value not in choices:
                raise unknown(kind, value, choices)
        check_whole("folds", self.folds, 2, 100)
        check_whole("draws", self.draws, 2, MAX_DRAWS)
        check_whole("seed", self.seed, 0, 2**63 - 1)
        check_whole("search_draws", self.search_draws, 1, MAX_DRAWS)
        limits = {"population": 100, "generations": 10_000, "search_people": MAX_PARTICIPANTS}
        for name, most in limits.items():
            if getattr(self, name) is not None:
                check_whole(name, getattr(self, name), 1, most)
        if not 0 < self.step <= 0.5:
            raise UsageError(f"`step=` is {self.step}. Give a share of the range, from 0 to 0.5.")

    def record(self) -> dict[str, Any]:
        fields = asdict(self)
        effort = {name: fields.pop(name) for name in ("population", "generations", "search_draws")}
        return fields | {"effort": effort}


class Journal:
    """Scores points, and remembers the outcomes in a file.

    The same seed proposes the same points again, so a stopped search goes on where it was.
    """

    def __init__(
        self,
        file: Path,
        score: Callable[[Sequence[Any]], Sequence[Outcome]],
        key: Callable[[Any], str] = lambda point: repr(point.tolist()),
    ):
        self.file, self.score, self.key = file, score, key
        self.done: dict[str, Outcome] = read_result(file) or {}
        self.saved_at = -np.inf

    def __call__(self, points: Sequence[Any]) -> list[Outcome]:
        keys = [*map(self.key, points)]
        if new := {key: p for key, p in zip(keys, points, strict=True) if key not in self.done}:
            self.done |= zip(new, self.score([*new.values()]), strict=True)
            if time.monotonic() - self.saved_at >= SAVE_SECONDS:
                write_text(self.file, json.dumps(self.done))
                self.saved_at = time.monotonic()
        return [self.done[key] for key in keys]


def maximise(
    score: Callable[[Sequence[Array]], Sequence[Outcome]],
    first: Sequence[Array],
    rng: np.random.Generator,
    step: float,
    population: int | None,
    generations: int,
    negligible: float,
    tell: Callable[[str, float], None],
) -> tuple[Array, Outcome, float]:
    """Run CMA-ES on the unit cube, from the best of the `first` points.

    Returns the best point, its outcome, and what the last quarter of the generations gained. That
    is 0 if the search settled: if a generation's median came within `negligible` of the best, or
    if neither rose by that much for long. `tell` hears now and then of the best score.

    CMA-ES can step over a narrow ridge on which it starts, and settle lower down. A search that
    stalls without having gained on its start therefore starts again, with a quarter of the step.
    """
    import cma

    def better(pairs: Any) -> tuple[Array, Outcome]:
        return max(pairs, key=lambda pair: pair[1][0])

    best = better(zip(first, score(first), strict=True))
    if not (size := len(best[0])):
        return *best, 0.0
    options: dict[str, Any] = {"bounds": [0, 1], "verbose": -9, "signals_filename": ""}
    options |= {"seed": np.nan, "randn": lambda *shape: rng.standard_normal(shape)}
    options |= {"maxstd": np.inf} | ({"popsize": max(population, 4)} if population else {})
    strategy = cma.CMAEvolutionStrategy(best[0], step, options)
    records, patience = [np.array([best[1][0], -np.inf])], 4 + size
    told_at, began = time.monotonic(), 0
    for generation in range(generations):
        points = strategy.ask()
        outcomes = score(points)
        scores = np.array([outcome[0] for outcome in outcomes])
        strategy.tell(points, (-scores).tolist())
        best = better([best, *zip(points, outcomes, strict=True)])
        records.append(np.maximum(records[-1], [best[1][0], np.median(scores)]))
        if time.monotonic() - told_at >= _TELL_SECONDS:
            tell(f"generation {generation + 1} of at most {generations}", best[1][0])
            told_at = time.monotonic()
        gains = records[-1] - records[max(began, len(records) - 1 - patience)]
        if generation >= began + 2 and best[1][0] - np.median(scores) < negligible:
            return *best, 0.0
        if gains.max() < negligible:
            if best[1][0] - records[0][0] >= negligible or (step := step / 4) < _SMALLEST_STEP:
                return *best, 0.0
            strategy = cma.CMAEvolutionStrategy(best[0], step, options)
            began, records[-1][1] = generation + 1, -np.inf
    return *best, float(records[-1][0] - records[generations * 3 // 4][0])


@dataclass(frozen=True)
class Estimator:
    """Finds the settings of one model that explain some sessions best.

    Attributes:
        model: The model, on no paradigm.
        on_runs: The same on the design of each run.
        has_chance: Whether its draws differ. If not, one is enough.
        logistic: Whether its temperature is free, and does nothing but divide its log-odds.
    """

    model: ModelSpec
    on_runs: Sequence[ModelSpec]
    method: Method
    penalty: Penalty
    has_chance: bool = True
    logistic: bool = False

    def examine(self, sessions: Sequence[Recorded]) -> dict[str, Any]:
        """Replay the longest session of each run, and return `has_chance` and `logistic`."""
        free, replayer = self.model.free, Replayer(self.on_runs)
        ordered = sorted(sessions, key=lambda session: session.answered.size)
        longest = [*{session.run: session for session in ordered}.values()]
        values = {name: from_unit(bounds, 0.4) for name, bounds in free.items()} | {LAPSE: 0.0}
        trials = [values]
        if TEMPERATURE in free:
            trials = [
                values | {TEMPERATURE: from_unit(free[TEMPERATURE], u)} for u in (1, 0.6, 0.3)
            ]
        p = np.concatenate(replayer.predict(longest, trials, 8), axis=-1)
        has_chance = len(replayer.weights) > 1 or bool((p != p[:, :1]).any())
        if TEMPERATURE not in free or not free[TEMPERATURE].low > 0:
            return {"has_chance": has_chance, "logistic": False}
        temperatures = np.array([each[TEMPERATURE] for each in trials])[:, None, None]
        expected = expit(log_odds(p[0]) * temperatures[0] / temperatures)
        logistic = TEMPERATURE in self.model.choice_rule() or np.allclose(p, expected, atol=1e-4)
        return {"has_chance": has_chance, "logistic": bool(logistic)}

    @property
    def profiled(self) -> list[str]:
        """The free settings whose best values come with each candidate, and need no search.

        With a penalty there are none, as they also change what a simulated participant does.
        """
        names = [LAPSE, TEMPERATURE] if self.logistic else [LAPSE]
        return [] if self.penalty.experiments else [n for n in names if n in self.model.free]

    @property
    def searched(self) -> list[str]:
        return [name for name in self.model.free if name not in self.profiled]

    def search(
        self,
        sessions: Sequence[Recorded],
        name: str,
        journal: Path,
        near: Sequence[Values] = (),
        workers: Workers | None = None,
    ) -> tuple[dict[str, float], float]:
        """Return the best values, and the nats a person that the search still gained at its end.

        Args:
            name: Of this search, from which its seed follows.
            near: The results of searches on parts of these sessions, to start from.
            workers: Those that share each generation, if any.
        """
        method, size = self.method, len(self.searched)
        rng = np.random.default_rng(derived_seed(method.seed, name))
        first, step = [self._start()], method.step
        if near and size:
            known = np.array([self.point(values) for values in near])
            first += [*known, known.mean(axis=0)]
            step = float(np.clip(np.ptp(known, axis=0).max(), _SMALLEST_STEP, step))
        if size and len(near) < 2:  # a look around, as CMA-ES itself is a local search
            first += [*qmc.LatinHypercube(size, rng=rng).random(min(4 + 4 * size, 24))]
            step = method.step

        def tell(when: str, best: float) -> None:
            if workers:
                workers.say(f"Fitting {self.model.name} ({name}), {when}: {best:.2f} nats a person")

        point, (score, *rule), gain = maximise(
            Journal(journal, partial(self._share, sessions, workers)),
            first,
            rng,
            step,
            method.population and method.population * size,
            method.generations or 20 + 15 * size,
            max(_NEGLIGIBLE, _NEGLIGIBLE_IN_ALL / len(by_person(sessions))),
            tell,
        )
        if score <= INVALID:
            raise AgentError(
                f"{self.model.name} diverges or is refused with every candidate. "
                "Narrow the bounds of its free settings."
            )
        values = dict(zip((TEMPERATURE, LAPSE), rule, strict=True)) | self._values(point)
        return {n: min(max(values[n], b.low), b.high) for n, b in self.model.free.items()}, gain

    def _start(self) -> Array:
        if self.method.start == "neutral":
            return np.full(len(self.searched), 0.5)
        own = Plan(self.on_runs[0].job).config
        values = {**_STARTS, **vars(own), **self.model.shared()}
        return self.point(values)

    def point(self, values: Values) -> Array:
        free = self.model.free
        return np.array(
            [0.5 if values[n] is None else to_unit(free[n], values[n]) for n in self.searched]
        )

    def _values(self, point: Array) -> dict[str, float]:
        pairs = zip(self.searched, point, strict=True)
        return {name: from_unit(self.model.free[name], place) for name, place in pairs}

    @property
    def _draws(self) -> int:
        return self.method.search_draws if self.has_chance else 1

    def _share(
        self, sessions: Sequence[Recorded], workers: Workers | None, points: Sequence[Array]
    ) -> list[Outcome]:
        """Score a generation in batches, which do not depend on the number of workers."""
        steps = self._draws * sum(len(session.trials) for session in sessions)
        size = 1 if self.penalty.experiments else max(1, _STEPS_AT_ONCE // steps)
        batches = np.array_split(np.array(points), -(-len(points) // size))
        tasks = [partial(self.score, sessions, batch) for batch in batches]
        return [*chain(*(workers.run(tasks) if workers else (task() for task in tasks)))]

    def score(self, sessions: Sequence[Recorded], points: Array) -> list[Outcome]:
        """Return each candidate's objective, with its best temperature and lapse.

        The objective is the log-likelihood of a run's average person, summed over the runs,
        minus the penalty.
        """
        replayer = Replayer(self.on_runs, self.method.seed, stratified=True)
        rule, held = self._rule(sessions)
        candidates = [self._values(point) | held for point in points]
        valid = [i for i, values in enumerate(candidates) if replayer.accepts(values)]
        predicted = replayer.predict(sessions, [candidates[i] for i in valid], self._draws)
        outcomes = [[INVALID, 1.0, 0.0] for _ in points]
        for row, i in enumerate(valid):
            values = [log_odds(p[row]) * held.get(TEMPERATURE, 1.0) for p in predicted]
            if not any(np.isnan(each).any() for each in values):
                objective, temperature, lapse = rule.best(values)
                outcomes[i] = [
                    max(objective - self._cost(candidates[i]), INVALID),
                    temperature,
                    lapse,
                ]
        return outcomes

    def _rule(self, sessions: Sequence[Recorded]) -> tuple[ChoiceRule, dict[str, float]]:
        """Return the choice rule, and the values that a replay has in place of its settings."""
        free, held = self.model.free, {}
        bounds = {TEMPERATURE: (1.0, 1.0), LAPSE: (0.0, 0.0)}
        if self.profiled:
            held[LAPSE], bounds[LAPSE] = 0.0, (self.model.shared().get(LAPSE, 0.0),) * 2
        if TEMPERATURE in self.profiled:
            # The highest keeps a model's probabilities away from 0 and 1, where values are lost.
            own = TEMPERATURE not in self.model.choice_rule()
            held[TEMPERATURE] = free[TEMPERATURE].high if own else 1.0
        bounds |= {name: (free[name].low, free[name].high) for name in self.profiled}
        people = Counter(run for run, _ in by_person(sessions))
        weights = np.array([1 / people[session.run] for session in sessions])
        choices = [session.choices for session in sessions]
        return ChoiceRule(choices, bounds[TEMPERATURE], bounds[LAPSE], weights), held

    def _cost(self, values: Values) -> float:
        try:
            return self.penalty(self.model.at([values]), derived_seed(self.method.seed, "penalty"))
        except (AgentError, UsageError):  # it diverges, or is refused, on another paradigm
            return np.inf
