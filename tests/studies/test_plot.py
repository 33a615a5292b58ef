import pandas as pd
import pytest

from mnemogym.studies.estimate import mean
from mnemogym.studies.plot import bar_chart, curve_chart, literal


def test_no_panel_of_curves_is_cut_off():
    def rows(*scores):
        return pd.DataFrame({"trial": [0, 1], "score": scores})

    figure = curve_chart(
        {"agent": {"easy": rows(0.8, 0.9), "hard": rows(0.1, 1)}}, "trial", "Trial"
    )
    for axes in figure.axes:
        low, high = axes.get_ylim()
        assert low <= 0.1 and high >= 1


@pytest.mark.parametrize("label", ["__main__:Mine", "_x", "costs $1 or $2"])
def test_no_label_leaves_the_legend(label):
    rows = pd.DataFrame({"trial": [0, 1], "score": [0.8, 0.9]})
    for figure in (
        curve_chart({label: {"easy": rows}}, "trial", "Trial"),
        bar_chart({label: {"easy": mean(rows["score"])}}, "Accuracy"),
    ):
        (text,) = figure.legends[0].get_texts()
        assert text.get_text().replace("\\$", "$").strip() == label
        assert literal(text.get_text()) == text.get_text()


def test_a_bar_has_a_dot_for_each_unit():
    figure = bar_chart({"agent": {"easy": mean(pd.Series([0.6, 0.7, 0.9]))}}, "Accuracy")
    (dots,) = (line for line in figure.axes[0].lines if line.get_gid() == "individuals")
    assert list(dots.get_ydata()) == [0.6, 0.7, 0.9]
