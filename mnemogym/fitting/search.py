"""Maximum likelihood by differential evolution. A generation is replayed as one cohort."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import differential_evolution
from scipy.special import expit
from scipy.stats import qmc

from mnemogym.errors import AgentError, UsageError
from mnemogym.files import write_text
from mnemogym.fitting.choice_rule import ChoiceRule, log_odds
from mnemogym.fitting.contender import LAPSE, TEMPERATURE, from_unit, to_unit
from mnemogym.fitting.recorded import Recorded
from mnemogym.fitting.replay import Replayer
from mnemogym.interface import Array

SAVE_SECONDS = 10.0
_AGREED = 0.05  # the spread of a generation's log-likelihoods at which a search ends
_INVALID = -1e15  # the log-likelihood of settings that are refused, or that diverge


@dataclass(frozen=True)
class Effort:
    """How hard a search tries.

    Attributes:
        population: Candidates in a generation, for each setting that needs a replay.
        generations: The most that follow the first.
        search_draws: Draws of a model's own chance for each candidate.
    """

    population: int = 5
    generations: int = 20
    search_draws: int = 4


@dataclass(frozen=True)
class Nature:
    """What a trial replay shows about a model.

    Attributes:
        has_chance: Whether draws differ. If not, one is enough.
        logistic: Whether its temperature is free, and does nothing but divide its log-odds.
    """

    has_chance: bool
    logistic: bool


@dataclass(frozen=True)
class Best:
    """The end of a search.

    Attributes:
        late_gain: What the last quarter of the generations added to the log-likelihood.
    """

    values: dict[str, float]
    late_gain: float


def examine(replayer: Replayer, session: Recorded) -> Nature:
    free = replayer.contender.free
    values = {name: from_unit(bounds, 0.4) for name, bounds in free.items() if name != LAPSE}
    trials = [values]
    if TEMPERATURE in free:
        trials = [values | {TEMPERATURE: from_unit(free[TEMPERATURE], u)} for u in (1, 0.6, 0.3)]
    (p,) = replayer.predict([session], [replayer.config(each) for each in trials], 3)
    has_chance = len(replayer.weights) > 1 or bool((p != p[:, :1]).any())
    if TEMPERATURE not in free or not free[TEMPERATURE].low > 0:
        return Nature(has_chance, False)
    temperatures = np.array([each[TEMPERATURE] for each in trials])[:, None, None]
    expected = expit(log_odds(p[0]) * temperatures[0] / temperatures)
    return Nature(has_chance, bool(np.allclose(p, expected, atol=1e-4)))


class Search:
    """The search for one model's best settings on some sessions.

    Args:
        journal: A file for the candidates that are done. The same seed proposes them again, so a
            stopped search goes on where it was.
    """

    def __init__(
        self,
        replayer: Replayer,
        sessions: Sequence[Recorded],
        nature: Nature,
        effort: Effort,
        journal: Path,
    ):
        self.replayer, self.sessions = replayer, sessions
        self.effort, self.journal = effort, journal
        self.draws = effort.search_draws if nature.has_chance else 1
        free, lapse = replayer.contender.free, replayer.contender.lapse
        quick = [name for name in (LAPSE, *[TEMPERATURE] * nature.logistic) if name in free]
        self.replayed = {name: bounds for name, bounds in free.items() if name not in quick}
        # The highest temperature keeps the probabilities away from 0 and 1, where values are lost.
        self.held = {TEMPERATURE: free[TEMPERATURE].high} if nature.logistic else {}
        ends = {TEMPERATURE: (1.0, 1.0), LAPSE: (lapse, lapse)}
        ends |= {name: (free[name].low, free[name].high) for name in quick}
        self.quick = quick
        self.rule = ChoiceRule([s.responses[s.answered] for s in sessions], **ends)
        self.done: dict[str, list[float]] = {}  # log-likelihood, temperature and lapse
        with suppress(FileNotFoundError, ValueError):
            self.done = json.loads(journal.read_bytes())
        self.progress: list[float] = []  # each generation's best
        self.saved_at = time.monotonic()

    def run(self, rng: np.random.Generator) -> Best:
        point, late_gain = np.empty(0), 0.0
        if self.replayed:
            found = differential_evolution(
                self._losses,
                [(0, 1)] * len(self.replayed),
                maxiter=self.effort.generations,
                tol=0,
                atol=_AGREED,
                recombination=0.9,
                rng=rng,
                polish=False,
                init=self._first_generation(rng),
                updating="deferred",
                vectorized=True,
            )
            point, best = found.x, np.maximum.accumulate(self.progress)
            late_gain = 0.0 if found.success else best[-1] - best[(len(best) - 1) * 3 // 4]
        if -self._losses(point[:, None])[0] <= _INVALID:
            raise AgentError(
                f"{self.replayer.contender.name} diverges or is refused with every candidate. "
                "Narrow the bounds of its free settings."
            )
        _, temperature, lapse = self.done[_key(point)]
        quick = {TEMPERATURE: temperature, LAPSE: lapse}
        values = self._values(point) | {name: quick[name] for name in self.quick}
        free = self.replayer.contender.free
        inside = {name: min(max(values[name], b.low), b.high) for name, b in free.items()}
        return Best(inside, float(late_gain))

    def _first_generation(self, rng: np.random.Generator) -> Array:
        """Spread candidates over the bounds. The first is the preset, so a fit is never worse."""
        size = max(5, self.effort.population * len(self.replayed))  # SciPy needs five
        points = qmc.LatinHypercube(len(self.replayed), rng=rng).random(size)
        for axis, (name, bounds) in enumerate(self.replayed.items()):
            if (value := getattr(self.replayer.plan.config, name)) is not None:
                points[0, axis] = to_unit(bounds, value)
        return points

    def _values(self, point: Array) -> dict[str, float]:
        pairs = zip(self.replayed.items(), point, strict=True)
        return {name: from_unit(bounds, place) for (name, bounds), place in pairs}

    def _losses(self, points: Array) -> Array:
        configs = {}
        for point in points.T:
            if _key(point) not in self.done:
                try:
                    configs[_key(point)] = self.replayer.config(self._values(point) | self.held)
                except UsageError:  # settings that are valid alone need not be together
                    self.done[_key(point)] = [_INVALID, 1.0, 0.0]
        predicted = self.replayer.predict(self.sessions, list(configs.values()), self.draws)
        for i, name in enumerate(configs):
            values = [log_odds(p[i]) * self.held.get(TEMPERATURE, 1.0) for p in predicted]
            diverged = any(np.isnan(each).any() for each in values)
            self.done[name] = [_INVALID, 1.0, 0.0] if diverged else list(self.rule.best(values))
        if time.monotonic() - self.saved_at >= SAVE_SECONDS:
            write_text(self.journal, json.dumps(self.done))
            self.saved_at = time.monotonic()
        found = np.array([self.done[_key(point)][0] for point in points.T])
        self.progress.append(found.max())
        return -found


def _key(point: Array) -> str:
    return repr(point.tolist())
