"""`mnemogym.compare`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mnemogym.agents import AgentLike, agent_name, find_model
from mnemogym.api import PathArgument, as_run, listed, out_folder
from mnemogym.api.fits import FitLike, apart_from_fits, models_of
from mnemogym.envs import leaderboard_ids, make_paradigm, plain_id
from mnemogym.errors import UsageError

if TYPE_CHECKING:
    from mnemogym.report.report import Report


def compare(
    agents: AgentLike | FitLike | Sequence[AgentLike | FitLike] = (),
    envs: str | Sequence[str] = (),
    *,
    model: str | Sequence[str] = (),
    prediction: bool = False,
    people: PathArgument | Sequence[PathArgument] = (),
    participants: int | None = None,
    seed: int = 0,
    steps: int = 30_000,
    models: int = 3,
    out: PathArgument | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Report:
    """Rank agents by skill, by likeness to people and, if asked, by prediction of their choices.

    The same call resumes a leaderboard, and adds further agents to it.

    Args:
        agents: Such as `ego` or `package.module:Class`; if left out, all but `llm` and the
            classic experiments' models. `random` is always played, as a reference level. A fit's
            folder adds its fitted models. In Python, also classes and fits.
        envs: The environments; the eight experiments as people took them, if left out.
        model: Which of the fits' models to use; all if left out.
        prediction: Whether to fit and score the agents on `beukers2024` and `flesch2018-1a`, which
            are downloaded once.
        people: Runs of people to predict in place of those two. Nothing is then downloaded.
        participants: In each condition. If left out, each paradigm has enough to decide its
            verdicts, and slow agents have fewer.
        seed: The random seed of the participants, the searches and the pretraining.
        steps: Training steps of a pretrained model that has no preset of its own for a paradigm.
        models: How many of those are trained.
        out: The leaderboard's folder; a temporary one if left out.
        jobs: Local processes; one for each core if left out.
        scheduler: The address of a Dask scheduler, whose workers see the same files.
        progress: Whether to show how far the work is.

    Returns:
        The report. Its `table` is `leaderboard.csv`, with a row for each agent and reference level.
    """
    named, fits = apart_from_fits(agents)
    names, fitted = list(dict.fromkeys(map(agent_name, listed(named)))), models_of(fits, model)
    paradigms = list({plain_id(env): env for env in listed(envs) or leaderboard_ids()}.values())
    for env in paradigms:
        make_paradigm(env, {})
    for name in names:
        find_model(name)

    from mnemogym.api.people import dataset
    from mnemogym.leaderboard import play
    from mnemogym.leaderboard.folder import store
    from mnemogym.leaderboard.prediction import DATASETS
    from mnemogym.leaderboard.protocol import Budget, usual_agents
    from mnemogym.runs.workers import Workers

    budget = Budget(participants, seed, steps, models)
    workers, folder = Workers(jobs, scheduler, None, progress), out_folder(out)
    runs, ids = [as_run(each) for each in listed(people)], [*map(plain_id, paradigms)]
    for run in runs:
        if run.env not in ids:
            raise UsageError(f"{run.folder} holds trials of {run.env}. Add that to `envs=`.")
    if prediction and not runs:
        if not (public := [name for name, env in DATASETS.items() if env in ids]):
            raise UsageError(f"`prediction=` needs {' or '.join(DATASETS.values())} in `envs=`.")
        workers.check()
        store(folder, budget)
        runs = [dataset(name, out=folder / "people" / name, progress=progress) for name in public]
    names = names if names or fitted else usual_agents()
    play.compare(names, paradigms, folder, budget, workers, runs, fitted)

    from mnemogym.report.evaluate import evaluate

    return evaluate(folder)
