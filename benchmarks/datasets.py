"""Check the classic datasets against values that were computed from the releases themselves.

    python -m benchmarks.datasets FOLDER

FOLDER holds a local copy of each authors' repository, as `collins2024`, `eisenberg2019` and
`kool2016`. Nothing is downloaded.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import mnemogym
from mnemogym.runs.run import Run
from mnemogym.studies import hidden_feature, two_step
from mnemogym.studies.classic import STANDARD

Checks = Iterator[tuple[str, float, str]]
"""What is measured, its value, and the expected one, to the digits that must agree."""

COLLINS = {
    "collins2012": "79 37 53573 484 .802 .868 .853 .795 .746 .709 .50 .73",
    "collins2014": "85 40 46676 181 .759 .853 .795 .733 .696 .669 .60 .85",
}


def _people(rows: pd.DataFrame) -> tuple[int, int]:
    numbers = rows["participant"].astype(str).astype(int).drop_duplicates()
    return len(numbers), int((numbers % 2).sum())


def _with_error(name: str, sample: pd.Series, expected: str) -> Checks:
    yield name, sample.mean(), expected.split()[0]
    yield f"{name}: standard error", sample.sem(), expected.split()[1]


def collins(run: Run) -> Checks:
    rows = run.table(asked=True)
    showing = rows.groupby(["participant", "block", "picture"], observed=True).cumcount()
    answered = rows[rows["action"].notna()]
    early = answered[showing[answered.index] < 9]
    by_size = early.groupby(["set_size", "participant"], observed=True)["correct"].mean()
    times = answered.groupby(["set_size", "participant"], observed=True)["response_time"].median()
    found = {
        **dict(zip(("people", "odd-numbered"), _people(rows), strict=True)),
        "trials": len(rows),
        "missed": len(rows) - len(answered),
        "accuracy": answered.groupby("participant", observed=True)["correct"].mean().mean(),
        **{f"accuracy, set size {n}": by_size[n].mean() for n in range(2, 7)},
        **{f"median seconds, set size {n}": times[n].mean() for n in (2, 6)},
    }
    yield from zip(found, found.values(), COLLINS[run.record["dataset"]].split(), strict=True)


def eisenberg(run: Run) -> Checks:
    rows = run.table()
    yield from zip(("people", "odd-numbered"), _people(rows), ("151", "80"), strict=True)
    yield "trials a person", len(rows) / 151, "410"
    bins = {(0, 0): ".290 .008", (1, 4): ".351 .006", (5, 9): ".458 .008"}
    bins |= {(10, 14): ".537 .009", (15, 24): ".573 .011"}
    # These end a game where the release does, even if the next keeps its feature.
    since, before = rows["trials_since_switch"], rows.groupby("participant")["feature"].shift()
    changes = before.notna() & (rows["feature"] != before)
    real = changes.groupby((since == 0).cumsum()).transform("first")
    for (first, last), expected in bins.items():
        sample = rows[real & since.between(first, last)].groupby("participant")["correct"].mean()
        yield from _with_error(f"trials {first} to {last} after a change", sample, expected)
    samples = {name: sample(run, STANDARD) for name, sample in hidden_feature.SAMPLES.items()}
    yield from _with_error("accuracy", samples["accuracy"], ".488 .007")
    yield "after a change of dimension", samples["between"].mean(), ".459"
    yield "after a change within one", samples["within"].mean(), ".420"
    yield from _with_error("their difference", samples["kind_of_change"], ".039 .009")


def kool(run: Run) -> Checks:
    rows = run.table()
    yield "people", _people(rows)[0], "197"
    expected = (".746 .014", ".701 .014", ".628 .012", ".684 .015", ".134 .017", ".102 .019")
    for (name, sample), values in zip(two_step.SAMPLES.items(), expected, strict=True):
        yield from _with_error(name, sample(run, STANDARD), values)
    second = rows[rows["stage"] == 2].groupby(["common", "participant"], observed=True)
    times = 1000 * second["response_time"].median()
    yield from _with_error("median ms slower after a rare flight", times[0] - times[1], "87 8")


DATASETS = {
    "collins2012": ("collins2024", collins),
    "collins2014": ("collins2024", collins),
    "eisenberg2019": ("eisenberg2019", eisenberg),
    "kool2016": ("kool2016", kool),
}


def main(folder: Path) -> int:
    wrong = 0
    for name, (release, checks) in DATASETS.items():
        run = mnemogym.dataset(name, source=folder / release, progress=False)
        for what, value, expected in checks(run):
            same = round(value, len(expected.partition(".")[2])) == float(expected)
            wrong += not same
            print(f"{name:14}{what:50}{value:12.4f}{expected:>8}  {'ok' if same else 'DIFFERS'}")
    return wrong


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(bool(main(Path(sys.argv[1]))))
