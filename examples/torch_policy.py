"""Train a recurrent actor-critic in plain PyTorch, then hold it to the human findings.

Every session has new rules, so the network must learn to find them from the feedback. For the
options, pass --help.
"""

from pathlib import Path

import gymnasium as gym
import torch
import tyro
from safetensors.torch import load_file, save_file
from torch import nn
from torch.distributions import Categorical
from torch.utils.tensorboard import SummaryWriter

import mnemogym
from mnemogym.report.scorecard import show
from mnemogym.wrappers.flatten import flat_space, flatten

ENV = "mnemogym:EGO-Flesch-v0"
PAID_STEPS, TOP_REWARD = 400, 50  # the test that follows pays nothing, so training skips it
N_ENVS, UNITS, WINDOW = 64, 64, 20  # gradients flow back through one window of steps


class Network(nn.Module):
    def __init__(self, observation_space):
        super().__init__()
        self.memory = nn.GRUCell(flat_space(observation_space).shape[0], UNITS)
        self.head = nn.Sequential(nn.Linear(UNITS, UNITS), nn.ReLU(), nn.Linear(UNITS, 3))

    def forward(self, seen, state):
        state = self.memory(torch.from_numpy(seen), state)
        output = self.head(state)
        return output[..., :2], output[..., 2], state  # logits, value


def pretrain(rounds, seed, curves):
    envs = gym.make_vec(ENV, N_ENVS)
    network = Network(envs.single_observation_space)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.003)
    envs.reset(seed=seed * N_ENVS)  # member i gets this seed plus i
    for done in range(1, rounds + 1):
        (observation, _), state, loss, earned = envs.reset(), None, 0, 0
        for step in range(1, PAID_STEPS + 1):
            logits, value, state = network(flatten(observation, N_ENVS), state)
            policy = Categorical(logits=logits, validate_args=False)
            action = policy.sample()
            observation, reward, *_ = envs.step(action.numpy())
            # A choice changes nothing but its own reward, so that is its whole return.
            advantage = torch.from_numpy(reward).float() / TOP_REWARD - value
            loss += (advantage**2 / 2 - advantage.detach() * policy.log_prob(action)).mean()
            earned += reward.mean()
            if step % WINDOW == 0:
                optimiser.zero_grad()
                (loss / WINDOW).backward()
                optimiser.step()
                state, loss = state.detach(), 0
        curves.add_scalar("return", earned, done * N_ENVS * PAID_STEPS)
    return network


class TrainedGRU:
    """The saved network, frozen. Only its state moves."""

    def __init__(self, observation_space, weights: str = "gru.safetensors"):
        self.network, self.state = Network(observation_space), None
        self.network.load_state_dict(load_file(weights))

    @torch.no_grad()
    def act(self, observation):
        logits, _, self.state = self.network(flatten(observation), self.state)
        return logits.softmax(-1)

    def learn(self, observation, action, after):
        """The feedback reaches `act` with the next observation."""


def main(
    out: Path = Path("runs/torch-policy"),
    rounds: int = 40,
    participants: int = 10,
    conditions: tuple[str, ...] = ("blocked", "interleaved"),
    seed: int = 0,
):
    if out.exists():
        raise SystemExit(f"{out} exists. Give another --out, or delete it.")
    torch.manual_seed(seed)
    with SummaryWriter(out / "training") as curves:
        network = pretrain(rounds, seed, curves)
    save_file(network.state_dict(), weights := out / "gru.safetensors")

    run = mnemogym.train(
        f"{Path(__file__).stem}:TrainedGRU",
        ENV,
        participants=participants,
        seed=seed,
        conditions=conditions,
        settings={"weights": weights},
        out=out / "sessions",
        jobs=1,
    )
    show(mnemogym.evaluate(run))


if __name__ == "__main__":
    tyro.cli(main)
