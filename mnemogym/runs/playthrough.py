"""The loop: a cohort takes its sessions, one step at a time."""

import traceback
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from mnemogym.agents.lift import MemberError
from mnemogym.envs.paradigm import Paradigm, Schedule
from mnemogym.envs.sessions import Sessions
from mnemogym.envs.text import Narrator, as_text
from mnemogym.errors import AgentError
from mnemogym.interface import Array, Cohort, Defers, Misses, Reads, Reports, Tensors

_RESERVED = ("condition", "participant", "trial", "model", "probe", "after_trial")
_TOLERANCE = 1e-4  # on the sum of two probabilities; float32 softmax stays well inside it


class Playthrough:
    """A cohort on equally long sessions, with the record of what it did.

    Args:
        cohort: One member for each schedule.
        paradigm: The experiment.
        schedules: The sessions.
        names: Each member, as an error should name them.
        draws: Numbers in [0, 1), shaped (members, steps). The action is 1 where the draw is below
            its probability. `forced` turns recorded actions into draws.
        lapse: Each member's share of guesses.
        learning: Whether `learn` is called.
        first_trial: The number of the first step, in errors.
        missed: Where a recorded person was asked and did not answer, shaped as `draws`.
        temperature: Each member's softmax temperature, for a model that has none of its own.
        name_rngs: Returns each member's generator of names and keys, for a cohort that reads.
            Without it they follow from `names`.

    Attributes:
        p_action_1: What the cohort answered, shaped (steps, members) like `action` and `reward`.
        reported: The columns that the cohort added, in the same shape.
    """

    def __init__(
        self,
        cohort: Cohort,
        paradigm: Paradigm,
        schedules: Sequence[Schedule],
        names: Sequence[str],
        draws: Array,
        lapse: Array | None = None,
        learning: bool = True,
        first_trial: int = 0,
        missed: Array | None = None,
        temperature: Array | None = None,
        name_rngs: Callable[[], Sequence[np.random.Generator]] | None = None,
    ):
        self.cohort = cohort
        self.sessions = Sessions.of(paradigm, schedules)
        self.names = names
        self.learning = learning
        self.first_trial = first_trial
        self._draws = np.ascontiguousarray(draws.T)
        self._lapse = lapse if lapse is not None and lapse.any() else None
        self._missed = missed.T if missed is not None and isinstance(cohort, Misses) else None
        self._just_missed: Array = np.zeros(len(schedules), bool)
        self._temperature = None if temperature is None or (temperature == 1).all() else temperature
        self._deferred = isinstance(cohort, Defers) and bool(((draws < 0) | (draws > 1)).all())
        self._narrators: list[Narrator] = []
        if isinstance(cohort, Reads):
            seeded = (np.random.default_rng(list(name.encode())) for name in names)
            rngs = name_rngs() if name_rngs else seeded
            self._narrators = [Narrator(paradigm, rng) for rng in rngs]
        shape = (self.sessions.steps, len(schedules))
        self.p_action_1 = np.zeros(shape)
        self.action = np.zeros(shape, np.int8)
        self.reward = np.zeros(shape, np.float32)
        self.reported: Tensors = {}

    def run(self, until: int | None = None) -> None:
        """Play up to a step, or to the end."""
        sessions, cohort = self.sessions, self.cohort
        report = cohort.columns if isinstance(cohort, Reports) else dict
        observation = sessions.observe()
        for t in range(sessions.t, sessions.steps if until is None else until):
            asked = sessions.asked()
            try:
                if self._narrators:
                    self._tell()
                if not self._deferred:
                    self.p_action_1[t] = self._chosen(_checked(cohort.act(observation), len(asked)))
                self.action[t] = drawn = self._draws[t] < self.p_action_1[t]
                action = (drawn & asked).astype(np.int64)
                self.reward[t] = sessions.advance(action)
                after = sessions.observe()
                if self._missed is not None:
                    self._just_missed = self._missed[t] & asked
                    if self._just_missed.any():
                        cast(Misses, cohort).miss(self._just_missed)
                if self.learning:
                    cohort.learn(observation, action, after)
                for name, values in report().items():
                    if name not in self.reported:
                        self.reported[name] = np.full(self.action.shape, np.nan, np.float32)
                    self.reported[name][t] = values
            except OSError:
                raise  # a full disk is no fault of the agent's
            except Exception as error:
                raise failure(error, self.names, f"on trial {self.first_trial + t}") from error
            observation = after
        if self._deferred:
            try:
                self.p_action_1[: sessions.t] = self._chosen(cast(Defers, cohort).score().T)
            except Exception as error:
                raise failure(error, self.names, "when scoring the session") from error

    def _chosen(self, p: Array) -> Array:
        """Apply each member's temperature and lapse to their probabilities of action 1."""
        if self._temperature is not None:
            p = tempered(p, self._temperature)
        return p if self._lapse is None else p + self._lapse * (0.5 - p)

    def _tell(self) -> None:
        cohort, narrators = cast(Reads, self.cohort), self._narrators
        keys = [narrator.keys for narrator in narrators]
        if self.first_trial + self.sessions.t == 0:  # a probe's copy has read them already
            cohort.read_instructions([narrator.instructions for narrator in narrators], keys)
        views = [
            narrator.view(*self.sessions.rows(member), self._just_missed[member])
            for member, narrator in enumerate(narrators)
        ]
        cohort.read_step(list(map(as_text, views, keys)), views)

    def table(self) -> dict[str, Array]:
        """Return the columns of the table of trials, each shaped (members, steps)."""
        history = self.sessions.history()
        best, p, action = history["correct_action"], self.p_action_1.T, self.action.T
        columns: dict[str, Array] = history | {
            "action": action,
            "p_action_1": p,
            "p_correct": np.where(best < 0, np.nan, np.where(best == 1, p, 1 - p)),
            "correct": np.where(best < 0, np.nan, action == best).astype(np.float32),
            "reward": self.reward.T,
        }
        if taken := self.reported.keys() & {*columns, *_RESERVED}:
            raise AgentError(f"The agent's column {min(taken)!r} is in the table. Rename it.")
        return columns | {name: values.T for name, values in self.reported.items()}

    def state(self) -> Tensors:
        """Return the record so far."""
        record: Tensors = {"p_action_1": self.p_action_1, "action": self.action}
        record |= {f"reported.{name}": values for name, values in self.reported.items()}
        return {name: values[: self.sessions.t] for name, values in record.items()}

    def restore(self, state: Tensors) -> None:
        """Take up a saved record, and move the sessions on to its end."""
        steps = len(state["action"])
        self.p_action_1[:steps], self.action[:steps] = state["p_action_1"], state["action"]
        for name in state:
            if name.startswith("reported."):
                values = np.full(self.action.shape, np.nan, np.float32)
                values[:steps] = state[name]
                self.reported[name.removeprefix("reported.")] = values
        for t in range(steps):
            self.reward[t] = self.sessions.advance(self.action[t] * self.sessions.asked())


def tempered(p: Array, temperature: Array | float) -> Array:
    """Divide the log odds of probabilities by a softmax temperature."""
    p = np.clip(p, 1e-16, 1 - 1e-16)
    return 0.5 + 0.5 * np.tanh((np.log(p) - np.log1p(-p)) / temperature / 2)


def forced(actions: Array) -> Array:
    """Return the draws that give recorded actions. A missed response counts as action 0."""
    return np.where(actions == 1, -1.0, 2.0)


def failure(error: BaseException, names: Sequence[str], when: str) -> AgentError:
    """Return the error that says who failed, when, and at which line."""
    who = names[0] if len(names) == 1 else f"the cohort from {names[0]} to {names[-1]}"
    if isinstance(error, MemberError):
        who, error = names[error.member], error.__cause__ or error
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return AgentError(f"The agent failed for {who} {when}. {type(error).__name__}: {error}{place}")


def _checked(answer: Array, size: int) -> Array:
    """Return the probabilities of action 1, if every row is a distribution."""
    answer = np.asarray(answer, np.float64)
    if answer.shape != (size, 2):
        raise ValueError(f"act returned shape {answer.shape}. Return {(size, 2)}.")
    first, second = answer.T
    # Two reductions serve the usual case. NaN fails both comparisons.
    if not (np.abs(first + second - 1).max() <= _TOLERANCE and answer.min() >= 0):
        valid = (np.abs(first + second - 1) <= _TOLERANCE) & (answer.min(axis=1) >= 0)
        member = int(valid.argmin())
        raise MemberError(member) from ValueError(
            f"act returned {answer[member].tolist()}. Return two probabilities that sum to 1."
        )
    return np.minimum(second, 1.0)
