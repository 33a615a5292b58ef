"""A run folder, for reading: its configuration, trials, representations and weights."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mnemogym.core.player import LAPSE, TEMPERATURE
from mnemogym.core.seeds import stream
from mnemogym.envs import make_paradigm, plain_id
from mnemogym.envs.paradigm import Paradigm
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Tensors
from mnemogym.records import read_record
from mnemogym.runs.trials import PEOPLE, PER_SECOND, TrainingRecord, Trials, evident_unit, upgraded
from mnemogym.tensors import is_whole, joined, load_tensors

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 50_000  # in a part, so that judging takes little memory at any size


@dataclass(frozen=True)
class Chunk:
    """A group of participants who are simulated together and stored in one file."""

    condition: str
    model: int
    participants: range

    @property
    def name(self) -> str:
        return f"{self.condition}.{self.participants[0]:06}-{self.participants[-1]:06}"


def divide(conditions: Sequence[str], participants: int, models: int, size: int) -> list[Chunk]:
    return [
        Chunk(condition, model, members[start : start + size])
        for condition in conditions
        for model in range(models)
        for members in [range(model, participants, models)]
        for start in range(0, len(members), size)
    ]


def in_order(chunks: Sequence[Chunk], parts: Sequence[Tensors]) -> Tensors:
    """Join arrays that have a row for each participant of a chunk."""
    order = np.argsort(np.concatenate([chunk.participants for chunk in chunks]))
    return {name: values[order] for name, values in joined(parts).items()}


class Run(Trials):
    """A folder of trials that `train`, `import_trials`, `dataset` or `serve` wrote.

    Attributes:
        folder: The folder's path.
        record: The contents of `run.json`.
        env: The environment ID.
        agent: The agent's name, or `people` for human participants.
        conditions: The names of the run's conditions.
        settings: All agent settings, including defaults.
        options: All environment options except `condition`, including defaults.
    """

    whole_sessions = True

    def __init__(self, folder: str | PathLike[str], record: Mapping[str, Any] | None = None):
        self.folder = Path(folder).expanduser()
        # Libraries read a relative `lr:0.1` as an address, and the working folder may change.
        self._root = self.folder.absolute()
        record = record or read_record(self.folder, "run")
        needed = ["env", "agent", "conditions", "options"]
        if record.get("agent") != PEOPLE:
            needed += ["participants", "chunk", "paired", "job"]
        if lacking := [key for key in needed if key not in record]:
            raise UsageError(
                f"{self.folder / 'run.json'} is damaged, or another program's: it has no "
                f"{lacking[0]!r}. Check the path."
            )
        self.record = upgraded(record)
        self._checked: object = None  # the people's files that were last found whole
        self.env, self.agent = plain_id(self.record["env"]), self.record["agent"]
        self.conditions, self.options = self.record["conditions"], self.record["options"]
        self.settings, self.graded = self.record["settings"], self.record["graded"]

    def __repr__(self) -> str:
        return f"<Run of {self.label} on {self.env}, in {self.folder}>"

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def release(self) -> str:
        """The version of mnemogym that wrote the run."""
        return self.record["versions"].get("mnemogym", "")

    @property
    def training(self) -> TrainingRecord:
        """How the run's models were pretrained."""
        if not (training := self.record["pretraining"]):
            raise UsageError(
                f"{self.agent} learns within the session, so {self.folder} holds no weights."
            )
        return training

    @property
    def budgets(self) -> list[int]:
        """The successive totals of training steps: more than one if training was continued."""
        return [*self.record["earlier_budgets"], self.training["steps"]]

    @property
    def finished(self) -> bool:
        return not self._undone

    @property
    def pretrained(self) -> bool:
        return bool(self.record["pretraining"])

    @property
    def label(self) -> str:
        """The run's name in reports: the agent, and whatever differs from the defaults."""
        if agent := self.record["simulated"]:
            return f"simulated participants ({agent})"
        job = self.record["job"]
        notes = [self.record["preset"]]
        notes += [
            f"{k}={v}" for key in ("settings", "options") for k, v in job.get(key, {}).items()
        ]
        if self.pretrained:
            condition = job["train_condition"]
            notes.append(f"pretrained on {condition}" if condition else "pretrained")
        if self.record["schedule"]:
            notes.append("own schedule")
        if individuals := job.get("individuals"):
            by_hand = not individuals[1:] and individuals[0].keys() <= {LAPSE, TEMPERATURE}
            notes += [f"{k}={v:g}" for k, v in individuals[0].items()] if by_hand else ["fitted"]
        text = ", ".join(note for note in notes if note != "default")
        return f"{self.agent} ({text})" if text else self.agent

    @property
    def notes(self) -> list[str]:
        """Caveats that a report on this run must show."""
        notes = list(self.record["left_out"])
        if agent := self.record["simulated"]:
            notes.append(f"These participants are simulated by {agent}; they are not people.")
        if self.record["drawn"]:
            notes.append(
                "This run follows people's schedules. They do not record the outcomes of unchosen "
                "options, so those were drawn at random."
            )
        if unfinished := self.record["unfinished"]:
            notes.append(f"Unfinished, and left out: {', '.join(unfinished)}.")
        if len(releases := sorted(set().union(*self.record["pages"].values()))) > 1:
            notes.append(
                f"Participants saw the web pages of different releases: {', '.join(releases)}. "
                "`pages` in run.json says who saw which."
            )
        if reason := self.record["unrepeatable"]:
            notes.append(f"The run of {self.agent} cannot be repeated. {reason}")
        for column, caution in self.record["cautions"].items():
            if self.finished and (self.table([column])[column] > 0).any():
                notes.append(caution)
        return notes

    def paradigm(self, condition: str | None = None) -> Paradigm:
        """Return the paradigm in one condition. A custom schedule may define other conditions."""
        paradigm = make_paradigm(self.record["env"], self.options)
        name = condition or next(iter(self.conditions), "")
        own = self.record["schedule"] and name not in paradigm.conditions()
        return paradigm if own else replace(paradigm, condition=name)

    def names_rng(self, condition: str, participant: Any) -> np.random.Generator:
        """Return the generator of a session's stimulus names and response keys in text."""
        number = crc32(participant.encode()) if self.people else int(participant)
        own = None if self.paradigm(condition).PAIRED else condition
        return stream(self.record["seed"], own, number, "names")

    def table(
        self,
        columns: Sequence[str] | None = None,
        condition: str | None = None,
        asked: bool = False,
    ) -> pd.DataFrame:
        """Return the trials as a DataFrame with one row per step.

        Args:
            columns: The columns to return. Default: all.
            condition: Return only the rows of this condition.
            asked: Return only the steps that ask for a response.
        """
        parts = [self._read(path, columns, asked) for path in self.trial_files(condition)]
        whole = pa.concat_tables(parts, promote_options="permissive")
        del parts  # lets the conversion free each column as it goes
        if columns is None:  # nothing may be simulated on what an import made up
            whole = whole.drop_columns(self.record["stand_ins"])
        borrowed = any(column.num_chunks < 2 for column in whole.columns)
        table = whole.to_pandas(self_destruct=True, split_blocks=True)
        if borrowed:  # from PyArrow, which lends a column in one piece as read-only
            table = table.copy()
        if self.people and "response_time" in table:
            table["response_time"] /= self.per_second() or 1
        if self.pretrained and {"condition", "participant"} <= set(table):
            order = table["condition"].map(self.conditions.index)
            table = table.iloc[np.lexsort((table["participant"], order))].reset_index(drop=True)
        return table

    def per_second(self) -> int | None:
        """Return what the stored response times must be divided by, to give seconds.

        Only an import in format 1 can hold another unit, as it kept the lab's numbers. None
        stands for times whose size leaves their unit open.
        """
        if self.record.get("format") != 1 or "trials_hash" not in self.record:
            return 1
        tables = [pq.ParquetFile(file).read(["response_time"]) for file in self.trial_files()]
        times = [table[0].to_numpy() for table in tables if table.num_columns]
        return PER_SECOND.get(evident_unit(np.concatenate([[], *times])) or "")

    def units(self, table: pd.DataFrame) -> Array:
        if self.people:
            return table["participant"].factorize(sort=True)[0]
        if self.pretrained:
            return table["participant"].to_numpy(np.int64) % self.training["models"]
        unit = table["participant"].to_numpy(np.int64)
        if self.record["paired"]:
            return unit
        codes, names = table["condition"].factorize()
        return unit + (np.array([crc32(name.encode()) for name in names], np.int64) << 20)[codes]

    def in_parts(self, condition: str, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        chunks, held = self._chunks_of(condition), []
        wanted = ["p_correct", *(name for name in columns if name not in ("score", "unit"))]
        # The files of one trained model, which is one unit, go together.
        for _, together in groupby(chunks, lambda chunk: chunk.model if self.pretrained else chunk):
            for chunk in together:
                held.append(self._read(self.trial_file(chunk), wanted, True))
            if sum(map(len, held)) >= _ROWS_AT_ONCE or chunk is chunks[-1]:
                whole, held = pa.concat_tables(held, promote_options="permissive"), []
                yield self._with_scores(whole.to_pandas(use_threads=False))

    def represented(
        self, condition: str, name: str, reduce: Callable[[Array], Array]
    ) -> tuple[Array, Array] | None:
        import pandas as pd

        chunks, parts = self._chunks_of(condition), []
        for chunk in chunks:
            if name not in (stored := self._stored_representations(chunk)):
                return None
            parts.append({name: reduce(stored[name])})
        if not parts:
            return None
        who = pd.DataFrame(
            {"condition": condition, "participant": range(self.record["participants"])}
        )
        return in_order(chunks, parts)[name], self.units(who)

    def representations(self, condition: str, names: Sequence[str] | None = None) -> Tensors:
        """Return the agent's stored representations in one condition, one row per participant.

        `names` selects some of them. Those recorded after probe i are named `probe<i>/<name>`.
        """
        chunks = self._chunks_of(condition)
        stored = map(self._stored_representations, chunks)
        parts = [{k: v for k, v in part.items() if names is None or k in names} for part in stored]
        return in_order(chunks, parts) if chunks else {}

    def chunks(self) -> list[Chunk]:
        if self.people:
            return []
        models = self.training["models"] if self.pretrained else 1
        return divide(self.conditions, self.record["participants"], models, self.record["chunk"])

    def is_done(self, chunk: Chunk) -> bool:
        try:
            return not self._represented(chunk) or is_whole(self.representation_file(chunk))
        except (OSError, pa.ArrowInvalid, KeyError):
            return False

    def trial_files(self, condition: str | None = None) -> list[Path]:
        """Return the Parquet files, refusing a run that is unfinished."""
        if self.people:
            files = [
                file
                for file in self._people_files()
                if condition is None or file.name.startswith(f"{condition}.")
            ]
        else:
            if self._undone:
                cause = self.error() or "Repeat its command to finish it."
                if self.pretrained and (saved := self.checkpoints(0)):
                    cause += (
                        f" To play a checkpoint now, evaluate it with `checkpoint=` {saved[-1]} "
                        "and `out=`."
                    )
                raise UsageError(
                    f"{self.folder} is unfinished: {len(self._undone)} of {len(self.chunks())} "
                    f"chunks are missing or damaged, such as {self._undone[0].name}. A file that "
                    f"another program has saved counts as damaged. {cause}"
                )
            files = [self.trial_file(c) for c in self.chunks() if condition in (None, c.condition)]
        if not files:
            raise UsageError(f"{self.folder} has no trials of {condition or 'any condition'}.")
        return files

    @property
    def error_file(self) -> Path:
        return self._root / "error.txt"

    def error(self) -> str:
        """Return how the agent failed in the last attempt, if it did."""
        return self.error_file.read_text("utf-8").strip() if self.error_file.exists() else ""

    def trial_file(self, chunk: Chunk) -> Path:
        return self._root / "trials" / f"{chunk.name}.parquet"

    def representation_file(self, chunk: Chunk) -> Path:
        return self._root / "representations" / f"{chunk.name}.safetensors"

    def checkpoint_file(self, chunk: Chunk) -> Path:
        return self._root / "checkpoints" / f"{chunk.name}.safetensors"

    def curve_folder(self, name: str) -> Path:
        return self._root / "tensorboard" / name

    def first_participant(self, chunk: Chunk) -> Tensors:
        """Return the stored columns of a chunk's first participant."""
        table = self._read(self.trial_file(chunk), None, False)
        who = table["participant"].to_numpy()
        table = table.slice(0, np.count_nonzero(who == who[0]))
        return {name: table[name].to_numpy() for name in table.column_names}

    def first_representations(self, chunk: Chunk) -> Tensors:
        return {name: values[0] for name, values in self._stored_representations(chunk).items()}

    def weight_file(self, model: int, step: int | None = None) -> Path:
        """Return the place of a checkpoint, or of the trained model."""
        name = "final" if step is None else f"step-{step}"
        return self._root / "weights" / f"model-{model}" / f"{name}.safetensors"

    def checkpoints(self, model: int) -> list[int]:
        files = self.weight_file(model).parent.glob("step-*.safetensors")
        return sorted(int(file.stem.removeprefix("step-")) for file in files if is_whole(file))

    @cached_property
    def _undone(self) -> list[Chunk]:
        return [chunk for chunk in self.chunks() if not self.is_done(chunk)]

    def _chunks_of(self, condition: str) -> list[Chunk]:
        self.trial_files(condition)  # refuses an unfinished run
        return [chunk for chunk in self.chunks() if chunk.condition == condition]

    def _stored_representations(self, chunk: Chunk) -> Tensors:
        return load_tensors(self.representation_file(chunk)) if self._represented(chunk) else {}

    def _represented(self, chunk: Chunk) -> bool:
        marks = pq.read_schema(self.trial_file(chunk)).metadata or {}
        if b"pandas" in marks:  # it was read and saved again, and may have been changed between
            raise KeyError(chunk.name)
        return json.loads(marks[b"representations"])

    def _people_files(self) -> list[Path]:
        """Return the files of a people's run, refusing one that has lost or gained any."""
        files = sorted((self._root / "trials").glob("*.parquet"))
        if self.record["growing"]:
            if not (listed := self.record["files"]):
                notes = " ".join(self.notes) or "Try again when somebody has."
                raise UsageError(f"Nobody has finished in {self.folder} yet. {notes}")
            files = [file for file in files if file.name in listed]
        stamp = [(file.name, file.stat().st_mtime_ns) for file in files]
        if stamp != self._checked:
            if fault := self._fault(files):
                raise UsageError(
                    f"{self.folder} is not as it was stored: {fault}. Restore it, or import again."
                )
            self._checked = stamp
        return files

    def _fault(self, files: Sequence[Path]) -> str:
        listed = self.record["files"]
        holder: dict[tuple[str, str], Path] = {}
        for file in files:
            who = self._read(file, ["condition", "participant"], False)
            if listed is not None and listed.get(file.name) != len(who):
                return f"trials/{file.name} {'has changed' if file.name in listed else 'was added'}"
            for row in who.group_by(who.column_names, use_threads=False).aggregate([]).to_pylist():
                if (
                    first := holder.setdefault((row["condition"], row["participant"]), file)
                ) != file:
                    return f"{row['participant']!r} is in both {first.name} and {file.name}"
        for name in listed or ():
            if self._root / "trials" / name not in files:
                return f"trials/{name} is missing"
        lacking = [name for name in self.conditions if name not in {key[0] for key in holder}]
        return f"the trials of {lacking[0]} are missing" if lacking else ""

    def _read(self, path: Path, columns: Sequence[str] | None, asked: bool) -> pa.Table:
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                asked = asked and "asked" in file.schema_arrow.names
                wanted = list(dict.fromkeys([*columns, "asked"])) if columns and asked else columns
                table = file.read(wanted, use_threads=False)
        except (OSError, pa.ArrowInvalid) as error:
            raise UsageError(
                f"{path} is damaged ({error}). Delete it and repeat the run's command."
            ) from error
        return table.filter(table["asked"]) if asked else table
