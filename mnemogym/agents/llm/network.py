"""A language model's tokens, and how much it prefers each answer key."""

import hashlib
import inspect
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from mnemogym.agents.choice import leads_of
from mnemogym.agents.llm.source import load
from mnemogym.errors import UsageError
from mnemogym.interface import CUE, Array

Tokens = tuple[int, ...]
_LINE_BEFORE = "a.\n"


class Network:
    """A tokenizer and frozen weights, which all participants in a process share."""

    def __init__(self, model: str, revision: str, dtype: str, device: str):
        self.name, self.device = model, device
        self.tokenizer, module = load(model, revision, dtype)
        self.module = module.to(device).eval()
        self.encode = lru_cache(2**16)(self._encode)  # many steps recur
        self._skipped = len(self._plain(_LINE_BEFORE))
        self._selects = "logits_to_keep" in inspect.signature(module.forward).parameters
        self._switches = _switches(module.config.get_text_config())
        self._scored: dict[bytes, Array] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # a probe copies its participant

    def position_encoding(self, length: int) -> int:
        """Return which position encoding the model applies to a prompt of this length.

        Another encoding changes every token's keys and values, so only prompts with the same one
        can share a cache or a forward pass.
        """
        return bisect_left(self._switches, length)

    def opening(self, text: str) -> Tokens:
        """Return the tokens that begin a document, with the model's own start token."""
        tokens = self.tokenizer(text, split_special_tokens=True, verbose=False)["input_ids"]
        return tuple(tokens[:-1] if tokens[-1:] == [self.tokenizer.eos_token_id] else tokens)

    def key_tokens(self, keys: Sequence[str]) -> Tokens:
        """Return the token with which each key follows the cue."""
        cue, pressed = self.encode(CUE), [self.encode(CUE + key) for key in keys]
        if (
            not cue
            or any(tokens[:-1] != cue for tokens in pressed)
            or len(set(pressed)) < len(keys)
        ):
            raise UsageError(
                f"The tokenizer of {self.name} has no token of its own for each of the keys "
                f"{' and '.join(keys)} after {CUE!r}. Check that the tokenizer was saved with the "
                "model, or name another model."
            )
        return tuple(tokens[-1] for tokens in pressed)

    def score(self, tokens: Tokens, ends: Sequence[int], keys: Tokens) -> Array:
        """Return the keys' log odds after each of these numbers of tokens, in one pass.

        A fit asks for the same session many times, so the answers are kept.
        """
        name = hashlib.sha256(repr((tokens, ends, keys)).encode()).digest()
        if name not in self._scored:
            self._scored[name], _ = self.forward(tokens, ends, keys, use_cache=False)
        return self._scored[name]

    @torch.no_grad()
    def forward(
        self, tokens: Tokens, ends: Sequence[int], keys: Tokens, **caching: Any
    ) -> tuple[Array, Any]:
        """Return each later key's log odds against key 0, as (ends, keys - 1), and the cache."""
        inputs = torch.tensor([tokens], device=self.device)
        places = torch.tensor(ends, device=self.device) - 1
        if self._selects:  # the logits of every token could take gigabytes
            output = self.module(inputs, logits_to_keep=places, **caching)
            logits = output.logits[0]
        else:
            output = self.module(inputs, **caching)
            logits = output.logits[0, places]
        return leads_of(logits[:, list(keys)].cpu().double().numpy()), output.get("cache")

    def _encode(self, lines: str) -> Tokens:
        """Return the tokens that lines have inside a document. Alone, some would gain a space."""
        return self._plain(_LINE_BEFORE + lines)[self._skipped :]

    def _plain(self, text: str) -> Tokens:
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return tuple(self.tokenizer(text, **options)["input_ids"])


shared_network = lru_cache(2)(Network)


def _switches(config: Any) -> list[int]:
    """Return the lengths of prompt past which the position encoding changes, as in Phi-3.

    Dynamic scaling changes it only past `max_position_embeddings`, which no context may exceed.
    """
    rope = getattr(config, "rope_parameters", None) or {}
    by_layer = [entry for entry in rope.values() if isinstance(entry, dict)] or [rope]
    return sorted(
        entry["original_max_position_embeddings"]
        for entry in by_layer
        if entry.get("rope_type") == "longrope" or "long_mscale" in entry  # the latter is Phi-MoE's
    )


class KeyValueCache:
    """One participant's keys and values, so that a question costs only its new tokens."""

    def __init__(self, network: Network):
        self.network = network
        self.tokens: Tokens = ()
        self.past: Any = None

    def log_odds(self, prompt: Tokens, keys: Tokens) -> Array:
        known = self._rewind(prompt)
        new, past, self.past = prompt[known:], self.past if known else None, None
        (log_odds,), self.past = self.network.forward(
            new, [len(new)], keys, use_cache=True, cache=past
        )
        self.tokens = prompt
        return log_odds

    def _rewind(self, prompt: Tokens) -> int:
        """Drop what is no beginning of this prompt, and return the number of tokens left."""
        kinds = {type(layer) for layer in getattr(self.past, "layers", ())}
        # A recurrent state, as in Mamba, goes on rightly only by one token at a time.
        if not kinds or not kinds <= {DynamicLayer, DynamicSlidingWindowLayer}:
            return 0
        encoding = self.network.position_encoding
        if encoding(len(prompt)) != encoding(len(self.tokens)):
            return 0
        size = min(len(self.tokens), len(prompt) - 1)
        agree = np.equal(self.tokens[:size], prompt[:size])
        known = size if agree.all() else int(agree.argmin())
        if known < len(self.tokens):
            if DynamicSlidingWindowLayer in kinds:  # it has lost what it would need to go back
                return 0
            self.past.crop(known - len(self.tokens))
        return known
