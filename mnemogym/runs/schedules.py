from mnemogym.core.design import *  # noqa: F403
