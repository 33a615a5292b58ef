"""Does a familiar scene make people use their memories, and a novel one make them form new ones?"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate, Missing, bootstrap, mean
from mnemogym.studies.finding import Finding, Rule, ability, above, depending_on
from mnemogym.studies.measures import Runs, available
from mnemogym.studies.study import Figure, Study
from mnemogym.studies.trials import Trials, summary

MODEL_PAPER = "Lu, Norman & Shohamy"
_DS16 = "Duncan & Shohamy (2016), Journal of Experimental Psychology: General 145, 1420"
_D19 = "Duncan, Semmler & Shohamy (2019), Journal of Cognitive Neuroscience 31, 1455"

SLOPE = "slope of P(choosing the old card) on its value"
# People's effect sizes are not known to us, so the bar is low: a choice that moves by five
# points from the worst old card to the best.
_SMALLEST_SLOPE = 0.05
_DIRECTION_ONLY = f"We have only the direction of people's effect, as {MODEL_PAPER} report it."
INTERVALS = "Means with 95% bootstrap intervals; a dot is a trained model or a participant."
_COLOURS = dict(
    zip(("familiar", "novel", "pro-episodic", "anti-episodic"), plot.COLOURS, strict=False)
)
_OTHER = plot.COLOURS[-1]  # of a line that is no scene or published condition
_MOST_DOTS = 30  # beyond this, units hide each other
_TRIALS_SHOWN = 16  # after a reversal; the shortest block
QUINTILES = 5
AFTER_REVERSAL = range(1, 9)  # on trial 0 nobody can know of the reversal yet
_OLD_CARD = ("choice", "old_side", "left_value", "right_value")
_COLOUR = ("choice", "left_colour", "lucky")


# Measures. Each gives a row for each independent unit.


def averaged(sample: Callable[..., pd.Series], *arguments: Any) -> Callable[[Trials], Estimate]:
    """Return the measure that averages `sample(run, *arguments)` over units."""
    return lambda run: average(sample(run, *arguments))


def average(sample: pd.Series) -> Estimate:
    return bootstrap(np.mean, sample)


def profile(rows: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    """Return the mean of `y` for each unit, with a column for each value of `x`."""
    return rows.groupby(["unit", x])[y].mean().astype(float).unstack()


def _old_card_counts(rows: pd.DataFrame, familiar: Any) -> pd.DataFrame:
    """Return `chose_old` and the number `n` of responses, by scene and the old card's `value`."""
    right, choice = rows["old_side"] == 1, rows["choice"].astype(float)
    old = rows.assign(
        familiar=familiar,
        value=np.where(right, rows["right_value"], rows["left_value"]),
        chose_old=np.where(right, choice, 1 - choice),
    )[(rows["old_side"] >= 0) & choice.notna()]
    cells = old.groupby(["unit", "familiar", "value"])["chose_old"]
    return cells.agg(chose_old="mean", n="size").reset_index(["familiar", "value"])


@summary(*_OLD_CARD)
def old_cards(rows: pd.DataFrame) -> pd.DataFrame:
    return _old_card_counts(rows, 0)


@summary(*_OLD_CARD, "scene_familiar")
def _by_scene_at_choice(rows: pd.DataFrame) -> pd.DataFrame:
    return _old_card_counts(rows, rows["scene_familiar"].to_numpy())


@summary(*_OLD_CARD, "scene_familiar", "left", "right")
def _by_scene_at_encoding(rows: pd.DataFrame) -> pd.DataFrame:
    """Go by the object's id, which survives any numbering of the trials."""
    keys, new = ["participant", "object"], rows[rows["old_side"] == -1]
    first = new.melt(["participant", "scene_familiar"], ["left", "right"], value_name="object")
    old = np.where(rows["old_side"] == 1, rows["right"], rows["left"])
    found = (
        rows[["participant"]].assign(object=old).merge(first.drop_duplicates(keys), "left", keys)
    )
    return _old_card_counts(rows, found["scene_familiar"].to_numpy())


def by_scene(run: Trials, moment: str) -> dict[str, pd.DataFrame]:
    """Split the old cards by the scene at `choice`, or at the card's `encoding`."""
    cells = (_by_scene_at_choice if moment == "choice" else _by_scene_at_encoding)(
        run, "orthogonal"
    )
    return {"familiar": cells[cells["familiar"] == 1], "novel": cells[cells["familiar"] == 0]}


def slope(cells: pd.DataFrame) -> pd.Series:
    """Of choosing the old card on its value, by least squares: 0 without memory, 1.2 at best."""
    if cells.empty:
        raise Missing("No card came back.")

    def total(values: Any) -> pd.Series:
        return (values * cells["n"]).groupby("unit").sum()

    value = cells["value"] - (total(cells["value"]) / total(1)).loc[cells.index].to_numpy()
    spread = total(value**2)
    return total(value * cells["chose_old"]) / spread.where(spread > 1e-9)


def scene_gain(run: Trials, moment: str) -> pd.Series:
    """Return how much steeper the slope is with the scene that is said to help at that moment."""
    cells = by_scene(run, moment)
    gain = slope(cells["familiar"]) - slope(cells["novel"])
    return gain if moment == "choice" else -gain


def _chose_lucky(rows: pd.DataFrame) -> pd.DataFrame:
    choice = rows["choice"].astype(float)
    lucky = np.where(rows["left_colour"] == rows["lucky"], 1 - choice, choice)
    return rows.assign(chose_lucky=lucky)[rows["lucky"] >= 0]


@summary(*_COLOUR)
def lucky_share(rows: pd.DataFrame) -> pd.Series:
    return _chose_lucky(rows).groupby("unit")["chose_lucky"].mean()


@summary(*_COLOUR, "since_reversal")
def _since_reversal(rows: pd.DataFrame) -> pd.DataFrame:
    return profile(_chose_lucky(rows[rows["since_reversal"] >= 0]), "since_reversal", "chose_lucky")


def reversal_curve(run: Trials, condition: str) -> pd.DataFrame:
    """Return P(lucky colour) by trials since a reversal."""
    if (curve := _since_reversal(run, condition)).empty:
        raise Missing("The lucky colour never swapped, or is not known.")
    return curve.sort_index(axis=1)


@summary("old_side", "reward")
def _old_card_reward(rows: pd.DataFrame) -> pd.Series:
    return rows["reward"][rows["old_side"] >= 0].groupby("unit").mean()


def old_card_reward(run: Trials) -> pd.Series:
    return _old_card_reward(run, "correlated")


@summary("retrieved", "scene_familiar", "old_side")
def _retrieval(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.assign(scene=rows["scene_familiar"], card=(rows["old_side"] >= 0).astype(int))
    cells = rows.groupby(["unit", "scene", "card"])["retrieved"]
    return cells.agg(retrieved="mean", n="count").reset_index(["scene", "card"])


def encoding_rate(run: Trials) -> pd.Series:
    sums = _retrieval(run, "orthogonal").eval("times = retrieved * n").groupby("unit").sum()
    return 1 - sums["times"] / sums["n"]


def retrieval_by(run: Trials, cue: str) -> pd.DataFrame:
    """Return P(retrieve) when the `scene`, or the `card`, is novel (0) and familiar (1).

    The two levels of the other cue weigh the same.
    """
    return profile(_retrieval(run, "orthogonal"), cue, "retrieved").reindex(columns=[0, 1])


def retrieval_effect(run: Trials, cue: str) -> pd.Series:
    rates = retrieval_by(run, cue)
    return rates[1] - rates[0]


@summary("retrieved", "card_familiarity")
def retrieval_by_familiarity(rows: pd.DataFrame) -> pd.DataFrame:
    """Return P(retrieve) in each fifth of a unit's card familiarities, from the lowest."""
    rank = rows["card_familiarity"].groupby("unit").rank(pct=True).to_numpy()
    table = profile(rows.assign(fifth=np.ceil(rank * QUINTILES)), "fifth", "retrieved")
    return table.reindex(columns=range(1, QUINTILES + 1))


@summary("left_recalled", "choice")
def _by_recalled_value(rows: pd.DataFrame) -> pd.DataFrame:
    return 1 - profile(rows, "left_recalled", "choice")


def choice_by_recalled_value(run: Trials) -> pd.DataFrame:
    """Return P(left) by the value that came back for the left card."""
    if (table := _by_recalled_value(run, "orthogonal")).empty:
        raise Missing("No value was recalled.")
    return table.sort_index(axis=1)


def pro_minus_anti_slope(run: Trials) -> Estimate:
    pro, anti = (slope(old_cards(run, name)) for name in ("pro-episodic", "anti-episodic"))
    return bootstrap(lambda a, b: a.mean() - b.mean(), pro, anti)


def _anti_minus_pro_switching(run: Trials) -> Estimate:
    anti, pro = (
        reversal_curve(run, name).reindex(columns=AFTER_REVERSAL).mean(axis=1)
        for name in ("anti-episodic", "pro-episodic")
    )
    return bootstrap(lambda a, b: a.mean() - b.mean(), anti, pro)


def _old_value_slope(run: Trials) -> Estimate:
    return average(slope(old_cards(run, "orthogonal")))


def _familiarity_range(run: Trials) -> Estimate:
    rates = retrieval_by_familiarity(run, "orthogonal")
    return average(rates.iloc[:, -1] - rates.iloc[:, 0])


def _smallest_rise(run: Trials) -> Estimate:
    rates = retrieval_by_familiarity(run, "orthogonal")
    return bootstrap(lambda table: np.diff(table.mean(axis=0)).min(), rates)


def _worst_decision(run: Trials) -> Estimate:
    """The least, over recalled values, of P(taking a card above 0.5, or leaving one below)."""
    left = choice_by_recalled_value(run)
    good, bad = left.loc[:, left.columns > 0.5], left.loc[:, left.columns < 0.5]
    right = good.join(1 - bad).dropna()
    if right.empty:
        raise Missing("Too few values were recalled.")
    return bootstrap(lambda table: table.mean(axis=0).min(), right).clipped()


# Figures: panels c to i of Lu, Norman & Shohamy's Figure 1, with a row of panels for each run.


def draw_policy(runs: Runs) -> matplotlib.figure.Figure:
    def gather(run: Trials) -> tuple[pd.DataFrame, ...]:
        return (
            retrieval_by_familiarity(run, "orthogonal"),
            retrieval_by(run, "scene"),
            choice_by_recalled_value(run),
        )

    figure, rows = _rows(runs, gather, 3)
    for (c, d, e), (by_cards, by_scene, by_value) in rows:
        line(c, by_cards)
        c.set(title="c. The cards", xlabel="Fifth of card familiarity", ylabel="P(retrieve)")
        line(d, by_scene)
        d.set(title="d. The scene", ylabel="P(retrieve)", xlim=(-0.5, 1.5))
        d.set_xticks([0, 1], ["novel", "familiar"])
        line(e, by_value)
        e.set(title="e. The decision", xlabel="Left card's recalled value", ylabel="P(left)")
    return figure


def draw_scenes(runs: Runs) -> matplotlib.figure.Figure:
    def gather(run: Trials) -> dict[str, dict[str, pd.DataFrame]]:
        found = {"f. Scene at choice": by_scene(run, "choice")}
        with suppress(Missing):
            found["g. Scene at encoding"] = by_scene(run, "encoding")
        return found

    figure, rows = _rows(runs, gather, 2)
    for panels, found in rows:
        for axes, (title, groups) in zip(panels, found.items(), strict=False):
            _old_card_panel(axes, title, groups)
        for axes in panels[len(found) :]:
            axes.remove()
    return figure


def draw_colours(runs: Runs) -> matplotlib.figure.Figure:
    def gather(run: Trials) -> tuple[dict[str, pd.DataFrame], ...]:
        old, curves = {name: old_cards(run, name) for name in run.conditions}, {}
        with suppress(Missing):
            curves = {name: reversal_curve(run, name) for name in run.conditions}
        return old, curves

    figure, rows = _rows(runs, gather, 2)
    for (h, i), (old, curves) in rows:
        _old_card_panel(h, "h. The old card", old)
        for name, curve in curves.items():
            line(i, curve.loc[:, : _TRIALS_SHOWN - 1], name)
        i.set(title="i. After a reversal", xlabel="Trials since", ylabel="P(lucky colour)")
        if not curves:
            i.remove()
    return figure


def line(axes: Axes, table: pd.DataFrame, label: str | None = None) -> None:
    """Draw the mean of each column in its 95% band, over a dot for each unit."""
    table = table.dropna(axis=1, how="all")
    x, colour = table.columns.to_numpy(float), _COLOURS.get(label or "", _OTHER)
    estimates = [average(table[column]).clipped() for column in table]
    dots: Any = {"color": colour, "alpha": 0.35, "markersize": 4, "gid": "individuals"}
    axes.plot(x, table.iloc[:_MOST_DOTS].to_numpy(float).T, ".", label=f"_{label or ''}", **dots)
    low, high = np.reshape([e.interval or (np.nan, np.nan) for e in estimates], (-1, 2)).T
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0, gid="band")
    axes.plot(x, [e.value for e in estimates], color=colour, label=label)
    axes.set_ylim(-0.02, 1.02)
    if len(x) <= QUINTILES:
        axes.set_xticks(x, [f"{value:g}" for value in x])
    plot.chance_line(axes)


def _old_card_panel(axes: Axes, title: str, groups: Mapping[str, pd.DataFrame]) -> None:
    for label, rows in groups.items():
        line(axes, profile(rows, "value", "chose_old"), label)
    axes.set(title=title, xlabel="Old card's value ($)", ylabel="P(old card)")
    axes.legend(loc="upper left")


def _rows(
    runs: Runs, gather: Callable[[Trials], Any], columns: int
) -> tuple[matplotlib.figure.Figure, list[tuple[Any, Any]]]:
    """Return a figure, and the panels and the data of each run that has the data."""
    found = available(gather, runs)
    figure = matplotlib.figure.Figure((8.4, 3 * len(found)), layout="constrained")
    rows = []
    for row, label in zip(figure.subfigures(len(found), squeeze=False).flat, found, strict=True):
        row.suptitle(plot.literal(label), fontweight="bold")
        rows.append((row.subplots(1, columns), found[label]))
    return figure, rows


# Findings


def _of_people(
    id: str,
    claim: str,
    citation: str,
    measure: Callable[[Trials], Estimate],
    figure: str,
    *requires: Finding,
) -> Finding:
    rule = above(_SMALLEST_SLOPE)
    return Finding(
        id,
        claim,
        "people",
        citation,
        measure,
        rule,
        figure=figure,
        note=_DIRECTION_ONLY,
        requires=requires,
    )


def _of_the_model(
    name: str, claim: str, panel: str, measure: Callable[[Trials], Estimate], rule: Rule
) -> Finding:
    citation = f"{MODEL_PAPER}, Figure 1{panel}"
    return Finding(
        f"duncan-shohamy-{name}", claim, "model", citation, measure, rule, figure="cards-policy"
    )


# The source studies' numbers are not known to us, so imported sessions may be of any length.
_DESIGN = {"trials": 100, "p_old": 0.5, "min_lag": 5, "max_lag": 30, "noise": 0, "lead_in": 10}
_OLD_VALUE = _of_people(
    "duncan-shohamy-old-value",
    "The more an old card paid, the more often it is chosen again.",
    _DS16,
    _old_value_slope,
    "cards-scenes",
)
_USES_OLD_CARDS = ability(
    "An old card's value guides choice in the pro-episodic condition.",
    lambda run: mean(slope(old_cards(run, "pro-episodic"))),
    above(_SMALLEST_SLOPE),
)
_FOLLOWS_LUCK = ability(
    "The lucky colour is chosen more often than the other in the anti-episodic condition.",
    lambda run: mean(lucky_share(run, "anti-episodic")),
    above(0.5),
)

DUNCAN_SHOHAMY = Study(
    "EpisodicPolicy-DuncanShohamy-v0",
    depending_on(
        _DESIGN,
        [
            _OLD_VALUE,
            _of_people(
                "duncan-shohamy-scene-at-choice",
                "The remembered value of an old card guides choice more after a familiar scene "
                f"than after a novel one (difference in the {SLOPE}).",
                _DS16,
                averaged(scene_gain, "choice"),
                "cards-scenes",
                _OLD_VALUE,
            ),
            _of_people(
                "duncan-shohamy-scene-at-encoding",
                "The remembered value of an old card guides choice more if it was encoded after a "
                f"novel scene than after a familiar one (difference in the {SLOPE}).",
                _DS16,
                averaged(scene_gain, "encoding"),
                "cards-scenes",
                _OLD_VALUE,
            ),
            _of_the_model(
                "card-familiarity",
                "The model retrieves from episodic memory more often in the top quintile of card "
                "familiarity than in the bottom one (difference in probability).",
                "c",
                _familiarity_range,
                above(0.3),
            ),
            _of_the_model(
                "card-familiarity-steps",
                "The probability of retrieving from episodic memory rises with each quintile of "
                "card familiarity (smallest rise between neighbouring quintiles).",
                "c",
                _smallest_rise,
                above(0.01),
            ),
            _of_the_model(
                "scene-effect",
                "The model retrieves from episodic memory more often after a familiar scene than "
                "after a novel one (difference in probability).",
                "d",
                averaged(retrieval_effect, "scene"),
                above(0.3),
            ),
            _of_the_model(
                "recalled-value",
                "The model takes a card whose recalled value is above 0.5, and rejects one below "
                "0.5 (lowest probability of doing so, over the recalled values).",
                "e",
                _worst_decision,
                above(0.9),
            ),
        ],
    ),
    [
        Figure(
            "cards-policy",
            "When the model retrieves, and what it does with a recalled value, in the orthogonal "
            f"condition ({MODEL_PAPER}, Figure 1c-e). {INTERVALS}",
            draw_policy,
        ),
        Figure(
            "cards-scenes",
            "Choice of the old card by its value and by the scene, in the orthogonal condition "
            f"({MODEL_PAPER}, Figure 1f and g). {INTERVALS}",
            draw_scenes,
        ),
    ],
)

LUCKY_COLOR = Study(
    "EpisodicPolicy-LuckyColor-v0",
    depending_on(
        _DESIGN | {"min_block": 16, "max_block": 24},
        [
            _of_people(
                "lucky-color-old-value",
                "The remembered value of an old card guides choice more when old cards follow "
                f"familiar scenes (pro-episodic) than novel ones (difference in the {SLOPE}).",
                _D19,
                pro_minus_anti_slope,
                "cards-colours",
                _USES_OLD_CARDS,
            ),
            Finding(
                "lucky-color-reversal",
                "After a reversal, choices move to the better-paying colour sooner when old cards "
                "follow novel scenes (anti-episodic) than familiar ones (difference in the "
                "probability of choosing that colour, trials 1 to 8).",
                "people",
                _D19,
                _anti_minus_pro_switching,
                above(0.03),
                requires=[_FOLLOWS_LUCK],
                figure="cards-colours",
                note=f"People relied more on the colours' averages there, and {MODEL_PAPER} "
                "measure that by the speed of switching. The window of trials is our choice. "
                "episodic-a2c shows it with mirrored colour averages (preset reference), and not "
                "with independent ones (preset paper). Post hoc: mirroring was chosen to reproduce "
                "this finding.",
            ),
        ],
    ),
    [
        Figure(
            "cards-colours",
            "Choice of the old card by its value, and of the lucky colour after it swaps "
            f"({MODEL_PAPER}, Figure 1h and i). The colour averages of episodic-a2c are mirrored "
            f"in its preset reference, and independent in paper. {INTERVALS}",
            draw_colours,
        )
    ],
)
