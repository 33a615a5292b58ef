"""What each command prints, and the little that it does beyond its function in `api/`.

A function here has the name of that function, and passes on the arguments that it does not use.
An argument that its docstring describes is a flag of the command line alone. Imports wait until
they are needed, so that bad input is refused quickly.
"""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import mnemogym
from mnemogym.commands import COMMANDS, as_command
from mnemogym.envs import PARADIGMS, TIERS, make_paradigm, plain_id
from mnemogym.errors import UsageError, unknown
from mnemogym.flags import as_flags
from mnemogym.shell import shell_line

if TYPE_CHECKING:
    from mnemogym.report.report import Report
    from mnemogym.runs.run import Run

UNFINISHED = "This shard is done. When all are, repeat the command without --shard."


def function_of(command: str) -> Callable[..., None]:
    """Return the function that runs a command. By default it calls the API and shows the report."""
    function = COMMANDS[command].function
    return globals().get(function.__name__, lambda **arguments: _show(function(**arguments)))


def train(
    env: str | None = None,
    agent: str = "sb3-relational-ppo",
    out: Path | None = None,
    **arguments: Any,
) -> None:
    """Print where the run is, and a pretrained agent's score.

    Args:
        agent: An agent's name such as `ego`, your own class as `package.module:Class`, or the
            folder of a fit.
        out: The run's folder. Default: `runs/ENV/AGENT`.
    """
    from mnemogym.api.fits import one_of_a_fit

    name = agent.replace(":", ".")
    if fitted := one_of_a_fit(agent, arguments.get("model")):
        env, name = (
            env or fitted[0].record["env"],
            f"{fitted[0].models[fitted[1]]['folder']}.fitted",
        )
    out = out or Path("runs", plain_id(env or ""), name)
    run = mnemogym.train(agent, env, out=out, **arguments)
    if not run.finished or arguments.get("shard"):
        print(UNFINISHED)
        return
    if run.pretrained and "schedule" not in arguments:
        from mnemogym.runs.scores import normalized_returns

        if math.isfinite(score := normalized_returns(run).mean()):
            print(f"Normalised return on fresh sessions: {score:.2f} (chance is 0, the oracle 1)")
        print(f"For the learning curves: {shell_line(['tensorboard', '--logdir', out])}")
    print(f"The run is in {out}. For its report: {as_command('evaluate', runs=out)}")


def evaluate(
    runs: Sequence[Path],
    save: Path | None = None,
    format: Literal["pdf", "svg", "png"] | None = None,
    **arguments: Any,
) -> None:
    """Show the report, and save it for a paper if asked.

    Args:
        save: Also export the report to this folder for a paper: the figures, and the tables as CSV
            and LaTeX.
        format: The file format of the exported figures. Default: `pdf`. Without `save=`, they are
            exported beside the report.
    """
    from mnemogym.files import as_folder

    retests = arguments.keys() & {"conditions", "options", "checkpoint", "participants", "seed"}
    if retests and "out" not in arguments:
        raise UsageError("To play saved weights on fresh sessions, name one run and give `out=`.")
    if save:
        as_folder(save)
    report = mnemogym.evaluate(*runs, **arguments)
    if save or (format and not report.unwritten):
        saved = report.save(save or report.folder, format or "pdf")
        report.folder, report.unwritten = saved, ""
        _show(report)
        print(f"Figures and tables: {saved / 'figures'} and {saved / 'tables'}")
    else:
        _show(report)


def reproduce(out: Path, paper: str | None = None, **arguments: Any) -> None:
    """Show the report of one paper, or of each.

    Args:
        paper: `ego`, `episodic-policy`, `sparsity`, `winn`, or a paper that a plugin adds. Default:
            every paper, each in a subfolder of `out=`.
    """
    from mnemogym.papers import PAPERS

    if "arms" in arguments and not paper:
        raise UsageError("`arms=` belongs to one paper. Name the paper.")
    for name in [paper] if paper else PAPERS.names():
        _show(mnemogym.reproduce(name, out=out if paper else out / name, **arguments))


def sweep(out: Path, **arguments: Any) -> None:
    report = mnemogym.sweep(out=out, **arguments)
    _show(report, out)
    if report is not None:
        print(f"Table: {out / 'sweep.csv'}")


def replay(out: Path, **arguments: Any) -> None:
    print(f"{out} has {len(mnemogym.replay(out=out, **arguments)):,} steps.")


def power(**arguments: Any) -> None:
    report = mnemogym.power(**arguments)
    if report is not None:
        print(*report.notes, sep="\n", end="\n\n")
    _show(report)


def listing(name: str | None = None) -> None:
    """List the environments, agents and papers, or describe one of them.

    Args:
        name: An environment, to list its options and findings; an agent, to list its settings and
            presets; or a paper, to list its runs.
    """
    from mnemogym.agents import AGENTS, find_model
    from mnemogym.papers import PAPERS
    from mnemogym.report import reference
    from mnemogym.report.scorecard import show_table

    if name is None:
        tables = reference.overview()
    elif name in PARADIGMS.names() or name in TIERS or re.search(r":.*-v\d+$", name):
        print(inspect.getdoc(make_paradigm(name, {})), end="\n\n")
        tables = reference.paradigm_tables(name)
    elif name in AGENTS.names() or ":" in name:
        print(find_model(name).summary, end="\n\n")
        tables = reference.agent_tables(name)
        tables += reference.paper_tables(name) if name in PAPERS.names() else []
    elif name in PAPERS.names():
        tables = reference.paper_tables(name)
    else:
        raise unknown(
            "name", name, sorted({*PARADIGMS.names(), *TIERS, *AGENTS.names(), *PAPERS.names()})
        )
    for table in tables:
        show_table(table)


def schedule(out: Path, **arguments: Any) -> None:
    print(f"{out} has {len(mnemogym.schedule(out=out, **arguments)):,} steps.")


def dataset(**arguments: Any) -> None:
    _show_people(mnemogym.dataset(**arguments))


def import_trials(progress: bool = True, **arguments: Any) -> None:
    from mnemogym.api.people import remarks

    run = mnemogym.import_trials(progress=False, **arguments)
    _show_people(run, remarks(run) if progress else ())


def export(out: Path, **arguments: Any) -> None:
    count = mnemogym.export(out=out, **arguments)
    print(f"{out} has {count:,} {'rows' if out.suffix.lower() == '.csv' else 'transcripts'}.")
    with out.expanduser().open("rb") as file:
        if out.suffix.lower() == ".csv" and b"response_time" in file.readline():
            print("Its response times are in seconds.")


def serve(env: str, out: Path, **arguments: Any) -> None:
    simulated = "simulate" in arguments
    with mnemogym.serve(env, out=out, **arguments) as server, suppress(KeyboardInterrupt):
        if not simulated:
            name = arguments.get("id_parameter") or "participant"
            lines = [
                f"Serving {env} at {server.address}",
                f"One person's link: {server.address}?{name}=THEIR-ID",
                f"Their IDs are listed in {server.key}, which is private.",
                f"{server.summary()} Ctrl-C stops, and the same command goes on.",
            ]
            if "consent" not in arguments:
                lines.append("There is no consent page. Give --consent FILE before you recruit.")
            print("\n".join(lines), flush=True)
            server.wait()
    print(f"{out} holds {'simulated participants' if simulated else 'the run'}. {server.summary()}")
    if server.run.conditions:
        print(f"For the findings: {as_command('evaluate', runs=out)}")


def withdraw(run: Path, **arguments: Any) -> None:
    print(f"{mnemogym.withdraw(run, **arguments)} is deleted from {run}.")
    print(
        "Fits, reports, exports and copies outside the run still hold their data. Make those again."
    )


def play(**arguments: Any) -> None:
    folder, participant, recording = COMMANDS["play"].function(**arguments)
    if not (recording and (answers := (table := recording.table())["action"].count())):
        print("There was no answer to save.")
        return
    print(f"The answers of {participant} ({answers}) are saved in {folder}.")
    if scored := table["correct"].count():
        print(f"Right: {table['correct'].sum():g} of the {scored} that had a best answer.")
    if recording.finished:
        print(f"For the findings: {as_command('evaluate', runs=folder)}")
    else:
        again = arguments | {"out": folder, "participant": participant}
        print(f"To go on: {as_command('play', **again)}")


def distill(out: Path, **arguments: Any) -> None:
    COMMANDS["distill"].function(out, **arguments)
    print(f"{out} holds the backbone. Use it with {shell_line(['--set', f'backbone={out}'])}")


def _show(report: Report | None, folder: Path | None = None) -> None:
    if report is None:
        print(UNFINISHED)
        return
    from mnemogym.report.scorecard import show

    show(report, folder)


def _show_people(run: Run, notes: Sequence[str] = ()) -> None:
    """Print each condition's people and their test accuracy, the notes, and the next command."""
    from mnemogym.report.scorecard import show_table
    from mnemogym.report.table import Table, interval
    from mnemogym.studies.accuracy import accuracy_name, by_condition

    people = run.table(["condition", "participant"]).groupby("condition")["participant"]
    counts, trials, accuracy = people.nunique(), people.size(), by_condition(run)
    rows = [
        [name, f"{counts[name]:,}", f"{trials[name]:,}", interval(accuracy.get(name))]
        for name in run.conditions
    ]
    show_table(Table(run.env, ["Condition", "People", "Rows", f"{accuracy_name(run)} [95%]"], rows))
    for note in notes:
        print(as_flags(note))
    print(f"For its findings: {as_command('evaluate', runs=run.folder)}")
