import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from mnemogym.files import as_csv
from mnemogym.report.figure_data import figure_data
from mnemogym.report.table import Table, interval, number
from mnemogym.report.verdicts import preset_tally
from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate


def test_csv_has_the_unrounded_numbers_and_no_formula():
    estimate = Estimate(-0.123456, 0.01, (-0.2, -0.04), 9)
    rows = [["=1+1", interval(estimate), number(2.71828, 0.5), "1,200"], ["007", "–", "–", "−3"]]
    table = Table("T", ["Agent", "Lead [95%]", "Level", "N"], rows)
    assert rows[0][1:3] == ["−0.123 [−0.200, −0.040]", "2.72 ± 0.50"]
    assert as_csv(table.frame()).splitlines() == [
        "Agent,Lead,Lead (low),Lead (high),Level,Level (error),N",
        "'=1+1,-0.123456,-0.2,-0.04,2.71828,0.5,1200",
        "007,,,,,,-3",
    ]


def test_latex_keeps_a_users_text_as_text():
    rows = [[r"[a] 50% & \input{x} $_#^~<", number(-1.0, 0.25)], ["*λ\nα", "–"]]
    lines = Table("One\ntwo", ["a_b", "c"], rows).latex().splitlines()
    assert lines[0].startswith("% One two")
    assert lines[1:] == [
        r"\begin{tabular}{ll}",
        r"\toprule",
        r"a\_b & c \\",
        r"\midrule",
        r"{[}a] 50\% \& \textbackslash{}input\{x\} \$\_\#\textasciicircum{}\textasciitilde{}"
        r"\textless{} & $-$1.000 $\pm$ 0.250 \\",
        r"{*}$\lambda$ $\alpha$ & -- \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_bars_keep_their_group_interval_and_individuals():
    mine = {"early": Estimate(0.7, 0.1, (0.6, 0.8), 2, (0.65, 0.75))}
    people = {"early": Estimate(0.75, 0.1, (0.5, 0.9), 9)}
    data = figure_data(plot.bar_chart({"_$mine": mine}, "Accuracy", people))
    bars = data[data["mark"] == "bar"]
    assert bars[["series", "x_name", "y", "low", "high"]].to_numpy().tolist() == [
        ["people (source study)", "early", 0.75, 0.5, 0.9],
        ["_$mine", "early", 0.7, 0.6, 0.8],
    ]
    dots = data[data["mark"] == "individual"]
    assert dots[["series", "y"]].to_numpy().tolist() == [["_$mine", 0.65], ["_$mine", 0.75]]


def test_overlapping_curves_keep_their_own_bands():
    figure = Figure()
    axes = figure.subplots()
    for label, middle, reach in (("a", np.array([1.0, 2.0]), 3), ("b", np.array([1.5, 2.5]), 1)):
        (line,) = axes.plot([10, 20], middle, label=label)
        axes.fill_between([10, 20], middle - reach, middle + reach, color=line.get_color())
    assert figure_data(figure)[["series", "x", "y", "low", "high"]].to_numpy().tolist() == [
        ["a", 10, 1, -2, 4],
        ["a", 20, 2, -1, 5],
        ["b", 10, 1.5, 0.5, 2.5],
        ["b", 20, 2.5, 1.5, 3.5],
    ]


@pytest.mark.parametrize("origin", ["upper", "lower"])
def test_an_images_cells_are_named_by_their_ticks(origin):
    figure = Figure()
    axes = figure.subplots()
    figure.colorbar(axes.imshow([[1, 2, 3], [4, 5, 6]], origin=origin))
    axes.set(xticks=range(3), xticklabels=list("abc"), yticks=range(2), yticklabels=["top", "low"])
    data = pd.read_csv(io.StringIO(as_csv(figure_data(figure))))
    cells = data.set_index(["y_name", "x_name"])["value"]
    assert len(cells) == 6 and (cells["top", "c"], cells["low", "a"]) == (3, 4)


def test_a_papers_tally_keeps_presets_sources_and_tuned_findings_apart():
    def entry(label, source, verdict, counted=True, measured=0.1, cause=""):
        return locals() | {"agent": label.split()[0]}

    table = preset_tally(
        [
            entry("ego (reference)", "people", "holds"),
            entry("lstm", "people", "fails"),
            entry("ego (reference, protocol=sim)", "model", "undecided"),
            entry("ego (reference)", "people", "holds", counted=False),
            entry("ego (reference)", "people", "not-applicable", False, cause="experiment"),
            entry("ego (paper)", "people", "fails"),
        ]
    )
    assert table.rows == [
        ["ego (reference)", "1 / 0 / 0", "0 / 0 / 1", "1"],
        ["ego (paper)", "0 / 1 / 0", "–", "0"],
        ["lstm", "0 / 1 / 0", "–", "0"],
    ]
