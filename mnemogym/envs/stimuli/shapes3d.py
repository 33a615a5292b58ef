"""The original images of 3D Shapes, from a user's copy of `3dshapes.h5`.

The file's chunks each span 15,000 images, so reading one image inflates 184 MB. We unpack it once
into a memory-mapped array in a cache folder.
"""

import shutil
from functools import cache
from hashlib import sha256
from pathlib import Path

import h5py
import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from mnemogym.envs.stimuli.scenes import SCENES, SIZE, levels
from mnemogym.errors import UsageError
from mnemogym.files import atomic
from mnemogym.interface import Array
from mnemogym.progress import track

_SLAB = 15_000  # rows to a chunk
_FIX = "Download 3dshapes.h5 again, or leave shapes_file out to use the built-in renderer."


@cache
def images(file: str, cache_dir: str | None) -> Array:
    """Return all the images as a read-only array, unpacking the file on first use."""
    source = Path(file).expanduser().resolve()
    if not source.is_file():
        raise UsageError(f"shapes_file={file!r} is not a file. Give the path of 3dshapes.h5.")
    status = source.stat()
    key = sha256(repr((str(source), status.st_size, status.st_mtime_ns)).encode()).hexdigest()
    folder = Path(cache_dir).expanduser() if cache_dir else user_cache_path("mnemogym")
    target = folder / f"3dshapes-{key[:16]}.npy"
    try:
        if not target.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(target.with_suffix(".lock")):
                if not target.exists():  # another worker may have held the lock first
                    _unpack(source, target)
    except OSError as error:
        raise UsageError(f"Cannot write to {folder} ({error}). Set another cache_dir.") from error
    try:
        return np.asarray(np.load(target, mmap_mode="r"))
    except (ValueError, EOFError) as error:
        raise UsageError(f"The cache {target} is damaged. Delete it to unpack anew.") from error


def _unpack(source: Path, target: Path) -> None:
    for leftover in target.parent.glob(f".{target.name}.*.part"):  # of a killed process
        leftover.unlink()
    try:
        file = h5py.File(source, "r")
    except OSError as error:
        raise UsageError(f"{source} is truncated or is no HDF5 file. {_FIX}") from error
    with file:
        packed = _checked_images(file)
        if shutil.disk_usage(target.parent).free < packed.nbytes:
            raise UsageError(
                f"Unpacking {source.name} needs {packed.nbytes / 1e9:.1f} GB in {target.parent}. "
                "Make room, or set another cache_dir."
            )
        header = {"descr": "|u1", "fortran_order": False, "shape": packed.shape}
        with atomic(target) as scratch, scratch.open("wb") as out:
            np.lib.format.write_array_header_1_0(out, header)
            slabs = range(0, SCENES, _SLAB)
            for start in track(slabs, len(slabs), "Unpacking 3D Shapes, once"):
                out.write(_read(packed, slice(start, start + _SLAB)).data)


def _checked_images(file: h5py.File) -> h5py.Dataset:
    layout = {"images": ((SCENES, SIZE, SIZE, 3), "uint8"), "labels": ((SCENES, 6), "float64")}
    for name, (shape, dtype) in layout.items():
        found = file.get(name)
        if not isinstance(found, h5py.Dataset) or (found.shape, found.dtype) != (shape, dtype):
            raise UsageError(f"{file.filename} has no {name} of shape {shape} in {dtype}. {_FIX}")
    # Published accounts of the labels' values disagree, so only their order is checked.
    labels = _read(file["labels"], slice(None))
    ranks = np.stack([np.unique(column, return_inverse=True)[1] for column in labels.T], axis=1)
    if not np.array_equal(ranks, levels(np.arange(SCENES))):
        raise UsageError(f"The rows of {file.filename} are not in the order of 3D Shapes. {_FIX}")
    return file["images"]


def _read(dataset: h5py.Dataset, rows: slice) -> Array:
    try:
        return dataset[rows]
    except OSError as error:
        raise UsageError(f"{dataset.file.filename} is damaged ({error}). {_FIX}") from error
