"""A report's verdicts in the terminal."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from mnemogym.flags import as_flags
from mnemogym.report.table import Table, interval
from mnemogym.report.verdicts import (
    applies,
    grouped,
    in_words,
    plural,
    published,
    tally_table,
    verdict,
)

if TYPE_CHECKING:
    from mnemogym.report.report import Report
    from mnemogym.studies.result import Result

_STYLES = {"holds": "green", "fails": "red", "undecided": "yellow", "not-applicable": "dim"}
_PIPED_WIDTH = 170  # a log file has no width, and 80 columns would wrap every row


def terminal() -> Console:
    """Return a console that does not interpret users' text as markup or emoji codes."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    return console


def show(report: Report, folder: Path | None = None) -> None:
    """Print a report in the terminal: its verdicts, tables and headline, and the page's path.

    Args:
        report: A report, such as `evaluate` returns.
        folder: The folder to print as the page's location, if it is not `report.folder`.
    """
    console = terminal()
    if report.summary:
        show_table(report.summary)
    else:
        _show_results(report.results)
    for table in (*report.key_tables, *report.tables):
        if table is not report.summary:
            show_table(table)
    # Last, as the end is what stays on the screen.
    for text in filter(None, (report.headline, report.participants)):
        console.print(text, soft_wrap=not console.is_terminal)
    for warning in report.warnings:
        text = f"Warning: {as_flags(warning)}"
        console.print(text, style="yellow", soft_wrap=not console.is_terminal)
    where = report.whereabouts("give --save FOLDER to `mnemogym evaluate`")
    page = f"Report: {Path(folder, 'report.html')}" if folder and not report.unwritten else where
    console.print(page, soft_wrap=True)


def show_table(table: Table) -> None:
    frame = _frame(table.title, table.header)
    for row in table.rows:
        frame.add_row(*row)
    terminal().print(frame)


def _show_results(results: Sequence[Result]) -> None:
    for env, findings in grouped(filter(applies, results)).items():
        table = _frame(env, ("Finding", "Published", "Agent", "Measured [95%]", "Verdict"))
        for first, *others in findings.values():
            about = [first.finding.id, f"{published(first)} ({first.finding.source})"]
            for result in (first, *others):
                outcome = Text(verdict(result), _STYLES[result.verdict])
                table.add_row(*about, result.label, interval(result.estimate), outcome)
                about = ["", ""]
        terminal().print(table)
    reasons: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        if result.reason:
            reasons.setdefault((result.verdict, result.reason), []).append(result)
    everyone = {result.label for result in results}
    for (outcome_name, reason), alike in reasons.items():
        labels = dict.fromkeys(result.label for result in alike)
        count = plural(len({result.finding.id for result in alike}), "finding")
        whose = "" if labels.keys() == everyone else f" for {in_words(labels)}"
        line = f"  {outcome_name.capitalize()}, {count}{whose}: {reason}"
        terminal().print(line, style="dim", soft_wrap=True)
    if reasons:
        terminal().print()
    if 2 < len((tally := tally_table(results)).rows) <= 12:
        show_table(tally)


def _frame(title: str, header: Sequence[str]) -> RichTable:
    return RichTable(
        Column(header[0], overflow="fold", no_wrap=terminal().width >= _PIPED_WIDTH),
        *(Column(name, overflow="fold") for name in header[1:]),
        title=title,
        title_style="bold",
        title_justify="left",
        box=box.SIMPLE_HEAD,
        min_width=min(len(title), terminal().width),
    )
