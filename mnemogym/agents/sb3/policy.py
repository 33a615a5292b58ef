"""The networks, their optimiser, and their weights as plain tensors."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.torch_layers import CombinedExtractor
from stable_baselines3.common.utils import ConstantSchedule, obs_as_tensor
from stable_baselines3.common.vec_env import VecTransposeImage

from mnemogym.agents.sb3.adam import Adam
from mnemogym.agents.sb3.config import (
    Config,
    MemoryPPOConfig,
    PPOConfig,
    RecurrentPPOConfig,
    RelationalPPOConfig,
    flat,
)
from mnemogym.agents.sb3.memory_policy import MemoryPolicy
from mnemogym.agents.sb3.relational import RelationalExtractor
from mnemogym.errors import UsageError
from mnemogym.interface import Task, Tensors
from mnemogym.registry import locate
from mnemogym.wrappers.flatten import flat_space
from mnemogym.wrappers.history import history_space


class Policy(ActorCriticPolicy):
    """The stock policy, without the distribution objects that are half its cost."""

    def forward(self, obs: Any, deterministic: bool = False) -> Any:
        log_p, values = self._heads(obs)
        actions = _sample(log_p, deterministic)
        return actions, values, log_p.gather(1, actions[:, None])[:, 0]

    def evaluate_actions(self, obs: Any, actions: torch.Tensor) -> Any:
        log_p, values = self._heads(obs)
        return values, log_p.gather(1, actions[:, None])[:, 0], -(log_p.exp() * log_p).sum(1)

    def extract_features(self, obs: Any, features_extractor: Any = None) -> Any:
        if isinstance(obs, torch.Tensor):
            return obs  # it is flat already
        if isinstance(self.features_extractor, RelationalExtractor):
            return self.features_extractor(obs)  # it scales only the pixels that it uses
        return super().extract_features(obs, features_extractor)

    def obs_to_tensor(self, observation: Any) -> Any:
        extractor = self.features_extractor
        if not isinstance(extractor, RelationalExtractor) or extractor.encoder:
            return super().obs_to_tensor(observation)
        extractor.check(observation)  # in place of the library's check, which fixes the length
        rows = {key: np.atleast_2d(values) for key, values in observation.items()}
        return obs_as_tensor(rows, self.device), observation["asked"].ndim == 2

    def logits(self, obs: Any) -> torch.Tensor:
        return _through(self.extract_features(obs), *self.mlp_extractor.policy_net, self.action_net)

    def _heads(self, obs: Any) -> tuple[torch.Tensor, torch.Tensor]:
        features, hidden = self.extract_features(obs), self.mlp_extractor
        logits = _through(features, *hidden.policy_net, self.action_net)
        return logits.log_softmax(1), _through(features, *hidden.value_net, self.value_net)


class FlatPolicy(Policy):
    """For training a ReLU network on vectors, where a step's cost is its calls.

    It leaves the values and the log-probabilities to `training.Rollouts`.
    """

    def forward(self, obs: Any, deterministic: bool = False) -> Any:
        return _sample(self.logits(obs).log_softmax(1), deterministic), None, None

    def logits(self, obs: Any) -> torch.Tensor:
        *hidden, (bias, weights) = self._actor
        for hidden_bias, hidden_weights in hidden:
            obs = torch.addmm(hidden_bias, obs, hidden_weights).relu_()
        return torch.addmm(bias, obs, weights)

    @cached_property
    def _actor(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Views of each linear layer's bias and weights, which follow the optimiser's steps."""
        layers: Any = [*self.mlp_extractor.policy_net, self.action_net]
        layers = [layer for layer in layers if isinstance(layer, torch.nn.Linear)]
        return [(layer.bias.detach(), layer.weight.detach().T) for layer in layers]


def _sample(log_p: torch.Tensor, deterministic: bool) -> torch.Tensor:
    """Pick by the rule of `choice.draw`: the number of tail sums that exceed a uniform draw."""
    if deterministic:
        return log_p.argmax(1)
    uniform = torch.rand(len(log_p), device=log_p.device)
    tail = log_p.select(1, -1).exp()
    actions = (tail > uniform).long()
    for action in range(log_p.shape[1] - 2, 0, -1):
        tail += log_p.select(1, action).exp()
        actions += tail > uniform
    return actions


def _through(values: torch.Tensor, *layers: torch.nn.Module) -> torch.Tensor:
    """Calling a small layer costs more than its arithmetic, so this skips the hooks."""
    for layer in layers:
        values = layer.forward(values)
    return values


class LstmPolicy(RecurrentActorCriticPolicy):
    """The stock recurrent policy, without its Python loop over time.

    Its buffer cuts sequences where a session starts, so only a first step can need a reset.
    """

    @staticmethod
    def _process_sequence(
        features: torch.Tensor, lstm_states: Any, episode_starts: torch.Tensor, lstm: torch.nn.LSTM
    ) -> tuple[torch.Tensor, Any]:
        sequences = lstm_states[0].shape[1]
        kept = 1 - episode_starts.reshape(sequences, -1)[:, :1]
        inputs = features.reshape(sequences, -1, lstm.input_size).transpose(0, 1)
        states = (kept * lstm_states[0], kept * lstm_states[1])
        if len(inputs) == 1:  # the cell is twice as fast as the layer on one step
            hidden, cell = torch.lstm_cell(inputs[0], [s[0] for s in states], *lstm.all_weights[0])
            return hidden, (hidden[None], cell[None])
        outputs, states = lstm(inputs, states)
        return outputs.transpose(0, 1).flatten(0, 1), states


def architecture(config: Config, task: Task) -> tuple[Any, dict[str, Any]]:
    """Return the policy's class and its `policy_kwargs`."""
    kwargs: dict[str, Any]
    if isinstance(config, MemoryPPOConfig):
        kwargs = {name: getattr(config, name) for name in ("memory", "option_read", "units")}
        return MemoryPolicy, kwargs | {"memory_kwargs": config.size and {"size": config.size}}
    kwargs = {"activation_fn": torch.nn.ReLU, "net_arch": [config.units] * 2}
    if isinstance(config, PPOConfig):
        kwargs |= {"optimizer_class": Adam, "optimizer_kwargs": {"eps": 1e-5}}  # the library's eps
    if isinstance(config, RelationalPPOConfig):
        own = {"memory": config.memory and locate(config.memory), "units": config.units}
        kwargs |= {"features_extractor_class": RelationalExtractor, "net_arch": []}
        kwargs["features_extractor_kwargs"] = own
    elif task.pixels:
        kwargs["features_extractor_class"] = CombinedExtractor  # a CNN for each image
    if not isinstance(config, RecurrentPPOConfig):
        return Policy, kwargs
    # The critic reads the actor's LSTM, which halves the cost.
    lstm = {"lstm_hidden_size": config.units, "shared_lstm": True, "enable_critic_lstm": False}
    return LstmPolicy, kwargs | lstm | {"net_arch": [config.units]}


def new_policy(config: Config, task: Task) -> BasePolicy:
    """Return a policy that waits for its weights. It leaves the global generator as it was."""
    space: spaces.Space = task.observation_space
    kind, kwargs = architecture(config, task)
    if kind is not MemoryPolicy:
        recent = history_space(space, config.history, task.n_options)
        if task.pixels:
            recent["stimulus"] = VecTransposeImage.transpose_space(recent["stimulus"])  # type: ignore[arg-type]
        space = flat_space(recent) if flat(config, task) else recent
        kwargs |= {"optimizer_class": _no_optimiser, "ortho_init": False}
    with torch.random.fork_rng(devices=[]):
        return kind(space, spaces.Discrete(task.n_options), ConstantSchedule(0), **kwargs)


def load_policy(config: Config, task: Task, weights: Tensors, device: str) -> Any:
    policy = new_policy(config, task)
    set_weights(policy, weights)
    return policy.to(device).eval()


def _no_optimiser(*args: Any, **kwargs: Any) -> None:
    """A frozen policy needs none, and PyTorch takes a second to make its first."""


def get_weights(policy: BasePolicy) -> Tensors:
    return {f"policy.{k}": v.numpy(force=True).copy() for k, v in _state(policy).items()}


@torch.no_grad()
def set_weights(policy: BasePolicy, tensors: Tensors) -> None:
    for name, parameter in _state(policy).items():
        saved = tensors.get(f"policy.{name}")
        if saved is None or saved.shape != parameter.shape:
            raise UsageError(
                f"The saved weights do not fit the network at {name}. "
                "Keep the history, units and memory that they were trained with."
            )
        parameter.copy_(torch.tensor(saved))


def _state(policy: BasePolicy) -> dict[str, torch.Tensor]:
    """A user's memory module may have buffers too, such as a batch norm's."""
    return dict(policy.named_parameters()) | dict(policy.named_buffers())
