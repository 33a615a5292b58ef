"""One chunk of simulated participants, from their seeds to their files."""

import time
from copy import deepcopy
from itertools import chain

import numpy as np

from mnemogym.envs.paradigm import Schedule
from mnemogym.errors import UsageError
from mnemogym.interface import Array, Cohort, Freezes, Represents, Resumes, Setup, Tensors
from mnemogym.records import lock
from mnemogym.runs.curves import log_bin
from mnemogym.runs.events import Events
from mnemogym.runs.job import Job, Plan
from mnemogym.runs.playthrough import Playthrough, failure
from mnemogym.runs.pretrain import load_weights
from mnemogym.runs.run import Chunk, Run
from mnemogym.runs.seeds import Stream, participant_stream
from mnemogym.runs.store import store_chunk
from mnemogym.runs.tensors import is_whole, load_tensors, nest, save_tensors, unnest

CHECKPOINT_SECONDS = 60.0


def simulate(job: Job, run: Run, chunk: Chunk) -> None:
    with lock(run.folder, chunk.name):
        if run.is_done(chunk):  # by another command, while we waited
            return
        simulation = _Simulation(Plan(job), run, chunk)
        if chunk.participants[0] == 0:  # the first chunk of a condition draws the live curves
            kept = int(simulation.saved.get("events", 0))
            with Events(run.folder / "tensorboard" / chunk.condition, "0-live", kept) as events:
                simulation.play(events)
        else:
            simulation.play(None)
        store_chunk(run, chunk, simulation.table(), simulation.representations)
        simulation.checkpoint.unlink(missing_ok=True)
        simulation.played.clear()  # a cohort that keeps `log` is in a cycle, and would linger


class _Simulation:
    def __init__(self, plan: Plan, run: Run, chunk: Chunk):
        self.plan, self.run, self.chunk = plan, run, chunk
        self.paradigm = plan.paradigm(chunk.condition)
        self.names = [f"participant {p} of {chunk.condition}" for p in chunk.participants]
        self.configs, lapses = zip(*map(plan.individual, chunk.participants), strict=True)
        self.lapse = np.array(lapses)
        self.schedules = [self.paradigm.draw(rng) for rng in self._rngs("schedule")]
        pairs = zip(self.schedules, self._rngs("probes"), strict=True)
        self.probes = list(zip(*(self.paradigm.probes(*pair) for pair in pairs), strict=True))
        self.choices = self._rngs("choice")
        self.checkpoint = run.folder / "checkpoints" / f"{chunk.name}.safetensors"
        self.saved = load_tensors(self.checkpoint) if is_whole(self.checkpoint) else {}
        self.representations = unnest("representations", self.saved)
        self.played: list[Playthrough] = []  # the session, then its probes
        self.events: Events | None = None

    def play(self, events: Events | None) -> None:
        self.events = events
        session = self._begin(self._build(), self.schedules, learning=True)
        if self.saved:
            self._restore()
        steps, width = session.sessions.steps, self.paradigm.curve_bin()
        stops = {*range(width, steps, width), steps, *(probe[0].after for probe in self.probes)}
        saved_at = time.monotonic()
        for stop in sorted(stops):
            if self.saved and stop <= session.sessions.t:
                continue
            session.run(stop)
            if events and stop and (stop % width == 0 or stop == steps):
                log_bin(events, session, (stop - 1) // width * width, stop)
            while (i := len(self.played) - 1) < len(self.probes) and self.probes[i][
                0
            ].after == stop:
                self._probe(i)
            due = time.monotonic() - saved_at >= CHECKPOINT_SECONDS
            if due and stop < steps and isinstance(session.cohort, Resumes):
                self._save(session.cohort.state())
                saved_at = time.monotonic()
        self.representations |= self._represent(session.cohort, self.schedules)

    def table(self) -> dict[str, Array]:
        parts = [playthrough.table() for playthrough in self.played]
        if self.probes:
            afters = [-1, *(probe[0].after for probe in self.probes)]
            for i, (part, after) in enumerate(zip(parts, afters, strict=True)):
                shape = part["action"].shape
                part |= {"probe": np.full(shape, i - 1), "after_trial": np.full(shape, after)}
        columns = {
            name: np.hstack([p.get(name, np.full(p["action"].shape, np.nan, "f4")) for p in parts])
            for name in dict.fromkeys(chain(["phase"], *parts))
        }
        shape = columns["action"].shape
        index = {
            "condition": np.array(self.chunk.condition),
            "participant": np.array(self.chunk.participants)[:, None],
            "trial": np.arange(shape[1]),
        } | ({"model": np.array(self.chunk.model)} if self.run.pretrained else {})
        index = {name: np.broadcast_to(values, shape) for name, values in index.items()}
        return index | columns | index

    def _rngs(self, name: Stream) -> list[np.random.Generator]:
        seed = self.plan.job.seed
        return [participant_stream(seed, self.paradigm, p, name) for p in self.chunk.participants]

    def _build(self) -> Cohort:
        def log(tag: str, value: float, step: int) -> None:  # a function, so copies share it
            if self.events:
                self.events.scalar(tag, value, step)

        job, weights = self.plan.job, {}
        if self.run.pretrained:
            weights = load_weights(self.run, self.chunk.model, job.checkpoint)
        setup = Setup(self.paradigm.task(), self._rngs("agent"), weights, job.device, log)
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
                cohort, self.paradigm, schedules, self.names, draws, self.lapse, learning, first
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

    def _save(self, state: Tensors) -> None:
        tensors = nest("cohort", state) | nest("representations", self.representations)
        for i, playthrough in enumerate(self.played):
            tensors |= nest(f"played{i}", playthrough.state())
        tensors["events"] = np.array(self.events.size() if self.events else 0)
        save_tensors(self.checkpoint, tensors)

    def _restore(self) -> None:
        session = self.played[0]
        assert isinstance(session.cohort, Resumes)  # or it could not have saved
        session.cohort.restore(unnest("cohort", self.saved))
        session.restore(unnest("played0", self.saved))
        while state := unnest(f"played{len(self.played)}", self.saved):
            schedules = [probe.schedule for probe in self.probes[len(self.played) - 1]]
            self._begin(session.cohort, schedules, learning=False).restore(state)
