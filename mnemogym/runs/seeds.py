from mnemogym.core.seeds import *  # noqa: F403
