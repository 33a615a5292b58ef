"""A normal population of settings, estimated from nothing but log-likelihoods.

Settings lie on the real line here. Person i's are drawn from N(x_i B, S), where the row x_i holds
a 1 and their predictors. Each round draws settings for every person from a proposal, which then
moves to their posterior: adaptive multiple importance sampling (Cornuet, Marin, Mira & Robert
2012). The weighted draws stand in for the likelihood, so that a Gibbs sampler can explore B and S
without calling the model again.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri, softmax
from scipy.stats import qmc

from mnemogym.interface import Array

LogLikelihood = Callable[[Array, Array], Array]
"""From some people's indices and their points (people, draws, settings) to (people, draws)."""

IMPOSSIBLE = -1e9  # the log-likelihood of settings that are refused, or that diverge
SETTLED = 1.0  # posterior SDs, by which the population may still move over `_LAG` rounds
MIXED = 1.2  # R-hat

_KEPT = 6  # rounds whose draws are weighed together
_WARM_UP = 2  # rounds before the population first moves
_LAG = 3
_CALM = 0.75  # a drift that ends the rounds
_PARTS = 8  # of a round's draws, two of which are as wide as the population
_INFLATION = 1.5  # of a proposal's covariance over the posterior's
_WIDEST = 1.2  # and at most over the population's
_AHEAD = 2  # posterior SDs, by which proposals allow for larger spreads
_THIN, _SOME = 10, 0.1  # effective draws, and the share of people who may have fewer
_WANTED = 30  # effective draws, below which a person gets more
_CHAINS, _SWEEPS, _LAST_SWEEPS = 8, 80, 300
_POPULATIONS = 48  # over which a person's posterior is averaged
_RESAMPLED = 1024
# The prior of S is Huang and Wand's (2013), with a shape of 1 in place of 1/2 to keep spreads
# from 0. A spread's median is then 1.7, with 95% from 0.3 to 5. A correlation's SD is 1/3.
_FREEDOM, _SHAPE, _RATE = 8, 1.0, 0.5
_SHIFT = 0.7  # the prior SD of a predictor's coefficient


class Prior(NamedTuple):
    """The normal prior of the population's mean, with an entry for each setting."""

    mean: Array
    sd: Array


@dataclass(frozen=True)
class Populations:
    """Samples of the population. Both arrays have the same leading axes.

    Attributes:
        coefficients: B, as (..., predictors, settings).
        covariance: S, as (..., settings, settings).
    """

    coefficients: Array
    covariance: Array

    def __getitem__(self, index: int | slice | Array) -> Self:
        return type(self)(self.coefficients[index], self.covariance[index])

    def __len__(self) -> int:
        return len(self.covariance)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    @property
    def spread(self) -> Array:
        return np.sqrt(np.diagonal(self.covariance, axis1=-2, axis2=-1))

    def pooled(self, most: int | None = None) -> Self:
        """Join the axes of sweeps and chains, and keep about so many samples, from all chains."""
        kept = self[:: -max(1, len(self) * _CHAINS // most) if most else 1]
        arrays, count = (kept.coefficients, kept.covariance), len(kept) * _CHAINS
        return type(self)(*(each.reshape(count, *each.shape[2:])[:most] for each in arrays))

    def traces(self) -> Array:
        """Return what must converge, as (..., predictors + 1, settings)."""
        return np.concatenate([self.coefficients, np.log(self.spread)[..., None, :]], axis=-2)


@dataclass
class Posteriors:
    """Each person's posterior. Every array has a row a person.

    Attributes:
        place: The mean of the settings' normal distribution function: a place from 0 to 1.
        low: The lower end of the 95% interval, on the real line like the next four.
        high: Its upper end.
        mean: The posterior mean.
        variance: The posterior variance.
        draw: One sample.
        evidence: The log marginal likelihood.
        effective: The effective number of draws behind it.
        draws: Their actual number.
    """

    place: Array
    low: Array
    high: Array
    mean: Array
    variance: Array
    draw: Array
    evidence: Array
    effective: Array
    draws: Array

    @property
    def error(self) -> Array:
        """The Monte Carlo error of `evidence`."""
        return np.sqrt(np.maximum(1 / self.effective - 1 / self.draws, 0))

    def update(self, people: Array, better: Self) -> None:
        for spec in fields(self):
            getattr(self, spec.name)[people] = getattr(better, spec.name)


class Result(NamedTuple):
    """What `estimate` returns.

    Attributes:
        populations: Samples of the population, given the people who were fitted.
        people: Everybody's posteriors under those.
        folds: The posteriors of each fold's people, under a population that was fitted to the rest.
        rounds: How many were run.
        drift: For each setting, how far its population moved in the last rounds, in posterior SDs.
        r_hat: For each setting, the largest potential scale reduction of the chains.
        thin: Whether the population rests on too few effective draws.
        fold_r_hat: The largest `r_hat` of the folds' chains; 1 without folds.
    """

    populations: Populations
    people: Posteriors
    folds: list[Posteriors]
    rounds: int
    drift: Array
    r_hat: Array
    thin: bool
    fold_r_hat: Array


def estimate(
    likelihood: LogLikelihood,
    predictors: Array,
    prior: Prior,
    rng: np.random.Generator,
    *,
    draws: int,
    rounds: int,
    extra_draws: int = 0,
    fitted: Array | None = None,
    folds: Sequence[Array] = (),
) -> Result:
    """Estimate the population, and each person's settings.

    Args:
        predictors: A row for each person. The first column is 1, and the others are centred.
        draws: For each person in each round; a power of two.
        rounds: The most to run.
        extra_draws: The most that are added for a person while few of theirs are effective.
        fitted: Whether each person informs the population. The others are only scored.
        folds: The indices of people who are held out together. That needs few further draws.
    """
    people, size = len(predictors), len(prior.mean)
    fitted = np.ones(people, bool) if fitted is None else fitted
    start = np.zeros((_CHAINS, predictors.shape[1], size))
    start[:, 0] = prior.mean
    chains = Populations(start, np.tile(np.eye(size), (_CHAINS, 1, 1)))
    centres, eye = predictors @ start[0], np.eye(size)
    proposal = _Proposal(centres, np.tile(eye, (people, 1, 1)), centres, eye)
    sample = _Sample(np.arange(people), predictors, [])
    means: list[Array] = []
    recent = chains
    drift = np.full(size, np.inf)
    for count in range(1, rounds + 1):
        sample = sample.grown(likelihood, proposal, draws, rng, _KEPT)
        if count > _WARM_UP:
            visited = _gibbs(sample[fitted], chains, prior, _SWEEPS, rng)
            chains, recent = visited[-1], visited.pooled()
            traces = recent.traces()
            means.append(traces.mean(axis=0))
            if len(means) > _LAG:
                drift = (np.abs(means[-1] - means[-1 - _LAG]) / traces.std(axis=0)).max(axis=0)
        # The proposals take longer to find more settings.
        if count >= _WARM_UP + _KEPT + size // 3 and (drift < _CALM).all():
            break
        proposal = sample.adapted(recent, _AHEAD)

    def conclude(inside: Array, scored: Array) -> tuple[Populations, Posteriors]:
        visited = _gibbs(sample[inside], chains, prior, _LAST_SWEEPS, rng)
        if (_r_hat(visited.traces()) > (1 + MIXED) / 2).any():
            visited = _gibbs(sample[inside], visited[-1], prior, 4 * _LAST_SWEEPS, rng)
        few = visited.pooled(_POPULATIONS)
        return visited, _refined(sample[scored], few, likelihood, draws, extra_draws, rng)

    thin = bool((sample[fitted].posteriors(chains, rng).effective < _THIN).mean() > _SOME)
    visited, everyone = conclude(fitted, sample.people)
    held_out: list[Any] = []
    worst = np.ones(size)
    for fold in folds:
        own, scored = conclude(fitted & ~np.isin(sample.people, fold), fold)
        held_out, worst = [*held_out, scored], np.maximum(worst, _r_hat(own.traces()))
    r_hat = _r_hat(visited.traces())
    return Result(visited.pooled(), everyone, held_out, count, drift, r_hat, thin, worst)


class _Proposal(NamedTuple):
    """For each person, a mixture of three normal distributions.

    Most draws have the person's `centre` and `covariance`. So that no tail or second peak is
    missed, one part has the population's `wide` covariance, and another its `expected` value too.
    """

    centre: Array
    covariance: Array
    expected: Array
    wide: Array

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        (people, size), part = self.centre.shape, count // _PARTS
        even = qmc.Sobol(size, rng=rng).random(count) + rng.random((people, 1, size))
        normal = np.split(ndtri(np.clip(even % 1, 1e-9, 1 - 1e-9)), [part, 2 * part], axis=1)
        parts = zip(self._parts(), normal, strict=True)
        return np.hstack([mean + z @ np.linalg.cholesky(cov).mT for (mean, cov), z in parts])

    def density(self, points: Array) -> Array:
        first, second, own = (np.exp(_log_normal(points - m, cov)) for m, cov in self._parts())
        return (first + second + (_PARTS - 2) * own) / _PARTS

    def _parts(self) -> list[tuple[Array, Array]]:
        centre, expected = self.centre[:, None], self.expected[:, None]
        return [(expected, self.wide), (centre, self.wide), (centre, self.covariance)]


class _Round(NamedTuple):
    proposal: _Proposal
    points: Array
    logs: Array

    def of(self, rows: Array) -> "_Round":
        centre, covariance, expected, wide = self.proposal
        proposal = _Proposal(centre[rows], covariance[rows], expected[rows], wide)
        return _Round(proposal, self.points[rows], self.logs[rows])


@dataclass(frozen=True)
class _Sample:
    """Some people's draws from several rounds."""

    people: Array
    predictors: Array
    rounds: Sequence[_Round]

    def __getitem__(self, rows: Array) -> "_Sample":
        part = _Sample(self.people[rows], self.predictors[rows], [r.of(rows) for r in self.rounds])
        vars(part)["ratios"] = self.ratios[rows]
        return part

    @cached_property
    def points(self) -> Array:
        return np.concatenate([each.points for each in self.rounds], axis=1)

    @cached_property
    def ratios(self) -> Array:
        """The log of each draw's likelihood over the number of draws that were expected there."""
        expected = sum(r.logs.shape[1] * r.proposal.density(self.points) for r in self.rounds)
        return np.concatenate([each.logs for each in self.rounds], axis=1) - np.log(expected)

    def grown(
        self,
        likelihood: LogLikelihood,
        proposal: _Proposal,
        draws: int,
        rng: np.random.Generator,
        kept: int = 0,
    ) -> "_Sample":
        """Return it with one more round. If `kept` is given, only so many rounds remain."""
        points = proposal.draw(draws, rng)
        new = _Round(proposal, points, np.maximum(likelihood(self.people, points), IMPOSSIBLE))
        return _Sample(self.people, self.predictors, [*self.rounds, new][-kept:])

    def logs(self, population: Populations) -> Array:
        """Return the draws' log weights under one population."""
        apart = self.points - (self.predictors @ population.coefficients)[:, None]
        return self.ratios + _log_normal(apart, population.covariance)

    def given(self, population: Populations) -> tuple[Array, Array]:
        """Return the draws' weights, which sum to 1, and the log marginal likelihoods."""
        logs = self.logs(population)
        top = logs.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(logs - top, -100))  # none is 0, so each has a logarithm
        total = weights.sum(axis=1, keepdims=True)
        return weights / total, (top + np.log(total))[:, 0]

    def adapted(self, populations: Populations, ahead: float = 0) -> _Proposal:
        """Return a proposal for each person that is a little wider than their posterior.

        A spread is underestimated unless the draws also serve larger ones, so each is first raised
        by `ahead` posterior SDs of its logarithm.
        """
        size, coefficients = self.points.shape[2], populations.coefficients.mean(axis=0)
        unsure = populations.coefficients[:, 0] - coefficients[0]
        wide = populations.covariance.mean(axis=0) + unsure.T @ unsure / len(unsure)
        reach = np.exp(np.minimum(ahead * np.log(populations.spread).std(axis=0), 1))
        wide *= np.outer(reach, reach)
        logs = self.logs(Populations(coefficients, wide))
        # Without a ceiling on the weights, the proposal collapses on to the best draw.
        ranks = np.minimum(3 * size, (logs > IMPOSSIBLE / 2).sum(axis=1, keepdims=True) // 2)
        ceiling = -np.take_along_axis(np.sort(-logs), ranks, axis=1)
        weights = softmax(np.minimum(logs, ceiling), axis=1)
        centre = (weights[:, None] @ self.points)[:, 0]
        apart = self.points - centre[:, None]
        covariance = _INFLATION * (apart * weights[..., None]).mT @ apart
        # Few draws underestimate the narrowest direction, so the last proposal keeps a share.
        share = (size / (size + 1 / (weights**2).sum(axis=1)))[:, None, None]
        covariance += share * (self.rounds[-1].proposal.covariance - covariance)
        # Noise in a stochastic model's weights would otherwise inflate it without end.
        root = np.linalg.cholesky(wide)
        inverse = np.linalg.inv(root)
        lengths, axes = np.linalg.eigh(inverse @ covariance @ inverse.T)
        axes = root @ axes * np.sqrt(np.minimum(lengths, _WIDEST))[:, None]
        return _Proposal(centre, axes @ axes.mT, self.predictors @ coefficients, wide)

    def posteriors(self, populations: Populations, rng: np.random.Generator) -> Posteriors:
        """Return each person's posterior, averaged over some populations."""
        points, (people, draws) = self.points, self.ratios.shape
        weights, logs = np.zeros((people, draws)), []
        for own, total in map(self.given, populations):
            weights += own / len(populations)
            logs.append(total)
        evidence = logsumexp(logs, axis=0) - np.log(len(logs))
        place, mean, square = (
            (weights[:, None] @ each)[:, 0] for each in (ndtr(points), points, points**2)
        )
        each = np.broadcast_to(weights[..., None], points.shape)
        low, high = (
            np.quantile(points, (0.025, 0.975), axis=1, weights=each, method="inverted_cdf")
            if points.size
            else (mean, mean)
        )
        draw, effective = points[np.arange(people), _pick(weights, rng)], 1 / (weights**2).sum(1)
        counts = np.full(people, draws)
        return Posteriors(
            place, low, high, mean, square - mean**2, draw, evidence, effective, counts
        )


def _refined(
    sample: _Sample,
    populations: Populations,
    likelihood: LogLikelihood,
    draws: int,
    budget: int,
    rng: np.random.Generator,
) -> Posteriors:
    """Return the posteriors, having added ever larger rounds for those with few effective draws."""
    found, rows = sample.posteriors(populations, rng), np.arange(len(sample.people))
    while (weak := found.effective[rows] < _WANTED).any() and budget >= draws:
        sample, rows = sample[weak], rows[weak]
        sample = sample.grown(likelihood, sample.adapted(populations), draws, rng)
        found.update(rows, sample.posteriors(populations, rng))
        budget -= draws
        draws *= 2 if budget >= 2 * draws else 1
    return found


def _gibbs(
    sample: _Sample, start: Populations, prior: Prior, sweeps: int, rng: np.random.Generator
) -> Populations:
    """Run each chain on, and return the last three quarters of its states, as (sweeps, chains).

    In a sweep each person moves among their draws, by Metropolis steps. Then B and S are drawn.
    """
    x, (people, _, size) = sample.predictors, sample.points.shape
    rows, pooled, picks = np.arange(people), np.zeros_like(sample.ratios), []
    for weights, _ in map(sample.given, start):
        pooled += weights / _CHAINS
        picks.append(_pick(weights, rng))
    offsets = sample.ratios - np.log(pooled)  # moves are proposed with the pooled weights
    at = np.array(picks) + rows * offsets.shape[1]  # each chain's draw of each person
    quantiles = (np.arange(_RESAMPLED) + rng.random((people, 1))) / _RESAMPLED
    offered = np.array([*map(np.searchsorted, pooled.cumsum(axis=1)[:, :-1], quantiles)])
    offered += rows[:, None] * offsets.shape[1]
    all_points, firsts = sample.points.reshape(offsets.size, size), rows * _RESAMPLED

    centre = np.zeros((x.shape[1], size))
    certainty = np.full_like(centre, _SHIFT**-2)
    centre[0], certainty[0] = prior.mean, prior.sd**-2.0
    precision, visited = np.linalg.inv(start.covariance), []
    coefficients, points = start.coefficients, all_points[at]
    for _ in range(sweeps):
        means, root = x @ coefficients, np.linalg.cholesky(precision)
        score = offsets.take(at) - _squares((points - means) @ root) / 2
        for moves in offered.take(rng.integers(_RESAMPLED, size=(2, *at.shape)) + firsts):
            new = offsets.take(moves) - _squares((all_points.take(moves, 0) - means) @ root) / 2
            taken = new - score > -rng.standard_exponential(at.shape)
            at, score = np.where(taken, moves, at), np.where(taken, new, score)
        points = all_points.take(at, axis=0)
        coefficients = _draw_coefficients(x, points, precision, centre, certainty, rng)
        precision = _draw_precision(points - x @ coefficients, precision, rng)
        visited.append((coefficients, precision))
    kept, precisions = map(np.array, zip(*visited[sweeps // 4 :], strict=True))
    return Populations(kept, np.linalg.inv(precisions))


def _draw_coefficients(
    x: Array,
    points: Array,
    precision: Array,
    centre: Array,
    certainty: Array,
    rng: np.random.Generator,
) -> Array:
    """Draw each chain's B from its normal conditional. `certainty` is the prior's precision."""
    shape = (_CHAINS, centre.size)
    whole = np.einsum("ab,cij->caibj", x.T @ x, precision).reshape(*shape, centre.size)
    whole += np.diag(certainty.ravel())
    pull = (x.T @ points @ precision + certainty * centre).reshape(*shape, 1)
    noise = np.linalg.cholesky(whole) @ rng.standard_normal((*shape, 1))
    return np.linalg.solve(whole, pull + noise).reshape(_CHAINS, *centre.shape)


def _draw_precision(residuals: Array, precision: Array, rng: np.random.Generator) -> Array:
    """Draw the scales of each chain's prior, then the inverse of S from its Wishart conditional."""
    _, people, size = residuals.shape
    freedom, eye = _FREEDOM + size - 1, np.eye(size)
    rates = _RATE + _FREEDOM * np.diagonal(precision, axis1=1, axis2=2)
    scales = rng.gamma(_SHAPE + freedom / 2, 1 / rates)
    scatter = residuals.mT @ residuals + 2 * _FREEDOM * scales[..., None] * eye
    # Bartlett's decomposition, as SciPy's Wishart takes one scale matrix at a time.
    lower = np.tril(rng.standard_normal(precision.shape), -1)
    lower += (
        np.sqrt(rng.chisquare(freedom + people - np.arange(size), rates.shape))[..., None] * eye
    )
    root = np.linalg.solve(np.linalg.cholesky(scatter).mT, lower)
    return root @ root.mT


def _r_hat(traces: Array) -> Array:
    """Gelman and Rubin's ratio of all variation to that within chains, for the worst of each."""
    return np.sqrt(traces.var(axis=(0, 1)) / traces.var(axis=0).mean(axis=0)).max(axis=0)


def _pick(weights: Array, rng: np.random.Generator) -> Array:
    """Return the index of one draw for each person."""
    return (weights.cumsum(axis=1)[:, :-1] < rng.random((len(weights), 1))).sum(axis=1)


def _log_normal(apart: Array, covariance: Array) -> Array:
    """Return the log density of (people, draws, settings), less a constant that cancels."""
    root = np.linalg.cholesky(covariance)
    volume = np.log(np.diagonal(root, axis1=-2, axis2=-1)).sum(axis=-1)
    return -_squares(apart @ np.linalg.inv(root).mT.copy()) / 2 - volume[..., None]


def _squares(vectors: Array) -> Array:
    return np.einsum("...i,...i->...", vectors, vectors)
