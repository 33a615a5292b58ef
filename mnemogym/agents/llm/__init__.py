"""A causal language model as a participant: it reads its session, and presses a key."""

from collections.abc import Sequence
from importlib.util import find_spec

from mnemogym.agents.llm.config import Config
from mnemogym.agents.model import ELSEWHERE, Model, Preset
from mnemogym.errors import UsageError, install_hint
from mnemogym.interface import Cohort, Setup

_STEP_SECONDS = 0.1  # about what the smallest useful models take on one core


# Both import on use, so that listing the model needs neither the extra nor PyTorch.
def _pin(config: Config) -> Config:
    if find_spec("transformers") is None:
        raise UsageError(f"The agent llm needs transformers. {install_hint('llm')}")
    from mnemogym.agents.llm.source import pinned

    return pinned(config)


def _build(configs: Sequence[Config], setup: Setup) -> Cohort:
    shared = _pin(configs[0])
    from mnemogym.agents.llm.cohort import Readers

    return Readers(shared, [config.temperature for config in configs], setup.device)


_KNOWS = (
    "It reads the instructions and each step in words, with whatever it has learnt from its "
    "training text, which may describe these experiments."
)

MODEL = Model(
    "",
    Config,
    _build,
    {ELSEWHERE: {"default": Preset("our reconstruction", knows=_KNOWS)}},
    chunk=1,
    participants=10,
    backend=lambda *_: "transformers",
    seconds=lambda config, task, steps: _STEP_SECONDS * steps,
    pin=_pin,
    cautions={
        "dropped_steps": (
            "Sessions outgrew the context of {model}, {context:,} tokens, so their oldest steps "
            "were dropped. The column dropped_steps counts them."
        )
    },
)
