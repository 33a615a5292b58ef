from pathlib import Path

from mnemogym.api.compare import compare
from mnemogym.cli.flags import names
from mnemogym.report.scorecard import show


def main(
    out: Path,
    agent: tuple[str, ...] = (),
    env: tuple[str, ...] = (),
    prediction: bool = False,
    people: tuple[Path, ...] = (),
    participants: int | None = None,
    seed: int = 0,
    steps: int = 30_000,
    models: int = 3,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> None:
    """Rank agents by skill, likeness to people and prediction, and write leaderboard.csv.

    Args:
        out: The leaderboard's folder. Further agents can be added to it.
        agent: Only this one, such as package.module:Class; repeat for more. Otherwise all but llm.
        env: Only this environment; repeat for more.
        prediction: Also fit and score the agents on two public datasets, which are downloaded.
        people: A run of people to predict in place of those two; repeat for more.
        participants: In each condition. Otherwise enough to decide each paradigm's verdicts.
        seed: The random seed of the participants, the searches and the pretraining.
        steps: Training steps of a pretrained model that has no preset of its own for a paradigm.
        models: How many of those are trained.
        jobs: Local processes; one for each core if left out.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        progress: Show how far the work is.
    """
    report = compare(
        names(agent),
        names(env),
        prediction=prediction,
        people=people,
        participants=participants,
        seed=seed,
        steps=steps,
        models=models,
        out=out,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )
    show(report)
