"""Does blocked training help people learn two schemas? (Beukers et al. 2024)"""

from collections.abc import Callable
from functools import partial

import matplotlib.figure
import pandas as pd

from mnemogym.studies import plot
from mnemogym.studies.accuracy import draw_accuracy
from mnemogym.studies.estimate import Estimate, Missing, bootstrap, by_unit, proportion
from mnemogym.studies.finding import Finding, above, depending_on
from mnemogym.studies.human import People, chosen_accuracy, least
from mnemogym.studies.measures import Runs, other_length, tabulate
from mnemogym.studies.study import Figure, Study
from mnemogym.studies.trials import Trials, summary

CITATION = "Beukers et al. (2024), Communications Psychology 2, 28; means of their released data"
BIN, BLOCK = 10, 40  # stories
SMALLEST_LEAD = 0.05  # about a fifth of blocking's lead in people
MARGIN = 0.07  # twice the largest standard error of people's means
LEARNER, NON_LEARNER = 0.9, 0.6  # test accuracy above the one, and below the other
_LATER_BLOCKS = (2, 3, 4)
_LEADS = {
    ("blocked", "interleaved"): "Blocked training beats interleaved training",
    ("early", "interleaved"): "Starting training with two blocks beats interleaving throughout",
    ("early", "middle"): "Two blocks help more at the start of training than in its middle",
    ("early", "late"): "Two blocks help more at the start of training than at its end",
}
_ATTENTIVE = "People's values describe the 45% of them who passed an attention check."


@summary("story")
def learning_curve(rows: pd.DataFrame) -> pd.DataFrame:
    starts = (rows["story"] // BIN * BIN).to_numpy(int)
    return rows.groupby(["unit", starts])["score"].mean().unstack()


@summary("story")
def _lengths(rows: pd.DataFrame) -> pd.Series:
    return rows.groupby("unit")["story"].max() + 1


@summary("story")
def _first_stories(rows: pd.DataFrame) -> pd.DataFrame:
    first = rows[rows["story"].isin([BLOCK * (block - 1) for block in _LATER_BLOCKS])]
    return first.groupby(["unit", (first["story"] // BLOCK + 1).to_numpy(int)])["score"].mean()


def first_story(block: int, data: Trials, condition: str = "blocked") -> pd.Series:
    """Return accuracy on the first story of a block of the blocked curriculum, counted from 1."""
    if condition != "blocked":
        raise Missing("Only the blocked curriculum has these blocks.")
    scores = _first_stories(data, condition)
    return by_unit(scores[scores.index.get_level_values(1) == block])


def learners(data: Trials, condition: str) -> pd.Series:
    # A stored share of exactly 0.9 or 0.6 may be off in its last digits.
    return (chosen_accuracy(data, condition).round(6) > LEARNER).astype(float)


def non_learners(data: Trials, condition: str) -> pd.Series:
    return (chosen_accuracy(data, condition).round(6) < NON_LEARNER).astype(float)


def _smaller_group(condition: str, data: Trials) -> Estimate:
    groups = learners(data, condition), non_learners(data, condition)
    return bootstrap(lambda a, b: min(a.mean(), b.mean()), *groups).clipped()


# What the file of people's statistics holds, beside test accuracy, its spread and the curve.
SAMPLES: dict[str, Callable[[Trials, str], pd.Series]] = {
    "learners": learners,
    "non_learners": non_learners,
    **{f"first_story_of_block_{block}": partial(first_story, block) for block in _LATER_BLOCKS},
}
PEOPLE = People("beukers2024", "beukers", "beukers", CITATION, learning_curve, BIN)


def _split(condition: str) -> Finding:
    shares = [PEOPLE.published(group, condition) for group in ("learners", "non_learners")]
    published = min(shares, key=lambda share: share["published"])
    return PEOPLE.finding(
        f"{condition}-split",
        f"After the {condition} curriculum, participants split into learners and non-learners "
        "(proportion in the smaller group).",
        partial(_smaller_group, condition),
        above(least(published["published"])),
        "learners",
        **published,
        note=f"Learners have a test accuracy above {LEARNER:.0%}, and non-learners below "
        f"{NON_LEARNER:.0%}.",
    )


def _after_change(block: int) -> Finding:
    return PEOPLE.near(
        f"first-story-of-block-{block}",
        f"Accuracy on the first story of block {block} of the blocked curriculum is near people's.",
        lambda data: proportion(first_story(block, data), data.people),
        "block-changes",
        PEOPLE.published(f"first_story_of_block_{block}", "blocked"),
    )


def _draw_block_changes(runs: Runs) -> matplotlib.figure.Figure:
    blocks = {f"block {block}": block for block in _LATER_BLOCKS}
    series = tabulate(lambda data, name: proportion(first_story(blocks[name], data)), runs, blocks)
    people = {
        name: PEOPLE.estimates(f"first_story_of_block_{block}")["blocked"]
        for name, block in blocks.items()
    }
    return plot.bar_chart(series, "Accuracy on the block's first story", people, ylim=(0, 1.02))


def _draw_learners(runs: Runs) -> matplotlib.figure.Figure:
    figure, panels = plot.panels(2, size=(4.2, 3.2 + 0.08 * len(runs)), sharey=True)
    titles = {
        "learners": f"Learners: above {LEARNER:.0%} at test",
        "non_learners": f"Non-learners: below {NON_LEARNER:.0%}",
    }
    for axes, (group, title) in zip(panels, titles.items(), strict=True):
        series = tabulate(partial(_share, group), runs)
        plot.bars(axes, plot.groups_of(series), {plot.PUBLISHED: PEOPLE.estimates(group), **series})
        axes.set(title=title, ylim=(0, 1.02))
    panels[0].set_ylabel("Share of participants")
    plot.legend(figure)
    return figure


def _share(group: str, data: Trials, condition: str) -> Estimate:
    share = proportion(SAMPLES[group](data, condition))
    return Estimate(share.value, share.error, share.interval, share.n)  # without dots at 0 and 1


STUDY = Study(
    "EGO-Beukers-v0",
    depending_on(
        {"layout": "human", "test_stories": 40, "graphs": 2, "story_states": 5, "noise": 0},
        [
            *(
                PEOPLE.lead(*pair, f"{claim} (difference in test accuracy).", above(SMALLEST_LEAD))
                for pair, claim in _LEADS.items()
            ),
            *(PEOPLE.level(name, MARGIN, note=_ATTENTIVE) for name in PEOPLE.estimates()),
            *map(_split, ("middle", "late")),
            *map(PEOPLE.spread, ("blocked", "interleaved")),
            *map(_after_change, _LATER_BLOCKS),
            *map(PEOPLE.whole_curve, PEOPLE.estimates()),
        ],
        design=other_length,
    ),
    [
        Figure(
            "beukers-accuracy",
            "Test accuracy by curriculum, with 95% intervals; a dot is a participant.",
            lambda runs: draw_accuracy(runs, PEOPLE.estimates()),
            "People are the participants of Beukers et al. (2024) who passed an attention "
            "check, 45% of all.",
        ),
        Figure(
            "beukers-learning",
            "Accuracy in bins of ten stories, with one standard error. Vertical lines mark the "
            "blocks and the start of the test. Thin lines, for a single run, are participants.",
            partial(PEOPLE.draw_curves, xlabel="Story", lengths=_lengths),
        ),
        Figure(
            "beukers-block-changes",
            "Accuracy on the first story after each change of block in the blocked curriculum, "
            "with 95% intervals; a dot is a participant.",
            _draw_block_changes,
        ),
        Figure(
            "beukers-learners",
            "The shares of learners and of non-learners, as classified by the accuracy of their "
            "choices at test, with 95% intervals.",
            _draw_learners,
        ),
        Figure(
            "beukers-spread",
            "The SD of test accuracy between participants, with 95% intervals. Models are scored "
            "by their sampled choices, as people are.",
            PEOPLE.draw_spread,
        ),
    ],
)
