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
    """The definition of a figure in a report.

    Attributes:
        id: A unique name, which is also the name of the figure's file.
        caption: What the figure shows, and which published figure it corresponds to.
        draw: A function that returns the Matplotlib figure, given a mapping from label to run. In a
            `Paper`, it takes the paper's `Arms` instead. It may raise `Missing` to skip the figure.
        people: A sentence on the source of the human data. It is added to the caption if the figure
            shows them.
    """

    id: str
    caption: str
    draw: Callable[[Any], matplotlib.figure.Figure]
    people: str = ""


@dataclass(frozen=True)
class Study:
    """The findings, figures and measures with which any agent is evaluated on one environment.

    Variants of the environment inherit them.

    Attributes:
        env: The environment ID.
        findings: The findings, each of which gets a verdict.
        figures: The figures. If there are none, a report plots the measures, the learning curves
            and the lengths of the sessions.
        measures: Descriptive measures by name, each a function from a run and a condition to an
            `Estimate`. Reports and sweeps show them without a verdict.
    """

    env: str
    findings: Sequence[Finding]
    figures: Sequence[Figure] = ()
    measures: Mapping[str, Measure] = field(default_factory=dict)


@dataclass(frozen=True)
class Paper:
    """The reproduction of a paper: its named runs, called arms, and the findings on them.

    Attributes:
        title: The report's heading.
        citation: The paper's reference.
        arms: A function that takes `full` (whether to use the paper's full sizes), and returns a
            `Job` or a `Sweep` for each arm's name.
        judged: The names of the arms that are also tested against their environment's findings.
        findings: The paper's findings. Their measures take an `Arms`, which gives each arm's run by
            name.
        figures: The paper's figures. Their `draw` functions also take the `Arms`.
        minutes: The approximate CPU time of the default and of the full reproduction.
        notes: Paragraphs to include in the report.
        provisional: Why the verdicts are provisional without `full`, if they are.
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
