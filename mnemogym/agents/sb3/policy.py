"""The networks, and their weights as plain tensors."""

from typing import Any

import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import CombinedExtractor
from stable_baselines3.common.vec_env import VecTransposeImage

from mnemogym.agents.sb3.config import Config, RecurrentPPOConfig
from mnemogym.agents.sb3.view import View
from mnemogym.errors import UsageError
from mnemogym.interface import Setup, Task, Tensors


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


def architecture(config: Config, task: Task) -> tuple[type[ActorCriticPolicy], dict[str, Any]]:
    """Return the policy's class and its `policy_kwargs`."""
    kwargs: dict[str, Any] = {"activation_fn": torch.nn.ReLU, "net_arch": [config.units] * 2}
    if task.pixels:
        kwargs["features_extractor_class"] = CombinedExtractor  # a CNN for each image
    if not isinstance(config, RecurrentPPOConfig):
        return ActorCriticPolicy, kwargs
    # The critic reads the actor's LSTM, which halves the cost.
    lstm = {"lstm_hidden_size": config.units, "shared_lstm": True, "enable_critic_lstm": False}
    return LstmPolicy, kwargs | lstm | {"net_arch": [config.units]}


def load_policy(config: Config, setup: Setup) -> ActorCriticPolicy:
    space: Any = View(setup.task, config.history, 1).space
    if setup.task.pixels:
        space["stimulus"] = VecTransposeImage.transpose_space(space["stimulus"])
    kind, kwargs = architecture(config, setup.task)
    with torch.random.fork_rng(devices=[]):  # the first weights are thrown away
        policy = kind(space, spaces.Discrete(2), lambda _: 0.0, ortho_init=False, **kwargs)
    set_weights(policy, setup.weights)
    return policy.to(setup.device)


def get_weights(policy: ActorCriticPolicy) -> Tensors:
    return {f"policy.{k}": v.numpy(force=True).copy() for k, v in policy.named_parameters()}


@torch.no_grad()
def set_weights(policy: ActorCriticPolicy, tensors: Tensors) -> None:
    for name, parameter in policy.named_parameters():
        saved = tensors.get(f"policy.{name}")
        if saved is None or saved.shape != parameter.shape:
            raise UsageError(
                f"The saved weights do not fit the network at {name}. "
                "Keep the history and units that they were trained with."
            )
        parameter.copy_(torch.tensor(saved))
