"""The authors' own files of three studies, as tables in our columns.

Each study has a reader, which keeps only the numbers that we use, and a function that lays those
out as trials. Whatever else a file holds, such as worker IDs and ages, goes no further than the
reader.
"""

import io
from pathlib import PurePosixPath
from zlib import crc32

import numpy as np
import pandas as pd

from mnemogym.interface import Array

_STORIES, _BLOCK, _TRAINING = 200, 40, 160
_STATES = 5  # of a story
RECOGNISED = ("AB", "BC", "AC", "foil")
_TASKS = ("speeded_recognition", "explicit_inference", "explicit_direct")


def read_beukers(data: bytes) -> pd.DataFrame:
    """Return a row for each question."""
    table = pd.read_csv(io.BytesIO(data))
    graph = table["true_rfc"].str.lower().str.endswith("jungle")
    # One question fixes its story: the first and third branches have the same last digit.
    outer = table["fromnode"].where(table["depth"] == 1, table["true_tonode"])
    questions = table[["subjnum", "story", "depth", "true_on_right", "response_right"]].assign(
        graph=graph, path=outer.str.endswith("2")
    )
    return questions.astype(int).sort_values(["subjnum", "story", "depth"])


def beukers_trials(questions: pd.DataFrame, file: str, seed: int) -> pd.DataFrame:
    """Lay out every step of every story, drawing the stories that had no question."""
    words = PurePosixPath(file).stem.removeprefix("inserted_").split("_")
    condition, sample = words[0], "replication" if "rep" in words else "original"
    sessions = []
    for number, rows in questions.groupby("subjnum"):
        label = f"{condition}-{sample}-{number:02}"
        rng = np.random.default_rng([seed, crc32(label.encode())])
        sessions.append(pd.DataFrame({"participant": label, **_stories(rows, rng)}))
    return pd.concat(sessions).assign(condition=condition, sample=sample)


def _stories(questions: pd.DataFrame, rng: np.random.Generator) -> dict[str, Array]:
    asked, depth = questions["story"].to_numpy(), questions["depth"].to_numpy()
    drawn = ~np.isin(np.arange(_STORIES), asked)
    graph, path = rng.integers(2, size=(2, _STORIES))
    graph[asked], path[asked] = questions["graph"], questions["path"]
    # A block of training keeps to one graph or alternates, so its asked stories tell the others'.
    place = np.arange(_BLOCK)
    patterns = np.array([0 * place, 0 * place + 1, place % 2, 1 - place % 2])
    for start in range(0, _TRAINING, _BLOCK):
        block, unknown = graph[start : start + _BLOCK], drawn[start : start + _BLOCK]
        block[unknown] = patterns[(patterns == block)[:, ~unknown].sum(axis=1).argmax(), unknown]
    states = np.stack([0 * graph, 1 + graph, 3 + path, 5 + (path ^ graph), 7 + path], 1).ravel()
    step = np.arange(len(states) - 1)
    at = asked * _STATES + depth + 1
    answer = states[at + 1]
    foil = np.where(answer % 2, answer + 1, answer - 1)  # the siblings are 5 and 6, then 7 and 8
    left, right = np.full((2, len(step)), -1)
    on_right = questions["true_on_right"].to_numpy()
    left[at], right[at] = np.where(on_right, foil, answer), np.where(on_right, answer, foil)
    action = np.full(len(step), np.nan)
    action[at] = questions["response_right"]
    story = step // _STATES
    return {
        "trial": step,
        "phase": np.where(story < _TRAINING, "train", "test"),
        "story": story,
        "graph": graph[story],
        "state": states[:-1],
        "next_state": states[1:],
        "left": left,
        "right": right,
        "action": action,
        "drawn": drawn[story],
    }


def read_flesch(data: bytes) -> pd.DataFrame:
    """Return a row for each tree. `block` is the length of a block, or 0 if interleaved."""
    from scipy.io import loadmat

    fields = loadmat(io.BytesIO(data), simplify_cells=True)["allData"]
    names = {
        "part": "expt_sessIDX",
        "context": "expt_contextIDX",
        "leafiness": "expt_leafIDX",
        "branchiness": "expt_branchIDX",
        "reward_if_accepted": "expt_rewardIDX",
        "action": "resp_category",
        "response_time": "resp_reactiontime",
    }
    trials, codes = len(fields["expt_sessIDX"]), fields["subCodes"]
    person, trial = np.indices((codes.shape[1], trials)).reshape(2, -1)
    block = np.where(codes[0] == 3, 0, codes[4])
    columns = {ours: fields[theirs].T.ravel() for ours, theirs in names.items()}
    return pd.DataFrame({"person": person, "trial": trial, "block": block[person], **columns})


def flesch_trials(trees: pd.DataFrame, file: str, seed: int) -> pd.DataFrame:
    conditions = {0: "interleaved", 2: "blocked-2", 20: "blocked-20", 200: "blocked"}
    return trees.drop(columns=["person", "block", "part"]).assign(
        participant=trees["person"].astype(str).str.zfill(3),
        condition=trees["block"].map(conditions),
        phase=np.where(trees["part"] == 1, "train", "test"),
    )


def read_zhou(data: bytes) -> pd.DataFrame:
    """Return a row for each test trial. A miss is an error."""
    table = pd.read_csv(io.BytesIO(data))
    trials = table[["subject", "trial_number", "response_time"]].assign(
        task=pd.Index(_TASKS).get_indexer(table["task_type"]),
        pair=pd.Index(RECOGNISED).get_indexer(table["target_pair_type"]),
        interleaved=table["target_pair_condition"] == "intermixed",
        correct=table["response_correct"] == "correct",
    )
    return trials.astype(float).sort_values(["subject", "task", "trial_number"])


def zhou_trials(tests: pd.DataFrame, file: str, seed: int) -> pd.DataFrame:
    """Return the explicit questions, which are the test of our paradigm.

    Speeded recognition is another task, and must not count in their accuracy. Each row has the
    person's accuracy in it, for the row's stream, as `recognition_AB` and so on.
    """
    experiment = PurePosixPath(file).name.removeprefix("Exp")[:2]
    table = pd.DataFrame(
        {
            "participant": [f"{experiment}-{number:03.0f}" for number in tests["subject"]],
            "stream": np.where(tests["interleaved"], "interleaved", "blocked"),
            "pair": np.take(RECOGNISED, tests["pair"].astype(int)),
            "correct": tests["correct"].to_numpy(),
            "response_time": tests["response_time"].to_numpy() / 1000,
        }
    )
    speeded, keys = (tests["task"] == 0).to_numpy(), ["participant", "stream"]
    recognition = table[speeded].pivot_table("correct", keys, "pair").add_prefix("recognition_")
    questions = table[~speeded].join(recognition, on=keys)
    trial = questions.groupby("participant").cumcount()
    return questions.assign(condition="hybrid", phase="test", trial=trial, experiment=experiment)
