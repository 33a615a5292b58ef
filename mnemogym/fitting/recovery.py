"""Can the fit find settings, and a model, that we know to be true?"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
from scipy.stats import qmc

from mnemogym.errors import AgentError, UsageError
from mnemogym.files import write_text
from mnemogym.fitting.contender import LAPSE, Contender, from_unit, to_unit
from mnemogym.fitting.folder import read_result
from mnemogym.fitting.parts import Design, Part, by_condition, by_person, fit_part
from mnemogym.fitting.recorded import Recorded
from mnemogym.fitting.replay import Replayer
from mnemogym.fitting.search import Nature
from mnemogym.runs.seeds import derived_seed

SPREAD = 0.2  # true settings lie within this share of their range on either side of the fit


@dataclass(frozen=True)
class Case:
    """One simulated data set: a model with known settings, on real participants' schedules."""

    source: Contender
    values: Mapping[str, float]
    sessions: Sequence[Recorded]
    seed: int

    def simulate(self) -> list[Recorded]:
        replayer, rng = Replayer(self.source), np.random.default_rng(self.seed)
        settings = dict(self.values)
        lapse = np.array([settings.pop(LAPSE, self.source.lapse)])
        made = []
        for session in self.sessions:
            model = int(rng.integers(len(replayer.weights)))
            cohort = replayer.build([session], [replayer.config(settings)], rng.spawn(1), model)
            played = replayer.begin(cohort, [session], rng.random((1, len(session.trials))), lapse)
            played.run()
            table = played.table()
            actions = np.where(table["asked"], table["action"], np.nan)[0]
            made.append(replace(session, actions=actions, responses=actions))
        return made


def cases(
    source: Contender,
    fitted: Sequence[Mapping[str, float]],
    sessions: Sequence[Recorded],
    count: int,
    size: int,
    seed: int,
) -> list[Case]:
    """Return data sets of `size` participants, with settings around those that were `fitted`."""
    rng = np.random.default_rng(derived_seed(seed, f"recovery of {source.name}"))
    people, found = by_person(sessions), []
    for shifts in qmc.LatinHypercube(len(source.free), rng=rng).random(count):
        centre, values = fitted[int(rng.integers(len(fitted)))], {}
        for (name, bounds), shift in zip(source.free.items(), shifts, strict=True):
            middle = np.clip(to_unit(bounds, centre[name]), SPREAD, 1 - SPREAD)
            values[name] = from_unit(bounds, middle + SPREAD * (2 * shift - 1))
        in_turn = [p for row in zip_longest(*by_condition(people, rng)) for p in row if p]
        chosen = [session for person in in_turn[:size] for session in people[person]]
        found.append(Case(source, values, chosen, int(rng.integers(2**63))))
    return found


def recover(
    case: Case, rivals: Sequence[tuple[Contender, Nature]], design: Design, folder: Path
) -> None:
    """Simulate a data set, and fit each model to it."""
    try:
        sessions = case.simulate()
    except (AgentError, UsageError):  # near the fit, settings may diverge or exclude each other
        write_text(folder / "truth.json", json.dumps({"values": None}))
        return
    part = Part(f"recovery-{case.seed}", sessions, sessions)
    for contender, nature in rivals:
        fit_part(contender, nature, design, part, folder / "fits" / f"{contender.slug}.json")
    write_text(folder / "truth.json", json.dumps({"values": case.values}))


def is_recovered(folder: Path, rivals: Sequence[Contender]) -> bool:
    truth = read_result(folder / "truth.json")
    fits = (read_result(folder / "fits" / f"{rival.slug}.json") for rival in rivals)
    return truth is not None and (truth["values"] is None or all(fits))
