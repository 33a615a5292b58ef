"""The four papers, each reproduced from end to end."""

from mnemogym.registry import Registry

PAPERS = Registry(
    "paper",
    "papers",
    {
        "ego": "mnemogym.papers.ego:PAPER",
        "episodic-policy": "mnemogym.papers.episodic_policy:PAPER",
        "sparsity": "mnemogym.papers.sparsity:PAPER",
        "winn": "mnemogym.papers.winn:PAPER",
    },
)
