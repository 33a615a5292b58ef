"""A memory module of your own, compared with ours on equal steps. For the options, pass --help."""

from pathlib import Path

import torch
import tyro
from torch import nn

import mnemogym


class LearnedAttention(nn.Module):
    """Attend to past stimuli through learned projections, and compare what followed them."""

    def __init__(self, stimulus_size, option_size):
        super().__init__()
        self.query, self.key = nn.Linear(stimulus_size, 16), nn.Linear(stimulus_size, 16)

    def forward(self, window):
        present, past = window.stimuli[:, -1:], window.stimuli[:, :-1]
        logits = self.query(present) @ self.key(past).mT - 1e4 * ~window.shown[:, None]
        recalled = torch.softmax(logits, dim=2) @ window.outcomes
        return window.options @ recalled.mT  # (batch, options, 1 feature)


def main(
    envs: tuple[str, ...] = ("EGO-BeukersEasy-v0", "EGO-FleschEasy-v0"),
    steps: int = 40_000,
    models: int = 3,
    out: Path = Path("runs/own-memory"),
):
    for label, memory in {"built-in": None, "mine": "sb3_own_memory:LearnedAttention"}.items():
        runs = [
            mnemogym.train(
                "sb3-relational-ppo",
                env,
                settings={"memory": memory},
                steps=steps,
                models=models,
                out=out / label / env,
            )
            for env in envs
        ]
        score = mnemogym.suite_score(runs)
        print(f"{label}: {score}\n{score.table.round(2)}")


if __name__ == "__main__":
    tyro.cli(main)
