"""Can an agent infer a rule with its weights frozen? (Sommers et al., Figures 2 and 3)"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from mnemogym.envs.wcst import KINDS, RULE_COLUMNS, RULED
from mnemogym.interface import Array
from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate, Missing, by_unit, mean, proportion
from mnemogym.studies.finding import Finding, Rule, above, depending_on, within
from mnemogym.studies.measures import ABOVE_CHANCE, Runs, available, other_training
from mnemogym.studies.study import Figure, Study
from mnemogym.studies.trials import Trials, declared, parts, remembered, represented, summary

PAPER = 'Sommers, Thorat, Anthes & Kietzmann, "Sparks of cognitive flexibility"'

# The paper's text gives no accuracies, so these sizes are ours.
SMALLEST_LEAD = 0.01  # one scene of a probe's hundred
_SMALL_CORRELATION = 0.1
SHORTENED = {"sequences": 3, "block_trials": 200}  # where the paper has 10 and 800
STREAK = 10  # right answers in a row; our reading of "10 consecutive images above 90%"
RULE = list(RULE_COLUMNS)
_BLOCK = ["sequence", "block", "rule_kind", *RULE]
_BEFORE, _AFTER = 15, 40  # trials shown around a change of rule


# Measures, on one row a block or probe. Every result is indexed by unit.


@summary(*_BLOCK, "correct", optional=["probe"])
def _blocks(rows: pd.DataFrame) -> pd.DataFrame:
    keys = ["condition", "participant", "probe", "phase", *_BLOCK]
    rows = rows if "probe" in rows else rows.assign(probe=-1)
    groups = rows.groupby(["unit", *keys], observed=True, sort=False)
    table = groups.agg(score=("score", "mean"), criterion=("correct", trials_to_criterion))
    return table.reset_index(keys)


def trials_to_criterion(correct: pd.Series) -> float:
    """Return the trial that completes the first streak, or the block's length if none does."""
    total = np.append(0, np.cumsum(correct.to_numpy(float) == 1))
    streaks = np.flatnonzero(total[STREAK:] - total[:-STREAK] == STREAK)
    return float(streaks[0] + STREAK if len(streaks) else len(correct))


def blocks(run: Trials, phase: str, kind: str | None = None) -> pd.DataFrame:
    """Return the blocks or probes of a phase, with their `score` and `criterion`."""
    table = pd.concat(available(partial(_blocks, run), run.conditions).values())
    table = table[(table["phase"] == phase) & (kind is None or table["rule_kind"] == kind)]
    if table.empty:
        raise Missing(f"The run has no trials with phase {phase}.")
    return table


def last(table: pd.DataFrame, column: str = "sequence") -> pd.DataFrame:
    return table[table[column] == table[column].max()]


def validation(run: Trials) -> pd.Series:
    """Accuracy on new scenes at the ends of the last sequence's blocks."""
    return by_unit(last(blocks(run, "validation"))["score"])


def criterion(run: Trials) -> pd.Series:
    """Trials to criterion in the last sequence."""
    return by_unit(last(blocks(run, "train"))["criterion"])


def context_only(run: Trials, kind: str) -> pd.Series:
    """Accuracy in the context-only tests at the end of training."""
    return by_unit(last(blocks(run, "inference", kind), "block")["score"])


def followed(run: Trials, kind: str) -> pd.DataFrame:
    """Return the context-only tests of the rules that were tested every time."""
    tests = blocks(run, "inference", kind)
    times = tests.groupby(["condition", "participant", *RULE])["block"].transform("size")
    return tests[times.to_numpy() == times.max()]


def context_only_gain(run: Trials, kind: str) -> pd.Series:
    """Context-only accuracy after the last sequence, minus that after the first."""
    tests = followed(run, kind)
    early = tests[tests["sequence"] == 0]
    if early.empty or len(early) == len(tests):
        raise Missing("It needs context-only tests after the first sequence and a later one.")
    return by_unit(last(tests, "block")["score"]) - by_unit(last(early, "block")["score"])


@remembered
def context_similarity(run: Trials) -> pd.DataFrame:
    """Return mean correlations between the final contexts, one column for each relation."""
    tests, name = last(blocks(run, "inference"), "block"), declared(run, "context")
    units, rows = [], []
    for condition, played in tests.groupby("condition", observed=True):
        contexts = {
            probe: represented(run, str(condition), f"probe{probe}/{name}")[0]
            for probe in played["probe"].unique()
        }
        if any(each.ndim != 2 for each in contexts.values()):
            raise Missing(f"{run.agent} shows no vector named {name}.")
        for participant, own in played.groupby("participant"):
            vectors = np.array([contexts[probe][participant] for probe in own["probe"]])
            units.append(own.index[0])
            rows.append(relations(own[RULE].to_numpy(), own["rule_kind"].to_numpy(), vectors))
    return pd.DataFrame(rows, pd.Index(units, name="unit"))


def relations(rules: Array, kinds: Array, contexts: Array) -> dict[str, float]:
    """Correlate the contexts of new rules with those of seen ones, by what the rules share."""
    with np.errstate(divide="ignore", invalid="ignore"):
        r = np.corrcoef(contexts)
    named, level = rules >= 0, rules.max(axis=1)
    seen, hue = kinds == "seen", ~named[:, -1]
    hue_pairs = np.outer((kinds == "unseen") & hue, seen & hue)
    same_factor, same_hue = named @ named.T, np.equal.outer(level, level)
    conjunction_pairs = np.outer(kinds == "compositional", seen)
    part = ((rules[:, None] == rules) & named).any(axis=2)
    pairs = {
        "same factor": hue_pairs & same_factor,
        "same hue": hue_pairs & same_hue,
        "neither": hue_pairs & ~same_factor & ~same_hue,
        "its parts": conjunction_pairs & part,
        "other rules": conjunction_pairs & ~part,
    }
    return {name: r[chosen].mean() if chosen.any() else np.nan for name, chosen in pairs.items()}


# Figures. Each leaves out the runs that lack its data.


def draw_learning(runs: Runs) -> matplotlib.figure.Figure:
    figure, panels = plot.panels(2, size=(3.8, 3.3))
    for axes, phase, y in zip(panels, ("validation", "train"), ("score", "criterion"), strict=True):
        for label, colour in plot.colours(runs).items():
            with suppress(Missing):
                rows = blocks(runs[label], phase)
                rows = rows.assign(x=rows["sequence"] + 1)
                plot.curve(
                    axes,
                    rows,
                    "x",
                    y,
                    individuals=len(runs) == 1,
                    label=label,
                    color=colour,
                    marker=".",
                )
        axes.set_xlabel("Sequence")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if not panels[1].lines:
        raise Missing("The trials have no blocks of training.")
    panels[0].set(ylabel="Validation accuracy", ylim=(0.45, 1.02))
    panels[1].set(ylabel="Trials to criterion", ylim=(0, None))
    plot.chance_line(panels[0])
    plot.legend(figure)
    return figure


def draw_factors(runs: Runs) -> matplotlib.figure.Figure:
    def by_factor(run: Trials) -> dict[str, Estimate]:
        rows = last(blocks(run, "validation"))
        return _means({f: rows["score"][rows[f"rule_{f}"] >= 0] for f in RULED}, proportion)

    figure, (axes,) = plot.panels(size=(6.4, 3.3))
    plot.bars(axes, RULED, available(by_factor, runs))
    axes.set(ylabel="Validation accuracy", ylim=(0, 1.05))
    plot.chance_line(axes)
    plot.legend(figure)
    return figure


def draw_inner_loop(runs: Runs) -> matplotlib.figure.Figure:
    traces = available(_around_last_change, runs)
    figure, panels = plot.panels(1, len(traces), (7.2, 2.3))
    for axes, (label, trials) in zip(panels, traces.items(), strict=True):
        steps = trials["inner_steps"].to_numpy()
        start = np.cumsum(steps + 1) - steps - 1
        losses = trials[["loss", "loss_after_inner_loop"]].to_numpy().T
        axes.plot([start, start + steps], losses, color=plot.COLOURS[0], linewidth=1.2)
        for looped, name, colour in (
            (False, "no inner loop", "#999999"),
            (True, "inner loop", plot.COLOURS[0]),
        ):
            chosen = (steps > 0) == looped
            axes.plot(start[chosen], losses[0, chosen], ".", color=colour, label=name)
        change = start[trials["block"].to_numpy().argmax()] - 0.5
        axes.axvline(change, color=plot.COLOURS[1], linewidth=1, label="the rule changes")
        plot.chance_line(axes, np.log(2))
        axes.set(
            title=plot.literal(label), xlabel="Updates, inner and slow", ylabel="Cross-entropy"
        )
    plot.legend(figure)
    return figure


def draw_context_only(runs: Runs) -> matplotlib.figure.Figure:
    tests = available(lambda run: [followed(run, kind) for kind in KINDS], runs)
    figure, panels = plot.panels(3, size=(2.7, 3.1), sharey=True)
    for label, colour in plot.colours(tests).items():
        for axes, rows in zip(panels, tests[label], strict=True):
            plot.curve(
                axes,
                rows.assign(x=rows["block"] + 1),
                "x",
                individuals=len(tests) == 1,
                label=label,
                color=colour,
                marker=".",
            )
    for axes, kind in zip(panels, KINDS, strict=True):
        axes.set(title=kind, xlabel="Blocks of training", ylim=(0.45, 1.02))
        plot.chance_line(axes)
    panels[0].set_ylabel("Context-only accuracy")
    plot.legend(figure)
    return figure


def draw_contexts(runs: Runs) -> matplotlib.figure.Figure:
    similarity = available(lambda run: _means(dict(context_similarity(run).items())), runs)
    figure, (simple, compound) = plot.panels(2, sharey=True)
    plot.bars(simple, ("same factor", "same hue", "neither"), similarity)
    plot.bars(compound, ("its parts", "other rules"), similarity)
    simple.set(title="Unseen against seen hue rules", ylabel="Correlation of contexts")
    compound.set(title="Conjunctions against seen rules")
    plot.legend(figure)
    return figure


def _around_last_change(run: Trials) -> pd.DataFrame:
    trials = next(
        parts(run, run.conditions[0], ["block", "inner_steps", "loss", "loss_after_inner_loop"])
    )
    trials = trials[
        (trials["participant"] == trials["participant"].iloc[0]) & (trials["phase"] == "train")
    ]
    change = int(trials["block"].to_numpy().argmax())
    return trials.iloc[max(change - _BEFORE, 0) : change + _AFTER]


def _means(
    samples: Mapping[str, pd.Series], estimate: Callable[[pd.Series], Estimate] = mean
) -> dict[str, Estimate]:
    return {name: estimate(sample) for name, sample in samples.items() if sample.notna().any()}


# Findings


def _finding(
    name: str,
    claim: str,
    panel: str,
    sample: Callable[[Trials], pd.Series],
    rule: Rule,
    **rest: Any,
) -> Finding:
    figure = {"2B": "learning", "3A": "context-only", "3B": "context-only"}.get(panel, "contexts")
    estimate = mean if rest.get("pattern", True) else proportion  # the others are accuracies
    return Finding(
        f"wcst-{name}",
        claim,
        "model",
        f"{PAPER}, Figure {panel}",
        lambda run: estimate(sample(run)),
        rule,
        figure=f"wcst-{figure}",
        **rest,
    )


def _closer(run: Trials, related: str, unrelated: str) -> pd.Series:
    similarity = context_similarity(run)
    return similarity[related] - similarity[unrelated]


def _inferred(kind: str, rules: str) -> Finding:
    return _finding(
        f"{kind}-inferred",
        f"With its weights frozen, the agent infers {rules} above chance.",
        "3B",
        lambda run: context_only(run, kind),
        above(ABOVE_CHANCE),
        pattern=False,
    )


def _trails(kind: str, rules: str, inferred: Finding) -> Finding:
    return _finding(
        f"{kind}-trail-seen",
        f"With its weights frozen, the agent infers {rules} less well than rules seen in training "
        "(difference in accuracy).",
        "3B",
        lambda run: context_only(run, "seen") - context_only(run, kind),
        above(SMALLEST_LEAD),
        requires=[inferred],
    )


def _unstructured(shared: str) -> Finding:
    return _finding(
        f"contexts-ignore-{shared}",
        "The context vector inferred for an unseen rule is no more similar to those of seen rules "
        f"of the same {shared} than of unrelated ones (difference in correlation).",
        "3C",
        lambda run: _closer(run, f"same {shared}", "neither"),
        within(_SMALL_CORRELATION),
        requires=[_UNSEEN],
        note="The paper reports F(2, 18) = 1.09, p = 0.36.",
    )


_GAIN = "accuracy after the last sequence of blocks, minus after the first"
_UNSEEN = _inferred("unseen", "unseen rules")
_CONJUNCTIONS = _inferred("compositional", "conjunctions")
_FINDINGS = [
    _finding(
        "rules-generalise",
        "In the last sequence of training blocks, validation accuracy (on new scenes, after each "
        "block) is high.",
        "2B",
        validation,
        above(0.9),
        pattern=False,
    ),
    _finding(
        "seen-inferred",
        "With its weights frozen, the agent infers rules seen in training almost perfectly "
        "(accuracy).",
        "3A",
        lambda run: context_only(run, "seen"),
        above(0.95),
        pattern=False,
    ),
    _finding(
        "seen-improve",
        "With its weights frozen, the agent infers seen rules better as training goes on "
        f"({_GAIN}).",
        "3A",
        lambda run: context_only_gain(run, "seen"),
        above(SMALLEST_LEAD),
    ),
    _UNSEEN,
    _trails("unseen", "unseen rules", _UNSEEN),
    _finding(
        "unseen-stable",
        "With its weights frozen, the agent infers unseen rules about as well late in training as "
        f"early ({_GAIN}).",
        "3B",
        lambda run: context_only_gain(run, "unseen"),
        within(0.1),
        requires=[_UNSEEN],
        note="The paper describes a slight fall after the first few sequences.",
    ),
    _CONJUNCTIONS,
    _trails("compositional", "conjunctions of two rules", _CONJUNCTIONS),
    _finding(
        "compositional-improve",
        "With its weights frozen, the agent infers conjunctions of two rules better as training "
        f"goes on ({_GAIN}).",
        "3B",
        lambda run: context_only_gain(run, "compositional"),
        above(SMALLEST_LEAD),
    ),
    _unstructured("factor"),
    _unstructured("hue"),
    _finding(
        "contexts-compose",
        "The context vector inferred for a conjunction is more similar to those of its component "
        "rules than of other seen rules (difference in correlation).",
        "3D",
        lambda run: _closer(run, "its parts", "other rules"),
        above(_SMALL_CORRELATION),
        note="The paper reports t(9) = 13.31.",
    ),
]
_DESIGN = {"sequences": 10, "block_trials": 800, "rules_per_factor": 3}

STUDY = Study(
    "WiNN-WCST-v0",
    depending_on(_DESIGN, _FINDINGS, design=other_training, shortened=SHORTENED),
    [
        Figure(
            "wcst-learning",
            "Accuracy on new scenes at the end of a block, and trials until ten right answers in a "
            "row, by sequence, with one standard error. After Figures 2B and 2C.",
            draw_learning,
        ),
        Figure(
            "wcst-factors",
            "Validation accuracy in the last sequence by the rule's factor, with 95% intervals.",
            draw_factors,
        ),
        Figure(
            "wcst-inner-loop",
            "The loss of the first participant at the last change of rule in training. Each error "
            "(a dot) starts an inner loop that updates the context, and a line joins the loss "
            "before and after it. After Figure 2A.",
            draw_inner_loop,
        ),
        Figure(
            "wcst-context-only",
            "Context-only tests: accuracy on new scenes after a block of trials in which the "
            "weights are frozen and only the context adapts, with one standard error. After "
            "Figures 3A and 3B.",
            draw_context_only,
        ),
        Figure(
            "wcst-contexts",
            "Correlations between the context vectors at the end of the context-only tests of "
            "different rules, after training, with 95% intervals. After Figures 3C and 3D.",
            draw_contexts,
        ),
    ],
)
