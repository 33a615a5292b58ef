"""A score with its 95% interval, and ranks that are tied where intervals cannot separate them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import dist, hypot
from typing import Self

_ROUNDING = 2e-4  # the published rows are stored to four decimals, and summed over datasets


@dataclass(frozen=True)
class Score:
    """One agent's value on one measure. Its uncertainty is in half-widths of a 95% interval.

    Attributes:
        margin: From the agent's own simulated participants. None if they give no interval.
        shared: From each source that all agents share, such as a held-out person. The sources are
            independent, and cancel in a comparison as far as they move two agents alike.
        above: How far the interval reaches upwards beyond `margin`.
    """

    value: float
    margin: float | None = 0.0
    shared: Sequence[float] = ()
    above: float = 0.0

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.margin is None:
            return None
        half = hypot(self.margin, *self.shared)
        return self.value - half, self.value + half + self.above

    @classmethod
    def total(cls, parts: Sequence["Score"], weight: float = 1.0) -> Self:
        """Return the weighted sum of independent scores."""
        margins = [part.margin for part in parts if part.margin is not None]
        return cls(
            weight * sum(part.value for part in parts),
            abs(weight) * hypot(*margins) if len(margins) == len(parts) else None,
            [weight * each for part in parts for each in part.shared],
        )

    def beats(self, other: "Score") -> bool:
        """Whether the interval of the paired difference lies above 0."""
        own = hypot(self.margin or 0, other.margin or 0, dist(self.shared, other.shared))
        return self.value - other.value - other.above > own + _ROUNDING


def ranks(scores: Mapping[str, Score], chance: float | None) -> dict[str, int]:
    """Rank the scores that have an interval, from the highest.

    An agent joins the tie above it unless one in that tie beats it. To limit what noise can gain,
    agents are taken in the order of their lower bounds, and one whose interval reaches more than
    halfway from the leader's back to `chance` stays behind.
    """
    lows = {name: each.interval[0] for name, each in scores.items() if each.interval}
    # Shared noise is left out of the order, or an agent could come after one that it beats.
    order = sorted(
        lows, key=lambda n: ((scores[n].margin or 0) - scores[n].value, scores[n].above, n)
    )
    found: dict[str, int] = {}
    tie: list[str] = []
    for name in order:
        lead = lows[tie[0]] - chance if tie and chance is not None else 0
        vague = lead > 0 and lows[tie[0]] - lows[name] > lead / 2
        if vague or any(scores[other].beats(scores[name]) for other in tie):
            tie = []
        found[name] = found[tie[0]] if tie else len(found) + 1
        tie.append(name)
    return found
