"""The report on one or more runs, and on a paper's."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mnemogym.commands import flags_of, is_findable, rerun_lines
from mnemogym.errors import UsageError
from mnemogym.report.report import Report, draw
from mnemogym.report.table import Table, interval
from mnemogym.report.verdicts import (
    applies,
    headline,
    in_words,
    main_results,
    paper_headline,
    plural,
    preset_tally,
)
from mnemogym.runs.run import Run
from mnemogym.runs.scores import normalized_returns, participant_returns
from mnemogym.runs.trials import SESSION
from mnemogym.studies import find_study
from mnemogym.studies.accuracy import accuracy_name, by_condition, draw_accuracy
from mnemogym.studies.estimate import Estimate, mean
from mnemogym.studies.measures import left_out
from mnemogym.studies.overview import measured, with_overview
from mnemogym.studies.plot import groups_of, literal, palette
from mnemogym.studies.result import judge, like_people
from mnemogym.studies.study import Figure, Study
from mnemogym.studies.trials import questions

Groups = Mapping[str, Mapping[str, Run]]  # by paradigm, then by label

RETURN = "Normalised return"
_SHORT = 36  # letters, which fit a legend


def runs_report(runs: Sequence[Run], labels: Sequence[str] = (), out: Path | None = None) -> Report:
    """Judge runs side by side. A run without a label gets a short one of its own."""
    for run in runs:
        run.trial_files()  # refuses an unfinished run before any work
    groups = _by_env(runs, labels)
    report = Report(", ".join(groups), commands=_commands(runs, labels, out))
    for group in groups.values():
        report.results += [result for label, run in group.items() for result in judge(run, label)]
    _describe(report, groups)
    if any(applies(result) or result.finding.source != "user" for result in report.results):
        report.headline = headline(report.results)
    _lead_with_returns(report, groups)
    _main_figure_first(report)
    return report


def paper_report(folder: Path) -> Report:
    from mnemogym.papers.reproduce import Arms

    arms = Arms(folder)
    paper = arms.paper
    report = Report(paper.title, [paper.citation, *paper.notes], arms.results())
    report.headline = paper_headline(report.results)
    report.key_tables.append(preset_tally(result.record() for result in report.results))
    if paper.provisional and not arms.full:
        report.warnings.append(f"These verdicts are provisional. {paper.provisional}")
    judged = {name: arms.run(name) for name in paper.judged if name in arms}
    taken = Counter((run.env, run.label) for run in judged.values())
    labels = [
        run.label if taken[run.env, run.label] == 1 else f"{run.label} in {name}"
        for name, run in judged.items()
    ]
    _describe(report, _by_env(list(judged.values()), labels))
    report.participants = "All participants are simulated."
    # A paper's own figures call a run by the name of its arm.
    named = dict(zip(judged, labels, strict=True))
    colours = palette([*report.palette, *(arm for arm in arms.record["arms"] if arm not in judged)])
    colours |= {arm: colours[literal(label)] for arm, label in named.items()}
    report.pictures += filter(None, (draw(figure, arms, colours) for figure in paper.figures))
    _main_figure_first(report)
    call = {name: arms.record.get(name) for name in ("paper", "participants", "seed")}
    if len(arms.record["arms"]) < len(paper.arms(arms.full)):
        call["arms"] = list(arms.record["arms"])
    report.commands = rerun_lines(("reproduce", call | {"full": arms.full, "out": arms.folder}))
    return report


def short_labels(runs: Sequence[Run]) -> list[str]:
    """Label runs of one paradigm by agent, adding only what is needed to tell them apart."""
    labels = [_without_module(run.label) for run in runs]
    brief = [short_name(run) for run in runs]
    labels = [own if len(own) <= _SHORT else name for own, name in zip(labels, brief, strict=True)]
    for describe in (_differences, lambda run, _: run.folder.name, lambda run, _: str(run.folder)):
        alike = {
            name: [run for run, own in zip(runs, labels, strict=True) if own == name]
            for name in labels
        }
        labels = [
            f"{name} ({more})"
            if len(alike[own]) > 1 and (more := describe(run, alike[own]))
            else own
            for run, own, name in zip(runs, labels, brief, strict=True)
        ]
    return labels


def short_name(run: Run) -> str:
    if run.record["simulated"]:
        return "simulated participants"
    return _without_module(run.agent) + (", pretrained" if run.pretrained else "")


def cautions(run: Run, label: str) -> list[str]:
    """Return the caveats that a report on this run must show."""
    return [*run.notes, *(f"{label}: {sentence}" for sentence in left_out(run))]


def normalized_return(run: Run) -> Estimate | None:
    """Return the mean over a run's models, or else its participants. None if it has no scale."""
    if run.people or run.record["schedule"]:
        return None
    scores = normalized_returns(run) if run.pretrained else participant_returns(run)
    return mean(pd.Series(scores)) if np.isfinite(scores).all() else None


def _lead_with_returns(report: Report, groups: Groups) -> None:
    """Put the normalised return first for each paradigm that has a pretrained agent."""
    rows, phrases = [], []
    for env, runs in groups.items():
        for label, run in runs.items() if any(run.pretrained for run in runs.values()) else ():
            if estimate := normalized_return(run):
                over = plural(estimate.n, "model" if run.pretrained else "participant")
                rows.append([env, label, interval(estimate), over])
                where = f" on {env}" if len(groups) > 1 else ""
                phrases.append(f"{interval(estimate)} for {label}{where}")
    if rows:
        note = "Mean over conditions, with its 95% interval. Chance is 0 and the oracle 1."
        header = ["Paradigm", "Agent", RETURN, "Over"]
        report.key_tables.insert(0, Table(RETURN, header, rows, note=note))
        phrases[4:] = [f"{len(phrases) - 4} more in the table"] if phrases[4:] else []
        lead = f"{RETURN} (chance is 0, the oracle 1): {in_words(phrases)}."
        report.headline = f"{lead} {report.headline}"


def _without_module(label: str) -> str:
    return re.sub(r"^[\w.]+:", "", label)


def _differences(run: Run, alike: Sequence[Run]) -> str:
    def values(each: Run) -> dict[str, object]:
        return {**each.settings, **each.options}

    presets = {each.record["preset"] for each in alike}
    given = {
        name
        for each in alike
        for kind in ("settings", "options")
        for name in each.record["job"].get(kind, {})
    }
    words = [run.record["preset"]] if len(presets) > 1 else []
    words += [
        f"{name}={value}"
        for name, value in values(run).items()
        if name in given and any(values(each).get(name) != value for each in alike)
    ]
    text = ", ".join(words)
    return text if len(text) <= _SHORT else ""


def _by_env(runs: Sequence[Run], labels: Sequence[str]) -> Groups:
    groups: dict[str, dict[str, Run]] = {}
    for env in dict.fromkeys(run.env for run in runs):
        places = [place for place, run in enumerate(runs) if run.env == env]
        own = [runs[place] for place in places]
        names = [labels[place] for place in places] if labels else short_labels(own)
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"Two runs on {env} are labelled {repeated[0]!r}. Give each its own.")
        groups[env] = dict(zip(names, own, strict=True))
    return groups


def _describe(report: Report, groups: Groups) -> None:
    """Add each paradigm's tables and figures, and each run's caveats and origin."""
    agents = []
    report.palette = palette(label for runs in groups.values() for label in runs)
    report.participants = _participants(groups)
    for env, runs in groups.items():
        study = find_study(next(iter(runs.values())))
        _tabulate(report, env, runs, study)
        _illustrate(report, env, runs, study)
        for label, run in runs.items():
            report.warnings += cautions(run, label)
            if not run.people:
                about = [run.label, _size(run), run.record["origin"], run.record["knows"]]
                agents.append([env, label, *about])
    if agents:
        header = ["Paradigm", "Label", "Agent", "Size", "Settings from", "What it is told"]
        report.appendix.append(Table("The agents", header, agents))


def _participants(groups: Groups) -> str:
    """Say how many people each run has, and which runs are simulated."""
    people, simulated = [], []
    for env, runs in groups.items():
        for label, run in runs.items():
            name = f"“{label}” on {env}" if len(groups) > 1 else f"“{label}”"
            if not run.people:
                simulated.append(f"{name} ({run.record['participants']:,} per condition)")
                continue
            sessions = questions(run)[SESSION].drop_duplicates()
            count = sessions["participant"].nunique()
            if agent := run.record["simulated"]:
                simulated.append(f"{name} ({count:,} played by {agent})")
                continue
            sizes = sessions["condition"].astype(str).value_counts(sort=False)
            each = ", ".join(f"{n:,} in {condition}" for condition, n in sizes.items())
            text = f"{name} has {count:,} {'person' if count == 1 else 'people'}"
            people.append(f"{text} ({each})." if len(sizes) > 1 else f"{text}.")
    models = [f"Simulated participants: {in_words(simulated)}."] if simulated else []
    return " ".join(people + models)


def _tabulate(report: Report, env: str, runs: Mapping[str, Run], study: Study) -> None:
    """Add the tables of test accuracy and measures, and a headline if there are no findings."""
    conditions = groups_of({label: run.conditions for label, run in runs.items()})
    scores = {label: by_condition(run) for label, run in runs.items()}
    accuracy = accuracy_name(next(iter(runs.values())))
    if any(scores.values()):
        rows = [
            [label, *(interval(row.get(c)) for c in conditions)] for label, row in scores.items()
        ]
        report.tables.append(Table(f"{accuracy} on {env}", ["Agent", *conditions], rows))
    found = {label: measured(with_overview(study).measures, run) for label, run in runs.items()}
    if names := groups_of(found):
        rows = [
            [label, condition, *(interval(own.get(name, {}).get(condition)) for name in names)]
            for label, own in found.items()
            for condition in runs[label].conditions
        ]
        report.tables.append(Table(f"Measures on {env}", ["Agent", "Condition", *names], rows))
    series = {name: {label: own.get(name, {}) for label, own in found.items()} for name in names}
    if any(scores.values()) and not study.measures:
        series = {accuracy: scores}
    report.headline = report.headline or _without_findings(series, len(conditions) > 1)


def _without_findings(series: Mapping[str, Mapping[str, Mapping[str, Estimate]]], by: bool) -> str:
    """Return a headline with the first few measures. `by` adds the condition to each."""
    sentences = ["This paradigm has no findings."]
    for name, runs in list(series.items())[:2]:
        values = [
            f"{interval(estimate)} for {label}" + (f" in {condition}" if by else "")
            for label, own in runs.items()
            for condition, estimate in own.items()
        ]
        sentences.append(f"{name}: {in_words(values[:4])}.")
    return " ".join(sentences)


def _illustrate(report: Report, env: str, runs: Mapping[str, Run], study: Study) -> None:
    figures = list(with_overview(study).figures)
    if not (study.figures or study.measures):
        caption = f"{accuracy_name(next(iter(runs.values())))}, with 95% intervals."
        figures.insert(0, Figure(f"{env}-accuracy", caption, draw_accuracy))
    labelled = {literal(label): run for label, run in runs.items()}
    for figure in figures:
        people = like_people(runs.values(), figure.id)
        if figure.id in report.figures:  # a variant has the figures of the paradigm beside it
            name, figure = figure.id, replace(figure, id=f"{env}-{figure.id}")
            report.results = [
                replace(r, finding=replace(r.finding, figure=figure.id))
                if (r.env, r.finding.figure) == (env, name)
                else r
                for r in report.results
            ]
        if picture := draw(figure, labelled, report.palette, people):
            report.pictures.append(picture)


def _main_figure_first(report: Report) -> None:
    main = {result.finding.figure for result in main_results(report.results)}
    report.pictures.sort(key=lambda picture: picture.id not in main)


def _size(run: Run) -> str:
    text = f"{run.record['participants']:,} participants per condition"
    if trained := run.record["pretraining"]:
        steps = trained["checkpoint"] or trained["steps"]
        text += f"; {trained['models']} models, {steps:,} steps each on {trained['condition']}"
    return text


def _commands(runs: Sequence[Run], labels: Sequence[str], out: Path | None) -> list[str]:
    """Return the lines that make some runs and their report. A run's `job` is its stored call."""
    calls, in_python = [], False
    for run in runs:
        job = run.record["job"]
        given = {name: value for name, value in job.items() if name in flags_of("train")}
        # A fit or a retest sets further fields, and a schedule is stored only as a digest.
        further = any(job[name] not in (None, [], {}) for name in job.keys() - given)
        if job and not (further or run.record["schedule"]):
            earlier = [{"steps": budget} for budget in run.record["earlier_budgets"]]
            calls += [("train", given | own | {"out": run.folder}) for own in (*earlier, {})]
            in_python |= not (run.record["importable"] and is_findable(run.record["env"]))
    evaluation = ("evaluate", {"runs": runs, "labels": labels, "out": out})
    return rerun_lines(*calls, evaluation, in_python=in_python)
