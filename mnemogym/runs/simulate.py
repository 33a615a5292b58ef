"""One chunk of simulated participants, from their seeds to their files."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from mnemogym.envs.paradigm import Paradigm, Probe, Schedule
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Cohort, Freezes, Represents, Resumes, Setup, Tensors
from mnemogym.records import difference, lock
from mnemogym.runs.curves import Events, log_bin
from mnemogym.runs.job import Job, Plan
from mnemogym.runs.playthrough import Playthrough, failure
from mnemogym.runs.pretrain import load_weights
from mnemogym.runs.run import Chunk, Run, divide, in_order
from mnemogym.runs.seeds import Stream
from mnemogym.runs.store import store_chunk
from mnemogym.runs.tensors import is_whole, load_tensors, nest, save_tensors, unnest

if TYPE_CHECKING:
    import pandas as pd

CHECKPOINT_SECONDS = 60.0
# Where nothing is stored, cohorts can be this much wider than a run's, and share each step's cost.
WIDER = 4


def simulate(job: Job, run: Run, chunk: Chunk) -> None:
    with lock(run.folder, chunk.name):
        if run.is_done(chunk):  # by another command, while we waited
            return
        weights = load_weights(run, chunk.model, job.checkpoint) if run.pretrained else {}
        plan = Plan(job)
        if found := difference(run.settings, plan.pinned, {}):
            raise UsageError(f"{job.agent} has changed during the run: {found}. Restore it.")
        simulation = Simulation(plan, chunk.condition, chunk.participants, weights, chunk.model)
        checkpoint = run.checkpoint_file(chunk)
        saved = load_tensors(checkpoint) if is_whole(checkpoint) else {}
        with ExitStack() as stack:
            if chunk.participants[0] == 0:  # the first chunk of a condition draws the live curves
                folder, kept = run.curve_folder(chunk.condition), int(saved.get("events", 0))
                simulation.events = stack.enter_context(Events(folder, "live", kept))
            simulation.play(saved, partial(save_tensors, checkpoint))
        store_chunk(run, chunk, simulation.table(), simulation.representations)
        checkpoint.unlink(missing_ok=True)
        simulation.played.clear()  # a cohort that keeps `log` is in a cycle, and would linger


def play(
    job: Job, weights: Sequence[Tensors] = (), copies: int = 1
) -> list[tuple[pd.DataFrame, dict[str, Tensors]]]:
    """Return a job's trials and each condition's representations, as a run would hold them.

    It plays in this process, and neither checks nor stores. `weights` has each trained model's.
    There is one result for each of the `copies`, which `Simulation` describes.
    """
    import pandas as pd

    plan = Plan(job)
    plan.model = replace(plan.model, chunk=min(copies, WIDER) * plan.model.chunk)
    results: list[tuple[list[pd.DataFrame], dict[str, Tensors]]] = [([], {}) for _ in range(copies)]
    for condition in plan.conditions:
        size = max(1, plan.chunk() // copies)
        chunks = divide([condition], plan.participants, len(weights) or 1, size)
        parts, representations = [], []
        for chunk in chunks:
            own = weights[chunk.model] if weights else {}
            simulation = Simulation(plan, condition, chunk.participants, own, chunk.model, copies)
            simulation.play()
            parts.append(simulation.table())
            representations.append(simulation.representations)
        for copy, (tables, shown) in enumerate(results):
            table, shown[condition] = (
                in_order(chunks, [{k: v[copy::copies] for k, v in part.items()} for part in each])
                for each in (parts, representations)
            )
            tables.append(pd.DataFrame({name: rows.ravel() for name, rows in table.items()}))
    return [(pd.concat(tables, ignore_index=True), shown) for tables, shown in results]


class Simulation:
    """Some participants of one condition, with their probes. It touches no file of the run.

    With `copies`, each participant is played so many times on the same seeds, and copy i has the
    job's i-th individual values.
    """

    def __init__(
        self,
        plan: Plan,
        condition: str,
        participants: Sequence[int],
        weights: Tensors,
        model: int = 0,
        copies: int = 1,
    ):
        self.plan, self.condition = plan, condition
        self.participants = [p for p in participants for _ in range(copies)]
        self.weights, self.model = weights, model
        self.paradigm = plan.paradigm(condition)
        self.names = [f"participant {p} of {condition}" for p in self.participants]
        kinds = len(plan.job.individuals) or 1
        whose = [i % kinds for i in (participants if copies == 1 else range(len(self.names)))]
        self.configs, lapses = zip(*map(cache(plan.individual), whose), strict=True)
        self.lapse, self.temperature = np.array(lapses), np.array([*map(plan.temperature, whose)])
        self.schedules = [s for s in plan.schedules(condition, participants) for _ in range(copies)]
        self.probes: list[tuple[Probe, ...]] = []
        # Probes belong to the paradigm's own designs.
        if plan.job.schedule is None and type(self.paradigm).probes is not Paradigm.probes:
            pairs = zip(self.schedules, self._rngs("probes"), strict=True)
            self.probes = list(zip(*(self.paradigm.probes(*pair) for pair in pairs), strict=True))
        self.choices = self._rngs("choice")
        self.representations: Tensors = {}
        self.played: list[Playthrough] = []  # the session, then its probes
        self.events: Events | None = None

    def play(
        self,
        saved: Tensors | None = None,
        save: Callable[[Tensors], None] | None = None,
        enough: Callable[[int], bool] = lambda step: False,
    ) -> bool:
        """Play on from a checkpoint, or from the start, and return whether the end was reached."""
        session = self._begin(self._build(), self.schedules, learning=True)
        if saved:
            self._restore(saved)
        steps, width = session.sessions.steps, self.paradigm.curve_bin()
        afters = [probe[0].after for probe in self.probes]
        saved_at = time.monotonic()
        for stop in sorted({*range(width, steps, width), steps, *afters}):
            if saved and stop <= session.sessions.t:
                continue
            session.run(stop)
            if self.events and stop and (stop % width == 0 or stop == steps):
                log_bin(self.events, session, (stop - 1) // width * width, stop)
            if 0 < stop < steps and enough(stop):
                return False
            for index in (index for index, after in enumerate(afters) if after == stop):
                self._probe(index)
            due = time.monotonic() - saved_at >= CHECKPOINT_SECONDS
            if save and due and stop < steps and isinstance(session.cohort, Resumes):
                save(self._checkpoint(session.cohort.state()))
                saved_at = time.monotonic()
        self.representations |= self._represent(session.cohort, self.schedules)
        return True

    def table(self) -> dict[str, Array]:
        parts = [playthrough.table() for playthrough in self.played]
        if self.probes:
            afters = [-1, *(probe[0].after for probe in self.probes)]
            for i, (part, after) in enumerate(zip(parts, afters, strict=False)):
                shape = part["action"].shape
                part |= {"probe": np.full(shape, i - 1), "after_trial": np.full(shape, after)}
        columns = {
            name: np.hstack([p.get(name, np.full(p["action"].shape, np.nan, "f4")) for p in parts])
            for name in dict.fromkeys(chain(["phase"], *parts))
        }
        shape = columns["action"].shape
        index = {
            "condition": np.array(self.condition),
            "participant": np.array(self.participants)[:, None],
            "trial": np.arange(shape[1]),
        }
        if self.plan.training:
            index["model"] = np.array(self.model)
        index = {name: np.broadcast_to(values, shape) for name, values in index.items()}
        return index | {name: values for name, values in columns.items() if name not in index}

    def _rngs(self, name: Stream) -> list[np.random.Generator]:
        return [self.plan.stream(self.condition, p, name) for p in self.participants]

    def _build(self) -> Cohort:
        def log(tag: str, value: float, step: int) -> None:  # a function, so copies share it
            if self.events:
                self.events.scalar(tag, value, step)

        task, device = self.paradigm.task(), self.plan.job.device
        setup = Setup(task, self._rngs("agent"), self.weights, device, log)
        try:
            return self.plan.model.build(self.configs, setup)
        except (UsageError, OSError):
            raise
        except Exception as error:
            raise failure(error, self.names, "before the first trial") from error

    def _begin(self, cohort: Cohort, schedules: list[Schedule], learning: bool) -> Playthrough:
        draws = np.array([rng.random(len(schedules[0]["phase"])) for rng in self.choices])
        first = sum(earlier.sessions.steps for earlier in self.played)
        self.played.append(
            Playthrough(
                cohort,
                self.paradigm,
                schedules,
                self.names,
                draws,
                self.lapse,
                learning,
                first,
                temperature=self.temperature,
                name_rngs=partial(self._rngs, "names"),
            )
        )
        return self.played[-1]

    def _probe(self, index: int) -> None:
        """Play a probe on a copy, which leaves no mark on the agent or on its curves."""
        events, self.events = self.events, None
        cohort = self.played[0].cohort
        copy, schedules = deepcopy(cohort), [probe.schedule for probe in self.probes[index]]
        if isinstance(copy, Freezes):
            copy.freeze()
        probe = self._begin(copy, schedules, learning=not self.probes[index][0].frozen)
        probe.run()
        self.representations |= nest(f"probe{index}", self._represent(copy, schedules))
        probe.cohort = cohort  # frees the copy
        self.events = events

    def _represent(self, cohort: Cohort, schedules: list[Schedule]) -> Tensors:
        if not isinstance(cohort, Represents):
            return {}
        stimuli = [s for s in map(self.paradigm.catalogue, schedules) if s is not None]
        try:
            shown = cohort.representations(np.stack(stimuli) if stimuli else None)
        except Exception as error:
            raise failure(error, self.names, "when asked for representations") from error
        return {name: np.array(values) for name, values in shown.items()}

    def _checkpoint(self, state: Tensors) -> Tensors:
        tensors = nest("cohort", state) | nest("representations", self.representations)
        for i, playthrough in enumerate(self.played):
            tensors |= nest(f"played{i}", playthrough.state())
        tensors["events"] = np.array(self.events.size() if self.events else 0)
        return tensors

    def _restore(self, saved: Tensors) -> None:
        self.representations = unnest("representations", saved)
        session = self.played[0]
        assert isinstance(session.cohort, Resumes)  # or it could not have saved
        session.cohort.restore(unnest("cohort", saved))
        session.restore(unnest("played0", saved))
        while state := unnest(f"played{len(self.played)}", saved):
            schedules = [probe.schedule for probe in self.probes[len(self.played) - 1]]
            self._begin(session.cohort, schedules, learning=False).restore(state)
