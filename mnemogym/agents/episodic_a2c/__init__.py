"""A network that learns when to encode and when to retrieve (Lu, Norman & Shohamy)."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mnemogym.agents.backend import Backends, MadeUpSessions
from mnemogym.agents.episodic_a2c.cohort import EpisodicCohort, roll_out
from mnemogym.agents.episodic_a2c.config import EpisodicConfig
from mnemogym.agents.model import ELSEWHERE, Model, Preset, Pretraining, Training
from mnemogym.errors import UsageError
from mnemogym.interface import Setup, Task, Tensors
from mnemogym.memory.colours import check_colours


class _PretrainedBackends(Backends):
    """Compares the two on untrained weights, both as participants and in training."""

    def trace(
        self, backend: Any, configs: Sequence[Any], task: Task, weights: Tensors | None = None
    ) -> Iterator[Any]:
        from mnemogym.agents.episodic_a2c import kernel, training

        rng = np.random.default_rng(0)
        autoencoder, networks = training.initial_model(configs[0], task, rng, kernel, "cpu")
        setup = Setup(task, rng.spawn(4), autoencoder | networks.tensors())
        yield from super().trace(backend, configs, task, setup.weights)
        played, *rest = roll_out(configs[0], setup, MadeUpSessions(task, 4), backend)
        yield from (column[played.asked] for column in (*played, *rest))


BACKENDS = _PretrainedBackends(
    __name__,
    EpisodicCohort,
    tested="7e1a96d1",
    tolerance=1e-4,
    mirrored=(
        "agents/episodic_a2c/cohort.py",
        "nn/episodic_policy.py",
        *(f"memory/{name}.py" for name in ("autoencoder", "colours", "familiarity", "store")),
    ),
)


def _train(config: EpisodicConfig, training: Training) -> Iterator[tuple[int, Tensors]]:
    from mnemogym.agents.episodic_a2c.training import train  # playing needs no PyTorch

    return train(config, training, BACKENDS)


def _check(config: EpisodicConfig, task: Task) -> None:
    if task.goal != "earn" or task.pixels:
        raise UsageError(
            "episodic-a2c remembers what options paid, so it needs payoffs as feedback and "
            "vectors as stimuli. Use it on an EpisodicPolicy environment."
        )
    check_colours(config, task.size("option_0"))


def _memory(config: EpisodicConfig, task: Task, steps: int) -> float:
    """Return one participant's bytes, if every card is stored."""
    return steps * (4 * task.size("option_0") + 200)


_KNOWS = "It tells scenes from cards, and a card's object from its colour."
_PLAIN = Preset("our reconstruction", knows=_KNOWS)

MODEL = Model(
    "",
    EpisodicConfig,
    BACKENDS.build,
    presets={
        "EpisodicPolicy-DuncanShohamy-v0": {
            "reference": _PLAIN,
            "paper": _PLAIN,
        },
        "EpisodicPolicy-LuckyColor-v0": {
            "reference": Preset(
                "our reconstruction",
                {"colour_rule": "mirrored"},
                tuned_on=("lucky-color-reversal",),
                knows=f"{_KNOWS} It assumes that when one colour pays more, the other pays less. "
                "Post hoc: chosen to reproduce the finding on reversals.",
            ),
            "paper": _PLAIN,
        },
        ELSEWHERE: {
            "reference": Preset(
                "our reconstruction",
                {"colours": 0, "autoencoder_units": 4},
                knows="Each option is treated as a card without a colour. The model can encode "
                "only the outcomes of its choices.",
            )
        },
    },
    check=_check,
    two_options_because="its policy network reads a left and a right card",
    graded={role: role for role in ("retrieved", "card_familiarity", "left_recalled")},
    backend=BACKENDS.name,
    memory=_memory,
    chunk=100,
    participants=1000,
    pretraining=Pretraining(_train, steps=352_000, models=10),
    search={"autoencoder_rate": (0.1, 0.5, 1.0), "discount": (0.5, 0.9)},
)
