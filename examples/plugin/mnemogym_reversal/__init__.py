"""Reversal learning for mnemogym. Importing the package registers it with Gymnasium."""

import mnemogym

mnemogym.register("Reversal-v0", "mnemogym_reversal.paradigm:Reversal")
