from pathlib import Path

from mnemogym.api.design import design
from mnemogym.cli.fit import Fixed
from mnemogym.cli.flags import Pairs, names, pairs
from mnemogym.report.scorecard import show


def main(
    out: Path,
    env: str | None = None,
    agent: tuple[str, ...] = (),
    fit: tuple[Path, ...] = (),
    people: Path | None = None,
    set: Fixed = (),
    env_set: Pairs = (),
    trials: int | None = None,
    segments: int = 4,
    generations: int = 10,
    search_participants: int = 24,
    participants: int = 100,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> None:
    """Search for the curriculum on which two models differ most in test accuracy.

    The same command resumes the search.

    Args:
        out: The folder for design.json and the report.
        env: The stories or the trees; that of --fit or --people if left out.
        agent: AGENT, AGENT@PRESET, package.module:Class or a run's folder; repeat for the other.
        fit: A fit whose models are used; repeat for more. With --agent there must be two in all.
        people: A run whose participants give the spread. Without it or a fit, the published
            statistics do.
        set: One of the agents' settings; repeat for more.
        env_set: One of the environment's options; repeat for more.
        trials: Training trials of a curriculum; as many as in the source study if left out.
        segments: The parts of a curriculum, each with its own length and rhythm.
        generations: The most that the search runs.
        search_participants: Simulated under each model for each candidate.
        participants: Simulated under each model, on fresh seeds, for the figures that are reported.
        seed: The random seed of the search and the simulations.
        jobs: Local processes; one for each core if left out.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        progress: Show how far the work is.
    """
    report = design(
        names(agent),
        env,
        fit=fit,
        people=people,
        settings=pairs(set),
        options=pairs(env_set),
        trials=trials,
        segments=segments,
        generations=generations,
        search_participants=search_participants,
        participants=participants,
        seed=seed,
        out=out,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )
    show(report)
