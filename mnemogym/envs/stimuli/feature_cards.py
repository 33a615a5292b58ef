"""The cards of the hidden feature task, in words and as pictures. Each feature is 0, 1 or 2."""

from functools import cache

import numpy as np

from mnemogym.interface import Array

# These stay apart for people with a colour deficiency.
_COLOURS = {"orange": (230, 159, 0), "blue": (0, 114, 178), "black": (30, 30, 30)}
_SHAPES = ("circle", "square", "triangle")
_PATTERNS = ("dots", "stripes", "a grid")
_SIDE, _SMOOTHING = 240, 2
_PITCH = 0.2  # of a pattern, on a card that runs from -1 to 1


def name_card(colour: int, shape: int, pattern: int) -> str:
    return f"{list(_COLOURS)[colour]} {_SHAPES[shape]} with {_PATTERNS[pattern]}"


@cache  # there are few cards, and a server draws each on many steps
def draw_card(colour: int, shape: int, pattern: int) -> Array:
    """Draw a coloured shape, with a white pattern inside its rim."""
    from PIL import Image

    x = np.linspace(-1, 1, _SIDE * _SMOOTHING, dtype=np.float32)
    y = x[:, None]
    depth = (  # how far inside the shape a pixel lies
        0.85 - np.hypot(x, y),
        0.76 - np.maximum(abs(x), abs(y)),
        np.minimum(0.78 - y, (y + 0.85) / 2 - 0.866 * abs(x)),
    )[shape]
    across, down, slant = (abs(v % _PITCH - _PITCH / 2) for v in (x, y, (x + y) / 2**0.5))
    white = (np.hypot(across, down) < 0.055, slant < 0.04, np.minimum(across, down) < 0.018)[
        pattern
    ]
    inked = (depth > 0) & ~(white & (depth > 0.07))
    pixels = np.array([(255, 255, 255), list(_COLOURS.values())[colour]], np.uint8)[inked * 1]
    return np.array(Image.fromarray(pixels).reduce(_SMOOTHING))
