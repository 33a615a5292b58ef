"""Every random stream of a run, spawned from its one seed."""

from typing import Literal, get_args
from zlib import crc32

import numpy as np

from mnemogym.envs.paradigm import Paradigm

Stream = Literal["schedule", "agent", "choice", "probes", "names"]  # only ever added to


def stream(seed: int, condition: str | None, participant: int, name: Stream) -> np.random.Generator:
    """Return a participant's named random stream. Paired conditions pass None to share it."""
    key = (crc32((condition or "").encode()), participant, get_args(Stream).index(name))
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def participant_stream(
    seed: int, paradigm: Paradigm, participant: int, name: Stream, condition: str = ""
) -> np.random.Generator:
    """Return `stream` for a paradigm. Pass `condition` if a custom schedule names it."""
    own = None if paradigm.PAIRED else condition or paradigm.condition
    return stream(seed, own, participant, name)


def derived_seed(seed: int, name: str) -> int:
    """Return a seed for one named part of a run, such as a pretrained model."""
    sequence = np.random.SeedSequence(seed, spawn_key=(crc32(name.encode()),))
    return int(sequence.generate_state(1)[0] >> 1)  # 31 bits suit every library
