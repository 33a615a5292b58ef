"""How much better a model predicts response times than each person's own distribution does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mnemogym.core.playthrough import TIME_COLUMN
from mnemogym.errors import UsageError, unknown
from mnemogym.interface import Array

FOLDS = 10  # consecutive parts, so that a slow drift cannot pass for a prediction
FEWEST = 30  # response times of one person
OUTLIERS = 0.02  # the share of times that no distribution has to explain
MAX_PREDICTORS = 30
PREVIOUS = "previous_"
_SHIFTS = np.linspace(0, 0.95, 12)  # as shares of the time that 5% of responses beat
_ROUNDS = 6  # of expectation and maximisation, which only have to set the outliers aside
_LEAST_VARIANCE = 1e-4
_AT_ONCE = 1_000_000  # folds times shifts times responses


@dataclass(frozen=True)
class Scores:
    """The result of `score`. Log-likelihoods are of held-out times in seconds.

    Attributes:
        participants: A row for each, with their sums and their fitted distribution.
        trials: The table that was scored, with `time_gain` and perhaps `predicted_time`.
        predictors: The model's terms. There are none if it has a distribution of its own.
        left_out: How many participants had too few response times.
        filled: By term, the share of responses for which it had no value.
    """

    participants: pd.DataFrame
    trials: pd.DataFrame
    predictors: list[str]
    left_out: int
    filled: dict[str, float]


@dataclass(frozen=True)
class LogNormal:
    """Shifted log-normals whose location is linear in some terms, one for each set of responses.

    Attributes:
        weights: Of the terms, as (sets, terms).
        density: Of every response's time, as (sets, responses). `mean` has the same shape.
    """

    shift: Array
    weights: Array
    sd: Array
    density: Array
    mean: Array

    @classmethod
    def fit(cls, times: Array, terms: Array, sets: Array) -> "LogNormal":
        """Maximise the likelihood. `sets` says which responses each distribution is fitted to."""
        count = -(-sets.size * len(_SHIFTS) // _AT_ONCE)
        parts = [_fit(times, terms, some) for some in np.array_split(sets, min(count, len(sets)))]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def _fit(times: Array, terms: Array, sets: Array) -> tuple[Array, ...]:
    """Arrays are (sets, shifts, responses). Given the shift, the rest is a weighted regression."""
    shifts = np.outer([np.quantile(times[own], 0.05) for own in sets], _SHIFTS)
    later = times > shifts[..., None]
    logs = np.log(np.where(later, times - shifts[..., None], 1))
    products = (terms[:, :, None] * terms[:, None]).reshape(len(terms), -1)
    # The terms are standardised. One response's worth of shrinkage keeps a constant one at 0.
    ridge = np.diag([0.0] + [1.0] * (terms.shape[1] - 1))
    counts = (sets[:, None] & later).astype(float)
    for _ in range(_ROUNDS):
        squares = (counts @ products).reshape(*shifts.shape, *ridge.shape) + ridge
        weights = np.linalg.solve(squares, ((counts * logs) @ terms)[..., None])[..., 0]
        location = weights @ terms.T
        errors = (logs - location) ** 2
        variance = np.maximum(np.vecdot(counts, errors) / counts.sum(axis=2), _LEAST_VARIANCE)
        variance = variance[..., None]
        own = later * np.exp(-errors / (2 * variance) - logs) / np.sqrt(2 * np.pi * variance)
        density = with_outliers(own, times)
        counts = sets[:, None] * own * (1 - OUTLIERS) / density
    best = np.arange(len(sets)), np.vecdot(np.log(density), sets[:, None]).argmax(axis=1)
    mean = shifts[best][:, None] + np.exp(location[best] + variance[best] / 2)
    return shifts[best], weights[best], np.sqrt(variance[best][:, 0]), density[best], mean


def with_outliers(density: Array, times: Array) -> Array:
    """Mix in a standard log-Cauchy, or one stray key press could decide a comparison."""
    return (1 - OUTLIERS) * density + OUTLIERS / (np.pi * times * (1 + np.log(times) ** 2))


def score(trials: pd.DataFrame, predictors: Sequence[str], controls: Sequence[str]) -> Scores:
    """Score a replay's response times, against a distribution that knows only the controls."""
    trials = trials.reset_index(drop=True)
    if lacking := {"condition", "participant", "entropy", "log_likelihood"} - set(trials):
        raise UsageError(f"This table has no column {min(lacking)}. Give one from `replay`.")
    times = pd.to_numeric(trials.get("response_time", np.nan), errors="coerce")
    timed = np.isfinite(times) & (times > 0) & trials["log_likelihood"].notna()
    if not timed.any():
        raise UsageError(
            "This table has no response times. Import a column response_time, and replay that run."
        )
    own = TIME_COLUMN in trials and not predictors
    if own and controls:
        raise UsageError(
            "The model's own distribution of response times is scored as it is, so only the "
            "baseline would get the controls. Leave out `controls=`, or name entropy in "
            "`predictors=` to use the ready-made distribution."
        )
    names = [] if own else [n for n in dict.fromkeys(["entropy", *predictors]) if n not in controls]
    known, added = (_terms(trials, each, timed) for each in (controls, names))
    terms = pd.concat([known, added], axis=1)
    if len(terms.columns) > MAX_PREDICTORS:
        raise UsageError(
            f"These columns make {len(terms.columns):,} terms, and the limit is {MAX_PREDICTORS}. "
            "Name fewer. A column of text makes a term for each of its values but one."
        )

    rows, gains, means = [], np.full(len(trials), np.nan), np.full(len(trials), np.nan)
    people = terms.groupby(trials["participant"], sort=False)
    for participant, values in people:
        if len(values) < FEWEST:
            continue
        seconds, steps = times[values.index].to_numpy(float), np.arange(len(values))
        spread = values.std(ddof=0).where(lambda sd: sd > 1e-9)
        standard = np.column_stack([steps * 0 + 1, ((values - values.mean()) / spread).fillna(0)])
        fold = steps * FOLDS // len(steps)
        sets = fold != np.arange(FOLDS + 1)[:, None]  # the last has every response
        baseline = LogNormal.fit(seconds, standard[:, : 1 + len(known.columns)], sets[:-1])
        without, fitted = np.log(baseline.density[fold, steps]), {}
        if own:
            given = trials.loc[values.index, TIME_COLUMN].to_numpy(float)
            logs = np.log(with_outliers(np.nan_to_num(np.exp(given)), seconds))
        else:
            model = LogNormal.fit(seconds, standard, sets)
            logs, means[values.index] = np.log(model.density[fold, steps]), model.mean[fold, steps]
            slopes = model.weights[-1, 1:] / spread
            fitted = {"shift": model.shift[-1], "sd": model.sd[-1]}
            fitted["intercept"] = model.weights[-1, 0] - (slopes * values.mean()).sum()
            fitted |= dict(slopes.add_prefix("slope_"))
        gains[values.index] = logs - without
        sums = {"log_likelihood": logs.sum(), "baseline": without.sum()}
        sums["gain"] = logs.sum() - without.sum()
        rows.append({"participant": participant, "responses": len(steps), **sums, **fitted})
    if not rows:
        raise UsageError(f"Nobody has {FEWEST} response times, which is the fewest for a fit.")
    trials = trials.assign(time_gain=gains, **({} if own else {"predicted_time": means}))
    filled = {name: share for name, share in terms.isna().mean().items() if share}
    return Scores(pd.DataFrame(rows), trials, list(added), people.ngroups - len(rows), filled)


def _terms(trials: pd.DataFrame, names: Sequence[str], timed: pd.Series) -> pd.DataFrame:
    """Return the named columns as numbers, for the responses that have a time."""
    columns = {}
    for name in names:
        source = name if name in trials else name.removeprefix(PREVIOUS)
        if source not in trials:
            raise unknown("column", name, list(trials))
        if name in ("response_time", TIME_COLUMN, "time_gain", "predicted_time"):
            raise UsageError(f"{name} holds the time that is to be predicted. Leave it out.")
        column = trials[source]
        if source != name:
            column = column.groupby([trials["condition"], trials["participant"]]).shift()
        columns[name] = column.infer_objects()[timed]
        if columns[name].isna().all():
            raise UsageError(f"{name} has no value on any response with a time. Leave it out.")
        if not pd.api.types.is_numeric_dtype(columns[name]) and column.nunique() > MAX_PREDICTORS:
            raise UsageError(f"{name} is text with over {MAX_PREDICTORS} values. Leave it out.")
    parts = [
        pd.get_dummies(own.to_frame(name), drop_first=True).astype(float).where(own.notna(), axis=0)
        for name, own in columns.items()
    ]
    table = pd.concat([pd.DataFrame(index=trials.index[timed]), *parts], axis=1)
    return table.where(np.isfinite(table))
