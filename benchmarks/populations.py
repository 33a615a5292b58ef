"""How well a hierarchical fit predicts people, and recovers a population that is known.

    python -m benchmarks.populations DATA OUT

DATA holds the four classic datasets as runs, each in a folder of its name. Results are kept in OUT,
and the same command resumes. It takes about 15 CPU-minutes.

The rule of the recovery study, fixed before it was run:

- The truth is the population of `two-step` that is fitted to all of `kool2016`, with the six
  settings of `RECOVERED` and no lapse.
- Each of 20 samples, with the seeds 0 to 19, has 150 people in two conditions that do not differ.
  Each person takes a newly drawn session of 125 trials. Fits have their default effort.
- Errors and coverage are pooled over those 3,000 people, in each setting's own units. Separate fits
  maximise each person's likelihood within the same bounds.
- In 20 further samples, with the seeds 20 to 39, the conditions differ by one SD of
  `planning_weight`, on the real line. A difference is found if its 95% interval excludes 0.
- The aims: every ratio of RMS errors is at most 0.75. Coverage is at least 0.90 on average and 0.85
  for every setting. The difference is found in over 10 planted samples, and in at most 3 others.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

import mnemogym
from mnemogym.api.models import specify
from mnemogym.files import write_text
from mnemogym.fitting.hierarchy import Hierarchy
from mnemogym.fitting.method import Method, Split
from mnemogym.fitting.replay import Draws, Recorded, read_sessions
from mnemogym.fitting.simulation import simulate
from mnemogym.records import read_result
from mnemogym.runs.run import Run

_RLWM = ("capacity", "reliance", "decay", "learning_rate", "loss_weight", "stickiness")
_TWO_STEP = ("planning_weight", "learning_rate", "trace_decay", "stickiness", "response_stickiness")
MODELS: dict[str, Any] = {  # every setting over its whole range; Collins fixes the temperature
    "collins2012": {"rlwm": dict.fromkeys(_RLWM) | {"temperature": 0.04}},
    "collins2014": {"rlwm": dict.fromkeys(_RLWM) | {"temperature": 0.04}},
    "kool2016": {"two-step": dict.fromkeys(_TWO_STEP)},
    "eisenberg2019": {"feature-rl": dict.fromkeys(("learning_rate", "decay"))},
}
RECOVERED = dict.fromkeys(_TWO_STEP) | {"temperature": (0.05, 10, "log"), "lapse": 0}
SAMPLES, PEOPLE, PLANTED = 20, 150, "planning_weight"


def kept(file: Path, work: Callable[[], Any]) -> Any:
    if read_result(file) is None:
        write_text(file, json.dumps(work()))
    return read_result(file)


def held_out(run: Path) -> dict[str, Any]:
    """Fit the even-numbered people, and return what the odd-numbered cost. The report is timed."""
    start, agents = time.process_time(), MODELS[run.name]
    report = mnemogym.fit(run, agents, by="hierarchical", hold_out="odd", jobs=1, progress=False)
    assert report
    (model,) = agents
    costs = -np.log(report.table.set_index("model")["per_choice"])
    scores = report.scores[report.scores["model"] == model]
    return {
        "model": model,
        "people": int(scores["held_out"].count()),
        "nats a choice": costs[model],
        "chance": costs["chance"],
        "lower bounds": int(scores["lower_bound"].sum()),
        "CPU-seconds": time.process_time() - start,
        "warnings": report.warnings,
    }


def fitted(hierarchy: Hierarchy, sessions: list[Recorded], file: Path) -> dict[str, Any]:
    hierarchy.fit(Split("all", sessions, sessions, True), (), file)
    return read_result(file)


def sample(hierarchy: Hierarchy, truth: dict, seed: int, shift: float, out: Path) -> dict[str, Any]:
    """Simulate one sample, with conditions that lie `shift` SDs apart, and fit it."""
    rng, names = np.random.default_rng(seed), list(hierarchy.model.free)
    points = rng.multivariate_normal(truth["people"][0]["expected"], truth["covariance"], PEOPLE)
    second, index = np.arange(PEOPLE) % 2, names.index(PLANTED)
    points[:, index] += shift * (second - 0.5) * np.sqrt(truth["covariance"][index][index])
    values = [hierarchy.values(places) for places in ndtr(points)]
    (model,), empty = hierarchy.on_runs, np.empty(0)
    blank = [
        Recorded(str(i), "standard", model.job.design.base.draw(rng), empty, empty, empty, empty)
        for i in range(PEOPLE)
    ]
    sessions = simulate([model.at(values)], blank, rng)
    # The task has one condition, so the groups enter as a covariate, which is coded alike.
    groups = {session.name: "ab"[i] for session, i in zip(sessions, second, strict=True)}
    method = replace(hierarchy.method, seed=seed)
    hierarchy = replace(hierarchy, method=method, covariates={"group": groups})
    stored = fitted(hierarchy, sessions, out / "fits" / f"{seed}.json")
    found = {key: stored[key] for key in ("differences", "rounds", "drift", "r_hat")}
    found |= {key: [each[key] for each in stored["people"]] for key in ("values", "low", "high")}
    if not shift:
        places, logs = separately(hierarchy, sessions, rng)
        at_truth = hierarchy.log_likelihoods(sessions, ndtr(points)[:, None], Draws(1))[:, 0]
        found["separate"] = [*map(hierarchy.values, places)]
        found["above the truth"] = float(np.mean(logs >= at_truth))
    return found | {"truth": values}


def separately(
    hierarchy: Hierarchy, sessions: list[Recorded], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Maximise each person's likelihood by differential evolution, with everybody in one cohort."""
    size, people = 24, np.arange(len(sessions))
    score = partial(hierarchy.log_likelihoods, sessions, draws=Draws(size))
    places = rng.random((len(sessions), size, len(hierarchy.model.free)))
    logs = score(places)
    for _ in range(40):
        best = places[people, logs.argmax(axis=1)][:, None]
        apart = places[:, rng.permutation(size)] - places[:, rng.permutation(size)]
        moved = places + rng.uniform(0.4, 0.9, (*logs.shape, 1)) * (best - places + apart)
        tried = np.clip(np.where(rng.random(places.shape) < 0.9, moved, places), 0, 1)
        new = score(tried)
        places, logs = np.where((new > logs)[..., None], tried, places), np.maximum(new, logs)
    return places[people, logs.argmax(axis=1)], logs.max(axis=1)


def summary(null: list[dict[str, Any]], planted: list[dict[str, Any]]) -> pd.DataFrame:
    truth, values, low, high, separate = (
        pd.DataFrame([row for each in null for row in each[key]])
        for key in ("truth", "values", "low", "high", "separate")
    )
    ours, theirs = (((each - truth) ** 2).mean() ** 0.5 for each in (values, separate))
    table = pd.DataFrame({"RMS error": ours, "of separate fits": theirs, "ratio": ours / theirs})
    table["coverage"] = ((low <= truth) & (truth <= high)).mean()
    for name, samples in (("found, none planted", null), (f"found, {PLANTED} planted", planted)):
        rows = [row for each in samples for row in each["differences"]]
        found = [row["setting"] for row in rows if not row["low"] <= 0 <= row["high"]]
        table[name] = [found.count(setting) for setting in table.index]
    return table


def population(data: Path, out: Path) -> tuple[Hierarchy, dict[str, Any]]:
    run, (model,) = Run(data / "kool2016"), specify({"two-step": RECOVERED}, None, {})
    hierarchy = Hierarchy(model, [model.for_run(run)], Method("hierarchical"))
    return hierarchy, fitted(hierarchy, read_sessions(run), out / "population.json")


def main(data: Path, out: Path) -> None:
    costs = {name: kept(out / f"{name}.json", partial(held_out, data / name)) for name in MODELS}
    print(pd.DataFrame(costs).T.drop(columns="warnings").to_string(), flush=True)
    hierarchy, truth = population(data, out)
    samples = [
        kept(out / f"sample-{seed}.json", partial(sample, hierarchy, truth, seed, shift, out))
        for seed, shift in enumerate([0] * SAMPLES + [1] * SAMPLES)
    ]
    print(summary(samples[:SAMPLES], samples[SAMPLES:]).round(3).to_string())
    share = np.mean([each["above the truth"] for each in samples[:SAMPLES]])
    planted = [pd.DataFrame(each["truth"])[PLANTED] for each in samples[SAMPLES:]]
    apart = np.mean([own[1::2].mean() - own[::2].mean() for own in planted])
    print(f"The planted conditions differ by {apart:.2f} in {PLANTED}.")
    print(f"Separate fits reach the likelihood of the true settings for {share:.1%} of people.")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
