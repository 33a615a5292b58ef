"""The ships, planets and aliens of the two-step task. Each differs from its rival in shape too."""

import numpy as np

from mnemogym.interface import Array

_SIDE, _SMOOTHING = 280, 2


def _eye(x: int, y: int, radius: int) -> str:
    pupil = radius / 2
    return (
        f"oval white {x - radius} {y - radius} {x + radius} {y + radius};"
        f"oval black {x - pupil} {y - pupil} {x + pupil} {y + pupil}"
    )


# By entry of the observation: the name, the background, and a drawing as in `places.toml`.
_THINGS = (
    (
        "the rocket",
        "white",
        "poly gold 42 78 58 78 50 96; poly seagreen 38 52 20 86 40 76;"
        "poly seagreen 62 52 80 86 60 76; box gainsboro 37 30 63 78;"
        "poly seagreen 37 30 50 5 63 30; oval skyblue 43 38 57 52",
    ),
    (
        "the saucer",
        "white",
        "dome skyblue 30 24 70 76; oval mediumorchid 5 44 95 74; oval gold 20 54 28 62;"
        "oval gold 46 58 54 66; oval gold 72 54 80 62",
    ),
    (
        "the orange planet",
        "midnightblue",
        "oval darkorange 14 14 86 86; oval chocolate 30 28 46 44; oval chocolate 54 48 76 70;"
        "oval chocolate 32 60 42 70",
    ),
    (
        "the blue planet",
        "midnightblue",
        "oval deepskyblue 22 22 78 78; poly white 3 66 94 28 97 34 6 72",
    ),
    (
        "the round alien",
        "moccasin",
        "box darkorange 34 70 42 92; box darkorange 58 70 66 92; oval darkorange 18 16 82 80;"
        f"{_eye(50, 42, 14)}; line black 38 66 50 70 62 66",
    ),
    (
        "the pointed alien",
        "moccasin",
        f"poly crimson 50 6 90 88 10 88; {_eye(41, 54, 7)}; {_eye(59, 54, 7)};"
        "box white 36 72 64 78",
    ),
    (
        "the square alien",
        "lightcyan",
        "line black 36 30 26 8; line black 64 30 74 8; box deepskyblue 18 28 82 88;"
        f"{_eye(32, 48, 7)}; {_eye(50, 48, 7)}; {_eye(68, 48, 7)}; box white 32 68 68 76",
    ),
    (
        "the many-legged alien",
        "lightcyan",
        "line navy 24 52 10 74 16 90; line navy 40 52 34 74 38 92; line navy 60 52 66 74 62 92;"
        f"line navy 76 52 90 74 84 90; dome navy 14 10 86 102;"
        f"{_eye(38, 38, 8)}; {_eye(62, 38, 8)}",
    ),
)
NAMES = [name for name, _, _ in _THINGS]


def draw(thing: int) -> Array:
    from PIL import Image

    from mnemogym.envs.stimuli.places import paint

    _, background, drawing = _THINGS[thing]
    image = Image.new("RGB", (_SIDE * _SMOOTHING,) * 2, background)
    paint(image, drawing, (0, 0), image.size, outline="#202020")
    return np.array(image.reduce(_SMOOTHING))
