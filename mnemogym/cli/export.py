from pathlib import Path

from mnemogym.api.people import export


def main(folder: Path, /, out: Path, questions: bool = False) -> None:
    """Write a run or a sweep to one file: its trials, or a transcript of each session.

    Args:
        folder: A run or a sweep.
        out: A new file. FILE.csv has one row a step. FILE.jsonl has one line a session, in words,
            with each choice between << and >>.
        questions: Leave out of a CSV file the steps that ask nothing.
    """
    count = export(folder, out, questions=questions)
    print(f"{out} has {count:,} {'rows' if out.suffix.lower() == '.csv' else 'transcripts'}.")
