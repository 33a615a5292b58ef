"""The same as `mnemogym train`."""

import sys

from mnemogym.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    sys.exit(main())
