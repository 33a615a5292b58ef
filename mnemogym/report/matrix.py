"""The comparison's report: a grid of verdicts, each linked to its figure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import matplotlib.figure
import numpy as np

from mnemogym.agents import AGENTS
from mnemogym.envs import PARADIGMS, make_paradigm, plain_id
from mnemogym.files import folder_name
from mnemogym.leaderboard.matrix import CANDIDATES, SEARCH_PARTICIPANTS, Pair, stored_pairs
from mnemogym.records import read_record
from mnemogym.report.commands import command
from mnemogym.report.report import MARKS, Report, Table, draw, number
from mnemogym.runs.run import Run
from mnemogym.studies import find_study, plot
from mnemogym.studies.accuracy import by_condition
from mnemogym.studies.finding import Finding
from mnemogym.studies.result import Result, judge
from mnemogym.studies.study import Figure


@dataclass
class Cell:
    """One row on one paradigm. `excuse` says why it has no results."""

    results: dict[str, Result] = field(default_factory=dict)
    accuracy: float | None = None
    home: bool = False
    excuse: str = ""


Cells = dict[str, dict[str, Cell]]  # by row, then by paradigm
Columns = dict[str, list[Finding]]  # by paradigm


def evidence(finding: Finding) -> str:
    if finding.source != "people":
        return "no human data"
    return "human direction only" if finding.published is None else "human numbers"


def matrix_report(folder: Path) -> Report:
    budget, pairs = read_record(folder, "matrix")["budget"], stored_pairs(folder)
    order = {name: i for i, name in enumerate([*AGENTS.names(), *PARADIGMS.names()])}
    pairs.sort(key=lambda p: (order.get(p.row.split()[0], len(order)), p.row, order.get(p.env, 0)))
    envs = sorted(dict.fromkeys(pair.env for pair in pairs), key=lambda env: order.get(env, 99))
    columns = {env: _columns(env) for env in envs}
    report = Report("Every model on every paradigm", template="matrix.html")
    report.notes.append(
        f"Each cell has up to {budget['participants']} participants a condition. Away from home, "
        "a model is shown at its defaults and, where they lost, after a search: the defaults and "
        f"up to {CANDIDATES} other settings, on {SEARCH_PARTICIPANTS} other participants a "
        "condition, judged on test accuracy alone. There, a pretrained agent has "
        f"{budget['models']} models of {budget['steps']:,} steps, and card sorting shows its "
        "factors in place of pixels."
    )
    cells: Cells = {}
    details = []
    for pair in pairs:
        cells.setdefault(pair.row, {})[pair.env] = Cell(excuse=pair.refusal)
        if pair.refusal:
            details.append([pair.row, pair.env, "refused", pair.refusal])
            continue
        runs = {pair.row: Run(pair.folder(folder, "default"))}
        if pair.tuned:
            runs[f"{pair.row}, tuned"] = Run(pair.folder(folder, "tuned"))
        for row, run in runs.items():
            cells.setdefault(row, {})[pair.env] = _cell(pair, row, run, columns[pair.env])
        _illustrate(report, pair, runs, columns[pair.env])
        told = runs[pair.row].error() or runs[pair.row].record["knows"]
        details.append([pair.row, pair.env, _tuning(pair), told])
    columns = {env: _measured(env, findings, cells) for env, findings in columns.items()}
    for named in cells.values():
        for env, cell in named.items():
            cell.results = {f.id: cell.results[f.id] for f in columns[env] if not cell.excuse}
            report.results += cell.results.values()
    report.appendix.append(Table("The pairs", ["Agent", "Paradigm", "Settings", "Notes"], details))
    report.summary = Table(
        "Human findings reproduced: holds / fails / undecided, without fitted ones",
        ["Agent", *map(_short, envs)],
        [[row, *(_counts(named.get(env)) for env in envs)] for row, named in cells.items()],
    )
    if picture := draw(Figure("grid", "The grid of verdicts.", partial(_grid, columns)), cells):
        report.pictures.append(picture)
    report.context = {"cells": cells, "columns": columns, "evidence": evidence, "short": _short}
    words = [word for name, value in budget.items() for word in (f"--{name}", value)]
    agents = list(dict.fromkeys(pair.row.split()[0] for pair in pairs))
    for flag, chosen, every in (("--agent", agents, AGENTS), ("--env", envs, PARADIGMS)):
        words += [] if chosen == every.names() else [flag, ",".join(chosen)]
    report.commands = [command("compare", *words, "--out", folder)]
    return report


def _columns(env: str) -> list[Finding]:
    """Return the findings about people in the default design; failing those, the model's."""
    options = vars(make_paradigm(env, {}))
    findings = [
        f for f in find_study(plain_id(env)).findings if f.options.items() <= options.items()
    ]
    return [finding for finding in findings if finding.source == "people"] or findings


def _measured(env: str, findings: Sequence[Finding], cells: Cells) -> list[Finding]:
    """A finding about a paper's model may need probes that the comparison leaves out."""
    results = [r for row in cells.values() if env in row for r in row[env].results.values()]
    measured = {result.finding.id for result in results if result.estimate}
    return [f for f in findings if f.source == "people" or f.id in measured]


def _cell(pair: Pair, row: str, run: Run, findings: Sequence[Finding]) -> Cell:
    if run.error():
        return Cell(excuse=run.error())
    results = {}
    for result in judge(run, row, findings):
        linked = replace(result.finding, figure=_figure_id(pair, result.finding.figure))
        results[linked.id] = replace(result, finding=linked)
    scores = [estimate.value for estimate in by_condition(run).values()]
    return Cell(results, float(np.mean(scores)) if scores else None, pair.home)


def _illustrate(report: Report, pair: Pair, runs: dict[str, Run], shown: list[Finding]) -> None:
    played = {row: run for row, run in runs.items() if not run.error()}
    for figure in find_study(plain_id(pair.env)).figures:
        if played and any(finding.figure == figure.id for finding in shown):
            caption = f"{pair.row} on {pair.env}. {figure.caption}"
            if picture := draw(Figure(_figure_id(pair, figure.id), caption, figure.draw), played):
                report.pictures.append(picture)


def _figure_id(pair: Pair, figure: str) -> str:
    return f"{folder_name(pair.row)}-{figure}"


def _tuning(pair: Pair) -> str:
    if pair.tuned is None:
        return "its preset for this paradigm" if pair.home else "defaults; nothing to search"
    return ", ".join(f"{k}={v}" for k, v in pair.tuned.items()) or "the defaults won the search"


def _short(env: str) -> str:
    return plain_id(env).split("-")[-2]


def _counts(cell: Cell | None) -> str:
    if cell is None or cell.excuse:
        return "" if cell is None else "no run"
    verdicts = [r.verdict for r in cell.results.values() if not r.fitted]
    counts = [verdicts.count(name) for name in ("holds", "fails", "undecided")]
    chance = any("chance" in result.reason for result in cell.results.values())
    return "at chance" if chance and not counts[0] else " / ".join(map(str, counts))


def _places(columns: Columns) -> Iterator[tuple[str, float, list[tuple[float, Finding]]]]:
    """Yield each paradigm with the place of its accuracy, and those of its findings."""
    x = 0.0
    for env, findings in columns.items():
        yield env, x, [(x + 1.5 + i, finding) for i, finding in enumerate(findings)]
        x += max(len(findings), 3) + 2.2


def _grid(columns: Columns, cells: Cells) -> matplotlib.figure.Figure:
    places = list(_places(columns))
    width = places[-1][1] + max(len(places[-1][2]), 3) + 1.3
    figure, (axes,) = plot.panels(size=(max(0.2 * width + 2, 7), 0.21 * len(cells) + 3.3))
    signs = {"human numbers": "#", "human direction only": "→", "no human data": "∅"}
    ticks = {}
    for env, start, findings in places:
        end = start + max(len(findings), 3) + 1.1
        axes.text((start - 0.9 + end) / 2, -0.9, _short(env), ha="center", size=8, weight="bold")
        ticks[start] = "test accuracy"
        for x, finding in findings:
            name = finding.id.removeprefix(findings[0][1].id.partition("-")[0] + "-")
            ticks[x] = (
                f"{name.removeprefix('shohamy-').removeprefix('color-')} {signs[evidence(finding)]}"
            )
        for y, row in enumerate(cells.values()):
            if (cell := row.get(env)) is None or cell.excuse:
                continue
            shade = "#D9E8F5" if cell.home else "#F2F3F5"
            axes.fill_between([start - 0.9, end], y - 0.46, y + 0.46, color=shade, linewidth=0)
            text = number(None) if cell.accuracy is None else f"{cell.accuracy:.2f}"
            axes.text(start, y, text, ha="center", va="center_baseline", size=7)
            for x, finding in findings:
                result = cell.results[finding.id]
                marker, colour = MARKS[result.verdict]
                fill = "none" if result.fitted else colour
                axes.plot(x, y, marker, color=colour, markerfacecolor=fill, markersize=6.5)
    for verdict, (marker, colour) in MARKS.items():
        axes.plot([], [], marker, color=colour, label=verdict)
    axes.plot([], [], "o", color="#555555", markerfacecolor="none", label="hollow: fitted")
    axes.fill_between([], [], color="#D9E8F5", label="at home")
    for meaning, sign in signs.items():
        axes.plot([], [], " ", label=f"{sign} {meaning}")
    axes.set_xticks(list(ticks), ticks.values(), rotation=90, size=7.5)
    axes.set_yticks(range(len(cells)), cells, size=8)
    axes.set(xlim=(-1, width), ylim=(len(cells) - 0.4, -0.6))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    plot.legend(figure, 9 if width > 45 else 5)
    return figure
