"""The report of a search for a curriculum."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd

from mnemogym.envs import TIERS, make_paradigm, plain_id
from mnemogym.envs.batch import Streams
from mnemogym.errors import UsageError
from mnemogym.fitting.design import EXPERIMENTS, NAME
from mnemogym.fitting.power import ENOUGH, MAX_SIZE
from mnemogym.records import read_record
from mnemogym.report.report import Report, draw
from mnemogym.report.table import Table, interval, number
from mnemogym.studies import plot
from mnemogym.studies.estimate import Estimate
from mnemogym.studies.study import Figure

Record = dict[str, Any]


@dataclass(repr=False)
class DesignReport(Report):
    """The result of `design`: a `Report` whose `table` has a row for each curriculum.

    Attributes:
        curriculum: The best curriculum found, as a value for the environment option `curriculum`.
        people_needed: The sample size at which 80% of experiments identify the true model; None if
            2,000 participants are not enough.
    """

    curriculum: str = ""
    people_needed: int | None = None


def design_report(folder: Path) -> DesignReport:
    if "curriculum" not in (record := read_record(folder, "design")):
        raise UsageError(f"The search in {folder} is unfinished. Repeat its command.")
    curricula, (first, second) = record["curricula"], record["pair"]
    rows = [
        [
            name,
            each["blocks"],
            *(interval(_estimate(each, model)) for model in record["pair"]),
            number(each["separation"]),
            _people(each),
        ]
        for name, each in curricula.items()
    ]
    header = ["Curriculum", "Blocks", f"{first} [95%]", f"{second} [95%]", "SDs apart", "People"]
    shown = {name: curricula[name]["right_picks"] for name in (NAME, record["best_published"])}
    picks = Table(
        "The share of experiments that pick the true model, by their number of people",
        ["Curriculum", *(f"n = {n}" for n in shown[NAME])],
        [[name, *(f"{share:.2f}" for share in own.values())] for name, own in shown.items()],
        id="right-picks",
    )
    return DesignReport(
        f"Telling {first} from {second} on {record['env']}",
        _notes(record),
        headline=_headline(record),
        warnings=[*record["warnings"], *_doubts(record)],
        key_tables=[Table("Predicted test accuracy", header, rows)],
        tables=[picks],
        pictures=[picture for figure in _FIGURES if (picture := draw(figure, record))],
        commands=record["command"].splitlines(),
        frame=pd.DataFrame(
            {"curriculum": name, "blocks": each["blocks"]}
            | {f"accuracy:{model}": own["accuracy"] for model, own in each["predictions"].items()}
            | {key: each[key] for key in ("separation", "people_needed")}
            for name, each in curricula.items()
        ),
        curriculum=record["curriculum"],
        people_needed=record["people_needed"],
    )


def _headline(record: Record) -> str:
    name, found = record["best_published"], record["curricula"][NAME]
    published = record["curricula"][name]
    known = "the tier's own" if plain_id(record["env"]) in TIERS else "the best published"
    text = (
        f"The models are {found['separation']:.2f} SDs apart after `{record['curriculum']}`, and "
        f"{published['separation']:.2f} after {known} curriculum, {name}. To identify the true "
        f"model in {ENOUGH:.0%} of experiments, the first needs a sample of {_people(found)} and "
        f"the second of {_people(published)}."
    )
    if found["trials"] != published["trials"]:
        lengths = f"{found['trials']:,} and {published['trials']:,}"
        text += f" The two curricula have {lengths} training trials."
    elif found["separation"] <= published["separation"]:
        text += f" On fresh seeds the search's curriculum is no better, so use {known} one."
    return text


def _doubts(record: Record) -> list[str]:
    ends = [own["interval"] for own in record["curricula"][NAME]["predictions"].values()]
    if all(ends) and max(low for low, _ in ends) > min(high for _, high in ends):
        return []
    return [
        "The two predictions' intervals overlap, so the models may not differ at all on this "
        "curriculum. Search again with more `participants=`."
    ]


def _notes(record: Record) -> list[str]:
    search = record["search"]
    if record["spread"] is None:
        spread = "With no human data for this task, the SD is that between simulated participants."
    else:
        source = f"in {record['people']}" if record["people"] else "in the published statistics"
        spread = (
            f"The SD is that between people {source}, {record['spread']:.3f}, or that between a "
            "model's simulated participants if it is larger."
        )
    return [
        f"The search was over curricula of {search['trials']:,} training trials in up to "
        f"{search['segments']} segments. All results here come from {search['participants']:,} "
        "simulated participants per model, on seeds that the search did not use.",
        f"The difference between the models is given in SDs of test accuracy. {spread}",
        f"Each of {EXPERIMENTS:,} simulated experiments picks the model whose predicted accuracy "
        "is nearer to the sample mean. The table shows how often the pick is right, under "
        "whichever true model is harder to identify. This assumes that one of the two models is "
        "exactly true, so a real experiment needs at least as many participants.",
    ]


def _people(curriculum: Record) -> str:
    return f"{needed:,}" if (needed := curriculum["people_needed"]) else f"over {MAX_SIZE:,}"


def _estimate(curriculum: Record, model: str) -> Estimate:
    own = curriculum["predictions"][model]
    return Estimate(own["accuracy"], None, own["interval"], 0)


def _draw_predictions(record: Record) -> matplotlib.figure.Figure:
    series = {
        plot.literal(model): {
            name: _estimate(each, model) for name, each in record["curricula"].items()
        }
        for model in record["pair"]
    }
    return plot.bar_chart(series, "Test accuracy", ylim=(0, 1.02))


def _draw_curricula(record: Record) -> matplotlib.figure.Figure:
    names = list(record["curricula"])
    figure, (axes,) = plot.panels(size=(7.2, 0.9 + 0.35 * len(names)))
    for row, name in enumerate(names):
        found = {"curriculum": record["curriculum"]} if name == NAME else {}  # a tier has its own
        options = record["options"] | found | {"condition": name}
        paradigm: Any = make_paradigm(record["env"], options)
        contexts = paradigm.draw_contexts(Streams([np.random.default_rng(0)]))[:, 0]
        for context, colour in enumerate(("#333333", "#BBBBBB")):
            spans = [(trial, 1) for trial in np.flatnonzero(contexts == context).tolist()]
            label = f"{'_' if row else ''}Context {'AB'[context]}"
            axes.broken_barh(spans, (row - 0.35, 0.7), color=colour, linewidth=0, label=label)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Training trial", ylim=(len(names) - 0.5, -0.5))
    plot.legend(figure)
    return figure


_FIGURES = (
    Figure("design-predictions", "Predicted test accuracy, with 95% intervals.", _draw_predictions),
    Figure("design-curricula", "The context of each training trial.", _draw_curricula),
)
