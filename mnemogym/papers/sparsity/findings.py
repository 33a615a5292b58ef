"""The paper's claims as findings. F1 to F15 number them in the order of its results."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from mnemogym.papers.reproduce import Arms
from mnemogym.papers.sparsity import readouts, regressions
from mnemogym.papers.sparsity.readouts import AUTHORS, FRESH, WIDE
from mnemogym.papers.sparsity.regressions import Coefficients, active, after_training, correlation
from mnemogym.studies.estimate import Estimate, difference, mean, proportion
from mnemogym.studies.finding import Finding, Rule, above, below, within

CITATION = "Noh, Zhou et al. (2026), Neuropsychologia, doi 10.1016/j.neuropsychologia.2026.109396"
LEAST_LEAD = 0.01  # in cosine, probability or accuracy
LEAST_COEFFICIENT = 0.05  # in standard deviations, or as a correlation


def claim(
    name: str,
    text: str,
    measure: Callable[[Arms], Estimate],
    rule: Rule,
    figure: str,
    arm: str = "triads-hybrid",
    **more: Any,
) -> Finding:
    figure = f"sparsity-{figure}"
    return Finding(
        f"sparsity-{name}", text, "model", CITATION, measure, rule, figure=figure, arm=arm, **more
    )


def same_sign(published: float) -> Rule:
    """The paper's direction, by the least coefficient, or by half of a smaller printed one."""
    least = min(LEAST_COEFFICIENT, abs(published) / 2)
    return above(least) if published > 0 else below(-least)


@dataclass(frozen=True)
class Term:
    """A printed coefficient. Without a rule of its own, it must have the same sign."""

    name: str
    published: float
    text: str
    note: str = ""
    rule: Rule | None = None


@dataclass(frozen=True)
class Regression:
    """One of the paper's regressions, with its printed coefficients by term and its R squared."""

    name: str
    title: str
    fit: Callable[[Arms], Coefficients]
    explained: float
    figure: str
    terms: Mapping[str, Term]
    arm: str = "triads-hybrid"

    def findings(self) -> Sequence[Finding]:
        return [self._finding(variables, term) for variables, term in self.terms.items()]

    def _finding(self, variables: str, term: Term) -> Finding:
        return claim(
            f"{self.name}-{term.name}",
            f"{term.text} (β).",
            lambda arms: self.fit(arms)[variables],
            term.rule or same_sign(term.published),
            self.figure,
            self.arm,
            published=term.published,
            note=term.note,
        )


# The triads: F1 to F7 and F11 to F15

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
    cell = f"capacity == {capacity}"
    if directions:
        cell += f" and directions == '{directions}'"
    first, second = (f"{cell} and interleaved == {level}" for level in (ahead, 1 - ahead))
    names = FRESH if directions else AUTHORS
    return claim(
        f"f3-{name}-{directions}" if directions else f"f3-{name}",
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
    return proportion(min(rows["ab_accuracy"], rows["bc_accuracy"], key=pd.Series.mean))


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

_TRIADS = [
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


# The graph: F8 to F10

_UNSIGNED = "The paper prints this without a sign, and describes a decrease."


def _networks(arms: Arms, where: str, name: str = "graph") -> pd.DataFrame:
    return readouts.gather(arms, (name,), readouts.judgments).query(f"difference == 0 and {where}")


def _graph_lead(arms: Arms, capacity: int, interleaved: int) -> Estimate:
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

_GRAPH = [
    *F8.findings(),
    claim(
        "f8-narrow",
        "At width 6, judgments are better after blocking.",
        partial(_graph_lead, capacity=6, interleaved=0),
        above(LEAST_LEAD),
        "figure-5",
        "graph",
        note="Noh et al. (2025) report this direction in people of low mnemonic discrimination.",
    ),
    claim(
        "f8-wide",
        "At width 256, judgments are better after interleaving.",
        partial(_graph_lead, capacity=256, interleaved=1),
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
        lambda arms: proportion(_networks(arms, "alpha <= 0.3", "graph-paper")["accuracy"]),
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

FINDINGS = sorted([*_TRIADS, *_GRAPH], key=lambda finding: int(re.findall(r"\d+", finding.id)[0]))
