import pandas as pd

from mnemogym.studies.plot import curve_chart


def test_no_panel_of_curves_is_cut_off():
    def rows(*scores):
        return pd.DataFrame({"trial": [0, 1], "score": scores})

    figure = curve_chart(
        {"agent": {"easy": rows(0.8, 0.9), "hard": rows(0.1, 1)}}, "trial", "Trial"
    )
    for axes in figure.axes:
        low, high = axes.get_ylim()
        assert low <= 0.1 and high >= 1
