"""Distilling a backbone for WiNN: the teacher's weights, the images, and the file."""

from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from rich.console import Console
from rich.progress import track
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from mnemogym.agents.winn.backbone import save
from mnemogym.agents.winn.distill import TEACHER, collage, train_student
from mnemogym.envs.wcst import TRAINING, CardSorting, pools
from mnemogym.errors import UsageError
from mnemogym.runs.job import check_whole


def distill(
    out: Path,
    images: Literal["scenes", "generic"],
    shapes_file: Path | None,
    cache_dir: Path | None,
    teacher: Path | None,
    count: int,
    steps: int,
    seed: int,
) -> None:
    """Write a new backbone to `out`. `mnemogym distill --help` explains the arguments."""
    check_whole("count", count, 2, 50_000)
    check_whole("steps", steps, 20, 1_000_000)
    check_whole("seed", seed, 0, 2**63 - 1)
    if out.exists():
        raise UsageError(f"{out} exists. Give another `out=`, or delete it.")
    if shapes_file and images != "scenes":
        raise UsageError("`shapes_file=` holds scenes. Leave it out, or set `images=` to scenes.")
    weights = _read_teacher(teacher or _download())
    rng = np.random.default_rng(seed)
    if images == "scenes":
        paradigm = CardSorting.of({"shapes_file": shapes_file, "cache_dir": cache_dir})
        rows = rng.choice(np.flatnonzero(pools() == TRAINING), count, replace=False)
        pictures = [paradigm.picture(row) for row in rows]
    else:
        pictures = [collage(rng) for _ in range(count)]
    progress = partial(track, description="Distilling", console=Console(stderr=True))
    save(train_student(np.stack(pictures), weights, steps, rng, progress), out)


def _download() -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ModuleNotFoundError as error:
        raise UsageError(
            "The download needs an extra: pip install 'mnemogym[distill]'. Or give `teacher=`."
        ) from error
    return Path(hf_hub_download(TEACHER, "model.safetensors"))


def _read_teacher(path: Path) -> dict[str, Tensor]:
    fix = f"Give the model.safetensors of {TEACHER}."
    try:
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise UsageError(f"Cannot read {path} ({error}). {fix}") from error
    if "layer2.1.bn2.bias" not in weights or "layer1.2.conv1.weight" in weights:
        raise UsageError(f"{path} is not ResNet-18. {fix}")
    return weights
