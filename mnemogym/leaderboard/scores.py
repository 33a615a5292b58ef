"""One run's skill and verdicts. They are stored beside it, so that adding an agent is quick."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mnemogym import studies
from mnemogym.errors import UsageError
from mnemogym.files import write_text
from mnemogym.leaderboard import VERSION
from mnemogym.leaderboard.distance import Gap, counted, gaps
from mnemogym.records import read_result
from mnemogym.registry import locate
from mnemogym.runs.run import Run
from mnemogym.runs.scores import participant_returns
from mnemogym.studies.estimate import Estimate, mean
from mnemogym.studies.finding import Finding
from mnemogym.studies.result import Result, departure, judge
from mnemogym.studies.trials import Trials, lineage

_OUTCOME = ("verdict", "reason", "fitted", "provisional", "cause")


@dataclass(frozen=True)
class Scores:
    """What one run reached.

    Attributes:
        run: None if it has no trials.
        failure: Why not.
        skill: Its normalised return.
        results: By the id of the finding.
        gaps: To people, on the measures that the distance counts, by the same ids.
    """

    run: Run | None = None
    failure: str = ""
    skill: Estimate | None = None
    results: dict[str, Result] = field(default_factory=dict)
    gaps: dict[str, Gap] = field(default_factory=dict)


def shown_findings(env: Trials | str) -> list[Finding]:
    """Return the findings about people in a paradigm's default design; failing those, the rest."""
    findings = [f for f in studies.find_study(env).findings if not departure(f, env, {})]
    return [finding for finding in findings if finding.source == "people"] or findings


def read_scores(folder: Path, label: str) -> Scores:
    """Return the scores of a run, which are measured anew unless the stored ones are current."""
    try:
        run = Run(folder)
        if run.error():
            return Scores(failure=run.error())
        findings = shown_findings(run)
        stored = _stored(run, findings) or _measure(run, findings)
    except UsageError as damage:
        return Scores(failure=str(damage))
    if failure := stored.get("failure"):
        return Scores(failure=failure)
    results = {
        finding.id: Result(finding, run.env, run.agent, label, _estimate(estimate), **outcome)
        for finding, (estimate, outcome) in zip(findings, stored["results"], strict=True)
    }
    own = {id: Gap(**gap) for id, gap in stored["gaps"].items()}
    return Scores(run, "", _estimate(stored["skill"]), results, own)


def store_scores(folder: Path) -> None:
    if not (run := Run(folder)).error():
        findings = _built_in(run, shown_findings(run))
        if not _stored(run, findings):
            write_text(_file(run), json.dumps(_measure(run, findings)))


def _file(run: Run) -> Path:
    return run.folder.with_name(f"{run.folder.name}-scores.json")


def _built_in(run: Run, findings: Sequence[Finding]) -> list[Finding]:
    """Only our own findings have a version. A user's may be edited, so they are never stored."""
    ours = (locate(studies.STUDIES[name]) for name in lineage(run) if name in studies.STUDIES)
    ids = {finding.id for study in ours for finding in study.findings}
    return [finding for finding in findings if finding.id in ids]


def _stored(run: Run, findings: Sequence[Finding]) -> dict[str, Any] | None:
    stored = read_result(_file(run))
    return stored if stored and stored["of"] == _identity(run, findings) else None


def _identity(run: Run, findings: Sequence[Finding]) -> dict[str, Any]:
    return {
        "versions": [VERSION, studies.VERSION],
        "findings": {finding.id: finding.rule.text for finding in findings},
        "run": run.record,
        "bytes": [file.stat().st_size for file in run.trial_files()],
    }


def _measure(run: Run, findings: Sequence[Finding]) -> dict[str, Any]:
    identity, returns = _identity(run, findings), participant_returns(run)
    units = np.arange(len(returns)) % (run.training["models"] if run.pretrained else len(returns))
    skill = None if np.isnan(returns).any() else mean(pd.Series(returns, units))
    try:
        results = judge(run, findings=findings)
        # A reported preference is on a scale of the agent's choosing, so distance uses choices.
        bare = Run(run.folder, {**run.record, "graded": {}}) if "preference" in run.graded else run
        apart = gaps(bare, results if bare is run else judge(bare, None, counted(findings)), skill)
    except (OSError, UsageError, MemoryError):
        raise
    except Exception as error:  # an agent's own columns or representations may be of any shape
        return {"of": identity, "failure": f"Its run cannot be judged: {error!r}"}
    return {
        "of": identity,
        "skill": _plain(skill),
        "gaps": {id: vars(gap) for id, gap in apart.items()},
        "results": [
            (_plain(result.estimate), {name: getattr(result, name) for name in _OUTCOME})
            for result in results
        ],
    }


def _plain(estimate: Estimate | None) -> dict[str, Any] | None:
    return vars(replace(estimate, individuals=())) if estimate else None


def _estimate(stored: dict[str, Any] | None) -> Estimate | None:
    if stored is None:
        return None
    interval = stored["interval"] and tuple(stored["interval"])
    return Estimate(stored["value"], stored["error"], interval, stored["n"])
