"""A policy network that compares the present step with the steps that it remembers.

Roles are redrawn in every session, so a network with weights on raw entries must first discover
"compare this with that", and gets almost no gradient until it has. Here the comparisons are built
in, and reward chooses among them. The equations are those of the manual's page.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn
from torch.nn.functional import pad

from mnemogym.errors import UsageError
from mnemogym.interface import option_keys

WALK_STEPS = 4
IMAGE_FEATURES = 32
_KEYS = {"stimulus", "option_0", "asked", "feedback", "feedback_shown"}
_PACE = 4  # under Adam, the memory's parameters move this many times as fast as the weights


@dataclass(frozen=True)
class Window:
    """What a memory module reads. Vectors have unit length, or are zero where nothing was shown.

    Attributes:
        stimuli: (batch, rows + 1, stimulus size), oldest first. The last is the present one.
        outcomes: (batch, rows, option size). Row i is the feedback that followed stimulus i.
        payoffs: (batch, rows). What that feedback paid, from 0 to 1; 0 where the goal is `match`.
        shown: (batch, rows). True where there was feedback; other rows must be ignored.
        options: (batch, options, option size). The answers on offer now.
    """

    stimuli: Tensor
    outcomes: Tensor
    payoffs: Tensor
    shown: Tensor
    options: Tensor


class RelationalExtractor(BaseFeaturesExtractor):
    """A features extractor for `MultiInputPolicy`, on the observations of `History(env, steps)`.

    Its features are the log odds of each later action against action 0, and then a value, so use
    it with `net_arch=[]`. All are zero on a step that asks nothing. No weight depends on the length
    of the history.

    Args:
        observation_space: That of the wrapped environment; Stable-Baselines3 passes it.
        memory: A module's class. It is built from the sizes of a stimulus and an option, and turns
            a `Window` with any number of rows into features of shape (batch, options, n).
        units: The width of the two small networks that read those features.
    """

    def __init__(
        self,
        observation_space: spaces.Dict,
        memory: Callable[[int, int], nn.Module] | None = None,
        units: int = 32,
    ):
        parts: Any = getattr(observation_space, "spaces", {})
        if not (isinstance(parts, dict) and parts.keys() >= _KEYS and parts["asked"].shape[0] > 1):
            raise UsageError(
                "RelationalExtractor needs a mnemogym environment inside History, with `steps=` of "
                '2 or more. Use "MultiInputPolicy", and leave out Flatten.'
            )
        options = option_keys(sum(key.startswith("option_") for key in parts))
        super().__init__(observation_space, features_dim=len(options))
        self._options = options
        steps, shape = parts["asked"].shape[0], parts["stimulus"].shape
        self._sizes = {key: parts[key].shape[0] // steps for key in (*_KEYS, *options)}
        self.encoder = _encoder(shape, steps) if len(shape) == 3 else None
        stimulus_size = IMAGE_FEATURES if self.encoder else self._sizes["stimulus"]
        kind = memory or RelationalMemory
        self.memory, reads = build_memory(
            kind, stimulus_size, self._sizes["option_0"], len(options)
        )
        self.actor, self.critic = (
            nn.Sequential(nn.Linear(2 * reads, units), nn.Tanh(), nn.Linear(units, 1))
            for _ in range(2)
        )

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        asked = observations["asked"][:, -1].nonzero()[:, 0]
        features = observations["asked"].new_zeros(len(observations["asked"]), self.features_dim)
        if not len(asked):
            return features
        if len(asked) < len(features):
            observations = {key: observations[key].index_select(0, asked) for key in self._sizes}
        read = self.memory(self.window(observations))  # phi
        both = torch.cat([read, 4 * (read - _mean_of_others(read))], dim=2)  # y
        preference, value = self.actor(both), self.critic(both.detach()).mean(1)
        answer = torch.cat([preference[:, 1:, 0] - preference[:, 0], value], dim=1)
        return features.index_copy(0, asked, answer)

    def check(self, observation: Any) -> None:
        """Refuse an observation that is no history of the environment that it was built for."""
        steps = observation["asked"].shape[-1] if isinstance(observation, dict) else 0
        wanted = {key: steps * size for key, size in self._sizes.items()}
        if steps < 2 or wanted != {
            key: values.shape[-1]
            for key, values in observation.items()
            if key in wanted or key.startswith("option_")
        }:
            raise UsageError(
                "This policy takes the observations of History(env, steps), with 2 or more steps "
                "and without Flatten, on an environment with the spaces that it was trained on."
            )

    def window(self, observations: dict[str, Tensor]) -> Window:
        batch, steps = observations["asked"].shape
        size, stimuli = self._sizes["option_0"], observations["stimulus"]
        if self.encoder:
            images = stimuli[..., ::2, ::2]  # a quarter of the cost
            images = images / 255 if images.dtype == torch.uint8 else images
            stimuli = self.encoder(images.reshape(batch * steps, 3, *images.shape[2:]))
        # Feedback comes with the next observation.
        feedback = observations["feedback"].view(batch, steps, -1)[:, 1:]
        options = [observations[key][:, -size:] for key in self._options]
        return Window(
            stimuli=_unit(stimuli.view(batch, steps, -1)),
            outcomes=_unit(feedback[..., :size]),
            payoffs=feedback[..., size:].sum(2),
            shown=observations["feedback_shown"][:, 1:] > 0,
            options=_unit(torch.stack(options, dim=1)),
        )


class RelationalMemory(nn.Module):
    """Four reads of the window: recall, recognition, a cue and, where they can be made, walks."""

    def __init__(self, stimulus_size: int, option_size: int):
        super().__init__()
        # Each head's sharpness; for recall, two on the stimulus and then two on the one before it.
        self.recall = _Match([16, 4, 4, 0.25], stimulus_size)
        self.recognition = _Match([16, 2], option_size)
        self.empty_slot = nn.Parameter(torch.zeros(4, 1))
        self.cue_gain = _Positive([4])
        self.walks = stimulus_size == option_size
        # Recency, in the order: recall twice, recognition twice, the cue, and the two walks.
        decays = [0.5, 2, 0.5, 2, 2, 2, 0.5][: 7 if self.walks else 5]
        self.decay, self.horizon = _Positive(decays), _Positive([10] * len(decays))

    def forward(self, window: Window) -> Tensor:
        stimuli, outcomes, options = window.stimuli, window.outcomes, window.options
        age = torch.arange(outcomes.shape[1], 0, -1, device=stimuli.device)
        log_recency = -self.decay() * torch.log1p(age / self.horizon())  # log u, (heads, rows)
        agreement = options @ outcomes.mT  # f_i . o_a, (batch, options, rows)
        recency = log_recency[4:].exp() * window.shown[:, None]
        prior = log_recency[:4] - 1e4 * ~window.shown[:, None]
        empty = _PACE * self.empty_slot - 4

        # Recall: what followed when this stimulus, after that one, was last seen?
        present, previous = stimuli[:, -1:], stimuli[:, -2:-1]
        queries = torch.cat([present, present, previous, previous], dim=1)
        match = self.recall(queries, pad(stimuli[:, :-1], (0, 0, 1, 0)))
        attention = _attend(match[:, :2, 1:] + match[:, 2:, :-1] + prior[:, :2], empty[:2])
        reads = [
            agreement @ attention.mT,
            attention.sum(2)[:, None].expand(-1, options.shape[1], -1),
        ]

        # Recognition: has this option come up as an outcome, and what did it pay?
        match = self.recognition(options[:, :, None], outcomes)
        attention = _attend(match + prior[:, None, 2:], empty[2:])
        reads += [(attention * (2 * window.payoffs - 1)[:, None, None]).sum(3), attention.sum(3)]

        # Cue: which entries of the stimulus have lately gone with each option?
        evidence = recency[:, :1] * (agreement - _mean_of_others(agreement))[:, 1:]
        cue = self.cue_gain() * (evidence @ stimuli[:, :-1])
        cue = torch.cat([-cue.sum(1, keepdim=True), cue], dim=1)  # the evidence sums to zero
        reads.append(cue.softmax(2) @ present.mT)

        if self.walks:
            reads.append(_walk(window, recency[:, 1:]))
        return torch.cat(reads, dim=2)


def _mean_of_others(by_option: Tensor) -> Tensor:
    """Return for each option, along axis 1, the mean over all other options."""
    first, *rest = (by_option.roll(shift, 1) for shift in range(1, by_option.shape[1]))
    return sum(rest, first) / (1 + len(rest)) if rest else first


def _walk(window: Window, recency: Tensor) -> Tensor:
    """Follow remembered links from each option, forwards only and then both ways.

    Return what each of the first steps pays, and how surely it arrives at the stimulus.
    """
    size = window.options.shape[2]
    # A walk moves shares of probability, so it follows the positive entries alone.
    sources, outcomes = window.stimuli[:, :-1].relu(), window.outcomes.relu()
    # One product sums, over the rows, each source's links, its payoffs and its visits.
    extra = torch.stack([window.payoffs, torch.ones_like(window.payoffs)], dim=2)
    targets = torch.cat([outcomes, extra], dim=2)
    forwards, two_way = ((recency[:, i, :, None] * sources).mT @ targets for i in (0, 1))
    backwards = (recency[:, 1, :, None] * outcomes).mT @ extra
    two_way = two_way + torch.cat([two_way[..., :size].mT, backwards], dim=2)
    sums = torch.stack([forwards, two_way], dim=1)  # (batch, walk, source, size + 2)
    moves = sums[..., :-1] / (sums[..., -1:] + 1e-12)

    place, reached = window.options[:, None].relu(), []
    for _ in range(WALK_STEPS):
        reached.append(place @ moves)
        place = reached[-1][..., :size]
    path = torch.stack(reached, dim=3).transpose(1, 2).flatten(2, 3)  # (batch, N, 8, size + 1)
    arrival = (path[..., :size] * window.stimuli[:, -1, None, None]).sum(3).clamp(min=0)
    return torch.cat([path[..., size], torch.log1p(1000 * arrival) / math.log(1000)], dim=2)


class _Positive(nn.Module):
    """A column of positive numbers, learned as logarithms."""

    start: Tensor

    def __init__(self, start: Sequence[float]):
        super().__init__()
        self.register_buffer("start", torch.tensor(start).float()[:, None])
        self.log_ratio = nn.Parameter(torch.zeros(len(start), 1))

    def forward(self) -> Tensor:
        return self.start * (_PACE * self.log_ratio).exp()


class _Match(nn.Module):
    """Each head's -1/2 sum_j w_j (q_j - k_j)^2, as two products over the keys."""

    def __init__(self, sharpness: Sequence[float], size: int):
        super().__init__()
        self.sharpness = _Positive(sharpness)  # exp(beta)
        self.emphasis = nn.Parameter(torch.zeros(len(sharpness), size))  # delta

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        """From (batch, ..., heads, size) and (batch, rows, size) to (batch, ..., heads, rows)."""
        weights = self.sharpness() * (_PACE * self.emphasis).exp()
        weighted = weights * queries
        shape = (*weighted.shape[:-1], -1)
        products = (weighted.flatten(1, -2) @ keys.mT).view(shape)
        key_norms = (keys.square() @ weights.T).mT
        key_norms = key_norms[:, None] if queries.ndim == 4 else key_norms
        return products - (key_norms + (weighted * queries).sum(-1, keepdim=True)) / 2


def _attend(logits: Tensor, empty: Tensor) -> Tensor:
    """A softmax over the rows and one empty slot, which takes the weight if nothing matches."""
    slots = torch.cat([logits, empty.expand(*logits.shape[:-1], 1)], dim=-1)
    return slots.softmax(-1)[..., :-1]


def _unit(vectors: Tensor) -> Tensor:
    return nn.functional.normalize(vectors, dim=-1, eps=1e-6)


def _encoder(shape: Sequence[int], steps: int) -> nn.Module:
    """Return the small CNN that turns each remembered image into a stimulus vector."""
    if shape[0] != 3 * steps:  # Stable-Baselines3 takes the shortest axis for the channels
        raise UsageError(
            f"A history of {steps} images has more channels than rows. "
            f"Set `steps=` to {(min(shape[:2]) - 1) // 3} or less."
        )
    return nn.Sequential(
        nn.Conv2d(3, 16, kernel_size=4, stride=4),
        nn.ReLU(),
        nn.Conv2d(16, 16, kernel_size=2, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(16 * math.prod((side + 1) // 16 for side in shape[1:]), IMAGE_FEATURES),
    )


@torch.no_grad()
def build_memory(
    kind: Any, stimulus_size: int, option_size: int, n_options: int
) -> tuple[nn.Module, int]:
    """Return a memory module and its number of features, after trying it on empty windows."""
    try:
        memory, cause = kind(stimulus_size, option_size), ""
    except TypeError as error:
        memory, cause = None, f" ({error})"
    if not isinstance(memory, nn.Module):
        raise UsageError(
            f"{getattr(kind, '__name__', kind)} is no memory module{cause}. Give a subclass of "
            "torch.nn.Module whose __init__ takes stimulus_size and option_size."
        )
    shapes = set()
    for rows in (4, 5):
        window = Window(
            torch.zeros(3, rows + 1, stimulus_size),
            torch.zeros(3, rows, option_size),
            torch.zeros(3, rows),
            torch.zeros(3, rows, dtype=torch.bool),
            torch.zeros(3, n_options, option_size),
        )
        read = memory.eval()(window)
        shapes.add(tuple(getattr(read, "shape", ())))
    shape, name = max(shapes), type(memory).__name__
    if len(shapes) > 1 or len(shape) != 3 or shape[:2] != (3, n_options):
        raise UsageError(
            f"For a batch of 3, {name} returned shape {shape}. Return (3, {n_options}, n): n "
            "features for each option, however many rows the window has."
        )
    if not read.isfinite().all():
        raise UsageError(
            f"{name} returned NaN or infinity for a window in which nothing was shown, as on a "
            "session's first step. Mask with a large negative number, not with -inf."
        )
    return memory.train(), shape[2]
