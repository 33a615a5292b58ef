"""The report of a power analysis."""

from pathlib import Path

import matplotlib.figure
import numpy as np
import pandas as pd

from mnemogym.files import as_csv
from mnemogym.fitting.power import ENOUGH, Power
from mnemogym.report.report import Report, draw
from mnemogym.report.table import Table, interval
from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate, Missing
from mnemogym.studies.study import Figure


def power_report(folder: Path) -> Report:
    power = Power(folder)
    question, record = power.question, power.record
    report = Report(f"Power on {record['env']}", commands=record["command"].splitlines())
    report.warnings = list(record.get("warnings", ()))
    report.notes = [
        "{} An experiment detects this if its whole 95% interval is {}.".format(*power.claim()),
        f"Each estimate of power comes from {question.count:,} simulated experiments, so its "
        f"standard error is at most {0.5 / np.sqrt(question.count):.3f}. The model's effect size "
        f"is treated as exact, although it is estimated from {question.participants:,} simulated "
        "participants per condition.",
    ]
    rows, lines, needs = [], [], []
    for model in record["models"]:
        results = {size: power.result(model, size) for size in power.sizes}
        first = results[power.sizes[0]]
        if reason := first.get("reason"):
            report.warnings.append(f"Under {model} there is no result. {reason}")
            continue
        _describe_spread(report, power, model, first.get("published_spread", False))
        effect = Estimate(**first["effect"])
        shares = {size: result["power"] for size, result in results.items()}
        needed = next((f"{n:,}" for n, share in shares.items() if share >= ENOUGH), "")
        cells = [f"{share:.2f}" for share in shares.values()]
        rows.append([model, interval(effect), *cells, needed or "none of these"])
        lines += [(model, effect.value, size, share) for size, share in shares.items()]
        needs.append(f"{needed or f'more than {power.sizes[-1]:,}'} under {model}")
    report.headline = "No model has a result."
    if needs:
        report.headline = (
            f"The smallest sample size tried that gives a power of {ENOUGH:.0%}, in participants "
            f"per condition: {', '.join(needs)}."
        )
    header = ["Model", "Its effect [95%]", *(f"n = {n:,}" for n in power.sizes)]
    title = "Power, by number of participants per condition"
    report.key_tables.append(
        Table(title, [*header, f"First n with {ENOUGH:.0%}"], rows, id="power")
    )
    report.frame = pd.DataFrame(lines, columns=["model", "effect", "participants", "power"])
    report.files["power.csv"] = as_csv(report.frame)
    if picture := draw(Figure("power", "Power by sample size.", _curves), report.frame):
        report.pictures.append(picture)
    return report


def _describe_spread(report: Report, power: Power, model: str, published: bool) -> None:
    record = power.record
    if people := record["people"]:
        note = f"Each model gives the mean effect. The variability around it comes from {people}."
    elif published:
        sds = " and ".join(f"{sd:.3f}" for sd in record["statistics"])
        note = f"Participants' scores are normally distributed, with the published SD: {sds}."
        if power.question.within:
            note += " A participant's scores in different conditions are assumed uncorrelated."
    elif (count := len(record["models"][model]["individuals"])) > 1:
        note = f"Under {model}, participants take the settings fitted to each of {count:,} people."
    else:
        report.warnings.append(
            f"Under {model} all participants have the same settings. Real people vary more, so the "
            "true power is lower. Give a run of people, or a fit by participant."
        )
        return
    if note not in report.notes:
        report.notes.append(note)


def _curves(table: pd.DataFrame) -> matplotlib.figure.Figure:
    if table.empty:
        raise Missing("No model has a result.")
    figure, (axes,) = plot.panels(size=(6, 3.6))
    for model, rows in table.groupby("model", sort=False):
        axes.plot(rows["participants"], rows["power"], "o-", label=plot.literal(model))
    sizes = table["participants"].unique()
    axes.set(xscale="log", xlabel="Participants in each condition", ylabel="Power", ylim=(0, 1.03))
    axes.set_xticks(sizes, map(str, sizes))
    axes.minorticks_off()
    plot.chance_line(axes, ENOUGH)
    plot.legend(figure)
    return figure
