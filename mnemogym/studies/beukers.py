"""Does blocked training help people learn two schemas? (Beukers et al. 2024)"""

from collections.abc import Mapping
from functools import partial
from math import hypot

import matplotlib.figure

from mnemogym.runs.run import Run
from mnemogym.studies import plot
from mnemogym.studies.accuracy import FinalAccuracy, draw_accuracy
from mnemogym.studies.estimate import Estimate
from mnemogym.studies.finding import Finding, above, within
from mnemogym.studies.measures import answers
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

_SMALLEST_LEAD = 0.05  # about a fifth of blocking's lead in people
_MARGIN = 0.07  # twice the largest standard error of people's means
_STORIES_A_POINT = 4


def _lead(better: str, worse: str, claim: str) -> Finding:
    (first, first_error, _), (second, second_error, _) = _PUBLISHED[better], _PUBLISHED[worse]
    return Finding(
        f"beukers-{better}-beats-{worse}",
        claim,
        "people",
        CITATION,
        FinalAccuracy(better, minus=worse),
        above(_SMALLEST_LEAD),
        published=round(first - second, 4),
        published_error=round(hypot(first_error, second_error), 4),
        options={"layout": "human"},
        figure="beukers-accuracy",
    )


def _level(condition: str) -> Finding:
    value, error, _ = _PUBLISHED[condition]
    return Finding(
        f"beukers-{condition}-accuracy",
        f"Test accuracy after the {condition} curriculum is near people's.",
        "people",
        CITATION,
        FinalAccuracy(condition),
        within(_MARGIN, of=value),
        published=value,
        published_error=error,
        options={"layout": "human"},
        figure="beukers-accuracy",
    )


def _learning(runs: Mapping[str, Run]) -> matplotlib.figure.Figure:
    conditions = list(dict.fromkeys(name for run in runs.values() for name in run.conditions))
    columns = min(len(conditions), 3)
    figure, panels = plot.panels(columns, -(-len(conditions) // columns), (3.1, 2.4), sharey=True)
    for axes, condition in zip(panels, conditions, strict=False):
        for colour, (label, run) in zip(plot.COLOURS * len(runs), runs.items(), strict=False):
            if condition in run.conditions:
                rows = answers(run, ["story"], condition=condition)[["story", "score"]]
                middle = rows["story"] // _STORIES_A_POINT * _STORIES_A_POINT + _STORIES_A_POINT / 2
                plot.curve(axes, rows.assign(story=middle), "story", label=label, color=colour)
        axes.set(title=condition, xlabel="Story", ylim=(0, 1.02))
        plot.chance_line(axes)
    for axes in panels[::columns]:
        axes.set_ylabel("Accuracy")
    for axes in panels[len(conditions) :]:
        axes.remove()
    plot.legend(figure, columns)
    return figure


STUDY = Study(
    "EGO-Beukers-v0",
    [
        _lead("blocked", "interleaved", "Blocked training beats interleaved training at test."),
        _lead("early", "interleaved", "Two blocks at the start beat interleaving throughout."),
        _lead("early", "middle", "Two blocks help more at the start than in the middle."),
        _lead("early", "late", "Two blocks help more at the start than at the end."),
        *map(_level, _PUBLISHED),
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
