"""Print a dataset's file of group statistics: `python -m mnemogym.studies.human FOLDER`.

FOLDER is the run that `mnemogym dataset` wrote.
"""

import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import pandas as pd

from mnemogym.runs.run import Run
from mnemogym.studies import beukers, flesch, hidden_feature, memory_load, two_step
from mnemogym.studies.classic import Sample
from mnemogym.studies.estimate import Estimate, Missing, mean
from mnemogym.studies.human import People, chosen_accuracy, deviation
from mnemogym.studies.measures import accuracy
from mnemogym.studies.trials import Trials

_AT_TEST = {"test_accuracy": lambda data, name: accuracy(data, condition=name, phase="test")}
# By dataset: its statistics, the samples that have a mean, and the one that has a spread.
DATASETS: dict[str, tuple[People, Mapping[str, Sample], tuple[str, Sample]]] = {
    people.dataset: (people, _AT_TEST | study.SAMPLES, ("test_spread", chosen_accuracy))
    for people, study in (
        (beukers.PEOPLE, beukers),
        (flesch.EXPERIMENT_1A, flesch),
        (flesch.EXPERIMENT_1B, flesch),
    )
} | {
    each.people.dataset: (each.people, each.samples, ("spread", each.spread))
    for each in (memory_load.CLASSIC, hidden_feature.CLASSIC, two_step.CLASSIC)
}


def statistics(data: Trials, dataset: str) -> pd.DataFrame:
    """Return each measure's mean over people, by condition. Measures are taken within a person."""
    people, samples, (spread, varying) = DATASETS[dataset]
    rows = []
    for condition in data.conditions:
        add = partial(_row, condition)
        for name, sample in samples.items():
            with suppress(Missing):
                rows.append(add(name, mean(sample(data, condition))))
        between = deviation(varying(data, condition))
        rows.append(add(spread, between) | {"sd": between.value})
        for start, scores in people.curve(data, condition).items():
            rows.append(add(f"accuracy_from_{start}", mean(scores)))
    return pd.DataFrame(rows).round(4)


def _row(condition: str, measure: str, estimate: Estimate) -> dict[str, object]:
    numbers = {"mean": estimate.value, "sem": estimate.error, "sd": estimate.sd, "n": estimate.n}
    return {"condition": condition, "measure": measure, **numbers}


def heading(people: People) -> str:
    return (
        f"# {people.citation}\n"
        f"# mnemogym dataset {people.dataset} --out people && "
        "python -m mnemogym.studies.human people\n"
    )


if __name__ == "__main__":
    run = Run(sys.argv[1])
    name = run.record["dataset"]
    print(heading(DATASETS[name][0]) + statistics(run, name).to_csv(index=False), end="")
