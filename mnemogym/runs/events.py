"""TensorBoard files with fixed names, so that a rerun replaces points and never doubles them."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import metadata, plugin_data_pb2
from tensorboard.summary.writer.record_writer import RecordWriter


class Events:
    """One event file. `keep` is the size at a checkpoint: whatever came after it is dropped."""

    def __init__(self, folder: Path, name: str, keep: int = 0):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"events.out.tfevents.{name}"
        self._file = path.open("ab", buffering=0)
        self._file.truncate(keep if path.stat().st_size >= keep else 0)
        self._writer = RecordWriter(self._file)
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
            if isinstance(value, int | float) and not isinstance(value, bool):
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
