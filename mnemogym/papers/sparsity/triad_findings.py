"""F1 to F7 and F11 to F15: the triads."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from mnemogym.papers.reproduce import Arms
from mnemogym.papers.sparsity import readouts, regressions
from mnemogym.papers.sparsity.arms import AUTHORS, FRESH, WIDE
from mnemogym.papers.sparsity.claims import (
    LEAST_COEFFICIENT,
    LEAST_LEAD,
    Regression,
    Term,
    claim,
    same_sign,
)
from mnemogym.papers.sparsity.regressions import active, after_training, correlation
from mnemogym.studies.estimate import Estimate, difference, mean
from mnemogym.studies.finding import Finding, above, below, within

_LEAST_RHO = 0.02
_CROSSOVER = "interleaved:linear"
_FILTER = "Only triads that pass both of their AC questions count."


def _triads(arms: Arms, names: Sequence[str] = AUTHORS, where: str = "") -> pd.DataFrame:
    rows = readouts.gather(arms, names, readouts.triads)
    return rows.query(where) if where else rows


def _gap(arms: Arms, first: str, second: str, names: Sequence[str] = AUTHORS) -> Estimate:
    rows = _triads(arms, names)
    return mean(rows[first] - rows[second])


def _contrast(
    arms: Arms, column: str, first: str, second: str, names: Sequence[str] = AUTHORS
) -> Estimate:
    return difference(*(_triads(arms, names, where)[column] for where in (first, second)))


def _lead(name: str, capacity: int, directions: str = "") -> Finding:
    """The schedule that the paper says integrates more at one capacity, less the other."""
    ahead = int(capacity == 256)
    cell = f"capacity == {capacity}" + f" and directions == '{directions}'" * bool(directions)
    first, second = (f"{cell} and interleaved == {level}" for level in (ahead, 1 - ahead))
    names = FRESH if directions else AUTHORS
    return claim(
        f"f3-{name}" + f"-{directions}" * bool(directions),
        f"At width {capacity}, A and C end more alike after {('blocking', 'interleaving')[ahead]}"
        + (f", with directions drawn {directions.replace('-', ' ')}." if directions else "."),
        partial(_contrast, column="ac", first=first, second=second, names=names),
        above(LEAST_LEAD),
        "directions",
        names[0],
    )


def _fresh(directions: str) -> list[Finding]:
    crossover = claim(
        f"f3-crossover-{directions}",
        f"The crossover remains with directions drawn {directions.replace('-', ' ')} (β).",
        lambda arms: after_training(arms, FRESH, directions)[_CROSSOVER],
        above(LEAST_COEFFICIENT),
        "directions",
        FRESH[0],
    )
    return [crossover, _lead("narrow", 6, directions), _lead("wide", 256, directions)]


def _format(name: str) -> Finding:
    return claim(
        f"f4-crossover-{name}",
        f"The crossover appears in the {name} format alone (β).",
        lambda arms: after_training(arms, (f"triads-{name}",))[_CROSSOVER],
        above(LEAST_COEFFICIENT),
        "supplement-1",
        f"triads-{name}",
    )


def _codes(name: str, text: str, first: str, second: str, published: float) -> Finding:
    def measure(arms: Arms) -> Estimate:
        rows = active(_triads(arms)) if second == "sparsity" else _triads(arms)
        return correlation(rows[first], rows[second])

    return claim(
        name, f"{text} (r).", measure, same_sign(published), "figure-4", published=published
    )


def _forgetting(
    name: str, among: str, published: float, names: Sequence[str], where: str
) -> Finding:
    def measure(arms: Arms) -> Estimate:
        rows = _triads(arms, names, where)
        return correlation((rows["ab"] - rows["bc"]).rank(), rows["ac"].rank())

    text = f"In {among}, AB minus BC similarity barely predicts AC similarity (Spearman's ρ)."
    return claim(name, text, measure, within(0.1), "figure-3", names[0], published=published)


def _retrieval_margins(arms: Arms) -> dict[tuple[int, ...], pd.Series]:
    cells = _triads(arms).groupby(["capacity", "interleaved"])
    return {key: rows["retrieved_partner"] - rows["retrieved_foil"] for key, rows in cells}


def _weakest_retrieval(arms: Arms) -> Estimate:
    return mean(min(_retrieval_margins(arms).values(), key=pd.Series.mean))


def _narrow_blocked_retrieval(arms: Arms) -> Estimate:
    margins = _retrieval_margins(arms)
    narrow_blocked = margins.pop((6, 0))
    return difference(min(margins.values(), key=pd.Series.mean), narrow_blocked)


def _trimmed(arms: Arms, capacity: int) -> Estimate:
    fits = regressions.template_fits(arms, trimmed=True)
    return mean(fits["rho"][fits["capacity"] == capacity])


def _studied_accuracy(arms: Arms) -> Estimate:
    rows = _triads(arms, WIDE)
    return mean(min(rows["ab_accuracy"], rows["bc_accuracy"], key=pd.Series.mean))


F2 = Regression(
    "f2",
    "AC similarity over training",
    regressions.over_training,
    0.09,
    "figure-2",
    {
        "interleaved": Term("schedule", -0.18, "Over training, interleaving integrates less"),
        _CROSSOVER: Term("crossover", 0.31, "Over training, interleaving gains with capacity"),
        f"{_CROSSOVER}:epoch": Term("crossover-by-epoch", 0.07, "That gain grows with the epochs"),
    },
)
F3 = Regression(
    "f3",
    "Final AC similarity",
    after_training,
    0.01,
    "figure-2",
    {
        "linear": Term("capacity", -0.11, "After blocking, wider networks integrate less"),
        "interleaved": Term("schedule", 0.05, "In the end, interleaving integrates more"),
        _CROSSOVER: Term("crossover", 0.27, "In the end, interleaving gains with capacity"),
    },
)
F5 = Regression(
    "f5",
    "Fit to the templates",
    regressions.templates,
    0.02,
    "figure-3",
    {
        _CROSSOVER: Term(
            "crossover",
            0.46,
            'On solved triads, wider networks better fit "interleaving integrates"',
            _FILTER,
        )
    },
)
F7 = Regression(
    "f7",
    "Fit to the templates, by α",
    partial(regressions.templates, by_alpha=True),
    0.03,
    "figure-4",
    {
        "alpha": Term("alpha", 0.07, 'Sparser networks better fit "blocking integrates"', _FILTER),
        "interleaved:alpha": Term(
            "template-by-alpha",
            -0.13,
            'Sparser networks fit "interleaving integrates" less, by comparison',
            "The paper prints 0.13 and describes this direction.",
        ),
        _CROSSOVER: Term("crossover", 0.51, "With α in the model, the crossover of F5 remains"),
        f"{_CROSSOVER}:alpha": Term(
            "three-way",
            0.13,
            "That crossover grows with α",
            "The paper's text gives no direction, so we take the printed sign.",
        ),
    },
)

FINDINGS = [
    claim(
        "f1-triads-beat-foils",
        "A is more like its own C than like another triad's (cosine).",
        partial(_gap, first="ac", second="foil"),
        above(LEAST_LEAD),
        "figure-2",
    ),
    claim(
        "f1-as-printed",
        "The same, with the penalty as printed (`paper`).",
        partial(_gap, first="ac", second="foil", names=("triads-paper",)),
        above(LEAST_LEAD),
        "collapse",
        "triads-paper",
    ),
    *F2.findings(),
    claim(
        "f2-wide-levels-off",
        "Wider networks level off sooner: capacity by epoch is negative (β).",
        lambda arms: regressions.over_training(arms)["linear:epoch"],
        below(-LEAST_COEFFICIENT),
        "figure-2",
    ),
    *F3.findings(),
    _lead("narrow", 6),
    _lead("wide", 256),
    *_fresh("per-trial"),
    *_fresh("per-pair"),
    _format("hybrid"),
    _format("pure"),
    *F5.findings(),
    claim(
        "f5-crossover-unfiltered",
        "The same over all triads, solved or not (β).",
        lambda arms: regressions.templates(arms, solved=False)[_CROSSOVER],
        above(LEAST_COEFFICIENT),
        "figure-3",
    ),
    _codes("f6-sparsity", "A larger α gives sparser codes", "alpha", "sparsity", 0.07),
    _codes("f6-entropy", "A larger α gives codes of lower entropy", "alpha", "entropy", -0.07),
    *F7.findings(),
    _forgetting("f11-forgetting", "all networks", -0.08, AUTHORS, ""),
    _forgetting("f11-forgetting-narrow", "networks of width 6", -0.005, AUTHORS, "capacity == 6"),
    claim(
        "f12-partner-beats-foil",
        "A and B retrieve each other more than foils, even at the worst width and schedule.",
        _weakest_retrieval,
        above(LEAST_LEAD),
        "supplement-5",
    ),
    claim(
        "f12-least-narrow-blocked",
        "That margin is smaller for blocking at width 6 than anywhere else.",
        _narrow_blocked_retrieval,
        above(LEAST_LEAD),
        "supplement-5",
    ),
    claim(
        "f12-lower-after-blocking",
        "A and B retrieve each other less after blocking than after interleaving.",
        partial(
            _contrast,
            column="retrieved_partner",
            first="interleaved == 1",
            second="interleaved == 0",
        ),
        above(LEAST_LEAD),
        "supplement-5",
    ),
    claim(
        "f13-c-grows-with-capacity",
        "A activates C more at width 256 than at width 6.",
        partial(_contrast, column="retrieved_c", first="capacity == 256", second="capacity == 6"),
        above(LEAST_LEAD),
        "supplement-2",
    ),
    claim(
        "f13-c-higher-in-hybrid",
        "A activates C more in the hybrid format than in the pure ones.",
        partial(_contrast, column="retrieved_c", first="hybrid", second="not hybrid"),
        above(LEAST_LEAD),
        "supplement-2",
    ),
    _codes(
        "f14-sparsity", "Treves-Rolls sparseness tracks sparsity", "treves_rolls", "sparsity", 0.5
    ),
    _codes("f14-entropy", "It falls as entropy rises", "treves_rolls", "entropy", -0.12),
    claim(
        "f15-trimmed-narrow",
        "Without extreme similarities, networks of width 6 fit neither template (ρ).",
        partial(_trimmed, capacity=6),
        within(_LEAST_RHO),
        "supplement-3",
    ),
    claim(
        "f15-trimmed-wide",
        'Without them, networks of width 256 still fit "interleaving integrates" (ρ below 0).',
        partial(_trimmed, capacity=256),
        below(-_LEAST_RHO),
        "supplement-3",
    ),
    claim(
        "f15-studied-above-chance",
        "At widths 128 to 384, both AB and BC are answered above chance (the worse of the two).",
        _studied_accuracy,
        above(0.5 + LEAST_LEAD),
        "supplement-4",
        WIDE[0],
    ),
    claim(
        "f15-ab-better-blocked",
        "At widths 128 to 384, AB is answered better after blocking.",
        partial(
            _contrast,
            column="ab_accuracy",
            first="interleaved == 0",
            second="interleaved == 1",
            names=WIDE,
        ),
        above(LEAST_LEAD),
        "supplement-4",
        WIDE[0],
    ),
    _forgetting("f15-forgetting", "networks of width 128 to 384", -0.05, WIDE, ""),
]
