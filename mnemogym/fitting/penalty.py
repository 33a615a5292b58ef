"""Findings as a penalty: a candidate is simulated, and penalised for each finding it misses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mnemogym.core.design import MAX_PARTICIPANTS
from mnemogym.envs import PARADIGMS, make_paradigm, plain_id
from mnemogym.errors import UsageError, unknown
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.replay import Values
from mnemogym.interface import Array
from mnemogym.settings import check_whole
from mnemogym.studies import STUDIES, find_study
from mnemogym.studies.estimate import Missing, without_intervals
from mnemogym.studies.finding import Finding
from mnemogym.studies.result import departure
from mnemogym.studies.trials import Trials

WEIGHT = 6.0  # nats a person
PARTICIPANTS = 50  # in a condition
_MARGINS = (0.01, 0.05)  # the narrowest and the widest, for a measure of about 1 or less
_USUAL_MARGIN = 0.03
_UNMEASURED = 10.0  # the shortfall of a finding that a candidate's trials do not define


@dataclass(frozen=True)
class Experiment:
    """One design of a paradigm, and the findings that are measured on it."""

    env: str
    options: Mapping[str, Any]
    findings: Sequence[Finding]
    participants: int

    @property
    def terms(self) -> list[Finding]:
        """The findings, and the abilities that they require."""
        abilities = {a.claim: a for finding in self.findings for a in finding.requires}
        return [*(abilities | {own.claim: own for own in self.findings}).values()]


@dataclass(frozen=True)
class Penalty:
    """What a fit takes off a candidate's log-likelihood, in nats a person."""

    experiments: Sequence[Experiment] = ()
    weight: float = WEIGHT

    @classmethod
    def of(
        cls,
        findings: Sequence[str],
        leave_out: Sequence[str] = (),
        weight: float = WEIGHT,
        participants: int | Mapping[str, int] = PARTICIPANTS,
    ) -> Self:
        """Choose findings as `select` does. `participants` may differ by environment, or `*`."""
        if not 0 < weight < np.inf:
            raise UsageError(f"`penalty=` is {weight}. Give a number above 0, or no `findings=`.")
        sizes = dict(participants) if isinstance(participants, Mapping) else {"*": participants}
        for env, size in sizes.items():
            check_whole("penalty_participants", size, 2, MAX_PARTICIPANTS)
            if env != "*":
                PARADIGMS.path(env)
        left_out = {finding.id for _, finding in select(leave_out)}
        groups: dict[tuple[str, str], list[Finding]] = {}
        for env, finding in select(findings):
            if finding.id not in left_out and plain_id(env) not in map(plain_id, leave_out):
                groups.setdefault((env, repr(needed_options(finding, env))), []).append(finding)
        usual = sizes.get("*", PARTICIPANTS)
        experiments = [
            Experiment(env, needed_options(own[0], env), own, sizes.get(plain_id(env), usual))
            for (env, _), own in groups.items()
        ]
        return cls(experiments, weight)

    @cached_property
    def terms(self) -> list[Finding]:
        return [finding for each in self.experiments for finding in each.terms]

    def measure(self, model: ModelSpec, candidates: Sequence[Values], seed: int) -> Array:
        """Return each candidate's estimate of each term, or NaN where its trials define none.

        All candidates meet the same participants, in the same cohorts.
        """
        found: list[list[float]] = [[] for _ in candidates]
        for each in self.experiments:
            together = model.at(candidates).for_design(each.env, each.options)
            played = together.simulate_copies(each.participants, seed, len(candidates))
            for row, trials in zip(found, played, strict=True):
                row += [_estimate(finding, trials) for finding in each.terms]
        return np.array(found)

    def cost(self, estimates: Array) -> float:
        """Return the penalty for one candidate's estimates."""
        missed = np.nan_to_num(shortfalls(estimates, *self._bounds), nan=_UNMEASURED)
        # The pseudo-Huber loss: a finding that is out of reach does not drown the others.
        return float(self.weight * (np.hypot(1, missed) - 1).sum())

    @cached_property
    def _bounds(self) -> Array:
        return np.reshape([*map(bounds, self.terms)], (-1, 3)).T

    def sized(self, size: Callable[[int], int]) -> Self:
        """Return the same penalty with another number of participants in each design."""
        resized = [replace(each, participants=size(each.participants)) for each in self.experiments]
        return replace(self, experiments=resized)

    def sample(self, model: ModelSpec) -> list[float]:
        """Return two participants' estimates. It raises what would make every candidate fail."""
        return np.nan_to_num(self.sized(lambda _: 2).measure(model, [{}], 0)[0]).tolist()

    def record(self) -> dict[str, Any] | None:
        findings = {
            finding.id: f"{finding.rule.text}, with {each.participants} participants"
            for each in self.experiments
            for finding in each.findings
        }
        return {"weight": self.weight, "findings": findings} if findings else None


def bounds(finding: Finding) -> tuple[float, float, float]:
    """Return the two ends of a finding's rule, and how far inside them an estimate is safe."""
    rule, scale = finding.rule, max(1.0, abs(finding.published or 0))
    margin = scale * np.clip((finding.published_error or 0) / scale or _USUAL_MARGIN, *_MARGINS)
    return rule.low, rule.high, min(margin, (rule.high - rule.low) / 4)


def shortfalls(estimates: Array, low: ArrayLike, high: ArrayLike, margin: ArrayLike) -> Array:
    """Return how far estimates are from being safe, in margins: 1 at either end of a rule."""
    return np.maximum(0.0, 1 - np.minimum(estimates - low, high - estimates) / margin)


def _estimate(finding: Finding, trials: Trials) -> float:
    try:
        with without_intervals():
            return finding.measure(trials).value
    except Missing:
        return np.nan


def select(names: Sequence[str]) -> list[tuple[str, Finding]]:
    """Return findings with their environments.

    A name is a finding's id, an environment's, or `all`. The last two stand for the findings
    about people on the default design.
    """
    if not names:
        return []
    envs = [name for name in names if _is_env(name)]
    known: dict[str, tuple[str, Finding]] = {}
    for env in dict.fromkeys([*envs, *STUDIES, *PARADIGMS.names()]):
        for finding in find_study(env).findings:
            known.setdefault(finding.id, (env, finding))
    chosen = {}
    for name in names:
        if name in known:
            chosen[name] = known[name]
        elif name == "all" or name in envs:
            chosen |= {
                finding.id: (env, finding)
                for env, finding in known.values()
                if name in ("all", env) and finding.source == "people"
                if not needed_options(finding, env)
            }
        else:
            raise unknown("finding or environment", name, ["all", *STUDIES, *known])
    return list(chosen.values())


def designs(names: Sequence[str]) -> list[tuple[str, dict[str, Any]]]:
    """Return the environments, with their options, on which what `names` stand for is measured."""
    found = [(env, needed_options(finding, env)) for env, finding in select(names)]
    found += [(name, {}) for name in names if _is_env(name)]
    return [*{repr(each): each for each in found}.values()]


def needed_options(finding: Finding, env: str) -> dict[str, Any]:
    """Return the options that a finding needs, where they are not the paradigm's defaults."""
    defaults = vars(make_paradigm(env, {}))
    return {
        name: min(value, key=str) if isinstance(value, set | frozenset) else value
        for name, value in finding.options.items()
        if departure(replace(finding, options={name: value}), env, defaults)
    }


def _is_env(name: str) -> bool:
    return ":" in name or name in PARADIGMS.names()
