"""The predictive check in a fit's report."""

from functools import partial
from math import ceil

import matplotlib.figure
import pandas as pd

from mnemogym.fitting.predictive import PARTS, SIMULATIONS, read_checks
from mnemogym.fitting.results import Fit
from mnemogym.report.report import Report, draw
from mnemogym.report.table import NONE, Table, interval, number
from mnemogym.studies import plot
from mnemogym.studies.estimate import mean
from mnemogym.studies.study import Figure

_ACROSS = 3  # panels in a row
_AGAINST = ["Model's", "Difference [95%]", "r over participants"]


def add_predictive_check(report: Report, fit: Fit) -> None:
    """Add a table and a figure for each run, the figure after the fit's own."""
    for index, source in enumerate(fit.sources):
        checks = read_checks(fit, index)
        report.warnings += [
            f"{model} has no predictive check on {source['label']}. {check['failure']}"
            for model, check in checks.items()
            if "failure" in check
        ]
        tables = {name: pd.DataFrame(check.get("rows", {})) for name, check in checks.items()}
        if not (tables := {name: rows for name, rows in tables.items() if len(rows)}):
            continue
        how = f"is simulated {SIMULATIONS} times on their schedule, and makes its own choices"
        if any(check.get("follows") for check in checks.values()):
            how = (
                "predicts each choice from that participant's earlier ones. This is an easy check, "
                "used because the run does not record the outcomes of unchosen options"
            )
        where, suffix = (f" on {source['label']}", f"-{index + 1}") if fit.sources[1:] else ("", "")
        graded = any(check.get("graded") for check in checks.values())
        measure = "accuracy" if graded else "share of action 0"
        note = f"The {measure} over the whole session. Each participant's fitted model {how}."
        header = ["Model", "Condition", f"Observed {measure}", *_AGAINST]
        report.tables.insert(index, Table(f"Predictive check{where}", header, _rows(tables), note))
        caption = (
            f"Predictive check{where}. Each participant's fitted model {how}. Above: the mean "
            f"{measure} through the session, with its standard error. Below: the model against the "
            "data, with a dot for each participant. The dotted line marks equality."
        )
        figure = Figure(f"fit-predictive{suffix}", caption, partial(_draw, measure))
        place = sum(picture.id.startswith("fit-") for picture in report.pictures)
        report.pictures[place:place] = filter(None, [draw(figure, tables, report.palette)])


def _by_person(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.groupby("participant")[["person", "model"]].mean()


def _rows(tables: dict[str, pd.DataFrame]) -> list[list[str]]:
    lines = []
    for model, table in tables.items():
        for condition, rows in table.groupby("condition"):
            own = _by_person(rows)
            varies = len(own) > 2 and (own.std() > 1e-6).all()
            r = number(own["person"].corr(own["model"])) if varies else NONE
            gap = interval(mean(own["model"] - own["person"]))
            lines.append([model, str(condition), *map(number, own.mean()), gap, r])
    return lines


def _draw(measure: str, tables: dict[str, pd.DataFrame]) -> matplotlib.figure.Figure:
    first, colours = next(iter(tables.values())), plot.colours(["observed", *tables])
    conditions = first["condition"].unique()
    counts = len(conditions), len(tables)
    heights = [ceil(count / _ACROSS) for count in counts]
    figure = matplotlib.figure.Figure((7.6, 0.4 + 2.5 * sum(heights)), layout="constrained")
    grid, panels = figure.add_gridspec(2, height_ratios=heights), []
    for place, (count, rows) in enumerate(zip(counts, heights, strict=True)):
        cells = grid[place].subgridspec(rows, ceil(count / rows))
        own = [figure.add_subplot(cells[0])]
        panels.append(own + [figure.add_subplot(cells[i], sharey=own[0]) for i in range(1, count)])

    for axes, condition in zip(panels[0], conditions, strict=True):
        series = [(first, "person", "observed", colours["observed"])]
        series += [(rows, "model", model, colours[model]) for model, rows in tables.items()]
        for table, column, label, colour in series:
            rows = table[table["condition"] == condition].set_index("participant")
            rows = rows.assign(share=(rows["part"] + 0.5) / PARTS)
            plot.curve(axes, rows, "share", column, label=label, color=colour)
        axes.set(xlabel="Share of the session", xlim=(0, 1))
        axes.set_title(condition if conditions[1:].size else "", parse_math=False)
    for axes, (model, rows) in zip(panels[1], tables.items(), strict=True):
        people, label = _by_person(rows), f"_{plot.literal(model)}"
        x, y = people.to_numpy().T
        axes.scatter(x, y, s=10, c=colours[model], alpha=0.6, lw=0, label=label)
        ends = [people.min(axis=None), people.max(axis=None)]
        axes.plot(ends, ends, color=plot.PEOPLE, linewidth=0.8, linestyle=":", gid="chance")
        axes.set(xlabel=f"Observed {measure}", box_aspect=1)
        axes.set_title(model, parse_math=False)
    panels[0][0].set_ylabel(measure.capitalize())
    panels[1][0].set_ylabel(f"The model's {measure}")
    plot.legend(figure)
    return figure
