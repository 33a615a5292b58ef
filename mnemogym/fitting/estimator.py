"""The search for one model's best settings, with its candidates replayed as cohorts."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import qmc

from mnemogym.core.choice import log_odds, softmax, with_lapse
from mnemogym.core.player import LAPSE, TEMPERATURE
from mnemogym.core.seeds import derived_seed
from mnemogym.errors import AgentError, UsageError
from mnemogym.files import write_text
from mnemogym.fitting.likelihood import (
    SESSIONS_AT_ONCE,
    Likelihood,
    RuleFit,
    log_probability,
    settled,
)
from mnemogym.fitting.method import OPEN, Method, Split, some_people
from mnemogym.fitting.models import ModelSpec, from_unit, to_unit
from mnemogym.fitting.penalty import Penalty
from mnemogym.fitting.replay import Draws, Recorded, Values, Watched, by_person, predict
from mnemogym.fitting.search import (
    SMALLEST_STEP,
    Journal,
    Outcome,
    Slopes,
    climb,
    differences,
    maximise,
)
from mnemogym.interface import Array
from mnemogym.records import lock, read_result
from mnemogym.runs.sweep import Range
from mnemogym.runs.workers import Workers

INVALID = -1e15  # the score of a candidate that is refused, or that diverges
# A search ends when it gains less than this many nats a person, or than the second over all people.
_NEGLIGIBLE, _NEGLIGIBLE_IN_ALL = 0.02, 0.05
_NEGLIGIBLE_WITH_CHANCE = 0.1  # the Monte Carlo error of a few draws is at least as large
_STEPS_AT_ONCE = 1_000_000  # of all candidates that are replayed, or simulated, together
_SIMULATED_AT_ONCE = 4  # candidates at most, so that workers can share a generation
_STARTS = {TEMPERATURE: 1.0, LAPSE: 0.05}  # where a model has no value of its own
_TOO_MANY_TO_SURVEY = 9  # settings, among which a few scattered points would find nothing
_PLACES = np.linspace(0, 1, 5)  # in a setting's range, at which it is tried after the search
_ALIKE = 1.92  # nats, within which a likelihood-ratio test at 5% tells no two values apart

# Slopes are differences over these shares of a range. Simulated choices need the wider one.
_NUDGE, _SIMULATED_NUDGE = 0.02, 0.06
_FOR_SLOPES = 8  # they take one in so many of the penalty's participants, and at least so many
_STRETCH = 20  # responses, whose log-likelihood is one term of the curvature


@dataclass(frozen=True)
class Estimator:
    """Finds the settings of one model that explain some sessions best.

    Attributes:
        model: The model, not yet tied to an environment.
        on_runs: The model on the design of each run.
        has_chance: Whether the model is stochastic. If not, one Monte Carlo sample is enough.
        logistic: Whether its temperature is free, and does nothing but divide its log-odds.
        rule_people: The people of each run to whom temperature and lapse are fitted once more
            after the search, with all of `method.draws`. That takes one pass.
    """

    model: ModelSpec
    on_runs: Sequence[ModelSpec]
    method: Method
    penalty: Penalty
    has_chance: bool = True
    logistic: bool = False
    rule_people: int = 0

    def examine(self, sessions: Sequence[Recorded]) -> dict[str, Any]:
        """Replay the longest session of each run, and return `has_chance` and `logistic`."""
        free, longest = self.model.free, longest_of_each_run(sessions)
        values = {name: from_unit(bounds, 0.4) for name, bounds in free.items()} | {LAPSE: 0.0}
        trials = [values]
        if TEMPERATURE in free:
            trials = [
                values | {TEMPERATURE: from_unit(free[TEMPERATURE], u)} for u in (1, 0.6, 0.3)
            ]
        found = predict(self.on_runs, longest, trials, draws := Watched(Draws(8)))
        has_chance = len(self.on_runs[0].trained) > 1 or any((p != p[:, :1]).any() for p in found)
        has_chance |= any(draws.stochastic(self.on_runs[s.run], s) for s in longest)
        if TEMPERATURE not in free or not free[TEMPERATURE].low > 0:
            return {"has_chance": has_chance, "logistic": False}
        ratios = [each[TEMPERATURE] / trials[0][TEMPERATURE] for each in trials]
        logistic = TEMPERATURE in self.model.choice_rule() or all(
            np.allclose(p, [softmax(log_odds(p[0]), ratio) for ratio in ratios], atol=1e-4)
            for p in found
        )
        return {"has_chance": has_chance, "logistic": logistic}

    @property
    def profiled(self) -> list[str]:
        """The free settings that are optimised for each candidate, outside the search.

        With a penalty there are none, because they would also change the simulated choices.
        """
        names = [LAPSE, TEMPERATURE] if self.logistic else [LAPSE]
        return [] if self.penalty.experiments else [n for n in names if n in self.model.free]

    @property
    def searched(self) -> list[str]:
        return [name for name in self.model.free if name not in self.profiled]

    def fit(
        self,
        split: Split,
        near: Sequence[Values],
        file: Path,
        workers: Workers | None = None,
    ) -> None:
        """Search, score and store one split, unless it is stored."""
        with lock(file.parent, file.stem):
            if read_result(file) is not None:  # by another command, while we waited
                return
            method, journal, fitted = self.method, file.with_suffix(".journal"), split.fitted
            if method.search_people:
                fitted = self._some(fitted, method.search_people)
            values, gain = self.search(fitted, split.name, journal, near, workers)
            if self.rule_people:
                fresh = derived_seed(method.seed, "rule")
                wider = replace(self, method=replace(method, search_draws=method.draws, seed=fresh))
                values |= wider.best_rule(self._some(split.fitted, self.rule_people), values)
            scored = split.scored
            starts = range(0, len(scored), SESSIONS_AT_ONCE)
            parts = (replace(split, scored=scored[i : i + SESSIONS_AT_ONCE]) for i in starts)
            tasks = [partial(self._reported, part, values) for part in parts]
            stored = {
                "held_out": not split.final,
                "values": values,
                "open": self._open(fitted, values, workers) if split.final else [],
                "late_gain": gain * len(by_person(split.fitted)),
                "scores": _joined(tasks, workers),
            }
            write_text(file, json.dumps(stored))
            journal.unlink(missing_ok=True)

    def best_rule(self, sessions: Sequence[Recorded], values: Values) -> dict[str, float]:
        """Return the `profiled` settings that suit the other values best; none if those fail."""
        score, *rule = self.score(sessions, self.point(values)[None])[0][:3]
        best = dict(zip((TEMPERATURE, LAPSE), rule, strict=True))
        return self._bounded({name: best[name] for name in self.profiled if score > INVALID})

    def _bounded(self, values: Values) -> dict[str, float]:
        free = self.model.free
        return {n: min(max(values[n], b.low), b.high) for n, b in free.items() if n in values}

    def _some(self, sessions: Sequence[Recorded], people: int) -> list[Recorded]:
        rng = np.random.default_rng(derived_seed(self.method.seed, "search people"))
        return some_people(sessions, people, rng)

    def _reported(self, split: Split, values: Values) -> list[dict[str, Any]]:
        """Score each session on new Monte Carlo samples: the search has overfitted its set."""
        method, seen = self.method, {(s.run, s.name): s.answered for s in split.fitted}
        count = method.draws if self.has_chance else 1
        draws = Draws(count, derived_seed(method.seed, "scoring"), stratified=True)
        known = [np.isin(s.answered, seen.get((s.run, s.name), ())) for s in split.scored]
        given = [own & (not split.final) for own in known]
        budget = method.most_draws(count) if self.has_chance else 1
        found = [*settled(self.on_runs, split.scored, values, draws, budget, given)]
        if not (self.has_chance or all(each.exact for each in found)):
            # It takes random numbers only in other sessions, or with other values, than were tried.
            return replace(self, has_chance=True)._reported(split, values)
        scores = []
        for session, fitted, own, likelihood in zip(split.scored, known, given, found, strict=True):
            value, error = likelihood.total(own)
            scores.append(
                session.label
                | {
                    "held_out": not (split.final and fitted.any()),
                    "choices": int((~own).sum()),
                    "log_likelihood": value,
                    "error": error,
                    "effective": None if likelihood.exact else likelihood.effective(own),
                    "diverged": likelihood.diverged,
                }
            )
        return scores

    def _open(
        self, sessions: Sequence[Recorded], values: Values, workers: Workers | None
    ) -> list[str]:
        """Return the unidentified settings: distant values fit as well, with the rule refitted."""
        if self.penalty.experiments:  # findings may decide what the choices do not
            return []
        point, free = self.point(values), self.model.free
        axes = np.eye(len(point), dtype=bool)
        moved = [np.where(axis, place, point) for axis in axes for place in _PLACES]
        best, *scores = (own[0] for own in self._scores(sessions, workers, [point, *moved]))
        for name in self.profiled:
            for value in from_unit(free[name], _PLACES):
                scores.append(self._score_at(sessions, point, name, value))
        people = len(by_person(sessions)) / len({session.run for session in sessions})
        alike = (best - np.reshape(scores, (-1, len(_PLACES)))) * people < _ALIKE
        names = [*self.searched, *self.profiled]
        found = {
            name
            for name, own in zip(names, alike, strict=True)
            if np.ptp([to_unit(free[name], values[name]), *_PLACES[own]]) > OPEN
        }
        # Settings that are determined one at a time may still trade off against each other.
        if len(rest := [i for i, name in enumerate(self.searched) if name not in found]) > 1:
            line = self._flattest_line(sessions, workers, point, rest)
            along = np.array([own[0] for own in self._scores(sessions, workers, [*line])])
            spans = np.ptp([point, *line[(best - along) * people < _ALIKE]], axis=0)
            found |= {self.searched[i] for i in np.flatnonzero(spans > OPEN)}
        return [name for name in names if name in found]

    def _flattest_line(
        self, sessions: Sequence[Recorded], workers: Workers | None, point: Array, axes: list[int]
    ) -> Array:
        """Return points from bound to bound along the direction of least curvature."""
        curvature = np.array(self._slopes(sessions, workers, point, 0)[1])
        way = np.zeros_like(point)
        way[axes] = np.linalg.eigh(curvature[np.ix_(axes, axes)]).eigenvectors[:, 0]
        moving = np.abs(way) > 0.1 * np.abs(way).max()  # the others may rest at a bound
        ends = np.sort(np.array([-point, 1 - point])[:, moving] / way[moving], axis=0)
        steps = np.linspace(ends[0].max(), ends[1].min(), len(_PLACES))
        return np.clip(point + np.outer(steps, way), 0, 1)

    def _score_at(
        self, sessions: Sequence[Recorded], point: Array, name: str, value: float
    ) -> float:
        """Return a candidate's score with one of the choice rule's settings held at a value."""
        low = min(value, self.model.free[name].high * (1 - 1e-9))
        free = {**self.model.free, name: Range(low, low * (1 + 1e-9) + 1e-12)}
        return replace(self, model=replace(self.model, free=free)).score(sessions, point[None])[0][
            0
        ]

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
            step = float(np.clip(np.ptp(known, axis=0).max(), SMALLEST_STEP, step))

        def tell(when: str, best: float) -> None:
            if workers:
                workers.say(f"Fitting {self.model.name} ({name}), {when}: {best:.2f} nats a person")

        negligible = _NEGLIGIBLE_WITH_CHANCE if self.has_chance else _NEGLIGIBLE
        negligible = max(negligible, _NEGLIGIBLE_IN_ALL / len(by_person(sessions)))
        scored = Journal(journal, partial(self._scores, sessions, workers))

        def judged(point: Array) -> tuple[float, Array]:
            score, _, _, *estimates = scored([point])[0]
            return score, np.array(estimates)

        # What follows is a local search, so look around first.
        few = size < _TOO_MANY_TO_SURVEY
        if size and len(near) < 2 and (few or judged(first[0])[0] <= INVALID):
            first += [*qmc.LatinHypercube(size, rng=rng).random(surveyed(size))]
            step = method.step
        point, gain = first[np.argmax([outcome[0] for outcome in scored(first)])], 0.0
        if size and method.newton_steps and judged(point)[0] > INVALID:
            slopes = scored.beside(
                lambda asked: [self._slopes(sessions, workers, *asked[0])],
                lambda asked: f"{asked[1]} {asked[0].tolist()}",
            )
            point, gain = climb(
                judged,
                lambda *asked: Slopes(*(np.array(part) for part in slopes([asked])[0])),
                self.penalty.cost,
                point,
                step,
                method.newton_steps,
                negligible,
                tell,
            )
            step = SMALLEST_STEP
        if method.generations != 0:
            population = method.population and method.population * size
            generations = method.generations or 20 + 15 * size
            point, _, gain = maximise(
                scored, [point], rng, step, population, generations, negligible, tell
            )
        score, *rule = scored([point])[0][:3]
        if score <= INVALID:
            raise AgentError(
                f"{self.model.name} diverges or is refused with every candidate. "
                "Narrow the bounds of its free settings."
            )
        values = dict(zip((TEMPERATURE, LAPSE), rule, strict=True)) | self._values(point)
        return self._bounded(values), gain

    def _start(self) -> Array:
        if self.method.start == "neutral":
            return np.full(len(self.searched), 0.5)
        return self.point(self._starting_values())

    def _starting_values(self) -> dict[str, Any]:
        return {**_STARTS, **vars(self.on_runs[0].job.player.config), **self.model.shared()}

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

    def _scores(
        self, sessions: Sequence[Recorded], workers: Workers | None, points: Sequence[Array]
    ) -> list[Outcome]:
        steps = max(self._replayed(sessions), self._simulated(self.penalty))
        return _share(partial(self.score, sessions), steps, workers, points)

    def _replayed(self, sessions: Sequence[Recorded]) -> int:
        return self._draws * sum(len(session.trials) for session in sessions)

    def _simulated(self, penalty: Penalty) -> int:
        """Return the steps that a candidate counts for: those of the penalty's largest design."""
        steps = [_STEPS_AT_ONCE // _SIMULATED_AT_ONCE if penalty.experiments else 1]
        for each in penalty.experiments:
            design = self.model.at([{}]).for_design(each.env, each.options).job.design
            steps.append(sum(design.lengths) * each.participants)
        return max(steps)

    def score(self, sessions: Sequence[Recorded], points: Array) -> list[Outcome]:
        """Return each candidate's objective, its best temperature and lapse, and its estimates.

        The objective is the log-likelihood of a run's average person, summed over the runs,
        minus the penalty for those estimates.
        """
        fits = [best for best, _ in self._replay(sessions, points)]
        estimates = self._measure(self.penalty, derived_seed(self.method.seed, "penalty"), points)
        return [
            [INVALID, 1.0, 0.0, *[np.nan] * len(self.penalty.terms)]
            if best is None or own is None
            else [max(best[0] - self.penalty.cost(own), INVALID), *best[1:], *own.tolist()]
            for best, own in zip(fits, estimates, strict=True)
        ]

    def _replay(
        self, sessions: Sequence[Recorded], points: Array
    ) -> Iterator[tuple[tuple[float, float, float] | None, list[Array]]]:
        """Yield each candidate's result of `RuleFit.best`, if it has one, and its log-odds."""
        draws = Draws(self._draws, self.method.seed, stratified=True)
        rule, held = self._rule(sessions)
        candidates = [self._values(point) | held for point in points]
        valid = [
            i
            for i, values in enumerate(candidates)
            if all(model.accepts(values) for model in self.on_runs)
        ]
        predicted = predict(self.on_runs, sessions, [candidates[i] for i in valid], draws)
        for i in range(len(points)):
            rows = (p[valid.index(i)] for p in predicted if i in valid)
            values = [log_odds(row) * held.get(TEMPERATURE, 1.0) for row in rows]
            usable = values and not any(np.isnan(each).any() for each in values)
            yield rule.best(values) if usable else None, values

    def _measure(self, penalty: Penalty, seed: int, points: Array) -> list[Array | None]:
        try:
            return [*penalty.measure(self.model, [*map(self._values, points)], seed)]
        except (AgentError, UsageError):  # one of them diverges, or is refused, on some paradigm
            if len(points) == 1:
                return [None]
            return [self._measure(penalty, seed, point[None])[0] for point in points]

    def _slopes(
        self, sessions: Sequence[Recorded], workers: Workers | None, point: Array, step: int
    ) -> list[Any]:
        """Return the fields of `Slopes` as lists, from a nudge to each setting in turn."""
        way = (-1) ** step  # so that the bias of a one-sided difference does not add up
        counts = [ceil(session.answered.size / _STRETCH) for session in sessions]
        replay = partial(
            _share, partial(self._stretches, sessions), self._replayed(sessions), workers
        )
        terms = differences(replay, point, way * _NUDGE, sum(counts))
        weighted = terms * weights_of(sessions).repeat(counts)

        few = self.penalty.sized(lambda n: max(n // _FOR_SLOPES, min(n, _FOR_SLOPES)))
        measure = partial(self._measure, few, derived_seed(self.method.seed, f"slopes {step}"))
        simulate = partial(_share, measure, self._simulated(few), workers)
        jacobian = differences(simulate, point, way * _SIMULATED_NUDGE, len(few.terms))
        # The outer product of the terms' gradients (Berndt, Hall, Hall & Hausman 1974).
        return [part.tolist() for part in (weighted.sum(axis=1), weighted @ terms.T, jacobian)]

    def _stretches(self, sessions: Sequence[Recorded], points: Array) -> list[Array | None]:
        """Return each candidate's log-likelihood of every stretch of responses."""
        return [
            best and np.concatenate([*map(partial(_by_stretch, *best[1:]), sessions, values)])
            for best, values in self._replay(sessions, points)
        ]

    def _rule(self, sessions: Sequence[Recorded]) -> tuple[RuleFit, dict[str, float]]:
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
        choices = [session.choices for session in sessions]
        return RuleFit(choices, bounds[TEMPERATURE], bounds[LAPSE], weights_of(sessions)), held


def surveyed(searched: int) -> int:
    """Return how many scattered candidates are tried before a search of so many settings."""
    return min(4 + 4 * searched, 24)


def longest_of_each_run(sessions: Sequence[Recorded]) -> list[Recorded]:
    ordered = sorted(sessions, key=lambda session: session.answered.size)
    return [*{session.run: session for session in ordered}.values()]


def weights_of(sessions: Sequence[Recorded]) -> Array:
    """Return each session's weight, by which every run counts as its average person."""
    people = Counter(run for run, _ in by_person(sessions))
    return np.array([1 / people[session.run] for session in sessions])


def _by_stretch(temperature: float, lapse: float, session: Recorded, values: Array) -> Array:
    p = with_lapse(softmax(values, temperature), lapse)
    logs = Likelihood(log_probability(p, session.choices)).by_choice()
    return np.add.reduceat(logs, np.arange(0, len(logs), _STRETCH))


def _share(
    work: Callable[[Array], list[Any]], steps: int, workers: Workers | None, points: Sequence[Array]
) -> list[Any]:
    """Apply `work` to candidates, in batches that do not depend on the number of workers."""
    batches = np.array_split(np.array(points), ceil(len(points) / max(1, _STEPS_AT_ONCE // steps)))
    return _joined([partial(work, batch) for batch in batches], workers)


def _joined(tasks: Sequence[Callable[[], list[Any]]], workers: Workers | None) -> list[Any]:
    return [*chain(*(workers.run(tasks) if workers else (task() for task in tasks)))]
