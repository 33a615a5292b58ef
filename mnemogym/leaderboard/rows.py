"""All that the leaderboard needs to know of an agent. Published rows are stored in this form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import sqrt
from typing import Any, Self
from zlib import crc32

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mnemogym.leaderboard.distance import counted, distance
from mnemogym.leaderboard.scores import Scores
from mnemogym.leaderboard.ties import Score
from mnemogym.studies.estimate import mean
from mnemogym.studies.finding import Finding
from mnemogym.studies.result import tally

REFUSED, FAILED, NOT_PLAYED, NOT_SCORED = "refused", "failed", "not played", "not scored"


@dataclass(frozen=True)
class Outcome:
    """An agent on one experiment.

    Attributes:
        excuse: Why it has no scores, if it has none.
        training: A pretrained agent's models, and the steps of each.
        settings: A checksum of its settings. A pretrained agent has none, as its weights differ.
        tuned: How many of the findings it was tuned on. `holds`, `fails` and `undecided` count
            the others.
    """

    excuse: str = ""
    participants: int | None = None
    training: Sequence[int] = ()
    settings: int | None = None
    skill: Score | None = None
    skill_error: float | None = None
    skill_after_search: float | None = None
    holds: int = 0
    fails: int = 0
    undecided: int = 0
    tuned: int = 0
    tuned_holds: int = 0
    at_chance: bool = False
    distance: Score | None = None
    distance_untuned: float | None = None

    @classmethod
    def of(cls, own: Scores, findings: Sequence[Finding], guessing: Scores, winner: Scores) -> Self:
        """Summarise a run, given the findings about people, `random` and the search's winner."""
        run = own.run
        assert run
        results, tuned_on = [own.results[f.id] for f in findings], run.record["tuned_on"]
        counts, skill, searched = tally(results), own.skill, winner.skill or own.skill
        margin = skill.interval[1] - skill.value if skill and skill.interval else None
        untuned = distance(
            [f for f in counted(findings) if f.id not in tuned_on], own.gaps, guessing.gaps
        )
        return cls(
            participants=run.record["participants"],
            training=(run.training["models"], run.training["steps"]) if run.pretrained else (),
            settings=None
            if run.pretrained
            else crc32(repr([run.settings, run.record["job"].get("individuals")]).encode()),
            skill=Score(skill.value, margin) if skill else None,
            skill_error=skill.error if skill else None,
            skill_after_search=searched.value if searched else None,
            holds=counts.holds,
            fails=counts.fails,
            undecided=counts.undecided,
            tuned=sum(finding.id in tuned_on for finding in findings),
            tuned_holds=sum(result.fitted and result.verdict == "holds" for result in results),
            at_chance=any(result.cause == "chance" for result in results),
            distance=distance(counted(findings), own.gaps, guessing.gaps),
            distance_untuned=untuned.value if untuned else None,
        )


@dataclass(frozen=True)
class Fitted:
    """An agent on one dataset's held-out people, in nats a person.

    Attributes:
        excuse: Why a measure that the dataset has is missing.
        over_habit: `prediction` minus that of habit alone, and its standard error.
        lower_bounds: The measures whose Monte Carlo error makes them too low.
    """

    excuse: str = ""
    forecast: Score | None = None
    prediction: float | None = None
    over_habit: Sequence[float | None] = ()
    lower_bounds: Sequence[str] = ()

    @classmethod
    def of(
        cls, stored: Mapping[str, Any], chance: pd.Series | None, habit: pd.Series | None
    ) -> Self:
        """Summarise what `prediction.read_scores` returns, given two levels' scores by person."""
        measures = {name: stored[name] for name in ("forecast", "prediction") if name in stored}
        scores = {k: pd.Series(each["scores"]) for k, each in measures.items() if "scores" in each}
        forecast = lead = None
        if "forecast" in scores and chance is not None:
            errors = measures["forecast"].get("errors", {}).values()
            forecast = paired(scores["forecast"], chance, [*errors])
        if "prediction" in scores and habit is not None:
            lead = mean(scores["prediction"] - habit)
        return cls(
            FAILED if "failure" in stored or len(scores) < len(measures) else "",
            forecast,
            float(scores["prediction"].mean()) if "prediction" in scores else None,
            (lead.value, lead.error) if lead else (),
            [name for name, each in measures.items() if each.get("lower_bound")],
        )


def paired(scores: pd.Series, chance: pd.Series, errors: Sequence[float] = ()) -> Score:
    """Return the mean over people, with the interval of its lead over chance."""
    lead, n = (scores - chance).sort_index(), len(scores)
    if n < 2:
        return Score(float(scores.mean()), None)
    shared = stdtrit(n - 1, 0.975) * (lead - lead.mean()) / sqrt(n * (n - 1))
    return Score(float(scores.mean()), 1.96 * float(np.linalg.norm(errors)) / n, shared.tolist())


@dataclass(frozen=True)
class Row:
    """An agent's outcomes by environment ID, and its scores by dataset.

    Attributes:
        reference: Whether it is a control, which gets no rank.
        published: Whether it came with the package, and was not played here.
    """

    outcomes: Mapping[str, Outcome]
    fits: Mapping[str, Fitted] = field(default_factory=dict)
    reference: bool = False
    published: bool = False

    def on(self, env: str) -> Outcome:
        return self.outcomes.get(env, Outcome(NOT_PLAYED))

    def fit(self, label: str) -> Fitted:
        return self.fits.get(label, Fitted(NOT_SCORED))
