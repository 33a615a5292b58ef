"""Study 1: EGO's rollouts and the tabular rivals on revaluation."""

from functools import partial

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle

from mnemogym.interface import Array
from mnemogym.papers.ego.parts import (
    claim,
    heat_map,
    labelled,
    select,
    sweeps,
)
from mnemogym.papers.reproduce import Arms, on_grids, on_runs
from mnemogym.runs.grid import Grid
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Sweep
from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate, Missing, bootstrap, mean
from mnemogym.studies.finding import above, below, within
from mnemogym.studies.momennejad import PEOPLE, SMALLEST_SCORE, ratio, scores
from mnemogym.studies.study import Figure
from mnemogym.studies.trials import represented

_ENV = "EGO-Momennejad-v0"
_PARTICIPANTS = 500  # the lead of reward over transition is small
_RIVALS = ("model-free", "model-based", "successor", "hybrid")
_EGO = {f"revaluation-{preset}": preset for preset in ("reference", "paper")}
_SWEEPS = {"revaluation-noise": "paper", "revaluation-time": "reference"}
_POINTS = 18  # of a full reversal
_STATES = 6

_JOBS = {
    **{arm: Job(_ENV, "ego", _PARTICIPANTS, preset=preset) for arm, preset in _EGO.items()},
    **{f"revaluation-{name}": Job(_ENV, name, _PARTICIPANTS) for name in _RIVALS},
    "choices-ego": Job(_ENV, "ego", 200, settings={"temperature": 0}, options={"experiment": 2}),
    **{f"choices-{name}": Job(_ENV, name, 200, preset="experiment-2") for name in _RIVALS},
}
JUDGED = list(_JOBS)


def arms(full: bool) -> dict[str, Job | Sweep]:
    return {**_JOBS, **sweeps(_SWEEPS, full)}


def _raw(condition: str, run: Run) -> Estimate:
    return mean(_POINTS * scores(run, condition))


def _scaled_transition(run: Run) -> Estimate:
    pair = scores(run, "reward"), scores(run, "transition")
    return bootstrap(lambda a, b: PEOPLE["reward"].value * b.mean() / a.mean(), *pair)


def stored_contexts(run: Run, condition: str) -> tuple[dict[str, Array], pd.Index]:
    """Return each phase's mean stored context as (participant, state, entry), both by role."""
    context, units = represented(run, condition, "context")
    table = run.table(["phase", "state", "role"], condition)
    phase, state, role = (table[name].to_numpy().reshape(len(context), -1) for name in table)
    is_role, is_state = (values[..., None] == np.arange(_STATES) for values in (role, state))
    shown_as = np.einsum("ptr,pts->prs", is_role, is_state)
    by_role = np.einsum("pts,prs->ptr", context, shown_as)
    means = {}
    for name in ("learning", "relearning"):
        counted = is_role & (phase == name)[..., None]
        with np.errstate(invalid="ignore"):  # the starts do not come in relearning
            means[name] = np.einsum("ptr,pte->pre", counted, by_role) / counted.sum(1)[..., None]
    return means, units


def _trace(condition: str, back: int, run: Run) -> Estimate:
    """Return how well an end's context marks the state `back` steps before it, in relearning.

    That is the entry of its present predecessor minus the other chain's, as a share of the same
    difference in the first phase.
    """
    means, units = stored_contexts(run, condition)
    first = 4 - 2 * back  # the role of the first chain's predecessor
    traces = []
    for phase, contexts in means.items():
        block = contexts[:, 4:, first : first + 2]
        sign = -1 if (condition, phase) == ("transition", "relearning") else 1
        traces.append(pd.Series(sign * (block * [[1, -1], [-1, 1]]).sum(axis=(1, 2)), units))
    return bootstrap(lambda before, after: after.mean() / before.mean(), *traces)


def _cell_scores(run: Run) -> pd.DataFrame:
    both = {name: scores(run, name) for name in ("reward", "transition")}
    return pd.concat(both, names=["condition", "unit"]).rename("score").reset_index()


def _claimed_ratio(noise: float, grid: Grid) -> Estimate:
    table = grid.collect(_cell_scores)
    table = table[table["state_weight"].between(0.6, 0.8)]
    return ratio(*(select(table, condition=c, noise=noise) for c in ("reward", "transition")))


def _draw_contexts(played: Arms) -> matplotlib.figure.Figure:
    runs = labelled(played, _EGO)
    figure, panels = plot.panels(3, len(runs), (3.0, 2.5))
    titles = ("learning", "reward revaluation", "transition revaluation")
    numbers = range(1, _STATES + 1)
    for row, (label, run) in enumerate(runs.items()):
        reward, transition = (stored_contexts(run, c)[0] for c in ("reward", "transition"))
        phases = reward["learning"], reward["relearning"], transition["relearning"]
        matrices = [contexts.mean(axis=0).T for contexts in phases]
        for axes, title, matrix in zip(panels[3 * row :], titles, matrices, strict=False):
            table = pd.DataFrame(matrix, numbers, numbers)
            heat_map(axes, table, "Blues", 0, np.nanmax(matrices), digits=3)
            axes.add_patch(Rectangle((3.5, -0.5), 2, 2, fill=False, color=plot.COLOURS[1], lw=1.5))
            axes.set(title=f"{label}: {title}", xlabel="Stored with state")
        panels[3 * row].set_ylabel("Entry of the context")
    return figure


def _draw_sensitivity(played: Arms) -> matplotlib.figure.Figure:
    grids = {preset: played.grid(arm) for arm, preset in _SWEEPS.items() if arm in played}
    if not grids:
        raise Missing("Neither sweep was played.")
    figure, panels = plot.panels(3, len(grids), (3.2, 2.3))
    for row, (preset, grid) in enumerate(grids.items()):
        means = grid.collect(_cell_scores).pivot_table(
            "score", ["condition", grid.axes[1]], "state_weight"
        )
        reward, transition = means.loc["reward"], means.loc["transition"]
        maps = {
            "reward score": (reward, "Blues", 0, 1),
            "transition score": (transition, "Blues", 0, 1),
            "their ratio": (transition / reward[reward > SMALLEST_SCORE], "PuOr", 0.4, 1.6),
        }
        for axes, (title, style) in zip(panels[3 * row :], maps.items(), strict=False):
            heat_map(axes, *style)
            axes.set_title(f"{preset}: {title}")
    return figure


_TRACE = "strength of that trace, as a fraction of its strength in initial learning"
_SWEPT = "Pooled over state weights from 0.6 to 0.8."
FINDINGS = [
    *on_runs(
        ["revaluation-reference"],
        *(
            claim(
                f"momennejad-raw-{condition}",
                f"The shift in preference after {condition} revaluation matches the authors' code "
                "(in reward points; a full reversal is 18).",
                "their code at commit 873d10d, 58 runs",
                partial(_raw, condition),
                within(0.9, of=value),  # a twentieth of a full reversal
                "momennejad-scores",
                (value, 0.21),
            )
            for condition, value in (("reward", 9.76), ("transition", 8.60))
        ),
    ),
    *on_runs(
        _EGO,
        claim(
            "momennejad-scaled-transition",
            "The transition revaluation score matches the paper's, once scores are rescaled so "
            "that reward revaluation equals people's.",
            "Figure 5",
            _scaled_transition,
            within(0.08, of=0.34),  # twice its standard error
            "momennejad-scores",
            (0.34, 0.04),
            "The authors' own code gives 0.46.",
        ),
        claim(
            "momennejad-context-updates",
            "After transitions swap, the context stored with an end state has a trace of its new "
            f"preceding state ({_TRACE}).",
            "Figure 4",
            partial(_trace, "transition", 1),
            above(0.1),
            "ego-contexts",
        ),
        claim(
            "momennejad-context-keeps-start",
            "After rewards swap, the context stored with an end state keeps a trace of its start "
            f"state, which is no longer shown ({_TRACE}).",
            "Figure 4",
            partial(_trace, "reward", 2),
            above(0.1),
            "ego-contexts",
        ),
        claim(
            "momennejad-context-loses-start",
            "After transitions swap, the context stored with an end state has little trace of its "
            f"new start state ({_TRACE}).",
            "Figure 4",
            partial(_trace, "transition", 2),
            below(0.1),
            "ego-contexts",
            note="A value below 0 is a trace of the old start state.",
        ),
    ),
    *on_grids(
        ["revaluation-noise"],
        *(
            claim(
                f"momennejad-order-{name}",
                f"With context noise of {noise:g}, preferences shift less after transitions swap "
                "than after rewards swap (ratio of the two revaluation scores).",
                "Figure S2",
                partial(_claimed_ratio, noise),
                below(0.97),  # a fifth of people's shortfall from 1
                "ego-revaluation-sweep",
                note=_SWEPT,
            )
            for name, noise in (("without-noise", 0.0), ("with-most-noise", 0.3))
        ),
    ),
]

FIGURES = [
    Figure(
        "ego-contexts",
        "The mean context stored with each state, by phase (the paper's Figure 4). The chains are "
        "1-3-5 and 2-4-6. The box marks how strongly the start states remain in the contexts of "
        "the end states.",
        _draw_contexts,
    ),
    Figure(
        "ego-revaluation-sweep",
        "Revaluation over the weights of retrieval and the noise (the paper's Figure S2). People "
        "score 0.52 and 0.45, a ratio of 0.87. No ratio is shown for scores below 0.1.",
        _draw_sensitivity,
    ),
]
