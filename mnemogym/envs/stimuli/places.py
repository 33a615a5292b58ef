"""The scenes that people see beside the cards: one large landmark in a setting.

A session's scenes have consecutive ids. The numbers of landmarks, settings, colours and layouts
share no factor, so any 53 scenes in a row have different landmarks, and any 689 differ in landmark
or setting. Both differences are in shape, and need no colour vision.
"""

import re
import tomllib
from functools import cache
from importlib.resources import files

import numpy as np
from PIL import Image, ImageDraw

from mnemogym.interface import Array

_WIDTH, _HEIGHT = 480, 360  # pixels
_SMOOTHING = 2  # a picture is drawn this many times too large
_COLOURS = ("#e53935", "#1e6fe0", "#fdd835", "#9c4dcc", "#2eaa4a", "#ff8fc0", "#fb8c00")
_LAYOUTS = (  # the landmark's centre as a fraction of the width, and whether it is mirrored
    (0.5, False),
    (0.4, True),
    (0.6, False),
    (0.4, False),
    (0.6, True),
)
_LANDMARK = 0.74  # its side, as a fraction of the height
_DRAWINGS = tomllib.loads(files(__package__).joinpath("places.toml").read_text("utf-8"))
SETTINGS, LANDMARKS = (list(_DRAWINGS[kind].values()) for kind in ("settings", "landmarks"))

Point = tuple[float, float]


def draw(scene: int) -> Array:
    """Return a new RGB image."""
    image = _setting(scene % len(SETTINGS)).copy()
    centre, mirrored = _LAYOUTS[scene % len(_LAYOUTS)]
    side = _LANDMARK * image.height
    width = -side if mirrored else side
    corner = centre * image.width - width / 2, 0.93 * image.height - side
    colour = _COLOURS[scene % len(_COLOURS)]
    paint(image, LANDMARKS[scene % len(LANDMARKS)], corner, (width, side), colour, "#202020")
    return np.array(image.reduce(_SMOOTHING))


@cache
def _setting(index: int) -> Image.Image:
    image = Image.new("RGB", (_WIDTH * _SMOOTHING, _HEIGHT * _SMOOTHING))
    paint(image, SETTINGS[index], (0, 0), image.size)
    return image


def paint(
    image: Image.Image, drawing: str, corner: Point, size: Point, main: str = "", outline: str = ""
) -> None:
    """Paint a drawing of `places.toml` into the box that has this corner and size."""
    pen, thin = ImageDraw.Draw(image), 2 * _SMOOTHING
    for shape in re.split(r"[;\n]", drawing):
        kind, colour, *numbers = shape.split()
        points = corner + np.array(numbers, float).reshape(-1, 2) * size / 100
        fill, path = main if colour == "main" else colour, points.ravel().tolist()
        box = [*points.min(axis=0), *points.max(axis=0)]
        if kind == "line":
            pen.line(path, fill, 4 * thin, "curve")
        elif kind == "poly":
            pen.polygon(path, fill)
            if outline:  # as a line, since a polygon's own wide outline is slow
                pen.line(path + path[:2], outline, thin)
        elif kind == "dome":
            pen.chord(box, 180, 360, fill, outline or None, thin)
        else:
            {"box": pen.rectangle, "oval": pen.ellipse}[kind](box, fill, outline or None, thin)
