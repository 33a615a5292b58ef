"""A run's return, on the scale on which chance is 0 and the oracle is 1."""

import numpy as np

from mnemogym.envs.returns import reference_returns
from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.runs.run import Run


def normalized_returns(run: Run) -> Array:
    """Return each pretrained model's mean over its participants, or one mean for other agents."""
    scores, models = participant_returns(run), run.training["models"] if run.pretrained else 1
    return np.array([scores[model::models].mean() for model in range(models)])


def participant_returns(run: Run) -> Array:
    """Return each participant's normalised return, as a mean over the conditions.

    It is NaN where the oracle earns no more than chance. Probes are no part of a return.
    """
    if run.people or run.record["schedule"]:
        raise UsageError(
            f"{run.folder} holds recorded or hand-made sessions, for which chance and the oracle "
            "are not known. Give a run of an agent on drawn sessions."
        )
    scores = np.zeros(run.record["participants"])
    for condition in run.conditions:
        paradigm = run.paradigm(condition)
        table = run.table(["participant", "trial", "reward"], condition)
        table = table[table["trial"] < paradigm.n_steps()]
        earned = table["reward"].astype(float).groupby(table["participant"]).sum().to_numpy()
        chance, oracle = reference_returns(paradigm)
        scores += (earned - chance) / (oracle - chance) if oracle > chance else np.nan
    return scores / len(run.conditions)
