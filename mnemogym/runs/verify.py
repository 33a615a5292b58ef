"""Checks by simulation: that an agent is deterministic, and still gives its stored trials.

A hash of source files misses changes to a notebook's class, a data file or a library. Simulating
again catches them.
"""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from uuid import uuid4

import numpy as np

from mnemogym import _IMPORTED_AT, __version__
from mnemogym.core.play import Played, play
from mnemogym.errors import AgentError, OtherWorkError, UsageError
from mnemogym.interface import Array, Tensors
from mnemogym.runs.job import Job
from mnemogym.runs.pretrain import first_checkpoint, is_trained, load_weights
from mnemogym.runs.run import Chunk, Run
from mnemogym.runs.shared_state import Sandbox, seed_globally
from mnemogym.runs.simulate import play_chunk, with_model
from mnemogym.runs.source import Source
from mnemogym.runs.workers import on_processes, one_thread
from mnemogym.tensors import agree, is_whole, load_tensors, unnest

REPLAYED_STEPS = 3000  # a longer session is replayed this far
_SUMMED_STEPS = 50  # in one number of a sample
_EXAMINED_SECONDS = 0.5  # after which the examination of a slow agent plays no further steps
_SUSPECT_SECONDS = 3.0  # the same for one that changes a shared variable
_EXAMINED_CELLS = 5  # of a sweep

USE_RNG = (
    "Take `rng` as an argument of the constructor, and use it for all randomness. In PyTorch, call "
    "torch.manual_seed(int(rng.integers(2**63))) there before you make the network."
)
_agreed: set[str] = set()  # the references that this process is known to match


def sample(job: Job, weights: Tensors) -> list[float]:
    """Return a numeric fingerprint of one participant's action probabilities in each condition.

    A folder that stores no trials, such as a fit's, stores this, and compares it before reusing its
    results.
    """
    job, sums = job.checked(), []
    for condition in job.design.conditions:
        with one_thread():
            answers = _answers(job, [0], _after(REPLAYED_STEPS), weights, condition)
        steps = np.arange(len(answers))
        # The weights keep opposite changes from cancelling.
        weighted = answers @ np.arange(answers.shape[1]) * (2 + np.cos(steps))
        sums += np.add.reduceat(weighted, steps[::_SUMMED_STEPS]).round(8).tolist()
    return sums


@dataclass(frozen=True)
class Reference:
    """The action probabilities that a user's code gives in the main process."""

    job: Job
    answers: Array
    name: str

    def check(self) -> None:
        """Raise an error in a worker whose copy of the code gives other probabilities."""
        if self.name in _agreed:
            return
        job = self.job.checked()
        with Sandbox(Source(job).starts).copies(0):
            answers = _answers(job, [0], _after(len(self.answers)))[: len(self.answers)]
        if not agree(answers, self.answers):
            raise UsageError(
                f"{self.job.agent} on {self.job.env} behaves in one way in this process, and in "
                "another when it is loaded from its files. If you edited a file, reload its module "
                "or restart Python. If you changed a module's variable, make it a setting."
            )
        _agreed.add(self.name)


def examine(job: Job) -> str:
    """Return why an agent is not repeatable, or "". Refuse one whose participants share state."""
    return inspect_code([job.checked()])[0]


def inspect_code(jobs: Sequence[Job]) -> tuple[str, Reference | None]:
    """Check the agent as `examine` does, and also return the fingerprint that workers must match.

    The jobs have the same code. Several are simulated, because a fault may depend on a setting.
    """
    source = Source(jobs[0])
    # A file that is newer than this process may have been edited after it was imported.
    edited = any(file.stat().st_mtime > _IMPORTED_AT for file in source.files().values())
    if not (source.brought or edited) or jobs[0].training:
        return "", None
    places = np.linspace(len(jobs) - 1, 0, min(len(jobs), _EXAMINED_CELLS)).round().astype(int)
    reasons, reference = [], None
    for job in (jobs[place] for place in places):
        # If the agent fails, the run will meet that too, and name the participant.
        with suppress(AgentError), one_thread():
            reason, answers = _repeatable(job)
            reasons.append(reason)
            reference = Reference(job, answers, uuid4().hex)
    if any(reasons) or reference is None:
        return max(reasons, default=""), None
    _agreed.add(reference.name)
    if edited:
        list(on_processes([reference.check]))
    return "", reference


def _repeatable(job: Job) -> tuple[str, Array]:
    """Test whether a participant depends on global seeds, or on who runs before or beside it."""
    sandbox, imported = Sandbox(Source(job).starts), len(sys.modules)

    def within(seconds: float) -> Array:
        limit, deadline = _after(REPLAYED_STEPS), time.monotonic() + seconds
        with sandbox.copies(0):
            return _answers(job, [0], lambda played: limit(played) or time.monotonic() > deadline)

    first = within(_EXAMINED_SECONDS)
    # An import takes the time meant for playing, and may bring a generator that was not seeded.
    if sandbox.changed or len(sys.modules) > imported:
        first = within(_SUSPECT_SECONDS if sandbox.changed else _EXAMINED_SECONDS)
    changed, drew, end = sandbox.changed, sandbox.drew, _after(len(first))

    def again(seed: int = 0, before: Sequence[int] = (), beside: Sequence[int] = ()) -> Array:
        with sandbox.copies(seed):
            if before:
                _answers(job, before, end)
                seed_globally(seed)
            return _answers(job, [*beside, 0], end)

    def differs(answers: Array) -> bool:
        return not agree(answers, first)

    shared = f"{', '.join(changed)}, which is" if changed else "something that is"
    refusal = UsageError(
        f"One participant of {job.agent} changes how the next behaves, through {shared} "
        "shared by all of them. Create it in __init__, as an attribute of self."
    )
    other_seed = differs(again(seed=1))
    if other_seed and differs(second := again()):
        if agree(second, again()):  # it has settled, so it is state and not chance
            raise refusal
        return "It answers differently each time that it is given the same seed.", first
    if changed and (differs(again(before=[1])) or (not drew and differs(again(beside=[1])))):
        raise refusal
    if other_seed or (drew and (differs(again(before=[1])) or differs(again(beside=[1])))):
        return "It draws from a global random generator.", first
    return "", first


def _after(steps: int) -> Callable[[Played], bool]:
    return lambda played: played.main.sessions.t >= steps


def _answers(
    job: Job,
    participants: Sequence[int],
    enough: Callable[[Played], bool],
    weights: Tensors | None = None,
    condition: str = "",
) -> Array:
    """Return the last participant's probabilities, with a row for each step."""
    sessions = job.design.sessions(condition or job.design.conditions[0], participants)
    played = play(job.player, sessions, weights=weights, pause=enough).main
    return played.probabilities()[played.sessions.played()[-1], -1]


def replays(run: Run, chunks: Sequence[Chunk]) -> list[tuple[Callable[..., None], object]]:
    """Return the checks that must pass before any of these chunks is reused or extended."""
    stored: dict[str, Chunk] = {}
    for chunk in chunks:
        if chunk.condition not in stored and (
            run.is_done(chunk) or is_whole(run.checkpoint_file(chunk))
        ):
            stored[chunk.condition] = chunk
    checks: list[tuple[Callable[..., None], object]] = []
    # A GPU's training is not repeatable to the last digit.
    # Weights that were copied from another run have their own seed, and were not trained here.
    if run.pretrained and run.record["device"] == "cpu" and run.record["job"]["train_seed"] is None:
        begun = [model for model in {chunk.model for chunk in chunks} if run.checkpoints(model)]
        checks += [(_replay_training, model) for model in begun[:1]]
    playable = [c for c in stored.values() if not run.pretrained or is_trained(run, c.model)]
    return checks + [(_replay, chunk) for chunk in playable]


def _replay_training(job: Job, run: Run, model: int) -> None:
    step, tensors = first_checkpoint(job, run, model)
    if not is_whole(run.weight_file(model, step)):
        if step < run.checkpoints(model)[0]:  # the early ones were deleted to save space
            return
    elif not _difference(load_weights(run, model, step), tensors, True):
        return
    raise _changed(run, f"Training model {model} again gives other weights at step {step:,}")


def _replay(job: Job, run: Run, chunk: Chunk) -> None:
    job, steps = job.checked(), REPLAYED_STEPS
    if done := run.is_done(chunk):
        stored = run.first_participant(chunk)
    else:
        stored = _first_answers(unnest("played0", load_tensors(run.checkpoint_file(chunk))))
        steps = min(steps, len(stored["p_action_1"]))
    # A release may add a column.
    exact = done and run.release == __version__
    # Alone, a participant's sums may be rounded otherwise than in the chunk, which then decides.
    for participants in dict.fromkeys([chunk.participants[:1], chunk.participants]):
        played = play_chunk(
            job, run, replace(chunk, participants=participants), pause=_after(steps)
        )
        sessions = played.main.sessions
        whole = done and sessions.over
        rows = slice(None if whole else min(sessions.t, sessions.lengths[0]))
        if done:
            again = with_model(played.table(slice(1)), job, chunk)
        else:
            again = _first_answers(played.main.state())
        then, now = ({name: v[rows] for name, v in each.items()} for each in (stored, again))
        if not (name := _difference(then, now, exact and whole)) and whole:
            shown = {name: values[0] for name, values in played.representations.items()}
            name = _difference(run.first_representations(chunk), shown, exact)
        if not name:
            return
    who = f"participant {chunk.participants[0]} of {chunk.condition}"
    raise _changed(run, f"Playing {who} again gives another {name}")


def _first_answers(state: Tensors) -> Tensors:
    return {name: values[:, 0] for name, values in state.items() if name.startswith("p_action")}


def _difference(then: Tensors, now: Tensors, same_names: bool) -> str:
    """Return the first name whose values differ."""
    for name in dict.fromkeys(["p_action_1", *then, *now]):
        if name in then and name in now:
            if not agree(then[name], now[name]):
                return name
        elif same_names and (name in then or name in now):
            return f"set of results ({name})"
    return ""


def _changed(run: Run, what: str) -> OtherWorkError:
    return OtherWorkError(
        f"{what} than {run.folder} holds. The agent, the environment or a file that they read has "
        "changed, so those trials can be neither reused nor added to."
    )
