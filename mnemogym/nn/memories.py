"""Memories for any policy, with one interface: `y, state = memory(x, state=None, start=None)`."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, layer_norm, linear, pad, scaled_dot_product_attention

from mnemogym.errors import UsageError
from mnemogym.nn.gru import Recurrence
from mnemogym.nn.sequence import WINDOW, AttentionMemory, Memory, Span, extend, shifted

_PACE = 4  # under Adam, the few parameters of a read move this many times as fast as weights
_SLOWEST = 32  # steps; the longest time constant of a recurrent unit before training


class _Recurrent(Memory):
    """A recurrent layer with a normalised output. Its state is (1, batch, size) for each part."""

    def __init__(self, layer: nn.RNNBase):
        if layer.hidden_size < 2:
            raise UsageError("size=1 gives a normalised output that is always 0. Use 2 or more.")
        super().__init__(layer.input_size, layer.hidden_size)
        self.layer = layer
        inputs, recurrent, bias, second_bias = self._weights
        size = layer.hidden_size
        with torch.no_grad():
            for gate in inputs.split(size):
                nn.init.xavier_uniform_(gate)
            for gate in recurrent.split(size):
                nn.init.orthogonal_(gate)
            bias.zero_()
            second_bias.zero_()
            # In both kinds the second gate keeps the state. This spreads the time constants.
            bias[size : 2 * size] = torch.linspace(-1, math.log(_SLOWEST), size)

    @property
    def _weights(self) -> list[Tensor]:
        """The input and recurrent weights, and then their biases."""
        layer: Any = self.layer
        return [layer.weight_ih_l0, layer.weight_hh_l0, layer.bias_ih_l0, layer.bias_hh_l0]

    def _run(self, x: Tensor, state: Any, start: Tensor | None) -> tuple[Tensor, Any]:
        if start is None:
            y, state = self._through(x, state)
        else:  # one call of the layer from each episode start to the next
            cuts = [0, *(start[:, 1:].any(0).nonzero()[:, 0] + 1).tolist()]
            lengths = [end - at for at, end in zip(cuts, [*cuts[1:], x.shape[1]], strict=True)]
            starting, outputs = start.to(x.device), []
            for at, piece in zip(cuts, x.split(lengths, 1), strict=True):
                state = state and [part.masked_fill(starting[:, at, None], 0) for part in state]
                y, state = self._through(piece, state)
                outputs.append(y)
            y = torch.cat(outputs, 1)
        return layer_norm(y, y.shape[-1:]), state

    def _through(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        raise NotImplementedError


class GRUMemory(_Recurrent):
    """A gated recurrent unit, with layer normalisation of its output.

    Args:
        input_size: Features of one step.
        size: Recurrent units, and features of the output.
    """

    def __init__(self, input_size: int, size: int = 64):
        super().__init__(nn.GRU(input_size, size, batch_first=True))

    def _run(self, x: Tensor, state: Any, start: Tensor | None) -> tuple[Tensor, Any]:
        if x.shape[1] == 1 or not x.is_cpu or x.itemsize < 4 or torch.is_autocast_enabled("cpu"):
            return super()._run(x, state, start)
        inputs, recurrent, bias, second_bias = self._weights
        drive = linear(x, inputs, bias).transpose(0, 1)
        first = state[0] if state else x.new_zeros(len(x), self.output_size)
        keep = x.new_ones(*drive.shape[:2], 1) if start is None else (~start.T[..., None]).to(x)
        y = Recurrence.apply(drive, first, recurrent, second_bias, keep).transpose(0, 1)
        return layer_norm(y, y.shape[-1:]), (y[:, -1],)

    def _through(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        if state and x.shape[1] == 1:  # the cell is twice as fast as the layer on one step
            hidden = torch.gru_cell(x[:, 0], state[0], *self._weights)
            return hidden[:, None], (hidden,)
        y, hidden = self.layer(x, state and state[0][None])
        return y, (hidden[0],)


class LSTMMemory(_Recurrent):
    """A long short-term memory, with layer normalisation of its output.

    Args:
        input_size: Features of one step.
        size: Recurrent units, and features of the output.
    """

    def __init__(self, input_size: int, size: int = 64):
        super().__init__(nn.LSTM(input_size, size, batch_first=True))
        with torch.no_grad():  # a unit that forgets slowly starts by writing slowly
            bias = self._weights[2]
            bias[:size] = -bias[size : 2 * size]

    def _through(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        if state and x.shape[1] == 1:
            hidden, cell = torch.lstm_cell(x[:, 0], state, *self._weights)
            return hidden[:, None], (hidden, cell)
        y, (hidden, cell) = self.layer(x, state and (state[0][None], state[1][None]))
        return y, (hidden[0], cell[0])


class TransformerMemory(AttentionMemory):
    """A causal transformer with a key-value cache.

    A token is a step together with the step before it, so that one layer can look up what followed
    a stimulus. Layers are normalised at their input. Positions are relative, and so carry over to
    longer episodes: half of each head is rotated (RoPE), and its logits fall with age (ALiBi).

    Args:
        input_size: Features of one step.
        size: Width of the layers, and features of the output.
        layers: Layers of attention, each followed by a feed-forward network.
        heads: Attention heads in each layer.
        window: Steps to which a layer attends, the present one included.
    """

    slopes: Tensor
    frequencies: Tensor

    def __init__(
        self, input_size: int, size: int = 64, layers: int = 2, heads: int = 4, window: int = WINDOW
    ):
        if size % (4 * heads):
            raise UsageError(f"size={size} must be a multiple of {4 * heads}, for {heads} heads.")
        super().__init__(input_size, size, window)
        self.embedding = nn.Linear(2 * input_size, size)
        nn.init.normal_(self.embedding.weight, std=0.25)
        self.layers = nn.ModuleList(_Layer(size, heads) for _ in range(layers))
        slopes = torch.logspace(-2, -10, heads, base=2)[:, None, None]
        pairs = size // heads // 4
        frequencies = pad(torch.logspace(0, -4, pairs, base=2), (0, pairs))
        self.register_buffer("slopes", slopes, persistent=False)
        self.register_buffer("frequencies", frequencies, persistent=False)

    def _attend(self, x: Tensor, held: Any, start: Tensor | None, span: Span) -> tuple[Tensor, Any]:
        last, clock, caches = held or (None, 0, [None] * len(self.layers))
        y = self.embedding(torch.cat([x, shifted(x, last, start)], 2))
        time = torch.arange(clock, clock + x.shape[1], device=x.device, dtype=torch.float64)
        precision = torch.promote_types(y.dtype, torch.float32)  # bfloat16 has no complex type
        rotation = (1j * time[:, None] * self.frequencies).exp().to(precision.to_complex())
        bias = span.masked(-self.slopes[None] * span.age)
        longer = []
        for layer, cache in zip(self.layers, caches, strict=True):
            y, cache = layer(y, cache, span.kept, rotation[:, None], bias)
            longer.append(cache)
        return layer_norm(y, y.shape[-1:]), (x[:, -1:].clone(), clock + x.shape[1], longer)


class _Layer(nn.Module):
    def __init__(self, size: int, heads: int):
        super().__init__()
        self.heads = heads
        self.query_key, self.value = nn.Linear(size, 2 * size), nn.Linear(size, size)
        self.mix = nn.Linear(size, size)
        self.up, self.down = nn.Linear(size, 2 * size), nn.Linear(2 * size, size)
        with torch.no_grad():  # with equal queries and keys, a head starts by finding like steps
            nn.init.normal_(self.query_key.weight, std=0.7 * size**-0.5)
            self.query_key.weight[size:] = self.query_key.weight[:size]

    def forward(
        self, y: Tensor, cache: Any, kept: int, rotation: Tensor, bias: Tensor
    ) -> tuple[Tensor, Any]:
        batch, steps, size = y.shape
        normed = layer_norm(y, (size,))
        both = self.query_key(normed).view(batch, steps, 2 * self.heads, -1, 2)
        rotated = torch.view_as_complex(both.to(rotation.dtype.to_real())) * rotation
        query, key = torch.view_as_real(rotated).to(both).flatten(3).transpose(1, 2).chunk(2, 1)
        value = self.value(normed).view(batch, steps, self.heads, -1).transpose(1, 2)
        (keys, values), cache = extend(cache, kept, key, value)
        read = scaled_dot_product_attention(query, keys, values, bias)
        y = y + self.mix(read.transpose(1, 2).flatten(2))
        return y + self.down(gelu(self.up(layer_norm(y, (size,))))), cache


class EGOMemory(AttentionMemory):
    """An episodic memory that is searched by input and by context (after Giallanza et al. 2024).

    A gated recurrent unit gives the context. Every step stores an episode: the last input with its
    context, and the input that followed. Two heads find episodes like the present step, and return
    what followed. A third read is cued by the first one's result: it finds episodes with a like
    outcome, and returns what came before. Inputs are stored as they are, so what is learned about
    one stimulus holds for all.

    The output is the three reads, the context, and the similarity of the third read to the input.

    Args:
        input_size: Features of one step.
        size: Units of the context.
        window: Episodes that it holds.
    """

    def __init__(self, input_size: int, size: int = 32, window: int = WINDOW):
        super().__init__(input_size, 3 * input_size + size + 1, window)
        self.context = GRUMemory(input_size, size)
        self.recall = _Similarity([7, 3], input_size)
        self.chain = _Similarity([7], input_size)
        self.compare = _Similarity([4], input_size)
        self.context_gain = _Positive([1, 2])
        self.recency = _Recency([0.5, 3, 0.5], [16, 16, 16])
        self.salience = nn.Parameter(torch.zeros(input_size, 3))

    def _attend(self, x: Tensor, held: Any, start: Tensor | None, span: Span) -> tuple[Tensor, Any]:
        last, last_context, state, cache = held or (None,) * 4
        context, state = self.context._run(x, state, start)
        context = context * context.shape[2] ** -0.5
        before = shifted(x, last, start)
        recall, chain = self.recall.weights(), self.chain.weights()
        notes = [
            _inverse_norms(before, recall),
            _inverse_norms(x, chain),
            x @ self.salience * _PACE,
        ]
        rows = before, x, shifted(context, last_context, start), torch.cat(notes, 2)
        (befores, afters, contexts, noted), cache = extend(cache, span.kept, *rows)
        scale, salience = noted.mT[:, :, None].chunk(2, 1)  # each (batch, read, 1, episodes)
        prior = salience + span.masked(self.recency(span.age))

        logits = torch.addcmul(prior[:, :2], self.context_gain(), (context @ contexts.mT)[:, None])
        likeness = _products(self.recall.cue(x[:, None], recall), befores)
        followed = _read(torch.addcmul(logits, likeness, scale[:, :2]), afters)

        likeness = _products(self.chain.cue(followed[:, :1], chain), afters)
        preceded = _read(torch.addcmul(prior[:, 2:], likeness, scale[:, 2:]), befores)

        compare = self.compare.weights()
        match = (self.compare.cue(preceded, compare)[:, 0] * x).sum(2, keepdim=True)
        reads = [*followed.unbind(1), preceded[:, 0], context, match * _inverse_norms(x, compare)]
        return torch.cat(reads, 2), (x[:, -1:].clone(), context[:, -1:], state, cache)


class OptionRead(AttentionMemory):
    """A read that is cued by each option, to use beside any memory (after Lu et al.).

    Each option attends to earlier outcomes that resemble it, or to an empty slot if none does. Its
    features are the total attention on those outcomes, which signals recognition, and their payoff.
    There are two attention heads, each with learned parameters.

    A step of the input is the options and then the latest outcome, concatenated. An outcome is an
    item of `option_size` features, such as the card that was chosen, followed by its payoff. A step
    of the output has the features of each option in turn.

    Args:
        options: Options on each step.
        option_size: Features of one option.
        outcome_size: Features of an outcome.
        window: Outcomes that it holds.
    """

    def __init__(self, options: int, option_size: int, outcome_size: int, window: int = WINDOW):
        if outcome_size < option_size:
            raise UsageError(
                f"An outcome must start with an item in the shape of an option, but it has "
                f"{outcome_size} features and an option has {option_size}."
            )
        self.sizes = [options * option_size, option_size, outcome_size - option_size]
        super().__init__(sum(self.sizes), options * 2 * (1 + self.sizes[2]), window)
        self.similarity = _Similarity([16, 4], option_size)
        self.recency = _Recency([0.5, 2], [16, 16])
        self.empty = nn.Parameter(torch.zeros(2, 1, 1))

    def _attend(self, x: Tensor, held: Any, start: Tensor | None, span: Span) -> tuple[Tensor, Any]:
        batch, steps, _ = x.shape
        options, item, payoff = x.split(self.sizes, 2)
        weights = self.similarity.weights()
        rows = item, pad(payoff, (1, 0), value=1), _inverse_norms(item, weights)
        (items, values, scale), held = extend(held, span.kept, *rows)
        cues = self.similarity.cue(options.reshape(batch, 1, -1, self.sizes[1]), weights)
        likeness = _products(cues, items).unflatten(2, (steps, -1))  # (batch, 2, time, option, row)
        # The empty slot has the logit 0, and starts as good as a cosine of a half.
        threshold = self.similarity.sharpness() / 2 + _PACE * self.empty
        prior = span.masked(self.recency(span.age) - threshold)
        logits = torch.addcmul(prior[..., None, :], likeness, scale.mT[:, :, None, None])
        attention = pad(logits, (0, 1)).softmax(4)[..., :-1]
        read = (attention.flatten(1, 3) @ values).view(batch, 2, steps, -1, values.shape[2])
        return read.permute(0, 2, 3, 1, 4).flatten(2), held


class _Positive(nn.Module):
    """A positive number for each head, of shape (heads, 1, 1), learned as a logarithm."""

    def __init__(self, start: Sequence[float]):
        super().__init__()
        self.log = nn.Parameter(torch.tensor(start).float().log()[:, None, None] / _PACE)

    def forward(self) -> Tensor:
        return (_PACE * self.log).exp()


class _Recency(nn.Module):
    """The logarithm of a power law of age, which suits episodes of any length."""

    def __init__(self, decay: Sequence[float], horizon: Sequence[float]):
        super().__init__()
        self.decay, self.horizon = _Positive(decay), _Positive(horizon)

    def forward(self, age: Tensor) -> Tensor:
        return -self.decay() * torch.log1p(age / self.horizon())


class _Similarity(nn.Module):
    """For each head, a sharpness times a cosine in which every feature has a learned weight.

    The weights go into the cue and into one number for each key, so all heads share the keys.
    """

    def __init__(self, sharpness: Sequence[float], size: int):
        super().__init__()
        self.sharpness = _Positive(sharpness)
        self.log_weights = nn.Parameter(torch.zeros(len(sharpness), size))

    def weights(self) -> Tensor:
        return (2 * _PACE * self.log_weights).exp()

    def cue(self, x: Tensor, weights: Tensor) -> Tensor:
        """From (batch, 1, time, size) to (batch, heads, time, size)."""
        scale = self.sharpness() * _inverse_norms(x[:, 0], weights).mT[..., None]
        return x * weights[:, None] * scale


def _inverse_norms(x: Tensor, weights: Tensor) -> Tensor:
    """From (batch, time, size) to (batch, time, heads)."""
    return ((x * x) @ weights.T + 1e-4).rsqrt()


def _products(cues: Tensor, keys: Tensor) -> Tensor:
    """From (batch, heads, time, size) and (batch, rows, size) to (batch, heads, time, rows)."""
    return torch.bmm(cues.flatten(1, 2), keys.mT).view(*cues.shape[:3], -1)


def _read(logits: Tensor, values: Tensor) -> Tensor:
    return torch.bmm(logits.softmax(3).flatten(1, 2), values).view(*logits.shape[:3], -1)


MEMORIES: dict[str, type[Memory]] = {
    "gru": GRUMemory,
    "lstm": LSTMMemory,
    "transformer": TransformerMemory,
    "ego": EGOMemory,
}
