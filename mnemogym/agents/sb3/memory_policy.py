"""A policy around any memory, and how observations and actions become its vectors."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from mnemogym.agents.sb3.adam import Adam
from mnemogym.errors import UsageError, unknown
from mnemogym.interface import Array, option_keys
from mnemogym.nn.memories import MEMORIES, OptionRead
from mnemogym.registry import locate

IMAGE_FEATURES = 64
_WORTH = 4  # under Adam, the few weights on an option's read must keep up with the many others
_MIN_SIDE = 20  # pixels; a smaller image is taken as a vector


class Choices:
    """A discrete action space as groups of logits, one group for each choice that a step takes."""

    def __init__(self, space: spaces.Space):
        self.space, first = space, getattr(space, "start", 0)
        if isinstance(space, spaces.Discrete):
            counts = np.array([space.n])
        elif isinstance(space, spaces.MultiDiscrete):
            counts = space.nvec.ravel()
        elif isinstance(space, spaces.MultiBinary):
            counts = np.full(math.prod(space.shape), 2)
        else:
            raise UsageError(
                f"The actions must be Discrete, MultiDiscrete or MultiBinary, not {space}."
            )
        self.shape = (len(counts), int(counts.max()))
        self.size = math.prod(self.shape)
        self.padding = np.where(np.arange(self.shape[1]) < counts[:, None], 0, -1e9).ravel()
        self._first, self._codes = np.ravel(first), np.eye(self.shape[1], dtype=np.float32)

    def actions(self, picks: Array) -> Array:
        """From (batch, groups) of indices to the environment's actions."""
        return (picks + self._first).reshape(len(picks), *self.space.shape or ())

    def one_hot(self, picks: Array) -> Array:
        return self._codes[picks].reshape(len(picks), -1)


class Inputs:
    """Turns a batch of observations, and the actions before them, into one vector each.

    Attributes:
        slices: Where each part of an observation lies. Images come last, after the action.
        scales: The factor of each part that is scaled.
        images: The spaces of the parts that go through a CNN.
    """

    def __init__(self, space: spaces.Space, choices: Choices):
        self._choices = choices
        self._parts: dict[Any, Any] = {None: space}
        if isinstance(space, spaces.Dict):
            self._parts = dict(sorted(space.items()))
        elif isinstance(space, spaces.Tuple):
            self._parts = dict(enumerate(space))
        self.images = {
            key: part
            for key, part in self._parts.items()
            if is_image_space(part) and sorted(part.shape)[1] >= _MIN_SIDE
        }
        self.slices: dict[Any, slice] = {}
        self._codes: dict[Any, Array] = {}  # where a discrete part's values begin
        self.scales: dict[Any, float] = {}
        self.size = 0
        for key in [key for key in self._parts if key not in self.images]:
            self._place(key)
        self._action = slice(self.size, self.size + choices.size)
        self.vector_size = self.size = self._action.stop
        for key in self.images:
            self._place(key)

    def _place(self, key: Any) -> None:
        part = self._parts[key]
        if isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
            counts = np.ravel(part.n if isinstance(part, spaces.Discrete) else part.nvec)
            self._codes[key] = self.size + counts.cumsum() - counts - np.ravel(part.start)
        elif is_image_space(part):
            self.scales[key] = 1 / 255
        elif isinstance(part, spaces.Box):
            # Signed codes are dense, and would drown flags and one-hot codes.
            if part.low.size > 4 and (part.low == -1).all() and (part.high == 1).all():
                self.scales[key] = 2 / math.sqrt(part.low.size)
        elif not isinstance(part, spaces.MultiBinary):
            raise UsageError(
                f"The policy cannot take {part} as part of an observation. "
                "Apply gymnasium.wrappers.FlattenObservation first."
            )
        self.slices[key] = slice(self.size, self.size + spaces.flatdim(part))
        self.size = self.slices[key].stop

    def __call__(self, observations: Any, answers: Array | None) -> Array:
        """Return (batch, size). `answers` is the result of `answers` for the step before."""
        vectors = None
        for key, where in self.slices.items():
            values = np.asarray(observations if key is None else observations[key])
            values = values.reshape(-1, math.prod(self._parts[key].shape))
            if vectors is None:
                vectors = np.zeros((len(values), self.size), np.float32)
            if key in self._codes:
                np.put_along_axis(vectors, values.astype(int) + self._codes[key], 1, axis=1)
            else:
                vectors[:, where] = values * self.scales[key] if key in self.scales else values
        assert vectors is not None
        if answers is not None:
            vectors[:, self._action] = answers
        return vectors

    def answers(self, observations: Any, picks: Array) -> Array:
        """Return the one-hot actions, or zeros where an observation says that nothing is asked."""
        codes = self._choices.one_hot(picks)
        if "asked" in self.slices:
            codes *= np.reshape(observations["asked"], (len(codes), -1))[:, :1] > 0
        return codes

    def is_batch(self, observations: Any) -> bool:
        """Return whether there is a leading batch axis, after checking the shapes."""
        batched = set()
        for key, part in self._parts.items():
            try:
                shape = np.shape(observations if key is None else observations[key])
            except (KeyError, IndexError, TypeError):
                shape = None
            if shape is None or part.shape not in (shape, shape[1:]):
                name = "the observation" if key is None else f"part {key!r} of the observation"
                raise UsageError(
                    f"The policy was trained with the shape {part.shape} for {name}, and got "
                    f"{shape}. Use the environment and the wrappers of training."
                )
            batched.add(shape != part.shape)
        return any(batched)


class MemoryPolicy(BasePolicy):
    """A memory, and one hidden layer on its output and its input, for the logits and the value.

    The memory's input is the flattened observation and the previous action, and never the reward.
    Images go through a small CNN first. If the observation has a key `option_i` for each action,
    that action's logit also gets the dot product of its option with a learned query.

    Args:
        observation_space: Stable-Baselines3 passes it, like the next two.
        action_space: `Discrete`, `MultiDiscrete` or `MultiBinary`.
        lr_schedule: Gives the first learning rate.
        memory: `gru`, `lstm`, `transformer`, `ego`, or your own class or its `module:Class`. It is
            built as `memory(input_size, **memory_kwargs)`.
        memory_kwargs: Further arguments of the memory.
        option_read: Whether to add an `OptionRead` of the keys `option_i` and `feedback`.
        units: Width of the hidden layer.
    """

    padding: Tensor
    option_columns: Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        memory: str | Callable[..., nn.Module] = "gru",
        memory_kwargs: Mapping[str, Any] | None = None,
        option_read: bool = False,
        units: int = 128,
    ):
        super().__init__(observation_space, action_space)
        self._arguments: dict[str, Any] = {"memory": memory, "memory_kwargs": memory_kwargs}
        self._arguments |= {"option_read": option_read, "units": units}
        self.choices = Choices(action_space)
        self.inputs = inputs = Inputs(observation_space, self.choices)
        self.encoders = nn.ModuleList(map(_Encoder, inputs.images.values()))
        size = inputs.vector_size + IMAGE_FEATURES * len(self.encoders)
        self.memory, remembered = build_memory(memory, size, memory_kwargs or {})

        options = self._option_slices()
        self.query, self.option_read, read = None, None, 0
        if options:
            option_size = options[0].stop - options[0].start
            self.query = _zeroed(nn.Linear(remembered + units, option_size))
        if option_read:
            if not options or "feedback" not in inputs.slices:
                raise UsageError(
                    "option_read needs a Dict observation with `feedback`, and a vector `option_i` "
                    "for each Discrete action i. Leave it off for this environment."
                )
            options.append(feedback := inputs.slices["feedback"])
            n = self.choices.size
            self.option_read = OptionRead(n, option_size, feedback.stop - feedback.start)
            read = self.option_read.output_size
            worth = nn.Linear(read // n, 16), nn.Tanh(), _zeroed(nn.Linear(16, 1, bias=False))
            nn.init.normal_(worth[0].weight, std=2)
            self.worth = nn.Sequential(*worth)
        columns = [column for part in options for column in range(part.start, part.stop)]
        self.register_buffer("option_columns", torch.tensor(columns, dtype=torch.long), False)
        self.register_buffer("padding", torch.tensor([*self.choices.padding, 0.0]).float(), False)

        self.hidden = nn.Linear(remembered + size + read, units)
        nn.init.orthogonal_(self.hidden.weight, math.sqrt(2))
        nn.init.zeros_(self.hidden.bias)
        self.out = nn.Linear(units, self.choices.size + 1)
        nn.init.orthogonal_(self.out.weight, 0.1)
        nn.init.zeros_(self.out.bias)
        self.optimizer: Any = Adam(self.parameters(), lr_schedule(1), eps=1e-5)

    def _option_slices(self) -> list[slice]:
        keys, slices = option_keys(self.choices.size), self.inputs.slices
        found = [slices[key] for key in keys if key in slices and key not in self.inputs.images]
        alike = len({part.stop - part.start for part in found}) == 1
        return found if alike and len(found) == len(keys) and self.choices.shape[0] == 1 else []

    def forward(self, x: Tensor, state: Any = None, start: Tensor | None = None) -> Any:
        """Take `inputs` of shape (batch, time, size), and return the outputs and the state.

        A step's outputs are the logits of all `choices`, and then the value.
        """
        if self.encoders:
            images = [x[..., self.inputs.slices[key]] for key in self.inputs.images]
            seen = [encoder(image) for encoder, image in zip(self.encoders, images, strict=True)]
            x = torch.cat([x[..., : self.inputs.vector_size], *seen], 2)
        state, read_state = state or (None, None)
        y, state = self.memory(x, state, start)
        features, n = [y, x], self.choices.size
        if self.query is not None:
            options = x.index_select(2, self.option_columns)
        if self.option_read is not None:
            payoffs_as_shown = options / self.inputs.scales.get("feedback", 1)
            read, read_state = self.option_read(payoffs_as_shown, read_state, start)
            features.append(read)
        hidden = self.hidden(torch.cat(features, 2)).relu()
        outputs = self.out(hidden) + self.padding
        if self.query is not None:
            query = self.query(torch.cat([y, hidden], 2))
            options = options[..., : n * query.shape[2]].unflatten(2, (n, -1))
            logits = (options * query[:, :, None]).sum(3)
            if self.option_read is not None:
                logits = logits + _WORTH * self.worth(read.unflatten(2, (n, -1)))[..., 0]
            outputs = outputs + nn.functional.pad(logits, (0, 1))
        return outputs, (state, read_state)

    def step(self, vectors: Array, state: Any, start: Array | None = None) -> tuple[Array, Any]:
        """Return the outputs for one step of `inputs`, and the state. Turn gradients off first."""
        device, flags = self.padding.device, None
        if start is not None and np.count_nonzero(start):
            if start.all():
                state = None
            else:
                flags = torch.as_tensor(start[:, None], device=device)
        outputs, state = self.forward(
            torch.as_tensor(vectors[:, None], device=device), state, flags
        )
        return outputs.numpy(force=True)[:, 0], state

    def pick(self, outputs: Array, deterministic: bool = False) -> Array:
        """Return the index of each group's choice, with shape (batch, groups)."""
        logits = outputs[:, :-1].reshape(len(outputs), *self.choices.shape)
        if not deterministic:  # the Gumbel trick
            logits = logits - torch.empty(logits.shape).exponential_().log_().numpy()
        return logits.argmax(2)

    @torch.no_grad()
    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Array, Any]:
        """Return the action and the state, as for any recurrent policy of Stable-Baselines3.

        Pass the state back on the next step. It holds the memory and the action just returned.
        """
        self.set_training_mode(False)
        batched = self.inputs.is_batch(observation)
        state, answers = state or (None, None)
        start = None if episode_start is None else np.array(episode_start, bool).reshape(-1)
        if answers is not None and start is not None:
            answers = answers * ~start[:, None]
        vectors = self.inputs(observation, answers)
        outputs, state = self.step(vectors, state, start)
        picks = self.pick(outputs, deterministic)
        actions = self.choices.actions(picks)
        return actions if batched else actions[0, ...], (
            state,
            self.inputs.answers(observation, picks),
        )

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        raise NotImplementedError("This policy has a state. Call predict.")

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"observation_space": self.observation_space, "action_space": self.action_space}
        return own | {"lr_schedule": self._dummy_schedule} | self._arguments


class _Encoder(nn.Module):
    """A small CNN, from an image's flattened pixels to a vector of about unit length."""

    def __init__(self, space: spaces.Box):
        super().__init__()
        self.shape, self.channels_first = space.shape, is_image_space_channels_first(space)
        channels, *sides = np.roll(space.shape, 0 if self.channels_first else 1).tolist()
        self.layers = nn.Sequential(
            nn.Conv2d(channels, 16, kernel_size=4, stride=4),
            nn.ReLU(),
            nn.Conv2d(16, 16, kernel_size=3, stride=2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(16 * math.prod((side // 4 - 1) // 2 for side in sides), IMAGE_FEATURES),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        images = (pixels - 0.5).reshape(-1, *self.shape)
        features = self.layers(images if self.channels_first else images.permute(0, 3, 1, 2))
        return 2 * nn.functional.normalize(features).unflatten(0, pixels.shape[:2])


def _zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def build_memory(kind: Any, input_size: int, arguments: Mapping[str, Any]) -> tuple[nn.Module, int]:
    """Return a memory and the size of its output, after checking that it keeps the interface."""
    if isinstance(kind, str):
        if kind not in MEMORIES and ":" not in kind:
            raise unknown("memory", kind, [*MEMORIES, "package.module:Class"])
        kind = MEMORIES.get(kind) or locate(kind)
    name = getattr(kind, "__name__", type(kind).__name__)
    usage = (
        "A memory is a torch.nn.Module class that is built from input_size, and is called as "
        "y, state = memory(x, state, start), with x and y of shape (batch, time, features)."
    )
    if isinstance(kind, nn.Module):
        raise UsageError(f"Pass the class {name} and `memory_kwargs`, not an instance. {usage}")
    try:
        memory = kind(input_size, **arguments)
    except TypeError as error:
        raise UsageError(f"{name} could not be built ({error}). {usage}") from error
    if not isinstance(memory, nn.Module):
        raise UsageError(f"{name} is no module. {usage}")
    if kind in MEMORIES.values():
        return memory, memory.output_size  # type: ignore[return-value]
    return memory, _checked(memory, input_size, name, usage)


@torch.no_grad()
def _checked(memory: nn.Module, input_size: int, name: str, usage: str) -> int:
    """Acting takes one step at a time and learning takes a sequence, so the two must agree."""
    x = torch.rand(2, 5, input_size, generator=torch.Generator().manual_seed(0))
    start = torch.tensor([[0, 0, 0, 1, 0], [0, 0, 0, 0, 0]]).bool()
    memory.eval()
    try:
        whole, _ = memory(x, None, start)
        fresh, _ = memory(x[:1, 3:], None, None)
        steps, state = [], None
        for t in range(5):
            y, state = memory(x[:, t : t + 1], state, start[:, t : t + 1] if t == 3 else None)
            steps.append(y)
        stepped = torch.cat(steps, 1)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} failed on a trial input ({error}). {usage}") from error
    if whole.ndim != 3 or whole.shape[:2] != (2, 5) or stepped.shape != whole.shape:
        raise UsageError(f"For x of {tuple(x.shape)}, {name} gave {tuple(whole.shape)}. {usage}")
    if not whole.isfinite().all():
        raise UsageError(f"{name} returned NaN or infinity. Mask with a large number, not -inf.")
    if not torch.allclose(whole, stepped, atol=1e-3, rtol=1e-3):
        raise UsageError(
            f"{name} gives other outputs step by step than in one pass. It must not look ahead, "
            "and its state must carry all that it remembers."
        )
    if not torch.allclose(whole[:1, 3:], fresh, atol=1e-3, rtol=1e-3):
        raise UsageError(f"{name} remembers past an episode's start. Empty it where start is true.")
    memory.train()
    return whole.shape[2]
