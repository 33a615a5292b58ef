"""Scenes and objects as vectors, pictures and names. Each follows from an integer id alone."""

from __future__ import annotations

from colorsys import hsv_to_rgb
from functools import lru_cache
from hashlib import blake2s
from typing import TYPE_CHECKING

import numpy as np

from mnemogym.interface import Array

if TYPE_CHECKING:
    from PIL.Image import Image

FEATURES = 64
_SIDE = 320  # pixels
BYTES = FEATURES // 8
BLANK = 256  # in place of a byte, it gives zeros
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
_SIGNS = np.vstack([2.0 * _BITS - 1, np.zeros(8)]).astype(np.float32)
_ROUNDS = [  # as arrays, which NumPy need not convert on each use
    (np.array(factor, np.uint64), np.array(shift, np.uint64))
    for factor, shift in (
        (0x9E3779B97F4A7C15, 30),
        (0xBF58476D1CE4E5B9, 27),
        (0x94D049BB133111EB, 31),
    )
]
# Blue and orange stay apart for people with a colour deficiency.
_COLOURS = {None: ("", (205, 207, 212)), 0: ("blue ", (0, 114, 178)), 1: ("orange ", (230, 159, 0))}
_SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]


def _scramble(ids: Array) -> Array:
    """SplitMix64's mixing function: 64 bits an id, and no two ids alike."""
    bits = (ids + 1).astype(np.uint64, order="C")
    for factor, shift in _ROUNDS:
        bits *= factor
        bits ^= bits >> shift
    return bits.astype("<u8", copy=False)


def feature_bytes(ids: Array, noise: float = 0.0, step: Array | int = 0) -> Array:
    """Return 64 bits for each id, as if drawn by coin flips, in 8 bytes on a new last axis.

    Each is flipped with the chance `noise`. The flips follow from the id and its `step`, so they
    differ between showings and a recorded session replays with the same.
    """
    bits = _scramble(ids)[..., None]
    if not noise:
        return bits.view(np.uint8)
    showing = np.asarray(step)[..., None] * FEATURES + np.arange(FEATURES // 4)
    chances = _scramble(bits + showing.astype(np.uint64)).view("<u2")
    return bits.view(np.uint8) ^ np.packbits(chances < round(noise * 2**16), axis=-1)


def unpacked(codes: Array) -> Array:
    """Return those bytes as 64 entries of -1 or 1."""
    return _SIGNS.take(codes, axis=0).reshape(*codes.shape[:-1], FEATURES)


def scene_name(scene: int, names: int) -> str:
    return f"{word(scene, ~names).title()} Valley"


def card_name(item: int, colour: int | None, names: int) -> str:
    return _COLOURS[colour][0] + word(item, names)


def word(item: int, names: int) -> str:
    """Return a made-up word of four syllables, which tells nothing of the order of ids."""
    digest = blake2s(f"{item} {names}".encode(), digest_size=4).digest()
    return "".join(_SYLLABLES[byte % len(_SYLLABLES)] for byte in digest)


def draw_scene(scene: int) -> Array:
    from mnemogym.envs.stimuli import places  # Pillow is slow to import

    return places.draw(scene)


def draw_card(item: int, colour: int | None, value: float | None = None) -> Array:
    """Draw a card with its object, and with its value once it is turned over."""
    from PIL import ImageDraw

    image = _blank_card(colour, value).copy()
    centre = image.width / 2, image.height * (0.5 if value is None else 0.38)
    pen = ImageDraw.Draw(image)
    for corners, fill in _figures(item):
        pen.polygon((corners + centre).ravel().tolist(), fill, (40, 40, 40), 2)
    return np.array(image)


@lru_cache(32)
def _blank_card(colour: int | None, value: float | None) -> Image:
    from PIL import Image, ImageDraw, ImageFont

    width, height = _SIDE * 3 // 4, _SIDE
    image = Image.new("RGB", (width, height), "white")
    pen = ImageDraw.Draw(image)
    pen.rounded_rectangle((0, 0, width - 1, height - 1), 20, "white", _COLOURS[colour][1], 18)
    if value is not None:
        font = ImageFont.load_default(64)
        pen.text((width / 2, height * 0.8), f"${value:.2f}", "black", font, "mm")
    return image


@lru_cache(1024)  # a card is drawn again when it is turned over
def _figures(item: int) -> list[tuple[Array, tuple[int, ...]]]:
    """Return an object's three nested figures: the corners of each, from its centre, and its fill.

    Each has its own number of lobes, depth of lobes and hue.
    """
    rng, figures = np.random.default_rng([3, item]), []
    for radius in (92, 54, 24):
        lobes = rng.integers(2, 9)
        corners = lobes * (2, 24)[rng.integers(2)]  # spiky or round
        angle = np.arange(corners) * 2 * np.pi / corners
        reach = radius * (1 - rng.uniform(0.05, 0.3) * (1 - np.cos(lobes * angle)))
        angle += rng.uniform(0, 2 * np.pi)
        fill = _tint(rng.random(), rng.uniform(0.3, 0.9), rng.uniform(0.5, 1))
        figures.append(((reach * [np.sin(angle), -np.cos(angle)]).T, fill))
    return figures


def _tint(hue: float, saturation: float, brightness: float) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in hsv_to_rgb(hue % 1, saturation, brightness))
