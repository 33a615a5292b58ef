"""The papers' ideas as plain PyTorch modules, for use in any network.

They take any leading batch axes, on any device and dtype, and know nothing of the environments.
Importing this package loads PyTorch.
"""

__all__: list[str] = []
