from pathlib import Path

from mnemogym.api.serve import withdraw


def main(folder: Path, participant: str, /, key: Path | None = None) -> None:
    """Delete one person from a served run and its key file, for good. Stop the server first.

    Args:
        folder: The run.
        participant: Their label in the run, or their recruitment ID.
        key: The file of recruitment IDs, if serve was given one.
    """
    label = withdraw(folder, participant, key=key)
    print(f"{label} is deleted from {folder}.")
    print("Earlier reports, fits, exports and copies still hold their data. Make those again.")
