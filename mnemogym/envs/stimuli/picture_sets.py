"""The pictures of the memory load task, alone or as a block's set. They are the cards' scenes."""

from collections.abc import Sequence
from math import ceil, sqrt

import numpy as np

from mnemogym.envs.stimuli.cards import draw_scene, word
from mnemogym.interface import Array

_GAP = 8  # pixels


def name(picture: int, names: int) -> str:
    return word(picture, names)


def draw(pictures: Sequence[int]) -> Array:
    """Return one picture, or several in a grid."""
    if len(pictures) == 1:
        return draw_scene(pictures[0])
    from PIL import Image

    tiles = [Image.fromarray(draw_scene(each)).reduce(2) for each in pictures]
    across = ceil(sqrt(len(tiles)))
    width, height = tiles[0].width + _GAP, tiles[0].height + _GAP
    size = across * width - _GAP, ceil(len(tiles) / across) * height - _GAP
    grid = Image.new("RGB", size, "white")
    for i, tile in enumerate(tiles):
        grid.paste(tile, (i % across * width, i // across * height))
    return np.array(grid)
