from colorsys import rgb_to_hsv

import numpy as np
import pytest

from mnemogym.envs.stimuli import scenes
from mnemogym.envs.stimuli.scenes import draw


def row(floor=0, wall=0, hue=0, scale=0, shape=0, orientation=7):
    return 48000 * floor + 4800 * wall + 480 * hue + 60 * scale + 15 * shape + orientation


def outline(**geometry):
    return (draw(row(hue=0, **geometry)) != draw(row(hue=5, **geometry))).any(axis=2)


@pytest.mark.parametrize("shape", range(4))
def test_each_surface_has_its_hue(shape):
    frame = draw(row(floor=1, wall=4, hue=7, shape=shape))
    hues = [rgb_to_hsv(*frame[place] / 255)[0] for place in ((62, 2), (28, 2), (44, 32))]
    assert hues == pytest.approx([0.1, 0.4, 0.7], abs=0.015)
    assert frame[0, 32].tolist() == [153, 226, 249]


def test_a_sphere_has_the_size_that_perspective_gives():
    # Radius 0.47 x 1.25 at a distance of 3.21 spans 2 x 77 x tan(asin(0.5875 / 3.21)) = 28.7 px.
    assert outline(scale=7, shape=2).any(axis=0).sum() in (29, 30)
    assert outline(scale=7, shape=2).sum() == pytest.approx(np.pi * 14.6**2, rel=0.04)


def test_every_geometry_looks_different_even_in_one_hue():
    assert len({draw(geometry).tobytes() for geometry in range(480)}) == 480


def test_a_frame_equals_one_whose_every_pixel_is_coloured():
    for scene in np.random.default_rng(0).integers(scenes.SCENES, size=40).tolist():
        draw(scene)[:] = 0  # a caller's frame is no part of the cache
        colouring, geometry = divmod(scene, 480)
        shading = scenes._shading(*scenes._with_object(geometry, *scenes._room(geometry % 15)))
        whole = np.minimum(shading @ scenes._palette(colouring)[:4, :3], 255).astype(np.uint8)
        assert np.array_equal(draw(scene), whole)
