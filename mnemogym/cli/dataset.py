from pathlib import Path

from mnemogym.api.people import dataset
from mnemogym.cli.importing import show_people


def main(name: str, /, out: Path, source: Path | None = None, seed: int = 0) -> None:
    """Turn a public dataset of people into a run, for evaluate, fit and power.

    Args:
        name: beukers2024, beukers2024-all, flesch2018-1a, flesch2018-1b or zhou2023.
        out: The run's folder.
        source: A local copy of the authors' repository, whose files may be gzipped. If left out,
            the files are downloaded once, and kept in your cache.
        seed: The random seed for the stories that Beukers et al. asked nothing about.
    """
    show_people(dataset(name, source=source, seed=seed, out=out))
