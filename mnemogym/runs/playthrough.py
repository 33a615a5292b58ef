from mnemogym.core.playthrough import *  # noqa: F403
