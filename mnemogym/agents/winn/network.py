"""WiNN in PyTorch: the definition to read and to change (Sommers et al., Figure 1B).

The attention and the inner loop are in `mnemogym.nn.winn`.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mnemogym.agents.winn.backbone import NORM_EPSILON, Layer, linear, starting_layers
from mnemogym.agents.winn.config import Architecture, is_module
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Tensors
from mnemogym.nn.winn import ContextAttention, inner_loop
from mnemogym.registry import locate

L = TypeVar("L", bound=nn.Linear)


class GatedCNN(nn.Module):
    """A backbone, a gain on each of its neurons, and a readout. With no context, no gains."""

    def __init__(self, architecture: Architecture, rng: np.random.Generator):
        super().__init__()
        self.backbone = _stages(architecture, rng).eval()
        self.maps = _map_shapes(self.backbone, architecture)
        self.sizes = [int(np.prod(shape)) for shape in self.maps]
        features, entries = self.maps[-1][2], architecture.context_size
        with torch.device("meta"):  # so that nothing is drawn from PyTorch's global generator
            readout = nn.Linear(features, 2)
            attention = ContextAttention(entries, self.maps) if entries else None
        self.readout = _drawn(readout, rng)
        self.context = nn.Parameter(torch.ones(entries))
        if attention is not None:
            self.attention = _drawn(attention, rng)

    def forward(self, image: Tensor) -> Tensor:
        """Return two logits for each image of shape (..., height, width, channels)."""
        batch = image.shape[:-3]
        activity = image.movedim(-1, -3)
        activity = activity.flatten(0, -4) if batch else activity[None]
        if not len(self.context):
            activity = self.backbone(activity)
        else:
            for stage, gain in zip(self.backbone, self.attention(self.context), strict=True):
                activity = gain.permute(2, 0, 1) * stage(activity)
        return self.readout(activity.mean(dim=(2, 3)).view(*batch, -1))


class Network:
    """One participant's `GatedCNN` with its two optimisers, looking at one input at a time."""

    def __init__(self, architecture: Architecture, rng: np.random.Generator, device: str):
        self.device = device
        self.module = module = GatedCNN(architecture, rng).to(device).requires_grad_(False)
        weights = [p for part in architecture.trained for p in getattr(module, part).parameters()]
        for parameter in (module.context, *weights):
            parameter.requires_grad_(True)
        self.optimisers = {
            "context": torch.optim.Adam(
                [module.context], architecture.context_rate, weight_decay=architecture.context_decay
            ),
            "weights": torch.optim.Adam([{"params": weights}], architecture.learning_rate),
        }
        self.image = torch.zeros(architecture.shape, device=device)
        self.logits: Tensor | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"logits": None}  # a graph cannot be copied

    @property
    def context(self) -> Array:
        return self.module.context.numpy(force=True)

    def see(self, image: Array) -> None:
        """Take a float32 input in the architecture's shape."""
        self.image = torch.from_numpy(image).to(self.device)

    def respond(self) -> float:
        """Return the logit of action 1 minus that of action 0. Each step needs a new response."""
        with self._repeatable():
            self.logits = self.module(self.image)
        return _lead(self.logits)

    def inner_loop(self, label: int, limit: int, always: bool) -> tuple[int, float]:
        """Step the context, or failing one the weights. Return the steps and the last response."""
        optimiser = self.optimisers["context" if len(self.module.context) else "weights"]
        wanted = torch.tensor(label, device=self.device)
        with self._repeatable():
            self.logits, (steps,) = inner_loop(
                lambda: self.module(self.image), wanted, optimiser, limit, always, self.logits
            )
        return steps, _lead(self.logits)

    def step_weights(self, label: int) -> None:
        """Take one Adam step on the trained parts."""
        self._step(self.optimisers["weights"], label)

    def state(self) -> Tensors:
        """Return all that learning changes."""
        tensors = {f"module.{name}": value for name, value in self.module.state_dict().items()}
        for name, optimiser in self.optimisers.items():
            for index, moments in optimiser.state_dict()["state"].items():
                tensors |= {f"{name}.{index}.{key}": value for key, value in moments.items()}
        return {name: value.numpy(force=True).copy() for name, value in tensors.items()}

    def restore(self, state: Tensors) -> None:
        parts: dict[str, dict[str, Tensor]] = {name: {} for name in ("module", *self.optimisers)}
        for name, value in state.items():
            part, key = name.split(".", 1)
            parts[part][key] = torch.tensor(value)
        self.module.load_state_dict(parts["module"])
        for name, optimiser in self.optimisers.items():
            moments: dict[int, dict[str, Tensor]] = {}
            for path, tensor in parts[name].items():
                index, key = path.split(".")
                moments.setdefault(int(index), {})[key] = tensor
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})

    def _step(self, optimiser: torch.optim.Adam, label: int) -> None:
        assert self.logits is not None
        optimiser.zero_grad()
        loss = F.cross_entropy(self.logits, torch.tensor(label, device=self.device))
        with self._repeatable():
            loss.backward(inputs=optimiser.param_groups[0]["params"])
        optimiser.step()

    def _repeatable(self) -> AbstractContextManager[None]:
        """By default a GPU's convolutions keep three digits, and vary from run to run."""
        if not self.image.is_cuda:
            return nullcontext()
        return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)


def _lead(logits: Tensor) -> float:
    return (logits[1] - logits[0]).item()


def _stages(architecture: Architecture, rng: np.random.Generator) -> nn.Sequential:
    if not is_module(architecture.backbone):
        layers = starting_layers(architecture.backbone, architecture.shape, rng)
        return nn.Sequential(*(_stage(layer, architecture.layer_norm) for layer in layers))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        stages = locate(architecture.backbone)()
    if not isinstance(stages, nn.Sequential) or not len(stages):
        raise UsageError(f"{architecture.backbone}() must return a torch.nn.Sequential of stages.")
    return stages


def _stage(layer: Layer, layer_norm: bool = False) -> nn.Module:
    channels, inputs, kernel, _ = layer.weight.shape
    convolution = nn.Conv2d(inputs, channels, kernel, layer.stride, layer.padding, device="meta")
    convolution.weight = nn.Parameter(torch.tensor(layer.weight))
    convolution.bias = nn.Parameter(torch.tensor(layer.bias))
    if layer_norm:  # one group is the whole map
        norm = nn.GroupNorm(1, channels, NORM_EPSILON, affine=False)
        return nn.Sequential(convolution, norm, nn.ReLU())
    return nn.Sequential(convolution, nn.ReLU())


def _drawn(layer: L, rng: np.random.Generator) -> L:
    rows = linear(layer.in_features, layer.out_features, rng)
    layer.weight = nn.Parameter(torch.tensor(rows[:-1].T.copy()))
    layer.bias = nn.Parameter(torch.tensor(rows[-1]))
    return layer


@torch.no_grad()
def _map_shapes(
    stages: nn.Sequential, architecture: Architecture
) -> Sequence[tuple[int, int, int]]:
    """Return each stage's height, width and channels."""
    activity, shapes = torch.zeros(architecture.shape).permute(2, 0, 1)[None], []
    for number, stage in enumerate(stages):
        try:
            activity = stage(activity)
            _, channels, height, width = activity.shape
        except (RuntimeError, ValueError) as error:
            raise UsageError(
                f"Stage {number} of {architecture.backbone} failed ({error}). Each stage must "
                "take and return maps of shape (1, channels, height, width)."
            ) from error
        shapes.append((height, width, channels))
    return shapes
