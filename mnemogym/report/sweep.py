"""A sweep's report: one table, and a map of where each finding holds."""

import shlex
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.figure
import pandas as pd
from matplotlib.axes import Axes

from mnemogym.report.commands import command
from mnemogym.report.report import MARKS, VERDICTS, Report, Table, draw, interval
from mnemogym.runs.grid import Grid
from mnemogym.runs.spreadsheet import as_csv
from mnemogym.studies import plot
from mnemogym.studies.accuracy import by_condition
from mnemogym.studies.result import judge
from mnemogym.studies.study import Figure

_LISTED_CELLS = 40
_LEVELS = 12  # an axis with more distinct numbers is drawn to scale


def sweep_report(folder: Path) -> Report:
    grid = Grid(folder)
    first = grid.first()
    records: list[dict[str, Any]] = []
    rows, accuracies = [], []
    for values, run in grid:
        scores = by_condition(run)
        accuracies.append(
            [*map(str, values.values()), *map(interval, map(scores.get, run.conditions))]
        )
        row = values | {f"accuracy:{name}": estimate.value for name, estimate in scores.items()}
        for result in judge(run):
            record = result.record()
            records.append(record | {"cell": values})
            low, high = record["interval"] or (None, None)
            entries = {
                "": record["measured"],
                ":low": low,
                ":high": high,
                ":verdict": result.verdict,
            }
            row |= {record["id"] + suffix: entry for suffix, entry in entries.items()}
        rows.append(row | {"folder": run.folder.name})
    table = pd.DataFrame(rows)
    claims = {r["id"]: r["claim"] for r in records if r["measured"] is not None}

    report = Report(f"A sweep of {first.agent} on {first.env}", records=records)
    report.files["sweep.csv"] = as_csv(table)
    report.notes.append(
        f"{len(table):,} cells over {', '.join(grid.axes)}, with {first.record['participants']:,} "
        "participants a condition in each. sweep.csv has a row for each cell. A cell that is "
        "picked for its verdicts is a fit: test it on another seed."
    )
    counts = [
        [name, *(str((table[f"{name}:verdict"] == v).sum()) for v in VERDICTS)] for name in claims
    ]
    if counts:
        report.tables.append(Table("Cells by verdict", ["Finding", *VERDICTS], counts))
        caption = "Where each finding holds. Cells that share a place are set side by side."
        if picture := draw(Figure("sweep-map", caption, partial(_map, grid.axes, claims)), table):
            report.pictures.append(picture)
        report.appendix.append(Table("The findings", ["Finding", "Claim"], list(claims.items())))
    if len(table) <= _LISTED_CELLS:
        report.tables.append(Table("Test accuracy", [*grid.axes, *first.conditions], accuracies))
    tensorboard = shlex.join(["tensorboard", "--logdir", str(grid.folder)])
    report.commands = [command("evaluate", grid.folder), tensorboard]
    return report


def _map(
    axes_names: Sequence[str], findings: Collection[str], table: pd.DataFrame
) -> matplotlib.figure.Figure:
    """One axis shows the measure itself; two or more show the verdicts over the first two."""
    columns = min(len(findings), 3)
    figure, panels = plot.panels(columns, -(-len(findings) // columns), (3.3, 2.6))
    for axes, name in zip(panels, findings, strict=False):
        x = _places(axes, "x", table[axes_names[0]])
        if len(axes_names) == 1:
            y = table[name].astype(float)
            ends = table[[f"{name}:low", f"{name}:high"]].astype(float).to_numpy().T
            axes.vlines(x, *ends, color="#888888", linewidth=1)
            axes.set_ylabel("Measured")
        else:
            y = _places(axes, "y", table[axes_names[1]])
            shared = pd.DataFrame({"x": x, "y": y}).groupby(["x", "y"])["x"]
            size = shared.transform("size")
            x = x + 0.7 * (shared.cumcount() - (size - 1) / 2) / size
        for verdict, (marker, colour) in MARKS.items():
            if (chosen := table[f"{name}:verdict"] == verdict).any():
                axes.scatter(
                    x[chosen], y[chosen], 45, colour, marker=marker, label=verdict, zorder=3
                )
        axes.set_title(name, fontsize=9)
        axes.margins(0.12)
    for axes in panels[len(findings) :]:
        axes.remove()
    plot.legend(figure, 4)
    return figure


def _places(axes: Axes, which: str, values: pd.Series) -> pd.Series:
    """Label an axis, and return each cell's place on it."""
    scale: dict[str, Any] = {"label": values.name}
    numeric = pd.api.types.is_numeric_dtype(values) and values.notna().all()
    if numeric and values.nunique() > _LEVELS:
        wide = values.min() > 0 and values.max() > 30 * values.min()
        scale["scale"], places = "log" if wide else "linear", values
    else:
        codes, levels = (values if numeric else values.map(str)).factorize(sort=numeric)
        labels = [f"{v:.3g}" if numeric else v[:16].replace("$", r"\$") for v in levels]
        scale |= {"ticks": range(len(levels)), "ticklabels": labels}
        places = pd.Series(codes, values.index)
    axes.set(**{which + key: value for key, value in scale.items()})
    return places
