"""The same as `mnemogym evaluate`."""

import sys

from mnemogym.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
