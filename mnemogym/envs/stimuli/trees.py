"""Trees with five levels each of leafiness and branchiness, in two gardens.

A picture is the darkest of five cached layers at each pixel: the garden, and the wood and the
leaves of each half of the crown. That is fast, and leaves never hide a branch.
"""

import math
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from mnemogym.interface import Array

SIZE = 64  # pixels a side
GARDENS = ("north", "south")
_VARIANTS = 16  # drawings of each half at each level
EXEMPLARS = _VARIANTS**4  # of each tree

# Lengths are fractions of the picture's side, and y runs down.
_FORK = (0.5, 0.68)  # where the trunk ends
_CROWN = (0.41, 0.58)  # its reach from the fork, sideways and upwards
_LIMBS = (1, 2, 3, 5, 7)  # on each side, by level
_TWIGS = (0, 1, 2, 2, 3)  # on each limb
_LEAVES = (3, 10, 22, 42, 85)  # on each side
_BARK = (74, 44, 22)
_GREENS = ((70, 170, 60), (96, 190, 70), (56, 152, 66))
_SCENES = (  # sky, ground and fence
    ((214, 232, 255), (240, 245, 252), (70, 110, 200)),
    ((255, 232, 196), (236, 196, 130), (214, 84, 50)),
)
_SMOOTHING = 3  # layers are drawn this many times too large

Point = tuple[float, float]


def draw(garden: int, leafiness: int, branchiness: int, exemplar: int, size: int = SIZE) -> Array:
    """Return a new RGB image. Levels run from 1 to 5."""
    image = _garden(garden, size).copy()
    for mirrored in (False, True):
        exemplar, wood = divmod(exemplar, _VARIANTS)
        exemplar, leaves = divmod(exemplar, _VARIANTS)
        np.minimum(image, _wood(branchiness, wood, size)[mirrored], out=image)
        np.minimum(image, _leaves(leafiness, leaves, size)[mirrored], out=image)
    return image


class _Layer:
    """A white sheet, drawn on in fractions of its side."""

    def __init__(self, size: int):
        self.side = size * _SMOOTHING
        self.image = Image.new("RGB", (self.side, self.side), "white")
        self.pen = ImageDraw.Draw(self.image)

    def line(self, points: list[Point], width: float, colour: tuple[int, ...]) -> None:
        self.pen.line(self._scaled(points), colour, round(width * self.side))

    def shape(self, points: list[Point], colour: tuple[int, ...]) -> None:
        self.pen.polygon(self._scaled(points), colour)

    def pixels(self) -> Array:
        return np.array(self.image.reduce(_SMOOTHING))

    def both_sides(self) -> tuple[Array, Array]:
        right = self.pixels()
        return right, right[:, ::-1].copy()

    def _scaled(self, points: list[Point]) -> list[Point]:
        return [(x * self.side, y * self.side) for x, y in points]


@cache
def _garden(garden: int, size: int) -> Array:
    sky, ground, fence = _SCENES[garden]
    layer = _Layer(size)
    layer.shape([(0, 0), (1, 0), (1, 1), (0, 1)], sky)
    layer.shape([(0, 0.86), (1, 0.86), (1, 1), (0, 1)], ground)
    for x in (0.06, 0.17, 0.28, 0.72, 0.83, 0.94):
        if garden == 0:  # firs, so that the gardens differ in more than colour
            layer.shape([(x - 0.05, 0.9), (x, 0.74), (x + 0.05, 0.9)], fence)
        else:
            layer.line([(x, 0.78), (x, 0.91)], 0.025, fence)
            layer.line([(x - 0.06, 0.83), (x + 0.06, 0.83)], 0.02, fence)
    x, y = _FORK
    layer.shape([(x - 0.018, y - 0.02), (x + 0.018, y - 0.02), (0.535, 0.95), (0.465, 0.95)], _BARK)
    return layer.pixels()


def _in_crown(turn: float, reach: float) -> Point:
    """Return a point of the crown's right half. `turn` runs from 0, straight up, to 1, level."""
    angle = turn * math.pi / 2
    x = _FORK[0] + _CROWN[0] * reach * math.sin(angle)
    return x, _FORK[1] - _CROWN[1] * reach * math.cos(angle)


@cache
def _wood(level: int, variant: int, size: int) -> tuple[Array, Array]:
    rng = np.random.default_rng([0, level, variant])
    layer, limbs = _Layer(size), _LIMBS[level - 1]
    for limb in range(limbs):
        turn = 0.95 * (limb + rng.uniform(0.3, 0.7)) / limbs
        reach, bend = rng.uniform(0.85, 1), rng.uniform(-0.06, 0.06)
        elbow = _in_crown(turn + bend, reach / 2)
        layer.line([_FORK, elbow], 0.016, _BARK)
        layer.line([elbow, _in_crown(turn, reach)], 0.012, _BARK)
        side = 1 if rng.random() < 0.5 else -1
        for twig in range(_TWIGS[level - 1]):
            along = (twig + rng.random()) / 5  # of the limb's outer half
            root = _in_crown(turn + bend * (1 - along), reach * (1 + along) / 2)
            spread = side * (-1) ** twig * rng.uniform(0.09, 0.14)
            layer.line([root, _in_crown(turn + spread, reach * (0.75 + along / 2))], 0.008, _BARK)
    return layer.both_sides()


@cache
def _leaves(level: int, variant: int, size: int) -> tuple[Array, Array]:
    rng = np.random.default_rng([1, level, variant])
    layer, count = _Layer(size), _LEAVES[level - 1]
    # Steps of the golden ratio spread the leaves evenly, so that their number can be seen.
    turns = (rng.random() + 0.618034 * np.arange(count)) % 1
    reaches = np.sqrt(0.16 + 0.9 * (np.arange(count) + rng.random(count)) / count)
    tilts, greens = rng.uniform(0, math.pi, count), rng.integers(len(_GREENS), size=count)
    for turn, reach, tilt, green in zip(
        turns.tolist(), reaches.tolist(), tilts, greens, strict=True
    ):
        x, y = _in_crown(turn, reach)
        dx, dy = 0.036 * math.cos(tilt), 0.036 * math.sin(tilt)
        tips = [(dx, dy), (-dy / 2, dx / 2), (-dx, -dy), (dy / 2, -dx / 2)]
        layer.shape([(x + u, y + v) for u, v in tips], _GREENS[green])
    return layer.both_sides()
