"""The four papers, each reproduced from end to end."""

from mnemogym.registry import Registry

PAPERS = Registry(
    "paper",
    "papers",
    {
        "ego": (
            "mnemogym.papers.ego:PAPER",
            "Giallanza, Campbell & Cohen (2024): episodic generalization and optimization",
        ),
        "episodic-policy": (
            "mnemogym.papers.episodic_policy:PAPER",
            "Lu, Norman & Shohamy: learning when to encode and when to retrieve",
        ),
        "sparsity": (
            "mnemogym.papers.sparsity:PAPER",
            "Noh, Zhou et al. (2026): sparsity, capacity and training schedule",
        ),
        "winn": (
            "mnemogym.papers.winn:PAPER",
            "Sommers, Thorat, Anthes & Kietzmann: sparks of cognitive flexibility",
        ),
    },
)
