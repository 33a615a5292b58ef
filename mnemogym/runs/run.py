"""A run folder, for reading: its configuration, trials, representations and weights."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mnemogym.envs import make_paradigm, plain_id
from mnemogym.envs.paradigm import Paradigm
from mnemogym.errors import UsageError
from mnemogym.interface import Tensors
from mnemogym.records import read_record
from mnemogym.runs.tensors import is_whole, load_tensors

if TYPE_CHECKING:
    import pandas as pd

PEOPLE = "people"  # the agent of a run that was recorded, not simulated


@dataclass(frozen=True)
class Chunk:
    """The participants who are played and stored together."""

    condition: str
    model: int
    participants: range

    @property
    def name(self) -> str:
        return f"{self.condition}.{self.participants[0]:06}-{self.participants[-1]:06}"


class Run:
    """A folder that `train` or `import` wrote.

    Attributes:
        folder: Where it lies.
        record: The content of `run.json`.
        env: The environment's id.
        agent: The agent's name, or `people`.
        conditions: Those that were played.
        settings: All of the agent's settings.
        options: All of the environment's options but the condition.
    """

    def __init__(self, folder: str | PathLike[str], record: dict[str, Any] | None = None):
        self.folder = Path(folder)
        self.record = record or read_record(self.folder, "run")
        self.env: str = plain_id(self.record["env"])
        self.agent: str = self.record["agent"]
        self.conditions: list[str] = self.record["conditions"]
        self.settings: dict[str, Any] = self.record.get("settings", {})
        self.options: dict[str, Any] = self.record["options"]

    @property
    def people(self) -> bool:
        return self.agent == PEOPLE

    @property
    def pretrained(self) -> bool:
        return bool(self.record.get("pretraining"))

    @property
    def graded(self) -> dict[str, str]:
        """The columns that the agent declares as graded values, by role."""
        # Release 0.1.0 stored no declaration. Only the built-in agents, whose names have no
        # module, are known to have meant the column in that way.
        undeclared = {} if self.people or ":" in self.agent else {"preference": "preference"}
        return self.record.get("graded", undeclared)

    @property
    def label(self) -> str:
        """The agent, with its preset and whatever else sets it apart."""
        job = self.record.get("job", {})
        notes = [self.record.get("preset", "default")]
        notes += [
            f"{k}={v}" for key in ("settings", "options") for k, v in job.get(key, {}).items()
        ]
        if self.pretrained:
            condition = job["train_condition"]
            notes.append(f"pretrained on {condition}" if condition else "pretrained")
        notes += ["fitted"] * bool(job.get("individuals"))
        text = ", ".join(note for note in notes if note != "default")
        return f"{self.agent} ({text})" if text else self.agent

    def paradigm(self, condition: str | None = None) -> Paradigm:
        options = self.options | {"condition": condition or self.conditions[0]}
        return make_paradigm(self.record["env"], options)

    def table(
        self,
        columns: Sequence[str] | None = None,
        condition: str | None = None,
        asked: bool = False,
    ) -> pd.DataFrame:
        """Return the trials, one row a step; or only some columns, a condition, the questions."""
        parts = [self._read(path, columns, asked) for path in self.trial_files(condition)]
        joined = pa.concat_tables(parts, promote_options="permissive")
        del parts  # lets the conversion free each column as it goes
        table = joined.to_pandas(self_destruct=True, split_blocks=True)
        if self.pretrained and {"condition", "participant"} <= set(table):
            order = table["condition"].map(self.conditions.index)
            table = table.iloc[np.lexsort((table["participant"], order))].reset_index(drop=True)
        return table

    @cached_property
    def answers(self) -> pd.DataFrame:
        """The rows of questions, with two more columns. Do not change it in place.

        `score` is `p_correct` for a model and `correct` for people. `unit` numbers what intervals
        resample: the participant, or the trained model of a pretrained agent.
        """
        table = self.table(asked=True)
        table["score"] = table["correct" if self.people else "p_correct"].astype(float)
        table["unit"] = self.units(table)
        return table

    def units(self, table: pd.DataFrame) -> np.ndarray:
        """Return the independent unit of each row. One that spans conditions has one number."""
        if self.people:
            return table["participant"].factorize(sort=True)[0]
        if self.pretrained:
            return table["participant"].to_numpy(np.int64) % self.record["pretraining"]["models"]
        unit = table["participant"].to_numpy(np.int64)
        if self.record["paired"]:
            return unit
        codes, names = table["condition"].factorize()
        return unit + (np.array([crc32(name.encode()) for name in names], np.int64) << 20)[codes]

    def representations(self, condition: str, names: Sequence[str] | None = None) -> Tensors:
        """Return the agent's representations, with one row a participant, in order.

        Those taken after probe i are named `probe<i>/<name>`.
        """
        self.trial_files(condition)
        chunks = [c for c in self.chunks() if c.condition == condition and self._represented(c)]
        if not chunks:
            return {}
        parts = [load_tensors(self.representation_file(chunk)) for chunk in chunks]
        order = np.argsort(np.concatenate([chunk.participants for chunk in chunks]))
        return {
            name: np.concatenate([part[name] for part in parts])[order]
            for name in parts[0]
            if names is None or name in names
        }

    def chunks(self) -> list[Chunk]:
        if self.people:
            return []
        models = self.record["pretraining"]["models"] if self.pretrained else 1
        size = self.record["chunk"]
        return [
            Chunk(condition, model, members[start : start + size])
            for condition in self.conditions
            for model in range(models)
            for members in [range(model, self.record["participants"], models)]
            for start in range(0, len(members), size)
        ]

    def is_done(self, chunk: Chunk) -> bool:
        try:
            return not self._represented(chunk) or is_whole(self.representation_file(chunk))
        except (OSError, pa.ArrowInvalid):
            return False

    def trial_files(self, condition: str | None = None) -> list[Path]:
        """Return the Parquet files, refusing a run that is unfinished."""
        if self.people:
            files = sorted((self.folder / "trials").glob(f"{condition or '*'}.*.parquet"))
        else:
            if self._undone:
                cause = self.error() or "Repeat its command to finish it."
                raise UsageError(
                    f"{self.folder} is unfinished: {len(self._undone)} of {len(self.chunks())} "
                    f"chunks are missing or damaged. {cause}"
                )
            files = [self.trial_file(c) for c in self.chunks() if condition in (None, c.condition)]
        if not files:
            raise UsageError(f"{self.folder} has no trials of {condition or 'any condition'}.")
        return files

    @property
    def error_file(self) -> Path:
        return self.folder / "error.txt"

    def error(self) -> str:
        """Return how the agent failed in the last attempt, if it did."""
        return self.error_file.read_text("utf-8").strip() if self.error_file.exists() else ""

    def trial_file(self, chunk: Chunk) -> Path:
        return self.folder / "trials" / f"{chunk.name}.parquet"

    def representation_file(self, chunk: Chunk) -> Path:
        return self.folder / "representations" / f"{chunk.name}.safetensors"

    def weight_file(self, model: int, step: int | None = None) -> Path:
        """Return the place of a checkpoint, or of the trained model."""
        name = "final" if step is None else f"step-{step}"
        return self.folder / "weights" / f"model-{model}" / f"{name}.safetensors"

    def checkpoints(self, model: int) -> list[int]:
        files = self.weight_file(model).parent.glob("step-*.safetensors")
        return sorted(int(file.stem.removeprefix("step-")) for file in files if is_whole(file))

    @cached_property
    def _undone(self) -> list[Chunk]:
        return [chunk for chunk in self.chunks() if not self.is_done(chunk)]

    def _represented(self, chunk: Chunk) -> bool:
        return json.loads(pq.read_schema(self.trial_file(chunk)).metadata[b"representations"])

    def _read(self, path: Path, columns: Sequence[str] | None, asked: bool) -> pa.Table:
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                asked = asked and "asked" in file.schema_arrow.names
                wanted = columns and list(dict.fromkeys([*columns, *["asked"] * asked]))
                table = file.read(wanted, use_threads=False)
        except (OSError, pa.ArrowInvalid) as error:
            raise UsageError(
                f"{path} is damaged ({error}). Delete it and repeat the run's command."
            ) from error
        return table.filter(table["asked"]) if asked else table
