"""Turns a step's `View` into a frame."""

import textwrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mnemogym.envs.paradigm import Tile, View
from mnemogym.interface import Array

WIDTH, HEIGHT = 640, 480  # of one step's screen
_PANEL = 320  # the width of the previous step, which stands to its left
_PAPER, _INK, _EDGE = (250, 249, 246), (30, 34, 40), (190, 192, 196)
_SHADE = (232, 233, 236)
_CHOSEN = (130, 60, 200)  # no card is framed in purple


def as_image(view: View, before: View | None, action: int) -> Array:
    """Draw a step, and beside it the step before, with the option that `action` chose.

    A video gets one frame a step, so the choice and its feedback cannot have their own.
    """
    frame = Image.new("RGB", (_PANEL + WIDTH, HEIGHT), _SHADE)
    frame.paste(_screen(view), (_PANEL, 0))
    if before:
        middle = _PANEL // 2
        _write(frame, "Previous step", (middle, 20), 16, 30)
        small = _screen(before, action).resize((304, 228), Image.Resampling.LANCZOS)
        frame.paste(small, (8, 38))
        if before.feedback:
            _write(frame, "Feedback", (middle, 290), 16, 30)
            _place(frame, before.feedback, (middle, 390), 160)
    return np.array(frame)


def _screen(view: View, action: int = -1) -> Image.Image:
    screen = Image.new("RGB", (WIDTH, HEIGHT), _PAPER)
    _write(screen, view.prompt, (WIDTH // 2, 28), 20, 58)
    if view.stimulus:
        _place(screen, view.stimulus, (WIDTH // 2, 165), 208)
    options = view.options or ()
    for index, ((x, y), side) in enumerate(_option_places(len(options))):
        if index == action:
            reach = side // 2 + 8
            box = (x - reach, y - reach, x + reach, y + reach)
            ImageDraw.Draw(screen).rounded_rectangle(box, 14, _CHOSEN)
        _place(screen, options[index], (x, y), side)
    return screen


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
