"""The feed-forward networks of Noh, Zhou et al. (2026), of any capacity and sparsity."""

from itertools import pairwise
from math import prod

from mnemogym.agents.backend import Backends
from mnemogym.agents.model import ELSEWHERE, Model, Preset
from mnemogym.agents.sparsity.cohort import SparsityCohort
from mnemogym.agents.sparsity.config import SparsityConfig
from mnemogym.errors import UsageError
from mnemogym.interface import Task
from mnemogym.registry import locate

BACKENDS = Backends(
    __name__,
    SparsityCohort,
    tested="56468e39",
    tolerance=1e-3,
    stock=lambda config: not config.module,
    # Batch norm on the two or three pairs between questions would magnify rounding.
    limits={"pretraining_epochs": 3, "epochs": 3, "later_epochs": 0},
    one_hot=True,
    mirrored=("nn/sparsity.py",),
)

_PRINTED = {"penalty": 1.0, "epochs": 100, "lowest_rate": 5e-5}
_AUTHORS_DIRECTIONS = {"directions": "authors"}
_FITTED = (
    "The paper prints no scale for the penalty; {} fitted to the activations and ties in the "
    "authors' archived results, and to no finding."
)


def _check(config: SparsityConfig, task: Task) -> None:
    items = task.shape("stimulus")
    feedback = (task.size("stimulus") + (task.goal == "earn"),)
    if task.pixels or task.shape("option_0") != items or task.shape("feedback") != feedback:
        raise UsageError(
            "sparsity learns which one-hot item follows which, and here stimuli, options and "
            "feedback are not such items. Use it on a Sparsity environment, EGO-Beukers-v0 or "
            "EGO-Momennejad-v0."
        )
    if config.module:
        from mnemogym.agents.sparsity.network import PairNetwork

        found = locate(config.module)
        if not (isinstance(found, type) and issubclass(found, PairNetwork)):
            raise UsageError(
                f"module={config.module} must name a subclass of PairNetwork, which is in "
                f"{PairNetwork.__module__}."
            )


def _memory(config: SparsityConfig, task: Task, steps: int) -> float:
    """Return one participant's bytes: the pairs, dropout masks, weights and room for a batch."""
    widths = config.widths(task.size("stimulus"))
    units, weights = sum(widths[1:-1]), sum(map(prod, pairwise(widths)))
    batch = min(config.batch_size, steps)
    return steps * (24 * widths[0] + 3 * units) + 12 * weights + 16 * batch * units


MODEL = Model(
    "",
    SparsityConfig,
    BACKENDS.build,
    presets={
        "Sparsity-Triads-v0": {
            "reference": Preset("our fit", {}, _AUTHORS_DIRECTIONS, knows=_FITTED.format("it is")),
            "script": Preset("authors' code", {"penalty": 0.1}, _AUTHORS_DIRECTIONS),
            "paper": Preset("printed", _PRINTED),
        },
        "Sparsity-GraphDistance-v0": {
            "reference": Preset(
                "our fit",
                {"penalty": 0.1, "epochs": 20, "embedding": 12},
                knows=_FITTED.format("it and the epochs are"),
            ),
            "script": Preset("authors' code", {"epochs": 25}),
            "paper": Preset("printed", _PRINTED),
        },
        ELSEWHERE: {
            "default": Preset(
                "our reconstruction",
                knows="It makes one pass over the pairs that arrive between questions. In `earn` "
                "tasks it picks the option whose chain of retrievals is more likely to end "
                "in a payoff.",
            )
        },
    },
    check=_check,
    two_options_because="its preference compares a target with a single foil",
    backend=BACKENDS.name,
    memory=_memory,
    search={
        "choice": ("similarity", "retrieval"),
        "learning_rate": (0.001, 0.01),
        "later_epochs": (1, 20),
    },
)
