from pathlib import Path

from mnemogym.api.compare import compare
from mnemogym.cli.flags import LOCAL, names
from mnemogym.errors import UsageError
from mnemogym.report.scorecard import show
from mnemogym.runs.workers import Workers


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
    workers: Workers = LOCAL,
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
    """
    if workers.shard:
        raise UsageError("compare cannot be sharded. Divide it with --agent or --env.")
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
        jobs=workers.jobs,
        scheduler=workers.scheduler,
        progress=workers.progress,
    )
    show(report)
