"""The paper's sweeps, which are the TOML files beside this one, and our controls."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mnemogym.papers.reproduce import read_sweep
from mnemogym.runs.job import Job
from mnemogym.runs.sweep import Sweep

TRIADS, GRAPH = "Sparsity-Triads-v0", "Sparsity-GraphDistance-v0"
AUTHORS = ("triads-hybrid", "triads-pure")
FRESH = ("triads-fresh-hybrid", "triads-fresh-pure")
WIDE = ("triads-wide",)


def arms(full: bool) -> dict[str, Job | Sweep]:
    def sweep(file: str, **changes: Any) -> Sweep:
        path = Path(__file__).with_name(f"{file}.toml")
        return read_sweep(path, 1 if full else 6, **changes)

    fresh = {"directions": ["per-trial", "per-pair"]}
    like_people = {"directions": "per-trial"}
    return {
        "triads-similarity": Job(TRIADS, "sparsity", options=like_people),
        "triads-retrieval": Job(
            TRIADS, "sparsity", settings={"choice": "retrieval"}, options=like_people
        ),
        "graph-similarity": Job(GRAPH, "sparsity"),
        "triads-hybrid": sweep("triads-hybrid"),
        "triads-pure": sweep("triads-pure"),
        "graph": sweep("graph"),
        "triads-fresh-hybrid": replace(sweep("triads-hybrid", participants=24), options=fresh),
        "triads-fresh-pure": replace(sweep("triads-pure", participants=12), options=fresh),
        "triads-wide": sweep("triads-wide"),
        "triads-paper": sweep("triads-hybrid", preset="paper", participants=4, seed=2),
        "triads-script": sweep("triads-hybrid", preset="script", participants=4, seed=3),
        "graph-paper": sweep("graph", preset="paper", participants=1, seed=2),
        "graph-script": sweep("graph", preset="script", participants=6, seed=3),
    }
