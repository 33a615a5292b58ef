from pathlib import Path

from mnemogym.api.evaluate import evaluate
from mnemogym.cli.flags import Pairs, names, pairs
from mnemogym.errors import UsageError
from mnemogym.report.folder import Format, check_folder
from mnemogym.report.scorecard import show


def main(
    folders: list[Path],
    /,
    label: tuple[str, ...] = (),
    out: Path | None = None,
    save: Path | None = None,
    format: Format | None = None,
    condition: tuple[str, ...] = (),
    checkpoint: int | None = None,
    participants: int | None = None,
    seed: int | None = None,
    env_set: Pairs = (),
    jobs: int | None = None,
    progress: bool = True,
) -> None:
    """Hold runs to the published findings; findings.json and report.html go into the first folder.

    With one run of a pretrained agent and --out, its saved weights first play fresh sessions.

    Args:
        folders: Runs, or one sweep, fit, reproduction or comparison.
        label: A run's name in tables and legends; repeat for each run, in their order.
        out: Another folder for the report, and for any fresh sessions.
        save: Also save the report here for a paper: figures, and tables as CSV and LaTeX.
        format: Of the saved figures; pdf if left out. Without --save they go beside the report.
        condition: The condition of the fresh sessions; repeat for more.
        checkpoint: The training step whose weights play, in place of the last.
        participants: In each condition of the fresh sessions; as many as before if left out.
        seed: Of the fresh sessions; the run's seed plus one if left out.
        env_set: An environment option for the fresh sessions.
        jobs: Local processes; one for each core if left out.
        progress: Show the progress of fresh sessions.
    """
    if out is None and (condition or env_set or {checkpoint, participants, seed} != {None}):
        raise UsageError("To play saved weights on fresh sessions, name one run and give `out=`.")
    if save:
        check_folder(save)
    report = evaluate(
        *folders,
        labels=label,
        out=out,
        conditions=names(condition),
        checkpoint=checkpoint,
        participants=participants,
        seed=seed,
        options=pairs(env_set),
        jobs=jobs,
        progress=progress,
    )
    if save or (format and not report.unwritten):
        saved = report.save(save or report.folder, format or "pdf")
        report.folder, report.unwritten = saved, ""
        show(report)
        print(f"Figures and tables: {saved / 'figures'} and {saved / 'tables'}")
    else:
        show(report)
