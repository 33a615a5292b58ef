"""EGO through the runner against plain PyTorch loops, and a PyTorch cohort against one member."""

from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.nn.functional import normalize

from benchmarks.ratio import Ratio, cpu_seconds
from mnemogym.agents.ego import network
from mnemogym.agents.ego.cohort import START, TIME_SIZE, weights_by_read
from mnemogym.agents.ego.config import Sizes
from mnemogym.core.playthrough import Playthrough
from mnemogym.interface import Setup
from mnemogym.runs.job import Job
from mnemogym.runs.train import train
from mnemogym.runs.workers import Workers

STORIES, TREES, REVALUATION = "EGO-Beukers-v0", "EGO-Flesch-v0", "EGO-Momennejad-v0"
COHORT = 100


def _session(job: Job) -> dict[str, torch.Tensor]:
    paradigm = job.design.paradigm(job.design.conditions[0])
    seen = paradigm.script(paradigm.draw(np.random.default_rng(0))).seen
    return {key: torch.tensor(values, dtype=torch.float64) for key, values in seen.items()}


def predict_in_a_loop(job: Job) -> list[torch.Tensor]:
    """Return one participant's first reads, with preallocated memory and no cohort machinery."""
    config, seen, rng = job.player.config, _session(job), np.random.default_rng(0)
    sizes = Sizes.of(config, job.design.paradigm(job.design.conditions[0]).task())
    pathway = network.semantic(config, sizes, rng) if config.semantic_units else None
    layer = network.context_layer(config, sizes, rng)
    rates = dict.fromkeys(pathway.parameters() if pathway else (), config.semantic_rate)
    rates |= {p: config.learning_rate for p in layer.parameters() if p.requires_grad}
    error = network.cross_entropy if config.loss == "cross-entropy" else network.squared_error
    state_weight, context_weight, _ = np.divide(config.read_weights, config.retrieval_temperature)
    memory = torch.zeros(sizes.state + sizes.context + sizes.outcome, len(seen["asked"])).double()
    activity, filled, reads = torch.zeros(sizes.stimulus).double(), 0, []
    for x, y, shown in zip(seen["stimulus"], seen["feedback"], seen["feedback_shown"], strict=True):
        states, contexts, outcomes = memory[:, :filled].split([len(x), sizes.context, len(y)])
        fixed = network.match(x, states, state_weight)
        for update in range(config.updates if shown else 1):
            context, activity = layer(x, activity.detach())
            similarity = fixed + network.match(context, contexts, context_weight)
            read = network.read(similarity, outcomes, config.read_offset)
            output = pathway(torch.cat([x, context]))[0] if pathway else None
            if update == 0:
                reads.append(read.detach())
            if shown:
                loss = error(read, y)
                if output is not None:
                    loss = loss + network.squared_error(output, y)
                for p, slope in zip(rates, torch.autograd.grad(loss, list(rates)), strict=True):
                    p.detach().sub_(slope, alpha=rates[p])
        if shown:
            keys = (normalize(key.detach(), dim=0) for key in (x, context))
            memory[:, filled] = torch.cat([*keys, y]).float()
            filled += 1
    return reads


def roll_out_in_a_loop(job: Job) -> list[float]:
    """Return one participant's preferences, taking one rollout at a time."""
    config, seen = job.player.config, _session(job)
    size, weights = seen["stimulus"].shape[1], weights_by_read(config).tolist()
    memory = torch.zeros(3 * size + TIME_SIZE + 1, len(seen["asked"])).double()
    context, time = torch.full((size,), START).double(), torch.full((TIME_SIZE,), START).double()
    filled, previous, preferences = 0, torch.zeros(size), []

    def shares(cues: tuple[torch.Tensor, ...], weight: list[float]) -> torch.Tensor:
        return torch.softmax(sum(map(network.match, cues, keys, weight)), dim=0)

    def value(start: torch.Tensor) -> float:
        total = 0.0
        for _ in range(config.rollouts):
            imagined = context
            for weight in weights:
                i = int(torch.multinomial(shares((start, imagined, time), weight), 1))
                total += float(payoffs[0, i])
                imagined = config.kept_share * imagined + config.input_share * keys[0][:, i]
                imagined += config.retrieved_share * contexts[:, i]
        return total / config.rollouts

    for t, x in enumerate(seen["stimulus"]):
        *keys, contexts, payoffs = memory[:, :filled].split([size, size, TIME_SIZE, size, 1])
        if seen["asked"][t]:
            preferences.append(value(seen["option_1"][t]) - value(seen["option_0"][t]))
            continue
        if filled:
            context = config.kept_share * context + config.input_share * previous
            context += config.retrieved_share * contexts @ shares((x, context, time), weights[0])
            time = time + config.noise * torch.randn(TIME_SIZE)
        cues = (normalize(cue, dim=0) for cue in (x, context, time))
        memory[:, filled] = torch.cat([*cues, context, seen["feedback"][t, -1:]])
        filled, previous = filled + 1, x
    return preferences


def _job(env: str, participants: int) -> Job:
    first = Job(env, "ego").checked().design.conditions[:1]
    return Job(env, "ego", participants, conditions=first)


def _train(job: Job) -> None:
    with TemporaryDirectory() as folder:
        train(job, f"{folder}/run", Workers(jobs=1))


def _against_a_loop(env: str, loop: Callable[[Job], object]) -> Ratio:
    _train(_job(env, 1))  # compiles
    ours = cpu_seconds(partial(_train, _job(env, COHORT)), repeats=2) / COHORT
    plain = cpu_seconds(partial(loop, _job(env, 1).checked()), repeats=2)
    return Ratio(
        f"ego on {env}, CPU a participant through the runner",
        "one participant at a time in eager PyTorch",
        plain / ours,
        f"{1000 * ours:.1f} ms against {1000 * plain:,.0f} ms",
    )


def _play_in_torch(participants: int) -> None:
    """`paper` makes one pass a step and not ten, which keeps this to seconds."""
    job = Job(STORIES, "ego", preset="paper", settings={"backend": "torch"}).checked()
    paradigm = job.design.paradigm(job.design.conditions[0])
    rngs = np.random.default_rng(0).spawn(participants)
    cohort = job.player.model.build(
        [job.player.config] * participants, Setup(paradigm.task(), rngs)
    )
    schedules = [paradigm.draw(rng) for rng in rngs]
    draws = np.zeros((participants, len(schedules[0]["phase"])))
    Playthrough(cohort, paradigm, schedules, ["a benchmark"] * participants, draws).run()


def _cohort_against_one() -> Ratio:
    many, one = (cpu_seconds(partial(_play_in_torch, size)) / size for size in (COHORT, 1))
    return Ratio(
        f"ego (paper) on {STORIES} in PyTorch, CPU a participant in a cohort of {COHORT}",
        "a cohort of one",
        one / many,
        f"{1000 * many:.0f} ms against {1000 * one:,.0f} ms",
    )


def measure() -> list[Ratio]:
    with threadpool_limits(1):
        return [
            _against_a_loop(STORIES, predict_in_a_loop),
            _against_a_loop(TREES, predict_in_a_loop),
            _against_a_loop(REVALUATION, roll_out_in_a_loop),
            _cohort_against_one(),
        ]
