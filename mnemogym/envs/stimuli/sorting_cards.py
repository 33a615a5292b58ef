"""The cards of the card sort, in words and as pictures. Each feature runs from 0 to 3."""

from functools import cache

import numpy as np

from mnemogym.interface import Array

# These stay apart for people with a colour deficiency.
_COLOURS = {
    "orange": (230, 159, 0),
    "blue": (0, 114, 178),
    "pink": (240, 160, 200),
    "black": (30, 30, 30),
}
_SHAPES = {"triangle": "triangles", "star": "stars", "cross": "crosses", "circle": "circles"}
_NUMBERS = ("one", "two", "three", "four")
_PLACES = (  # of the figures' centres, as shares of the card's side
    ((0.5, 0.5),),
    ((0.29, 0.29), (0.71, 0.71)),
    ((0.5, 0.29), (0.28, 0.71), (0.72, 0.71)),
    ((0.28, 0.28), (0.72, 0.28), (0.28, 0.72), (0.72, 0.72)),
)
_SIDE, _RADIUS = 240, 0.18


def name_card(colour: int, shape: int, number: int) -> str:
    shapes = list(_SHAPES.values() if number else _SHAPES)
    return f"{_NUMBERS[number]} {list(_COLOURS)[colour]} {shapes[shape]}"


@cache  # there are few cards, and a server draws each on many steps
def draw_card(colour: int, shape: int, number: int) -> Array:
    from PIL import Image, ImageDraw

    large = 3 * _SIDE  # shrinking it smooths the edges
    image = Image.new("RGB", (large, large), "white")
    for place in _PLACES[number]:
        corners = large * (place + _RADIUS * _outline(shape))
        ImageDraw.Draw(image).polygon(corners.ravel().tolist(), list(_COLOURS.values())[colour])
    return np.array(image.reduce(3))


def _outline(shape: int) -> Array:
    """Return a figure's corners, around the origin and about 1 from it."""
    if shape == 2:
        arm = np.array([-0.3 - 0.3j, -0.3 - 0.9j, 0.3 - 0.9j])
        corners = np.concatenate([arm * 1j**turn for turn in range(4)])
    else:
        radii = {0: [1.1] * 3, 1: [1.05, 0.42] * 5, 3: [0.85] * 90}[shape]
        corners = -1j * np.array(radii) * np.exp(2j * np.pi * np.arange(len(radii)) / len(radii))
        corners += 0.25j * (shape == 0)  # a triangle's centre lies low
    return np.column_stack([corners.real, corners.imag])
