"""The papers' ideas as plain PyTorch modules, for use in any network.

They take any leading batch axes, on any device and dtype, and know nothing of the environments.
Importing this package loads PyTorch.
"""

from mnemogym.nn.memories import EGOMemory, GRUMemory, LSTMMemory, OptionRead, TransformerMemory

__all__ = ["EGOMemory", "GRUMemory", "LSTMMemory", "OptionRead", "TransformerMemory"]
