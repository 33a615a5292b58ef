"""A report's content, and its files."""

import json
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup, escape

from mnemogym import __version__
from mnemogym.files import atomic, write_text
from mnemogym.studies.estimate import Estimate, Missing
from mnemogym.studies.plot import STYLE
from mnemogym.studies.result import Result
from mnemogym.studies.study import Figure

VERDICTS = ("holds", "fails", "undecided", "not-applicable")
# In figures: a shape as well as a colour, so that they read in grey.
MARKS = {
    "holds": ("o", "#009E73"),
    "fails": ("X", "#D55E00"),
    "undecided": ("s", "#E8C547"),
    "not-applicable": (".", "#AAAAAA"),
}


@dataclass(frozen=True)
class Picture:
    id: str
    caption: str
    png: bytes


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass
class Report:
    """Verdicts first, then tables and figures, then how to run it again.

    Attributes:
        results: What the page lists, finding by finding.
        records: What `findings.json` holds, if not `results`.
        files: Further text files for the folder, by name.
        summary: What the terminal shows in place of the results, where they are too many.
        context: Further variables of the template.
    """

    title: str
    notes: list[str] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    appendix: list[Table] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    records: list[dict[str, Any]] | None = None
    files: dict[str, str] = field(default_factory=dict)
    summary: Table | None = None
    template: str = "report.html"
    context: dict[str, Any] = field(default_factory=dict)

    def sections(self) -> dict[str, dict[str, list[Result]]]:
        """Return the results by paradigm, then by finding."""
        sections: dict[str, dict[str, list[Result]]] = {}
        for result in self.results:
            sections.setdefault(result.env, {}).setdefault(result.finding.id, []).append(result)
        return sections

    def write(self, folder: Path) -> None:
        """Write `findings.json`, the figures, and a `report.html` that needs no other file."""
        for picture in self.pictures:
            with atomic(folder / "figures" / f"{picture.id}.png") as scratch:
                scratch.write_bytes(picture.png)
        records = [r.record() for r in self.results] if self.records is None else self.records
        page = _TEMPLATES.get_template(self.template).render(report=self, **self.context)
        findings = json.dumps(records, indent=2, allow_nan=False) + "\n"
        for name, text in (self.files | {"findings.json": findings, "report.html": page}).items():
            write_text(folder / name, text)


def draw(figure: Figure, data: Any) -> Picture | None:
    """Return a figure as an image, or None where the data do not allow it."""
    buffer = BytesIO()
    with matplotlib.rc_context(STYLE):
        try:
            figure.draw(data).savefig(buffer, format="png")
        except Missing:
            return None
    return Picture(figure.id, figure.caption, buffer.getvalue())


def tallies(results: Sequence[Result]) -> list[str]:
    """Count each agent's verdicts. Those that it was tuned on are no evidence, and go apart."""
    counts: dict[str, Counter[str]] = {}
    for result in results:
        name = "fitted" if result.fitted else result.verdict
        counts.setdefault(result.label, Counter())[name] += 1
    return [
        f"{label}: "
        + ", ".join(f"{name} {own[name]}" for name in (*VERDICTS, "fitted") if own[name])
        for label, own in counts.items()
    ]


def prose(text: str) -> str:
    """Escape text for a page, and set what lies between backticks as code."""
    return Markup(re.sub("`(.+?)`", r"<code>\1</code>", escape(text)))


def number(value: float | None, error: float | None = None) -> str:
    if value is None:
        return "–"
    text = _rounded(value, like=value)
    return text if error is None else f"{text} ± {_rounded(error, like=value)}"


def interval(estimate: Estimate | None) -> str:
    if estimate is None or estimate.interval is None:
        return number(estimate.value if estimate else None)
    low, high = (_rounded(end, like=estimate.value) for end in estimate.interval)
    return f"{number(estimate.value)} [{low}, {high}]"


def _rounded(value: float, like: float) -> str:
    digits = 3 if abs(like) < 1.5 else 2 if abs(like) < 20 else 1
    return f"{value:z.{digits}f}".replace("-", "−")


def verdict(result: Result) -> str:
    provisional = result.provisional and result.verdict != "not-applicable"
    marks = ["fitted"] * result.fitted + ["provisional"] * provisional
    return f"{result.verdict} ({', '.join(marks)})" if marks else result.verdict


def published(result: Result) -> str:
    finding = result.finding
    if finding.published is None:
        return "direction only"
    return number(finding.published, finding.published_error)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mnemogym.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["version"] = __version__
_TEMPLATES.filters |= {
    each.__name__: each for each in (tallies, prose, number, interval, verdict, published)
}
_TEMPLATES.filters["base64"] = lambda data: b64encode(data).decode()
