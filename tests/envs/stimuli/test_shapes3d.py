import gymnasium as gym
import h5py
import numpy as np
import pytest

from mnemogym.envs.stimuli import scenes, shapes3d
from mnemogym.errors import UsageError

ROWS = 15_480  # one whole chunk of the real file's layout, and a part of the next
MARKED = range(ROWS - 3, ROWS)


@pytest.fixture(autouse=True)
def fewer_rows(monkeypatch):
    monkeypatch.setattr(shapes3d, "SCENES", ROWS)


def write(path, order=slice(None), dtype="uint8"):
    """Lay a file out as 3dshapes.h5, with blank images."""
    levels = scenes.levels(np.arange(ROWS))[order]
    with h5py.File(path, "w") as file:
        file["labels"] = levels * [0.1, 0.1, 0.1, 0.5 / 7, 1, 60 / 14] + [0, 0, 0, 0.75, 0, -30]
        layout = {"chunks": (15_000, 4, 4, 1), "compression": "gzip", "compression_opts": 1}
        file.create_dataset("images", (ROWS, 64, 64, 3), dtype, **layout)
    return path


def make(path):
    return gym.make("WiNN-WCST-v0", shapes_file=path, cache_dir=path.parent / "cache")


def test_scenes_come_from_their_rows_of_the_file_which_is_unpacked_once(tmp_path, monkeypatch):
    path = write(tmp_path / "3dshapes.h5")
    with h5py.File(path, "r+") as file:
        file["images"][MARKED.start :] = [255 - scenes.draw(row) for row in MARKED]
    schedule = {"scene": list(MARKED), "rule_floor": [0] * 3}
    schedule |= {f"rule_{name}": [-1] * 3 for name in ("wall", "object", "shape")}
    env = make(path)
    shown = [env.reset(options={"schedule": schedule})[0], env.step(0)[0], env.step(0)[0]]
    for observation, row in zip(shown, MARKED, strict=True):
        assert np.array_equal(observation["stimulus"], 255 - scenes.draw(row))
        assert observation["stimulus"].flags.writeable

    shapes3d.images.cache_clear()
    monkeypatch.delattr(h5py, "File")
    assert not make(path).unwrapped.paradigm.picture(0).any()
    shapes3d.images.cache_clear()
    (unpacked,) = (tmp_path / "cache").glob("*.npy")
    unpacked.write_bytes(b"cut short")
    with pytest.raises(UsageError, match="is damaged"):
        make(path)


def truncated(path):
    path.write_bytes(write(path).read_bytes()[:-100])


def corrupted(path):
    with h5py.File(write(path), "r+") as file:
        file["images"].id.write_direct_chunk((0, 0, 0, 0), b"no gzip stream")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: None, "is not a file"),
        (lambda path: path.write_text("<html>"), "no HDF5 file"),
        (truncated, "truncated"),
        (corrupted, "is damaged"),
        (lambda path: h5py.File(path, "w").close(), "has no images"),
        (lambda path: write(path, dtype="float32"), "has no images"),
        (lambda path: write(path, order=slice(None, None, -1)), "not in the order"),
        (lambda path: write(path).with_name("cache").touch(), "Set another cache_dir"),
    ],
)
def test_a_wrong_file_is_an_error_and_leaves_no_cache(tmp_path, spoil, message):
    spoil(tmp_path / "3dshapes.h5")
    with pytest.raises(UsageError, match=message):
        make(tmp_path / "3dshapes.h5")
    assert not [file for file in tmp_path.rglob("*") if file.suffix in (".npy", ".part")]
