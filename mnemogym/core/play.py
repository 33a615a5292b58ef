"""Running an agent on sessions, with its own choices or with recorded ones."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property
from itertools import chain

import numpy as np

from mnemogym.core.design import Design, Session
from mnemogym.core.player import Player
from mnemogym.core.playthrough import Playthrough, blamed
from mnemogym.envs.paradigm import Schedule
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Cohort, Freezes, Log, Resumes, Setup, Tensors, no_log
from mnemogym.tensors import nest, unnest

CHUNK_BYTES = 500 * 10**6
# Where nothing is stored, cohorts can be this much wider than a run's, and share each step's cost.
WIDER = 4
# A mean is given while this share of the sessions goes on: those who remain are the slow learners.
MOST_PLAYING = 0.9
_TABLE_BYTES = 300  # of a step


def play(
    player: Player,
    sessions: Sequence[Session],
    actions: Sequence[Array] | None = None,
    *,
    weights: Tensors | None = None,
    latents: bool = False,
    times: Sequence[Array] | None = None,
    log: Log = no_log,
    saved: Tensors | None = None,
    pause: Callable[["Played"], bool | None] | None = None,
) -> "Played":
    """Play sessions of one condition side by side, with their probes.

    Args:
        actions: Each session's recorded actions, with NaN for a miss. The agent is forced to take
            them.
        weights: The weights of a pretrained agent.
        latents: Whether to record the agent's latent variables. If false and `actions` is given,
            none of the agent's columns is recorded.
        times: Each session's recorded response times, for an agent that predicts them.
        log: Receives the live curves.
        saved: A checkpoint from `Played.state`, from which to resume.
        pause: Called between steps, once per bin of the learning curve. Return True to stop.
    """
    played = Played(player, sessions, actions, weights or {}, log, latents)
    main = played.main
    if latents:
        main.report_all(times)
    if saved:
        played.restore(saved)
    steps, width = main.sessions.steps, sessions[0].paradigm.curve_bin()
    afters = [probe.after for probe in sessions[0].probes]
    watched = range(width, steps, width) if pause or log is not no_log else ()
    for stop in sorted({*watched, steps, *afters}):
        if saved and stop <= main.sessions.t:
            continue
        main.run(stop)
        t, over = main.sessions.t, main.sessions.over
        if log is not no_log and t and (t % width == 0 or over):
            _log_curves(log, main, slice((t - 1) // width * width, t))
        for index in (index for index, after in enumerate(afters) if after == stop):
            played.probe(index)
        if over or (pause and t and pause(played)):
            break
    return played


class Played:
    """What `play` returns.

    Attributes:
        main: The record of the sessions themselves, without the probes.
    """

    def __init__(
        self,
        player: Player,
        sessions: Sequence[Session],
        actions: Sequence[Array] | None,
        weights: Tensors,
        log: Log,
        latents: bool = False,
    ):
        self.sessions, self.paradigm = sessions, sessions[0].paradigm
        self._probed: Tensors = {}  # the representations after each probe
        members = (player.member(each.individual, each.condition) for each in sessions)
        configs, *rule = zip(*members, strict=True)
        self._lapse, self._temperature = np.array(rule, float)
        self._choices = [each.rng("choice") for each in sessions] if actions is None else []
        self._parts: list[Playthrough] = []  # the sessions, then their probes
        self._logs = logs = [log]  # the last is in use, also by copies of the cohort

        def forward(tag: str, value: float, step: int) -> None:
            logs[-1](tag, value, step)

        rngs = [each.rng("agent") for each in sessions]
        setup = Setup(self.paradigm.task(), rngs, weights, player.device, forward, latents)
        with blamed(sessions, "before the first trial", spared=UsageError):
            cohort = player.model.build(configs, setup)
        self.main = self._begin(cohort, [each.schedule for each in sessions], True, actions)
        if sessions[0].probes and self.main.sessions.ragged:
            raise UsageError(
                "Probes come after fixed steps, so they need sessions of one fixed length. Leave "
                "out `probes`, and make the test a part of the session."
            )

    def table(self, members: slice = slice(None)) -> Tensors:
        """Return the columns of the table of trials, with a row for each step that was played."""
        taken, columns = self._columns
        rows = ... if taken.all() else taken[members]
        return {
            k: np.broadcast_to(v, taken.shape)[members][rows].ravel() for k, v in columns.items()
        }

    @cached_property
    def _columns(self) -> tuple[Array, Tensors]:
        parts = [part.table() for part in self._parts]
        if probes := self.sessions[0].probes:
            afters = [-1, *(probe.after for probe in probes)]
            for i, (part, after) in enumerate(zip(parts, afters, strict=False)):
                shape = part["action"].shape
                part |= {"probe": np.full(shape, i - 1), "after_trial": np.full(shape, after)}
        taken = np.hstack([part.sessions.played() for part in self._parts])
        columns = {
            "condition": np.array(self.sessions[0].condition),
            "participant": np.array([[each.participant] for each in self.sessions]),
            "trial": taken.cumsum(axis=1) - 1,
        }
        for name in dict.fromkeys(chain(["phase"], *parts)):
            own = [
                p[name] if name in p else np.full(p["action"].shape, np.nan, "f4") for p in parts
            ]
            columns.setdefault(name, np.hstack(own) if own[1:] else own[0])
        return taken, columns

    @cached_property
    def representations(self) -> Tensors:
        """The representations after each probe and at the end, with a row for each session."""
        return self._probed | self.main.representations()

    def probe(self, index: int) -> None:
        """Run a probe on a copy of the agent, so that the agent and its curves are unaffected."""
        self._logs.append(no_log)
        probes, copy = [each.probes[index] for each in self.sessions], deepcopy(self.main.cohort)
        if isinstance(copy, Freezes):
            copy.freeze()
        part = self._begin(copy, [probe.schedule for probe in probes], not probes[0].frozen)
        part.run()
        self._probed |= nest(f"probe{index}", part.representations())
        part.cohort = self.main.cohort  # frees the copy
        self._logs.pop()

    def state(self) -> Tensors:
        """Return a checkpoint from which to resume; empty if the cohort cannot resume."""
        if not isinstance(cohort := self.main.cohort, Resumes):
            return {}
        tensors = nest("cohort", cohort.state()) | nest("representations", self._probed)
        for i, part in enumerate(self._parts):
            tensors |= nest(f"played{i}", part.state())
        return tensors

    def restore(self, saved: Tensors) -> None:
        assert isinstance(self.main.cohort, Resumes)  # or it could not have saved
        self.main.cohort.restore(unnest("cohort", saved))
        self._probed = unnest("representations", saved)
        self.main.restore(unnest("played0", saved))
        while state := unnest(f"played{len(self._parts)}", saved):
            schedules = [each.probes[len(self._parts) - 1].schedule for each in self.sessions]
            self._begin(self.main.cohort, schedules, False).restore(state)

    def _begin(
        self,
        cohort: Cohort,
        schedules: list[Schedule],
        learning: bool,
        actions: Sequence[Array] | None = None,
    ) -> Playthrough:
        part = Playthrough(
            cohort,
            self.paradigm,
            schedules,
            self.sessions,
            [
                rng.random(len(own["phase"]))
                for rng, own in zip(self._choices, schedules, strict=False)
            ],
            actions=actions,
            lapse=self._lapse,
            temperature=self._temperature,
            learning=learning,
            first_trial=sum(earlier.sessions.steps for earlier in self._parts),
            name_rngs=lambda: [each.rng("names") for each in self.sessions],
        )
        self._parts.append(part)
        return part


def _log_curves(log: Log, played: Playthrough, steps: slice) -> None:
    curves = {
        "agent/accuracy" if name == "accuracy" else name: values[steps]
        for name, values in played.reported.items()
    }
    taken = np.arange(steps.start, steps.stop)[:, None] < played.sessions.lengths
    taken &= taken.mean(axis=1, keepdims=True) >= MOST_PLAYING
    for name, values in (curves | {"accuracy": played.p_correct(steps)}).items():
        if (known := values[taken & np.isfinite(values)]).size:
            log(f"live/{name}", known.mean(), steps.stop)


def participant_bytes(player: Player, design: Design) -> float:
    """Estimate the memory that one participant needs."""
    paradigm, steps = design.base, max(design.lengths)
    step = _TABLE_BYTES + paradigm.session_bytes() / paradigm.n_steps()
    return steps * step + player.model.memory(player.config, paradigm.task(), steps)


def cohort_size(player: Player, design: Design, wider: int = 1) -> int:
    """Return how many participants are played together: fewer, where sessions are long."""
    model = player.model
    grown = min(model.largest_chunk, design.participants // 4, 50_000 // max(design.lengths))
    fitting = CHUNK_BYTES // participant_bytes(player, design)
    return int(max(1, min(max(wider * model.chunk, grown), fitting)))
