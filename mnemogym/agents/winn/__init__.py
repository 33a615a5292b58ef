"""The Wisconsin Neural Network: a fast context sets the gains of a frozen CNN (Sommers et al.).

`MODEL` is that network, and `CNN` its controls.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mnemogym.agents.backend import Backends
from mnemogym.agents.model import ELSEWHERE, Model, Preset
from mnemogym.agents.winn.backbone import SHIPPED, map_shapes, starting_layers
from mnemogym.agents.winn.cohort import Sorters
from mnemogym.agents.winn.config import CnnConfig, SorterConfig, WinnConfig, is_module
from mnemogym.errors import UsageError
from mnemogym.interface import Task

MAX_ATTENTION = 50_000_000  # weights; with Adam's moments and a probe's copy, 1.2 GB
FAMILIAR = "Its backbone was pretrained on the task's training scenes, without labels."
ADAPTATION = (
    "It learns from questions alone, taking the option nearer to the feedback as the label; "
    "vectors, joined with the two options, go through two random dense layers in place of the CNN."
)
NORMALISED = " Post hoc: layer normalisation was added to keep the fast CNN's ReLUs from dying."
YES_OR_NO = "its readout says only whether or not a stimulus obeys the rule"
GRADED = {role: role for role in ("loss", "loss_after_inner_loop", "inner_steps", "context")}

BACKENDS = Backends(
    __name__,
    Sorters,
    tested="36742b65",
    tolerance=1e-3,
    stock=lambda config: not is_module(config.backbone),
    limits={"max_inner_steps": 2},
    mirrored=("nn/winn.py",),
)


def check(config: SorterConfig, task: Task) -> None:
    if task.goal != "match":
        raise UsageError(
            "This model sorts stimuli by their labels, and this task gives payoffs. "
            "Use it on WiNN-WCST-v0, EGO-Flesch-v0 or EGO-Beukers-v0."
        )
    architecture = config.architecture(task)
    if not task.pixels:
        if config.backbone not in (*SHIPPED, "random"):
            raise UsageError(
                f"backbone={config.backbone!r} needs images, and this task shows vectors. "
                "Leave it out, or set the option observation=pixels."
            )
        return
    if is_module(architecture.backbone):
        from mnemogym.agents.winn.network import GatedCNN

        neurons = sum(
            GatedCNN(replace(architecture, context_size=0), np.random.default_rng(0)).sizes
        )
    else:
        layers = starting_layers(
            architecture.backbone, architecture.shape, np.random.default_rng(0)
        )
        neurons = sum(map(math.prod, map_shapes(layers, architecture.shape)[1:]))
    if neurons * architecture.context_size > MAX_ATTENTION:
        raise UsageError(
            f"{neurons:,} neurons times a context of {architecture.context_size:,} is past the "
            f"limit of {MAX_ATTENTION:,} attention weights. Use a smaller backbone or "
            "context_size."
        )


def _preset(**settings: Any) -> Preset:
    return Preset("our reconstruction", settings, knows="" if "backbone" in settings else FAMILIAR)


MODEL = Model(
    "",
    WinnConfig,
    BACKENDS.build,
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
            "layer-norm": Preset(
                "our reconstruction", {"layer_norm": True}, knows=FAMILIAR + NORMALISED
            ),
        },
        ELSEWHERE: {
            "default": Preset("our reconstruction", {"backbone": "generic"}, knows=ADAPTATION)
        },
    },
    check=check,
    two_options_because=YES_OR_NO,
    backend=BACKENDS.name,
    graded=GRADED,
    chunk=1,
    participants=10,
    search={"learning_rate": (1e-4, 1e-3, 1e-2), "context_rate": (0.01, 0.1)},
)


_FAST_RATES = {"fast": 1e-4, "fast-high": 1e-2, "fast-low": 1e-6}
_OUR_READING = (
    " Our reading of the paper's 101 updates: up to 100 while the answer is wrong, then one."
)


def _control(note: str = "", **settings: Any) -> Preset:
    # With its weights frozen, a control has nothing left to infer a rule with.
    return Preset("our reconstruction", settings, {"context_tests": "none"}, knows=FAMILIAR + note)


# The same CNN and readout with no context, so the weights do all the adapting.
CNN = Model(
    "",
    CnnConfig,
    BACKENDS.build,
    presets={
        "WiNN-WCST-v0": {
            "slow": _control(),
            **{
                name: _control(_OUR_READING, max_inner_steps=100, learning_rate=rate)
                for name, rate in _FAST_RATES.items()
            },
            **{
                f"paper-{name}": _control(
                    max_inner_steps=100, inner_loop="always", learning_rate=rate
                )
                for name, rate in _FAST_RATES.items()
            },
            "slow-layer-norm": _control(NORMALISED, layer_norm=True),
            "fast-layer-norm": _control(
                _OUR_READING + NORMALISED, max_inner_steps=100, layer_norm=True
            ),
        },
        ELSEWHERE: {
            "default": Preset("our reconstruction", {"backbone": "generic"}, knows=ADAPTATION)
        },
    },
    check=check,
    two_options_because=YES_OR_NO,
    backend=BACKENDS.name,
    graded=GRADED,
    chunk=1,
    participants=10,
    search={"learning_rate": (1e-4, 1e-3, 1e-2), "max_inner_steps": (0, 100)},
)
