"""Train every RL agent on every tier, and write `rl-results.md`. For the options, pass --help."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import matplotlib
import numpy as np
import tyro
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mnemogym
from mnemogym.agents import agent_name, find_model
from mnemogym.agents.scripted import FOR_TIER
from mnemogym.envs import make_paradigm
from mnemogym.envs.tiers import EXPERIMENTS
from mnemogym.runs.run import Run
from mnemogym.runs.scores import normalized_returns, participant_returns
from mnemogym.studies import plot

RELATIONAL, STOCK = "sb3-relational-ppo", ("sb3-ppo", "sb3-recurrent-ppo", "sb3-a2c")
SCRIPTED, AGENTS = "scripted", (RELATIONAL, *STOCK)
TIERS = ("Easy", "Middle", "Hard")
NAMES = {
    "EGO-Momennejad-v0": "Revaluation",
    "EGO-Beukers-v0": "Stories",
    "EGO-Flesch-v0": "Trees",
    "EpisodicPolicy-DuncanShohamy-v0": "Duncan–Shohamy",
    "EpisodicPolicy-LuckyColor-v0": "Lucky colour",
    "Sparsity-Triads-v0": "Triads",
    "Sparsity-GraphDistance-v0": "Graph",
    "WiNN-WCST-v0": "Card sorting",
}
PIXELS = ("EGO-Flesch-v0", "WiNN-WCST-v0")
TEST_STEPS = 20_000  # of each model, in all conditions together
CURVE_POINTS = 25

PAGE = """\
# Reinforcement-learning results

Every RL agent on every [tier](environments/tiers.md). A score is the
[normalised return](tutorials/reinforcement-learning.md#one-score) on fresh sessions, with sampled
choices: chance is 0 and the oracle is 1. The suite score is the interquartile mean over the eight
environments and the seeds, with its 95% interval where there are several seeds.

{suite}

The agents did not get the same budget. `sb3-relational-ppo` has {seeds} seeds and the default steps
of each ID, and its reads of memory [were designed with these tasks in view](models/sb3.md). Each
stock agent has one seed, with {easy_steps:,} steps on Easy and {stock_steps:,} elsewhere, so a low
score says that it had not learnt by then, and not that it never can;
[their page](models/sb3.md#the-stock-networks) has longer runs. The tiers' options and the agents'
presets were chosen on other seeds than these.

In the tables, a cell gives the mean score, then the lowest and highest seed, and below them the
training steps and CPU seconds of one model. Curves show the return of the training sessions, with a
band from the lowest to the highest seed.

## Easy

Roles are redrawn for every session in revaluation, the stories, the trees and the graph. In the
other four they are fixed, so a policy can memorise them.

{Easy}

## Middle

These are the experiments that people took, averaged over their conditions. Card sorting is
shortened for all agents to `observation=factors`, `sequences=1`, `block_trials=50` and
`context_tests=none`. `sb3-relational-ppo` mostly trains on shorter sessions than it is tested on,
so its curves and its scores can differ. On lucky colour the oracle is told the colour, and no
learner can reach 1.

{Middle}

## Hard

The scripted learners, in `mnemogym.agents.scripted`, get the same observations and no training.
They are fixed programs that know each task's design, so they show how much room is left. Their
scores are the dashed lines. The Hard tiers were chosen to lie beyond the relational policy's reads,
as with chains that are longer than its walks.

{Hard}

## Pixels

`sb3-relational-ppo` behind a small CNN, with `--preset pixels` and one seed. It remembers 12
images.

{Pixels}

## Method

```sh
python docs/rl_results.py --out runs/rl-results
```

That command trains what the folder lacks and writes this page, so it can be stopped and repeated.
All training together took {minutes:.0f} CPU-minutes, on one thread at a time of {machine}. Each
model is tested on about {test_steps:,} steps, and on four times as many in the two card choices,
whose returns are noisy. The standard error of one model's score, over its sessions, is
at most {error:.2f}, and {usual_error:.2f} in the median cell.
"""


@dataclass
class Cell:
    """One agent on one ID. `curves` has (steps, normalised returns) for each model."""

    scores: np.ndarray
    error: float
    steps: int = 0
    seconds: float = 0.0
    curves: list[np.ndarray] = field(default_factory=list)


def measured(run: Run) -> Cell:
    scores, sessions = normalized_returns(run), participant_returns(run)
    cell = Cell(scores, sessions.std() / math.sqrt(len(sessions) / len(scores)))
    for model in range(run.training["models"] if run.pretrained else 0):
        events = EventAccumulator(str(run.curve_folder(f"model-{model}"))).Reload()
        curve, speed = (
            np.array([(point.step, point.value) for point in events.Scalars(tag)])
            if tag in events.Tags()["scalars"]
            else np.empty((0, 2))
            for tag in ("rollout/normalized_return", "time/steps_per_cpu_second")
        )
        cell.steps = run.training["steps"]
        cell.seconds += (np.diff(speed[:, 0], prepend=0) / speed[:, 1]).sum() / len(cell.scores)
        parts = np.array_split(curve, min(CURVE_POINTS, max(len(curve), 1)))
        cell.curves.append(np.array([part.mean(axis=0) for part in parts if len(part)]))
    return cell


def play(middle: str, tier: str, agent: str, out: Path, replay: bool, **arguments) -> Cell:
    env = middle.replace("-v0", f"{tier}-v0") if tier in ("Easy", "Hard") else middle
    options = find_model(RELATIONAL).preset(env, arguments.get("preset"))[1].options
    if agent in STOCK and options:
        arguments["preset"] = "factors"
    paradigm = make_paradigm(env, options)
    steps = TEST_STEPS * (4 if "left_value" in paradigm.COLUMNS else 1)
    sessions = math.ceil(steps / paradigm.n_steps() / len(paradigm.studied_conditions()))
    folder = out / f"{env}{'-pixels' if tier == 'Pixels' else ''}" / agent
    if not replay and (folder / "run.json").exists() and Run(folder).finished:
        return measured(Run(folder))
    run = mnemogym.train(
        agent_name(FOR_TIER[env]) if agent == SCRIPTED else agent,
        env,
        participants=min(sessions, 1000) * arguments.get("models", 1),
        settings={} if agent == SCRIPTED else {"checkpoints": 1},  # quicker, with the same weights
        out=folder,
        progress=False,
        **arguments,
    )
    cell = measured(run)
    print(f"{tier} {env} {agent}: {cell.scores.round(3)}, {cell.seconds:.0f} s", flush=True)
    return cell


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def entry(cell: Cell) -> str:
    text = f"**{number(cell.scores.mean())}**"
    if len(cell.scores) > 1:
        text += f" ({number(cell.scores.min())} to {number(cell.scores.max())})"
    return f"{text}<br>{cell.steps:,}; {cell.seconds:.0f} s" if cell.steps else text


def number(value: float) -> str:
    return f"{round(value, 2) + 0:.2f}".replace("-", "−")


def suite_entry(cells: dict[str, dict[str, Cell]], agent: str) -> str:
    if not all(agent in row for row in cells.values()):
        return ""
    score = mnemogym.suite_score({env: row[agent].scores for env, row in cells.items()})
    interval = " [{}, {}]".format(*map(number, score.interval)) if score.interval else ""
    return number(score.value) + interval


def section(tier: str, cells: dict[str, dict[str, Cell]], docs: Path) -> str:
    """Draw a tier's learning curves, and return them with its table."""
    columns = min(len(cells), 4)
    figure, grid = plot.panels(columns, len(cells) // columns, (2.3, 2.1), sharey=True)
    for axes, (env, row) in zip(grid, cells.items(), strict=True):
        for agent, colour in plot.colours(AGENTS).items():
            curves = [curve for curve in row[agent].curves if len(curve)] if agent in row else []
            if curves:
                x = curves[0][:, 0]
                y = np.array([np.interp(x, *curve.T) for curve in curves])
                axes.plot(x / 1000, y.mean(axis=0), ".-", ms=2, color=colour, label=agent)
                axes.fill_between(x / 1000, y.min(0), y.max(0), color=colour, alpha=0.25, lw=0)
        if SCRIPTED in row:
            axes.axhline(row[SCRIPTED].scores[0], color="black", ls="--", lw=1, label=SCRIPTED)
        plot.chance_line(axes, 0)
        axes.set(title=NAMES[env], xlabel="Thousand steps", xlim=(0, None), ylim=(-0.25, 1.2))
    for axes in grid[::columns]:
        axes.set_ylabel("Normalised return")
    plot.legend(figure)
    image = f"images/rl-{tier.lower()}.png"
    (docs / image).parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(docs / image, dpi=130)
    agents = [agent for agent in (*AGENTS, SCRIPTED) if agent in next(iter(cells.values()))]
    rows = [[NAMES[env], *(entry(row[agent]) for agent in agents)] for env, row in cells.items()]
    return f"![Learning curves: {tier}]({image})\n\n{table(['Environment', *agents], rows)}"


def main(
    out: Path,
    seeds: int = 3,
    easy_steps: int = 200_000,
    stock_steps: int = 30_000,
    machine: str = "an AMD EPYC",
    docs: Path = Path(__file__).parent,
    replay: bool = True,
    jobs: int | None = None,
) -> None:
    """Train what the folder lacks, then write the page and its figures.

    Args:
        out: The folder of the runs.
        seeds: Models of the relational policy on each ID.
        easy_steps: The budget of a stock agent on an Easy ID.
        stock_steps: Its budget elsewhere.
        machine: The processor, as the page should name it.
        docs: Where the page goes.
        replay: Check that finished runs are still what the code gives.
        jobs: Local processes; one for each core if left out.
    """
    cells: dict[str, dict[str, dict[str, Cell]]] = {tier: {} for tier in (*TIERS, "Pixels")}

    def add(tier: str, agent: str, envs=tuple(EXPERIMENTS), **arguments) -> None:
        for env in envs:
            cell = play(env, tier, agent, out, replay, jobs=jobs, **arguments)
            cells[tier].setdefault(env, {})[agent] = cell

    for tier in TIERS:
        add(tier, RELATIONAL, models=seeds)
        for agent in STOCK:
            add(tier, agent, models=1, steps=easy_steps if tier == "Easy" else stock_steps)
    add("Hard", SCRIPTED)
    add("Pixels", RELATIONAL, PIXELS, models=1, preset="pixels")

    with matplotlib.rc_context(plot.STYLE):
        sections = {tier: section(tier, rows, docs) for tier, rows in cells.items()}
    suite = [[a, *(suite_entry(cells[tier], a) for tier in TIERS)] for a in (*AGENTS, SCRIPTED)]
    every = [cell for rows in cells.values() for row in rows.values() for cell in row.values()]
    page = PAGE.format(
        suite=table(["Suite score", *TIERS], suite),
        seeds=seeds,
        easy_steps=easy_steps,
        stock_steps=stock_steps,
        minutes=sum(cell.seconds * len(cell.scores) for cell in every) / 60,
        error=max(cell.error for cell in every),
        usual_error=np.median([cell.error for cell in every]),
        machine=machine,
        test_steps=TEST_STEPS,
        **sections,
    )
    (docs / "rl-results.md").write_text(page, "utf-8")


if __name__ == "__main__":
    tyro.cli(main)
