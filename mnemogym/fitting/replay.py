"""Takes a model through recorded sessions, and asks what it would have chosen on each step."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import ceil
from zlib import crc32

import numpy as np

from mnemogym.errors import UsageError
from mnemogym.fitting.contender import Contender
from mnemogym.fitting.recorded import Recorded
from mnemogym.interface import Array, Cohort, Observation, Setup
from mnemogym.runs.job import Plan
from mnemogym.runs.playthrough import Playthrough, failure, forced
from mnemogym.runs.seeds import derived_seed, participant_stream
from mnemogym.settings import Settings


class Replayer:
    """One model, ready for any settings and sessions.

    Args:
        seed: Of the draws. A draw is one outcome of all the chance that the model has of its
            own, including which trained model it is. It does not depend on the settings.
    """

    def __init__(self, contender: Contender, seed: int = 0):
        self.contender = contender
        self.plan = Plan(contender.job)
        self.weights = contender.load_weights()
        self.seed = seed

    def config(self, values: Mapping[str, float]) -> Settings:
        return self.plan.config.of({**vars(self.plan.config), **values})

    def predict(
        self, sessions: Sequence[Recorded], configs: Sequence[Settings], draws: int
    ) -> list[Array]:
        """Return each session's P(action 1) as (configs, draws, responses).

        It is NaN where the model has diverged.
        """
        found = [np.empty((len(configs), draws, s.answered.size)) for s in sessions]
        alike: dict[tuple[str, int, int], list[tuple[int, int, int]]] = {}
        for i, config, draw in product(range(len(sessions)), range(len(configs)), range(draws)):
            kind = sessions[i].condition, len(sessions[i].trials), draw % len(self.weights)
            alike.setdefault(kind, []).append((i, config, draw))
        seeds = [derived_seed(self.seed, f"draw-{draw}") for draw in range(draws)]
        for (condition, _, model), members in alike.items():
            paradigm = self.plan.paradigm(condition)
            # A cohort wider than the model's chunk falls out of the cache, and gets slower.
            cohorts = ceil(len(members) / self.plan.model.chunk)
            for cohort in np.array_split(members, cohorts):
                who = [sessions[i] for i in cohort[:, 0]]
                rngs = [
                    participant_stream(seeds[d], paradigm, crc32(s.participant.encode()), "agent")
                    for s, d in zip(who, cohort[:, 2], strict=True)
                ]
                answers = self.replay(who, [configs[c] for c in cohort[:, 1]], rngs, model)
                for (i, config, draw), answer in zip(cohort, answers, strict=True):
                    found[i][config, draw] = answer[sessions[i].answered]
        return found

    def replay(
        self,
        sessions: Sequence[Recorded],
        configs: Sequence[Settings],
        rngs: Sequence[np.random.Generator],
        model: int = 0,
    ) -> Array:
        """Return P(action 1) as (sessions, steps), for equally long sessions of one condition."""
        actions = np.array([session.actions for session in sessions])
        # Where options pay, feedback is the outcome of a choice, so a miss has none.
        earns = self.plan.paradigm(sessions[0].condition).task().goal == "earn"
        cohort = _Following(self.build(sessions, configs, rngs, model), np.isnan(actions) & earns)
        played = self.begin(cohort, sessions, forced(actions))
        with np.errstate(all="ignore"):
            played.run()
        return np.where(cohort.diverged, np.nan, played.p_action_1).T

    def build(
        self,
        sessions: Sequence[Recorded],
        configs: Sequence[Settings],
        rngs: Sequence[np.random.Generator],
        model: int,
    ) -> Cohort:
        task = self.plan.paradigm(sessions[0].condition).task()
        try:
            return self.plan.model.build(configs, Setup(task, rngs, self.weights[model]))
        except (UsageError, OSError):
            raise
        except Exception as error:
            raise failure(error, _names(sessions), "before the first trial") from error

    def begin(
        self, cohort: Cohort, sessions: Sequence[Recorded], draws: Array, lapse: Array | None = None
    ) -> Playthrough:
        paradigm = self.plan.paradigm(sessions[0].condition)
        schedules = [session.schedule for session in sessions]
        return Playthrough(cohort, paradigm, schedules, _names(sessions), draws, lapse)


class _Following:
    """Hides the outcomes of missed choices, and lets a cohort go on when a member diverges."""

    def __init__(self, cohort: Cohort, hidden: Array):
        self.cohort = cohort
        self.hidden = hidden.T if hidden.any() else None
        self.diverged = np.zeros(hidden.T.shape, bool)
        self.step = 0

    def act(self, observation: Observation) -> Array:
        answer = np.asarray(self.cohort.act(observation), float)
        if np.isfinite(answer).all():
            return answer
        self.diverged[self.step] = ~np.isfinite(answer).all(axis=1)
        return np.where(self.diverged[self.step, :, None], 0.5, answer)

    def learn(self, observation: Observation, action: Array, after: Observation) -> None:
        if self.hidden is not None:
            missed = self.hidden[self.step] & (observation["asked"][:, 0] > 0)
            # In place, because `after` is also the next step's observation.
            after["feedback"][missed] = after["feedback_shown"][missed] = 0
        self.cohort.learn(observation, action, after)
        self.step += 1


def _names(sessions: Sequence[Recorded]) -> list[str]:
    return [f"participant {s.participant!r} of {s.condition}" for s in sessions]
