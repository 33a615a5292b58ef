"""Planted effects on response times are found, and nothing is found where none was planted."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mnemogym as mg
from mnemogym.errors import UsageError
from mnemogym.fitting.response_times import score

SHIFT, SD = 0.25, 0.3


def replayed(entropy=0.0, surprise=0.0, people=8, steps=500):
    """Return a table whose log times depend on the entropy, and on the last step's surprise."""
    rng, rows = np.random.default_rng(0), people * steps
    table = pd.DataFrame({"entropy": rng.random(rows), "surprise": rng.random(rows)})
    table = table.assign(participant=np.arange(rows) // steps, condition="one", log_likelihood=-1.0)
    location = entropy * table["entropy"] + surprise * np.roll(table["surprise"], 1) - 1
    return table.assign(response_time=SHIFT + np.exp(rng.normal(location, SD)), location=location)


def test_planted_slopes_and_their_gain_are_recovered_despite_outliers():
    table = replayed(0.6, 0.4, people=24)
    table.loc[::101, "response_time"] = np.resize([0.01, 40], 119)
    found = score(table, ["previous_surprise"], []).participants.drop(columns="participant").mean()
    names = ["slope_entropy", "slope_previous_surprise", "shift", "sd", "intercept"]
    assert found[names].tolist() == pytest.approx([0.6, 0.4, SHIFT, SD, -1], rel=0.1)
    # For normal log times, the gain is half the log of the ratio of the two variances.
    assert found["gain"] / 500 == pytest.approx(np.log(1 + 0.52 / 12 / SD**2) / 2, rel=0.1)


def test_useless_predictors_lose_on_held_out_times():
    table = replayed(people=30, steps=100)
    noise = {f"x{i}": np.random.default_rng(i + 1).random(len(table)) for i in range(5)}
    assert score(table.assign(**noise), list(noise), []).participants["gain"].mean() < -1


def test_a_control_takes_the_gain_that_it_explains():
    table = replayed(0.8)
    table["entropy"] = table["entropy"].round()
    table["kind"] = table["entropy"].map({0: "easy", 1: "hard"})
    plain, controlled = (score(table, [], each).participants for each in ([], ["kind"]))
    assert plain["gain"].min() > 50 and controlled["gain"].abs().max() < 1
    assert controlled["slope_kind_hard"].min() > 0


def test_a_missing_text_counts_as_the_mean_and_not_as_the_first_value():
    table = replayed(0.8, people=2)
    kinds = table["entropy"].round().map({0: "easy", 1: "hard"}).mask(table.index % 2 == 0)
    found = score(table.assign(kind=kinds, entropy=0.0), ["kind"], [])
    assert found.filled == {"kind_hard": 0.5}
    assert found.participants["slope_kind_hard"].mean() == pytest.approx(0.4, abs=0.07)


def test_a_models_own_distribution_is_scored_as_it_is():
    table = replayed(0.6, people=2)
    true = stats.lognorm(SD, SHIFT, np.exp(table["location"]))
    times = table["response_time"]
    found = score(table.assign(time_log_likelihood=true.logpdf(times)), [], []).participants
    outliers = stats.cauchy.pdf(np.log(times)) / times
    expected = np.log(0.98 * true.pdf(times) + 0.02 * outliers).sum()
    assert found["log_likelihood"].sum() == pytest.approx(expected)
    assert (found["gain"] > 40).all() and "slope_entropy" not in found
    with pytest.raises(UsageError, match="only the baseline"):
        score(table.assign(time_log_likelihood=0.0), [], ["surprise"])


def test_the_command_reads_a_replays_file_and_names_who_was_left_out(cli, folder):
    table = replayed(0.6, people=3, steps=60)[:130]
    table.assign(participant=table["participant"].map(["001", "NA", "1"].__getitem__)).to_csv(
        "r.csv"
    )
    status, printed = cli("response-times", "r.csv", "--predictor", "surprise", "--out", "times")
    assert status == 0 and "fewer than 30 response times: 1 participant" in printed
    lines = (folder / "times/participants.csv").read_text().splitlines()
    assert [line.split(",")[:2] for line in lines[1:]] == [["001", "60"], ["NA", "60"]]


@pytest.mark.parametrize(
    ("change", "predictors", "message"),
    [
        (lambda t: t.drop(columns="response_time"), [], "no response times"),
        (lambda t: t.drop(columns="entropy"), [], "from `replay`"),
        (lambda t: t[:20], [], "Nobody has 30"),
        (lambda t: t, ["suprise"], "surprise"),
        (lambda t: t, ["response_time"], "to be predicted"),
        (lambda t: t.assign(empty=np.nan), ["empty"], "no value"),
    ],
)
def test_bad_input_is_refused(change, predictors, message):
    with pytest.raises(UsageError, match=message):
        mg.response_times(change(replayed(people=1)), predictors=predictors)
