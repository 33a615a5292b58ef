"""From a run and some models to a finished fit. What its folder holds is not done again."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from os import PathLike
from pathlib import Path

from mnemogym.errors import UsageError
from mnemogym.fitting.contender import LAPSE, Contender
from mnemogym.fitting.folder import claim, read_result
from mnemogym.fitting.parts import Design, by_person, fit_part, split
from mnemogym.fitting.recorded import Recorded, fingerprint, read_sessions
from mnemogym.fitting.recovery import cases, is_recovered, recover
from mnemogym.fitting.replay import Replayer
from mnemogym.fitting.results import CHANCE, Fit
from mnemogym.fitting.search import examine
from mnemogym.runs.job import MAX_PARTICIPANTS, Plan, check_whole
from mnemogym.runs.run import Run
from mnemogym.runs.seeds import derived_seed
from mnemogym.runs.workers import Workers
from mnemogym.studies import find_study

MAX_MODELS = 7  # with the people, as many as a report's figures have colours
MAX_GENERATION = 250_000_000  # probabilities in memory at once
MAX_CASES = 1_000


def fit(
    run: Run,
    contenders: Sequence[Contender],
    folder: str | PathLike[str],
    design: Design,
    workers: Workers,
    *,
    participants: int | None = None,
    recovery: int = 0,
    recovery_size: int | None = None,
    command: str = "",
) -> Fit | None:
    """Fit, score and play each model. Return None if this is one shard of the work.

    Args:
        participants: In each condition, when a fitted model is played through the findings.
        recovery: Data sets to simulate from each fitted model, and to fit with all of them.
        recovery_size: The participants in one; as many as a search has in the fit, if left out.
        command: What the report gives for running it again.
    """
    folder, sessions = Path(folder), read_sessions(run)
    parts, people = split(sessions, design), len(by_person(sessions))
    size = (people if design.by == "group" else 1) if recovery_size is None else recovery_size
    _check(contenders, max((part.fitted for part in parts), key=_choices), design)
    check_whole("recovery", recovery, 0, MAX_CASES)
    check_whole("recovery_size", size, 1, people)
    if participants is not None:
        check_whole("participants", participants, 1, MAX_PARTICIPANTS)
    workers.check()
    longest = max(sessions, key=lambda session: session.answered.size)
    rivals = [(each, examine(Replayer(each), longest)) for each in contenders]
    models = {each.name: each.record() | asdict(nature) for each, nature in rivals}
    fixed = {"env": run.record["env"], "trials": fingerprint(sessions), "design": asdict(design)}
    about = {"run": str(run.folder.resolve()), "people": run.people, "command": command}
    about |= {"parts": [part.name for part in parts], "recovery": [recovery, size]}
    claim(folder, "fit", fixed | {"models": models}, about)
    result = Fit(folder)

    work = [
        (*rival, part, result.file(rival[0].name, part.name)) for rival in rivals for part in parts
    ]
    tasks = [
        partial(fit_part, contender, nature, design, part, file)
        for contender, nature, part, file in workers.share(work)
        if read_result(file) is None
    ]
    workers.run(tasks, "Fitting")
    if any(read_result(file) is None for *_, file in work):
        return None

    for contender in contenders:
        _play(contender, result, run, participants, design.seed, workers)
    simulated = [
        (case, result.case_folder(source.name, index))
        for source in (contenders if recovery else ())
        for index, case in enumerate(
            cases(source, result.fitted(source.name), sessions, recovery, size, design.seed)
        )
    ]
    tasks = [
        partial(recover, case, rivals, design, place)
        for case, place in workers.share(simulated)
        if not is_recovered(place, contenders)
    ]
    workers.run(tasks, "Recovering")
    return result if workers.shard is None else None


def _choices(sessions: Sequence[Recorded]) -> int:
    return sum(session.answered.size for session in sessions)


def _check(contenders: Sequence[Contender], sessions: Sequence[Recorded], design: Design) -> None:
    names = [contender.name for contender in contenders]
    if not 0 < len({*names} - {CHANCE}) == len(names) <= MAX_MODELS:
        raise UsageError(f"Name from 1 to {MAX_MODELS} different models, each with --agent.")
    effort = design.effort
    candidates = effort.population * max(1, *(len(each.free) for each in contenders))
    if (size := candidates * effort.search_draws * _choices(sessions)) > MAX_GENERATION:
        raise UsageError(
            f"A generation would hold {size:,} probabilities, and the limit is "
            f"{MAX_GENERATION:,}. Lower --population or --search-draws, or fit --by participant."
        )


def _play(
    contender: Contender,
    result: Fit,
    run: Run,
    participants: int | None,
    seed: int,
    workers: Workers,
) -> None:
    """Play the fitted model. Having seen people's choices, it predicts no finding about them."""
    fitted = [{LAPSE: contender.lapse} | values for values in result.fitted(contender.name)]
    usual = max(Plan(contender.job).model.participants, len(fitted))
    contender.play(
        result.played_folder(contender.name),
        workers,
        participants=max(participants or usual, contender.job.models or 1),
        seed=derived_seed(seed, "fitted"),
        individuals=fitted,
        tuned_on=[each.id for each in find_study(run.env).findings if each.source == "people"],
    )
