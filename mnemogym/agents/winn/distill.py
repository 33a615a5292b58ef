"""Makes a backbone by teaching four small layers to imitate ResNet-18. No labels are involved."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

from mnemogym.agents.winn.backbone import CONVOLUTIONS, PADDING, Layer
from mnemogym.interface import Array

TEACHER = "timm/resnet18.a1_in1k"
_IMAGENET_MEAN, _IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CELLS = 4  # a side of the student's last map
_BATCH = 32
_COLOUR_WEIGHT = 0.5  # the teacher alone keeps too little of a small object's hue


def train_student(
    images: Array,
    teacher: Mapping[str, Tensor],
    steps: int,
    rng: np.random.Generator,
    progress: Callable[[range], Iterable[int]] = iter,
) -> list[Layer]:
    """Fit the student to uint8 images of shape (n, 64, 64, 3), given ResNet-18's weights."""
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2)
    features = torch.cat([resnet_features(part / 255, teacher) for part in pixels.split(_BATCH)])
    features -= features.mean(dim=0)
    features /= features.std(dim=(0, 2, 3), keepdim=True) + 1e-6
    colours = torch.cat([colour_histograms(part / 127.5 - 1) for part in pixels.split(_BATCH)])

    with torch.random.fork_rng():
        torch.manual_seed(int(rng.integers(2**63)))
        stages = _student()
        head = nn.Conv2d(CONVOLUTIONS[-1][0], features.shape[1] + colours.shape[1], 1)
    student = nn.Sequential(*(nn.Sequential(*stage, nn.ReLU()) for stage in stages), head)
    optimiser = torch.optim.AdamW(student.parameters(), weight_decay=0.01)
    rate = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, steps, pct_start=0.1)
    for _ in progress(range(steps)):
        rows = rng.integers(len(images), size=_BATCH)
        imitation, logits = student(pixels[rows] / 127.5 - 1).tensor_split([features.shape[1]], 1)
        loss = F.mse_loss(imitation, features[rows])
        loss += _COLOUR_WEIGHT * F.cross_entropy(logits, colours[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        rate.step()

    student.eval()
    return [_folded(*stage) for stage in stages]


def _student() -> list[tuple[nn.Conv2d, nn.BatchNorm2d]]:
    stages, inputs = [], 3
    for channels, kernel, stride in CONVOLUTIONS:
        convolution = nn.Conv2d(inputs, channels, kernel, stride, PADDING, bias=False)
        stages.append((convolution, nn.BatchNorm2d(channels)))
        inputs = channels
    return stages


def _folded(convolution: nn.Conv2d, norm: nn.BatchNorm2d) -> Layer:
    weight, bias = (p.numpy(force=True) for p in fuse_conv_bn_eval(convolution, norm).parameters())
    return Layer(weight, bias, convolution.stride[0], PADDING)


def resnet_features(images: Tensor, weights: Mapping[str, Tensor]) -> Tensor:
    """Return ResNet-18's `layer2`, pooled to the student's cells, for images in 0 to 1."""

    def normed(x: Tensor, conv: str, norm: str, stride: int) -> Tensor:
        kernel = weights[f"{conv}.weight"]
        x = F.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        statistics = weights[f"{norm}.running_mean"], weights[f"{norm}.running_var"]
        return F.batch_norm(x, *statistics, weights[f"{norm}.weight"], weights[f"{norm}.bias"])

    mean, sd = torch.tensor([_IMAGENET_MEAN, _IMAGENET_SD])[..., None, None]
    x = F.max_pool2d(normed((images - mean) / sd, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block, stride in (("layer1.0", 1), ("layer1.1", 1), ("layer2.0", 2), ("layer2.1", 1)):
        inner = normed(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
        if stride > 1:
            x = normed(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + normed(inner, f"{block}.conv2", f"{block}.bn2", 1)).relu()
    return F.adaptive_avg_pool2d(x, _CELLS)


def colour_histograms(images: Tensor) -> Tensor:
    """Return each cell's soft histogram over 4x4x4 RGB bins, for images in -1 to 1."""
    distances = images[:, :, None] - torch.linspace(-1, 1, 4)[:, None, None]
    red, green, blue = (-(distances**2) / 0.18).softmax(dim=2).unbind(dim=1)
    joint = red[:, :, None, None] * green[:, None, :, None] * blue[:, None, None, :]
    return F.adaptive_avg_pool2d(joint.flatten(1, 3), _CELLS)


def collage(rng: np.random.Generator) -> Array:
    """Return a 64x64 picture of overlapping flat shapes, which looks like no task of ours."""

    def colour() -> tuple[int, ...]:
        return tuple(rng.integers(256, size=3).tolist())

    side = 128  # drawn large and shrunk, for smooth edges
    image = Image.new("RGB", (side, side), colour())
    pen = ImageDraw.Draw(image)
    for _ in range(rng.integers(6, 16)):
        centre, reach = rng.uniform(0, side, 2), rng.uniform(6, 48, 2)
        kind = rng.integers(3)
        if kind == 2:
            corners = centre + 1.5 * reach * rng.uniform(-1, 1, (rng.integers(3, 6), 2))
            pen.polygon(corners.ravel().tolist(), colour())
        else:
            box = [*(centre - reach), *(centre + reach)]
            (pen.ellipse if kind else pen.rectangle)(box, colour())
    return np.array(image.reduce(2))
