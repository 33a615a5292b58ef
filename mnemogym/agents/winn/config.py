"""The settings of WiNN and of its controls, and the network that follows from them."""

from dataclasses import dataclass, replace
from typing import Literal

from mnemogym.agents.backend import BACKEND_HELP
from mnemogym.errors import UsageError
from mnemogym.interface import Task
from mnemogym.settings import Settings, setting

VECTOR_KEYS = ("stimulus", "option_0", "option_1")  # the input, where a task shows no images


@dataclass(frozen=True)
class Architecture:
    """WiNN, or with `context_size` 0 a plain CNN.

    Attributes:
        backbone: As the setting of that name.
        shape: The input's height, width and channels.
        trained: The parts that a weight step moves: `backbone`, `attention`, `readout`.
        learning_rate: Adam's rate for a weight step.
        layer_norm: As the setting of that name.
        context_size: The number of entries in the context.
        context_rate: Adam's rate for a context step.
        context_decay: The context's weight decay.
    """

    backbone: str
    shape: tuple[int, ...]
    trained: tuple[str, ...]
    learning_rate: float
    layer_norm: bool
    context_size: int = 0
    context_rate: float = 0.0
    context_decay: float = 0.0


@dataclass(frozen=True)
class SorterConfig(Settings):
    backbone: str = setting(
        "scenes",
        "The CNN for images is `scenes`, `generic`, `random`, a safetensors file, or "
        "`module:function` for your own in PyTorch. Vectors go through two random dense layers.",
    )
    layer_norm: bool = setting(
        False, "Whether each layer is scaled to mean 0 and variance 1 before its ReLU."
    )
    learning_rate: float = setting(1e-4, "Adam's learning rate for the weights.", low=0, high=10)
    max_inner_steps: int = setting(
        100, "The most steps that the inner loop takes on one image.", low=0, high=10_000
    )
    inner_loop: Literal["until-right", "always"] = setting(
        "until-right",
        "Whether the inner loop stops at a correct answer (`until-right`) or `always` takes all "
        "its steps.",
    )
    temperature: float = setting(
        0.0, "The softmax temperature of the choice, in logits. At 0 the larger logit wins.", low=0
    )
    backend: Literal["auto", "torch"] = setting("auto", BACKEND_HELP)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.layer_norm and is_module(self.backbone):
            raise UsageError(
                f"layer_norm cannot reach into the stages of {self.backbone}. Leave it out, and "
                "put torch.nn.GroupNorm(1, channels) where you want it."
            )

    def architecture(self, task: Task) -> Architecture:
        """Return a plain CNN, all of which is trained."""
        shape = task.shape("stimulus") if task.pixels else (1, 1, sum(map(task.size, VECTOR_KEYS)))
        trained = ("backbone", "readout")
        return Architecture(self.backbone, shape, trained, self.learning_rate, self.layer_norm)


@dataclass(frozen=True)
class WinnConfig(SorterConfig):
    context_size: int = setting(100, "The number of entries in the context, c.", low=1, high=1000)
    context_rate: float = setting(0.01, "Adam's learning rate for the context.", low=0, high=10)
    context_decay: float = setting(
        1e-4, "The context's weight decay: this times c is added to its gradient.", low=0, high=10
    )
    train_backbone: bool = setting(False, "Whether the slow step updates the convolutions.")
    train_attention: bool = setting(True, "Whether the slow step updates the attention, W and b.")
    train_readout: bool = setting(True, "Whether the slow step updates the readout, R and r.")

    def architecture(self, task: Task) -> Architecture:
        parts = ("backbone", "attention", "readout")
        return replace(
            super().architecture(task),
            trained=tuple(part for part in parts if getattr(self, f"train_{part}")),
            context_size=self.context_size,
            context_rate=self.context_rate,
            context_decay=self.context_decay,
        )


@dataclass(frozen=True)
class CnnConfig(SorterConfig):
    max_inner_steps: int = setting(
        0,
        "The most extra weight updates on an image, before the one that every labelled image gets.",
        low=0,
        high=10_000,
    )


def is_module(backbone: str) -> bool:
    """Return whether a backbone is a user's PyTorch module."""
    return ":" in backbone and not backbone.endswith(".safetensors")
