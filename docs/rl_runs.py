"""What is trained for `rl-results.md`. Each run leaves a summary for the page."""

import json
import math
import runpy
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mnemogym
from mnemogym.agents import find_model
from mnemogym.agents.scripted import FOR_TIER
from mnemogym.agents.shortcuts import FOR_TASK, UntrainedFeature
from mnemogym.envs import make_paradigm
from mnemogym.envs.tiers import EXPERIMENTS, tier_id
from mnemogym.files import write_text
from mnemogym.runs.run import Run
from mnemogym.runs.scores import participant_returns

MEMORIES = ("gru", "lstm", "transformer", "ego")
RELATIONAL, STOCK = "sb3-relational-ppo", ("sb3-ppo", "sb3-recurrent-ppo", "sb3-a2c")
POPGYM = ("RepeatFirstEasy", "RepeatPreviousEasy", "CountRecallEasy", "PositionOnlyCartPoleEasy")
PIXELS = ("EGO-Flesch-v0", "WiNN-WCST-v0")
YARDSTICK_TIERS = ("Middle", "Hard-v0", "Hard")
SEEDS, TUNING_SEED = (0, 1, 2), 100
LEARNING_RATES = (0.001, 0.003, 0.009)
MEMORY_STEPS, TUNING_STEPS, POPGYM_STEPS, OTHER_STEPS = 500_000, 300_000, 300_000, 200_000
TEST_STEPS = 30_000  # of each model, in all conditions together
CURVE_POINTS = 25


def id_of(middle: str, tier: str) -> str:
    return tier_id(middle, tier) if tier in ("Easy", "Hard") else middle


def tested_options(env: str, preset: str | None = None) -> dict:
    """Return the options under which every agent is tested. They shorten card sorting."""
    return dict(find_model(RELATIONAL).preset(env, preset)[1].options)


@dataclass(frozen=True)
class Training:
    """One seed of one agent on one task. `agent` may be the name of a memory."""

    tier: str
    task: str
    agent: str
    seed: int
    steps: int | None = None
    learning_rate: float | None = None

    def file(self, out: Path) -> Path:
        parts = self.agent, self.steps, self.learning_rate, self.seed
        name = "-".join(str(part) for part in parts if part is not None)
        return out / self.tier / self.task / f"{name}.json"

    def measure(self, out: Path, device: str) -> dict:
        if self.tier == "POPGym":
            example = runpy.run_path(str(Path(__file__).parents[1] / "examples/popgym_memory.py"))
            started, env = time.process_time(), f"popgym-{self.task}-v0"
            score = example["train_and_score"](
                env, self.agent, self.steps, self.seed, device, self.learning_rate
            )
            return {"score": score, "steps": self.steps, "seconds": time.process_time() - started}
        env, preset = id_of(self.task, self.tier), "pixels" if self.tier == "Pixels" else None
        paradigm = make_paradigm(env, options := tested_options(env, preset))
        tested = TEST_STEPS * (3 if "left_value" in paradigm.COLUMNS else 1)  # cards are noisy
        sessions = math.ceil(tested / paradigm.n_steps() / len(paradigm.studied_conditions()))
        settings = {"checkpoints": 1}  # quicker, with the same weights
        if self.agent in MEMORIES:
            settings |= {"memory": self.agent, "learning_rate": self.learning_rate}
        run = mnemogym.train(
            "sb3-memory-ppo" if self.agent in MEMORIES else self.agent,
            env,
            preset="factors" if self.agent in STOCK and options else preset,
            settings=settings,
            participants=min(sessions, 1000),
            seed=self.seed,
            steps=self.steps,
            models=1,
            device=device,
            out=self.file(out).with_suffix(""),
            jobs=1,
            progress=False,
        )
        return _summary(run)


@dataclass(frozen=True)
class Yardstick:
    """The scores of the scripted learner and of each shortcut on one ID. Nothing is trained."""

    tier: str
    task: str

    def file(self, out: Path) -> Path:
        return out / self.tier / self.task / "yardsticks.json"

    def measure(self, out: Path, device: str) -> dict:
        old = self.tier == "Hard-v0"
        env = self.task.replace("-v0", self.tier) if old else id_of(self.task, self.tier)
        options = tested_options(env)
        paradigm = make_paradigm(env, options)
        sessions = math.ceil(TEST_STEPS / paradigm.n_steps())
        policies = {policy.__name__: policy for policy in FOR_TASK[self.task]}
        policies |= {"scripted": FOR_TIER.get(env), "untrained": UntrainedFeature}
        return {
            name: mnemogym.policy_return(env, policy, sessions, **options)
            for name, policy in policies.items()
            if policy
        }


def _summary(run: Run) -> dict:
    sessions = participant_returns(run)
    events = EventAccumulator(str(run.curve_folder("model-0")), {"scalars": 0}).Reload()
    curve, speed = (
        np.array([(point.step, point.value) for point in events.Scalars(tag)])
        for tag in ("rollout/normalized_return", "time/steps_per_cpu_second")
    )
    parts = np.array_split(curve, min(CURVE_POINTS, len(curve)))
    return {
        "score": sessions.mean(),
        "error": sessions.std() / math.sqrt(len(sessions)),
        "steps": run.training["steps"],
        "seconds": (np.diff(speed[:, 0], prepend=0) / speed[:, 1]).sum(),
        "curve": [part.mean(axis=0).round(4).tolist() for part in parts],
    }


def complete(work: Training | Yardstick, out: Path, device: str) -> None:
    started = time.perf_counter()
    write_text(work.file(out), json.dumps(work.measure(out, device) | {"device": device}))
    print(work, read(work, out).get("score"), f"{time.perf_counter() - started:.0f} s", flush=True)


def read(work: Training | Yardstick, out: Path) -> dict:
    return json.loads(work.file(out).read_text("utf-8"))


def tuning(memory: str, rate: float) -> list[Training]:
    """The card tasks are left out: there the option read does the work, and not the memory."""
    tasks = [task for task in EXPERIMENTS if not task.startswith("EpisodicPolicy-")]
    return [Training("Middle", task, memory, TUNING_SEED, TUNING_STEPS, rate) for task in tasks]


def tuning_score(memory: str, rate: float, out: Path) -> float:
    return float(np.mean([read(work, out)["score"] for work in tuning(memory, rate)]))


def memories(tier: str, out: Path) -> list[Training]:
    """Each memory gets the learning rate with its best mean in tuning."""
    rates = {
        memory: max(LEARNING_RATES, key=lambda rate: tuning_score(memory, rate, out))
        for memory in MEMORIES
    }
    tasks, steps = (POPGYM, POPGYM_STEPS) if tier == "POPGym" else (EXPERIMENTS, MEMORY_STEPS)
    return [
        Training(tier, task, memory, seed, steps, rates[memory])
        for seed in SEEDS
        for task in tasks
        for memory in MEMORIES
    ]


def _others(agents: Iterable[str], seeds: Iterable[int]) -> list[Training]:
    return [
        Training(tier, task, agent, seed, OTHER_STEPS)
        for seed in seeds
        for tier in ("Middle", "Hard", "Easy")
        for task in EXPERIMENTS
        for agent in agents
    ]


PARTS = {
    "tuning": lambda out: [
        work for memory in MEMORIES for rate in LEARNING_RATES for work in tuning(memory, rate)
    ],
    "middle": lambda out: memories("Middle", out),
    "hard": lambda out: memories("Hard", out),
    "popgym": lambda out: memories("POPGym", out),
    "relational": lambda out: _others([RELATIONAL], SEEDS),
    "pixels": lambda out: [Training("Pixels", task, RELATIONAL, 0) for task in PIXELS],
    "stock": lambda out: _others(STOCK, SEEDS[:1]),
    "yardsticks": lambda out: [
        Yardstick(tier, task) for tier in YARDSTICK_TIERS for task in EXPERIMENTS
    ],
}
"""The work, in order. The three parts after `tuning` need its results."""
