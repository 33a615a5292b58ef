"""Public datasets of people: where their authors publish them, and how each becomes a run.

Each study has a reader, which keeps only the numbers that we use, and a function that lays those
out as trials. Whatever else a file holds, such as worker IDs and ages, goes no further than the
reader.
"""

import hashlib
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from mnemogym.envs.hidden_feature import HiddenFeature
from mnemogym.envs.memory_load import SIZES_OF_2014
from mnemogym.envs.two_step import TwoStep
from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.people import classics
from mnemogym.people.importer import import_table
from mnemogym.people.layout import Layout
from mnemogym.people.sheet import read_bytes
from mnemogym.people.trialwise import FORMS
from mnemogym.records import Folder
from mnemogym.runs.run import Run

# By file: `sha256` is that of the published bytes, and `content` that of the numbers that we read.
CHECKSUMS: dict[str, dict[str, str]] = json.loads(
    files(__package__).joinpath("checksums.json").read_bytes()
)
_RETRIES = 3  # after waits of 1, 2 and 3 seconds
_NO_LICENCE = "The release states none. Cite the study, and do not pass its trials on."
_STORIES, _BLOCK, _TRAINING = 200, 40, 160
_STATES = 5  # of a story
_RECOGNISED = ("AB", "BC", "AC", "foil")
_TASKS = ("speeded_recognition", "explicit_inference", "explicit_direct")


@dataclass(frozen=True)
class Release:
    """What a study's authors published.

    Attributes:
        address: Of their repository's files, at the commit that we pin.
        read: Returns the numbers that we use of a file.
        lay_out: Returns trials, from those numbers, the file's name and a seed.
        covariates: The trials' columns that are not the paradigm's.
    """

    env: str
    credit: str
    licence: str
    address: str
    read: Callable[[bytes], pd.DataFrame]
    lay_out: Callable[[pd.DataFrame, str, int], pd.DataFrame]
    covariates: Sequence[str] = ()


@dataclass(frozen=True)
class Dataset:
    """Some of a release's files. `unfit` says why no model can be fitted to them, if none can."""

    release: Release
    files: Sequence[str]
    notes: Sequence[str]
    options: Mapping[str, Any] = field(default_factory=dict)
    unfit: str = ""


def _read_beukers(data: bytes) -> pd.DataFrame:
    """Return a row for each question."""
    table = pd.read_csv(io.BytesIO(data))
    graph = table["true_rfc"].str.lower().str.endswith("jungle")
    # One question fixes its story: the first and third branches have the same last digit.
    outer = table["fromnode"].where(table["depth"] == 1, table["true_tonode"])
    questions = table[["subjnum", "story", "depth", "true_on_right", "response_right"]].assign(
        graph=graph, path=outer.str.endswith("2")
    )
    return questions.astype(int).sort_values(["subjnum", "story", "depth"])


def _beukers_trials(questions: pd.DataFrame, file: str, seed: int) -> pd.DataFrame:
    """Lay out every step of every story, drawing the stories that had no question."""
    words = PurePosixPath(file).stem.removeprefix("inserted_").split("_")
    condition, sample = words[0], "replication" if "rep" in words else "original"
    sessions = []
    for number, rows in questions.groupby("subjnum"):
        label = f"{condition}-{sample}-{number:02}"
        rng = np.random.default_rng([seed, crc32(label.encode())])
        sessions.append(pd.DataFrame({"participant": label, **_story_steps(rows, rng)}))
    return pd.concat(sessions).assign(condition=condition, sample=sample)


def _story_steps(questions: pd.DataFrame, rng: np.random.Generator) -> dict[str, Array]:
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


def _read_flesch(data: bytes) -> pd.DataFrame:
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


def _flesch_trials(trees: pd.DataFrame, file: str, seed: int) -> pd.DataFrame:
    conditions = {0: "interleaved", 2: "blocked-2", 20: "blocked-20", 200: "blocked"}
    return trees.drop(columns=["person", "block", "part"]).assign(
        participant=trees["person"].astype(str).str.zfill(3),
        condition=trees["block"].map(conditions),
        phase=np.where(trees["part"] == 1, "train", "test"),
    )


def _read_zhou(data: bytes) -> pd.DataFrame:
    """Return a row for each test trial. A miss is an error."""
    table = pd.read_csv(io.BytesIO(data))
    trials = table[["subject", "trial_number", "response_time"]].assign(
        task=pd.Index(_TASKS).get_indexer(table["task_type"]),
        pair=pd.Index(_RECOGNISED).get_indexer(table["target_pair_type"]),
        interleaved=table["target_pair_condition"] == "intermixed",
        correct=table["response_correct"] == "correct",
    )
    return trials.astype(float).sort_values(["subject", "task", "trial_number"])


def _zhou_trials(tests: pd.DataFrame, file: str, seed: int) -> pd.DataFrame:
    """Return the explicit questions, which are the test of our paradigm.

    Speeded recognition is another task, and must not count in their accuracy. Each row has the
    person's accuracy in it, for the row's stream, as `recognition_AB` and so on.
    """
    experiment = PurePosixPath(file).name.removeprefix("Exp")[:2]
    table = pd.DataFrame(
        {
            "participant": [f"{experiment}-{number:03.0f}" for number in tests["subject"]],
            "stream": np.where(tests["interleaved"], "interleaved", "blocked"),
            "pair": np.take(_RECOGNISED, tests["pair"].astype(int)),
            "correct": tests["correct"].to_numpy(),
            "response_time": tests["response_time"].to_numpy() / 1000,
        }
    )
    speeded, keys = (tests["task"] == 0).to_numpy(), ["participant", "stream"]
    recognition = table[speeded].pivot_table("correct", keys, "pair").add_prefix("recognition_")
    questions = table[~speeded].join(recognition, on=keys)
    trial = questions.groupby("participant").cumcount()
    return questions.assign(condition="hybrid", phase="test", trial=trial, experiment=experiment)


def _github(repository: str, commit: str) -> str:
    return f"https://raw.githubusercontent.com/{repository}/{commit}/"


BEUKERS = Release(
    "EGO-Beukers-v0",
    "Beukers, Collin, Kempner, Franklin, Gershman & Norman (2024). Blocked training facilitates "
    "learning of multiple schemas. Communications Psychology 2, 28. doi:10.1038/s44271-024-00079-4",
    _NO_LICENCE,
    _github("PrincetonCompMemLab/csw_paper_final", "eb0edbe51042ffaf065bd90839f4f999de5f3ffb"),
    _read_beukers,
    _beukers_trials,
    ("sample", "drawn"),
)
FLESCH = Release(
    "EGO-Flesch-v0",
    "Flesch, Balaguer, Dekker, Nili & Summerfield (2018). Comparing continual task learning in "
    "minds and machines. PNAS 115, E10313-E10322. doi:10.1073/pnas.1800755115",
    "CC BY-NC-SA, of no stated version: use it with credit, not commercially, and share alike.",
    _github("TimoFlesch/Flesch_etal_2018", "eb84270a2e3adcb96baa45952bf43b364d1677ac"),
    _read_flesch,
    _flesch_trials,
)
ZHOU = Release(
    "Sparsity-Triads-v0",
    "Zhou, Singh, Tandoc & Schapiro (2023). Building integrated representations through "
    "interleaved learning. Journal of Experimental Psychology: General 152, 2666-2684",
    _NO_LICENCE,
    _github("schapirolab/itlblklearning", "ce7d716ab938c509871bbf1e7f9fd340557056c8"),
    _read_zhou,
    _zhou_trials,
    ("experiment", *(f"recognition_{pair}" for pair in _RECOGNISED)),
)
COLLINS = Release(
    "Classic-RLWM-v0",
    "Collins & Frank (2012). European Journal of Neuroscience. "
    "doi:10.1111/j.1460-9568.2011.07980.x. Released with Collins (2024), PsyArXiv he3pm",
    "MIT. Cite the study, and keep the release's notice with any copy.",
    _github("AnneCollins/WMH", "5a31904b12efadf94aa8a6d918feb3fa1d29dd0e"),
    classics.read_collins,
    classics.collins_trials,
)
EISENBERG = Release(
    "Classic-HiddenFeature-v0",
    "Eisenberg, Bissett, Enkavi, Li, MacKinnon, Marsch & Poldrack (2019). Uncovering the structure "
    "of self-regulation through data-driven ontology discovery. Nature Communications. "
    "doi:10.1038/s41467-019-10301-1",
    _NO_LICENCE,
    _github("IanEisenberg/Self_Regulation_Ontology", "1e6af6842535928fedc93a9f19fcacac9907b40e"),
    classics.read_eisenberg,
    classics.eisenberg_trials,
    ("trials_since_switch",),
)
KOOL = Release(
    "Classic-TwoStep-v0",
    "Kool, Cushman & Gershman (2016). When does model-based control pay off? PLoS Computational "
    "Biology 12, e1005090",
    _NO_LICENCE,
    _github("wkool/tradeoffs", "6f849e13a8fe32c0b62ad768d3578068b93ee69e"),
    classics.read_kool,
    classics.kool_trials,
)


def _stories(threshold: int, who: str) -> Dataset:
    groups = ("blocked", "interleaved", "inserted_early", "inserted_middle", "inserted_late")
    return Dataset(
        BEUKERS,
        [f"data/human/{g}{rep}_thresh{threshold}.csv" for g in groups for rep in ("", "_rep")],
        [
            who,
            "The release records only questions. About 13 of a person's 200 stories had none, so "
            "their paths, and in the test their graphs, are drawn at random. The column drawn "
            "marks them.",
        ],
    )


_MISSES = "A missed response counts as an error."
_TREES = [_MISSES, "Accuracy leaves out the trees that pay 0."]
_BLOCKS = "A block ended after 9 to 15 showings of each picture, so sessions differ in length."
DATASETS = {
    "beukers2024": _stories(90, "These are the 45% of people who passed the attention check."),
    "beukers2024-all": _stories(0, "This is everyone, whether or not they paid attention."),
    "flesch2018-1a": Dataset(FLESCH, ["Data/Exp1a/allData/allData_exp1a.mat"], _TREES),
    "flesch2018-1b": Dataset(
        FLESCH, ["Data/Exp1b/allData/allData_exp1b.mat"], _TREES, {"rules": "diagonal"}
    ),
    "zhou2023": Dataset(
        ZHOU,
        [f"data/Exp1{letter}_data.csv" for letter in "abc"],
        [
            "These are the explicit questions of Experiments 1a to 1c. Only 1c asked about the "
            "studied pairs.",
            _MISSES,
        ],
        unfit="The release has no study trials, objects or sides.",
    ),
    "collins2012": Dataset(COLLINS, ["RLWM/DataSets/Expe1.mat"], [_BLOCKS, _MISSES]),
    "collins2014": Dataset(
        replace(
            COLLINS,
            credit="Collins, Brown, Gold, Waltz & Frank (2014). Journal of Neuroscience 34, 13747. "
            "Released with Collins (2024), PsyArXiv he3pm",
        ),
        ["RLWM/DataSets/Expe2.mat"],
        [
            "These are 36 controls and 49 people with schizophrenia, pooled. The run does not say "
            "who is which.",
            _BLOCKS,
            _MISSES,
        ],
        {"set_sizes": SIZES_OF_2014},
    ),
    "eisenberg2019": Dataset(
        EISENBERG,
        ["Data/Retest_02-16-2019/Individual_Measures/shift_task.csv.gz"],
        [
            "These are the 410 test trials of the retest sample, who had done the task before. "
            "Their 65 practice trials are left out.",
            "Right answers follow from the hidden feature. The release's own column of them is "
            "wrong in 7% of the games.",
            FORMS[HiddenFeature].note(HiddenFeature()),
            _MISSES,
        ],
    ),
    "kool2016": Dataset(
        KOOL,
        ["data/daw paradigm/groupdata.mat"],
        [
            "These are the 197 of 206 people whom the authors kept.",
            FORMS[TwoStep].note(TwoStep()),
            _MISSES,
        ],
    ),
}


def import_dataset(name: str, source: Path | None, folder: Path, seed: int, progress: bool) -> Run:
    """Store a dataset as a run, from a local copy of its release or else from the authors."""
    dataset, release = DATASETS[name], DATASETS[name].release
    Folder(folder, "run").check({"dataset": name})
    paths = {
        file: _local(source, file) if source else _download(release, file, progress)
        for file in dataset.files
    }
    parts = [release.lay_out(_read(release, f, path), f, seed) for f, path in paths.items()]
    published = {"dataset": name, "credit": release.credit, "licence": release.licence}
    if dataset.unfit:
        published["unfit"] = dataset.unfit
    return import_table(
        pd.concat(parts, ignore_index=True),
        release.env,
        folder,
        Layout(keep=release.covariates, time_unit="s", keep_labels=True),
        dataset.options,
        published | {"notes": list(dataset.notes)},
        seed,
    )


def content_digest(numbers: pd.DataFrame) -> str:
    return hashlib.sha256(numbers.fillna(-1).to_numpy("<f8").tobytes()).hexdigest()[:16]


def _local(source: Path, file: str) -> Path:
    for path in (source / file, source / f"{file}.gz"):
        if path.is_file():
            return path
    raise UsageError(
        f"{source} has no {file}, plain or gzipped. Give `source=` the top folder of a copy of "
        "the authors' repository."
    )


def _download(release: Release, file: str, progress: bool) -> Path:
    import pooch

    cache = pooch.create(
        pooch.os_cache("mnemogym") / "datasets",
        release.address,
        env="MNEMOGYM_DATA",
        registry={file: CHECKSUMS[file]["sha256"]},
        retry_if_failed=_RETRIES,
    )

    def transfer(address: str, path: str, _: object) -> None:
        """pooch tries again after a fault of `requests` or a wrong checksum, and after no other."""
        try:
            pooch.HTTPDownloader(progress)(address, path, cache)
        except (OSError, ValueError) as error:
            status = getattr(getattr(error, "response", None), "status_code", 500)
            # A proxy's malformed address is a ValueError, as a wrong checksum is.
            if isinstance(error, ValueError) or (status < 500 and status not in (408, 429)):
                raise ConnectionError(error) from error
            raise
        if re.match(rb"(\xef\xbb\xbf)?\s*<", Path(path).read_bytes()):
            raise ConnectionError("a web page came in its place, as from a proxy or a login")

    fix = "Copy the authors' repository by other means, and give its folder as `source=`."
    try:
        return Path(cache.fetch(file, downloader=transfer))
    except OSError as error:
        raise UsageError(
            f"Cannot download {release.address}{file} ({error!s:.300}). {fix}"
        ) from error
    except ValueError as error:
        raise UsageError(
            f"{release.address}{file} came {1 + _RETRIES} times without the published checksum, "
            f"and was not kept. {fix}"
        ) from error


def _read(release: Release, file: str, path: Path) -> pd.DataFrame:
    """Return a file's numbers, if they are the published ones, however the file was saved."""
    fix = f"Take it from {release.address}{file}."
    try:
        numbers = release.read(read_bytes(path))
        same = content_digest(numbers) == CHECKSUMS[file]["content"]
    except Exception as error:  # SciPy and pandas raise many kinds on a file that is not theirs
        raise UsageError(f"Cannot read {path} ({error!r:.200}). {fix}") from error
    if not same:
        raise UsageError(f"{path} holds other trials than the published file. {fix}")
    return numbers
