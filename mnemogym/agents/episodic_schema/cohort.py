"""One step of the episodic-schema model, from the stimulus to what is learnt.

Equation numbers are those of docs/models/episodic-schema.md.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import cast

import numpy as np
from gymnasium.spaces import Box

from mnemogym.agents.episodic_schema.attention import Attention
from mnemogym.agents.episodic_schema.causes import NOW, Causes
from mnemogym.agents.episodic_schema.config import SchemaConfig
from mnemogym.agents.episodic_schema.store import Store
from mnemogym.agents.latents import Latents
from mnemogym.interface import Array, Observation, Setup, Tensors
from mnemogym.settings import each

READS = 3  # in a whole chain
_SETTINGS = np.dtype([(spec.name, np.float64) for spec in fields(SchemaConfig)])


class EpisodicSchema:
    """Infer the latent cause, retrieve from its schema and from similar episodes, and answer."""

    def __init__(self, configs: Sequence[SchemaConfig], setup: Setup):
        task, members = setup.task, len(configs)
        self.settings = np.zeros(members, _SETTINGS)  # as the kernels take them
        self.p = {name: each(configs, name) for name in _SETTINGS.names or ()}
        if self.p["spread"].any() or self.p["cue_spread"].any():  # or a fit needs only one draw
            trait = np.array([rng.standard_normal() for rng in setup.rngs])  # z, the random effect
            self.p["sensitivity"] *= np.exp(self.p["spread"] * trait)
            self.p["cue_weight"] *= np.exp(self.p["cue_spread"] * trait)
        for name, values in self.p.items():
            self.settings[name] = values

        self.earns, self.relative = task.goal == "earn", configs[0].relative
        stimulus, self.option = task.size("stimulus"), task.size("option_0")
        self.keys = task.option_keys
        self.others = (1 - np.eye(task.n_options)) / (task.n_options - 1)  # weights of their mean
        self.reads = READS if stimulus == self.option else 1  # can an outcome be a stimulus?
        cue = self.option if self.earns else stimulus
        self.item = 0 if self.earns and self.reads == 1 else self.option  # what schemas predict
        space = cast(Box, task.observation_space["stimulus"])
        self.low = space.low.ravel().astype(float)
        self.range = np.where(space.high > space.low, space.high - space.low, 1.0).ravel()

        self.causes = Causes(self.settings, stimulus, cue, self.item)
        self.worths = np.zeros((members, cue))  # V, which all causes share
        self.episodes = Store(members, cue, self.item + self.earns + 1)  # s y, then the strength s
        self.stimuli = Store(members, stimulus, self.option)  # each with its habit, H
        self.attention = Attention(self.settings, self.reads, task.n_options)
        self.signed, self.unsigned = np.zeros((2, members, cue))  # sums over all cues
        self.salience = np.ones((members, cue))
        self.payoffs, self.paid = np.zeros((2, members))  # their sum and their number
        self.everyone, self.missed = np.ones(members, bool), np.zeros(members, bool)
        self.frozen = False
        self.latents = Latents(
            setup, "prediction_error", "belief_change", "retrieval_gain", "encoding_strength"
        )
        self.last_belief = self.causes.beliefs[:, NOW].copy()

    def act(self, observation: Observation) -> Array:
        self.stimulus = _vectors(observation["stimulus"])
        self.scaled = (self.stimulus - self.low) / self.range
        self.causes.observe(observation["start"][:, 0] > 0, self.scaled)
        habit, nearest = self.stimuli.read(self.stimulus[:, None], self.p["width"])
        # Eq. 7. A familiar stimulus favours retrieval, and a novel one encoding.
        familiarity = np.exp(-self.p["sharpness"] * np.minimum(nearest[:, 0], 1e300))
        self.retrieval = self.p["gain"] * (1 - self.p["gate"] * (1 - familiarity))
        self.encoding = 1 - self.p["gate"] * familiarity

        self.asked = observation["asked"][:, 0] > 0
        self.answer = np.full((len(self.asked), len(self.keys)), 1 / len(self.keys))
        if self.asked.any():
            options = np.array([observation[key] for key in self.keys], np.float64)
            leads = self._leads(options.reshape(*options.shape[:2], -1))
            p = self.attention.answer(leads, np.vecdot(habit[:, 0], self.directions))
            np.copyto(self.answer, p, where=self.asked[:, None])
        return self.answer

    def _leads(self, options: Array) -> Array:
        """Eq. 10: how far each later option leads option 0: (options - 1, members, beliefs, reads).

        `options` has the shape (options, members, entries).
        """
        self.options, first, gaps = options, options[0], options[1:] - options[0]
        n, total = len(options), gaps.sum(axis=0)
        between_pairs = n * np.vecdot(gaps, gaps).sum(axis=0) - np.vecdot(total, total)
        distance = np.sqrt(np.maximum(between_pairs / math.comb(n, 2), 1e-12))[:, None]  # its RMS
        self.directions = gaps / distance  # e
        self.middles = np.vecdot(first + gaps / 2, self.directions)
        if self.earns:
            earnings = np.array([self._earnings(option) for option in options])
            return earnings[1:] - earnings[0]
        along = [np.vecdot(y, self.directions[:, :, None]) for y in self._chain(self.stimulus)]
        beyond = np.stack(along, axis=3).cumsum(axis=3) - self.middles[..., None, None]
        return beyond * distance[..., None] ** (-1 if self.relative else 1)

    def _read(self, cues: Array, retrieval: Array) -> Array:
        """Eq. 8: blend the schemas' prediction with similar episodes, under both beliefs."""
        recalled = self.episodes.read(cues, self.p["sharpness"])[0] * retrieval[:, None, None]
        salient = cues * self.salience[:, None]
        predicted = self.causes.predict(salient)
        if self.earns:
            payoff = np.broadcast_to(np.vecdot(salient, self.worths[:, None]), (len(cues), 2))
            predicted = np.dstack([predicted, payoff])
        return (predicted + recalled[..., :-1]) / (1 + recalled[..., -1:])

    def _chain(self, first: Array, retrieval: Array | None = None) -> Iterator[Array]:
        """Yield reads as (members, beliefs, outcome size), each cued by the item of the last."""
        retrieval = self.retrieval if retrieval is None else retrieval
        outcome = self._read(first[:, None], retrieval)
        yield outcome
        for _ in range(self.reads - 1):
            outcome = self._read(self._hoped_for(outcome) if self.earns else outcome, retrieval)
            yield outcome

    def _hoped_for(self, outcome: Array) -> Array:
        """Eq. 9: tilt an item towards the entries that are worth more."""
        item = outcome[..., :-1]
        tilted = item * np.exp(self.p["optimism"][:, None] * self.worths)[:, None]
        before, after = (np.abs(x).sum(axis=2, keepdims=True) for x in (item, tilted))
        return tilted * before / np.maximum(after, 1e-300)

    def _earnings(self, option: Array) -> Array:
        """Return the sum of the payoffs up to each read of a chain."""
        return np.dstack([outcome[..., -1] for outcome in self._chain(option)]).cumsum(axis=2)

    def miss(self, missed: Array) -> None:
        self.missed = missed

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        shown, feedback = after["feedback_shown"][:, 0] > 0, _vectors(after["feedback"])
        self._adapt(action, shown, feedback)
        if shown.any():
            cue, outcome = self.stimulus, feedback
            if self.earns:
                cue, outcome = self._learn_payoff(action, shown, feedback)
            else:
                self._track_salience(cue * shown[:, None])
            salient, item = cue * self.salience, np.ascontiguousarray(outcome[:, : self.item])
            if self.latents:
                errors = outcome - self._read(cue[:, None], self.retrieval)[:, NOW]
                error = errors[:, -1] if self.earns else np.linalg.norm(errors, axis=1)
                self.latents.note(shown, prediction_error=error, encoding_strength=self.encoding)
            self.causes.weigh(shown, salient, item)
            if not self.frozen:
                self.causes.learn(shown, self.scaled, salient, item)
            trace = np.column_stack([outcome * self.encoding[:, None], self.encoding])
            self.episodes.write(shown, cue, trace, 1 - self.p["decay"])
        self.causes.follow()
        if self.latents:
            before, self.last_belief = self.last_belief, self.causes.beliefs[:, NOW].copy()
            change = np.abs(self.last_belief - before).sum(axis=1) / 2
            self.latents.note(belief_change=change, retrieval_gain=self.retrieval)

    def _adapt(self, action: Array, shown: Array, feedback: Array) -> None:
        """Move attention and the habit (Eqs. 13 and 14). The stimulus becomes familiar."""
        change = np.zeros((len(shown), self.option))
        if self.asked.any():
            taken = np.where(self.asked & ~self.missed, action, -1)
            nearness = np.vecdot(feedback[:, : self.option], self.directions) - self.middles
            taught = self.asked & shown & (not self.earns)
            steps = self.attention.update(self.asked, taken, taught, nearness, self.answer)
            change, self.missed = np.einsum("on,oni->ni", steps, self.directions), ~self.everyone
        self.stimuli.write(self.everyone, self.stimulus, change, 1 - self.p["fade"] * self.asked)

    def _learn_payoff(self, action: Array, shown: Array, feedback: Array) -> tuple[Array, Array]:
        """Eq. 6. Return the step's cue, and its outcome as the item and then the payoff."""
        asked = self.asked[:, None]
        # Without a question, the payoff belongs to what was watched.
        cue, rival = self.stimulus if self.item else feedback[:, :-1], 0.0
        if asked.any():
            chosen = self.options[action, np.arange(len(action))]
            others = np.einsum("no,oni->ni", self.others[action], self.options)
            cue, rival = np.where(asked, chosen, cue), others * asked
        item = feedback[:, : self.item] * ~asked  # a chosen option leads nowhere
        self.payoffs += feedback[:, -1] * shown
        self.paid += shown
        payoff = feedback[:, -1] - self.payoffs / np.maximum(self.paid, 1)
        self._track_salience(cue * shown[:, None])
        if not self.frozen:
            salient = cue * self.salience
            rate = self.p["payoff_rate"] * shown / np.maximum(1, np.vecdot(salient, salient))
            step = rate * (payoff - np.vecdot(salient, self.worths))
            self.worths += step[:, None] * (salient - rival * self.salience)
        return cue, np.column_stack([item, payoff])

    def _track_salience(self, cue: Array) -> None:
        """An entry whose sign keeps changing counts for little in a schema."""
        self.signed += cue
        self.unsigned += np.abs(cue)
        if (varies := self.signed != self.unsigned).any():
            steady = np.abs(self.signed) / np.maximum(self.unsigned, 1e-300)
            self.salience = np.where(varies, steady ** self.p["salience"][:, None], 1.0)

    def freeze(self) -> None:
        self.frozen = True

    def columns(self) -> dict[str, Array]:
        return {"cause": self.causes.tally["likeliest"]} | self.latents.columns()

    def representations(self, catalogue: Array | None) -> Tensors:
        """`hidden` is what a stimulus brings to mind: its discounted reads, and itself."""
        if catalogue is None or self.earns:
            return {}
        hidden = []
        for stimulus in map(_vectors, catalogue.swapaxes(0, 1)):
            reads = enumerate(self._chain(stimulus, self.p["gain"]))
            evoked = sum(self.p["onward"][:, None] ** r * y[:, NOW] for r, y in reads)
            hidden.append(evoked + stimulus if self.reads > 1 else evoked)
        return {"hidden": np.stack(hidden, axis=1).astype(np.float32)}


def _vectors(values: Array) -> Array:
    return np.array(values, np.float64, order="C").reshape(len(values), -1)
