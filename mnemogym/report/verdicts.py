"""Results in words: a verdict, a tally, and the sentences with which a report opens."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mnemogym.report.table import NONE, Table, interval, number

if TYPE_CHECKING:
    from mnemogym.studies.result import Result

VERDICTS = ("holds", "fails", "undecided", "not-applicable")
NO_VALUE = "no value given"  # the source reports an effect without its size
_SOURCES = {"people": "people", "model": "the paper's model", "user": "your own"}
_UNCOUNTED = {
    "": "tuned on",
    "design": "another design",
    "chance": "accuracy at chance",
    "ability": "a required ability is not shown",
}
_NAMED_AGENTS = 4  # the opening of a report on more only points to the tally


def applies(result: Result) -> bool:
    """Whether a result is shown in the main table. Others are listed as not applying."""
    return result.estimate is not None and result.cause != "experiment"


def verdict(result: Result) -> str:
    return f"{result.verdict} ({', '.join(result.marks)})" if result.marks else result.verdict


def published(result: Result) -> str:
    finding = result.finding
    if finding.published is None:
        return NONE if finding.source == "user" else NO_VALUE
    return number(finding.published, finding.published_error)


def source(result: Result) -> str:
    return _SOURCES[result.finding.source]


def grouped(results: Iterable[Result]) -> dict[str, dict[str, list[Result]]]:
    """Return results by paradigm, then by finding."""
    groups: dict[str, dict[str, list[Result]]] = {}
    for result in results:
        groups.setdefault(result.env, {}).setdefault(result.finding.id, []).append(result)
    return groups


def tally_table(results: Sequence[Result]) -> Table:
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in filter(applies, results):
        groups.setdefault((result.env, result.label), []).append(result)
    rows = [[*about, *map(str, _counts(own))] for about, own in groups.items()]
    return Table("Tally", ["Paradigm", "Agent", "Holds", "Fails", "Undecided", "Not counted"], rows)


def preset_of(agent: str, label: str) -> str:
    """Cut a run's label down to its agent and preset."""
    preset = re.match(rf"{re.escape(agent)} \(([\w-]+)[,)]", label)
    return f"{agent} ({preset[1]})" if preset else agent


def preset_tally(records: Iterable[Mapping[str, Any]]) -> Table:
    """Count a paper's verdicts by agent and preset, from the entries of its `findings.json`."""
    counts: dict[str, Counter[object]] = {}
    for record in records:
        if record["measured"] is not None and record["cause"] != "experiment":
            kind = (record["source"], record["verdict"]) if record["counted"] else "apart"
            counts.setdefault(preset_of(record["agent"], record["label"]), Counter())[kind] += 1
    sources = {"people": "People's findings", "model": "The paper's own results"}
    sources = {
        k: v
        for k, v in sources.items()
        if any(own[k, each] for own in counts.values() for each in VERDICTS)
    }
    rows = []
    agents = [name.partition(" (")[0] for name in counts]
    for agent in sorted(counts, key=lambda name: agents.index(name.partition(" (")[0])):
        own = counts[agent]
        found = [[own[source, each] for each in VERDICTS[:3]] for source in sources]
        cells = [" / ".join(map(str, each)) if any(each) else NONE for each in found]
        rows.append([agent, *cells, str(own["apart"])])
    header = [f"{name}: hold / fail / undecided" for name in sources.values()]
    return Table("Tally by preset", ["Agent (preset)", *header, "Not counted"], rows)


def verdict_table(results: Sequence[Result]) -> Table:
    rows = [
        [r.finding.claim, published(r), r.label, interval(r.estimate), verdict(r)]
        for findings in grouped(results).values()
        for group in findings.values()
        for r in group
        if applies(r)
    ]
    return Table("Verdicts", ["Finding", "Published", "Agent", "Measured [95%]", "Verdict"], rows)


def tally_sentence(results: Sequence[Result]) -> str:
    """Return such words as "6 of 9 findings hold, 2 fail and 1 is undecided"."""
    results = [r for r in results if applies(r) and r.finding.source != "user"]
    holds, fails, undecided, apart = _counts(results)
    total = holds + fails + undecided
    parts = [f"{holds} of {plural(total, 'finding')} {'holds' if holds == 1 else 'hold'}"]
    if fails:
        parts.append(f"{fails} {'fails' if fails == 1 else 'fail'}")
    if undecided:
        parts.append(f"{undecided} {'is' if undecided == 1 else 'are'} undecided")
    if not apart:
        return in_words(parts) if total else "no published finding applies"
    why = "; ".join(dict.fromkeys(_UNCOUNTED[r.cause] for r in results if not r.counted))
    verb = "is" if apart == 1 else "are"
    if not total:
        return f"{plural(apart, 'finding')} {verb} measured but not counted ({why})"
    return f"{in_words(parts)}; {apart} more {verb} not counted ({why})"


def headline(results: Sequence[Result]) -> str:
    """Say how each agent fared, and how large the first finding's effect is."""
    agents: dict[str, list[Result]] = {}
    for result in results:
        agents.setdefault(result.label, []).append(result)
    if len(agents) > _NAMED_AGENTS:
        return f"Over {len(agents)} agents, {tally_sentence(results)}."
    sentences = [f"For {label}, {tally_sentence(own)}." for label, own in agents.items()]
    if first := main_results(results):
        ours = in_words(f"{interval(result.estimate)} for {result.label}" for result in first)
        if first[0].finding.published is not None and first[0].cause != "design":
            whose = "people's" if first[0].finding.source == "people" else "the paper's"
            ours += f"; {whose} published value is {published(first[0])}"
        size = f"“{first[0].finding.claim.removesuffix('.')}” measures {ours}."
        own = first[0].finding.source == "user"  # their own question comes before the published
        sentences = [size, *sentences] if own else [*sentences, size]
    return " ".join(sentences)


def paper_headline(results: Sequence[Result]) -> str:
    """Summarise the verdicts of the paper's model, which is the first agent with a result."""
    shown = [(preset_of(r.agent, r.label), r) for r in filter(applies, results)]
    if not shown:
        return "None of the paper's findings could be measured on these runs."
    model = shown[0][0]
    sentences = [f"The model is {model}."]
    for kind, words in (("model", "Against the paper's own results"), ("people", "Against people")):
        if own := [r for name, r in shown if name == model and r.finding.source == kind]:
            sentences.append(f"{words}, {tally_sentence(own)}.")
    return " ".join(sentences)


def main_results(results: Sequence[Result]) -> list[Result]:
    """Return the results on the first measured finding, as a study lists its main one first."""
    measured = grouped(filter(applies, results))
    return next((group for findings in measured.values() for group in findings.values()), [])


def in_words(items: Iterable[str]) -> str:
    """Join items as a sentence does: "a, b and c"."""
    *first, last = [*items] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _counts(results: Sequence[Result]) -> tuple[int, int, int, int]:
    """Return how many results hold, fail, are undecided and are not counted."""
    from mnemogym.studies.result import tally  # not at the top, as `mnemogym list` imports this

    found = tally(results)
    return found.holds, found.fails, found.undecided, found.tuned + found.not_applicable
