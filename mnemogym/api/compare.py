"""`mnemogym.compare`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnemogym.agents import AgentLike, agent_name, find_model
from mnemogym.api import PathArgument, as_run, listed, out_folder
from mnemogym.api.fits import FitLike, apart_from_fits, models_of
from mnemogym.envs import PARADIGMS, make_paradigm, plain_id
from mnemogym.errors import UsageError

if TYPE_CHECKING:
    from mnemogym.report.report import Report


def compare(
    agents: AgentLike | FitLike | Sequence[AgentLike | FitLike] = (),
    envs: str | Sequence[str] = (),
    *,
    model: str | Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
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
    """Rank agents by skill, findings, distance to people and, if asked, their forecast of choices.

    The published rows stand beside yours. The same call resumes a leaderboard, and adds further
    agents to it.

    Args:
        agents: Agents such as `ego` or `package.module:Class`, or fit folders, whose fitted models
            get no forecast or prediction. `random` is always played, as a reference level. Default:
            all built-in agents but `llm`. In Python, also classes and fits.
        envs: Environment IDs. Default: all twelve experiments, and any that you registered.
        model: Which of the fits' models to use. Default: all.
        settings: Settings to fix, as `NAME` for every agent that has it or as `AGENT.NAME`. An
            agent with settings gets a separate row.
        prediction: Fit and score the agents on the six public datasets, which are downloaded once.
            This gives the columns `forecast` and `prediction`.
        people: Runs of people to use in place of those datasets. Nothing is then downloaded.
        participants: Number of simulated participants per condition. Default: enough to decide most
            of a paradigm's verdicts, and fewer for slow agents.
        seed: Random seed of the participants, the searches and the pretraining.
        steps: Training steps of a pretrained agent that has no preset for a paradigm.
        models: Number of models (training seeds) of such an agent.
        out: The leaderboard's folder; a temporary one if left out.
        jobs: Number of local worker processes. Default: one per CPU core.
        scheduler: The address of a Dask scheduler, to run on a cluster. Its workers must share your
            file system.
        progress: Show progress bars and messages.

    Returns:
        The report. Its `table` is `leaderboard.csv`, with a row for each agent and reference level.
    """
    named, fits = apart_from_fits(agents)
    names, fitted = list(dict.fromkeys(map(agent_name, listed(named)))), models_of(fits, model)
    paradigms = list({plain_id(env): env for env in listed(envs) or PARADIGMS.names()}.values())
    for env in paradigms:
        make_paradigm(env, {})
    for name in names:
        if "@" in name or (Path(name) / "run.json").is_file():
            raise UsageError(
                f"{name} is a preset or a run, and a leaderboard plays an agent's default preset. "
                "Name the agent, and give other values as `settings=`."
            )
        find_model(name)

    from mnemogym.api.people import dataset
    from mnemogym.leaderboard import play
    from mnemogym.leaderboard.folder import store
    from mnemogym.leaderboard.prediction import DATASETS
    from mnemogym.leaderboard.protocol import Budget, usual_agents
    from mnemogym.runs.workers import Workers

    names = names if names or fitted else usual_agents()
    play.with_settings(names, settings)  # refuses wrong ones before any download
    budget = Budget(participants, seed, steps, models)
    workers, folder = Workers(jobs, scheduler, None, progress), out_folder(out)
    runs, ids = [as_run(each) for each in listed(people)], [*map(plain_id, paradigms)]
    for run in runs:
        if run.env not in ids:
            raise UsageError(f"{run.folder} holds trials of {run.env}. Add that to `envs=`.")
    if prediction and not runs:
        if not (public := [name for name, env in DATASETS.items() if env in ids]):
            known = " or ".join(dict.fromkeys(DATASETS.values()))
            raise UsageError(f"`prediction=` needs {known} in `envs=`.")
        workers.check()
        store(folder, budget)
        runs = [dataset(name, out=folder / "people" / name, progress=progress) for name in public]
    play.compare(names, paradigms, folder, budget, workers, runs, fitted, settings)

    from mnemogym.report.evaluate import evaluate

    return evaluate(folder)
