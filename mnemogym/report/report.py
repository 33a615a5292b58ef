"""The `Report` class: its contents, its display in a notebook, and the files that it writes."""

import json
import re
from base64 import b64encode
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import jinja2
import matplotlib.figure
import pandas as pd
from markupsafe import Markup, escape

from mnemogym import __version__
from mnemogym.errors import unknown
from mnemogym.files import as_csv, as_folder
from mnemogym.report.figure_data import figure_data
from mnemogym.report.table import Table, interval, number
from mnemogym.report.verdicts import (
    applies,
    grouped,
    published,
    source,
    tally_table,
    verdict,
    verdict_table,
)
from mnemogym.runs.report_folder import Format, put, written
from mnemogym.studies.estimate import Missing
from mnemogym.studies.plot import STYLE, shows_people, styled
from mnemogym.studies.result import Result
from mnemogym.studies.study import Figure

# In figures: a shape as well as a colour, so that they read in grey.
MARKS = {
    "holds": ("o", "#009E73"),
    "fails": ("X", "#D55E00"),
    "undecided": ("s", "#E8C547"),
    "not-applicable": (".", "#AAAAAA"),
}
# Text stays text that an editor can change, and the same figure gives the same bytes.
_EXPORT: Any = {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "mnemogym"}
_UNDATED: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
_PRINT_DPI = 300


@dataclass(frozen=True)
class Picture:
    """A figure that has been drawn."""

    id: str
    caption: str
    figure: matplotlib.figure.Figure

    @property
    def name(self) -> str:
        """The file name of the figure, without its extension."""
        return re.sub(r"[^\w=,.-]", "_", self.id)


@dataclass(repr=False)
class Report:
    """The result of `evaluate`, `sweep`, `fit` and similar functions. It displays in a notebook.

    The HTML page shows the headline, warnings, key tables, first figure and verdicts, followed by
    the other tables and figures, the notes, the commands and the appendix.

    Attributes:
        title: The page's heading.
        notes: Paragraphs that describe the method.
        results: One `Result` for each finding and run.
        commands: The commands that reproduce the report.
        records: The entries of `findings.json`. If None, they are derived from `results`.
        files: Extra text files to write into the report's folder, by file name.
        summary: A table that the terminal shows instead of the individual results.
        context: Extra variables for the HTML template.
        headline: The main result, in a sentence or two.
        participants: A sentence on the number of human participants, and on which runs are
            simulated.
        palette: The colour of each run in figures, by label.
        warnings: Reasons to distrust the results.
        key_tables: The tables that are shown before the first figure.
        frame: The DataFrame that `table` returns. If None, it is built from the records.
        folder: The folder that contains `report.html`.
        unwritten: The error message, if that folder could not be written to.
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
    headline: str = ""
    warnings: list[str] = field(default_factory=list)
    key_tables: list[Table] = field(default_factory=list)
    frame: pd.DataFrame | None = None
    folder: Path = field(default_factory=Path)
    unwritten: str = ""
    participants: str = ""
    palette: dict[str, str] = field(default_factory=dict)

    @property
    def table(self) -> pd.DataFrame:
        """The results as a DataFrame, by default with the entries of `findings.json` as rows."""
        return pd.DataFrame(self._records()) if self.frame is None else self.frame

    @property
    def figures(self) -> dict[str, matplotlib.figure.Figure]:
        """The Matplotlib figures by ID. `save` includes any changes that you make to them."""
        return {picture.id: picture.figure for picture in self.pictures}

    def save(self, folder: str | PathLike[str], format: Format = "pdf") -> Path:
        """Export the report's figures and tables for a paper, and return the folder.

        `figures/` gets each figure, and its data as CSV. `tables/` gets each table as CSV and
        LaTeX. Your own files and other reports' figures are never overwritten.

        Args:
            folder: The output folder, which is created if necessary.
            format: `pdf` or `svg`, both with editable text, or `png` at 300 dpi.
        """
        if format not in get_args(Format):
            raise unknown("format", format, get_args(Format))
        folder = as_folder(Path(folder).expanduser())
        earlier = [name for name, title in written(folder).items() if title == self.title]
        files = self._page_files() | self._exports({format, *_formats(earlier)})
        own = folder.resolve() == self.folder.resolve()
        put(folder, self.title, files, earlier, self._reserved() if own else ())
        return folder

    def write(self, folder: Path, own: bool = True) -> None:
        """Write `report.html`, `findings.json` and the figures, replacing an earlier report.

        Args:
            folder: The output folder. Files that `save` exported there are updated too.
            own: Whether it is the folder of the run or analysis itself, where files with these
                names can be assumed not to be the user's.
        """
        self.folder, earlier = folder, written(folder)
        files = self._page_files() | self._exports(_formats(earlier))
        put(folder, self.title, files, earlier, self._reserved() if own else ())

    def __repr__(self) -> str:
        lines = [self.title, self.headline, self.participants, *self.warnings, self.whereabouts()]
        return "\n".join(filter(None, lines))

    def _repr_html_(self) -> str:
        images = {picture.id: render(picture.figure) for picture in self.pictures[:1]}
        return self._html(images, notebook=True)

    def whereabouts(self, saving: str = "call its `save(folder)`") -> str:
        """Return the page's path, or why it was not written and how to save it elsewhere."""
        if self.unwritten:
            return (
                f"No report was written, as {self.folder} cannot be written to ({self.unwritten}). "
                f"To put it in another folder, {saving}."
            )
        return f"Report: {self.folder / 'report.html'}"

    def _records(self) -> list[dict[str, Any]]:
        return [r.record() for r in self.results] if self.records is None else self.records

    def _html(self, images: Mapping[str, bytes], notebook: bool = False) -> str:
        return _TEMPLATES.get_template(self.template).render(
            report=self, images=images, notebook=notebook, **self.context
        )

    def _reserved(self) -> list[str]:
        figures = [f"figures/{picture.name}.png" for picture in self.pictures]
        return [*figures, *self.files, "findings.json", "report.html"]

    def _page_files(self) -> dict[str, bytes]:
        images = {picture.id: render(picture.figure) for picture in self.pictures}
        findings = json.dumps(self._records(), indent=2, allow_nan=False) + "\n"
        texts = self.files | {"findings.json": findings, "report.html": self._html(images)}
        files = {f"figures/{picture.name}.png": images[picture.id] for picture in self.pictures}
        return files | {name: text.encode() for name, text in texts.items()}

    def _exports(self, formats: Collection[str]) -> dict[str, bytes]:
        if not formats:
            return {}
        files, texts = {}, {}
        for picture in self.pictures:
            texts[f"figures/{picture.name}.csv"] = as_csv(figure_data(picture.figure))
            for format in formats:
                image = render(picture.figure, format, dpi=_PRINT_DPI)
                files[f"figures/{picture.name}.{format}"] = image
        for name, table in self._named_tables():
            texts[f"tables/{name}.csv"] = as_csv(table.frame())
            texts[f"tables/{name}.tex"] = table.latex()
        if len(whole := self.table):
            texts["tables/all.csv"] = as_csv(_split_intervals(whole))
        return files | {name: text.encode() for name, text in texts.items()}

    def _named_tables(self) -> Iterator[tuple[str, Table]]:
        judged = [tally_table(self.results), verdict_table(self.results)]
        tables = [self.summary, *self.key_tables, *judged, *self.tables, *self.appendix]
        names = ["all"]
        for table in {id(table): table for table in tables if table and table.rows}.values():
            names.append(table.name)
            repeat = names.count(table.name)
            yield table.name if repeat == 1 else f"{table.name}-{repeat}", table


def draw(
    figure: Figure, data: Any, palette: Mapping[str, str] | None = None, people: bool = True
) -> Picture | None:
    """Draw a figure in our style, or return None where the data do not allow it.

    Without `people`, the published people are left out.
    """
    with styled(palette or {}, people):
        try:
            drawn = figure.draw(data)
        except Missing:
            return None
    # A notebook shows a figure that pyplot did not make only if it has this method.
    vars(drawn)["_repr_png_"] = partial(render, drawn)
    who = figure.people if shows_people(drawn) else ""
    return Picture(figure.id, f"{figure.caption} {who}".strip(), drawn)


def render(figure: matplotlib.figure.Figure, format: str = "png", **options: Any) -> bytes:
    buffer = BytesIO()
    with matplotlib.rc_context(STYLE | _EXPORT):
        figure.savefig(buffer, format=format, metadata=_UNDATED[format], **options)
    return buffer.getvalue()


def prose(text: str) -> str:
    """Escape text for a page, and set what lies between backticks as code."""
    return Markup(re.sub("`(.+?)`", r"<code>\1</code>", str(escape(text))))


def _formats(names: Collection[str]) -> set[str]:
    """Return the formats in which these files show that a report was saved for a paper."""
    endings = {Path(name).suffix[1:] for name in names if name.startswith(("figures/", "tables/"))}
    return (endings & {"pdf", "svg"} or {"png"}) if "csv" in endings else set()


def _split_intervals(table: pd.DataFrame) -> pd.DataFrame:
    if "interval" not in table:
        return table
    table, place = table.copy(), list(table).index("interval")
    ends = [each if isinstance(each, tuple | list) else (None, None) for each in table["interval"]]
    for side in (1, 0):
        table.insert(place + 1, f"interval:{('low', 'high')[side]}", [each[side] for each in ends])
    return table.drop(columns="interval")


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mnemogym.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["version"] = __version__
_TEMPLATES.filters |= {
    each.__name__: each
    for each in (prose, number, interval, verdict, published, source, grouped, tally_table)
}
_TEMPLATES.tests["applying"] = applies
_TEMPLATES.filters["base64"] = lambda data: b64encode(data).decode()
