"""PPO that trains any memory on whole episodes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from stable_baselines3.common.utils import FloatSchedule, explained_variance
from stable_baselines3.common.vec_env import VecEnv, VecTransposeImage
from torch import Tensor, nn

from mnemogym.agents.sb3.memory_policy import MemoryPolicy
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Tensors
from mnemogym.wrappers.sb3_vec_env import SB3VecEnv

_DIAGNOSTICS = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction")


@dataclass
class Rollout:
    """The steps between two updates.

    The first four arrays are (environments, steps, ...). `inputs` and `starts` begin earlier than
    the others, with the steps that the present episodes had taken before the rollout. The last
    three are (steps, environments), as in Stable-Baselines3's buffer, for callbacks that edit them.
    """

    inputs: Array
    starts: Array
    picks: Array
    outputs: Array
    rewards: Array
    advantages: Array
    returns: Array


class MemoryPPO(OnPolicyAlgorithm):
    """PPO for a policy with a memory, on any environment with discrete actions.

    It acts step by step with a carried state, and learns from whole sequences in one pass. An
    episode that began in an earlier rollout is run again from its start, so gradients reach all of
    it and no stale state is used. Training is fastest when `n_steps` is a multiple of the episodes'
    length. On a GPU, a copy of the policy acts on the CPU and the GPU does the updates.

    `learn`, `predict`, `save`, `load` and callbacks are those of Stable-Baselines3, as are the
    arguments that are not described here.

    Args:
        env: An ID, an environment, a `VecEnv`, or the result of `gym.make_vec`.
        memory: `gru`, `lstm`, `transformer`, `ego`, or your own class or its `module:Class`.
        n_steps: Steps of each environment between two updates.
        n_epochs: Passes over each rollout.
        minibatches: Gradient steps in each pass. Each takes some of the environments, so there are
            at most as many as environments.
        lookback: The most steps from before a rollout that are run again. In training, the memory
            holds nothing older.
        policy_kwargs: `memory_kwargs`, `option_read` and `units`, for `MemoryPolicy`.
    """

    policy: MemoryPolicy  # type: ignore[assignment]
    rollout_buffer: Rollout  # type: ignore[assignment]

    def __init__(
        self,
        env: GymEnv | VectorEnv | str | None,
        memory: str | Callable[..., nn.Module] = "gru",
        *,
        learning_rate: float | Schedule = 0.002,
        n_steps: int = 128,
        n_epochs: int = 2,
        minibatches: int = 4,
        lookback: int = 1024,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        clip_range: float | Schedule = 0.2,
        ent_coef: float = 0.01,
        vf_coef: float = 0.5,
        max_grad_norm: float = 0.5,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy: type[MemoryPolicy] = MemoryPolicy,
        policy_kwargs: Mapping[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        _init_setup_model: bool = True,
    ):
        if not (isinstance(memory, str) or callable(memory)) or str(env).endswith("Policy"):
            raise UsageError('Give the environment and then the memory: MemoryPPO(env, "gru").')
        counts = {"n_steps": n_steps, "n_epochs": n_epochs, "minibatches": minibatches}
        for name, count in (counts | {"lookback": lookback + 1}).items():
            if not isinstance(count, int | np.integer) or count < 1:
                least = int(name in counts)
                raise UsageError(f"{name} must be a whole number, at least {least}.")
        for name, factor in {"gamma": gamma, "gae_lambda": gae_lambda}.items():
            if not 0 <= factor <= 1:
                raise UsageError(f"{name}={factor} is out of range. It must be from 0 to 1.")
        super().__init__(
            policy,  # type: ignore[arg-type]
            env,  # type: ignore[arg-type]
            learning_rate=learning_rate,
            n_steps=n_steps,
            gamma=gamma,
            gae_lambda=gae_lambda,
            ent_coef=ent_coef,
            vf_coef=vf_coef,
            max_grad_norm=max_grad_norm,
            use_sde=False,
            sde_sample_freq=-1,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs={"memory": memory, **(policy_kwargs or {})},
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=False,
        )
        self.n_epochs, self.minibatches, self.lookback = n_epochs, minibatches, lookback
        self.clip_range = clip_range
        self.carried: Tensors = {}  # the present episodes' inputs and starts, and the last answers
        if _init_setup_model:
            self._setup_model()

    @staticmethod
    def _wrap_env(env: Any, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        given = SB3VecEnv(env) if isinstance(env, VectorEnv) else env
        wrapped = OnPolicyAlgorithm._wrap_env(given, verbose, monitor_wrapper)
        # The policy takes images as they come.
        added = isinstance(wrapped, VecTransposeImage) and wrapped is not given
        return wrapped.venv if added else wrapped  # type: ignore[attr-defined]

    def _setup_model(self) -> None:
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        self.policy = self._new_policy().to(self.device)
        # Acting on a few environments is all latency, which is lower on the CPU.
        self._actor = self.policy if self.device.type == "cpu" else self._new_policy()
        self.rollout_buffer = Rollout(*[np.zeros(0)] * 7)

    def _new_policy(self) -> Any:
        spaces = self.observation_space, self.action_space
        return self.policy_class(*spaces, self.lr_schedule, **self.policy_kwargs)

    def _setup_learn(
        self, total_timesteps: int, callback: Any = None, reset_num_timesteps: bool = True, *a: Any
    ) -> Any:
        if reset_num_timesteps or self._last_obs is None:
            self.carried = {}
        return super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *a)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_actor"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer"], []

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int
    ) -> bool:
        actor, members = self._actor, env.num_envs
        if actor is not self.policy:
            actor.load_state_dict(self.policy.state_dict())
        actor.set_training_mode(False)
        earlier = self.carried["starts"].shape[1] if self.carried else 0
        total = earlier + n_rollout_steps
        inputs = np.empty((members, total, actor.inputs.size), np.float32)
        starts = np.empty((members, total + 1), bool)
        outputs = np.empty((members, n_rollout_steps + 1, actor.choices.size + 1), np.float32)
        picks = np.empty((members, n_rollout_steps, actor.choices.shape[0]), np.int64)
        paid, later = np.zeros((2, members, n_rollout_steps), np.float32)
        state, answers = None, self.carried.get("answers")
        if earlier:
            inputs[:, :earlier], starts[:, :earlier] = (
                self.carried["inputs"],
                self.carried["starts"],
            )
            with torch.inference_mode():
                _, state = actor(
                    torch.from_numpy(inputs[:, :earlier]), None, _inner(starts[:, :earlier])
                )
        starts[:, earlier] = self._last_episode_starts
        callback.on_rollout_start()

        for n_steps, t in enumerate(range(earlier, total)):
            inputs[:, t] = vectors = actor.inputs(self._last_obs, answers)
            with torch.inference_mode():
                outputs[:, n_steps], state = actor.step(vectors, state, starts[:, t])
            picks[:, n_steps] = picked = actor.pick(outputs[:, n_steps])
            actions = clipped_actions = actor.choices.actions(picked)  # callbacks know both names
            new_obs, rewards, dones, infos = env.step(actions)
            self.num_timesteps += members
            callback.update_locals(locals())
            if not callback.on_step():
                self._last_obs = None  # this step is lost, so the next call starts new episodes
                return False
            paid[:, n_steps], starts[:, t + 1] = rewards, dones
            answers = actor.inputs.answers(self._last_obs, picked)
            if np.count_nonzero(dones):
                self._update_info_buffer(infos, dones)
                if self.gamma:
                    later[:, n_steps] = self._values_if_cut(infos, dones, vectors, answers, state)
                answers[dones] = 0
            self._last_obs, self._last_episode_starts = new_obs, dones  # type: ignore[assignment]

        with torch.inference_mode():
            outputs[:, -1], _ = actor.step(actor.inputs(new_obs, answers), state, starts[:, -1])
        values, goes_on = outputs[..., -1], ~starts[:, earlier + 1 :]
        advantages = paid + self.gamma * (later + goes_on * values[:, 1:]) - values[:, :-1]
        if decay := self.gamma * self.gae_lambda:
            for t in reversed(range(n_rollout_steps - 1)):
                advantages[:, t] += decay * goes_on[:, t] * advantages[:, t + 1]
        by_step = paid.T, advantages.T, (values[:, :-1] + advantages).T
        self.rollout_buffer = Rollout(inputs, starts[:, :-1], picks, outputs[:, :-1], *by_step)

        oldest = np.where(starts, np.arange(total + 1), 0).max(1).min()
        first = max(oldest, total - self.lookback)
        kept = {"inputs": inputs[:, first:], "starts": starts[:, first:-1], "answers": answers}
        self.carried = {name: np.array(array) for name, array in kept.items()}
        callback.update_locals(locals())
        callback.on_rollout_end()
        return True

    @torch.inference_mode()
    def _values_if_cut(
        self, infos: list[dict[str, Any]], dones: Array, vectors: Array, answers: Any, state: Any
    ) -> Array:
        """Return the value of the last observation where an episode was truncated, or else 0."""
        cut = dones & np.array([info.get("TimeLimit.truncated", False) for info in infos], bool)
        if not cut.any():
            return np.zeros(len(cut))
        last = vectors.copy()
        for i in np.flatnonzero(cut):
            last[i] = self._actor.inputs(infos[i]["terminal_observation"], answers[i, None])[0]
        return self._actor.step(last, state)[0][:, -1] * cut

    def train(self) -> None:
        policy, rollout = self.policy, self.rollout_buffer
        policy.set_training_mode(True)
        self._update_learning_rate(policy.optimizer)
        clip = FloatSchedule(self.clip_range)(self._current_progress_remaining)
        steps, members = rollout.rewards.shape
        values, raw, targets = rollout.outputs[..., -1], rollout.advantages.T, rollout.returns.T
        normalised = (raw - raw.mean()) / (raw.std() + 1e-8) if raw.size > 1 else raw
        orders = torch.stack([torch.randperm(members) for _ in range(self.n_epochs)])
        # All goes to the device at once, and nothing comes back before the end.
        arrays = rollout.inputs, rollout.picks, rollout.outputs, normalised, targets, orders
        inputs, picks, outputs, advantages, returns, shuffled = (
            torch.as_tensor(array, device=self.device) for array in arrays
        )
        starts = _inner(rollout.starts, self.device)
        old_log_p, _ = self._scores(outputs, picks)
        diagnostics = []
        for order in shuffled:
            for some in order.tensor_split(min(self.minibatches, members)):
                outputs, _ = policy(inputs[some], None, None if starts is None else starts[some])
                outputs = outputs[:, -steps:]
                log_p, entropy = self._scores(outputs, picks[some])
                log_ratio, advantage = log_p - old_log_p[some], advantages[some]
                ratio = log_ratio.exp()
                clipped = ratio.clamp(1 - clip, 1 + clip)
                policy_loss = -torch.min(advantage * ratio, advantage * clipped).mean()
                value_loss = nn.functional.mse_loss(outputs[..., -1], returns[some])
                loss = policy_loss + self.vf_coef * value_loss - self.ent_coef * entropy
                policy.optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(
                    policy.optimizer.parameters, self.max_grad_norm, foreach=True
                )
                policy.optimizer.step()
                with torch.no_grad():
                    kl, share = (ratio - 1 - log_ratio).mean(), (ratio != clipped).float().mean()
                    diagnostics.append(torch.stack([policy_loss, value_loss, -entropy, kl, share]))
        self._n_updates += self.n_epochs
        for name, mean in zip(_DIAGNOSTICS, torch.stack(diagnostics).mean(0).tolist(), strict=True):
            self.logger.record(f"train/{name}", mean)
        explained = explained_variance(values.ravel(), targets.ravel())
        self.logger.record("train/explained_variance", explained)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/clip_range", clip)

    def _scores(self, outputs: Tensor, picks: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log probability of each step's action, and the mean entropy."""
        log_p = outputs[..., :-1].unflatten(2, self.policy.choices.shape).log_softmax(3)
        entropy = -(log_p.exp() * log_p).sum((2, 3)).mean()
        return log_p.gather(3, picks[..., None]).sum((2, 3)), entropy


def _inner(starts: Array, device: torch.device | str = "cpu") -> Tensor | None:
    """Return the flags for a pass from an empty memory, or None if no episode starts within it."""
    return torch.as_tensor(starts, device=device) if starts[:, 1:].any() else None
