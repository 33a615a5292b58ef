"""The Wisconsin Neural Network: a fast context sets the gains of a frozen CNN (Sommers et al.)."""

from dataclasses import dataclass, replace
from typing import Any

from mnemogym.agents.model import ELSEWHERE, Model, Preset
from mnemogym.agents.winn.cohort import ADAPTATION, FAMILIAR, SorterConfig, Sorters, check
from mnemogym.agents.winn.design import Design
from mnemogym.interface import Task
from mnemogym.settings import setting


@dataclass(frozen=True)
class WinnConfig(SorterConfig):
    context_size: int = setting(100, "Numbers in the context, c.", low=1, high=1000)
    context_rate: float = setting(0.01, "Adam's rate for the context.", low=0, high=10)
    context_decay: float = setting(1e-4, "Times c, added to the gradient of c.", low=0, high=10)
    train_backbone: bool = setting(False, "Whether the slow step moves the convolutions.")
    train_attention: bool = setting(True, "Whether it moves the attention, W and b.")
    train_readout: bool = setting(True, "Whether it moves the readout, R and r.")

    def design(self, task: Task) -> Design:
        parts = ("backbone", "attention", "readout")
        return replace(
            super().design(task),
            trained=tuple(part for part in parts if getattr(self, f"train_{part}")),
            context_size=self.context_size,
            context_rate=self.context_rate,
            context_decay=self.context_decay,
        )


def _preset(**settings: Any) -> Preset:
    return Preset("our reconstruction", settings, knows="" if "backbone" in settings else FAMILIAR)


MODEL = Model(
    "A frozen CNN whose gains follow a context inferred from errors (Sommers et al.).",
    WinnConfig,
    Sorters,
    presets={
        "WiNN-WCST-v0": {
            "reference": _preset(),
            "paper": _preset(backbone="generic"),
            "unfrozen": _preset(train_backbone=True),
            "random": _preset(backbone="random"),
            "random-unfrozen": _preset(backbone="random", train_backbone=True),
            "fixed-readout": _preset(train_readout=False),
            "fixed-attention": _preset(train_attention=False),
            "fixed-both": _preset(train_readout=False, train_attention=False),
        },
        ELSEWHERE: {
            "default": Preset("our reconstruction", {"backbone": "generic"}, knows=ADAPTATION)
        },
    },
    check=check,
    chunk=1,
    participants=10,
    search={"learning_rate": (1e-4, 1e-3, 1e-2), "context_rate": (0.01, 0.1)},
)
