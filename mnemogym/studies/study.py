"""What a study and a paper consist of."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import matplotlib.figure

    from mnemogym.runs.job import Job
    from mnemogym.runs.sweep import Sweep
    from mnemogym.runs.trials import Trials
    from mnemogym.studies.estimate import Estimate
    from mnemogym.studies.finding import Finding

Measure = Callable[["Trials", str], "Estimate"]  # of a run and one of its conditions


@dataclass(frozen=True)
class Figure:
    """A figure of a report.

    Attributes:
        id: Unique; also the name of its file.
        caption: What it shows, and which published figure it stands for.
        draw: Takes runs of one paradigm by label (in a paper, its `Arms`). It may raise `Missing`.
        people: Who the published people are. It ends the caption if the figure shows any.
    """

    id: str
    caption: str
    draw: Callable[[Any], matplotlib.figure.Figure]
    people: str = ""


@dataclass(frozen=True)
class Study:
    """The findings and figures that any agent on one paradigm, or on a variant, can be held to.

    Attributes:
        env: The paradigm's id.
        findings: They get verdicts.
        figures: Without any, a report draws the measures, learning curves and sessions' lengths.
        measures: By name, functions of a run and a condition that return an `Estimate`. Reports
            and sweeps show them without a verdict.
    """

    env: str
    findings: Sequence[Finding]
    figures: Sequence[Figure] = ()
    measures: Mapping[str, Measure] = field(default_factory=dict)


@dataclass(frozen=True)
class Paper:
    """A paper, end to end: named runs, called arms, and the findings that compare them.

    Attributes:
        title: The report's heading.
        citation: The paper.
        arms: Takes whether the run is `--full`, and returns each arm's job or sweep by name.
        judged: The arms that are also held to their paradigm's study.
        findings: Their measures take `Arms`.
        figures: They take `Arms` too.
        minutes: About how much CPU time the default and the full run take.
        notes: Paragraphs that the report must carry.
        provisional: Why the default run's verdicts are provisional, if they are.
    """

    title: str
    citation: str
    arms: Callable[[bool], Mapping[str, Job | Sweep]]
    judged: Sequence[str]
    findings: Sequence[Finding]
    figures: Sequence[Figure]
    minutes: tuple[float, float]
    notes: Sequence[str] = ()
    provisional: str = ""
