"""The report of a power analysis."""

import matplotlib.figure
import numpy as np
import pandas as pd

from mnemogym.fitting.power import Power
from mnemogym.report.report import Report, Table, draw, interval
from mnemogym.runs.spreadsheet import as_csv
from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate, Missing
from mnemogym.studies.study import Figure

ENOUGH = 0.8  # the customary power


def write_power(power: Power) -> Report:
    question, record = power.question, power.record
    finding = question.as_finding(record["env"])
    report = Report(f"Power on {record['env']}", commands=[record["command"]])
    report.notes = [
        f"{finding.claim} An experiment detects this if its whole 95% interval is "
        f"{finding.rule.text}.",
        f"Each share is of {question.count:,} experiments, so its standard error is at most "
        f"{0.5 / np.sqrt(question.count):.3f}. It takes the model's effect as exact, though that "
        f"comes from {question.participants:,} simulated participants a condition.",
        *_spread_notes(power),
    ]
    rows, lines = [], []
    for model in record["models"]:
        results = {size: power.result(model, size) for size in power.sizes}
        if reason := results[power.sizes[0]].get("reason"):
            report.notes.append(f"Under {model} there is no result. {reason}")
            continue
        effect = Estimate(**results[power.sizes[0]]["effect"])
        shares = {size: result["power"] for size, result in results.items()}
        needed = next((f"{n:,}" for n, share in shares.items() if share >= ENOUGH), "none of these")
        rows.append([model, interval(effect), *(f"{x:.2f}" for x in shares.values()), needed])
        lines += [(model, effect.value, size, share) for size, share in shares.items()]
    header = ["Model", "Its effect [95%]", *(f"n = {n:,}" for n in power.sizes)]
    title = "The share of experiments that detect it, by participants in each condition"
    report.tables.append(Table(title, [*header, f"First n with {ENOUGH:.0%}"], rows))
    table = pd.DataFrame(lines, columns=["model", "effect", "participants", "power"])
    report.files["power.csv"] = as_csv(table)
    if picture := draw(Figure("power", "Power by sample size.", _curves), table):
        report.pictures.append(picture)
    report.write(power.folder)
    return report


def _spread_notes(power: Power) -> list[str]:
    if people := power.record["people"]:
        return [f"Participants differ as those in {people} do, around each model's effect."]
    notes = []
    for model, about in power.record["models"].items():
        if (count := len(about["individuals"])) > 1:
            notes.append(f"Under {model}, participants differ as its {count:,} fitted people do.")
        else:
            notes.append(
                f"Warning: under {model} all participants have the same settings. People differ "
                "more, so real power is lower. Give --people, or a --fit by participant."
            )
    return notes


def _curves(table: pd.DataFrame) -> matplotlib.figure.Figure:
    if table.empty:
        raise Missing("No model has a result.")
    figure, (axes,) = plot.panels(size=(6, 3.6))
    for model, rows in table.groupby("model", sort=False):
        axes.plot(rows["participants"], rows["power"], "o-", label=model.replace("$", r"\$"))
    sizes = table["participants"].unique()
    axes.set(xscale="log", xlabel="Participants in each condition", ylabel="Power", ylim=(0, 1.03))
    axes.set_xticks(sizes, map(str, sizes))
    axes.minorticks_off()
    plot.chance_line(axes, ENOUGH)
    plot.legend(figure)
    return figure
