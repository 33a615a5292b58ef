from mnemogym.tensors import *  # noqa: F403
