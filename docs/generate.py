"""Rewrite the parts of the manual that the code, or a finished reproduction, already says.

    python docs/generate.py [PAGE.md ...] [FOLDER ...]

Without a page, all are rewritten. Each part lies between `<!-- KIND: NAME -->` and `<!-- end -->`.
A paper's `tally`, `findings` and `figure` are rewritten only from a folder that
`mnemogym reproduce` wrote. They name it as `ego` if it was `--full`, and otherwise as
`ego/default`; a figure's ID follows a colon. The `leaderboard` is rewritten from a folder that
`mnemogym compare` wrote. The `verdicts`, `chart` and `returns` of `classic.md` are rewritten from
the folder that its commands write.
"""

import inspect
import json
import re
import sys
from functools import cache
from io import BytesIO
from pathlib import Path
from unittest.mock import patch

import gymnasium as gym
from PIL import Image

from mnemogym.cli.parser import describe
from mnemogym.commands import COMMANDS
from mnemogym.envs import PARADIGMS, TIERS, make_paradigm
from mnemogym.envs.returns import reference_returns
from mnemogym.envs.tiers import CLASSICS
from mnemogym.leaderboard.prediction import BUDGET
from mnemogym.papers import PAPERS
from mnemogym.report import reference
from mnemogym.report.leaderboard import leaderboard_report
from mnemogym.report.report import render
from mnemogym.report.standings import figure_of
from mnemogym.report.table import Table, interval, number
from mnemogym.report.verdicts import NO_VALUE, preset_tally
from mnemogym.runs.run import Run
from mnemogym.runs.scores import normalized_returns, participant_returns
from mnemogym.studies import find_study
from mnemogym.studies.estimate import Estimate

DOCS = Path(__file__).parent
_PART = re.compile(r"(<!-- (\w+): (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
_FRAMES = 12
_MARKS = {"fitted": "tuned", "provisional": "provisional"}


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
        *([["Options", str(shapes.n_options)]] if shapes.n_options > 2 else []),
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
    task = make_paradigm(env_id, {"condition": condition})
    levels = [f"{level:z,.{int(abs(level) < 100)}f}" for level in reference_returns(task)]
    return [f"`{condition}`", f"{'up to ' * task.responds}{task.n_steps():,}", *levels]


def settings(agent):
    tables = reference.agent_tables(agent)
    return sections(
        tables[:1] if agent.startswith("sb3-") else tables
    )  # those have dozens of presets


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


def tiers(_):
    rows = []
    for name, tier in TIERS.items():
        options = [
            f"a graph of {len(value)} edges" if option == "graph" else f"{option}={value}"
            for option, value in tier.options.items()
        ]
        steps, solved = (
            make_paradigm(name, {}).n_steps(),
            f"{tier.reward_threshold:g} ({tier.solved:g})",
        )
        rows.append([f"`{name}`", ", ".join(options), f"{steps:,}", solved])
    return markdown(Table("", ["ID", "Options", "Steps", "Solved at (normalised)"], rows))


def commands(_):
    """Return each command's arguments, as its help has them."""
    rows = [[f"[`{name}`](#mnemogym-{name})", each.summary] for name, each in COMMANDS.items()]
    parts = [markdown(Table("", ["Command", "Does"], rows))]
    for name in COMMANDS:
        about, entries = describe(name)
        table = Table("", ["Argument", "Default", "Meaning"], [*map(_argument, entries)])
        parts += [f"## mnemogym {name}", about, markdown(table)]
    return "\n\n".join(parts)


def _argument(entry):
    flag, syntax = entry.flag, entry.flag.syntax
    value = ("..." if syntax.merge else "") if flag.positional else f" {syntax.metavar}".rstrip()
    default = "required" if flag.required else entry.default and f"`{entry.default}`"
    return [f"`{flag.name}{value}`", default, entry.meaning]


def _measured(folder):
    records = json.loads((folder / "findings.json").read_text("utf-8"))
    return [r for r in records if r["measured"] is not None and r["cause"] != "experiment"]


def tally(folder):
    return markdown(preset_tally(_measured(folder)))


def figure(folder, name):
    """Copy one of a reproduction's figures into the manual, and return it with its caption."""
    record = json.loads((folder / "paper.json").read_text("utf-8"))
    envs = dict.fromkeys(each["env"] for each in _measured(folder))
    figures = [
        *PAPERS.load(record["paper"]).figures,
        *(f for e in envs for f in find_study(e).figures),
    ]
    caption = next(f"{each.caption} {each.people}".strip() for each in figures if each.id == name)
    path = Path("images", record["paper"] + ("" if record["full"] else "-default"), f"{name}.png")
    return _copied(folder, path, caption, "../")


def _copied(folder, path, caption, up=""):
    (DOCS / path).parent.mkdir(exist_ok=True)
    with Image.open(folder / "figures" / path.name) as image:
        image.convert("RGB").quantize(dither=Image.Dither.NONE).save(DOCS / path, optimize=True)
    return f"![{caption.split('. ')[0].rstrip('.')}]({up}{path.as_posix()})\n\n*{caption}*"


def findings(folder):
    """Return a paper's findings by paradigm: people, the paper, our measurement, the verdict."""
    tables = {}
    for record in _measured(folder):
        tables.setdefault(record["env"], {}).setdefault(record["id"], []).append(record)
    header = ["Finding and rule", "People", "The paper's model", "Our run"]
    header += ["Our value [95% interval]", "Verdict"]
    parts = []
    for env, named in tables.items():
        rows = []
        for records in named.values():
            about = _about(records[0])
            for record in records:
                values = (record[key] for key in ("measured", "error", "interval", "n"))
                judged = record["verdict"] != "not-applicable"
                marks = [mark for key, mark in _MARKS.items() if record[key] and judged]
                marks += [record["reason"].rstrip(".")] if record["reason"] else []
                verdict = record["verdict"] + (f" ({'; '.join(marks)})" if marks else "")
                rows.append([*about, _run(record), interval(Estimate(*values)), verdict])
                about = ["", "", ""]
        parts.append(f"**{env}**\n\n{markdown(Table('', header, rows))}")
    return "\n\n".join(parts)


def _run(record):
    """Return a run's label with the word "preset", which a reader of one row would not supply."""
    return re.sub(r"^(\S+ \()(?!pretrained)(?=[\w-]+[,)])", r"\1preset ", record["label"])


def _about(record):
    value = number(record["published"], record["published_error"])
    value = NO_VALUE if record["published"] is None else value
    people, paper = (
        (value, number(record["paper"])) if record["source"] == "people" else ("–", value)
    )
    return [f"{record['claim']} Holds if {record['rule']}.", people, paper]


def leaderboard(folder, part):
    """Return `overall`, `leaders`, `details`, `budget`, `readme` or an agent's likelihoods."""
    if part == "budget":
        return str(BUDGET)
    report = _leaderboard_report(folder)
    if part == "readme":
        return markdown(_for_newcomers(report.table.set_index("agent")))
    if part in report.table["agent"].tolist():
        return markdown(_likelihoods(report.table.set_index("agent"), part))
    if part == "leaders":
        return markdown(report.tables[0])
    if part == "details":
        tables = (*report.tables[1:], report.appendix[0])
        return "\n\n".join(f"{sections([table])}\n\n{table.note}".strip() for table in tables)
    picture = report.pictures[0]
    with Image.open(BytesIO(render(picture.figure))) as image:
        image.convert("RGB").quantize(dither=Image.Dither.NONE).save(
            DOCS / "images/leaderboard.png"
        )
    parts = ["![The leaderboard](images/leaderboard.png)", f"*{picture.caption}*"]
    for table in report.key_tables:
        parts += [f"### {table.title.partition(': ')[2].capitalize()}", markdown(table)]
    return "\n\n".join(parts)


@cache
def _leaderboard_report(folder):
    """Return the report of the folder's own agents, without the rows that were published last."""
    with patch("mnemogym.leaderboard.published.read", return_value={}):
        return leaderboard_report(folder)


def _likelihoods(table, agent):
    columns = {
        f"{measure.capitalize()}: {name}": f"{measure}:{dataset}"
        for measure in ("prediction", "forecast")
        for name, dataset in (("stories", "beukers2024"), ("trees", "flesch2018-1a"))
    }
    names = [agent, "habit alone", "parrot", "answer-key", "other people's rates", "chance"]
    cells = table.reindex(names)[list(columns.values())].astype(object)
    rows = cells.where(cells.notna(), None).iterrows()
    return Table("", ["", *columns], [[n, *(figure_of(v, 1) for v in own)] for n, own in rows])


def _for_newcomers(table):
    about = {
        "episodic-schema": "Our own model, tuned on these results",
        "ego": "Published model of episodic control",
        "lstm": "Recurrent network that learns as it goes",
        "sb3-relational-ppo": "PPO with a memory that we designed",
        "sb3-ppo": "Stock PPO, after 30,000 steps",
        "answer-key": "Control: is told the answers, and errs at a rate fitted to people",
        "parrot": "Control: repeats itself, and ignores feedback",
        "random": "Control: guesses",
    }
    rows = []
    for agent in (agent for agent in about if agent in table.index):
        own = table.loc[agent]
        holds = f"{own['holds']} of {own['findings']}"
        tuned = "†" * bool(own["tuned"] or agent == "answer-key")
        rows.append(
            [
                f"`{agent}`",
                about[agent],
                figure_of(own["skill"]),
                "not counted" if own["tuned"] == own["findings"] else holds + tuned,
                figure_of(own["distance"]) + tuned,
                figure_of(own["forecast"] - table.loc["chance", "forecast"], 0) + tuned,
            ]
        )
    header = ["Agent", "What it is", "Skill", "Human findings reproduced", "Distance to people"]
    return Table("", [*header, "Forecast gain"], rows)


def verdicts(folder, env):
    """Return a classic experiment's findings, with a column for people and for each run."""
    rows, labels = {}, {}
    for record in json.loads((folder / env / "report/findings.json").read_text("utf-8")):
        labels[_run(record) + "<br>tuned" * record["fitted"]] = None
        verdict = {"holds": "**holds**", "not-applicable": "no verdict"}.get(record["verdict"])
        cell = f"{number(record['measured'], record['error'])}<br>{verdict or record['verdict']}"
        rows.setdefault(record["id"], _about(record)[:2]).append(cell)
    table = markdown(Table("", ["Finding and rule", "People", *labels], list(rows.values())))
    return table.replace(r"\*\*", "**")


def chart(folder, env, name):
    """Copy a figure from a classic experiment's report, and return it with its caption."""
    caption = next(each.caption for each in find_study(env).figures if each.id == name)
    return _copied(folder / env / "report", Path("images/classic", f"{name}.png"), caption)


def returns(folder):
    """Return the normalised return of every run on the classic experiments."""
    rows = {}
    for env in CLASSICS:
        for record in sorted((folder / env).glob("*/run.json")):
            run = Run(record.parent)
            each, models = participant_returns(run), normalized_returns(run)
            cell = number(each.mean(), each.std(ddof=1) / len(each) ** 0.5)
            if run.pretrained:
                cell = f"{number(models.mean())} ({', '.join(map(number, sorted(models)))})"
            rows.setdefault(run.folder.name, dict.fromkeys(CLASSICS, ""))[env] = cell
    header = ["Agent", *(f"`{env}`" for env in CLASSICS)]
    return markdown(Table("", header, [[f"`{name}`", *row.values()] for name, row in rows.items()]))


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


_FROM_CODE = {each.__name__: each for each in (paradigm, settings, overview, tiers, commands)}
_FROM_FOLDERS = {
    each.__name__: each for each in (tally, figure, findings, leaderboard, verdicts, chart, returns)
}


def rewritten(page, papers=None):
    """Return a page with its generated parts made anew."""

    def part(match):
        opening, kind, name, closing = match.groups()
        paper, *more = name.split(":")
        if kind in _FROM_CODE:
            return f"{opening}\n{_FROM_CODE[kind](name)}\n\n{closing}"
        if kind in _FROM_FOLDERS and paper in (papers or {}):
            return f"{opening}\n{_FROM_FOLDERS[kind](papers[paper], *more)}\n\n{closing}"
        return match[0]

    return _PART.sub(part, page.read_text("utf-8"))


if __name__ == "__main__":
    paths, papers = list(map(Path, sys.argv[1:])), {}
    for folder in filter(Path.is_dir, paths):
        if (folder / "matrix.json").is_file():
            papers["published"] = folder
            continue
        if all((folder / env).is_dir() for env in CLASSICS):
            papers["classic"] = folder
            continue
        record = json.loads((folder / "paper.json").read_text("utf-8"))
        papers[record["paper"] + ("" if record["full"] else "/default")] = folder
    for page in [path for path in paths if not path.is_dir()] or DOCS.rglob("*.md"):
        page.write_text(rewritten(page, papers), "utf-8")
        if page.stem in PARADIGMS.paths:
            animate(page.stem)
