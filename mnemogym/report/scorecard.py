"""A report's verdicts in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from mnemogym.report.report import Report, Table, interval, published, tallies, verdict

_STYLES = {"holds": "green", "fails": "red", "undecided": "yellow", "not-applicable": "dim"}
_PIPED_WIDTH = 170  # a log file has no width, and 80 columns would wrap every row


def terminal() -> Console:
    """Return a console on which brackets and colons in users' text stay text."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    return console


def show(report: Report, folder: Path) -> None:
    console = terminal()
    for env, findings in ({} if report.summary else report.sections()).items():
        results = [result for group in findings.values() for result in group]
        header = ("Finding", "Published", "Agent", "Measured [95%]", "Verdict")
        table = _frame(env, header, "\n".join(tallies(results)))
        for first, *others in findings.values():
            for result in (first, *others):
                about = [first.finding.id, f"{published(first)} ({first.finding.source})"]
                outcome = Text(verdict(result), _STYLES[result.verdict])
                measured = interval(result.estimate) if result.estimate else result.reason
                table.add_row(
                    *(about if result is first else ["", ""]), result.label, measured, outcome
                )
        console.print(table)
    for each in filter(None, (report.summary, *report.tables)):
        show_table(each)
    console.print(f"Report: {folder / 'report.html'}", soft_wrap=True)


def show_table(table: Table) -> None:
    frame = _frame(table.title, table.header)
    for row in table.rows:
        frame.add_row(*row)
    terminal().print(frame)


def _frame(title: str, header: Sequence[str], caption: str | None = None) -> RichTable:
    return RichTable(
        Column(header[0], overflow="fold", no_wrap=terminal().width >= _PIPED_WIDTH),
        *(Column(name, overflow="fold") for name in header[1:]),
        title=title,
        title_style="bold",
        title_justify="left",
        caption=caption,
        caption_justify="left",
        box=box.SIMPLE_HEAD,
    )
