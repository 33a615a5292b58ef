"""Advantage actor-critic, with credit sent back through the retrieved memory."""

from collections.abc import Iterator
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from mnemogym.agents.backend import Backends
from mnemogym.agents.episodic_a2c.cohort import Rollout, roll_out
from mnemogym.agents.episodic_a2c.config import EpisodicConfig
from mnemogym.agents.episodic_a2c.network import ActorCritics
from mnemogym.agents.model import Training
from mnemogym.errors import AgentError
from mnemogym.interface import Array, Setup, Task, Tensors
from mnemogym.memory.familiarity import burn_in
from mnemogym.nn.episodic_policy import add_memory_credit

BASELINE = 0.5  # the mean payoff; subtracting it leaves the critics less to learn
MAX_GRADIENT_NORM = 1.0
CHECKPOINT_UPDATES = 50


def memory_targets(rollout: Rollout, config: EpisodicConfig) -> Array:
    """Return G for each step: the discounted payoffs to come, and the credit for encoding."""
    asked, encoded_at = rollout.deliberation.asked, rollout.deliberation.encoded_at
    targets, to_come = np.zeros(asked.shape), np.zeros(len(asked))
    for t in reversed(range(asked.shape[1])):
        from_here = rollout.payoff[:, t] - BASELINE + config.discount * to_come
        targets[:, t] = to_come = np.where(asked[:, t], from_here, to_come)
    if not config.memory_credit:
        return targets
    ago = np.where(encoded_at >= 0, np.arange(asked.shape[1])[:, None] - encoded_at, -1)
    returns, rewards, encoded_ago = map(torch.as_tensor, (targets, rollout.payoff, ago))
    return add_memory_credit(returns, rewards, encoded_ago, config.discount).numpy()


def actor_critic(output: Tensor, action: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the actor's loss, the critic's loss and the entropy, given rows of (logit, value)."""
    logit, value = output.unbind(dim=1)
    advantage = target - value
    log_probability = -binary_cross_entropy_with_logits(logit, action, reduction="none")
    actor = -log_probability * advantage.detach()
    entropy = binary_cross_entropy_with_logits(logit, logit.sigmoid())
    return actor.mean(), advantage.square().mean() / 2, entropy


def losses(networks: ActorCritics, rollout: Rollout, config: EpisodicConfig) -> dict[str, Tensor]:
    """Replay a rollout with gradients. The loss to minimise is under `loss/total`."""
    now, device = rollout.deliberation, networks.policy.head.weight.device
    length = min(config.backprop_steps, now.asked.shape[1])

    def pieces(column: Array) -> Tensor:
        """Cut the sessions into short pieces, which are replayed side by side."""
        padding = [(0, 0), (0, -column.shape[1] % length)] + [(0, 0)] * (column.ndim - 2)
        cut = np.pad(column, padding).reshape(-1, length, *column.shape[2:])
        return torch.as_tensor(cut.astype(np.float32), device=device)

    asked, familiarity = pieces(now.asked) > 0, pieces(now.familiarity)
    state, outputs = pieces(now.state)[:, 0], []
    for t in range(length):
        after, output = networks.policy(state, familiarity[:, t])
        state = torch.where(asked[:, t, None], after, state)
        outputs.append(output)
    memory = torch.stack(outputs, dim=1), now.retrieved, memory_targets(rollout, config)
    decision = networks.decision(pieces(now.evidence)), rollout.action, rollout.payoff - BASELINE
    terms = {"loss/total": torch.zeros((), device=device)}
    for name, bonus, (output, action, target) in (
        ("memory", config.memory_entropy, memory),
        ("decision", config.decision_entropy, decision),
    ):
        actor, critic, entropy = actor_critic(
            output[asked], pieces(action)[asked], pieces(target)[asked]
        )
        terms |= {
            "loss/total": terms["loss/total"] + actor + critic - bonus * entropy,
            f"loss/{name}_actor": actor,
            f"loss/{name}_critic": critic,
            f"entropy/{name}": entropy,
        }
    return terms


def initial_model(
    config: EpisodicConfig, task: Task, rng: np.random.Generator, backend: Any, device: str
) -> tuple[Tensors, ActorCritics]:
    """Return the autoencoder after its burn-in, and the untrained networks."""
    features = max(task.size("stimulus"), task.size("option_0") - config.colours)
    autoencoder = burn_in(config, features, rng, backend.autoencoders(device))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        return autoencoder, ActorCritics(config).to(device)


def train(
    config: EpisodicConfig, training: Training, backends: Backends
) -> Iterator[tuple[int, Tensors]]:
    """Yield checkpoints. The last update learns from as many steps as are left of the budget."""
    task, device, rng = training.task, training.device, np.random.default_rng([training.seed, 0])
    backend = backends.load([config], task, device)
    autoencoder, networks = initial_model(config, task, rng, backend, device)
    optimiser = torch.optim.Adam(networks.parameters(), config.learning_rate, fused=True)
    # A session that ends early counts as one of full length.
    steps_per_update = config.sessions_per_update * training.draw_sessions(rng, 1).steps
    done, updates = 0, ceil(training.steps / steps_per_update)
    if training.resume:
        done = ceil(training.resume[0] / steps_per_update)
        networks.restore(training.resume[1])
        _restore_moments(optimiser, training.resume[1])
    for update in range(done + 1, updates + 1):
        rng = np.random.default_rng([training.seed, update])
        sessions = training.draw_sessions(rng, config.sessions_per_update)
        setup = Setup(task, rng.spawn(len(sessions)), autoencoder | networks.tensors(), device)
        rollout = roll_out(config, setup, sessions, backend)
        step = min(update * steps_per_update, training.steps)
        _keep_first(step - (update - 1) * steps_per_update, rollout)
        if rollout.deliberation.asked.any():
            terms = losses(networks, rollout, config)
            if not terms["loss/total"].isfinite():
                raise AgentError(
                    f"Training diverged on update {update}. Lower learning_rate or "
                    "autoencoder_rate."
                )
            optimiser.zero_grad()
            terms["loss/total"].backward()
            torch.nn.utils.clip_grad_norm_(networks.parameters(), MAX_GRADIENT_NORM)
            optimiser.step()
            for tag, value in (terms | _behaviour(rollout)).items():
                training.log(tag, value.item(), step)
        # The first checkpoint is cheap to replay, which shows that a resumed run is the same run.
        if update in (1, updates) or update % CHECKPOINT_UPDATES == 0:
            yield step, autoencoder | networks.tensors() | _moments(optimiser)


def _keep_first(steps: int, rollout: Rollout) -> None:
    """Leave nothing to learn from after so many steps, counted session by session."""
    asked, encoded_at = rollout.deliberation.asked, rollout.deliberation.encoded_at
    beyond = np.arange(asked.size).reshape(asked.shape) >= steps
    asked[beyond], encoded_at[beyond] = False, -1


def _behaviour(rollout: Rollout) -> dict[str, Array]:
    now = rollout.deliberation
    return {
        "train/reward": rollout.payoff[now.asked].mean(),
        "memory/encode": (~now.retrieved)[now.asked].mean(),
        "memory/retrieve": now.retrieved[now.asked].mean(),
        "memory/hit": (now.encoded_at[now.asked].max(axis=1) >= 0).mean(),
    }


def _moments(optimiser: torch.optim.Adam) -> Tensors:
    return {
        f"adam.{index}.{name}": value.numpy(force=True).copy()
        for index, state in optimiser.state_dict()["state"].items()
        for name, value in state.items()
    }


def _restore_moments(optimiser: torch.optim.Adam, tensors: Tensors) -> None:
    saved = optimiser.state_dict()
    for key, value in tensors.items():
        if key.startswith("adam."):
            _, index, name = key.split(".")
            saved["state"].setdefault(int(index), {})[name] = torch.tensor(value)
    optimiser.load_state_dict(saved)
