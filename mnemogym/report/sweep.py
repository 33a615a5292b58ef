"""A sweep's report: each measure against what was varied, and a map of where findings hold."""

import textwrap
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from mnemogym.commands import rerun_lines
from mnemogym.files import as_csv
from mnemogym.report.report import MARKS, Report, draw
from mnemogym.report.runs import RETURN, cautions, normalized_return, short_name
from mnemogym.report.table import Table, interval, number
from mnemogym.report.verdicts import VERDICTS, applies, in_words, plural, published
from mnemogym.runs.grid import Grid
from mnemogym.studies import find_study, plot
from mnemogym.studies.accuracy import accuracy_name, by_condition
from mnemogym.studies.estimate import Estimate
from mnemogym.studies.finding import Finding
from mnemogym.studies.overview import measured, with_overview
from mnemogym.studies.result import Result, judge
from mnemogym.studies.study import Figure

_LISTED_CELLS = 40
_PANELS = 12  # findings in one figure
_LEVELS = 12  # an axis with more distinct numbers is drawn to scale
_AXIS_WIDTH, _KEY_WIDTH = 36, 110  # letters
_LINES = 6  # with more combinations of the other axes, each axis gets a figure of points
_LINE_COLOURS = ("#0072B2", "#CC79A7", "#6A3D9A", "#8C6D31", "#56B4E9", "#222222")  # no verdict's


def sweep_report(folder: Path, label: str | None = None) -> Report:
    grid = Grid(folder)
    first = grid.first()
    label = label or short_name(first)
    report = Report(f"A sweep of {label} on {first.env}")
    measures = with_overview(find_study(first)).measures
    scores, described, results, chance = [], [], [], set()  # by cell
    returns: list[dict[str, Estimate]] = []
    for _, run in grid:
        earned = normalized_return(run) if run.pretrained else None
        returns.append({"normalized_return": earned} if earned else {})
        # Thousands of cells are held at once, and no figure here shows their individuals.
        scores.append({name: replace(e, individuals=()) for name, e in by_condition(run).items()})
        described.append(
            {
                f"{name}:{condition}": replace(estimate, individuals=())
                for name, own in measured(measures, run).items()
                for condition, estimate in own.items()
            }
        )
        chance.add(run.chance)
        results.append({r.finding.id: _without_individuals(r) for r in judge(run, label)})
        report.warnings += [line for line in cautions(run, label) if line not in report.warnings]
    _tabulate(report, grid, returns, scores, described, results)

    shown = {name: r for cell in results for name, r in cell.items() if applies(r)}
    findings = {name: [cell.get(name) for cell in results] for name in shown}
    report.headline = _headline(grid, results, findings)
    if by_cell := _by_name(report, RETURN, grid, returns):
        report.headline = f"{_best_return(grid, by_cell['normalized_return'])} {report.headline}"
    if findings:
        report.tables.append(_cells_by_verdict(findings))
        rows = [[n, r.finding.claim, published(r), r.finding.rule.text] for n, r in shown.items()]
        report.appendix.append(
            Table("The findings", ["Finding", "Claim", "Published", "Rule"], rows)
        )
    name = accuracy_name(first)
    accuracies = _by_name(report, name, grid, scores)
    usual = _by_name(report, "Measures", grid, described)
    varied, key = _keyed(_varied(grid))
    figures = _figures(varied, findings, name, accuracies, usual, chance, by_cell)
    drawn = [draw(each, varied) for each in figures]
    report.pictures = [picture for picture in drawn if picture]
    if key:
        report.key_tables.append(Table("Key", ["In the figures", "Varied", "Value"], key))
        lines = (textwrap.fill(f"{mark}  {axis}={value}", _KEY_WIDTH) for mark, axis, value in key)
        text = plot.literal("\n".join(lines))
        for picture in report.pictures if len(key) <= _LEVELS else ():  # it may be saved alone
            picture.figure.suptitle(text, x=0.01, ha="left", size=8)
            picture.figure.set_figheight(picture.figure.get_figheight() + 0.14 * text.count("\n"))
    size = first.record["participants"]
    report.participants = f"All participants are simulated: {size:,} per condition in each cell."
    report.notes.append(
        "A cell is one combination of the swept values, and has a row in sweep.csv. Choosing a "
        "cell for its verdicts is a form of fitting, so confirm it on another seed. `tensorboard "
        "--logdir` on the sweep's folder shows every cell's learning curves."
    )
    report.commands = grid.command.splitlines() or rerun_lines(
        ("evaluate", {"runs": [grid.folder]})
    )
    return report


def _by_name(
    report: Report, title: str, grid: Grid, cells: Sequence[Mapping[str, Estimate]]
) -> dict[str, list[Estimate | None]]:
    """Return each name's estimates by cell, and tabulate them if the cells are few."""
    names = list(dict.fromkeys(name for cell in cells for name in cell))
    if names and len(cells) <= _LISTED_CELLS:
        rows = [
            [*map(str, values.values()), *(interval(cell.get(name)) for name in names)]
            for values, cell in zip(grid.cells.values(), cells, strict=True)
        ]
        report.tables.append(Table(title, [*grid.axes, *names], rows))
    return {name: [cell.get(name) for cell in cells] for name in names}


def _best_return(grid: Grid, returns: Sequence[Estimate | None]) -> str:
    values = np.array([estimate.value if estimate else np.nan for estimate in returns])
    best = list(grid.cells.values())[int(np.nanargmax(values))]
    where = ", ".join(f"{name}={value}" for name, value in best.items())
    return (
        f"{RETURN} (chance is 0, the oracle 1): from {number(np.nanmin(values))} to "
        f"{number(np.nanmax(values))}, and highest at {where}."
    )


def _without_individuals(result: Result) -> Result:
    return replace(result, estimate=result.estimate and replace(result.estimate, individuals=()))


def _tabulate(
    report: Report,
    grid: Grid,
    returns: Sequence[Mapping[str, Estimate]],
    scores: Sequence[Mapping[str, Estimate]],
    described: Sequence[Mapping[str, Estimate]],
    results: Sequence[Mapping[str, Result]],
) -> None:
    """Give the report a row for each cell in `sweep.csv`, and for each finding too in `table`."""
    records, wide, long, places = [], [], [], []
    for index, (folder, values) in enumerate(grid.cells.items()):
        accuracy = {name: estimate.value for name, estimate in returns[index].items()}
        accuracy |= {f"accuracy:{name}": score.value for name, score in scores[index].items()}
        accuracy |= {name: estimate.value for name, estimate in described[index].items()}
        row: dict[str, Any] = dict(accuracy)
        own = [result.record() for result in results[index].values()]
        for record in own:
            name, (low, high) = record["id"], record["interval"] or (None, None)
            row |= {name: record["measured"], f"{name}:low": low, f"{name}:high": high}
            row |= {f"{name}:verdict": record["verdict"]}
        places += [index] * max(len(own), 1)
        wide.append(row | {"folder": folder})
        records += [record | {"cell": values} for record in own]
        long += [{**record, **accuracy} for record in own or [{}]]
    cells, rows = pd.DataFrame(wide), pd.DataFrame(long)
    varied = (
        _varied(grid).reset_index(names="").set_axis(grid.column_names({*cells, *rows}), axis=1)
    )
    report.records = records
    report.files["sweep.csv"] = as_csv(varied.iloc[:, 1:].join(cells))
    report.frame = varied.iloc[places].reset_index(drop=True).join(rows)


def _varied(grid: Grid) -> pd.DataFrame:
    return pd.DataFrame(list(grid.cells.values()), columns=grid.axes)


def _keyed(varied: pd.DataFrame) -> tuple[pd.DataFrame, list[list[str]]]:
    """Replace values that are too long for an axis label by numbers, and return the key."""
    key: list[list[str]] = []
    for axis, values in varied.items():
        if is_numeric_dtype(values) and not is_bool_dtype(values):
            continue
        varied[axis] = values = values.map(str)
        texts = values.unique().tolist()
        if len(texts) * (max(map(len, texts)) + 1) > _AXIS_WIDTH:
            marks = {text: f"#{len(key) + number}" for number, text in enumerate(texts, 1)}
            key += [[mark, str(axis), text] for text, mark in marks.items()]
            varied[axis] = values.map(marks)
    return varied, key


def _cells_by_verdict(findings: Mapping[str, Sequence[Result | None]]) -> Table:
    rows = []
    for name, cells in findings.items():
        results = list(filter(None, cells))
        verdicts: Counter[str] = Counter(result.verdict for result in results)
        marks = Counter(mark for result in results for mark in result.marks)
        marked = ", ".join(f"{mark} in {count}" for mark, count in marks.items())
        rows.append([name, *(str(verdicts[verdict]) for verdict in VERDICTS), marked])
    return Table("Cells by verdict", ["Finding", *VERDICTS, "Marked"], rows)


def _headline(
    grid: Grid,
    results: Sequence[Mapping[str, Result]],
    findings: Mapping[str, Sequence[Result | None]],
) -> str:
    text = f"The sweep has {plural(len(results), 'cell')} over {in_words(grid.axes)}."
    if not findings:
        return f"{text} No published finding applies."
    cells = [result for result in next(iter(findings.values())) if result and result.estimate]
    values = [result.estimate.value for result in cells if result.estimate]
    holding = sum(result.verdict == "holds" for result in cells)
    text += f" “{cells[0].finding.claim.removesuffix('.')}” measures from {number(min(values))} "
    text += f"to {number(max(values))}, and holds in {plural(holding, 'cell')}"
    if any(result.fitted for result in cells):
        text += " (the preset was tuned on it)"
    held = [sum(r.counted and r.verdict == "holds" for r in cell.values()) for cell in results]
    if max(held) == 0:
        return f"{text}."
    best = list(grid.cells.values())[int(np.argmax(held))]
    where = ", ".join(f"{name}={value}" for name, value in best.items())
    others = held.count(max(held)) - 1
    where += f" and in {plural(others, 'other cell')}" if others else ""
    return f"{text}. The most findings, {max(held)}, hold at {where}."


def _figures(
    varied: pd.DataFrame,
    findings: Mapping[str, Sequence[Result | None]],
    accuracy: str,
    accuracies: Mapping[str, Sequence[Estimate | None]],
    usual: Mapping[str, Sequence[Estimate | None]],
    chance: Collection[float],
    returns: Mapping[str, Sequence[Estimate | None]],
) -> list[Figure]:
    first, *others = varied
    crossed = len(varied[others].map(str).drop_duplicates()) <= _LINES if others else True
    named = list(findings.items())
    pages = {
        f"-{start // _PANELS + 1}" if start else "": dict(named[start : start + _PANELS])
        for start in range(0, len(named), _PANELS)
    }
    figures = []
    for axis in [first] if crossed else list(varied)[:4]:
        lines = others if crossed else None
        by = "" if axis == first else f"-by-{axis}"
        if returns:
            caption = f"{RETURN} against {axis}, with 95% intervals over models."
            chart = partial(_estimates, returns, RETURN, (0,), axis, lines)
            figures.append(Figure(f"sweep-return{by}", caption, chart))
        caption = (
            f"Each finding's measure against {axis}, with 95% intervals. A finding holds where "
            "the whole interval lies in the green band."
        )
        for page, shown in pages.items():
            chart = partial(_measures, shown, axis, lines)
            figures.append(Figure(f"sweep-measures{by}{page}", caption, chart))
        if usual:
            caption = f"Each measure against {axis} in each condition, with 95% intervals."
            chart = partial(_estimates, usual, "Measured", (), axis, lines)
            figures.append(Figure(f"sweep-overview{by}", caption, chart))
        if accuracies:
            caption = f"{accuracy} against {axis} in each condition, with 95% intervals."
            chart = partial(_estimates, accuracies, accuracy, chance, axis, lines)
            figures.append(Figure(f"sweep-accuracy{by}", caption, chart))
    caption = (
        "Each finding's verdict by the first two swept parameters, with a marker for each cell."
    )
    for page, shown in pages.items() if others else ():
        figures.append(Figure(f"sweep-map{page}", caption, partial(_map, shown)))
    return figures


def _measures(
    findings: Mapping[str, Sequence[Result | None]],
    axis: str,
    lines: Sequence[str] | None,
    varied: pd.DataFrame,
) -> matplotlib.figure.Figure:
    figure, panels = _panels(findings)
    for axes, cells in zip(panels, findings.values(), strict=True):
        estimates = [result.estimate if result else None for result in cells]
        x, y = _trace(axes, varied, axis, lines, estimates)
        _mark(axes, x, y, cells)
        _rule(axes, next(result.finding for result in cells if result))
        axes.set_ylabel("Measured")
    plot.legend(figure)
    return figure


def _estimates(
    named: Mapping[str, Sequence[Estimate | None]],
    ylabel: str,
    chance: Collection[float],
    axis: str,
    lines: Sequence[str] | None,
    varied: pd.DataFrame,
) -> matplotlib.figure.Figure:
    figure, panels = _panels(named, sharey=bool(chance))  # accuracies have one scale
    for axes, estimates in zip(panels, named.values(), strict=True):
        _trace(axes, varied, axis, lines, estimates, marker="o", markersize=4)
        plot.chance_lines(axes, chance)
    for axes in panels[::3]:
        axes.set_ylabel(ylabel)
    if lines:
        plot.legend(figure)
    return figure


def _map(
    findings: Mapping[str, Sequence[Result | None]], varied: pd.DataFrame
) -> matplotlib.figure.Figure:
    figure, panels = _panels(findings)
    for axes, cells in zip(panels, findings.values(), strict=True):
        x, y = _places(axes, "x", varied.iloc[:, 0]), _places(axes, "y", varied.iloc[:, 1])
        shared = pd.DataFrame({"x": x, "y": y}).groupby(["x", "y"])["x"]
        size = shared.transform("size")
        _mark(axes, x + 0.7 * (shared.cumcount() - (size - 1) / 2) / size, y, cells)
        axes.margins(0.12)
    plot.legend(figure)
    return figure


def _panels(titles: Collection[str], **options: Any) -> tuple[matplotlib.figure.Figure, list[Axes]]:
    columns = min(len(titles), 3)
    size = (3.1, 2.4) if columns == 3 else (7 / columns, 3.2)
    figure, panels = plot.panels(columns, -(-len(titles) // columns), size, **options)
    for axes, title in zip(panels, titles, strict=False):
        axes.set_title(plot.literal(title), fontsize=9)
    for axes in panels[len(titles) :]:
        axes.remove()
    return figure, panels[: len(titles)]


def _trace(
    axes: Axes,
    varied: pd.DataFrame,
    axis: str,
    lines: Sequence[str] | None,
    estimates: Sequence[Estimate | None],
    **style: Any,
) -> tuple[pd.Series, pd.Series]:
    """Plot estimates against `axis`, with a line for each value of `lines`. Return x and y."""
    x = _places(axes, "x", varied[axis]).astype(float)
    y = pd.Series([estimate.value if estimate else np.nan for estimate in estimates])
    ends = np.array([(e and e.interval) or (np.nan, np.nan) for e in estimates])
    rows = varied[list(lines or [])].to_dict("index").values()
    names = pd.Series([", ".join(f"{k}={v}" for k, v in row.items()) for row in rows])
    numeric = is_numeric_dtype(varied[axis])
    for index, name in enumerate(names.unique()):
        own = x[names == name].sort_values().index
        if varied[axis].map(str).nunique() <= _LEVELS:  # keeps the intervals apart
            x[own] += 0.3 * (index - (names.nunique() - 1) / 2) / names.nunique()
        colour = _LINE_COLOURS[index] if lines else "#777777"
        joined = "-" if lines is not None and numeric else ""
        axes.plot(
            x[own],
            y[own],
            linestyle=joined,
            linewidth=1,
            color=colour,
            label=plot.literal(name),
            **style,
        )
        axes.vlines(x[own], *ends[own].T, color=colour, linewidth=1)
    axes.margins(x=0.08, y=0.12)
    return x, y


def _mark(axes: Axes, x: pd.Series, y: pd.Series, cells: Sequence[Result | None]) -> None:
    """Mark each cell's verdict; hollow where it is on a finding that the preset was tuned on."""
    verdicts = np.array([result.verdict if result else "not-applicable" for result in cells])
    fitted = np.array([bool(result and result.fitted) for result in cells])
    size = 40 if len(cells) <= _LISTED_CELLS else 14
    for verdict, (marker, colour) in MARKS.items():
        for tuned, face, label in (
            (False, colour, verdict),
            (True, "white", f"{verdict} (tuned)"),
        ):
            if (chosen := (verdicts == verdict) & (fitted == tuned) & y.notna()).any():
                style: Any = {"marker": marker, "facecolors": face, "edgecolors": colour}
                axes.scatter(x[chosen], y[chosen], size, label=label, zorder=3, **style)


def _rule(axes: Axes, finding: Finding) -> None:
    """Draw the published value, and shade the region in which the finding holds."""
    rule = finding.rule
    if finding.published is not None:
        axes.axhline(
            finding.published, color=plot.PEOPLE, linestyle="--", linewidth=1, label="published"
        )
    shown = [
        end
        for end in (rule.low, rule.high, finding.published)
        if end is not None and np.isfinite(end)
    ]
    low, high = min(axes.get_ylim()[0], *shown), max(axes.get_ylim()[1], *shown)
    low, high = low - 0.06 * (high - low), high + 0.06 * (high - low)
    band = max(rule.low, low), min(rule.high, high)
    axes.axhspan(*band, color=MARKS["holds"][1], alpha=0.12, linewidth=0, label="the rule's band")
    axes.set_ylim(low, high)


def _places(axes: Axes, which: str, values: pd.Series) -> pd.Series:
    """Label an axis, and return each cell's coordinate on it."""
    scale: dict[str, Any] = {"label": values.name}
    numeric = is_numeric_dtype(values) and values.notna().all()
    if numeric and values.nunique() > _LEVELS:
        wide = values.min() > 0 and values.max() > 30 * values.min()
        scale["scale"], places = "log" if wide else "linear", values
    else:
        codes, levels = (values if numeric else values.map(str)).factorize(sort=numeric)
        labels = [f"{v:.3g}" if numeric else plot.literal(v) for v in levels]
        scale |= {"ticks": range(len(levels)), "ticklabels": labels}
        places = pd.Series(codes, values.index)
    axes.set(**{which + key: value for key, value in scale.items()})
    return places
