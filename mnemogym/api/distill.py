"""Distilling a backbone for WiNN: the teacher's weights, the images, and the file."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from mnemogym.errors import UsageError, install_hint
from mnemogym.settings import check_whole

if TYPE_CHECKING:
    from torch import Tensor


def distill(
    out: Path,
    *,
    images: Literal["scenes", "generic"] = "scenes",
    shapes_file: Path | None = None,
    cache_dir: Path | None = None,
    teacher: Path | None = None,
    count: int = 4000,
    steps: int = 2000,
    seed: int = 0,
) -> None:
    """Train a vision backbone for WiNN by distilling ResNet-18, without labels.

    With the defaults it takes about a minute.

    Args:
        out: The safetensors file to create. Use it with `--set backbone=FILE`.
        images: The training images: `scenes` from the card-sorting task's training pool, or
            `generic` collages that do not resemble them.
        shapes_file: A copy of `3dshapes.h5` from which to take the scenes.
        cache_dir: The folder into which `3dshapes.h5` is unpacked.
        teacher: A local copy of `model.safetensors` from timm/resnet18.a1_in1k. By default it is
            downloaded.
        count: Number of training images.
        steps: Number of gradient steps, with 32 images each.
        seed: Random seed of the images, the initial weights and the order of training.
    """
    check_whole("count", count, 2, 50_000)
    check_whole("steps", steps, 20, 1_000_000)
    check_whole("seed", seed, 0, 2**63 - 1)
    if out.exists():
        raise UsageError(f"{out} exists. Give another `out=`, or delete it.")
    if shapes_file and images != "scenes":
        raise UsageError("`shapes_file=` holds scenes. Leave it out, or set `images=` to scenes.")

    from mnemogym.agents.winn.backbone import save
    from mnemogym.agents.winn.distill import TEACHER, collage, train_student
    from mnemogym.envs.wcst import TRAINING, CardSorting, pools
    from mnemogym.progress import track

    weights = _read_teacher(teacher or _download(TEACHER), TEACHER)
    rng = np.random.default_rng(seed)
    if images == "scenes":
        paradigm = CardSorting.of({"shapes_file": shapes_file, "cache_dir": cache_dir})
        rows = rng.choice(np.flatnonzero(pools() == TRAINING), count, replace=False)
        pictures = [paradigm.picture(row) for row in rows]
    else:
        pictures = [collage(rng) for _ in range(count)]
    progress = partial(track, total=steps, description="Distilling")
    save(train_student(np.stack(pictures), weights, steps, rng, progress), out)


def _download(model: str) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ModuleNotFoundError as error:
        raise UsageError(
            f"Without `teacher=`, the download needs huggingface-hub. {install_hint('distill')}"
        ) from error
    return Path(hf_hub_download(model, "model.safetensors"))


def _read_teacher(path: Path, model: str) -> dict[str, Tensor]:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    fix = f"Give the model.safetensors of {model}."
    try:
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise UsageError(f"Cannot read {path} ({error}). {fix}") from error
    if "layer2.1.bn2.bias" not in weights or "layer1.2.conv1.weight" in weights:
        raise UsageError(f"{path} is not ResNet-18. {fix}")
    return weights
