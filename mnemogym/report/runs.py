"""The report on one or more runs, and on a paper's."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mnemogym.errors import UsageError
from mnemogym.report.commands import command, evaluation_commands, flag_words
from mnemogym.report.report import Report, draw
from mnemogym.report.table import Table, interval
from mnemogym.report.verdicts import headline, in_words, main_results, paper_headline, preset_tally
from mnemogym.runs.run import Run
from mnemogym.runs.trials import SESSION
from mnemogym.studies import find_study
from mnemogym.studies.accuracy import by_condition, draw_accuracy
from mnemogym.studies.measures import left_out
from mnemogym.studies.plot import literal, palette
from mnemogym.studies.result import judge
from mnemogym.studies.study import Figure
from mnemogym.studies.trials import questions

Groups = Mapping[str, Mapping[str, Run]]  # by paradigm, then by label

_SHORT = 36  # letters, which fit a legend


def runs_report(runs: Sequence[Run], labels: Sequence[str] = (), out: Path | None = None) -> Report:
    """Judge runs side by side. A run without a label gets a short one of its own."""
    for run in runs:
        run.trial_files()  # refuses an unfinished run before any work
    groups = _by_env(runs, labels)
    report = Report(", ".join(groups), commands=evaluation_commands(runs, labels, out))
    for group in groups.values():
        report.results += [result for label, run in group.items() for result in judge(run, label)]
    _describe(report, groups)
    report.headline = headline(report.results) if report.results else _accuracies(report)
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
    played, seed = arms.record["arms"], arms.record["seed"]
    words = [arms.record["paper"], *(["--full"] if arms.full else [])]
    words += flag_words({"participants": arms.record.get("participants"), "seed": seed or None})
    if len(played) < len(paper.arms(arms.full)):
        words += [word for arm in played for word in ("--arm", arm)]
    report.commands = [command("reproduce", *words, "--out", arms.folder)]
    return report


def short_labels(runs: Sequence[Run]) -> list[str]:
    """Name runs of one paradigm by their agents, and by as little more as tells them apart."""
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
    """Return what a reader must know of a run before trusting its numbers."""
    return [*run.notes, *(f"{label}: {sentence}" for sentence in left_out(run))]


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
    """Add each paradigm's accuracies and figures, and what each run rests on."""
    agents = []
    report.palette = palette(label for runs in groups.values() for label in runs)
    report.participants = _participants(groups)
    for env, runs in groups.items():
        scores = {label: by_condition(run) for label, run in runs.items()}
        conditions = list(dict.fromkeys(name for run in runs.values() for name in run.conditions))
        rows = [
            [label, *(interval(row.get(c)) for c in conditions)] for label, row in scores.items()
        ]
        report.tables.append(Table(f"Test accuracy on {env}", ["Agent", *conditions], rows))
        _illustrate(report, env, runs)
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
                simulated.append(f"{name} ({run.record['participants']:,} a condition)")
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


def _illustrate(report: Report, env: str, runs: Mapping[str, Run]) -> None:
    plain = Figure(f"{env}-accuracy", "Test accuracy, with 95% intervals.", draw_accuracy)
    labelled = {literal(label): run for label, run in runs.items()}
    for figure in find_study(next(iter(runs.values()))).figures or [plain]:
        if figure.id in report.figures:  # a variant has the figures of the paradigm beside it
            name, figure = figure.id, replace(figure, id=f"{env}-{figure.id}")
            report.results = [
                replace(r, finding=replace(r.finding, figure=figure.id))
                if (r.env, r.finding.figure) == (env, name)
                else r
                for r in report.results
            ]
        if picture := draw(figure, labelled, report.palette):
            report.pictures.append(picture)


def _main_figure_first(report: Report) -> None:
    main = {result.finding.figure for result in main_results(report.results)}
    report.pictures.sort(key=lambda picture: picture.id not in main)


def _accuracies(report: Report) -> str:
    """The headline on a paradigm that has no findings."""
    table = report.tables[0]
    label, *scores = table.rows[0]
    pairs = [f"{score} in {name}" for name, score in zip(table.header[1:], scores, strict=True)]
    return f"This paradigm has no findings. The test accuracy of {label} is {', '.join(pairs[:4])}."


def _size(run: Run) -> str:
    text = f"{run.record['participants']:,} participants a condition"
    if trained := run.record["pretraining"]:
        steps = trained["checkpoint"] or trained["steps"]
        text += f"; {trained['models']} models, {steps:,} steps each on {trained['condition']}"
    return text
