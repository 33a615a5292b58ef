"""F8 to F10: the graph."""

from functools import partial

import pandas as pd

from mnemogym.papers.reproduce import Arms
from mnemogym.papers.sparsity import readouts, regressions
from mnemogym.papers.sparsity.claims import (
    LEAST_COEFFICIENT,
    LEAST_LEAD,
    Regression,
    Term,
    claim,
)
from mnemogym.studies.estimate import Estimate, difference, mean
from mnemogym.studies.finding import above, within

_UNSIGNED = "The paper prints this without a sign, and describes a decrease."


def _networks(arms: Arms, where: str, name: str = "graph") -> pd.DataFrame:
    return readouts.gather(arms, (name,), readouts.judgments).query(f"difference == 0 and {where}")


def _lead(arms: Arms, capacity: int, interleaved: int) -> Estimate:
    rows = _networks(arms, f"capacity == {capacity} and alpha <= 0.3")
    ahead = rows["interleaved"] == interleaved
    return difference(rows["accuracy"][ahead], rows["accuracy"][~ahead])


F8 = Regression(
    "f8",
    "Graph accuracy, α up to 0.3",
    regressions.graph_accuracy,
    0.14,
    "figure-5",
    {
        "capacity": Term("capacity", 0.22, "Judgments improve with capacity"),
        "interleaved": Term("schedule", 0.25, "Judgments are better after interleaving"),
        "ease": Term(
            "ease", -0.08, "After blocking, easy judgments are no better", rule=within(0.1)
        ),
        "interleaved:capacity": Term("crossover", 0.28, "Interleaving's lead grows with capacity"),
        "interleaved:capacity:ease": Term("three-way", 0.26, "It grows more on easy judgments"),
    },
    "graph",
)
F9 = Regression(
    "f9",
    "Graph integration, α 0.1 to 0.4",
    regressions.graph_integration,
    0.17,
    "figure-6a",
    {
        "capacity": Term("capacity", 0.57, "On right answers, integration rises with capacity"),
        "interleaved:capacity": Term("crossover", -0.54, "At small α it rises less if interleaved"),
        "capacity:alpha": Term("capacity-by-alpha", -1.87, "It rises less as α grows"),
        "interleaved:capacity:alpha": Term(
            "three-way", 2.64, "Interleaving keeps more of that rise as α grows"
        ),
    },
    "graph",
)
F10 = Regression(
    "f10",
    "Graph integration, all α",
    regressions.graph_codes,
    0.32,
    "figure-6b",
    {
        "ease": Term("ease", 0.12, "On right answers, integration is larger for easy judgments"),
        "linear": Term("capacity", 0.43, "At low α, integration rises with capacity"),
        "interleaved": Term("schedule", -0.19, "At low α, interleaving integrates less"),
        "interleaved:linear": Term("crossover", -0.22, "At low α, it falls behind with capacity"),
        "mixed": Term("middle-alpha", -1.08, "Integration is lower at middle α", _UNSIGNED),
        "sparse": Term("high-alpha", -1.54, "Integration is lower at high α", _UNSIGNED),
        "interleaved:mixed": Term("schedule-middle-alpha", 0.44, "Interleaving gains at middle α"),
        "interleaved:sparse": Term("schedule-high-alpha", 0.17, "Interleaving gains at high α"),
        "interleaved:linear:mixed": Term(
            "three-way", 0.61, "Interleaving's gain at middle α grows with capacity"
        ),
    },
    "graph",
)

FINDINGS = [
    *F8.findings(),
    claim(
        "f8-narrow",
        "At width 6, judgments are better after blocking.",
        partial(_lead, capacity=6, interleaved=0),
        above(LEAST_LEAD),
        "figure-5",
        "graph",
        note="Noh et al. (2025) report this direction in people of low mnemonic discrimination.",
    ),
    claim(
        "f8-wide",
        "At width 256, judgments are better after interleaving.",
        partial(_lead, capacity=256, interleaved=1),
        above(LEAST_LEAD),
        "figure-5",
        "graph",
        note="Noh et al. (2025) report this direction in people of high mnemonic discrimination.",
    ),
    claim(
        "f8-crossover-script",
        "Interleaving's lead grows with capacity under the authors' script as committed (β).",
        lambda arms: regressions.graph_accuracy(arms, "graph-script")["interleaved:capacity"],
        above(LEAST_COEFFICIENT),
        "figure-5",
        "graph-script",
    ),
    claim(
        "f8-as-printed",
        "With the penalty as printed (`paper`) and α up to 0.3, accuracy is above chance.",
        lambda arms: mean(_networks(arms, "alpha <= 0.3", "graph-paper")["accuracy"]),
        above(0.55),
        "collapse",
        "graph-paper",
    ),
    *F9.findings(),
    claim(
        "f9-three-way-all-trials",
        "Interleaving also keeps more of the rise when all judgments count (β).",
        lambda arms: regressions.graph_integration(arms, "integration_all")[
            "interleaved:capacity:alpha"
        ],
        above(LEAST_COEFFICIENT),
        "figure-6a",
        "graph",
    ),
    claim(
        "f9-narrow-right-answers",
        "At width 6 and α 0.1 to 0.4, integration on right answers is positive.",
        lambda arms: mean(_networks(arms, "capacity == 6 and 0.1 <= alpha <= 0.4")["integration"]),
        above(LEAST_LEAD),
        "figure-6a",
        "graph",
        note="An answer is right when the nearer option is the more similar, so this is positive "
        "by selection, even in a network that guesses.",
    ),
    claim(
        "f9-narrow-all-trials",
        "It is also positive when all judgments count.",
        lambda arms: mean(
            _networks(arms, "capacity == 6 and 0.1 <= alpha <= 0.4")["integration_all"]
        ),
        above(LEAST_LEAD),
        "figure-6a",
        "graph",
    ),
    *F10.findings(),
    claim(
        "f10-three-way-all-trials",
        "That gain also grows with capacity when all judgments count (β).",
        lambda arms: regressions.graph_codes(arms, "integration_all")["interleaved:linear:mixed"],
        above(LEAST_COEFFICIENT),
        "figure-6b",
        "graph",
    ),
]
