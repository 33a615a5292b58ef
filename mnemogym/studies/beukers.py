"""Does blocked training help people learn two schemas? (Beukers et al. 2024)"""

from functools import partial

import matplotlib.figure

from mnemogym.studies import plot
from mnemogym.studies.accuracy import PublishedAccuracy, draw_accuracy
from mnemogym.studies.estimate import Estimate
from mnemogym.studies.finding import above
from mnemogym.studies.measures import Runs, answers, tabulate
from mnemogym.studies.study import Figure, Study

CITATION = "Beukers et al. (2024), Communications Psychology 2, 28; means of their released data"

# Test accuracy: the mean, its standard error and the number of people.
_PUBLISHED = {
    "blocked": (0.8919, 0.0204, 59),
    "interleaved": (0.6135, 0.0214, 63),
    "early": (0.9082, 0.0198, 43),
    "middle": (0.6867, 0.0309, 44),
    "late": (0.7445, 0.0353, 36),
}
PEOPLE = {condition: Estimate.from_error(*row) for condition, row in _PUBLISHED.items()}
_ACCURACY = PublishedAccuracy("beukers", CITATION, PEOPLE, {"layout": "human"})

SMALLEST_LEAD = 0.05  # about a fifth of blocking's lead in people
MARGIN = 0.07  # twice the largest standard error of people's means
_LEADS = {
    ("blocked", "interleaved"): "Blocked training beats interleaved training at test.",
    ("early", "interleaved"): "Two blocks at the start beat interleaving throughout.",
    ("early", "middle"): "Two blocks help more at the start than in the middle.",
    ("early", "late"): "Two blocks help more at the start than at the end.",
}


def _learning(runs: Runs) -> matplotlib.figure.Figure:
    series = tabulate(
        lambda run, condition: answers(run, ["story"], condition=condition)[["story", "score"]],
        runs,
    )
    return plot.curve_chart(series, "story", "Story", ylim=(0, 1.02), bin_width=4)


STUDY = Study(
    "EGO-Beukers-v0",
    [
        *(_ACCURACY.lead(*pair, claim, above(SMALLEST_LEAD)) for pair, claim in _LEADS.items()),
        *(_ACCURACY.level(condition, MARGIN) for condition in PEOPLE),
    ],
    [
        Figure(
            "beukers-accuracy",
            "Test accuracy by curriculum, with 95% intervals. People: Beukers et al. (2024).",
            partial(draw_accuracy, people=PEOPLE),
        ),
        Figure(
            "beukers-learning",
            "Accuracy over the session, in bins of four stories, with one standard error. In the "
            "published curricula the test begins at story 160.",
            _learning,
        ),
    ],
)
