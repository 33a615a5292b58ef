"""Participants who keep the pairs that they saw, and train a network on them before answering."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from mnemogym.agents.choice import choose
from mnemogym.agents.sparsity.config import Response, SparsityConfig
from mnemogym.agents.sparsity.training import Trainer, initial_weights
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Observation, Setup, Tensors
from mnemogym.settings import each


class SparsityCohort:
    """One network a participant. To earn, it has two more items: being paid, and not being paid."""

    def __init__(self, configs: Sequence[SparsityConfig], setup: Setup, backend: Any):
        self.items, self.earns = setup.task.size("stimulus"), setup.task.goal == "earn"
        self.choice, self.temperature = configs[0].choice, each(configs, "temperature")
        self.log = setup.log
        widths = configs[0].widths(self.items + 2 * self.earns)
        self.trainers = [
            Trainer(
                config, backend.Network(config, initial_weights(widths, rng), setup.device), rng
            )
            for config, rng in zip(configs, setup.rngs, strict=True)
        ]
        # The steps that someone has yet to train on, and who has.
        self.stimuli: list[Array] = []
        self.feedback: list[Array] = []
        self.untrained: list[Array] = []
        self.waiting = np.zeros(len(configs), int)
        self.affinity = np.zeros((len(configs), self.items, self.items))  # of [cue, option]
        self.members = np.arange(len(configs))
        self.value = np.zeros(len(configs))

    def act(self, observation: Observation) -> Array:
        asked = observation["asked"][:, 0] > 0
        self.value = np.zeros(len(asked))
        if asked.any():
            self._study(asked)
            by_option = self.affinity[self.members, observation["stimulus"].argmax(axis=1)]
            self.value = (by_option * (observation["option_1"] - observation["option_0"])).sum(1)
        return choose(self.value, self.temperature)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        shown = after["feedback_shown"][:, 0] > 0
        if shown.any():
            self.stimuli.append(observation["stimulus"].copy())
            self.feedback.append(after["feedback"].copy())
            self.untrained.append(shown)
            self.waiting += shown

    def columns(self) -> dict[str, Array]:
        return {"preference": self.value}

    def representations(self, catalogue: Array | None) -> Tensors:
        """Return the responses to the catalogue: now, after pretraining, and every fifth epoch.

        `output[cue, item]` is raw, and `retrieval` its softmax over all items.
        """
        histories = [trainer.history for trainer in self.trainers]
        if catalogue is None or not all(history.snapshots for history in histories):
            return {}
        members = []
        for trainer, items in zip(self.trainers, catalogue.argmax(axis=2), strict=True):
            (hidden, output), among = trainer.network.respond(), np.ix_(items, items)
            course = trainer.history.snapshots
            members.append(
                {
                    "hidden": hidden[items],
                    "hidden_before": trainer.history.before[items],
                    "output": output[among],
                    "retrieval": scipy.special.softmax(output, axis=1)[among],
                    "hidden_by_epoch": np.array([z[items] for z, _ in course], np.float16),
                    "output_by_epoch": np.array([y[among] for _, y in course], np.float16),
                }
            )
        return {name: np.stack([member[name] for member in members]) for name in members[0]}

    def _study(self, asked: Array) -> None:
        """Train those who are asked on their new pairs. Batch norm needs two, so one must wait."""
        learners = np.flatnonzero(asked & (self.waiting > 1))
        if not len(learners):
            return
        novices = [self.trainers[i] for i in learners if not self.trainers[i].history.training]
        stimuli, feedback, untrained = map(np.array, (self.stimuli, self.feedback, self.untrained))
        for member in learners:
            trainer, steps = self.trainers[member], untrained[:, member]
            trainer.study(_which(stimuli[steps, member]), self._targets(feedback[steps, member]))
            self.affinity[member] = self._affinity(trainer.network.respond())
        untrained[:, learners], self.waiting[learners] = False, 0
        needed = untrained.any(axis=1)
        self.stimuli, self.feedback = list(stimuli[needed]), list(feedback[needed])
        self.untrained = list(untrained[needed])
        for phase in ("pretraining", "training") if novices else ():
            curves = zip(*(getattr(trainer.history, phase) for trainer in novices), strict=False)
            for epoch, results in enumerate(curves):
                loss, accuracy = np.mean(results, axis=0)
                self.log(f"{phase}/loss", float(loss), epoch)
                self.log(f"{phase}/accuracy", float(accuracy), epoch)

    def _targets(self, feedback: Array) -> Array:
        if self.earns:  # the last entry is the payoff, and what it leaves is "not paid"
            feedback = np.column_stack([feedback, np.maximum(1 - feedback.sum(axis=1), 0)])
        return (feedback / feedback.sum(axis=1, keepdims=True)).astype(np.float32)

    def _affinity(self, response: Response) -> Array:
        hidden, output = (array.astype(np.float64) for array in response)
        if self.earns:  # the chance that a chain of retrievals from the option ends in being paid
            moves = scipy.special.softmax(output, axis=1)[: self.items]
            return np.linalg.solve(np.eye(self.items) - moves[:, :-2], moves[:, -2])
        if self.choice == "retrieval":
            retrieval = scipy.special.softmax(output, axis=1)
            return retrieval + retrieval.T
        return cosines(hidden)


def cosines(hidden: Array) -> Array:
    """Return the cosine of every two rows, and 0 for a row of zeros."""
    length = np.linalg.norm(hidden.astype(np.float64), axis=-1, keepdims=True)
    unit = hidden / np.where(length == 0, 1, length)
    # Rounding lets codes that are equal but for the last bit of a sum tie.
    return (unit @ unit.swapaxes(-1, -2)).round(12)


def _which(stimuli: Array) -> Array:
    items = stimuli.argmax(axis=1)
    if np.count_nonzero(stimuli) != len(items) or (stimuli.max(axis=1) != 1).any():
        raise UsageError("sparsity needs one-hot stimuli. Use it on a task that has them.")
    return items
