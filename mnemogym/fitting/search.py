"""Maximising a costly score on the unit cube, in a way that can be stopped and resumed."""

import json
import time
from collections.abc import Callable, Sequence
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from mnemogym.files import write_text
from mnemogym.interface import Array
from mnemogym.records import read_result

SAVE_SECONDS = 5.0
_TELL_SECONDS = 10.0
SMALLEST_STEP = 0.03  # of a search that starts from the results of others, or starts again
_TRIES = 4  # moves that one set of slopes may propose

Outcome = list[float]  # a candidate's score, then whatever else was found with it
Score = Callable[[Sequence[Array]], Sequence[Outcome]]


class Journal:
    """Scores candidates, and caches the results in a file.

    The same seed proposes the same candidates again, so an interrupted search resumes where it was.
    """

    def __init__(
        self,
        file: Path,
        score: Callable[[Sequence[Any]], Sequence[Any]],
        key: Callable[[Any], str] = lambda point: repr(point.tolist()),
    ):
        self.file, self.score, self.key = file, score, key
        self.done: dict[str, Any] = read_result(file) or {}
        self.saved_at = -np.inf

    def beside(
        self, score: Callable[[Sequence[Any]], Sequence[Any]], key: Callable[[Any], str]
    ) -> Self:
        """Return a journal of another kind of work, which shares the file."""
        other = copy(self)
        other.score, other.key = score, key
        return other

    def __call__(self, points: Sequence[Any]) -> list[Any]:
        keys = [*map(self.key, points)]
        if new := {key: p for key, p in zip(keys, points, strict=True) if key not in self.done}:
            self.done |= zip(new, self.score([*new.values()]), strict=True)
            if time.monotonic() - self.saved_at >= SAVE_SECONDS:
                write_text(self.file, json.dumps(self.done))
                self.saved_at = time.monotonic()
        return [self.done[key] for key in keys]


def maximise(
    score: Score,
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
            if best[1][0] - records[0][0] >= negligible or (step := step / 4) < SMALLEST_STEP:
                return *best, 0.0
            strategy = cma.CMAEvolutionStrategy(best[0], step, options)
            began, records[-1][1] = generation + 1, -np.inf
    return *best, float(records[-1][0] - records[generations * 3 // 4][0])


class Slopes(NamedTuple):
    """How the two parts of a score change around a point.

    Attributes:
        gradient: Of the log-likelihood.
        curvature: Minus its Hessian, approximately.
        jacobian: Of the estimates that the penalty rests on, as (settings, estimates).
    """

    gradient: Array
    curvature: Array
    jacobian: Array


def differences(
    function: Callable[[Sequence[Array]], Sequence[Array | None]],
    point: Array,
    nudge: float,
    size: int,
) -> Array:
    """Return the slopes of a function's `size` outputs, as (settings, outputs).

    Each setting is nudged in turn, and the other way if it would leave the cube. Where the function
    gives None or NaN, the slope is 0.
    """
    nudges = np.where(np.abs(point + nudge - 0.5) <= 0.5, nudge, -nudge)
    found = function([point, *(point + np.diag(nudges))])
    here, *near = (np.full(size, np.nan) if each is None else each for each in found)
    return np.nan_to_num((near - here) / nudges[:, None], nan=0.0, posinf=0.0, neginf=0.0)


def climb(
    score: Callable[[Array], tuple[float, Array]],
    slopes: Callable[[Array, int], Slopes],
    cost: Callable[[Array], float],
    point: Array,
    radius: float,
    steps: int,
    negligible: float,
    tell: Callable[[str, float], None],
) -> tuple[Array, float]:
    """Take Gauss–Newton steps within a trust region.

    Returns their end, and the larger gain of the last two, which is 0 if the search settled.

    Args:
        score: Returns a point's score, and the estimates whose `cost` is part of it.
        slopes: Takes a point and the number of the step. They may be noisy, as a move is kept only
            if it raises the score.
    """
    (best, estimates), jacobian = score(point), None
    gains: list[float] = []
    for step in range(steps):
        gradient, curvature, latest = slopes(point, step)
        jacobian = latest if jacobian is None else (jacobian + latest) / 2  # simulations are noisy
        before = best
        for _ in range(_TRIES):
            local = Slopes(gradient, curvature, jacobian)
            move, promised = _best_move(local, estimates, cost, point, radius)
            if promised < negligible:
                break
            found, measured = score(moved := np.clip(point + move, 0, 1))
            if found - best > promised / 2:
                radius = max(radius, 1.5 * float(np.linalg.norm(move)))
            elif found - best < promised / 10:
                radius = float(np.linalg.norm(move)) / 2
            if found > best:
                point, best, estimates = moved, found, measured
                gradient = gradient - curvature @ move
        tell(f"Newton step {step + 1} of at most {steps}", best)
        gains, radius = [*gains[-1:], best - before], max(radius, SMALLEST_STEP)
        if step and max(gains) < negligible:  # one idle step may only have had bad slopes
            return point, 0.0
    return point, max(gains)


def _best_move(
    slopes: Slopes, estimates: Array, cost: Callable[[Array], float], point: Array, radius: float
) -> tuple[Array, float]:
    """Return the move within `radius` that gains most if the slopes hold, and that gain."""

    def loss(share: Array) -> float:
        move = radius * share
        likelihood = slopes.gradient @ move - move @ slopes.curvature @ move / 2
        return cost(estimates + move @ slopes.jacobian) - float(likelihood)

    stay = np.zeros(len(point))
    found = minimize(
        loss,
        stay,
        method="SLSQP",
        bounds=np.column_stack([-point, 1 - point]) / radius,
        constraints={"type": "ineq", "fun": lambda x: 1 - x @ x, "jac": lambda x: -2 * x},
    )
    return radius * found.x, loss(stay) - found.fun
