"""Public datasets of people: where their authors publish them, and how each becomes a run."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd

from mnemogym.errors import UsageError
from mnemogym.people import releases
from mnemogym.people.importer import import_table
from mnemogym.people.layout import Layout
from mnemogym.people.sheet import read_bytes
from mnemogym.records import check_same
from mnemogym.runs.run import Run

# By file: `sha256` is that of the published bytes, and `content` that of the numbers that we read.
CHECKSUMS: dict[str, dict[str, str]] = json.loads(
    files(__package__).joinpath("checksums.json").read_bytes()
)
_RETRIES = 3  # after waits of 1, 2 and 3 seconds
_NO_LICENCE = "The release states none. Cite the study, and do not pass its trials on."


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


def _github(repository: str, commit: str) -> str:
    return f"https://raw.githubusercontent.com/{repository}/{commit}/"


BEUKERS = Release(
    "EGO-Beukers-v0",
    "Beukers, Collin, Kempner, Franklin, Gershman & Norman (2024). Blocked training facilitates "
    "learning of multiple schemas. Communications Psychology 2, 28. doi:10.1038/s44271-024-00079-4",
    _NO_LICENCE,
    _github("PrincetonCompMemLab/csw_paper_final", "eb0edbe51042ffaf065bd90839f4f999de5f3ffb"),
    releases.read_beukers,
    releases.beukers_trials,
    ("sample", "drawn"),
)
FLESCH = Release(
    "EGO-Flesch-v0",
    "Flesch, Balaguer, Dekker, Nili & Summerfield (2018). Comparing continual task learning in "
    "minds and machines. PNAS 115, E10313-E10322. doi:10.1073/pnas.1800755115",
    "CC BY-NC-SA, of no stated version: use it with credit, not commercially, and share alike.",
    _github("TimoFlesch/Flesch_etal_2018", "eb84270a2e3adcb96baa45952bf43b364d1677ac"),
    releases.read_flesch,
    releases.flesch_trials,
)
ZHOU = Release(
    "Sparsity-Triads-v0",
    "Zhou, Singh, Tandoc & Schapiro (2023). Building integrated representations through "
    "interleaved learning. Journal of Experimental Psychology: General 152, 2666-2684",
    _NO_LICENCE,
    _github("schapirolab/itlblklearning", "ce7d716ab938c509871bbf1e7f9fd340557056c8"),
    releases.read_zhou,
    releases.zhou_trials,
    ("experiment", *(f"recognition_{pair}" for pair in releases.RECOGNISED)),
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
}


def import_dataset(name: str, source: Path | None, folder: Path, seed: int, progress: bool) -> Run:
    """Store a dataset as a run, from a local copy of its release or else from the authors."""
    dataset, release = DATASETS[name], DATASETS[name].release
    check_same(folder, "run", {"dataset": name})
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
