"""Results in words: a verdict, a tally, and the sentences with which a report opens."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from mnemogym.report.table import Table, interval, number

if TYPE_CHECKING:
    from mnemogym.studies.result import Result

VERDICTS = ("holds", "fails", "undecided", "not-applicable")
_NAMED_AGENTS = 4  # the opening of a report on more only points to the tally


def counts(result: Result) -> bool:
    return result.verdict != "not-applicable" and not result.fitted


def verdict(result: Result) -> str:
    provisional = result.provisional and result.verdict != "not-applicable"
    marks = [mark for mark, on in (("fitted", result.fitted), ("provisional", provisional)) if on]
    return f"{result.verdict} ({', '.join(marks)})" if marks else result.verdict


def published(result: Result) -> str:
    finding = result.finding
    if finding.published is None:
        return "direction only"
    return number(finding.published, finding.published_error)


def source(result: Result) -> str:
    return "people" if result.finding.source == "people" else "the paper's model"


def grouped(results: Iterable[Result]) -> dict[str, dict[str, list[Result]]]:
    """Return results by paradigm, then by finding."""
    groups: dict[str, dict[str, list[Result]]] = {}
    for result in results:
        groups.setdefault(result.env, {}).setdefault(result.finding.id, []).append(result)
    return groups


def tally(results: Iterable[Result]) -> Counter[str]:
    """Count the verdicts that are evidence. Every other measured result is `not counted`."""
    return Counter(r.verdict if counts(r) else "not counted" for r in results if r.estimate)


def tally_table(results: Sequence[Result]) -> Table:
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        if result.estimate:
            groups.setdefault((result.env, result.label), []).append(result)
    kinds = ("holds", "fails", "undecided", "not counted")
    rows = [[*about, *(str(tally(own)[kind]) for kind in kinds)] for about, own in groups.items()]
    return Table("Tally", ["Paradigm", "Agent", *map(str.capitalize, kinds)], rows)


def verdict_table(results: Sequence[Result]) -> Table:
    rows = [
        [r.finding.claim, published(r), r.label, interval(r.estimate), verdict(r)]
        for findings in grouped(results).values()
        for group in findings.values()
        for r in group
        if r.estimate
    ]
    return Table("Verdicts", ["Finding", "Published", "Agent", "Measured [95%]", "Verdict"], rows)


def tally_sentence(results: Sequence[Result]) -> str:
    """Return such words as "of 9 findings, 6 hold, 2 fail and 1 is undecided"."""
    found = tally(results)
    apart = found.pop("not counted", 0)
    forms = {"holds": "hold", "fails": "fail", "undecided": "are undecided"}
    single = {"holds": "holds", "fails": "fails", "undecided": "is undecided"}
    parts = [f"{n} {(single if n == 1 else forms)[k]}" for k in forms if (n := found[k])]
    text = f"of {plural(found.total(), 'finding')}, {listed(parts)}"
    if not apart:
        return text if parts else "no published finding applies"
    why = listed(dict.fromkeys(_why_apart(r) for r in results if r.estimate and not counts(r)))
    verb = "is" if apart == 1 else "are"
    if not parts:
        return f"{plural(apart, 'finding')} {verb} measured but not counted ({why})"
    return f"{text}; {apart} more {verb} not counted ({why})"


def headline(results: Sequence[Result]) -> str:
    """Say how each agent fared, and how large the first finding's effect is."""
    agents: dict[str, list[Result]] = {}
    for result in results:
        agents.setdefault(result.label, []).append(result)
    if len(agents) > _NAMED_AGENTS:
        return f"Over {len(agents)} agents, {tally_sentence(results)}."
    sentences = [f"For {label}, {tally_sentence(own)}." for label, own in agents.items()]
    if first := main_results(results):
        ours = listed(f"{interval(result.estimate)} for {result.label}" for result in first)
        if first[0].finding.published is not None:
            ours += f", against a published {published(first[0])} for {source(first[0])}"
        sentences.append(f"“{first[0].finding.claim.removesuffix('.')}” measures {ours}.")
    return " ".join(sentences)


def main_results(results: Sequence[Result]) -> list[Result]:
    """Return the results on the first measured finding, as a study lists its main one first."""
    measured = grouped(result for result in results if result.estimate)
    return next((group for findings in measured.values() for group in findings.values()), [])


def listed(items: Iterable[str]) -> str:
    *first, last = [*items] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _why_apart(result: Result) -> str:
    return "tuned on" if result.fitted else "no verdict"
