"""The feature extractor that WiNN and its controls start from, as a list of convolutions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count, takewhile
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from mnemogym.errors import UsageError
from mnemogym.files import atomic
from mnemogym.interface import Array

SHIPPED = ("scenes", "generic")
CONVOLUTIONS = ((16, 6, 4), (32, 3, 2), (64, 3, 2), (64, 3, 1))  # channels, kernel, stride
PADDING = 1
NORM_EPSILON = 1e-5  # of layer normalisation, as PyTorch has it
_DENSE = ((128, 1, 1), (128, 1, 1))  # a vector is an image of one pixel


@dataclass(frozen=True)
class Layer:
    """A convolution and its ReLU. `weight` has PyTorch's shape: (out, in, kernel, kernel)."""

    weight: Array
    bias: Array
    stride: int
    padding: int


def starting_layers(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Sequence[Layer]:
    """Return the named layers for inputs of shape (height, width, channels)."""
    if shape[:2] == (1, 1):
        return _random(_DENSE, shape[2], 0, rng)
    return _random(CONVOLUTIONS, shape[2], PADDING, rng) if name == "random" else load(name)


def map_shapes(layers: Sequence[Layer], shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Return (height, width, channels) of the input, then of each layer's output."""
    shapes = [shape]
    for number, layer in enumerate(layers):
        channels, inputs, kernel, _ = layer.weight.shape
        *sides, given = shapes[-1]
        sides = [(side + 2 * layer.padding - kernel) // layer.stride + 1 for side in sides]
        if inputs != given or min(sides) < 1:
            raise UsageError(
                f"Layer {number} of the backbone, with weights of shape {layer.weight.shape}, "
                f"does not fit its input of shape {shapes[-1]}. Use another backbone."
            )
        shapes.append((*sides, channels))
    return shapes


def linear(inputs: int, outputs: int, rng: np.random.Generator) -> Array:
    """Return a linear layer as PyTorch starts it: a row for each input, then the bias."""
    bound = max(inputs, 1) ** -0.5
    return rng.uniform(-bound, bound, (inputs + 1, outputs)).astype(np.float32)


def save(layers: Sequence[Layer], path: str | Path) -> None:
    """Write layers to a file that the setting `backbone` accepts."""
    tensors = {
        f"{number}.{key}": np.array(value, order="C")
        for number, layer in enumerate(layers)
        for key, value in vars(layer).items()
    }
    with atomic(Path(path)) as scratch:
        save_file(tensors, scratch)


def load(name: str) -> Sequence[Layer]:
    """Read a shipped backbone, or the file at a path."""
    path = Path(name).expanduser()
    if name in SHIPPED:
        path = Path(__file__).with_name("backbones") / f"{name}.safetensors"
    if not path.is_file():
        raise UsageError(
            f"backbone={name!r} is no file. Use {', '.join(SHIPPED)}, random, or the path of a "
            "safetensors file."
        )
    return _read(path, path.stat().st_mtime_ns)


@cache
def _read(path: Path, version: int) -> Sequence[Layer]:
    try:
        tensors = load_file(path)
        numbers = takewhile(lambda number: number == 0 or f"{number}.weight" in tensors, count())
        return [_layer(*(tensors[f"{n}.{key}"] for key in Layer.__annotations__)) for n in numbers]
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"{path} is no backbone ({type(error).__name__}: {error}). Write one with "
            "`mnemogym distill` or mnemogym.agents.winn.backbone.save."
        ) from error


def _layer(weight: Array, bias: Array, stride: Array, padding: Array) -> Layer:
    if weight.ndim != 4 or weight.shape[2] != weight.shape[3] or bias.shape != weight.shape[:1]:
        raise ValueError("a layer needs square kernels and one bias a channel")
    if int(stride) < 1 or not 0 <= int(padding) < weight.shape[2]:
        raise ValueError("a layer needs a stride of 1 or more, and less padding than its kernel")
    return Layer(weight.astype(np.float32), bias.astype(np.float32), int(stride), int(padding))


def _random(
    plan: Sequence[tuple[int, int, int]], inputs: int, padding: int, rng: np.random.Generator
) -> Sequence[Layer]:
    """He's initialisation. Under PyTorch's default, little of the input reaches the last layer."""
    layers = []
    for channels, kernel, stride in plan:
        weight = rng.normal(0, (2 / inputs) ** 0.5 / kernel, (channels, inputs, kernel, kernel))
        bias = np.zeros(channels, np.float32)
        layers.append(Layer(weight.astype(np.float32), bias, stride, padding))
        inputs = channels
    return layers
