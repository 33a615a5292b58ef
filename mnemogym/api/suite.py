"""`mnemogym.suite_score` and `mnemogym.load_policy`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from mnemogym.agents import find_model
from mnemogym.api import PathArgument
from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.runs.run import Run
from mnemogym.runs.scores import normalized_returns
from mnemogym.settings import check_whole

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike
    from stable_baselines3.common.policies import BasePolicy


@dataclass(frozen=True)
class SuiteScore:
    """The interquartile mean (IQM) of normalised returns, over environments and training seeds.

    Attributes:
        value: The IQM: the mean of the middle 50% of all scores.
        interval: The IQM's 95% confidence interval over seeds; None if there is only one seed.
        table: The scores, with a row for each environment and a column for each seed.
    """

    value: float
    interval: tuple[float, float] | None
    table: pd.DataFrame = field(compare=False)

    def __repr__(self) -> str:
        interval = " [{:.3f}, {:.3f}]".format(*self.interval) if self.interval else ""
        envs, seeds = self.table.shape
        return f"<Suite score {self.value:.3f}{interval}; environments: {envs}, seeds: {seeds}>"


def suite_score(
    results: PathArgument | Iterable[PathArgument] | Mapping[str, ArrayLike],
) -> SuiteScore:
    """Aggregate an agent's normalised returns as an interquartile mean (Agarwal et al. 2021).

    Args:
        results: One agent's runs, or their folders. Each trained model in a run counts as one seed.
            For your own training loop, pass a dict from environment ID to the normalised return of
            each seed.

    Returns:
        A `SuiteScore`. Its interval is a t interval, whose standard error comes from a bootstrap
        over the seeds within each environment.
    """
    import pandas as pd
    from scipy.stats import trim_mean

    from mnemogym.studies.estimate import Estimate, bootstrap

    given = results if isinstance(results, Mapping) else _of_runs(results)
    table = pd.DataFrame.from_dict(_checked(given), orient="index")
    units = np.arange(table.size).reshape(table.shape)  # no seed is shared between environments
    samples = map(pd.Series, table.to_numpy(), units)
    estimate = bootstrap(lambda *scores: trim_mean(np.concatenate(scores), 0.25), *samples)
    if estimate.error is not None:  # every environment's seeds inform the error
        freedom = table.size - len(table)
        estimate = Estimate.from_error(estimate.value, estimate.error, table.size, freedom)
    return SuiteScore(estimate.value, estimate.interval, table.rename_axis("env", columns="seed"))


def load_policy(
    run: PathArgument, model: int = 0, device: str = "cpu", checkpoint: int | None = None
) -> BasePolicy:
    """Load the trained Stable-Baselines3 policy of an `sb3-` agent, to call its `predict`.

    The policy needs the observations that it was trained on:

    - `sb3-memory-ppo`: the unwrapped environment's. Pass back the state that `predict` returned.
    - `sb3-relational-ppo`: those of `History(env, steps)`. With vector observations any `steps`
      works; with images, use the run's setting `history`.
    - The three standard agents: those of `Flatten(History(env, steps))`, with `steps` equal to the
      run's setting `history`. With images, leave out `Flatten`.

    Args:
        run: A run or its folder.
        model: The index of the trained model (training seed) in the run, from 0.
        device: The device to load onto, `cpu` or `cuda`. It need not be the one used in training.
        checkpoint: The training step of the checkpoint to load. Default: the final weights, or for
            an interrupted run the last checkpoint, with a warning.
    """
    from mnemogym.agents.sb3 import policy
    from mnemogym.agents.sb3.config import Config
    from mnemogym.runs.pretrain import latest_weights

    stored = Run(run)
    if not stored.agent.startswith("sb3-"):
        raise UsageError(
            f"{stored.folder} holds {stored.agent}, which is no Stable-Baselines3 policy. "
            "Use mnemogym.make_agent."
        )
    check_whole("model", model, 0, stored.training["models"] - 1)
    config = find_model(stored.agent).config.of(stored.settings)
    assert isinstance(config, Config)
    weights = latest_weights(stored, model, checkpoint)
    return policy.load_policy(config, stored.paradigm().task(), weights, device)


def _of_runs(folders: PathArgument | Iterable[PathArgument]) -> dict[str, list[float]]:
    runs = [Run(each) for each in ([folders] if isinstance(folders, str | PathLike) else folders)]
    if len(agents := sorted({run.agent for run in runs})) > 1:
        raise UsageError(f"These runs are of {' and '.join(agents)}. Score one agent at a time.")
    scores: dict[str, list[float]] = {}
    earlier: dict[str, list[Run]] = {}
    for run in runs:
        for other in earlier.setdefault(run.env, []):
            if _seed(run) == _seed(other) or _design(run) != _design(other):
                raise UsageError(
                    f"{other.folder} and {run.folder} are both on {run.env}, so they must differ "
                    "in their seed and in nothing else. Leave one out."
                )
        earlier[run.env].append(run)
        scores.setdefault(run.env, []).extend(normalized_returns(run))
    return scores


def _seed(run: Run) -> int:
    return run.training["seed"] if run.pretrained else run.record["seed"]


def _design(run: Run) -> Any:
    training = {**run.training, "seed": 0, "models": 0} if run.pretrained else {}
    return run.settings, run.options, run.conditions, training


def _checked(given: Mapping[str, Any]) -> dict[str, Array]:
    scores = {}
    for env, values in given.items():
        scores[env] = array = np.atleast_1d(values)
        numbers = array.dtype.kind in "iuf" and np.isfinite(array).all()
        if not (numbers and array.ndim == 1 and array.size):
            raise UsageError(f"{env} has {values!r}. Give one finite number for each seed.")
    if not scores:
        raise UsageError("There is nothing to score. Give at least one run.")
    if len({len(values) for values in scores.values()}) > 1:
        counts = ", ".join(f"{env} has {len(values)}" for env, values in scores.items())
        raise UsageError(f"Every environment needs the same number of seeds, and {counts}.")
    return scores
