"""From folders to reports: of runs, a sweep, a paper or a comparison."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from mnemogym.errors import UsageError
from mnemogym.fitting.results import Fit
from mnemogym.papers.reproduce import Arms
from mnemogym.report.commands import command, rerun
from mnemogym.report.fit import with_fit
from mnemogym.report.matrix import matrix_report
from mnemogym.report.report import Report, Table, draw, interval
from mnemogym.report.sweep import sweep_report
from mnemogym.runs.run import Run
from mnemogym.studies import find_study
from mnemogym.studies.accuracy import by_condition, draw_accuracy
from mnemogym.studies.result import judge
from mnemogym.studies.study import Figure


def evaluate(*folders: str | PathLike[str]) -> Report:
    """Judge runs, or one sweep, paper or comparison, and write the report into the first folder."""
    paths = list({Path(folder).resolve(): Path(folder) for folder in folders}.values())
    if not paths:
        raise UsageError("Name the folder of at least one run.")
    kinds = [kind for path in paths for kind in _REPORTS if (path / f"{kind}.json").is_file()]
    if kinds and len(paths) > 1:
        raise UsageError(f"A {kinds[0]} is evaluated alone. Name only its folder.")
    report = _REPORTS[kinds[0]](paths[0]) if kinds else runs_report([Run(path) for path in paths])
    report.write(paths[0])
    return report


def runs_report(runs: Sequence[Run]) -> Report:
    for run in runs:
        run.trial_files()  # refuses an unfinished run before any work
    groups = _by_env(runs)
    report = Report(", ".join(groups))
    for group in groups.values():
        report.results += [result for label, run in group.items() for result in judge(run, label)]
    _describe(report, groups)
    report.commands = [line for run in runs if (line := rerun(run))]
    report.commands.append(command("evaluate", *(run.folder for run in runs)))
    return report


def fit_report(folder: Path) -> Report:
    fit = Fit(folder)
    return with_fit(runs_report(fit.runs()), fit)


def paper_report(folder: Path) -> Report:
    arms = Arms(folder)
    paper = arms.paper
    report = Report(paper.title, [paper.citation, *paper.notes], arms.results())
    if paper.provisional and not arms.full:
        report.notes.insert(1, f"These verdicts are provisional. {paper.provisional}")
    _describe(report, _by_env([arms.run(name) for name in paper.judged if name in arms]))
    report.pictures += [picture for figure in paper.figures if (picture := draw(figure, arms))]
    played, seed = arms.record["arms"], arms.record["seed"]
    words = [arms.record["paper"], *["--full"] * arms.full, *(["--seed", seed] if seed else [])]
    if len(played) < len(paper.arms(arms.full)):
        words += [word for arm in played for word in ("--arm", arm)]
    report.commands = [command("reproduce", *words, "--out", arms.folder)]
    return report


def _by_env(runs: Sequence[Run]) -> dict[str, dict[str, Run]]:
    """Group runs by paradigm and label. A label that recurs gets the run's folder."""
    names = [(run.env, run.label) for run in runs]
    groups: dict[str, dict[str, Run]] = {}
    for run, name in zip(runs, names, strict=True):
        label = run.label if names.count(name) == 1 else f"{run.label} in {run.folder}"
        groups.setdefault(run.env, {})[label] = run
    return groups


def _describe(report: Report, groups: Mapping[str, Mapping[str, Run]]) -> None:
    """Add each paradigm's accuracies and figures, and what each preset rests on."""
    presets = []
    for env, runs in groups.items():
        scores = {label: by_condition(run) for label, run in runs.items()}
        conditions = list(dict.fromkeys(name for run in runs.values() for name in run.conditions))
        rows = [
            [label, *(interval(row.get(c)) for c in conditions)] for label, row in scores.items()
        ]
        report.tables.append(Table(f"Test accuracy on {env}", ["Agent", *conditions], rows))
        plain = Figure(f"{env}-accuracy", "Test accuracy, with 95% intervals.", draw_accuracy)
        # Matplotlib reads text between dollar signs as mathematics.
        labelled = {label.replace("$", r"\$"): run for label, run in runs.items()}
        for figure in find_study(env).figures or [plain]:
            if picture := draw(figure, labelled):
                report.pictures.append(picture)
        presets += [
            [env, label, _size(run), run.record["origin"], run.record["knows"]]
            for label, run in runs.items()
            if not run.people
        ]
    if presets:
        header = ["Paradigm", "Agent", "Size", "Settings from", "What it is told"]
        report.appendix.append(Table("The agents", header, presets))


def _size(run: Run) -> str:
    text = f"{run.record['participants']:,} participants a condition"
    if trained := run.record["pretraining"]:
        steps = trained["checkpoint"] or trained["steps"]
        text += f"; {trained['models']} models, {steps:,} steps each on {trained['condition']}"
    return text


_REPORTS = {
    "sweep": sweep_report,
    "paper": paper_report,
    "matrix": matrix_report,
    "fit": fit_report,
}
