"""The leaderboard's tables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from mnemogym.envs import CLASSICS, EXPERIMENTS
from mnemogym.fitting.references import HABIT_ALONE
from mnemogym.leaderboard import VERSION
from mnemogym.leaderboard.prediction import FORECAST, PREDICTION
from mnemogym.leaderboard.protocol import ANSWER_KEY
from mnemogym.leaderboard.ranking import Leaderboard, Part
from mnemogym.leaderboard.rows import Outcome
from mnemogym.report.table import NONE, Rounded, Table
from mnemogym.report.verdicts import in_words, plural

Line = Mapping[str, Any]
"""A row of `Leaderboard.table`, by the plain names of one part's columns. None is no value."""

NAMES = {"skill": "Skill", "likeness": "Findings", "distance": "Distance", "forecast": "Forecast"}
_NAMED_IN_A_TIE = 3
_TUNED = "†"


def lines_of(board: Leaderboard, pattern: str) -> list[Line]:
    """Return the table's rows for the part whose columns are named as in `classic_{}`."""
    before, _, after = pattern.partition("{}")
    names = {name: name for name in ("agent", "reference", "published")}
    for name in board.table:
        if name.startswith(before) and name.endswith(after):
            names[name] = name[len(before) : len(name) - len(after)]
    return [
        defaultdict(
            lambda: None, {names[str(k)]: None if pd.isna(v) else v for k, v in row.items()}
        )
        for row in board.table[list(names)].to_dict("records")
    ]


def name_of(board: Leaderboard, group: Part) -> str:
    if list(group.envs) == list(EXPERIMENTS):
        return "the eight experiments of the four papers"
    if list(group.envs) == list(CLASSICS):
        return "the four classic experiments"
    kind = "classic " * (group.envs[0] in CLASSICS)
    return f"{len(group.envs)} {kind}experiments" if group.envs[1:] else group.envs[0]


def label_of(agent: str) -> str:
    return (
        f"{agent} with a fitted lapse" if agent == ANSWER_KEY else agent.removeprefix("__main__:")
    )


def named(line: Line) -> str:
    """Return a row's name, with what sets it apart from an agent that was played here."""
    name = "Reference: " * line["reference"] + label_of(line["agent"])
    return name + " (published)" * line["published"]


def figure_of(value: float | None, digits: int = 2) -> str:
    return NONE if value is None else f"{value:z.{digits}f}".replace("-", "−")


def place_of(line: Line, measure: str, lines: Sequence[Line]) -> str:
    """Return a rank such as 2nd, or =2nd in a tie."""
    rank = line[f"{measure}_rank"]
    ending = {1: "st", 2: "nd", 3: "rd"}.get(0 if rank % 100 in (11, 12, 13) else rank % 10, "th")
    tied = sum(other[f"{measure}_rank"] == rank for other in lines) > 1
    return f"{'=' * tied}{rank}{ending}"


def first(lines: Sequence[Line], measure: str, form: str = "{}") -> str:
    """Name the agents that share the first place."""
    names = [
        form.format(label_of(line["agent"]))
        + " (tuned)" * bool(line["tuned"] and measure in ("distance", "forecast"))
        for line in lines
        if line[f"{measure}_rank"] == 1
    ]
    if measure == "likeness" and not names:
        most = max(line["tuned_holds"] or 0 for line in lines)
        tuned = (line for line in lines if most and line["tuned_holds"] == most)
        names = [form.format(label_of(line["agent"])) + " (tuned)" for line in tuned]
    if len(names) > _NAMED_IN_A_TIE + 1:
        return f"a tie of {len(names)} agents"
    return in_words(names) if names else NONE


def failure_of(fit: Mapping[str, Any]) -> str:
    """Return why a fit, or one of its measures, failed."""
    parts = (fit, fit.get(FORECAST, {}), fit.get(PREDICTION, {}))
    return next((part["failure"] for part in parts if "failure" in part), "")


def overall(board: Leaderboard, group: Part) -> Table:
    """Return the agents that took all of a group's experiments, and the reference levels."""
    lines, size = lines_of(board, group.pattern), len(group.envs)
    findings = sum(len(board.about_people[env]) for env in group.envs)
    measured, labels = board.with_distance(group.envs), board.with_forecast(group.labels)
    columns = {
        "skill": (True, "Skill [95%]"),
        "likeness": (findings, "Findings that hold"),
        "distance": (measured, f"Distance on {plural(len(measured), 'experiment')} [95%]"),
        "forecast": (labels, f"Forecast of {plural(len(labels), 'dataset')} [95%]"),
    }
    header = {measure: text for measure, (exists, text) in columns.items() if exists}
    rows = []
    for line in sorted(lines, key=order):
        cells = [_cell(line, measure, lines, _bound(board, line, labels)) for measure in header]
        if line["paradigms"] in (size, None) and any(cell != NONE for cell in cells):
            rows.append([named(line), *cells])
    others = [
        label_of(line["agent"])
        for line in lines
        if line["paradigms"] not in (size, 0, None) and not line["published"]
    ]
    note = (
        "Skill is the mean return, from chance at 0 to the oracle at 1. Findings are published "
        "results about people. Distance is the mean gap to people's values, in standard deviations "
        "between people; lower is nearer. "
    )
    if labels:
        note += (
            "Forecast is the log-likelihood of a held-out person's answers, which the agent never "
            "sees, in nats summed over the datasets; higher is better. "
        )
    note += (
        f"= marks a tie, and {_TUNED} an agent that was tuned on these findings. A score that does "
        "not beat guessing has no rank, and ranks follow the worse ends of the intervals. "
    )
    if any(line["published"] for line in lines):
        note += "Rows marked (published) are the scores that ship with mnemogym. "
    if others:
        note += f"Without an overall rank, for lack of some experiments: {in_words(others)}."
    title = f"Leaderboard, version {VERSION}: {name_of(board, group)}"
    return Table(title, ["Agent", *header.values()], rows, note.strip(), _id("leaderboard", group))


def leaders(board: Leaderboard) -> Table:
    """Return who is first on each experiment, among all who took it."""
    rows, has_forecast = [], bool(board.with_forecast([*board.people]))
    for env in board.envs if len(board.envs) > 1 else ():
        lines = _with_outcomes(board, env, env)
        took = sum(line["skill"] is not None for line in lines if not line["reference"])
        cells = [first(lines, measure) for measure in ("skill", "likeness", "distance")]
        labels = board.with_forecast([k for k, v in board.people.items() if v["env"] == env])
        firsts = {label: first(_with_outcomes(board, env, label), FORECAST) for label in labels}
        texts = [f"{label}: " * (len(firsts) > 1) + text for label, text in firsts.items()]
        rows.append([env, str(took), *cells, *["; ".join(texts) or NONE] * has_forecast])
    header = ["Experiment", "Agents", *list(NAMES.values())[: 3 + has_forecast]]
    note = f"{NONE} means that there is no such measure, or that no agent beats guessing on it."
    return Table("First on each experiment", header, rows, note, "leaders")


def by_experiment(board: Leaderboard, published: bool) -> Iterator[Table]:
    """Yield each measure by experiment or dataset. Ranks are always among all rows."""
    suffix = ", with the published rows" * published
    for group in (group for group in board.groups if len(group.envs) > 1):
        having = {
            "skill": group.envs,
            "likeness": [env for env in group.envs if board.about_people[env]],
            "distance": board.with_distance(group.envs),
        }
        for measure, envs in having.items():
            parts = {name: (env, env) for name, env in zip(_headings(envs), envs, strict=True)}
            title = f"{NAMES[measure]} on {name_of(board, group)}{suffix}"
            yield _by_part(board, title, measure, parts, published)
    parts = {label: (about["env"], label) for label, about in board.people.items()}
    labels = board.with_forecast([*parts])
    yield _by_part(board, f"Forecast{suffix}", FORECAST, {k: parts[k] for k in labels}, published)
    note = (
        "Nats a held-out person, given that person's earlier answers. It has no rank, because "
        f"copying those answers scores well: `{HABIT_ALONE}` sees no feedback at all. In brackets "
        "is the lead over it, ± one standard error, paired by person."
    )
    yield _by_part(board, f"Prediction{suffix}", PREDICTION, parts, published, note)


def details(board: Leaderboard) -> list[Table]:
    return [_participants(board), _searches(board), _fits(board), _refusals(board)]


def _id(name: str, group: Part) -> str:
    return group.pattern.format(name).replace("_", "-")


def order(line: Line) -> tuple[Any, ...]:
    ranks = (line[f"{measure}_rank"] or float("inf") for measure in ("forecast", "distance"))
    return line["reference"], *ranks


def _headings(envs: Sequence[str]) -> list[str]:
    """Return each ID without its family and version, unless two would then be alike."""
    short = [env.rpartition("-v")[0].rpartition("-")[2] or env for env in envs]
    return short if len(set(short)) == len(short) else list(envs)


def _bound(board: Leaderboard, line: Line, labels: Sequence[str], measure: str = FORECAST) -> bool:
    row = board.rows.get(line["agent"])
    return bool(row and any(measure in row.fit(label).lower_bounds for label in labels))


def _cell(line: Line, measure: str, lines: Sequence[Line], bound: bool, whole: bool = True) -> str:
    """Write a score with its rank, and with its interval if it is to be `whole`."""
    rivals = sum(other[f"{measure}_rank"] is not None for other in lines)
    place = f" ({place_of(line, measure, lines)})" if line[f"{measure}_rank"] and rivals > 1 else ""
    if measure == "likeness":
        if line["holds"] is None:
            return NONE
        untuned = line["findings"] - line["tuned"]
        parts = [f"{line['holds']} of {untuned}{place}"] * bool(untuned)
        parts += [f"{line['tuned_holds']} of {line['tuned']}{_TUNED}"] * bool(line["tuned"])
        return Rounded.of(", and ".join(parts), value=line["holds"])
    if (value := line[measure]) is None:
        return NONE
    digits = 2 if measure in ("skill", "distance") else 0 if whole else 1
    low, high = line[f"{measure}_low"], line[f"{measure}_high"]
    text = "≥ " * (bound and measure in (FORECAST, PREDICTION)) + figure_of(value, digits)
    text += _TUNED * bool(line["tuned"] and measure != "skill")
    if whole and low is not None and low < high:
        text += f" [{figure_of(low, digits)}, {figure_of(high, digits)}]"
    return Rounded.of(text + place, value=value, low=low, high=high)


def _with_outcomes(board: Leaderboard, env: str, part: str) -> list[Line]:
    """Return the lines of one experiment or dataset, with the counts that the table lacks."""
    lines: list[Any] = lines_of(board, "{}:" + part)
    for line in lines:
        own = board.rows[line["agent"]].on(env) if line["agent"] in board.rows else Outcome()
        line |= {"tuned": own.tuned, "tuned_holds": own.tuned_holds, "excuse": own.excuse}
        line |= {"findings": len(board.about_people[env]), "at_chance": own.at_chance}
    return lines


def _by_part(
    board: Leaderboard,
    title: str,
    measure: str,
    parts: Mapping[str, tuple[str, str]],
    published: bool,
    note: str = "",
) -> Table:
    """Return a column for each heading, whose part is an experiment or one of its datasets."""
    rows: dict[str, list[str]] = defaultdict(list)
    scored = set()
    for env, part in parts.values():
        lines = _with_outcomes(board, env, part)
        for line in (line for line in lines if published or not line["published"]):
            cell = _cell(line, measure, lines, _bound(board, line, [part], measure), whole=False)
            scored |= {named(line)} if cell != NONE else set()
            row = board.rows.get(line["agent"])
            if cell == NONE and row:
                cell = line["excuse"] or (part != env and row.fit(part).excuse) or "undefined"
            elif measure == "likeness" and line["at_chance"] and not line["holds"]:
                cell = Rounded.of("at chance", value=0)
            elif measure == PREDICTION and row and (lead := row.fit(part).over_habit):
                text = f"{cell} ({figure_of(lead[0], 1)} ± {figure_of(lead[1], 1)})"
                cell = Rounded.of(text, value=line[measure])
            rows[named(line)].append(cell)
    table = [[name, *cells] for name, cells in rows.items() if name in scored]
    return Table(title, ["Agent", *parts], table, note)


def _participants(board: Leaderboard) -> Table:
    def cell(own: Outcome) -> str:
        models = " ({} × {:,})".format(*own.training) if own.training else ""
        return NONE if own.excuse else f"{own.participants:,}{models}"

    rows = [
        [named(line), *(cell(board.rows[line["agent"]].on(env)) for env in board.envs)]
        for line in lines_of(board, "{}")
        if line["agent"] in board.rows
    ]
    note = "In each condition. In brackets are a pretrained agent's models and the steps of each."
    return Table("Participants", ["Agent", *_headings(board.envs)], rows, note)


def _searches(board: Leaderboard) -> Table:
    rows = []
    for agent, winners in board.winners.items():
        for env, winner in winners.items():
            both = board.scores[agent][env], winner
            skills = [each.skill.value if each.skill else None for each in both]
            settings = _settings(board.entries[agent][env].searched or {})
            rows.append([label_of(agent), env, settings, *map(figure_of, skills)])
    header = ["Agent", "Experiment", "Settings that won", "Skill at the defaults", "With these"]
    return Table("What the search found", header, rows, "It enters no ranking.", "search")


def _fits(board: Leaderboard) -> Table:
    rows = []
    for agent in board.scores:
        for label in board.people:
            if fit := board.fit(agent, label):
                own = (fit.get(measure, fit) for measure in (FORECAST, PREDICTION))
                cells = (_settings(e.get("values", {})) or e.get("failure", NONE) for e in own)
                rows.append([label_of(agent), label, *cells])
    return Table("Fitted values", ["Agent", "People", "For the forecast", "For prediction"], rows)


def _settings(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in values.items()
    )


def _refusals(board: Leaderboard) -> Table:
    """Return what each agent knows of a task, or why it has no score there."""
    said: dict[tuple[str, str], list[str]] = {}
    for agent, entries in board.entries.items():
        for env, heading in zip(board.envs, _headings(board.envs), strict=True):
            scores = board.scores[agent][env]
            note = scores.run.record["knows"] if scores.run else scores.failure
            if note and env in entries:
                kind = "" if scores.run else f"{board.rows[agent].on(env).excuse.capitalize()}: "
                said.setdefault((label_of(agent), kind + note), []).append(heading)
    rows = [[agent, ", ".join(envs), note] for (agent, note), envs in said.items()]
    header = ["Agent", "Experiments", "Note"]
    return Table("Adaptations, refusals and failures", header, rows, id="notes")
