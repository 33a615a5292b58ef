"""Train the RL agents, and write the tables and figures of `rl-results.md`. See --help."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import tyro
from rl_runs import (
    LEARNING_RATES,
    MEMORIES,
    PARTS,
    RELATIONAL,
    STOCK,
    YARDSTICK_TIERS,
    Yardstick,
    complete,
    read,
    tuning_score,
)

import mnemogym
from mnemogym.agents.shortcuts import FOR_TASK, GENERIC
from mnemogym.runs.workers import Workers
from mnemogym.studies import plot

DOCS = Path(__file__).parent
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
AGENTS = (*MEMORIES, RELATIONAL, *STOCK)

Cells = dict[str, dict[str, list[dict]]]  # by task and agent, a summary for each seed


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def number(value: float) -> str:
    return f"{round(value, 2) + 0:.2f}".replace("-", "−")


def entry(seeds: list[dict]) -> str:
    scores = [seed["score"] for seed in seeds]
    span = f"<br>{number(min(scores))} to {number(max(scores))}" if len(scores) > 1 else ""
    return f"**{number(np.mean(scores))}**{span}"


def scores(cells: Cells) -> str:
    agents = [agent for agent in AGENTS if agent in next(iter(cells.values()))]
    rows = [
        [NAMES.get(task, task), *(entry(row[a]) for a in agents)] for task, row in cells.items()
    ]
    return table(["Task", *(f"`{agent}`" for agent in agents)], rows)


def training_returns(cells: Cells) -> str:
    """The last 25th of each training, on the sessions that the memories train on."""
    rows = [
        [NAMES[task], *(number(np.mean([s["curve"][-1][1] for s in row[m]])) for m in MEMORIES)]
        for task, row in cells.items()
    ]
    return table(["Task", *(f"`{memory}`" for memory in MEMORIES)], rows)


def suite_entry(cells: Cells, agent: str) -> str:
    if not all(agent in row for row in cells.values()):
        return "–"
    by_task = {task: [seed["score"] for seed in row[agent]] for task, row in cells.items()}
    score = mnemogym.suite_score(by_task)
    interval = " [{}, {}]".format(*map(number, score.interval)) if score.interval else ""
    return number(score.value) + interval


def suite(tiers: dict[str, Cells]) -> str:
    levels, rows = ("Easy", "Middle", "Hard"), []
    for agent in AGENTS:
        seeds = [row[agent] for row in tiers["Middle"].values()]
        steps = np.mean([seed["steps"] for each in seeds for seed in each])
        name = f"`sb3-memory-ppo`, `{agent}`" if agent in MEMORIES else f"`{agent}`"
        budget = f"{round(steps, -5):,.0f}", str(len(seeds[0]))
        rows.append([name, *budget, *(suite_entry(tiers[level], agent) for level in levels)])
    return table(["Agent", "Training steps", "Seeds", *levels], rows)


def curves(tier: str, cells: Cells) -> None:
    columns = min(len(cells), 4)
    figure, grid = plot.panels(columns, len(cells) // columns, (2.3, 2.1), sharey=True)
    for axes, (task, row) in zip(grid, cells.items(), strict=True):
        for agent, colour in plot.colours(AGENTS).items():
            if agent in row:
                seeds = [np.array(seed["curve"]) for seed in row[agent]]
                x = seeds[0][:, 0]
                y = np.array([np.interp(x, *curve.T) for curve in seeds])
                axes.plot(x / 1000, y.mean(axis=0), lw=1.2, color=colour, label=agent)
                axes.fill_between(x / 1000, y.min(0), y.max(0), color=colour, alpha=0.25, lw=0)
        plot.chance_line(axes, 0)
        axes.set(title=NAMES[task], xlabel="Thousand steps", xlim=(0, None), ylim=(-0.25, 1.2))
    for axes in grid[::columns]:
        axes.set_ylabel("Normalised return")
    plot.legend(figure)
    figure.savefig(DOCS / f"images/rl-{tier.lower()}.png", dpi=130)


def yardsticks(out: Path) -> str:
    rows = []
    for task, name in NAMES.items():
        tiers = [read(Yardstick(tier, task), out) for tier in YARDSTICK_TIERS]
        described = {"scripted": "**Scripted learner**"}
        for policy in FOR_TASK[task]:
            summary = policy.__doc__.splitlines()[0].rstrip(".")
            if policy not in GENERIC:
                described[policy.__name__] = f"`{policy.__name__}`: {summary}"
        described |= {"generic": "Best generic shortcut", "untrained": "Untrained feature"}
        for found in tiers:
            found["generic"] = max(found[policy.__name__] for policy in GENERIC)
        for key, text in described.items():
            values = [number(found[key]) if key in found else "–" for found in tiers]
            rows.append([name if key == "scripted" else "", text, *values])
    return table(["Task", "Policy", "Middle", "Hard-v0", "Hard-v1"], rows)


def tuning(out: Path) -> str:
    rows = []
    for memory in MEMORIES:
        means = [tuning_score(memory, rate, out) for rate in LEARNING_RATES]
        marked = [f"**{number(m)}**" if m == max(means) else number(m) for m in means]
        rows.append([f"`{memory}`", *marked])
    return table(["Learning rate", *map(str, LEARNING_RATES)], rows)


def cost(out: Path) -> str:
    rows = []
    for part in [name for name in PARTS if name != "yardsticks"]:
        found = [read(work, out) for work in PARTS[part](out)]
        devices = ", ".join(sorted({each["device"] for each in found}))
        errors = [each["error"] for each in found if "error" in each]
        minutes = sum(each["seconds"] for each in found) / 60
        error = f"{np.median(errors):.2f}; {max(errors):.2f}" if errors else "–"
        rows.append([f"`{part}`", str(len(found)), devices, f"{minutes:.0f}", error])
    return table(
        ["Part", "Models", "Device", "CPU-minutes", "Standard error: median; largest"], rows
    )


def write_page(out: Path) -> None:
    tiers: dict[str, Cells] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for part in PARTS.keys() - {"tuning", "yardsticks"}:
        for work in PARTS[part](out):
            tiers[work.tier][work.task][work.agent].append(read(work, out))
    with matplotlib.rc_context(plot.STYLE):
        for tier in tiers.keys() - {"POPGym"}:
            curves(tier, tiers[tier])
    tables = {tier.lower(): scores(cells) for tier, cells in tiers.items()}
    tables |= {"suite": suite(tiers), "yardsticks": yardsticks(out)}
    tables |= {"tuning": tuning(out), "cost": cost(out)}
    tables["training"] = training_returns(tiers["Middle"])
    page = DOCS / "rl-results.md"
    text = re.sub(
        r"(?s)(<!-- table: (\w+) -->).*?(<!-- end of table -->)",
        lambda match: f"{match[1]}\n\n{tables[match[2]]}\n\n{match[3]}",
        page.read_text("utf-8"),
    )
    page.write_text(text, "utf-8")


def main(out: Path, parts: tuple[str, ...] = (), device: str = "cpu", jobs: int | None = None):
    """Train what the folder lacks. Without `parts`, train everything and then write the page.

    Args:
        out: The folder of the runs. Finished ones are not checked against today's code.
        parts: Some of tuning, middle, hard, popgym, relational, pixels, stock and yardsticks.
        device: cpu or cuda.
        jobs: Local processes; one for each core if left out.
    """
    for part in parts or PARTS:
        lacking = [work for work in PARTS[part](out) if not work.file(out).exists()]
        Workers(jobs).run([partial(complete, work, out, device) for work in lacking])
    if not parts:
        write_page(out)


if __name__ == "__main__":
    tyro.cli(main)
