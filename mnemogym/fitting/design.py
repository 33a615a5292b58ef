"""The search for the curriculum on which two models differ most in test accuracy."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from mnemogym.core.design import MAX_PARTICIPANTS
from mnemogym.core.seeds import derived_seed
from mnemogym.envs import make_paradigm, plain_id
from mnemogym.envs.curriculum import MAX_TRIALS, CurriculumParadigm
from mnemogym.errors import UsageError
from mnemogym.fitting.folder import NOTHING_LEFT, claim_models, finish
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.power import (
    ENOUGH,
    MAX_SIZE,
    NORMAL,
    as_people,
    deviations,
    published_spread,
)
from mnemogym.fitting.search import Journal, Outcome, maximise
from mnemogym.interface import Array
from mnemogym.records import Folder, as_json, lock, part_of
from mnemogym.runs.job import check_sizes
from mnemogym.runs.run import Run
from mnemogym.runs.store import is_finished
from mnemogym.runs.workers import Workers
from mnemogym.settings import check_whole
from mnemogym.studies.estimate import Missing, proportion
from mnemogym.studies.measures import left_out

NAME = "designed"  # of the curriculum that is found
EXPERIMENTS = 2_000  # simulated under each model, for the number of people
_FINALISTS = 6
_SMALLEST_SPREAD = 0.01  # or two models without any chance would be infinitely far apart
_NEGLIGIBLE = 0.02  # SDs; the search ends when it gains less


@dataclass(frozen=True)
class Search:
    """Which curricula are searched, and how hard. `mnemogym.design` describes each field."""

    trials: int | None = None
    segments: int = 4
    generations: int = 10
    search_participants: int = 24
    participants: int = 100
    seed: int = 0

    def __post_init__(self) -> None:
        if self.trials is not None:
            check_whole("trials", self.trials, 2, MAX_TRIALS)
        check_whole("segments", self.segments, 1, 20)
        check_whole("generations", self.generations, 1, 10_000)
        check_whole("search_participants", self.search_participants, 2, 10_000)
        check_whole("participants", self.participants, 10, MAX_PARTICIPANTS)
        check_whole("seed", self.seed, 0, 2**63 - 1)


def design(
    models: Sequence[ModelSpec],
    env: str,
    options: Mapping[str, Any],
    search: Search,
    folder: Path,
    workers: Workers,
    people: Run | None = None,
    command: str = "",
) -> None:
    """Search, confirm the winner on fresh seeds, and write `design.json`."""
    paradigm = _checked(models, env, options)
    published = {name: _blocks(paradigm, name) for name in paradigm.studied_conditions()}
    usual = paradigm.n_training
    trials = search.trials or usual
    # Curricula are compared on the same people, whatever condition those were fitted in.
    models = [model.pooled().for_design(env, options) for model in models]
    for model in models:
        check_sizes([_taking(model, f"I{trials}").job])
    spread = _people_spread(people, env, options)
    workers.check()
    workers = workers.for_one_call()
    about = {model.name: model.record() for model in models}
    identity: dict[str, Any] = {"env": env, "pair": list(about)}
    identity |= {"search": asdict(replace(search, trials=trials))}
    identity |= {"spread": None if spread is None else round(float(spread.std()), 6)}
    runs = {model.name: folder / "confirmed" / model.slug for model in models}
    place = Folder(folder, "design", command)
    held = claim_models(place, identity, as_json(about), lambda name: is_finished(runs[name]))

    with lock(folder, "search"):
        if "curriculum" in held:
            blocks = held["curriculum"].partition("=")[2]
        else:
            known = [*published.values()] if trials == usual else []
            blocks = _search(models, search, trials, known, spread, folder, workers)
    for model in models:
        confirmed = _taking(model, blocks).taking(
            named_conditions=[NAME, *published],
            participants=search.participants,
            seed=derived_seed(search.seed, "confirmation"),
        )
        with part_of(folder):
            confirmed.play(runs[model.name], workers)
    answers = [Run(run).answers for run in runs.values()]
    rng = np.random.default_rng(derived_seed(search.seed, "experiments"))
    curricula = {
        name: {"blocks": text, "trials": trials if name == NAME else usual}
        | _confirmed([rows[rows["condition"] == name] for rows in answers], models, spread, rng)
        for name, text in {NAME: blocks, **published}.items()
    }
    record = {
        "curriculum": f"{NAME}={blocks}",
        "people_needed": curricula[NAME]["people_needed"],
        "best_published": max(published, key=lambda name: curricula[name]["separation"]),
        "curricula": curricula,
        **identity,
        "options": dict(options),
        "models": about,
        "people": people and str(people.folder),
        "warnings": [*people.notes, *left_out(people)] if people else [],
    }
    finish(place, record)
    if "curriculum" in held:
        workers.say(NOTHING_LEFT.format(folder))


def blocks_at(point: Array, trials: int) -> str:
    """Return the curriculum at a point of the unit cube, which has three axes for each segment.

    They are the segment's share of the trials; its rhythm, from shuffled through alternating to
    one block of each context; and context A's share of it.
    """
    weights, rhythms, shares = point.reshape(3, -1)
    unit, total = max(1, trials // 40), np.cumsum(weights + 1e-9)
    ends = np.minimum(np.round(total / total[-1] * trials / unit).astype(int) * unit, trials)
    ends[-1] = trials
    blocks: list[str] = []
    for size, rhythm, share in zip(np.diff(ends, prepend=0).tolist(), rhythms, shares, strict=True):
        if size:
            blocks += _segment(size, rhythm, np.clip((share - 0.1) / 0.8, 0, 1))
    return " ".join(_joined(blocks))


def people_needed(
    means: Sequence[float], spreads: Sequence[Array], rng: np.random.Generator
) -> tuple[int | None, Array]:
    """Return how many people pick the true model often enough, whichever is true.

    An experiment picks the model whose prediction is nearer to its people's mean. The second
    value is the share of right picks with 1, 2, ... people, under the harder model.
    """
    shares, sizes = [], np.arange(1, MAX_SIZE + 1)
    for own, other, spread in zip(means, means[::-1], spreads, strict=True):
        found = own + rng.choice(spread, (EXPERIMENTS, MAX_SIZE)).cumsum(axis=1) / sizes
        shares.append((np.abs(found - own) < np.abs(found - other)).mean(axis=0))
    share = np.min(shares, axis=0)
    too_few = int(sizes[share < ENOUGH].max(initial=0))
    return too_few + 1 if too_few < MAX_SIZE else None, share


def _checked(
    models: Sequence[ModelSpec], env: str, options: Mapping[str, Any]
) -> CurriculumParadigm:
    if not len({model.name for model in models}) == len(models) == 2:
        raise UsageError(
            f"A design tells two different models apart, and you gave {len(models)}. Name two, "
            "with `agents=` or `fit=`."
        )
    if not isinstance(paradigm := make_paradigm(env, options), CurriculumParadigm):
        raise UsageError(f"{env} has no curricula. Use EGO-Beukers-v0 or EGO-Flesch-v0.")
    if taken := {"curriculum", "condition"} & set(options):
        raise UsageError(f"The search chooses the {min(taken)}. Leave it out of `options=`.")
    return paradigm


def _blocks(paradigm: CurriculumParadigm, condition: str) -> str:
    """Return a condition's curriculum as text. A tier's is not among the built-in ones."""
    blocks = replace(paradigm, condition=condition).blocks()
    return paradigm.CURRICULA.get(condition) or " ".join(f"{k}{count}" for k, count in blocks)


def _people_spread(people: Run | None, env: str, options: Mapping[str, Any]) -> Array | None:
    """Return how people's test accuracies lie around their condition's mean, if that is known."""
    if people is None:
        sd = published_spread(env, options, NAME)
        return None if sd is None else sd * NORMAL
    if people.env != plain_id(env):
        raise UsageError(f"{people.folder} is a run of {people.env}. Name one of {plain_id(env)}.")
    try:
        return deviations(as_people(people), [""])[0]
    except Missing as lack:
        raise UsageError(f"{people.folder} gives no spread. {lack}") from lack


def _search(
    models: Sequence[ModelSpec],
    search: Search,
    trials: int,
    published: Sequence[str],
    spread: Array | None,
    folder: Path,
    workers: Workers,
) -> str:
    def journal(stage: str, participants: int) -> Journal:
        each = partial(_score, models, participants, derived_seed(search.seed, stage), spread)
        return Journal(
            folder / f"{stage}.journal",
            lambda curricula: workers.run([partial(each, blocks) for blocks in curricula]),
            key=str,
        )

    tried = journal("search", search.search_participants)
    met: dict[str, Outcome] = {}

    def score(points: Sequence[Array]) -> list[Outcome]:
        curricula = [blocks_at(point, trials) for point in points]
        met.update(zip(curricula, outcomes := tried(curricula), strict=True))
        return outcomes

    def tell(when: str, best: float) -> None:
        workers.say(f"Searching curricula, {when}: the models are {best:.2f} SDs apart")

    rng, size = np.random.default_rng(derived_seed(search.seed, "search")), 3 * search.segments
    first = [*qmc.LatinHypercube(size, rng=rng).random(4 * size)]
    maximise(score, first, rng, 0.2, None, search.generations, _NEGLIGIBLE, tell)
    # The best of many noisy scores owes something to luck, so the choice is made on new seeds.
    finalists = [*sorted(met, key=met.__getitem__, reverse=True)[:_FINALISTS], *published]
    outcomes = journal("finalists", 4 * search.search_participants)(finalists)
    return finalists[outcomes.index(max(outcomes))]


def _score(
    models: Sequence[ModelSpec], participants: int, seed: int, spread: Array | None, blocks: str
) -> Outcome:
    answers = [_taking(model, blocks).simulate(participants, seed).answers for model in models]
    means, spreads = zip(*(_prediction(rows, spread) for rows in answers), strict=True)
    return [_separation([each.mean() for each in means], spreads)]


def _confirmed(
    answers: Sequence[pd.DataFrame],
    models: Sequence[ModelSpec],
    spread: Array | None,
    rng: np.random.Generator,
) -> dict[str, Any]:
    expected, spreads = zip(*(_prediction(rows, spread) for rows in answers), strict=True)
    estimates = [proportion(each) for each in expected]
    means = [estimate.value for estimate in estimates]
    needed, shares = people_needed(means, spreads, rng)
    return {
        "predictions": {
            model.name: {"accuracy": e.value, "interval": e.interval, "sd": float(own.std())}
            for model, e, own in zip(models, estimates, spreads, strict=True)
        },
        "separation": _separation(means, spreads),
        "people_needed": needed,
        "right_picks": {str(n): float(shares[n - 1]) for n in (1, 2, 5, 10, 20, 50, 100, 200)},
    }


def _prediction(answers: pd.DataFrame, spread: Array | None) -> tuple[pd.Series, Array]:
    """Return each unit's expected test accuracy, and how people would lie around their mean.

    They spread as widely as real people do, or as the model's own choices if those spread more.
    """
    test = answers[answers["phase"] == "test"]
    chosen = test.groupby("participant")["correct"].mean().to_numpy(float)
    spreads = [_SMALLEST_SPREAD * NORMAL, chosen - chosen.mean()]
    widest = max(spreads if spread is None else [*spreads, spread], key=np.std)
    return test.groupby("unit")["score"].mean(), widest


def _separation(means: Sequence[float], spreads: Sequence[Array]) -> float:
    """Cohen's d."""
    return float(abs(means[0] - means[1]) / np.sqrt(np.mean([own.var() for own in spreads])))


def _taking(model: ModelSpec, blocks: str) -> ModelSpec:
    own = vars(make_paradigm(model.job.env, {}))["curriculum"]  # a tier has one
    options = {**model.job.options, "curriculum": f"{NAME}={blocks};{own}".rstrip(";")}
    return model.taking(options=options, named_conditions=[NAME])


def _segment(size: int, rhythm: float, share: float) -> list[str]:
    if rhythm < 0.1 and 0 < share < 1:
        return [f"R{size}"]
    cycle = min(size, round(2 * (size / 2) ** max(0, (rhythm - 0.2) / 0.8)))
    first = round(cycle * share)
    if first in (0, cycle):
        return [f"{'A' if first else 'B'}{size}"]
    if cycle == 2:
        return [f"I{size}"]
    times, rest = divmod(size, cycle)
    pair = [f"A{first}", f"B{cycle - first}"]
    tail = [f"A{min(rest, first)}", f"B{max(0, rest - first)}"]
    repeated = [f"({' '.join(pair)})x{times}"] if times > 1 else pair
    return [*repeated, *(block for block in tail if block[1:] != "0")]


def _joined(blocks: Sequence[str]) -> list[str]:
    """Join neighbouring blocks of the same context."""
    joined: list[str] = []
    for block in blocks:
        if joined and block[0] in "AB" and joined[-1][0] == block[0]:
            block = f"{block[0]}{int(joined.pop()[1:]) + int(block[1:])}"
        joined.append(block)
    return joined
