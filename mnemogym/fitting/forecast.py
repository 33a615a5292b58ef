"""The forecast: a model takes a person's schedule with its own choices, and never sees theirs.

Its probabilities, averaged over simulated participants, are scored on the person's answers.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product
from math import sqrt
from pathlib import Path
from typing import Any

import numpy as np

from mnemogym.core.choice import log_odds, softmax, with_lapse
from mnemogym.core.player import LAPSE, TEMPERATURE
from mnemogym.core.seeds import derived_seed
from mnemogym.envs.paradigm import Paradigm, Schedule
from mnemogym.envs.sessions import DELAYED, lay_out, paths
from mnemogym.errors import AgentError
from mnemogym.fitting.estimator import Estimator, longest_of_each_run, weights_of
from mnemogym.fitting.likelihood import SMALLEST, as_shares
from mnemogym.fitting.method import Split
from mnemogym.fitting.models import ModelSpec, from_unit
from mnemogym.fitting.replay import Draws, Recorded, Values
from mnemogym.fitting.simulation import Simulated, cannot_simulate, own_choices
from mnemogym.interface import Array
from mnemogym.runs.run import Run
from mnemogym.runs.source import Source
from mnemogym.runs.workers import Workers

_RARE = 0.05  # of a session's responses may each rest on fewer than two simulated participants
_ROUNDS = 5  # at most, of simulating under a choice rule and refitting it
_SETTLED = 0.1  # nats a person: a refit that promises less ends those rounds


def cannot_forecast(run: Run, sessions: Sequence[Recorded]) -> str:
    """Return why a run's sessions have no forecast, or "" if they have one."""
    for session in {each.condition: each for each in sessions}.values():
        paradigm = run.paradigm(session.condition)
        if _questions_follow_answers(paradigm, session.drawn or session.schedule):
            return f"On {run.env} the questions depend on the earlier answers."
    return cannot_simulate(run, sessions)


def _questions_follow_answers(paradigm: Paradigm, schedule: Schedule) -> bool:
    """Whether good and bad players meet other questions, or other payoffs, on one schedule."""

    def questions(actions: Array) -> list[Array]:
        script = lay_out(paradigm, schedule, actions)
        shown = (values for key, values in script.seen.items() if key not in DELAYED)
        return [*shown, script.rewards, script.info["correct_action"]]

    first, *others = (questions(actions) for _, actions in paths(paradigm, [schedule]))
    return not all(all(map(np.array_equal, first, other)) for other in others)


def common_parts(run: Run, sessions: Sequence[Recorded]) -> list[Recorded]:
    """Return the sessions as a forecast takes them.

    Steps whose very presence tells of the person's answers are left out, and the codes of the
    stimuli are shuffled for each person.
    """
    paradigm, parts = run.paradigm(), []
    for session in sessions:
        part = session.only(paradigm.common_steps(session.schedule))
        rng = np.random.default_rng(derived_seed(0, session.name))
        parts.append(replace(part, schedule=paradigm.relabelled(part.schedule, rng)))
    return [part for part in parts if part.answered.size]


@dataclass(frozen=True)
class Forecast:
    """One session's forecast, in nats.

    Attributes:
        error: The Monte Carlo error of `value`.
        lower_bound: Whether many responses were likely under only one simulated participant.
    """

    value: float
    error: float
    lower_bound: bool

    @classmethod
    def of(cls, p: Array, responses: Array) -> "Forecast":
        """Score probabilities, shaped (simulated participants, responses, options).

        The log of a mean of few samples is too low, which would favour deterministic models. The
        first two orders of that bias are estimated from the samples' moments, and removed.
        """
        count, shares, p = len(p), as_shares(responses, p.shape[-1]), np.maximum(p, SMALLEST)
        logs, ratios = np.log(p.mean(axis=0)), p / p.mean(axis=0) - 1
        if count == 1:
            return cls(float((shares * logs).sum()), 0.0, False)
        variance = ratios.var(axis=0, ddof=1) / count  # of the mean, relative to its square
        skew = (ratios * ratios * ratios).mean(axis=0) / count**2
        logs += variance / 2 - 3 / 4 * variance**2 + 2 / 3 * skew
        error = (shares * ratios).sum(axis=(1, 2)).std(ddof=1) / np.sqrt(count)
        effective = count / (1 + (count - 1) * (shares * variance).sum(axis=1))
        rare = np.mean(effective < min(2, count / 2)) > _RARE
        return cls(float((shares * logs).sum()), float(error), bool(rare))


def forecasts(
    model: ModelSpec, sessions: Sequence[Recorded], individuals: Array, seed: int
) -> list[Forecast]:
    """Return the forecast of each session of one run.

    Args:
        model: On the run's design, with values for all of its settings.
        individuals: Which of the model's individuals each simulated participant is, shaped
            (sessions, simulated participants).
    """
    members = [Simulated(i, draw, int(own)) for (i, draw), own in np.ndenumerate(individuals)]
    draws, found = Draws(individuals.shape[1], seed), {}
    waiting: dict[int, list[Array]] = {}
    # The correction of bias needs independent samples. A user's cohort could give a session's
    # samples opposite answers, and gain from it, so each of them is played in another cohort.
    apart = draws.count if Source(model.job).brought else 1
    played = (_simulated(model, sessions, members[start::apart], draws) for start in range(apart))
    for (i, _, _), p in chain.from_iterable(played):
        waiting.setdefault(i, []).append(p)
        if len(waiting[i]) == draws.count:
            found[i] = Forecast.of(np.array(waiting.pop(i)), sessions[i].choices)
    return [found[i] for i in range(len(sessions))]


def _simulated(
    model: ModelSpec,
    sessions: Sequence[Recorded],
    members: Sequence[Simulated],
    draws: Draws,
    before_rule: bool = False,
) -> Iterator[tuple[Simulated, Array]]:
    """Yield each simulated participant's probabilities on the steps that the person answered."""
    with np.errstate(all="ignore"):
        for cohort, played in own_choices(model, sessions, members, draws):
            p = played.main.answers() if before_rule else played.main.probabilities()
            for column, member in enumerate(cohort):
                yield member, p[sessions[member.session].answered, column]


def _total(
    sessions: Sequence[Recorded], odds: Sequence[Array], temperature: float, lapse: float
) -> float:
    """Return the average person's forecast, from simulated log-odds and a choice rule."""
    found = [
        Forecast.of(with_lapse(softmax(own, temperature), lapse), session.choices).value
        for own, session in zip(odds, sessions, strict=True)
    ]
    return float(weights_of(sessions) @ found)


@dataclass(frozen=True)
class Forecaster(Estimator):
    """Finds the settings of one model that forecast some sessions best.

    Temperature and lapse are refitted to stored probabilities, which costs no simulation. They also
    steer the simulated choices, so simulating and refitting take turns.

    Attributes:
        has_chance: Whether simulated participants differ, if only through their own choices.
        steered: Whether the model's own choices change its later probabilities.
        rule: The temperature and lapse under which the candidates of a steered model choose.
    """

    steered: bool = True
    rule: Values = field(default_factory=dict)

    def examine(self, sessions: Sequence[Recorded]) -> dict[str, Any]:
        found = super().examine(sessions)
        start = self._values(self._start())
        # A setting that starts at 0, such as stickiness, may steer only at other values.
        inner = start | {name: from_unit(self.model.free[name], 0.4) for name in self.searched}
        rules = [values | {LAPSE: lapse} for lapse in (1.0, 0.0) for values in (start, inner)]
        answers = self._answers(longest_of_each_run(sessions), rules, Draws(2))
        has_chance = found["has_chance"] or not all(np.array_equal(*p[0]) for p in answers)
        steered = not all(np.allclose(p[:2], p[2:], atol=1e-5) for p in answers)
        return found | {"has_chance": has_chance, "steered": steered}

    def search(
        self,
        sessions: Sequence[Recorded],
        name: str,
        journal: Path,
        near: Sequence[Values] = (),
        workers: Workers | None = None,
    ) -> tuple[dict[str, float], float]:
        if not self.steered:
            return super().search(sessions, name, journal, near, workers)
        start = self._starting_values()
        rule = self._bounded({name: start[name] or 0.0 for name in self.profiled})
        rule |= self.best_rule(sessions, self._values(self._start()) | rule)
        settled = replace(self, rule=rule)
        values, gain = Estimator.search(settled, sessions, name, journal, near, workers)
        return values | self.best_rule(sessions, values), gain

    def best_rule(self, sessions: Sequence[Recorded], values: Values) -> dict[str, float]:
        if not self.steered:
            return super().best_rule(sessions, values)
        rule = {name: values[name] for name in self.profiled}
        # A refit overshoots, as a softer rule also makes the simulated participants learn less. So
        # each round goes halfway, and only a rule that was simulated can win.
        tried = []
        for _ in range(_ROUNDS):
            ((refit, odds),) = replace(self, rule=rule)._replay(sessions, self.point(values)[None])
            if refit is None:
                break
            promised, temperature, lapse = refit
            used = {TEMPERATURE: temperature, LAPSE: lapse} | rule
            tried.append((_total(sessions, odds, used[TEMPERATURE], used[LAPSE]), rule))
            if promised - tried[-1][0] < _SETTLED:
                break
            halfway = sqrt(temperature * used[TEMPERATURE]), (lapse + used[LAPSE]) / 2
            moved = dict(zip((TEMPERATURE, LAPSE), halfway, strict=True))
            rule = self._bounded({name: moved[name] for name in rule})
        return max(tried, key=lambda each: each[0])[1] if tried else {}

    def _reported(self, split: Split, values: Values) -> list[dict[str, Any]]:
        count, scores = self.method.draws if self.has_chance else 2, []
        seed = derived_seed(self.method.seed, "scoring")
        for run, model in enumerate(self.on_runs):
            own = [session for session in split.scored if session.run == run]
            found = forecasts(model.at([values]), own, np.zeros((len(own), count), int), seed)
            if not self.has_chance and any(each.error for each in found):
                return replace(self, has_chance=True)._reported(split, values)
            scores += [session.label | vars(each) for session, each in zip(own, found, strict=True)]
        return scores

    def _replay(
        self, sessions: Sequence[Recorded], points: Array
    ) -> Iterator[tuple[tuple[float, float, float] | None, list[Array]]]:
        """Yield each candidate's forecast with its best temperature and lapse, and its log-odds."""
        by_session, held = self._rule(sessions)
        rule = by_session.response_by_response()
        if LAPSE not in self.profiled:  # the simulated answers are taken before any lapse
            rule.bounds[1] = self.model.shared().get(LAPSE, 0.0)
        # A low temperature rounds probabilities to 0 and 1, so it is used only where it steers.
        simulated = self if self.steered else replace(self, rule=held)
        for values in simulated._log_odds(sessions, [self._values(point) for point in points]):
            if not values:
                yield None, values
                continue
            # The rule is fitted without the correction of bias, whose noise it could exploit.
            _, temperature, lapse = rule.best(values)
            yield (_total(sessions, values, temperature, lapse), temperature, lapse), values

    def _log_odds(
        self, sessions: Sequence[Recorded], candidates: Sequence[Values]
    ) -> list[list[Array]]:
        """Return each candidate's log-odds in each session; none if it is refused or fails."""
        asked = [{**values, **self.rule} for values in candidates]
        if all(model.accepts(values) for values, model in product(asked, self.on_runs)):
            try:
                found = self._answers(sessions, asked, Draws(self._draws, self.method.seed))
                return [
                    [log_odds(p[i]) * self._scale(values) for p in found]
                    for i, values in enumerate(asked)
                ]
            except AgentError:  # one that diverges stops its whole cohort
                pass
        if len(candidates) == 1:
            return [[]]
        return [self._log_odds(sessions, [values])[0] for values in candidates]

    def _scale(self, values: Mapping[str, float]) -> float:
        """Return what turns the log-odds of an answer into those that `RuleFit` divides."""
        applied = TEMPERATURE in self.model.choice_rule()
        if TEMPERATURE in self.profiled:
            return 1.0 if applied else values[TEMPERATURE]
        return 1 / self.model.shared().get(TEMPERATURE, 1.0) if applied else 1.0

    def _answers(
        self, sessions: Sequence[Recorded], candidates: Sequence[Values], draws: Draws
    ) -> list[Array]:
        """Return each session's answers as (candidates, draws, responses, options)."""
        found: dict[tuple[int, int, int], Array] = {}
        each = [*product(range(draws.count), range(len(candidates)))]
        for run, model in enumerate(self.on_runs):
            own = [i for i, session in enumerate(sessions) if session.run == run]
            members = [Simulated(i, *rest) for i in own for rest in each]
            found.update(_simulated(model.at(candidates), sessions, members, draws, True))
        return [
            np.array([[found[i, d, c] for d in range(draws.count)] for c in range(len(candidates))])
            for i in range(len(sessions))
        ]
