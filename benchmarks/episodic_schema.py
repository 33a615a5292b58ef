"""The episodic-schema model against EGO, on whole sessions of the stories."""

from functools import partial

from benchmarks.ratio import Ratio, cpu_seconds
from mnemogym.runs.job import Job
from mnemogym.runs.simulate import in_memory

PARTICIPANTS = 100


def measure() -> list[Ratio]:
    ours, ego = map(_seconds, ("episodic-schema", "ego"))
    detail = f"{1000 * ours:.1f} ms a participant, against {1000 * ego:.1f} ms"
    return [Ratio("episodic-schema on the stories", "ego", ego / ours, detail)]


def _seconds(agent: str) -> float:
    job = partial(Job, "EGO-Beukers-v0", agent, conditions=("interleaved",))
    in_memory(job(participants=1))  # compiles
    return cpu_seconds(partial(in_memory, job(participants=PARTICIPANTS))) / PARTICIPANTS
