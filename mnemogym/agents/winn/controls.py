"""WiNN's controls: the same CNN and readout with no context, so the weights do all the adapting."""

from typing import Any

from mnemogym.agents.model import ELSEWHERE, Model, Preset
from mnemogym.agents.winn import (
    ADAPTATION,
    BACKENDS,
    FAMILIAR,
    GRADED,
    NORMALISED,
    YES_OR_NO,
    check,
)
from mnemogym.agents.winn.config import CnnConfig

_FAST_RATES = {"fast": 1e-4, "fast-high": 1e-2, "fast-low": 1e-6}
_OUR_READING = (
    " Our reading of the paper's 101 updates: up to 100 while the answer is wrong, then one."
)


def _preset(note: str = "", **settings: Any) -> Preset:
    # With its weights frozen, a control has nothing left to infer a rule with.
    return Preset("our reconstruction", settings, {"context_tests": "none"}, knows=FAMILIAR + note)


MODEL = Model(
    "",
    CnnConfig,
    BACKENDS.build,
    presets={
        "WiNN-WCST-v0": {
            "slow": _preset(),
            **{
                name: _preset(_OUR_READING, max_inner_steps=100, learning_rate=rate)
                for name, rate in _FAST_RATES.items()
            },
            **{
                f"paper-{name}": _preset(
                    max_inner_steps=100, inner_loop="always", learning_rate=rate
                )
                for name, rate in _FAST_RATES.items()
            },
            "slow-layer-norm": _preset(NORMALISED, layer_norm=True),
            "fast-layer-norm": _preset(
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
