"""The network of `network.py` on the kernels, with gradients worked out by hand."""

import math
from collections.abc import Sequence

import numpy as np

from mnemogym.agents.winn import kernels
from mnemogym.agents.winn.backbone import Layer, backbone, map_shapes
from mnemogym.agents.winn.design import Design, linear
from mnemogym.interface import Array, Tensors


class CompiledNetwork:
    """Keeps the gains between trials, and the first layer's activity between context steps."""

    def __init__(self, design: Design, rng: np.random.Generator):
        self.design = design
        layers = backbone(design.backbone, design.shape, rng)
        self.plan, (neurons, _, patches) = _plan(layers, design.shape)
        features = len(layers[-1].bias)
        self.weights = {
            "backbone": np.concatenate([_flat(layer) for layer in layers]),
            "readout": linear(features, 2, rng),
        }
        self.context = np.ones(design.context_size, np.float32)
        self.gains = _zeros(neurons)
        self.gains += 1
        if design.context_size:
            self.weights["attention"] = _zeros(design.context_size + 1, neurons)
            self.weights["attention"] += linear(design.context_size, neurons, rng)
            self._attend()
        self.moments = {part: _zeros(2, *self.weights[part].shape) for part in design.trained}
        self.context_moments = _zeros(2, design.context_size)
        self.context_steps, self.weight_steps = np.array(0), np.array(0)

        self.image, self.pooled = _zeros(math.prod(design.shape)), _zeros(features)
        self.patches, self.scratch = _zeros(patches), _zeros(patches)
        self.hidden, self.gated, self.d_activity, self.d_gains = (_zeros(neurons) for _ in range(4))
        self.gradients = {
            part: np.zeros_like(self.weights[part]) for part in ("backbone", "readout")
        }
        self.valid_layers = 0
        self.value = 0.0

    def see(self, image: Array) -> None:
        self.image, self.valid_layers = image.ravel(), 0

    def respond(self) -> float:
        self.value = kernels.forward(
            self.plan,
            self.valid_layers,
            self.image,
            self.weights["backbone"],
            self.weights["readout"],
            self.gains,
            self.patches,
            self.hidden,
            self.gated,
            self.pooled,
        )
        self.valid_layers = 1
        return self.value

    def step_context(self, label: int) -> None:
        self._backward(label, into_backbone=False)
        gradient = self.weights["attention"][:-1] @ self.d_gains
        gradient += self.design.context_decay * self.context
        self.context_steps += 1
        step = int(self.context_steps)
        kernels.adam(self.context, self.context_moments, gradient, self.design.context_rate, step)
        self._attend()

    def step_weights(self, label: int) -> None:
        self._backward(label, into_backbone="backbone" in self.moments)
        self.weight_steps += 1
        rate, step = self.design.learning_rate, int(self.weight_steps)
        for part, moments in self.moments.items():
            weights = self.weights[part]
            if part == "attention":
                kernels.adam_attention(
                    weights, moments, self.context, self.d_gains, self.gains, rate, step
                )
            else:
                gradient = self.gradients[part].ravel()
                kernels.adam(weights.ravel(), moments.reshape(2, -1), gradient, rate, step)
        self.valid_layers = 0

    def state(self) -> Tensors:
        return {name: values.copy() for name, values in self._changing().items()}

    def restore(self, state: Tensors) -> None:
        for name, values in self._changing().items():
            values[...] = state[name]

    def _changing(self) -> Tensors:
        # The gains too: summed afresh, they would round differently from an unbroken session's.
        names = ("context", "context_moments", "context_steps", "weight_steps", "gains")
        tensors = {name: getattr(self, name) for name in names}
        for part, moments in self.moments.items():
            tensors |= {part: self.weights[part], f"{part}_moments": moments}
        return tensors

    def _attend(self) -> None:
        attention = self.weights["attention"]
        np.dot(self.context, attention[:-1], self.gains)
        self.gains += attention[-1]
        self.gains += 1

    def _backward(self, label: int, into_backbone: bool) -> None:
        kernels.backward(
            self.plan,
            self.value if label else -self.value,
            label,
            self.weights["backbone"],
            self.weights["readout"],
            self.gains,
            self.patches,
            self.hidden,
            self.pooled,
            self.scratch,
            self.d_activity,
            self.d_gains,
            self.gradients["readout"],
            self.gradients["backbone"][: None if into_backbone else 0],
        )


def _plan(layers: Sequence[Layer], shape: tuple[int, ...]) -> tuple[Array, list[int]]:
    """Return the kernels' table of layers, and the total neurons, weights and patch entries."""
    shapes, rows, starts = map_shapes(layers, shape), [], np.zeros(3, int)
    for layer, below, above in zip(layers, shapes, shapes[1:], strict=False):
        rows.append([*below, *above, layer.weight.shape[2], layer.stride, layer.padding, *starts])
        places, channels, fan_in = above[0] * above[1], above[2], layer.weight[0].size
        starts = starts + np.array([places * channels, (fan_in + 1) * channels, places * fan_in])
    return np.array(rows, np.int64), starts.tolist()


def _flat(layer: Layer) -> Array:
    return np.concatenate([layer.weight.transpose(2, 3, 1, 0).ravel(), layer.bias])


def _zeros(*shape: int) -> Array:
    """Return float32 zeros that start on a cache line, which makes the slow step a fifth faster."""
    size = math.prod(shape)
    room = np.zeros(size + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][:size].reshape(shape)
