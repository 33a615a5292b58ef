"""Rooms with one object: the six factors of 3D Shapes (Burgess & Kim 2018), drawn by ray casting.

Scenes are numbered as the rows of that data set. The pixels are ours, and only resemble theirs.
Colour and geometry separate, so pixels are a table of shading times a palette, both cached. A frame
is a copy of the empty room, in which only the box around the object and its shadow is recoloured.
"""

from colorsys import hsv_to_rgb
from functools import cache
from math import prod

import numpy as np

from mnemogym.interface import Array

FACTORS = {"floor": 10, "wall": 10, "object": 10, "scale": 8, "shape": 4, "orientation": 15}
LEVELS = tuple(FACTORS.values())
STRIDES = {factor: prod(LEVELS[i + 1 :]) for i, factor in enumerate(FACTORS)}  # of scenes' numbers
SCENES = 480_000
SIZE = 64  # pixels a side
ZOOM = 6  # how many times larger the picture for people is
HUES = ("red", "orange", "lime", "green", "mint", "cyan", "azure", "indigo", "violet", "pink")
SHAPES = ("cube", "cylinder", "sphere", "capsule")

_GEOMETRIES = 480  # scale x shape x orientation, the fastest-changing factors
_FLOOR, _WALL, _OBJECT, _SKY = range(4)
_SKY_COLOUR = (153, 226, 249)
_EYE_HEIGHT, _EYE_DISTANCE, _FOCAL_LENGTH = 0.83, 3.2, 77.0  # the last in pixels
_ROOM, _WALL_HEIGHT = 4.6, 2.35  # from the object to a wall; y is up
_LIGHT = np.array([[-0.36], [0.9], [-0.245]], np.float32)
_EDGE = 30  # the step in a weighted sum of a pixel's channels that counts as an edge
_GROUP = 4  # neighbouring pixels that are coloured together, for speed
_WHITE = np.full((SIZE**2 // _GROUP, 3 * _GROUP), 255, np.float32)  # `minimum` is slow on a scalar


def levels(scenes: Array) -> Array:
    """Return the six levels of each scene, on a new last axis."""
    return np.stack(np.unravel_index(scenes, LEVELS), axis=-1)


def level(scenes: Array, factor: str) -> Array:
    """Return one factor's level in each scene."""
    above = scenes // STRIDES[factor]
    return above - above // FACTORS[factor] * FACTORS[factor]  # as %, and many times faster


def draw(scene: int) -> Array:
    """Return a new uint8 image of shape (64, 64, 3)."""
    colouring, geometry = divmod(scene, _GEOMETRIES)
    box, shape, shading, white = _box(geometry)
    frame = _empty_room(colouring - colouring % len(HUES), geometry % LEVELS[-1]).copy()
    frame[box] = np.minimum(shading.dot(_palette(colouring)), white).reshape(shape)
    return frame


def draw_large(scene: int) -> Array:
    """Return the same view with `ZOOM` times as many pixels a side.

    It casts one ray a pixel, and four on edges.
    """
    colouring, geometry = divmod(scene, _GEOMETRIES)
    palette, side = _palette(colouring)[:4, :3], SIZE * ZOOM

    def colours(row: Array, column: Array) -> Array:
        room = _cast(geometry % LEVELS[-1], column / ZOOM - SIZE / 2, SIZE / 2 - row / ZOOM)
        surface, shade = _with_object(geometry, *room)
        lit = palette.take(surface, axis=0) * shade.astype(np.float32)[:, None]
        return np.minimum(lit, 255).astype(np.int16)

    centres = np.indices((side, side), np.float32).reshape(2, -1) + 0.5
    image = colours(*centres)
    grid = (image @ np.array([1, 2, 4], np.int16)).reshape(side, side)
    edge = np.zeros((side, side), bool)
    for lines, marks in ((grid, edge), (grid.T, edge.T)):
        jump = np.abs(np.diff(lines, axis=0)) > _EDGE
        marks[1:] |= jump
        marks[:-1] |= jump
    at = np.flatnonzero(edge)
    corners = np.indices((2, 2)).reshape(2, 4, 1) / 2 - 0.25
    image[at] = colours(*(centres[:, None, at] + corners).reshape(2, -1)).reshape(4, -1, 3).mean(0)
    return image.astype(np.uint8).reshape(side, side, 3)


@cache
def _palette(colouring: int) -> Array:
    hues = np.array(np.unravel_index(colouring, LEVELS[:3])) / len(HUES)
    colours = [np.rint(255 * np.array(hsv_to_rgb(hue, 1, 1))) for hue in hues]
    return np.kron(np.eye(_GROUP), [*colours, _SKY_COLOUR]).astype(np.float32)


@cache
def _empty_room(colouring: int, orientation: int) -> Array:
    colours = _room_shading(orientation).reshape(-1, 4 * _GROUP) @ _palette(colouring)
    return np.minimum(colours, _WHITE).astype(np.uint8).reshape(SIZE, SIZE, 3)


@cache
def _box(geometry: int) -> tuple[tuple[slice, slice], tuple[int, ...], Array, Array]:
    """Return the box that the object changes in a frame, its shape, its shading, and white."""
    orientation = geometry % LEVELS[-1]
    shading = _shading(*_with_object(geometry, *_room(orientation)))
    rows, columns, _ = np.nonzero(shading != _room_shading(orientation))
    left, right = columns.min() // _GROUP * _GROUP, (columns.max() // _GROUP + 1) * _GROUP
    box = np.s_[int(rows.min()) : int(rows.max()) + 1, int(left) : int(right)]
    groups = shading[box].copy().reshape(-1, 4 * _GROUP)
    return box, (*shading[box].shape[:2], 3), groups, _WHITE[: len(groups)]


@cache
def _room_shading(orientation: int) -> Array:
    return _shading(*_room(orientation)[2:4])


def _shading(surface: Array, shade: Array) -> Array:
    """Return each pixel's shade times coverage of the floor, the wall, the object and the sky."""
    pixel = np.tile(np.arange(SIZE**2), 4)
    table = np.bincount(4 * pixel + surface, shade / 4, 4 * SIZE**2)
    # In 256ths, every product with a palette is exact, so frames do not depend on the BLAS.
    return (np.rint(256 * table) / 256).astype(np.float32).reshape(SIZE, SIZE, 4)


def _with_object(
    geometry: int, eye: Array, rays: Array, surface: Array, shade: Array, ground: Array
) -> tuple[Array, Array]:
    """Return the surface and the shade that each ray meets, once the object is in the room."""
    scale, shape, _ = (int(level) for level in np.unravel_index(geometry, LEVELS[3:]))
    solid, size = SHAPES[shape], 0.75 + 0.5 * scale / 7
    surface, shade = surface.copy(), shade.copy()

    near = np.flatnonzero((surface == _FLOOR) & (np.hypot(ground[0], ground[2]) < 1.5))
    shade[near[np.isfinite(_hit(solid, size, ground[:, near], _LIGHT))]] *= 0.35

    distance = _hit(solid, size, eye, rays)
    on = np.flatnonzero(np.isfinite(distance))
    normal = _normal(solid, size, eye + distance[on] * rays[:, on])
    facing, lit = -(normal * rays[:, on]).sum(axis=0), (normal * _LIGHT).sum(axis=0)
    surface[on], shade[on] = _OBJECT, 0.35 + 0.55 * facing.clip(0) + 0.45 * lit.clip(0)
    return surface, shade


@cache
def _room(orientation: int) -> tuple[Array, Array, Array, Array, Array]:
    """Return what `_cast` does for 2x2 rays a pixel."""
    dy, dx, row, column = np.indices((2, 2, SIZE, SIZE)).reshape(4, -1)
    right, up = column + (dx + 0.5 - SIZE) / 2, (SIZE - dy - 0.5) / 2 - row
    return _cast(orientation, right, up)


def _cast(orientation: int, right: Array, up: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Return the eye, its rays, and the surface, shade and point that each meets in an empty room.

    `right` and `up` are in pixels from the middle of the frame.
    """
    angle = np.radians(-30 + 60 * orientation / 14)
    sin, cos = np.sin(angle), np.cos(angle)
    eye = np.array([[-_EYE_DISTANCE * sin], [_EYE_HEIGHT], [-_EYE_DISTANCE * cos]])
    rays = np.stack([right * cos + _FOCAL_LENGTH * sin, up, _FOCAL_LENGTH * cos - right * sin])
    rays /= np.linalg.norm(rays, axis=0)

    to_floor = np.where(rays[1] < 0, -_EYE_HEIGHT / rays[1], np.inf)
    to_side, to_back = (np.sign(rays[::2]) * _ROOM - eye[::2]) / rays[::2]
    to_wall = np.minimum(to_side, to_back)
    point = eye + np.minimum(to_floor, to_wall) * rays
    surface = np.select([to_floor < to_wall, point[1] < _WALL_HEIGHT], [_FLOOR, _WALL], _SKY)
    floor = 1.05 - 0.04 * np.hypot(point[0], point[2])
    wall = 0.3 + 0.7 * np.abs(np.where(to_side < to_back, rays[0], rays[2]))
    shade = np.select([surface == _FLOOR, surface == _WALL], [floor, wall], 1.0)
    return eye.astype(np.float32), rays.astype(np.float32), surface, shade, point.astype(np.float32)


def _proportions(solid: str, size: float) -> tuple[float, float]:
    """Return an object's half width and its height."""
    radius = {"cube": 0.4, "cylinder": 0.43, "sphere": 0.47, "capsule": 0.37}[solid] * size
    return radius, 1.6 * size if solid == "capsule" else 2 * radius


def _hit(solid: str, size: float, origin: Array, rays: Array) -> Array:
    """Return how far each ray goes before it enters the object; infinity if it misses."""
    radius, height = _proportions(solid, size)
    if solid == "cube":
        sides = (_slab(origin[axis], rays[axis], -radius, radius) for axis in (0, 2))
        return _entry(_slab(origin[1], rays[1], 0, height), *sides)
    tube = _ball(origin[::2], rays[::2], radius)
    if solid == "cylinder":
        return _entry(tube, _slab(origin[1], rays[1], 0, height))
    # A sphere is a capsule whose two ends coincide.
    distance = _entry(tube, _slab(origin[1], rays[1], radius, height - radius))
    for y in {radius, height - radius}:
        centre = np.array([[0], [y], [0]], np.float32)
        distance = np.minimum(distance, _entry(_ball(origin - centre, rays, radius)))
    return distance


def _slab(origin: Array, rays: Array, low: float, high: float) -> tuple[Array, Array]:
    """Return where rays enter and leave the space between two parallel planes."""
    first, second = (low - origin) / rays, (high - origin) / rays
    return np.minimum(first, second), np.maximum(first, second)


def _ball(origin: Array, rays: Array, radius: float) -> tuple[Array, Array]:
    """Return where rays enter and leave a disc or a ball; equal distances if they miss."""
    a, b = (rays * rays).sum(axis=0), (origin * rays).sum(axis=0)
    root = np.sqrt(np.maximum(b * b - a * ((origin * origin).sum(axis=0) - radius**2), 0))
    return (-b - root) / a, (-b + root) / a


def _entry(*spans: tuple[Array, Array]) -> Array:
    """Return where rays are first within all the spans, if that is ever so ahead of them."""
    enter, leave = spans[0]
    for first, last in spans[1:]:
        enter, leave = np.maximum(enter, first), np.minimum(leave, last)
    return np.where((enter < leave) & (leave > 0), enter, np.inf)


def _normal(solid: str, size: float, point: Array) -> Array:
    radius, height = _proportions(solid, size)
    outward = point.copy()
    if solid == "cube":
        outward[1] -= radius
        outward *= np.abs(outward) == np.abs(outward).max(axis=0)
    elif solid == "cylinder":
        top = point[1] > height - 1e-4
        outward[::2] *= ~top
        outward[1] = top
    else:
        outward[1] -= point[1].clip(radius, height - radius)
    return outward / np.linalg.norm(outward, axis=0)
