"""The loop: a cohort takes its sessions, one step at a time."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np

from mnemogym.agents import lift
from mnemogym.agents.baselines.controls import KEY, AnswerKey
from mnemogym.agents.choice import draw
from mnemogym.agents.lift import MemberError
from mnemogym.core.choice import log_odds, normalised, softmax, with_lapse
from mnemogym.core.copies import Copies
from mnemogym.envs.paradigm import Paradigm, Schedule
from mnemogym.envs.sessions import Sessions
from mnemogym.envs.text import Narrator, as_text
from mnemogym.errors import AgentError
from mnemogym.interface import (
    Array,
    Cohort,
    Defers,
    Finishes,
    Misses,
    Observation,
    Reads,
    Reports,
    Represents,
    Script,
    Tensors,
    Times,
)
from mnemogym.tensors import joined, nest, unnest

TIME_COLUMN = "time_log_likelihood"
_RESERVED = ("condition", "participant", "trial", "model", "probe", "after_trial")
_TOLERANCE = 1e-4  # on the sum of the probabilities; float32 softmax stays well inside it


class Playthrough:
    """A cohort on its sessions, with the record of what it did.

    Args:
        cohort: One member for each schedule, or `copies` of them.
        names: Each member, as an error should name them.
        draws: For each member, a number in [0, 1) a step, from which the action follows.
        actions: In place of `draws`, each member's recorded actions, with NaN for none. The
            session ends with them. An answer that is not finite is then kept as NaN, so that one
            diverging member spares the others.
        copies: The members that take each schedule's `actions`, in the order of `Copies`. Only
            their `probabilities` can then be read.
        scripts: The schedules as `lay_out` gives them under those actions, to save that work.
        lapse: Each member's share of guesses.
        temperature: Each member's softmax temperature, for a model that has none of its own.
        learning: Whether `learn` is called.
        first_trial: The number of the first step, in errors.
        name_rngs: Returns each member's generator of names and keys, for a cohort that reads.
            Without it they follow from `names`.

    Attributes:
        action: What each member did, shaped (steps, members) like `reward`. -1 is a miss.
        reported: The columns that the cohort added, in the same shape. A replay has none, unless
            `report_all` is called.
    """

    def __init__(
        self,
        cohort: Cohort,
        paradigm: Paradigm,
        schedules: Sequence[Schedule],
        names: Sequence[object],
        draws: Sequence[Array] | Array = (),
        *,
        actions: Sequence[Array] | None = None,
        copies: int = 1,
        scripts: Sequence[Script] = (),
        lapse: Array | None = None,
        temperature: Array | None = None,
        learning: bool = True,
        first_trial: int = 0,
        name_rngs: Callable[[], Sequence[np.random.Generator]] | None = None,
    ):
        self.cohort, self.schedules, self.names = cohort, schedules, names
        self.learning, self.first_trial, self.replays = learning, first_trial, actions is not None
        limits = None if actions is None else [len(own) for own in actions]
        self.sessions = (
            Sessions(paradigm, scripts) if scripts else Sessions.of(paradigm, schedules, limits)
        )
        shape = (self.sessions.steps, len(schedules))
        self._given = np.zeros(shape)
        for member, own in enumerate(draws if actions is None else actions):
            self._given[: len(own), member] = own[: len(self._given)]
        self.action = np.zeros(shape, np.int8)
        if self.replays:
            self.action[:] = np.nan_to_num(self._given, nan=-1)
        if copies > 1:
            self.sessions = cast(Sessions, Copies(self.sessions, copies))
            self.action = np.tile(self.action, copies)
            shape = self.action.shape
        self.reward = np.zeros(shape, np.float32)
        self.reported: Tensors = {}
        self._reports = isinstance(cohort, Reports) and not self.replays
        self._times: Array | None = None
        self._answers = np.full((*shape, self.sessions.task.n_options), np.nan)
        self._ones = np.ones(self.sessions.task.n_options)  # a product sums short rows fastest
        self._lapse = lapse if lapse is not None and lapse.any() else None
        self._temperature = None if temperature is None or (temperature == 1).all() else temperature
        self._missed: Array = np.zeros(shape[1], bool)  # on the step before
        self._left: dict[int, Tensors] = {}  # the representations of members who have finished
        self._narrators: list[Narrator] = []
        if isinstance(cohort, Reads):
            seeded = (np.random.default_rng(list(str(name).encode())) for name in names)
            rngs = name_rngs() if name_rngs else seeded
            self._narrators = [Narrator(paradigm, rng) for rng in rngs]

    def report_all(self, times: Sequence[Array] | None) -> None:
        """Keep the cohort's columns in a replay, and score any response times that it predicts."""
        self._reports = isinstance(self.cohort, Reports)
        if times is not None and isinstance(self.cohort, Times):
            self._times = np.full(self.action.shape, np.nan)
            for member, own in enumerate(times):
                self._times[: len(own), member] = own
            self._times[(self.action < 0) | ~(self._times > 0)] = np.nan

    def run(self, until: int | None = None) -> None:
        """Play up to a step, or to the end."""
        sessions, cohort, replays = self.sessions, self.cohort, self.replays
        report = cast(Reports, cohort).columns if self._reports else dict
        deferred = replays and isinstance(cohort, Defers)
        observation, missing = sessions.observe(), bool(self._missed.any())
        for t in range(sessions.t, sessions.steps if until is None else until):
            if sessions.ragged and sessions.over:
                break
            asked = sessions.asked()
            if self._narrators:
                self._tell()
            if type(cohort) is AnswerKey:
                observation[KEY] = sessions.info()[KEY]
            try:
                if not deferred:
                    self._answers[t] = answer = self._checked(cohort.act(observation))
            except Exception as error:
                raise failure(error, self.names, f"on trial {self.first_trial + t}") from error
            if not replays:
                self.action[t] = draw(self._chosen(answer), self._given[t])
            action = np.multiply(self.action[t], asked, dtype=np.int64)
            was_missing, missing = missing, replays and action.item(action.argmin()) < 0
            self.reward[t] = sessions.advance(action) if missing else sessions.take(action)
            after = sessions.observe()
            try:
                if missing or was_missing:
                    action = self._miss(action, after)
                if self._times is not None:
                    self._score_times(t, action, np.where(asked, self._times[t], np.nan))
                if self.learning:
                    cohort.learn(observation, action, after)
                for name, values in report().items():
                    if name not in self.reported:
                        self.reported[name] = np.full(self.action.shape, np.nan, np.float32)
                    self.reported[name][t] = values
            except Exception as error:
                raise failure(error, self.names, f"on trial {self.first_trial + t}") from error
            if sessions.ragged and not sessions.over and (ended := sessions.lengths == t + 1).any():
                self._finish(ended)
            observation = after
        if deferred:
            with blamed(self.names, "when scoring the session"):
                self._answers[: sessions.t] = cast(Defers, cohort).score().swapaxes(0, 1)

    def probabilities(self, steps: slice = slice(None)) -> Array:
        """Return those of every action, shaped (steps, members, options)."""
        return self._chosen(self.answers(steps))

    def answers(self, steps: slice = slice(None)) -> Array:
        """Return the agent's own `probabilities`, before temperature and lapse are applied."""
        return normalised(self._answers[steps])

    def p_correct(self, steps: slice = slice(None)) -> Array:
        """Return the probability of the best action, or NaN if there is none: (steps, members)."""
        best = self.sessions.column("correct_action").T[steps]
        p = np.take_along_axis(self.probabilities(steps), best[..., None].astype(int), axis=-1)
        return np.where(best < 0, np.nan, p[..., 0])

    def table(self) -> Tensors:
        """Return the columns of the table of trials, each shaped (members, steps)."""
        history, p = self.sessions.history(), self.probabilities().T
        best, action = history["correct_action"], self.action.T
        columns: Tensors = history | {
            "action": action,
            **{f"p_action_{i}": p[i] for i in range(1, len(p))},
            "p_correct": self.p_correct().T,
            "correct": np.where(best < 0, np.nan, action == best).astype(np.float32),
            "reward": self.reward.T,
        }
        if taken := self.reported.keys() & {*columns, *_RESERVED}:
            raise AgentError(f"The agent's column {min(taken)!r} is in the table. Rename it.")
        return columns | {name: values.T for name, values in self.reported.items()}

    def representations(self) -> Tensors:
        """Return each member's as they are now, or as they were when that member finished."""
        now = self._represent()
        if not self._left:
            return now
        members = range(len(self.names))
        return joined([self._left.get(i) or _of_member(now, i) for i in members])

    def state(self) -> Tensors:
        """Return the record so far."""
        record: Tensors = {f"p_action_{i}": p.T for i, p in enumerate(self._answers.T)}
        record |= {"action": self.action}
        record |= {f"reported.{name}": values for name, values in self.reported.items()}
        state = {name: values[: self.sessions.t] for name, values in record.items()}
        for member, shown in self._left.items():
            state |= nest(f"left{member}", shown)
        return state

    def restore(self, state: Tensors) -> None:
        """Take up a saved record, and move the sessions on to its end."""
        sessions, steps = self.sessions, len(state["action"])
        self.action[:steps] = state["action"]
        for name, values in state.items():
            if name.startswith("p_action_"):
                self._answers[:steps, :, int(name.removeprefix("p_action_"))] = values
            elif name.startswith("reported."):
                column = np.full(self.action.shape, np.nan, np.float32)
                column[:steps] = values
                self.reported[name.removeprefix("reported.")] = column
        for t in range(steps):
            self.reward[t] = sessions.take(self.action[t].astype(np.int64) * sessions.asked())
        left = {member: unnest(f"left{member}", state) for member in range(len(self.names))}
        self._left = {member: shown for member, shown in left.items() if shown}
        if isinstance(self.cohort, Finishes) and not (sessions.over or sessions.playing().all()):
            self.cohort.finish(~sessions.playing())

    def _chosen(self, p: Array) -> Array:
        if self._temperature is not None:
            p = softmax(log_odds(p), self._temperature)
        return p if self._lapse is None else with_lapse(p, self._lapse)

    def _checked(self, answer: Array) -> Array:
        """Return an answer if it has a distribution for each member who is still playing."""
        answer, shape = np.asarray(answer, np.float64), self._answers.shape[1:]
        if answer.shape != shape:
            raise ValueError(
                f"act returned shape {answer.shape}. Return {shape}: for each participant, the "
                f"probabilities of this task's {shape[1]} options."
            )
        excess = np.abs(answer.dot(self._ones) - 1)
        # This is quicker than `max` and `min`. NaN fails both comparisons.
        if excess.item(excess.argmax()) <= _TOLERANCE and answer.item(answer.argmin()) >= 0:
            return answer
        invalid = ~((excess <= _TOLERANCE) & (answer.min(axis=1) >= 0))
        wrong = invalid & self.sessions.playing()
        if (wrong := wrong & np.isfinite(excess) if self.replays else wrong).any():
            member, n = int(wrong.argmax()), "two" if shape[1] == 2 else shape[1]
            raise MemberError(member) from ValueError(
                f"act returned {answer[member].tolist()}. Return {n} probabilities that sum to 1."
            )
        return np.where(invalid[:, None], np.nan, answer)

    def _miss(self, action: Array, after: Observation) -> Array:
        """Tell the cohort who gave no response, and return the actions that it learns from."""
        self._missed = missed = action < 0
        if missed.any() and isinstance(self.cohort, Misses):
            self.cohort.miss(missed)
        if self.sessions.task.goal == "earn":  # a choice that was not made has no outcome
            after["feedback"][missed] = after["feedback_shown"][missed] = 0
        return np.maximum(action, 0)

    def _score_times(self, t: int, action: Array, times: Array) -> None:
        timed = np.isfinite(times)
        if timed.any() and (found := cast(Times, self.cohort).response_time(action)) is not None:
            if TIME_COLUMN not in self.reported:
                self.reported[TIME_COLUMN] = np.full(self.action.shape, np.nan)
            self.reported[TIME_COLUMN][t] = np.where(timed, found.logpdf(times), np.nan)

    def _finish(self, ended: Array) -> None:
        """Tell the cohort whose sessions have ended, or else save their representations now.

        A cohort that cannot be told goes on stepping them, which would change what they hold.
        """
        if isinstance(self.cohort, Finishes):
            with blamed(self.names, "at the end of a session"):
                self.cohort.finish(ended)
        elif not self.replays and (shown := self._represent()):
            self._left |= {i: _of_member(shown, i) for i in np.flatnonzero(ended).tolist()}

    def _represent(self) -> Tensors:
        if not isinstance(self.cohort, Represents):
            return {}
        catalogues = map(self.sessions.paradigm.catalogue, self.schedules)
        stimuli = [each for each in catalogues if each is not None]
        with blamed(self.names, "when asked for representations"):
            shown = self.cohort.representations(np.stack(stimuli) if stimuli else None)
        return {name: np.array(values) for name, values in shown.items()}

    def _tell(self) -> None:
        cohort, narrators = cast(Reads, self.cohort), self._narrators
        keys, trial = [each.keys for each in narrators], self.first_trial + self.sessions.t
        views = [
            narrator.view(*self.sessions.rows(member), self._missed[member])
            for member, narrator in enumerate(narrators)
        ]
        with blamed(self.names, f"on trial {trial}"):
            if trial == 0:  # a probe's copy has read them already
                cohort.read_instructions([narrator.instructions for narrator in narrators], keys)
            cohort.read_step(list(map(as_text, views, keys)), views)


def _of_member(tensors: Tensors, member: int) -> Tensors:
    return {name: values[member : member + 1].copy() for name, values in tensors.items()}


@contextmanager
def blamed(names: Sequence[object], when: str, spared: type | tuple = ()) -> Iterator[None]:
    """Raise an error of the agent's as its `failure`, unless it is of a `spared` kind."""
    try:
        yield
    except Exception as error:
        if isinstance(error, spared):
            raise
        raise failure(error, names, when) from error


def failure(error: BaseException, names: Sequence[object], when: str) -> AgentError:
    """Return the error that says who failed, when, and at which line."""
    if isinstance(error, OSError):
        raise error  # a full disk is no fault of the agent's
    who = names[0] if len(names) == 1 else f"the cohort from {names[0]} to {names[-1]}"
    if isinstance(error, MemberError):
        who, error = names[error.member], error.__cause__ or error
    # A line of the adapter would only mislead, as when it refuses what `act` returned.
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != lift.__file__]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return AgentError(f"The agent failed for {who} {when}. {type(error).__name__}: {error}{place}")
