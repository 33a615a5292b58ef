"""The papers' ideas as plain PyTorch modules, for use in any network.

They take any leading batch axes, on any device and dtype, and know nothing of the environments.
Importing this package loads PyTorch.
"""

from mnemogym.errors import require

require("mnemogym.nn", "torch")

# ruff: noqa: E402
from mnemogym.nn.ego import EpisodicRead, GatedContext
from mnemogym.nn.episodic_policy import Episodes, GatedStore, add_memory_credit
from mnemogym.nn.memories import EGOMemory, GRUMemory, LSTMMemory, OptionRead, TransformerMemory
from mnemogym.nn.sequence import detach
from mnemogym.nn.sparsity import SparsityPenalty
from mnemogym.nn.winn import ContextAttention, InnerLoop

__all__ = [
    "ContextAttention",
    "EGOMemory",
    "Episodes",
    "EpisodicRead",
    "GRUMemory",
    "GatedContext",
    "GatedStore",
    "InnerLoop",
    "LSTMMemory",
    "OptionRead",
    "SparsityPenalty",
    "TransformerMemory",
    "add_memory_credit",
    "detach",
]
