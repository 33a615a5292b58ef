"""A run's TensorBoard curves: live from the first chunk, and finally from all participants."""

import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import metadata, plugin_data_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from mnemogym.core.play import MOST_PLAYING
from mnemogym.files import atomic
from mnemogym.interface import Array, Tensors
from mnemogym.records import lock
from mnemogym.runs.run import Run

_CURVES = {"accuracy": "p_correct", "reward": "reward", "loss": "loss"}  # tag: column


class Events:
    """A TensorBoard event file that replaces the earlier one of its `kind`, to avoid duplicates.

    It gets a new name, because a running TensorBoard never rereads a file from the start. `keep` is
    the number of bytes to carry over: the earlier file's size at the checkpoint.
    """

    def __init__(self, folder: Path, kind: str, keep: int = 0):
        folder.mkdir(parents=True, exist_ok=True)
        earlier = event_files(folder, kind)
        kept = next((data for file in earlier if len(data := file.read_bytes()) >= keep), b"")
        path = folder / f"events.out.tfevents.{time.time_ns()}.{kind}"
        self._file = path.open("wb", buffering=0)
        self._file.write(kept[:keep])
        self._writer = RecordWriter(self._file)
        for file in earlier:
            if file.stat().st_size:
                file.write_bytes(b"")  # TensorBoard's Python reader stalls if its file is gone
            else:
                file.unlink()
        if not self.size():
            self._write(Event(file_version="brain.Event:2"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def size(self) -> int:
        return self._file.seek(0, 2)

    def scalar(self, tag: str, value: float, step: int) -> None:
        point = Summary.Value(tag=tag, simple_value=float(value))
        self._write(Event(step=int(step), summary=Summary(value=[point])))

    def hparams(self, values: Mapping[str, Any]) -> None:
        data = plugin_data_pb2.HParamsPluginData()
        for name, value in values.items():
            entry = data.session_start_info.hparams[name]
            if is_number(value):
                entry.number_value = value
            else:
                entry.string_value = str(value)
        point = Summary.Value(
            tag=metadata.SESSION_START_INFO_TAG, metadata=metadata.create_summary_metadata(data)
        )
        self._write(Event(summary=Summary(value=[point])))

    def _write(self, event: Event) -> None:
        event.wall_time = time.time()
        self._writer.write(event.SerializeToString())


def event_files(folder: Path, kind: str) -> list[Path]:
    return sorted(folder.glob(f"events.out.tfevents.*[.-]{kind}"))


def retag(folder: Path, old: bytes, new: bytes) -> None:
    """Rename tags of the training curves. The length must stay: checkpoints hold file sizes."""
    assert len(old) == len(new)
    for path in event_files(folder, "training"):
        if old not in (data := path.read_bytes()):
            continue
        with atomic(path) as scratch, scratch.open("wb") as file:
            writer, at = RecordWriter(file), 0
            # A record is its length in 8 bytes, a checksum in 4, the event, and another checksum.
            while (end := at + 16 + int.from_bytes(data[at : at + 8], "little")) <= len(data):
                writer.write(data[at + 12 : end - 4].replace(old, new))
                at = end


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def hyperparameters(run: Run) -> dict[str, Any]:
    """Return a run's hyperparameters, without None values: TensorBoard cannot filter those."""
    values: dict[str, Any] = {"env": run.record["env"], "agent": run.agent, "condition": ""}
    values |= {"preset": run.record["preset"], "seed": run.record["seed"]}
    if run.pretrained:
        values["steps"] = run.training["checkpoint"] or run.training["steps"]
    for kind, own in (("option", run.options), ("setting", run.settings)):
        values |= {f"{kind}/{name}" if name in values else name: v for name, v in own.items()}
    return {name: value for name, value in values.items() if value is not None}


def describe_model(run: Run, model: int, as_text: Collection[str] = ()) -> None:
    """Give a model's training curves a row in the table of hyperparameters."""
    values = _shown(run, as_text) | {"condition": run.training["condition"], "model": model}
    with Events(run.curve_folder(f"model-{model}"), "hparams") as events:
        events.hparams(values)


def _shown(run: Run, as_text: Collection[str]) -> dict[str, Any]:
    return {k: str(v) if k in as_text else v for k, v in hyperparameters(run).items()}


def clear(folder: Path) -> None:
    """Empty a condition's curves."""
    for kind in ("live", "final"):
        with Events(folder, kind):
            pass


def is_summarised(run: Run) -> bool:
    mark = metadata.SESSION_START_INFO_TAG.encode()
    files = (event_files(run.curve_folder(name), "final") for name in run.conditions)
    return all(any(mark in file.read_bytes() for file in own) for own in files)


def summarise(run: Run, as_text: Collection[str] = ()) -> None:
    """Write each condition's curves by trial, its test accuracy and the hyperparameters.

    `as_text` names the hyperparameters that are no number in some other run of the same sweep.
    """
    values = _shown(run, as_text)
    for condition in run.conditions:
        sums, counts, tests = _by_step(run, condition)
        playing, width = counts.pop("playing"), run.paradigm(condition).curve_bin()
        # A mean is given while most sessions go on, and `playing` shows the rest.
        ends = dict.fromkeys(counts, int(np.sum(playing >= MOST_PLAYING * playing[0])))
        with lock(run.folder, "curves"), Events(run.curve_folder(condition), "final") as events:
            events.hparams(values | {"condition": condition})
            if run.paradigm(condition).responds or playing[-1] < playing[0]:
                events.scalar("session_length", playing.sum() / playing[0], len(playing))
                sums["playing"], counts["playing"] = playing, np.full_like(playing, playing[0])
            for tag in counts:
                for start in range(0, end := ends.get(tag, len(playing)), width):
                    stop = min(start + width, end)
                    if count := counts[tag][start:stop].sum():
                        events.scalar(tag, sums[tag][start:stop].sum() / count, stop)
            if tests:
                events.scalar("test_accuracy", float(np.mean(tests)), len(playing))


def _by_step(run: Run, condition: str) -> tuple[Tensors, Tensors, list[float]]:
    """Return each curve's sum and count on each step, and each participant's test accuracy."""
    sums: Tensors = {}
    counts: Tensors = {}
    tests: list[float] = []
    for path in run.trial_files(condition):
        with pq.ParquetFile(path) as file:
            wanted = ["participant", "trial", "phase", "probe", *_CURVES.values()]
            table = file.read(wanted, use_threads=False)
        columns = {name: table[name].to_numpy() for name in table.column_names if name != "phase"}
        in_session = columns["probe"] < 0 if "probe" in columns else np.ones(len(table), bool)
        for tag, name in (_CURVES | {"playing": "trial"}).items():
            if name in columns:
                known = in_session & np.isfinite(columns[name])
                trials, size = columns["trial"][known], columns["trial"][in_session].max() + 1
                sums[tag] = _added(sums.get(tag), np.bincount(trials, columns[name][known], size))
                counts[tag] = _added(counts.get(tag), np.bincount(trials, minlength=size))
        test = pc.equal(table["phase"], "test").to_numpy() & np.isfinite(columns["p_correct"])
        who = np.unique(columns["participant"][test], return_inverse=True)[1]
        tests += (np.bincount(who, columns["p_correct"][test]) / np.bincount(who)).tolist()
    return sums, counts, tests


def _added(first: Array | None, second: Array) -> Array:
    if first is None:
        return second
    size = max(len(first), len(second))
    return np.pad(first, (0, size - len(first))) + np.pad(second, (0, size - len(second)))
