"""The same as `mnemogym evaluate`."""

import sys

from mnemogym.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "evaluate")
    sys.exit(main())
