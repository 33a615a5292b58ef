"""The sparsity networks against a plain `nn.Module` loop, over the cells of the paper's grids."""

from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from benchmarks.ratio import Ratio, cpu_seconds
from mnemogym.agents.sparsity import MODEL
from mnemogym.agents.sparsity.config import SparsityConfig
from mnemogym.envs import make_paradigm
from mnemogym.envs.paradigm import Paradigm
from mnemogym.envs.sessions import Sessions
from mnemogym.interface import Setup

# The capacities of each grid, and its networks at each.
GRIDS = {
    "Sparsity-Triads-v0": ((6, 32, 256), 2200),
    "Sparsity-GraphDistance-v0": ((6, 32, 64, 128, 256), 550),
}
ALPHAS = np.linspace(0, 1, 11)
TIMED_UPDATES = 40  # of the plain loop, whose time is then scaled to a whole training


def measure() -> list[Ratio]:
    torch.set_num_threads(1)
    ours = plain = 0.0
    cells = []
    for env_id, (capacities, networks) in GRIDS.items():
        _, preset = MODEL.preset(env_id, "reference")
        paradigm = make_paradigm(env_id, preset.options)
        _play(paradigm, [SparsityConfig(epochs=1)])  # compiles
        for capacity in capacities:
            configs = [SparsityConfig(capacity, alpha=a, **preset.settings) for a in ALPHAS]
            fast = cpu_seconds(partial(_play, paradigm, configs)) / len(configs)
            slow = _plain_seconds(paradigm, configs[3])
            ours, plain = ours + networks * fast, plain + networks * slow
            cells.append(slow / fast)
    detail = (
        f"{ours / 60:.0f} CPU-minutes against {plain / 3600:.1f} hours for 9,350 networks; "
        f"{min(cells):.0f} to {max(cells):.0f} times by task and width"
    )
    what = "Sparsity networks, mean over the paper's grid"
    return [Ratio(what, "a plain nn.Module loop", plain / ours, detail)]


def _play(paradigm: Paradigm, configs: list[SparsityConfig]) -> None:
    """Whole sessions, from drawing the schedules to the last answer."""
    rngs = np.random.default_rng(0).spawn(len(configs))
    sessions = Sessions(paradigm, [paradigm.script(paradigm.draw(rng)) for rng in rngs])
    cohort, seen = MODEL.build(configs, Setup(paradigm.task(), rngs)), sessions.observe()
    for _ in range(sessions.steps):
        actions = cohort.act(seen).argmax(axis=1)
        sessions.advance(actions)
        cohort.learn(seen, actions, seen := sessions.observe())


def _plain_seconds(paradigm: Paradigm, config: SparsityConfig) -> float:
    """Training alone, with stock layers and AdamW, and the penalty by autograd."""
    script = paradigm.script(paradigm.draw(np.random.default_rng(0)))
    studied = ~script.seen["asked"]
    inputs, targets = (
        torch.tensor(script.seen[key][studied]).split(config.batch_size)
        for key in ("stimulus", "feedback")
    )
    *hidden, last = pairwise(config.widths(inputs[0].shape[1]))
    network = nn.Sequential()
    for below, width in hidden:
        network.extend(
            [nn.Linear(below, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(config.dropout)]
        )
    network.append(nn.Linear(*last))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=config.weight_decay)

    def train() -> None:
        for update in range(TIMED_UPDATES):
            batch = update % len(inputs)
            l1 = sum(theta.abs().sum() for theta in network.parameters())
            l2 = sum(theta.square().sum() for theta in network.parameters())
            loss = nn.functional.cross_entropy(network(inputs[batch]), targets[batch])
            optimiser.zero_grad()
            (loss + config.penalty * (config.alpha * l1 + (1 - config.alpha) * l2)).backward()
            optimiser.step()

    updates = config.pretraining_epochs + config.epochs * len(inputs)
    return cpu_seconds(train, repeats=3) / TIMED_UPDATES * updates
