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
        f"Each share is of {question.count:,} experiments, so its standard error is at most "
        f"{0.5 / np.sqrt(question.count):.3f}. It takes the model's effect as exact, though that "
        f"comes from {question.participants:,} simulated participants a condition.",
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
            f"Of the sizes that were tried, a power of {ENOUGH:.0%} takes this many participants a "
            f"condition: {', '.join(needs)}."
        )
    header = ["Model", "Its effect [95%]", *(f"n = {n:,}" for n in power.sizes)]
    title = "The share of experiments that detect it, by participants in each condition"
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
        note = f"Participants differ as those in {people} do, around each model's effect."
    elif published:
        sds = " and ".join(f"{sd:.3f}" for sd in record["statistics"])
        note = f"Participants differ normally, with the SD of the published statistics: {sds}."
        if power.question.within:
            note += " One person's conditions are taken to be uncorrelated."
    elif (count := len(record["models"][model]["individuals"])) > 1:
        note = f"Under {model}, participants differ as its {count:,} fitted people do."
    else:
        report.warnings.append(
            f"Under {model} all participants have the same settings. People differ more, so real "
            "power is lower. Give a run of people, or a fit by participant."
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
