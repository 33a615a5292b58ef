"""A model on people's own sessions, step by step: its probabilities and its latent variables."""

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil

import numpy as np
import pandas as pd
from scipy.special import entr

from mnemogym.core.play import cohort_size, play
from mnemogym.core.playthrough import TIME_COLUMN
from mnemogym.errors import UsageError
from mnemogym.fitting.likelihood import log_probability
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.replay import Draws, Recorded, Values, Watched
from mnemogym.fitting.simulation import Simulated, cannot_simulate, cohorts, own_choices
from mnemogym.interface import Array, Tensors
from mnemogym.runs.run import Run
from mnemogym.runs.trials import without_probes
from mnemogym.runs.workers import Workers
from mnemogym.tensors import joined

MAX_ROWS = 20_000_000  # of a simulation, which is held in memory
_ALWAYS_OURS = ("log_likelihood", "entropy", TIME_COLUMN)  # which `response_times` reads
_WHO = ["condition", "participant"]


def replay(
    model: ModelSpec,
    run: Run,
    sessions: Sequence[Recorded],
    values: Sequence[Values],
    draws: Draws,
    workers: Workers,
) -> pd.DataFrame:
    """Return the run's rows of these sessions, beside those of a model that takes their actions.

    `values` holds the model's free settings for each session.
    """
    table, places = _own_rows(run, sessions)
    times = table["response_time"].to_numpy(float) if "response_time" in table else None
    batches = list(_batches(model, sessions))
    tasks = [
        partial(
            _follow,
            model.at([values[i] for i in batch]),
            [sessions[i] for i in batch],
            None if times is None else [times[places[i]] for i in batch],
            draws,
        )
        for batch in batches
    ]
    found = [each for part in workers.run(tasks, "Replaying") for each in part]
    if diverged := sum(each.diverged for each in found):
        warnings.warn(
            f"{model.name} gave no finite probabilities in {diverged} sessions, and counts as "
            "guessing on those steps. Check its settings.",
            stacklevel=3,
        )
    rows = np.concatenate([places[i] for batch in batches for i in batch])
    ours = pd.concat([pd.DataFrame(each.columns()) for each in found]).set_axis(rows)
    table = table.rename(columns={name: f"person_{name}" for name in _ALWAYS_OURS})
    ours = ours.rename(columns=lambda name: f"model_{name}" if name in table else name)
    return table.join(ours, how="inner").reset_index(drop=True)


def simulate(
    model: ModelSpec,
    run: Run,
    sessions: Sequence[Recorded],
    values: Sequence[Values],
    draws: Draws,
    workers: Workers,
) -> pd.DataFrame:
    """Return the trials of a model that makes its own choices on these sessions, once a draw."""
    if reason := cannot_simulate(run, sessions):
        raise UsageError(f"{reason} Leave out `simulate=`.")
    if (rows := draws.count * sum(len(each.trials) for each in sessions)) > MAX_ROWS:
        raise UsageError(
            f"That would give {rows:,} rows, and the limit is {MAX_ROWS:,}. Lower `simulate=`."
        )
    batches = list(_batches(model, sessions))
    tasks = [
        partial(
            _simulate, model.at([values[i] for i in batch]), [sessions[i] for i in batch], draws
        )
        for batch in batches
    ]
    parts = workers.run(tasks, "Simulating")
    for part, batch in zip(parts, batches, strict=True):
        part["session"] = batch[part["session"]]
    table = pd.DataFrame(joined(parts)).sort_values(["session", "simulation"], ignore_index=True)
    if not run.people:
        table["participant"] = table["participant"].str.rpartition("/")[2].astype(int)
    first = [*_WHO, "simulation"]
    return table[[*first, *table.columns.drop([*first, "session"])]]


class _Mixture:
    """One session's columns, averaged over the Monte Carlo draws of a stochastic model.

    On each step a draw counts by the probability that it gave to the earlier responses.
    """

    def __init__(self, session: Recorded, asked: Array):
        self.asked, self.answered, self.choices = asked, session.answered, session.choices
        self.draws, self.diverged = 0, False
        self.top = np.full(len(asked), -np.inf)  # the largest log weight, by which sums are scaled
        self.sums: Tensors = {}  # of each column's weighted values, and of their weights
        self.squares = self.total = np.zeros(len(asked))  # of the weights
        self.likelihood = self.timed = self.top  # log sums, up to and including each step

    def add(self, p: Array, reported: Tensors) -> None:
        self.diverged |= bool(np.isnan(p[self.asked]).any())
        p, logs = np.nan_to_num(p, nan=1 / p.shape[1]), np.zeros(len(p))
        logs[self.answered] = log_probability(p[self.answered], self.choices)
        so_far = logs.cumsum()
        top = np.maximum(self.top, so_far - logs)
        kept, weight = np.exp(self.top - top), np.exp(so_far - logs - top)
        self.draws, self.top = self.draws + 1, top
        self.total, self.squares = self.total * kept + weight, self.squares * kept**2 + weight**2
        self.likelihood = np.logaddexp(self.likelihood, so_far)
        if TIME_COLUMN in reported:
            self.timed = np.logaddexp(self.timed, so_far + reported[TIME_COLUMN])
        for name, values in {"": p.T, **reported}.items():
            known = np.isfinite(values)
            terms = weight * np.array([np.where(known, values, 0), known])
            self.sums[name] = self.sums.get(name, 0) * kept + terms

    def columns(self) -> Tensors:
        with np.errstate(invalid="ignore"):
            means = {name: total / weight for name, (total, weight) in self.sums.items()}
        p, logs = np.where(self.asked, means.pop(""), np.nan), np.full(len(self.asked), np.nan)
        logs[self.answered] = np.diff(self.likelihood, prepend=np.log(self.draws))[self.answered]
        ours = {f"p_action_{action}": own for action, own in enumerate(p)}
        ours |= {"log_likelihood": logs, "entropy": entr(p).sum(axis=0)}
        if self.draws > 1:
            ours["effective_draws"] = self.total**2 / self.squares
        if means.pop(TIME_COLUMN, None) is not None:
            ours[TIME_COLUMN] = self.timed - self.likelihood
        return ours | {f"model_{k}" if k in ours else k: own for k, own in means.items()}


def _follow(
    model: ModelSpec, sessions: Sequence[Recorded], times: Sequence[Array] | None, draws: Draws
) -> list[_Mixture]:
    mixtures: dict[int, _Mixture] = {}

    def add(members: Sequence[Simulated], draws: Draws) -> None:
        for cohort, taken, weights in cohorts(model, sessions, members, draws):
            main = play(
                model.job.player,
                taken,
                [sessions[i].actions for i, _, _ in cohort],
                weights=weights,
                latents=True,
                times=times and [times[i] for i, _, _ in cohort],
            ).main
            p, asked = main.probabilities(), main.sessions.column("asked") > 0
            for member, (i, _, _) in enumerate(cohort):
                steps = slice(len(sessions[i].actions))
                if i not in mixtures:
                    mixtures[i] = _Mixture(sessions[i], asked[member, steps])
                own = {name: column[steps, member] for name, column in main.reported.items()}
                mixtures[i].add(p[steps, member], own)

    with np.errstate(all="ignore"):
        add([Simulated(i, 0, i) for i in range(len(sessions))], first := Watched(draws))
        stochastic = [i for i, each in enumerate(sessions) if first.stochastic(model, each)]
        add([Simulated(i, draw, i) for i in stochastic for draw in range(1, draws.count)], draws)
    return [mixtures[i] for i in range(len(sessions))]


def _simulate(model: ModelSpec, sessions: Sequence[Recorded], draws: Draws) -> Tensors:
    parts = []
    members = [Simulated(i, draw, i) for i in range(len(sessions)) for draw in range(draws.count)]
    for cohort, played in own_choices(model, sessions, members, draws):
        session, simulation, _ = np.repeat(cohort, played.main.sessions.played().sum(axis=1), 0).T
        parts.append(played.table() | {"session": session, "simulation": simulation})
    return joined(parts)


def _batches(model: ModelSpec, sessions: Sequence[Recorded]) -> Iterator[Array]:
    """Yield the sessions of each task: of one condition, and of similar lengths."""
    size = cohort_size(model.job.player, model.job.design)
    by_length = sorted(range(len(sessions)), key=lambda i: len(sessions[i].trials))
    for condition in dict.fromkeys(each.condition for each in sessions):
        alike = [i for i in by_length if sessions[i].condition == condition]
        yield from np.array_split(alike, ceil(len(alike) / size))


def _own_rows(run: Run, sessions: Sequence[Recorded]) -> tuple[pd.DataFrame, list[Array]]:
    """Return what the participants saw and did, and the places of each session's rows in that."""
    table = run.table()
    table = without_probes(table).reset_index(drop=True)
    if run.people:
        table = table.drop(columns=run.record["stand_ins"], errors="ignore")
        if "p_action_1" in table and table["p_action_1"].notna().any():
            table = table.rename(columns={"p_action_1": "rating"})
    else:  # what follows the reward is the simulating agent's
        table = table.loc[:, :"reward"].drop(columns="model", errors="ignore")
    table = table.drop(columns=table.filter(regex=r"^p_(action_\d+|correct)$").columns)
    spanning = run.people or run.record["paired"]
    places = {
        (condition, str(label) if spanning else f"{condition}/{label}"): rows
        for (condition, label), rows in table.groupby(_WHO).indices.items()
    }
    return table, [places[each.condition, each.participant] for each in sessions]
