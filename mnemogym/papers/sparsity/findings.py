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


# The regressions' predictors and outcomes, as claims name them.
_PREDICTORS = {
    "interleaved": "schedule",
    "linear": "width",
    "capacity": "width",
    "epoch": "epoch",
    "alpha": "L1 ratio",
    "ease": "ease",
    "mixed": "medium L1 ratio",
    "sparse": "high L1 ratio",
}
_AC = "A-C cosine similarity"
_FIT = "rank correlation with the pattern"
_GAIN = "similarity gain of nearer over farther nodes"
_CORRECT_GAIN, _ANY_GAIN = f"{_GAIN}, on correct trials", f"{_GAIN}, on all trials"


def coefficient(text: str, variables: str, outcome: str) -> str:
    """Return a claim, followed by the regression coefficient that measures it."""
    term = " × ".join(_PREDICTORS[name] for name in variables.split(":"))
    return f"{text} (coefficient of {term} in a regression of the z-scored {outcome})."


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
    outcome: str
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
            coefficient(term.text, variables, self.outcome),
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
_GROWS = (
    "the advantage of interleaving over blocking in integrating A with C grows with network width"
)
_BLOCKING = "the pattern that blocking integrates A with C and interleaving separates them"
_INTERLEAVING = "the pattern that interleaving integrates A with C and blocking separates them"
_TRIMMED = "Without the top and bottom 5% of A-C similarities"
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


def _order(directions: str) -> str:
    return f"the order of a pair's items randomised {directions.replace('-', ' ')}"


def _lead(name: str, capacity: int, directions: str = "") -> Finding:
    """The schedule that the paper says integrates more at one capacity, less the other."""
    ahead = int(capacity == 256)
    cell = f"capacity == {capacity}"
    if directions:
        cell += f" and directions == '{directions}'"
    first, second = (f"{cell} and interleaved == {level}" for level in (ahead, 1 - ahead))
    names = FRESH if directions else AUTHORS
    better, worse = ("interleaving", "blocking") if ahead else ("blocking", "interleaving")
    order = f", with {_order(directions)}" if directions else ""
    return claim(
        f"f3-{name}-{directions}" if directions else f"f3-{name}",
        f"In networks of width {capacity}{order}, {better} integrates A with C more than {worse} "
        f"does (difference in final {_AC}).",
        partial(_contrast, column="ac", first=first, second=second, names=names),
        above(LEAST_LEAD),
        "directions",
        names[0],
    )


def _fresh(directions: str) -> list[Finding]:
    crossover = claim(
        f"f3-crossover-{directions}",
        coefficient(f"With {_order(directions)}, {_GROWS}", _CROSSOVER, f"final {_AC}"),
        lambda arms: after_training(arms, FRESH, directions)[_CROSSOVER],
        above(LEAST_COEFFICIENT),
        "directions",
        FRESH[0],
    )
    return [crossover, _lead("narrow", 6, directions), _lead("wide", 256, directions)]


def _format(name: str, how: str) -> Finding:
    text = f"When blocked and interleaved triads are studied {how} ({name}), {_GROWS}"
    return claim(
        f"f4-crossover-{name}",
        coefficient(text, _CROSSOVER, f"final {_AC}"),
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
        name,
        f"{text} (Pearson's r).",
        measure,
        same_sign(published),
        "figure-4",
        published=published,
    )


def _forgetting(
    name: str, among: str, published: float, names: Sequence[str], where: str
) -> Finding:
    def measure(arms: Arms) -> Estimate:
        rows = _triads(arms, names, where)
        return correlation((rows["ab"] - rows["bc"]).rank(), rows["ac"].rank())

    text = (
        f"In {among}, forgetting of AB barely predicts the integration of A with C (Spearman's "
        "correlation of A-B minus B-C similarity with A-C similarity)."
    )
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
    _AC,
    regressions.over_training,
    0.09,
    "figure-2",
    {
        "interleaved": Term(
            "schedule",
            -0.18,
            "Averaged over training, interleaving integrates A with C less than blocking does",
        ),
        _CROSSOVER: Term("crossover", 0.31, f"Averaged over training, {_GROWS}"),
        f"{_CROSSOVER}:epoch": Term(
            "crossover-by-epoch",
            0.07,
            "Wider networks' benefit from interleaving, in integrating A with C, grows during "
            "training",
        ),
    },
)
F3 = Regression(
    "f3",
    "Final AC similarity",
    f"final {_AC}",
    after_training,
    0.01,
    "figure-2",
    {
        "linear": Term(
            "capacity", -0.11, "After blocked training, wider networks integrate A with C less"
        ),
        "interleaved": Term(
            "schedule",
            0.05,
            "By the end of training, interleaving integrates A with C more than blocking does",
        ),
        _CROSSOVER: Term("crossover", 0.27, f"At the end of training, {_GROWS}"),
    },
)
F5 = Regression(
    "f5",
    "Fit to the templates",
    _FIT,
    regressions.templates,
    0.02,
    "figure-3",
    {
        _CROSSOVER: Term(
            "crossover",
            0.46,
            f"On correctly answered triads, wider networks better fit {_INTERLEAVING}",
            _FILTER,
        )
    },
)
F7 = Regression(
    "f7",
    "Fit to the templates, by α",
    _FIT,
    partial(regressions.templates, by_alpha=True),
    0.03,
    "figure-4",
    {
        "alpha": Term(
            "alpha",
            0.07,
            f"Networks whose weight penalty has a higher L1 ratio better fit {_BLOCKING}",
            _FILTER,
        ),
        "interleaved:alpha": Term(
            "template-by-alpha",
            -0.13,
            f"A higher L1 ratio of the weight penalty worsens the fit to {_INTERLEAVING}, relative "
            "to the opposite pattern",
            "The paper prints 0.13 and describes this direction.",
        ),
        _CROSSOVER: Term(
            "crossover",
            0.51,
            "Controlling for the weight penalty's L1 ratio, wider networks better fit "
            f"{_INTERLEAVING}",
        ),
        f"{_CROSSOVER}:alpha": Term(
            "three-way",
            0.13,
            "The higher the weight penalty's L1 ratio, the more network width improves the fit to "
            f"{_INTERLEAVING}",
            "The paper's text gives no direction, so we take the printed sign.",
        ),
    },
)

_TRIADS = [
    claim(
        "f1-triads-beat-foils",
        "After study of AB and BC pairs, the representation of A is more similar to the C of its "
        "triad than to that of another (difference in cosine similarity).",
        partial(_gap, first="ac", second="foil"),
        above(LEAST_LEAD),
        "figure-2",
    ),
    claim(
        "f1-as-printed",
        "With the weight penalty unscaled, as the paper prints it, the representation of A is more "
        "similar to the C of its triad than to that of another (difference in cosine similarity).",
        partial(_gap, first="ac", second="foil", names=("triads-paper",)),
        above(LEAST_LEAD),
        "collapse",
        "triads-paper",
    ),
    *F2.findings(),
    claim(
        "f2-wide-levels-off",
        coefficient(
            "In blocked training, the integration of A with C levels off sooner in wider networks",
            "linear:epoch",
            _AC,
        ),
        lambda arms: regressions.over_training(arms)["linear:epoch"],
        below(-LEAST_COEFFICIENT),
        "figure-2",
    ),
    *F3.findings(),
    _lead("narrow", 6),
    _lead("wide", 256),
    *_fresh("per-trial"),
    *_fresh("per-pair"),
    _format("hybrid", "together"),
    _format("pure", "in separate phases"),
    *F5.findings(),
    claim(
        "f5-crossover-unfiltered",
        coefficient(
            f"On all triads, answered correctly or not, wider networks better fit {_INTERLEAVING}",
            _CROSSOVER,
            _FIT,
        ),
        lambda arms: regressions.templates(arms, solved=False)[_CROSSOVER],
        above(LEAST_COEFFICIENT),
        "figure-3",
    ),
    _codes(
        "f6-sparsity",
        "A higher L1 ratio of the weight penalty gives sparser hidden activity",
        "alpha",
        "sparsity",
        0.07,
    ),
    _codes(
        "f6-entropy",
        "A higher L1 ratio of the weight penalty gives hidden activity of lower entropy",
        "alpha",
        "entropy",
        -0.07,
    ),
    *F7.findings(),
    _forgetting("f11-forgetting", "all networks", -0.08, AUTHORS, ""),
    _forgetting("f11-forgetting-narrow", "networks of width 6", -0.005, AUTHORS, "capacity == 6"),
    claim(
        "f12-partner-beats-foil",
        "The studied partners A and B retrieve each other more than they retrieve foils, at every "
        "network width and schedule (smallest difference in retrieval probability).",
        _weakest_retrieval,
        above(LEAST_LEAD),
        "supplement-5",
    ),
    claim(
        "f12-least-narrow-blocked",
        "The advantage of a studied partner over foils in retrieval probability is smallest after "
        "blocked training at network width 6 (next smallest advantage, minus this one).",
        _narrow_blocked_retrieval,
        above(LEAST_LEAD),
        "supplement-5",
    ),
    claim(
        "f12-lower-after-blocking",
        "The studied partners A and B retrieve each other more after interleaved than after "
        "blocked training (difference in retrieval probability).",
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
        "Item A activates its indirect associate C more at network width 256 than at width 6 "
        "(difference in the sigmoid of C's output).",
        partial(_contrast, column="retrieved_c", first="capacity == 256", second="capacity == 6"),
        above(LEAST_LEAD),
        "supplement-2",
    ),
    claim(
        "f13-c-higher-in-hybrid",
        "Item A activates its indirect associate C more when blocked and interleaved triads are "
        "studied together than in separate phases (difference in the sigmoid of C's output).",
        partial(_contrast, column="retrieved_c", first="hybrid", second="not hybrid"),
        above(LEAST_LEAD),
        "supplement-2",
    ),
    _codes(
        "f14-sparsity",
        "The Treves-Rolls sparseness of hidden activity rises with the paper's measure of "
        "sparsity, the inverse of summed activity",
        "treves_rolls",
        "sparsity",
        0.5,
    ),
    _codes(
        "f14-entropy",
        "The Treves-Rolls sparseness of hidden activity falls as its entropy rises",
        "treves_rolls",
        "entropy",
        -0.12,
    ),
    claim(
        "f15-trimmed-narrow",
        f"{_TRIMMED}, networks of width 6 fit neither {_BLOCKING} nor its opposite (Spearman's "
        "correlation with that pattern).",
        partial(_trimmed, capacity=6),
        within(_LEAST_RHO),
        "supplement-3",
    ),
    claim(
        "f15-trimmed-wide",
        f"{_TRIMMED}, networks of width 256 show the opposite of {_BLOCKING} (Spearman's "
        "correlation with that pattern).",
        partial(_trimmed, capacity=256),
        below(-_LEAST_RHO),
        "supplement-3",
    ),
    claim(
        "f15-studied-above-chance",
        "In networks of width 128 to 384, accuracy is above chance on both studied pairs, AB and "
        "BC (the lower of the two accuracies).",
        _studied_accuracy,
        above(0.5 + LEAST_LEAD),
        "supplement-4",
        WIDE[0],
    ),
    claim(
        "f15-ab-better-blocked",
        "In networks of width 128 to 384, accuracy on the studied AB pairs is higher after blocked "
        "than after interleaved training (difference in accuracy).",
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

_ACCURACY = "accuracy, at L1 ratios up to 0.3"
_LOW, _MEDIUM, _HIGH = "low (0 to 0.2)", "medium (0.3 to 0.7)", "high (0.8 to 1)"
_JUDGES_BETTER = (
    "the advantage of interleaving over blocking in judging graph distances grows with network "
    "width"
)
_KEEPS_GAIN = (
    "As the weight penalty's L1 ratio rises, the benefit of network width for graph integration "
    "holds up better after interleaved than after blocked training"
)
_MEDIUM_GAIN = (
    f"Relative to blocking, interleaving's gain in graph integration from a {_MEDIUM} rather than "
    "a low L1 ratio of the weight penalty grows with network width"
)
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
    _ACCURACY,
    regressions.graph_accuracy,
    0.14,
    "figure-5",
    {
        "capacity": Term(
            "capacity", 0.22, "After blocked training, wider networks judge graph distances better"
        ),
        "interleaved": Term(
            "schedule",
            0.25,
            "Graph distances are judged better after interleaved than after blocked training",
        ),
        "ease": Term(
            "ease",
            -0.08,
            "After blocked training, accuracy does not depend on a judgment's ease, the difference "
            "between the two options' graph distances",
            rule=within(0.1),
        ),
        "interleaved:capacity": Term("crossover", 0.28, _JUDGES_BETTER.capitalize()),
        "interleaved:capacity:ease": Term(
            "three-way",
            0.26,
            "Wider networks' benefit from interleaving is larger on easy judgments, whose two "
            "options differ more in graph distance",
        ),
    },
    "graph",
)
F9 = Regression(
    "f9",
    "Graph integration, α 0.1 to 0.4",
    _CORRECT_GAIN,
    regressions.graph_integration,
    0.17,
    "figure-6a",
    {
        "capacity": Term(
            "capacity",
            0.57,
            "After blocked training, and extrapolated to a pure L2 weight penalty, graph "
            "integration rises with network width",
        ),
        "interleaved:capacity": Term(
            "crossover",
            -0.54,
            "Extrapolated to a pure L2 weight penalty, graph integration rises less with network "
            "width after interleaved than after blocked training",
        ),
        "capacity:alpha": Term(
            "capacity-by-alpha",
            -1.87,
            "After blocked training, a higher L1 ratio of the weight penalty reduces the benefit "
            "of network width for graph integration",
        ),
        "interleaved:capacity:alpha": Term("three-way", 2.64, _KEEPS_GAIN),
    },
    "graph",
)
F10 = Regression(
    "f10",
    "Graph integration, all α",
    _CORRECT_GAIN,
    regressions.graph_codes,
    0.32,
    "figure-6b",
    {
        "ease": Term(
            "ease",
            0.12,
            "Graph integration is greater on easy judgments, whose two options differ more in "
            "distance",
        ),
        "linear": Term(
            "capacity",
            0.43,
            f"After blocked training with a {_LOW} L1 ratio of the weight penalty, graph "
            "integration rises with network width",
        ),
        "interleaved": Term(
            "schedule",
            -0.19,
            f"With a {_LOW} L1 ratio of the weight penalty, graph integration is lower after "
            "interleaved than after blocked training",
        ),
        "interleaved:linear": Term(
            "crossover",
            -0.22,
            f"With a {_LOW} L1 ratio of the weight penalty, graph integration rises less with "
            "network width after interleaved than after blocked training",
        ),
        "mixed": Term(
            "middle-alpha",
            -1.08,
            f"After blocked training, graph integration is lower with a {_MEDIUM} L1 ratio of the "
            f"weight penalty than with a {_LOW} one",
            _UNSIGNED,
        ),
        "sparse": Term(
            "high-alpha",
            -1.54,
            f"After blocked training, graph integration is lower with a {_HIGH} L1 ratio of the "
            f"weight penalty than with a {_LOW} one",
            _UNSIGNED,
        ),
        "interleaved:mixed": Term(
            "schedule-middle-alpha",
            0.44,
            f"Relative to blocking, interleaving gives more graph integration with a {_MEDIUM} L1 "
            f"ratio of the weight penalty than with a {_LOW} one",
        ),
        "interleaved:sparse": Term(
            "schedule-high-alpha",
            0.17,
            f"Relative to blocking, interleaving gives more graph integration with a {_HIGH} L1 "
            f"ratio of the weight penalty than with a {_LOW} one",
        ),
        "interleaved:linear:mixed": Term("three-way", 0.61, _MEDIUM_GAIN),
    },
    "graph",
)

_GRAPH = [
    *F8.findings(),
    claim(
        "f8-narrow",
        "Networks of width 6 judge graph distances better after blocked than after interleaved "
        "training (difference in accuracy).",
        partial(_graph_lead, capacity=6, interleaved=0),
        above(LEAST_LEAD),
        "figure-5",
        "graph",
        note="Noh et al. (2025) report this direction in people of low mnemonic discrimination.",
    ),
    claim(
        "f8-wide",
        "Networks of width 256 judge graph distances better after interleaved than after blocked "
        "training (difference in accuracy).",
        partial(_graph_lead, capacity=256, interleaved=1),
        above(LEAST_LEAD),
        "figure-5",
        "graph",
        note="Noh et al. (2025) report this direction in people of high mnemonic discrimination.",
    ),
    claim(
        "f8-crossover-script",
        coefficient(
            f"With the settings of the authors' script, {_JUDGES_BETTER}",
            "interleaved:capacity",
            _ACCURACY,
        ),
        lambda arms: regressions.graph_accuracy(arms, "graph-script")["interleaved:capacity"],
        above(LEAST_COEFFICIENT),
        "figure-5",
        "graph-script",
    ),
    claim(
        "f8-as-printed",
        "With the weight penalty unscaled, as the paper prints it, and an L1 ratio up to 0.3, "
        "accuracy in judging graph distances is above chance.",
        lambda arms: proportion(_networks(arms, "alpha <= 0.3", "graph-paper")["accuracy"]),
        above(0.55),
        "collapse",
        "graph-paper",
    ),
    *F9.findings(),
    claim(
        "f9-three-way-all-trials",
        coefficient(_KEEPS_GAIN, "interleaved:capacity:alpha", _ANY_GAIN),
        lambda arms: regressions.graph_integration(arms, "integration_all")[
            "interleaved:capacity:alpha"
        ],
        above(LEAST_COEFFICIENT),
        "figure-6a",
        "graph",
    ),
    claim(
        "f9-narrow-right-answers",
        "Networks of width 6, with an L1 ratio of 0.1 to 0.4, integrate the graph "
        f"({_CORRECT_GAIN}).",
        lambda arms: mean(_networks(arms, "capacity == 6 and 0.1 <= alpha <= 0.4")["integration"]),
        above(LEAST_LEAD),
        "figure-6a",
        "graph",
        note="An answer is right when the nearer option is the more similar, so this is positive "
        "by selection, even in a network that guesses.",
    ),
    claim(
        "f9-narrow-all-trials",
        f"Networks of width 6, with an L1 ratio of 0.1 to 0.4, integrate the graph ({_ANY_GAIN}).",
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
        coefficient(_MEDIUM_GAIN, "interleaved:linear:mixed", _ANY_GAIN),
        lambda arms: regressions.graph_codes(arms, "integration_all")["interleaved:linear:mixed"],
        above(LEAST_COEFFICIENT),
        "figure-6b",
        "graph",
    ),
]

FINDINGS = sorted([*_TRIADS, *_GRAPH], key=lambda finding: int(re.findall(r"\d+", finding.id)[0]))
