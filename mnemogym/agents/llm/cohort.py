"""What happens on a trial: the transcript grows, and the model continues it with a key."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np

from mnemogym.agents.choice import choose
from mnemogym.agents.llm.config import Config
from mnemogym.agents.llm.network import KeyValueCache, Network, Tokens, shared_network
from mnemogym.errors import UsageError
from mnemogym.interface import CUE, Array, Observation, Tensors, View, answer_line


@dataclass(frozen=True)
class AskedStep:
    """A step that wants an answer.

    Attributes:
        step: Its number in the transcript.
        first: The oldest step that is still in the context.
        tokens: Its own text, as far as the key.
        end: The length of its whole prompt, in tokens.
    """

    step: int
    first: int
    tokens: Tokens
    end: int


class Transcript:
    """One participant's session so far, in tokens, and the part of it that fits in the context.

    Attributes:
        question: The present step, if it is one.
        dropped: How many of the oldest steps no longer fit.
    """

    def __init__(self, network: Network, config: Config, instructions: str, keys: tuple[str, ...]):
        self.network, self.config, self.keys = network, config, keys
        self.key_tokens = network.key_tokens(keys)
        self.opening = network.opening(instructions)
        self.steps: list[Tokens] = []
        self.answered: list[AskedStep] = []
        self.question: AskedStep | None = None
        self.dropped = 0
        self._text = ""
        self._held = 0  # the tokens of the steps that are not dropped

    def show(self, text: str, asked: bool) -> None:
        self._text, self.question = text, None
        if asked:
            tokens = self.network.encode(text + CUE)
            self._make_room(len(tokens))
            end = len(self.opening) + self._held + len(tokens)
            self.question = AskedStep(len(self.steps), self.dropped, tokens, end)

    def add(self, action: int | None) -> None:
        """Add the present step, with its answer. None is a missed response."""
        text = self._text
        if self.question:
            text += answer_line(None if action is None else self.keys[action])
            if action is not None:
                self.answered.append(self.question)
        self.steps.append(self.network.encode(text))
        self._held += len(self.steps[-1])

    def prompt(self, question: AskedStep) -> Tokens:
        steps = self.steps[question.first : question.step]
        return tuple(chain(self.opening, *steps, question.tokens))

    def log_odds(self, steps: int) -> Array:
        """Return the keys' log odds as (steps, keys - 1), in as few passes as give them exactly."""
        values, encoding = np.zeros((steps, len(self.keys) - 1)), self.network.position_encoding
        for _, group in groupby(self.answered, lambda each: (each.first, encoding(each.end))):
            questions = list(group)
            prompt, ends = self.prompt(questions[-1]), [each.end for each in questions]
            rows = [each.step for each in questions]
            values[rows] = self.network.score(prompt, ends, self.key_tokens)
        return values

    def _make_room(self, needed: int) -> None:
        """Drop half at once: every drop moves all positions, so the rest must be read again."""
        model, context = self.config.model, self.config.context or 0
        room = context - len(self.opening)
        if self._held + needed <= room:
            return
        if needed > room:
            raise UsageError(
                f"The instructions and one question take {len(self.opening) + needed} tokens, and "
                f"the context is {context}. Raise context, or name a model that takes more."
            )
        full = f"A session is longer than the context of {model}, {context:,} tokens"
        if self.config.long_sessions == "refuse":
            raise UsageError(f"{full}. Shorten it, or set long_sessions=drop-oldest.")
        if not self.dropped:
            warnings.warn(f"{full}, so its oldest steps are dropped.", stacklevel=1)
        while self._held and self._held + needed > room // 2:
            self._held -= len(self.steps[self.dropped])
            self.dropped += 1


class Readers:
    """Participants who share one network. Each has a transcript, which is all that they learn."""

    def __init__(self, config: Config, temperatures: Sequence[float], device: str):
        self.config, self.temperature = config, np.array(temperatures)
        self.network = shared_network(config.model, config.revision, config.dtype, device)
        self.caches = [KeyValueCache(self.network) for _ in temperatures]
        self.transcripts: list[Transcript] = []
        self._missed = np.zeros(len(temperatures), bool)
        self._playing = list(range(len(temperatures)))

    def read_instructions(self, texts: Sequence[str], keys: Sequence[tuple[str, ...]]) -> None:
        pairs = zip(texts, keys, strict=True)
        self.transcripts = [Transcript(self.network, self.config, *pair) for pair in pairs]

    def read_step(self, texts: Sequence[str], views: Sequence[View]) -> None:
        for member in self._playing:
            self.transcripts[member].show(texts[member], views[member].options is not None)

    def act(self, observation: Observation) -> Array:
        pairs = zip(self.transcripts, self.caches, strict=True)
        return choose(np.array([self._log_odds(*pair) for pair in pairs]), self.temperature)

    def miss(self, missed: Array) -> None:
        self._missed = missed

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        for member in self._playing:
            self.transcripts[member].add(None if self._missed[member] else int(action[member]))
        self._missed = np.zeros_like(self._missed)

    def finish(self, finished: Array) -> None:
        self._playing = [member for member in self._playing if not finished[member]]
        for member in np.flatnonzero(finished):
            self.transcripts[member].question = None
            self.caches[member] = KeyValueCache(self.network)  # which frees the old one's memory

    def score(self) -> Array:
        steps = max(len(transcript.steps) for transcript in self.transcripts)
        pairs = zip(self.transcripts, self.temperature, strict=True)
        return np.array([choose(own.log_odds(steps), t) for own, t in pairs])

    def columns(self) -> Tensors:
        return {"dropped_steps": np.array([each.dropped for each in self.transcripts])}

    def _log_odds(self, transcript: Transcript, cache: KeyValueCache) -> Array:
        if transcript.question is None:
            return np.zeros(len(transcript.keys) - 1)
        prompt, keys = transcript.prompt(transcript.question), transcript.key_tokens
        if self.config.cache:
            return cache.log_odds(prompt, keys)
        return self.network.forward(prompt, [len(prompt)], keys, use_cache=False)[0][0]
