"""The paper's regressions: least squares on a z-scored outcome, with blocked as the reference.

Standard errors are clustered by network. Three ordered levels enter as orthonormal contrasts,
such as `linear` and `quadratic` for capacity, and the printed coefficient is the linear one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from mnemogym.papers.reproduce import Arms
from mnemogym.papers.sparsity import readouts
from mnemogym.papers.sparsity.readouts import AUTHORS, gather
from mnemogym.studies.estimate import Estimate, Missing

_LINEAR, _QUADRATIC = np.array([-1, 0, 1]) / np.sqrt(2), np.array([1, -2, 1]) / np.sqrt(6)
_BY_CAPACITY = "interleaved * (linear + quadratic)"


@dataclass(frozen=True)
class Coefficients:
    """Coefficients by the set of variables in their term, and the adjusted R squared."""

    terms: dict[frozenset[str], Estimate]
    explained: float

    def __getitem__(self, term: str) -> Estimate:
        return self.terms[frozenset(term.split(":"))]


def regress(rows: pd.DataFrame, formula: str) -> Coefficients:
    """Fit rows that are indexed by unit. Those without an outcome are left out."""
    from statsmodels.formula.api import ols  # which takes a second to import

    rows = rows[np.isfinite(rows[formula.split()[0]])]
    units = rows.index.nunique()
    if units < 2:
        raise Missing("Too few networks have what the regression needs.")
    model = ols(formula, rows.reset_index(drop=True), missing="raise")
    if np.linalg.matrix_rank(model.exog.T @ model.exog) < model.exog.shape[1]:
        raise Missing("Some cells of the regression have no network.")
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": rows.index.to_numpy()})
    terms = {
        frozenset(term.split(":")): Estimate.from_error(value, fit.bse[term], units)
        for term, value in fit.params.items()
    }
    return Coefficients(terms, fit.rsquared_adj)


def correlation(x: pd.Series, y: pd.Series) -> Estimate:
    """Return Pearson's r as the slope between z-scores, which gives it a clustered error."""
    rows = pd.DataFrame({"x": x.to_numpy(), "y": y.to_numpy()}, x.index).dropna()
    return regress(rows.apply(z), "y ~ x")["x"]


def z(values: pd.Series) -> pd.Series:
    return (values - values.mean()) / values.std()


def active(triads: pd.DataFrame) -> pd.DataFrame:
    """Drop nearly silent codes, then outliers in sparsity, as the authors do."""
    triads = triads[triads["sparsity"] < 50]
    return triads[z(triads["sparsity"]).abs() <= 4]


def alpha_group(alpha: pd.Series, low: float, high: float) -> np.ndarray:
    """Return 0 up to `low`, 2 from `high` on, and 1 between them."""
    return (alpha > low).to_numpy(int) + (alpha >= high).to_numpy(int)


@lru_cache(2)
def over_training(arms: Arms) -> Coefficients:
    rows = gather(arms, AUTHORS, readouts.course)[["ac", "epoch", "interleaved", "capacity"]]
    rows = _by_capacity(rows).assign(ac=z(rows["ac"]), epoch=z(rows["epoch"]))
    return regress(rows, f"ac ~ {_BY_CAPACITY} * epoch")


@lru_cache(8)
def after_training(
    arms: Arms, names: Sequence[str] = AUTHORS, directions: str = ""
) -> Coefficients:
    rows = gather(arms, names, readouts.triads)
    rows = active(rows[rows["directions"] == directions] if directions else rows)
    return regress(_by_capacity(rows).assign(ac=z(rows["ac"])), f"ac ~ {_BY_CAPACITY}")


def template_fits(arms: Arms, solved: bool = True, trimmed: bool = False) -> pd.DataFrame:
    cells = gather(arms, AUTHORS, readouts.changes)
    cells = without_extremes(cells) if trimmed else cells
    return readouts.template_fit(cells[cells["solved"]] if solved else cells)


def without_extremes(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop the top and bottom 5% of similarities, with their ties: more than 5% are 0, and 1."""
    low, high = cells["similarity"].quantile([0.05, 0.95])
    return cells[cells["similarity"].between(low, high, inclusive="neither")]


def both_templates(fits: pd.DataFrame) -> pd.DataFrame:
    """Enter each network twice. `interleaved` marks the template "interleaving integrates"."""
    return pd.concat([fits.assign(interleaved=0), fits.assign(interleaved=1, rho=-fits["rho"])])


@lru_cache(4)
def templates(arms: Arms, solved: bool = True, by_alpha: bool = False) -> Coefficients:
    rows = both_templates(template_fits(arms, solved))
    rows = _by_capacity(rows).assign(rho=z(rows["rho"]), alpha=z(rows["alpha"]))
    return regress(rows, f"rho ~ {_BY_CAPACITY}{' * alpha' * by_alpha}")


@lru_cache(4)
def graph_accuracy(arms: Arms, name: str = "graph") -> Coefficients:
    rows = _by_difference(arms, name)
    rows = rows.assign(accuracy=z(rows["accuracy"]), capacity=z(rows["capacity"]))
    formula = "accuracy ~ interleaved * capacity * (ease + ease_quadratic)"
    return regress(rows.query("alpha <= 0.3"), formula)


@lru_cache(4)
def graph_integration(arms: Arms, outcome: str = "integration") -> Coefficients:
    rows = gather(arms, ("graph",), readouts.judgments).query("difference == 0")
    rows = rows.assign(y=z(rows[outcome]), capacity=z(rows["capacity"]))
    return regress(rows.query("0.1 <= alpha <= 0.4"), "y ~ interleaved * capacity * alpha")


@lru_cache(4)
def graph_codes(arms: Arms, outcome: str = "integration") -> Coefficients:
    rows = _by_difference(arms, "graph")
    group = alpha_group(rows["alpha"], 0.2, 0.8)
    rows = _by_capacity(rows, (32, 128)).assign(
        y=z(rows[outcome]), mixed=(group == 1) * 1, sparse=(group == 2) * 1
    )
    return regress(rows, f"y ~ ease + ease_quadratic + {_BY_CAPACITY} * (mixed + sparse)")


def _by_capacity(rows: pd.DataFrame, largest: tuple[int, int] = (6, 32)) -> pd.DataFrame:
    """Add the contrasts, given the largest capacities that count as low and as medium."""
    level = np.searchsorted(largest, rows["capacity"])
    return rows.assign(linear=_LINEAR[level], quadratic=_QUADRATIC[level])


def _by_difference(arms: Arms, name: str) -> pd.DataFrame:
    rows = gather(arms, (name,), readouts.judgments).query("difference > 0")
    level = rows["difference"].to_numpy(int) - 1
    return rows.assign(ease=_LINEAR[level], ease_quadratic=_QUADRATIC[level])
