"""Turns a step's `View` into a frame."""

import textwrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mnemogym.envs.paradigm import Tile, View
from mnemogym.interface import Array

WIDTH, HEIGHT = 640, 480
_PAPER, _INK, _EDGE = (250, 249, 246), (30, 34, 40), (190, 192, 196)


def as_image(view: View, feedback: Tile | None) -> Array:
    """Draw a step, with the feedback on the step before it in the corner."""
    frame = Image.new("RGB", (WIDTH, HEIGHT), _PAPER)
    _write(frame, view.prompt, (WIDTH // 2, 28), 20, 58)
    if view.stimulus:
        _place(frame, view.stimulus, (WIDTH // 2, 165), 208)
    options = view.options or ()
    for tile, (centre, side) in zip(options, _option_places(len(options)), strict=True):
        _place(frame, tile, centre, side)
    if feedback:
        _write(frame, "Last feedback", (90, 88), 14, 20)
        _place(frame, feedback, (90, 165), 128)
    return np.array(frame)


def _option_places(count: int) -> list[tuple[tuple[int, int], int]]:
    """Return each option's centre and side. They stand in one row, or from seven on in two."""
    rows = 1 if count < 7 else 2
    across = max(-(-count // rows), 1)
    pitch = min(240, (WIDTH - 16) // across)
    side = min(168 if rows == 1 else 88, pitch - 8)
    first_x, first_y = (WIDTH - pitch * (across - 1)) // 2, 375 - 48 * (rows - 1)
    places = (divmod(i, across) for i in range(count))
    return [((first_x + pitch * column, first_y + 96 * row), side) for row, column in places]


def _place(frame: Image.Image, tile: Tile, centre: tuple[int, int], side: int) -> None:
    x, y = centre
    left, top = x - side // 2, y - side // 2
    ImageDraw.Draw(frame).rounded_rectangle((left, top, left + side, top + side), 8, "white", _EDGE)
    if tile.image is None:
        _write(frame, tile.text, centre, side // 8, 13)
        return
    picture = Image.fromarray(tile.image)
    scale = (side - 12) / max(picture.size)
    width, height = round(picture.width * scale), round(picture.height * scale)
    picture = picture.resize((width, height), Image.Resampling.LANCZOS)
    frame.paste(picture, (x - width // 2, y - height // 2))


def _write(frame: Image.Image, text: str, centre: tuple[int, int], size: int, wrap: int) -> None:
    font = ImageFont.load_default(size)
    lines = textwrap.fill(text, wrap)
    ImageDraw.Draw(frame).multiline_text(centre, lines, _INK, font, anchor="mm", align="center")
