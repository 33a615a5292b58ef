"""Human memory and control experiments as Gymnasium environments, with models and findings.

Importing the package registers the environments. It loads neither torch nor pandas.
"""

from __future__ import annotations

import time
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnemogym.envs import register
from mnemogym.errors import import_or_stand_in, require

if TYPE_CHECKING:
    from os import PathLike

    import gymnasium as gym
    import pandas as pd

    from mnemogym.agents import AgentLike
    from mnemogym.api.compare import compare
    from mnemogym.api.design import design
    from mnemogym.api.evaluate import evaluate
    from mnemogym.api.fit import fit
    from mnemogym.api.people import dataset, export, import_trials
    from mnemogym.api.power import power
    from mnemogym.api.replay import replay, response_times
    from mnemogym.api.reproduce import reproduce
    from mnemogym.api.schedule import schedule
    from mnemogym.api.serve import serve, withdraw
    from mnemogym.api.suite import load_policy, suite_score
    from mnemogym.api.sweep import sweep
    from mnemogym.api.train import train
    from mnemogym.core.yardstick import policy_return
    from mnemogym.envs.contract import check
    from mnemogym.envs.returns import normalized_return
    from mnemogym.runs.single import Participant
    from mnemogym.studies import register_study

__version__ = "0.4.0"
_IMPORTED_AT = time.time()  # a file that is newer may differ from the module in memory

# The module of each function, which is imported when the function is first asked for.
_MODULES = {
    "check": "envs.contract",
    "compare": "api.compare",
    "dataset": "api.people",
    "design": "api.design",
    "evaluate": "api.evaluate",
    "export": "api.people",
    "fit": "api.fit",
    "import_trials": "api.people",
    "load_policy": "api.suite",
    "normalized_return": "envs.returns",
    "policy_return": "core.yardstick",
    "power": "api.power",
    "register_study": "studies",
    "replay": "api.replay",
    "reproduce": "api.reproduce",
    "response_times": "api.replay",
    "schedule": "api.schedule",
    "serve": "api.serve",
    "suite_score": "api.suite",
    "sweep": "api.sweep",
    "train": "api.train",
    "withdraw": "api.serve",
}
__all__ = [
    "check",
    "compare",
    "dataset",
    "design",
    "evaluate",
    "export",
    "fit",
    "import_trials",
    "load",
    "load_agent",
    "load_policy",
    "make_agent",
    "normalized_return",
    "policy_return",
    "power",
    "register",
    "register_study",
    "replay",
    "reproduce",
    "response_times",
    "schedule",
    "serve",
    "suite_score",
    "sweep",
    "train",
    "withdraw",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'mnemogym' has no attribute {name!r}")
    module = f"mnemogym.{_MODULES[name]}"
    if name in ("check", "normalized_return", "policy_return"):  # the light install has these
        return getattr(import_module(module), name)
    return import_or_stand_in(module, name, f"mnemogym.{name}")


def __dir__() -> list[str]:
    return __all__


def load(folder: str | PathLike[str]) -> pd.DataFrame:
    """Load a run's trials as a DataFrame with one row per step.

    The columns `condition`, `participant` and `trial` identify a row. For a sweep's folder, the
    table has the trials of all its runs, with the column `cell` and one for each swept parameter.
    """
    require("mnemogym.load")
    from mnemogym.runs.grid import Grid
    from mnemogym.runs.run import Run

    if Path(folder, "sweep.json").expanduser().is_file():
        return Grid(folder).collect(Run.table)
    return Run(folder).table()


def make_agent(
    name: AgentLike,
    env: gym.Env,
    *,
    preset: str | None = None,
    seed: int = 0,
    weights: str | PathLike[str] | None = None,
    **settings: Any,
) -> Participant:
    """Create an agent that plays one participant in your own Gymnasium loop.

    The agent keeps what it learns, so create a new one for each session (episode).

    Args:
        name: The agent's name, such as `ego`, or your own class or `Model`.
        env: The mnemogym environment that it will act in, as `gym.make` returns it.
        preset: A named set of settings; `mnemogym list AGENT` lists the presets.
        seed: Random seed of the agent. For a pretrained agent, it also selects the trained model:
            number `seed % models` of the run.
        weights: For a pretrained agent, the folder of the run that trained it.
        **settings: Agent settings, which override the preset.

    Returns:
        An agent with the methods `act`, `learn` and `save`.
    """
    require("mnemogym.make_agent")
    from mnemogym.agents import agent_name
    from mnemogym.runs.single import make_agent

    return make_agent(agent_name(name), env, preset, seed, weights, settings)


def load_agent(file: str | PathLike[str], env: gym.Env) -> Participant:
    """Load an agent that `agent.save(file)` wrote, ready to take its next step in `env`.

    Most agents are restored by replaying their saved steps, so loading takes as long as those steps
    did. The file is not a pickle, but if it names a custom agent, that module is imported.
    """
    require("mnemogym.load_agent")
    from mnemogym.runs.single import load_agent

    return load_agent(file, env)
