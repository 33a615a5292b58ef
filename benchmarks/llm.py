"""A language model's key-value cache and one-pass scoring, against reading anew at every step."""

import runpy
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import mnemogym
from benchmarks.ratio import Ratio, cpu_seconds
from mnemogym.fitting.likelihood import log_likelihood
from mnemogym.runs.job import Job
from mnemogym.runs.simulate import in_memory

ENV = "EGO-Beukers-v0"
# 40 stories, which make 199 steps
OPTIONS = {"curriculum": "short=(A8 B8)x2", "condition": "short", "test_stories": 8}


def measure() -> list[Ratio]:
    tiny = runpy.run_path(str(Path(__file__).parents[1] / "tests/agents/llm/tiny.py"))
    sizes = {"hidden_size": 128, "intermediate_size": 384, "initializer_range": 0.1}
    answers = {}

    def session(cache: bool) -> None:
        job = Job(ENV, "llm", 1, settings={"model": model, "cache": cache}, options=OPTIONS)
        answers[cache] = in_memory(job)[0][0]["p_action_1"]

    with tempfile.TemporaryDirectory() as folder:
        model = tiny["save_model"](Path(folder, "model"), tiny["build_tokenizer"](), **sizes)
        session(True)  # loads the model
        cached, uncached = (cpu_seconds(partial(session, cache)) for cache in (True, False))
        run = mnemogym.train("random", ENV, participants=1, options=OPTIONS, jobs=1, progress=False)
        scored = cpu_seconds(partial(log_likelihood, run, "llm", draws=2, model=model))
    gap = np.abs(answers[True] - answers[False]).max()
    steps, baseline = len(answers[True]), "reading the prompt anew"
    detail = f"{cached:.2f} s against {uncached:.1f} s; probabilities differ by {gap:.0e} at most"
    return [
        Ratio(f"llm, {steps} steps with its cache", baseline, uncached / cached, detail),
        Ratio("llm, the same scored in one pass", baseline, uncached / scored, f"{scored:.2f} s"),
    ]
