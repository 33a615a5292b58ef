"""The authors' own files of the three classic experiments, as a lab's table of trials.

A reader keeps only the numbers that we use. A diagnosis or a worker's code goes
no further than the reader.
"""

import io
import json

import numpy as np
import pandas as pd

from mnemogym.envs.hidden_feature import DIMENSIONS, PLACES

_FEATURES = ("blue", "green", "red", "circle", "square", "triangle", "dots", "lines", "waves")


def _matlab(data: bytes, name: str) -> dict:
    from scipy.io import loadmat

    return loadmat(io.BytesIO(data), simplify_cells=True)[name]


def _labelled(trials: pd.DataFrame, digits: int) -> pd.DataFrame:
    labels = trials["person"].astype(int).astype(str).str.zfill(digits)
    trial = trials.groupby("person").cumcount()
    return trials.drop(columns="person").assign(
        participant=labels, condition="standard", trial=trial
    )


def read_collins(data: bytes) -> pd.DataFrame:
    """Return a row for each trial. Keys count from 1, and -1 is a miss."""
    places = {"person": 0, "block": 1, "set_size": 2, "picture": 4, "key": 8, "action": 9}
    places |= {"reward": 12, "response_time": 13}
    table = np.asarray(_matlab(data, "expe_data"))
    return pd.DataFrame({name: table[:, place] for name, place in places.items()})


def collins_trials(trials: pd.DataFrame, file: str, seed: int) -> pd.DataFrame:
    answered = trials["action"] > 0
    return _labelled(trials, 3).assign(
        key=trials["key"] - 1,
        action=trials["action"].where(answered) - 1,
        response_time=trials["response_time"].where(answered),
    )


def read_eisenberg(data: bytes) -> pd.DataFrame:
    """Return a row for each test trial. A feature is its place in `_FEATURES`.

    The release's columns `correct`, `rewarded_dim` and `shift_type` are often wrong, and not read.
    """
    table = pd.read_csv(io.BytesIO(data))
    table = table[table["exp_stage"] == "test"].sort_values(["worker_id", "trial_num"])
    deal, deals = table["stims"].factorize()
    cards = [json.loads(each) for each in deals]
    shown = {
        f"{ours}_{k}": np.array([_FEATURES.index(each[k][theirs]) for each in cards])[deal]
        for ours, theirs in zip(DIMENSIONS, ("color", "shape", "pattern"), strict=True)
        for k in PLACES
    }
    return pd.DataFrame(
        {
            "person": table["worker_id"].str.removeprefix("s").astype(int),
            **shown,
            "feature": table["rewarded_feature"].map(_FEATURES.index),
            "trials_since_switch": table["trials_since_switch"],
            "action": table["choice_position"],
            "reward": table["feedback"],
            "response_time": table["rt"],
        }
    )


def eisenberg_trials(trials: pd.DataFrame, file: str, seed: int) -> pd.DataFrame:
    answered = trials["action"] >= 0
    return _labelled(trials, 3).assign(
        action=trials["action"].where(answered),
        response_time=trials["response_time"].where(answered) / 1000,
    )


def read_kool(data: bytes) -> pd.DataFrame:
    """Return a row for each flight of the people whom the authors kept. -1 is a miss."""
    group = _matlab(data, "groupdata")
    names = {"left_ship": "stim_1_left", "ship": "choice1", "planet": "state2", "common": "common"}
    names |= {"left_alien": "stim_2_left", "alien": "choice2", "reward": "win"}
    names |= {"response_time": "rt1", "response_time_2": "rt2"}
    people = []
    for number in map(int, group["i"]):
        fields = group["subdata"][number - 1]
        columns = {ours: fields[theirs] for ours, theirs in names.items()}
        chances = {f"chance_{i}": column for i, column in enumerate(fields["ps"].T)}
        people.append(pd.DataFrame({"person": number, **columns, **chances}, dtype=float))
    return pd.concat(people, ignore_index=True)


def kool_trials(trials: pd.DataFrame, file: str, seed: int) -> pd.DataFrame:
    times = {name: trials[name] / 1000 for name in ("response_time", "response_time_2")}
    return _labelled(trials, 3).assign(**times)
