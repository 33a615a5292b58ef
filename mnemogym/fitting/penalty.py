"""Findings as a penalty: a candidate is simulated, and pays for each finding that it misses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mnemogym.envs import PARADIGMS, make_paradigm, plain_id
from mnemogym.errors import UsageError, unknown
from mnemogym.fitting.models import ModelSpec
from mnemogym.runs.job import MAX_PARTICIPANTS, check_whole
from mnemogym.studies import STUDIES, find_study
from mnemogym.studies.estimate import Missing, without_intervals
from mnemogym.studies.finding import Finding
from mnemogym.studies.result import departure

WEIGHT = 6.0  # nats a person
PARTICIPANTS = 50  # in a condition
_MARGINS = (0.01, 0.05)  # the narrowest and the widest, for a measure of about 1 or less
_USUAL_MARGIN = 0.03
_UNMEASURED = 10.0  # the shortfall of a finding that a candidate's trials do not define


@dataclass(frozen=True)
class Design:
    """One design of a paradigm, and the findings that are measured on it."""

    env: str
    options: Mapping[str, Any]
    findings: Sequence[Finding]
    participants: int


@dataclass(frozen=True)
class Penalty:
    """What a fit takes off a candidate's log-likelihood, in nats a person."""

    experiments: Sequence[Design] = ()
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
            Design(env, needed_options(own[0], env), own, sizes.get(plain_id(env), usual))
            for (env, _), own in groups.items()
        ]
        return cls(experiments, weight)

    def __call__(self, model: ModelSpec, seed: int) -> float:
        """Return the penalty of a model that has values for all its settings."""
        shortfalls = []
        for each in self.experiments:
            trials = model.for_design(each.env, each.options).simulate(each.participants, seed)
            abilities = {a.claim: a for finding in each.findings for a in finding.requires}
            for finding in (abilities | {own.claim: own for own in each.findings}).values():
                try:
                    with without_intervals():
                        shortfalls.append(shortfall(finding, finding.measure(trials).value))
                except Missing:
                    shortfalls.append(_UNMEASURED)
        # The pseudo-Huber loss: a finding that is out of reach does not drown the others.
        return float(self.weight * (np.hypot(1, shortfalls) - 1).sum())

    def check(self, model: ModelSpec) -> None:
        """Raise now what would otherwise make every candidate fail."""
        few = [replace(each, participants=2) for each in self.experiments]
        replace(self, experiments=few)(model.at([{}]), 0)

    def record(self) -> dict[str, Any] | None:
        findings = {
            finding.id: f"{finding.rule.text}, with {each.participants} participants"
            for each in self.experiments
            for finding in each.findings
        }
        return {"weight": self.weight, "findings": findings} if findings else None


def shortfall(finding: Finding, value: float) -> float:
    """Return how far a value is from lying safely inside a finding's rule, in safety margins.

    It is 0 from one margin inside the rule's region, and 1 on its edge.
    """
    rule, scale = finding.rule, max(1.0, abs(finding.published or 0))
    margin = scale * np.clip((finding.published_error or 0) / scale or _USUAL_MARGIN, *_MARGINS)
    slack = min(value - rule.low, rule.high - value)
    return float(max(0.0, 1 - slack / min(margin, (rule.high - rule.low) / 4)))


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
