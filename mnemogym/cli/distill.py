from pathlib import Path
from typing import Literal


def main(
    out: Path,
    images: Literal["scenes", "generic"] = "scenes",
    shapes_file: Path | None = None,
    cache_dir: Path | None = None,
    teacher: Path | None = None,
    count: int = 4000,
    steps: int = 2000,
    seed: int = 0,
) -> None:
    """Distil a backbone for WiNN from ResNet-18, without labels. The defaults take about a minute.

    Args:
        out: A new safetensors file, for `--set backbone=FILE`.
        images: Scenes of the card-sorting task's training pool, or collages that are unlike them.
        shapes_file: Take the scenes from this copy of 3dshapes.h5.
        cache_dir: Where that file is unpacked.
        teacher: A copy of the model.safetensors of timm/resnet18.a1_in1k, in place of a download.
        count: Images to train on.
        steps: Updates, of 32 images each.
        seed: For the images, the starting weights and the order.
    """
    from mnemogym.api.distill import distill

    distill(out, images, shapes_file, cache_dir, teacher, count, steps, seed)
    print(f"{out} holds the backbone. Use it with --set backbone={out}")
