"""Rewrite the parts of the manual that the code, or a finished reproduction, already says.

    python docs/generate.py [FOLDER ...]

Each part lies between `<!-- KIND: NAME -->` and `<!-- end -->`. A table of findings is rewritten
only from the folder that `mnemogym reproduce` wrote for its paper.
"""

import inspect
import json
import re
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

from mnemogym.envs import PARADIGMS, make_paradigm
from mnemogym.report import reference
from mnemogym.report.report import Table, interval, number
from mnemogym.studies.estimate import Estimate

DOCS = Path(__file__).parent
_PART = re.compile(r"(<!-- (\w+): (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
_STEPS_FOR_RETURNS = 20_000
_FRAMES = 12


def markdown(table):
    rows = [table.header, ["---"] * len(table.header), *table.rows]
    escaped = [[cell.replace("|", r"\|").replace("*", r"\*") for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in escaped)


def sections(tables):
    return "\n\n".join(f"### {table.title}\n\n{markdown(table)}" for table in tables if table.rows)


def paradigm(env_id):
    task = make_paradigm(env_id, {})
    summary, *entries = re.split(r"\n+(?=\w[\w ]*: )", inspect.getdoc(task))
    parts = [summary, f"![A few trials of {env_id}](../images/{env_id}.gif)"]
    parts += ["**{}.** {}".format(*" ".join(entry.split()).split(": ", 1)) for entry in entries]
    shapes = task.task()
    short = ", ".join(f"{name}={value!r}" for name, value in task.SHORT.items())
    facts = [
        ["Instruction", f"`{shapes.goal}`"],
        *([f"Shape of `{k}`", str(shapes.shape(k))] for k in ("stimulus", "option_0", "feedback")),
        ["Condition to train on", f"`{task.TRAIN_CONDITION or task.conditions()[0]}`"],
        ["A short session", f'`gym.make("{env_id}", {short})`'],
    ]
    header = ["Condition", "Steps", "Return by chance", "Return of the oracle"]
    returns = Table("", header, [_returns(env_id, name) for name in task.conditions()])
    return "\n\n".join(
        [
            *parts,
            "## Reference",
            markdown(Table("", ["Fact", "Value"], facts)),
            markdown(returns),
            'Returns are means over seeded sessions. The oracle plays `info["correct_action"]`.',
            sections(reference.paradigm_tables(env_id)),
        ]
    )


def _returns(env_id, condition):
    # Drawing pixels changes no return, and would take minutes.
    options = {"observation": "factors"} if make_paradigm(env_id, {}).task().pixels else {}
    env = gym.make(env_id, condition=condition, **options)
    env.reset(seed=0)
    length = len(env.unwrapped.schedule["phase"])
    sessions = -(-_STEPS_FOR_RETURNS // length)
    guesses = np.random.default_rng(0).integers(2, size=(sessions, length))
    # Each guess is also played the other way, which cancels its luck.
    totals = [
        [_play(env, seed, row), _play(env, seed, 1 - row), _play(env, seed, row, oracle=True)]
        for seed, row in enumerate(guesses)
    ]
    one_way, other_way, oracle = np.mean(totals, axis=0)
    means = [f"{m:z,.{int(abs(m) < 100)}f}" for m in ((one_way + other_way) / 2, oracle)]
    return [f"`{condition}`", f"{length:,}", *means]


def _play(env, seed, guesses, oracle=False):
    (_, info), total = env.reset(seed=seed), 0.0
    for guess in guesses.tolist():
        best = info["correct_action"]
        _, reward, _, _, info = env.step(best if oracle and best >= 0 else guess)
        total += reward
    return total


def settings(agent):
    return sections(reference.agent_tables(agent))


def overview(kind):
    table = next(table for table in reference.overview() if table.title.lower() == kind)
    pages = {
        name: page.name
        for page in sorted(DOCS.glob("*/*.md"))
        for name in re.findall(r"<!-- (?:settings|paradigm): (\S+) -->", page.read_text("utf-8"))
    }
    rows = [
        [f"[`{name}`]({pages[name]})" if name in pages else f"`{name}`", *rest]
        for name, *rest in table.rows
    ]
    return markdown(Table("", table.header, rows))


def findings(folder):
    """Return a paper's findings by paradigm: people, the paper, our measurement, the verdict."""
    tables, last = {}, None
    for record in json.loads((folder / "findings.json").read_text("utf-8")):
        if not record["reason"].endswith("was not played."):
            tables.setdefault(record["env"], {}).setdefault(record["id"], []).append(record)
    header = ["Finding and rule", "People", "The paper", "Agent", "Ours [95%]", "Verdict"]
    parts = []
    for env, named in tables.items():
        rows = []
        for record in (record for records in named.values() for record in records):
            about = _about(record) if record["id"] != last else ["", "", ""]
            estimate = Estimate(*(record[key] for key in ("measured", "error", "interval", "n")))
            ours, last = interval(estimate), record["id"]
            marks = [mark for mark in ("fitted", "provisional") if record[mark]]
            marks += [record["reason"]] if record["reason"] else []
            verdict = record["verdict"] + (f" ({', '.join(marks)})" if marks else "")
            rows.append([*about, record["label"], ours, verdict])
        parts.append(f"**{env}**\n\n{markdown(Table('', header, rows))}")
    return "\n\n".join(parts)


def _about(record):
    value = number(record["published"], record["published_error"])
    value = "direction" if record["published"] is None else value
    people, paper = (
        (value, number(record["paper"])) if record["source"] == "people" else ("–", value)
    )
    return [f"{record['claim']} Rule: {record['rule']}.", people, paper]


def animate(env_id):
    """Draw the steps around a session's first questions."""
    env = gym.make(env_id, render_mode="rgb_array", **make_paradigm(env_id, {}).SHORT)
    (observation, info), frames, asked, ended = env.reset(seed=0), [], [], False
    while not ended and sum(asked) < _FRAMES:
        frames.append(Image.fromarray(env.render()))
        asked.append(bool(observation["asked"][0]))
        observation, _, ended, _, info = env.step(max(info["correct_action"], 0))
    start = max(asked.index(True) - _FRAMES // 2, 0)
    first, *rest = frames[start : start + _FRAMES]
    path = DOCS / "images" / f"{env_id}.gif"
    first.save(path, save_all=True, append_images=rest, duration=1400, loop=0)


def rewritten(page, papers=None):
    """Return a page with its generated parts made anew."""

    def part(match):
        opening, kind, name, closing = match.groups()
        if kind == "findings" and name not in (papers or {}):
            return match[0]
        makers = {"paradigm": paradigm, "settings": settings, "overview": overview}
        text = findings(papers[name]) if kind == "findings" else makers[kind](name)
        return f"{opening}\n{text}\n\n{closing}"

    return _PART.sub(part, page.read_text("utf-8"))


if __name__ == "__main__":
    papers = {}
    for folder in map(Path, sys.argv[1:]):
        record = json.loads((folder / "paper.json").read_text("utf-8"))
        papers[record["paper"] + ("" if record["full"] else "/default")] = folder
    for page in DOCS.rglob("*.md"):
        page.write_text(rewritten(page, papers), "utf-8")
    for env_id in PARADIGMS.paths:
        animate(env_id)
