"""The paper's sweeps (the TOML files beside this one), and what it reads out of their networks.

Every table has `unit`, the network that intervals resample, and most have `interleaved`, 0 or 1.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, expit, softmax

from mnemogym.agents.sparsity.cohort import cosines
from mnemogym.agents.sparsity.training import SNAPSHOT_EVERY
from mnemogym.interface import Array
from mnemogym.papers.reproduce import Arms, read_sweep
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.sweep import Sweep
from mnemogym.studies.trials import represented

A, B, C = (3 * np.arange(6) + place for place in range(3))  # each triad's rows of the catalogue
_INTERLEAVED = np.arange(6) // 3
_RIVALS = np.array([[1, 2], [0, 2], [0, 1], [4, 5], [3, 5], [3, 4]])  # the stream's other triads
TRIADS, GRAPH = "Sparsity-Triads-v0", "Sparsity-GraphDistance-v0"
AUTHORS = ("triads-hybrid", "triads-pure")
FRESH = ("triads-fresh-hybrid", "triads-fresh-pure")
WIDE = ("triads-wide",)


def arms(full: bool) -> dict[str, Job | Sweep]:
    def sweep(file: str, **changes: Any) -> Sweep:
        path = Path(__file__).with_name(f"{file}.toml")
        return read_sweep(path, 1 if full else 6, **changes)

    fresh = {"directions": ["per-trial", "per-pair"]}
    like_people = {"directions": "per-trial"}
    return {
        "triads-similarity": Job(TRIADS, "sparsity", options=like_people),
        "triads-retrieval": Job(
            TRIADS, "sparsity", settings={"choice": "retrieval"}, options=like_people
        ),
        "graph-similarity": Job(GRAPH, "sparsity"),
        "triads-hybrid": sweep("triads-hybrid"),
        "triads-pure": sweep("triads-pure"),
        "graph": sweep("graph"),
        "triads-fresh-hybrid": replace(sweep("triads-hybrid", participants=24), options=fresh),
        "triads-fresh-pure": replace(sweep("triads-pure", participants=12), options=fresh),
        "triads-wide": sweep("triads-wide"),
        "triads-paper": sweep("triads-hybrid", preset="paper", participants=4, seed=2),
        "triads-script": sweep("triads-hybrid", preset="script", participants=4, seed=3),
        "graph-paper": sweep("graph", preset="paper", participants=1, seed=2),
        "graph-script": sweep("graph", preset="script", participants=6, seed=3),
    }


@lru_cache(16)
def gather(
    arms: Arms, names: Sequence[str], readout: Callable[[Run], pd.DataFrame]
) -> pd.DataFrame:
    """Join a read-out over the cells of some sweeps, indexed by a unit that is unique in all."""
    parts = [arms.grid(name).collect(readout).assign(arm=i) for i, name in enumerate(names)]
    table = pd.concat(parts, ignore_index=True)
    units = table.groupby(["arm", "cell", "unit"]).ngroup()
    return table.drop(columns=["arm", "cell", "unit"]).set_index(units.rename("unit"))


def triads(run: Run) -> pd.DataFrame:
    """One row a triad, after training. The measures of the code are taken on its A."""
    hidden, output, retrieval = (_shown(run, name) for name in ("hidden", "output", "retrieval"))
    similarity, code = cosines(hidden), hidden[:, A].astype(float)
    both_ways = (retrieval + retrieval.swapaxes(1, 2)) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        sparsity = 1 / code.sum(axis=2)
        treves_rolls = 1 - code.mean(axis=2) ** 2 / (code**2).mean(axis=2)
    return _table(
        run,
        interleaved=_INTERLEAVED,
        ab=similarity[:, A, B],
        bc=similarity[:, B, C],
        ac=similarity[:, A, C],
        foil=similarity[:, A[:, None], C[_RIVALS]].mean(axis=2),
        sparsity=sparsity,
        entropy=entr(softmax(code, axis=2)).sum(axis=2) / np.log(2),
        treves_rolls=treves_rolls,
        retrieved_c=expit(output[:, A, C]),
        retrieved_partner=both_ways[:, A, B],
        retrieved_foil=both_ways[:, A[:, None], B[_RIVALS]].mean(axis=2),
        collapsed=collapsed(hidden)[:, None],
        **_accuracies(similarity),
    )


def course(run: Run) -> pd.DataFrame:
    """One row a triad and sampled epoch."""
    similarity = cosines(_shown(run, "hidden_by_epoch"))
    return _table(
        run,
        interleaved=_INTERLEAVED,
        epoch=SNAPSHOT_EVERY * np.arange(similarity.shape[1])[:, None],
        ac=similarity[..., A, C],
        retrieved_c=expit(_shown(run, "output_by_epoch")[..., A, C].astype(float)),
        **_accuracies(similarity),
    )


def changes(run: Run) -> pd.DataFrame:
    """One row for each A and each C of the same stream: 18 a network.

    `template` is what "blocking integrates, interleaving separates" predicts for `change`.
    A cell is `solved` if both of its triads pass both of their AC questions.
    """
    after, before = (cosines(_shown(run, name)) for name in ("hidden", "hidden_before"))
    first, second = np.nonzero(_INTERLEAVED[:, None] == _INTERLEAVED)
    passed = _beats_foils(after, C, A).all(axis=2)
    return _table(
        run,
        a_triad=first,
        c_triad=second,
        template=(first == second) * (1 - 2 * _INTERLEAVED[first]),
        similarity=after[:, A[first], C[second]],
        change=(after - before)[:, A[first], C[second]],
        solved=np.take(passed, first, axis=1) & np.take(passed, second, axis=1),
    )


def template_fit(cells: pd.DataFrame, least: int = 6) -> pd.DataFrame:
    """Return `rho`, Spearman's correlation of change with the template, for each network.

    A network needs `least` cells, and variation in both.
    """
    ranks = cells[["change", "template"]].groupby(level=0).rank()
    x, y = (ranks - ranks.groupby(level=0).transform("mean")).to_numpy().T
    sums = pd.DataFrame({"xy": x * y, "xx": x * x, "yy": y * y, "n": 1}, cells.index)
    sums = sums.groupby(level=0).sum().query("n >= @least and xx > 0 and yy > 0")
    networks = cells[["capacity", "alpha"]].groupby(level=0).first().loc[sums.index]
    return networks.assign(rho=sums["xy"] / np.sqrt(sums["xx"] * sums["yy"]))


def judgments(run: Run) -> pd.DataFrame:
    """One row for each network and difference in distance, and one with difference 0 for all.

    Integration is the source's change in cosine with the nearer option, less that with the
    farther. `integration` averages it over right answers, of which a tie is half of one, and
    `integration_all` over all.
    """
    parts = []
    for condition in run.conditions:
        hidden, before = (represented(run, condition, n)[0] for n in ("hidden", "hidden_before"))
        change = cosines(hidden) - cosines(before)
        rows = run.answers[run.answers["condition"] == condition]
        who, source = rows["participant"], rows["role"]
        gain = change[who, source, rows["partner_role"]] - change[who, source, rows["foil_role"]]
        parts.append(
            rows[["unit", "difference"]].assign(
                interleaved=int(condition == "interleaved"),
                accuracy=rows["score"],
                tied=rows["p_action_1"] == 0.5,
                integration=gain * rows["score"],
                integration_all=gain,
            )
        )
    trials = pd.concat([*parts, *(part.assign(difference=0) for part in parts)])
    table = trials.groupby(["unit", "interleaved", "difference"], as_index=False).mean()
    return table.assign(integration=table["integration"] / table["accuracy"])


def collapsed(hidden: Array) -> Array:
    """Whether each network gives all items one code, or next to no activity."""
    return (cosines(hidden).min(axis=(1, 2)) > 0.999) | (hidden.sum(axis=2).max(axis=1) < 0.01)


def _beats_foils(similarity: Array, cue: Array, answer: Array) -> Array:
    """A tie counts as an error, as in the authors' code."""
    return similarity[..., cue, answer, None] > similarity[..., cue[:, None], answer[_RIVALS]]


def _accuracies(similarity: Array) -> dict[str, Array]:
    questions = {"ab": (B, A), "bc": (C, B), "ac": (C, A)}
    return {
        f"{pair}_accuracy": _beats_foils(similarity, *roles).mean(axis=-1)
        for pair, roles in questions.items()
    }


def _shown(run: Run, name: str) -> Array:
    return np.concatenate([represented(run, condition, name)[0] for condition in run.conditions])


def _table(run: Run, **columns: Array) -> pd.DataFrame:
    """Flatten arrays that broadcast together, and whose first axis is that of `_shown`."""
    shape = np.broadcast_shapes(*(values.shape for values in columns.values()))
    hybrid = np.repeat([name == "hybrid" for name in run.conditions], run.record["participants"])
    networks = {"unit": np.arange(shape[0]), "hybrid": hybrid}
    columns |= {key: np.expand_dims(x, tuple(range(1, len(shape)))) for key, x in networks.items()}
    return pd.DataFrame({key: np.broadcast_to(x, shape).ravel() for key, x in columns.items()})
