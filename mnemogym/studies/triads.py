"""Do people link A with C after studying AB and BC, and does the schedule matter?"""

from functools import partial

import matplotlib.figure
import numpy as np
import pandas as pd

from mnemogym.envs.triads import TRIADS
from mnemogym.interface import Array
from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate, difference, proportion
from mnemogym.studies.finding import Finding, above, depending_on, within
from mnemogym.studies.measures import ABOVE_CHANCE, Runs, accuracy, other_training, tabulate
from mnemogym.studies.study import Figure, Study
from mnemogym.studies.trials import Trials, responses

ZHOU = (
    "Zhou et al. (2023), Journal of Experimental Psychology: General 152, 2666-2684; means of "
    "their released data"
)
SCHLICHTING = "Schlichting et al. (2015), Nature Communications 6, 8151, as Noh et al. report it"
STREAMS = ("blocked", "interleaved")
_PURE = ("blocked-first", "interleaved-first")

# Accuracy in the explicit test, its standard error and the number of people. AC pools
# Experiments 1a to 1c; the studied pairs were asked in 1c alone.
PEOPLE = {
    "AB\nblocked": Estimate.from_error(0.945, 0.012, 100),
    "AB\ninterleaved": Estimate.from_error(0.953, 0.012, 100),
    "BC\nblocked": Estimate.from_error(0.957, 0.012, 100),
    "BC\ninterleaved": Estimate.from_error(0.942, 0.013, 100),
    "AC\nblocked": Estimate.from_error(0.803, 0.016, 180),
    "AC\ninterleaved": Estimate.from_error(0.833, 0.013, 180),
}
_MARGIN = 0.05  # about three standard errors of people's means
_SMALLEST_COSINE = 0.01
_DESIGN = {"repetitions": 30, "triads": 6, "chain_length": 3}
# In the one list of Noh, Zhou et al., blocked and interleaved triads also differ in direction.
_LIKE_STREAMS = {"directions": {"per-trial", "per-pair"}}


def _scores(run: Trials, *pairs: str, **equal: str) -> pd.Series:
    return accuracy(run, condition="hybrid", pair=pairs, **equal)


def _accuracy(run: Trials, pairs: tuple[str, ...], **equal: str) -> Estimate:
    return proportion(_scores(run, *pairs, **equal), run.people)


def _schedule_effect(run: Trials) -> Estimate:
    blocked, interleaved = (_scores(run, "AC", stream=stream) for stream in STREAMS)
    return difference(interleaved, blocked)


def _studied_lead(run: Trials) -> Estimate:
    return difference(_scores(run, "AB", "BC"), _scores(run, "AC"))


def _a_with_c(hidden: Array) -> Array:
    from mnemogym.agents.sparsity.cohort import cosines  # which loads Numba

    return np.diagonal(cosines(hidden)[:, 0::3, 2::3], axis1=1, axis2=2)


def _integration(run: Trials, condition: str) -> pd.DataFrame:
    """Return each unit's mean cosine of A with C, with one column a stream."""
    by_triad, units = responses(run, condition, 3 * TRIADS, _a_with_c)
    return pd.DataFrame(by_triad.reshape(len(units), 2, -1).mean(axis=2), units, list(STREAMS))


def _integration_lead(run: Trials, stream: str, conditions: tuple[str, ...]) -> Estimate:
    table = pd.concat([_integration(run, condition) for condition in conditions])
    return difference(table[stream], table.drop(columns=stream).iloc[:, 0])


def _level(stream: str, sd: float) -> Finding:
    people = PEOPLE[f"AC\n{stream}"]
    return Finding(
        f"triads-inference-{stream}",
        f"After {stream} study of AB and BC pairs, accuracy on the inferred AC pairs is near "
        "people's.",
        "people",
        ZHOU,
        partial(_accuracy, pairs=("AC",), stream=stream),
        within(_MARGIN, of=people.value),
        published=people.value,
        published_error=people.error,
        published_sd=sd,
        options=_LIKE_STREAMS,
        figure="triads-accuracy",
    )


def _draw_accuracy(runs: Runs) -> matplotlib.figure.Figure:
    def measure(run: Trials, group: str) -> Estimate:
        pair, stream = group.split()
        return _accuracy(run, (pair,), stream=stream)

    return plot.bar_chart(tabulate(measure, runs, PEOPLE), "Test accuracy", PEOPLE, ylim=(0, 1.02))


def _draw_integration(runs: Runs) -> matplotlib.figure.Figure:
    series = tabulate(lambda run, name: _integration_lead(run, "interleaved", (name,)), runs)
    return plot.bar_chart(series, "Cosine of A with C:\ninterleaved minus blocked", chance=0)


_INFERENCE = Finding(
    "triads-inference",
    "A is linked with C, though the two were never seen together.",
    "people",
    ZHOU,
    partial(_accuracy, pairs=("AC",)),
    above(ABOVE_CHANCE),
    published=0.818,
    published_sd=0.157,
    pattern=False,
    figure="triads-accuracy",
    derived=True,
)
_FINDINGS = [
    _INFERENCE,
    _level("blocked", sd=0.210),
    _level("interleaved", sd=0.180),
    Finding(
        "triads-schedules-alike",
        "Accuracy on the inferred AC pairs is about the same after interleaved and blocked study "
        "(interleaved minus blocked).",
        "people",
        ZHOU,
        _schedule_effect,
        within(0.07),  # the upper end of people's own interval, rounded up
        published=0.030,
        published_error=0.017,
        published_sd=0.232,
        options=_LIKE_STREAMS,
        requires=[_INFERENCE],
        figure="triads-accuracy",
        derived=True,
    ),
    Finding(
        "triads-studied-accuracy",
        "Accuracy on the studied pairs, AB and BC, is near people's.",
        "people",
        ZHOU,
        partial(_accuracy, pairs=("AB", "BC")),
        within(_MARGIN, of=0.949),
        published=0.949,
        published_error=0.009,
        published_sd=0.094,
        figure="triads-accuracy",
    ),
    Finding(
        "triads-studied-beats-inferred",
        "Accuracy is higher on the studied pairs, AB and BC, than on the inferred AC pairs "
        "(difference in accuracy).",
        "people",
        ZHOU,
        _studied_lead,
        above(0.03),  # about a fifth of people's lead
        published=0.136,
        published_sd=0.145,
        requires=[_INFERENCE],
        figure="triads-accuracy",
        derived=True,
    ),
    Finding(
        "triads-hybrid-interleaving-integrates",
        "When blocked and interleaved triads are studied together (hybrid), interleaving makes the "
        "representations of A and C more similar (difference in cosine similarity).",
        "people",
        ZHOU,
        partial(_integration_lead, stream="interleaved", conditions=("hybrid",)),
        above(_SMALLEST_COSINE),
        options=_LIKE_STREAMS,
        figure="triads-integration",
        note="People's evidence is indirect: in speeded recognition they were right on 0.738 "
        "of interleaved AC pairs and 0.829 of blocked ones, which we read as an integrated "
        "pair seeming studied.",
    ),
    Finding(
        "triads-pure-blocking-integrates",
        "When blocked and interleaved triads are studied in separate phases (pure), blocking makes "
        "the representations of A and C more similar (difference in cosine similarity).",
        "people",
        SCHLICHTING,
        partial(_integration_lead, stream="blocked", conditions=_PURE),
        above(_SMALLEST_COSINE),
        options=_LIKE_STREAMS,
        figure="triads-integration",
        note="In people this is the similarity of fMRI patterns, and depends on the region.",
    ),
]

STUDY = Study(
    "Sparsity-Triads-v0",
    depending_on(_DESIGN, _FINDINGS, design=other_training),
    [
        Figure(
            "triads-accuracy",
            "Accuracy on studied (AB, BC) and inferred (AC) pairs in the hybrid condition, with "
            "95% intervals.",
            _draw_accuracy,
            "The human data are from Zhou et al. (2023).",
        ),
        Figure(
            "triads-integration",
            "The similarity of the representations of A and C after interleaved training, minus "
            "that after blocked training, with 95% intervals. In people it is positive in the "
            "hybrid condition and negative in the others.",
            _draw_integration,
        ),
    ],
)
