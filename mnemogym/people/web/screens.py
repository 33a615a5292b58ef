"""A session's screens as the page receives them, and the fingerprint of what people meet."""

import base64
import hashlib
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mnemogym.envs.paradigm import Paradigm, Schedule, Tile
from mnemogym.envs.sessions import lay_out, paths
from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.people.recording import Recording, Response

_SIDES = Tile("Left"), Tile("Right")  # for a question whose view names no options
_STEPS, _PICTURES = 5_000, 20  # the steps that enter a fingerprint, and those whose pictures do


def screen(recording: Recording) -> dict[str, Any]:
    """Return what the page is to show of the step that is due."""
    step, view, asked = recording.step, recording.view(recording.step), recording.asked
    before = recording.view(step - 1).notice if view.notice and step > recording.first else ""
    count = recording.n_options
    unnamed = _SIDES if count == 2 else [Tile(f"Option {n + 1}") for n in range(count)]
    return {
        "prompt": view.prompt,
        "stimulus": tile(view.stimulus),
        "options": [tile(option) for option in view.options or unnamed] if asked else None,
        "feedback": None if asked else tile(view.feedback),
        "symbol": view.symbol,
        "notice": view.notice,
        "announce": view.notice != before,
        "pausable": recording.pausable,
    }


def tile(content: Tile | None) -> dict[str, str] | None:
    """Serialise a tile. An image is sent without its text, which may give away its features."""
    if content is None:
        return None
    if (image := content.image) is None:
        return {"text": content.text}
    return {"image": f"data:image/png;base64,{base64.b64encode(_png(image)).decode()}"}


def fingerprint(paradigm: Paradigm, schedules: Sequence[Schedule]) -> str:
    """Hash some schedules, and the screens of the first when the options are chosen in rotation.

    For an adaptive paradigm, it also covers players that range from always wrong to always right.
    """
    digest = hashlib.sha256(repr([plain(schedule) for schedule in schedules]).encode())
    cycle = np.arange(_STEPS) % paradigm.task().n_options
    for met in _met(paradigm, schedules[0], cycle):
        digest.update(repr(met).encode())
    for schedule, actions in paths(paradigm, schedules[:1], _STEPS) if paradigm.responds else ():
        states = plain(dict(lay_out(paradigm, schedule, actions).info))
        digest.update(repr([states, *_met(paradigm, schedule, actions)]).encode())
    return digest.hexdigest()[:16]


def _met(paradigm: Paradigm, schedule: Schedule, actions: Array) -> Iterator[Any]:
    """Yield the words, the points and some of the pictures that follow from these actions."""
    recording = Recording(paradigm, schedule, ratings=False, practice=False)
    # Our own pictures change only with a release, or by rounding with the libraries that draw them.
    ours = type(paradigm).__module__.startswith("mnemogym.")
    while not recording.finished and recording.step < len(actions):
        step, asked = recording.step, recording.asked
        recording.take(Response(actions[step] if asked else None))
        view = recording.view(step)
        tiles = [part for part in (view.stimulus, *(view.options or ()), view.feedback) if part]
        words = [view.prompt, view.notice, view.symbol, *(part.text for part in tiles)]
        yield asked, words, round(recording.earned, 4)
        if not ours and step % (min(recording.steps, _STEPS) // _PICTURES + 1) == 0:
            yield list(map(tile, tiles))


def plain(schedule: Schedule) -> dict[str, list[Any]]:
    """Return a schedule in a form that can be compared, whatever the processor's rounding."""
    return {
        name: (
            values.astype(float).round(5) + 0 if values.dtype.kind in "biuf" else values
        ).tolist()
        for name, values in sorted((name, np.asarray(each)) for name, each in schedule.items())
    }


def _png(image: Array) -> bytes:
    """Pillow tries every filter on each row, which takes four times as long and saves nothing."""
    if image.dtype != np.uint8 or image.shape[2:] != (3,):
        raise UsageError(
            f"A tile's image is {image.dtype}, of shape {image.shape}. The paradigm's `view` must "
            "give uint8, of shape (height, width, 3)."
        )
    height, width, _ = image.shape
    rows = np.zeros((height, 1 + 3 * width), np.uint8)  # each begins with its filter: none
    rows[:, 1:] = image.reshape(height, -1)
    header = struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)  # 8-bit RGB
    packer = zlib.compressobj(1, memLevel=4)  # flat colours need only a small table
    chunks = b"IHDR" + header, b"IDAT" + packer.compress(rows.data) + packer.flush(), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )
