"""Check `rlwm` and `two-step` against the log-likelihoods that the models' authors stored.

    python -m benchmarks.likelihoods FOLDER

FOLDER holds a local copy of each authors' repository, as `collins2024` and `kool2016`. Each also
needs a `fits.csv` with a row a person, taken from `RLWM/NewFits` and from `results.mat`. Its
columns are those that `SETTINGS` lists, the authors' `loglik`, and the person: `dataset` (1 or 2)
and `subno` for Collins, and `i` and `beta` for Kool et al. Nothing is downloaded.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import mnemogym
from mnemogym.fitting.likelihood import likelihoods
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.replay import Draws, read_sessions
from mnemogym.runs.run import Run

TOLERANCE = 0.001  # nats a person
SETTINGS = {  # the authors' names, and ours
    "rlwm": {
        "K": "capacity",
        "rho": "reliance",
        "forget": "decay",
        "alpha": "learning_rate",
        "bias": "loss_weight",
        "stick": "stickiness",
        "epsilon": "lapse",
    },
    "two-step": {
        "w": "planning_weight",
        "alpha": "learning_rate",
        "lambda": "trace_decay",
        "stick": "stickiness",
        "response_stick": "response_stickiness",
        "temperature": "temperature",
    },
}


def dropped(agent: str, rows: pd.DataFrame) -> pd.Series:
    """Return which of a person's steps the authors left out, beside the missed responses."""
    if agent == "rlwm":
        return rows["response_time"].astype(float).round(6) <= 0.15
    return rows["action"].isna().groupby(rows["flight"]).transform("any")


def differences(run: Run, agent: str, fits: pd.DataFrame) -> pd.Series:
    """Return our log-likelihood less the authors', for each person that `fits` is indexed by."""
    model = ModelSpec.named(agent).for_run(run)
    tables = dict(iter(run.table().groupby("participant", observed=True)))
    ours = {}
    for session in read_sessions(run):
        person, out = int(session.participant), dropped(agent, tables[session.participant])
        actions = np.where(out, np.nan, session.actions)
        kept = replace(session, actions=actions, responses=actions)
        values = {name: fits.loc[person, theirs] for theirs, name in SETTINGS[agent].items()}
        ours[person] = next(likelihoods([model], [kept], values, Draws(1))).total()[0]
    return pd.Series(ours) - fits["loglik"]


def main(folder: Path) -> bool:
    collins, kool = (pd.read_csv(folder / r / "fits.csv") for r in ("collins2024", "kool2016"))
    collins, kool = collins.set_index(["dataset", "subno"]), kool.set_index("i")
    print(
        "| Dataset | Model | People | The authors' mean | Largest difference |\n" + "|---" * 5 + "|"
    )
    agree = True
    for dataset, release, agent, fits in [
        ("collins2012", "collins2024", "rlwm", collins.loc[1]),
        ("collins2014", "collins2024", "rlwm", collins.loc[2]),
        ("kool2016", "kool2016", "two-step", kool.assign(temperature=1 / kool["beta"])),
    ]:
        run = mnemogym.dataset(dataset, source=folder / release, progress=False)
        largest = differences(run, agent, fits).abs().max(skipna=False)
        mean = fits["loglik"].mean()
        print(f"| `{dataset}` | `{agent}` | {len(fits)} | {mean:.1f} | {largest:.0e} |", flush=True)
        agree &= bool(largest <= TOLERANCE)
    return agree


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(0 if main(Path(sys.argv[1])) else f"Some differences exceed {TOLERANCE}.")
