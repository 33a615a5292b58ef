"""The leaderboard's report: its headline, warnings, figures and commands."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib.figure
import pandas as pd

from mnemogym.commands import rerun_lines
from mnemogym.envs import PARADIGMS
from mnemogym.files import as_csv
from mnemogym.fitting.models import CHANCE
from mnemogym.fitting.references import RATES
from mnemogym.leaderboard import VERSION, protocol
from mnemogym.leaderboard.halves import HALVES
from mnemogym.leaderboard.prediction import BUDGET, DATASETS
from mnemogym.leaderboard.protocol import ANSWER_KEY, RANDOM
from mnemogym.leaderboard.ranking import NO_RUN, ORACLE, Leaderboard, Part
from mnemogym.leaderboard.scores import Scores
from mnemogym.registry import is_importable
from mnemogym.report import standings
from mnemogym.report.report import Picture, Report, draw
from mnemogym.report.standings import Line, figure_of, label_of, lines_of, place_of
from mnemogym.report.table import NONE
from mnemogym.report.verdicts import in_words, plural
from mnemogym.studies import find_study, plot
from mnemogym.studies.result import like_people
from mnemogym.studies.study import Figure

_IN_FIGURES = 3  # agents beside people, in each experiment's own figures
_LEVELS = {
    ORACLE: ("#009E73", "-"),
    CHANCE: ("#888888", ":"),
    RANDOM: ("#888888", "--"),
    HALVES: (plot.PEOPLE, "-"),
    RATES: ("#E69F00", "--"),
    ANSWER_KEY: ("#D55E00", "-."),
}
_PANELS = {
    "skill": ("Skill", "Chance is 0, the oracle 1"),
    "holds": ("Findings", "Findings about people that hold"),
    "distance": ("Distance (lower is nearer)", "Standard deviations between people"),
    "forecast": ("Forecast", "Nats per held-out person"),
}
_CAPTION = (
    "The agents that took every experiment of a group, with 95% intervals, and the reference "
    "levels as lines. Hollow marks include findings that the agent was tuned on."
)


def leaderboard_report(folder: Path) -> Report:
    board = Leaderboard(folder)
    report = Report("Leaderboard", template="leaderboard.html", frame=board.table)
    report.files["leaderboard.csv"] = as_csv(board.table)
    report.headline = " ".join(_headline(board)) or "No agent has an overall rank."
    report.warnings = list(_warnings(board))
    report.key_tables = [standings.overall(board, group) for group in board.groups]
    report.summary = report.key_tables[0]
    # The terminal shows `tables`, where the published rows would bury a user's own.
    tables = [standings.leaders(board), *standings.by_experiment(board, published=False)]
    details = [*standings.by_experiment(board, published=True)] * (board.rows != board.played)
    report.tables = [each for each in tables if each.rows]
    report.appendix = [each for each in (*details, *standings.details(board)) if each.rows]
    report.notes, report.commands = list(_method(board)), _commands(board)

    pictures, verdicts = [draw(Figure("leaderboard", _CAPTION, _draw_ranking), board)], {}
    agents = [agent for agent in board.table["agent"] if agent in board.scores]
    for env, findings in board.findings.items():
        own = {agent: board.scores[agent][env] for agent in agents}
        searched = {agent: board.winners.get(agent, {}).get(env, NO_RUN) for agent in agents}
        verdicts[env] = [{label_of(a): s for a, s in d.items() if s.run} for d in (own, searched)]
        shown = [scores for group in verdicts[env] for scores in group.values()]
        report.results += [scores.results[finding.id] for scores in shown for finding in findings]
        pictures += _illustrations(board, env, own, report)
    report.pictures = [picture for picture in pictures if picture]
    report.context = {"findings": board.findings, "verdicts": verdicts}
    return report


def _headline(board: Leaderboard) -> Iterator[str]:
    """Name the leaders or, beside published rows, say where the folder's own agents stand."""
    for group in board.groups:
        lines = lines_of(board, group.pattern)
        complete = _complete(lines, group)
        own = [line for line in complete if not line["published"]]
        if len(own) == 1 or len(own) < len(complete):
            news = [
                f"`{label_of(line['agent'])}` has {standing}"
                for line in own[:_IN_FIGURES]
                if (standing := _standing(line, complete))
            ]
        else:
            firsts = [
                f"{first} in {name.lower()}"
                for measure, name in standings.NAMES.items()
                if (first := standings.first(lines, measure, "`{}`")) != NONE
            ]
            news = [f"first place goes to {'; '.join(firsts)}" if firsts else "no agent has a rank"]
        if not own:
            partial = [
                f"`{label_of(line['agent'])}` took {line['paradigms']}"
                for line in lines
                if not (line["reference"] or line["published"]) and line["paradigms"]
            ]
            news = [f"{in_words(partial)}: too few for an overall rank"] if partial else []
        if news:
            yield f"On {standings.name_of(board, group)}, {'. '.join(news)}."
        if own and (unbeaten := _led_by_the_key(lines, complete)):
            yield f"The answer key with a lapse leads every untuned agent there in {unbeaten}."


def _standing(line: Line, rivals: Sequence[Line]) -> str:
    values = {
        "skill": f"a skill of {figure_of(line['skill'])}",
        "likeness": f"{line['holds']} of {plural(line['findings'] - line['tuned'], 'finding')}",
        "distance": f"a distance of {figure_of(line['distance'])}",
        "forecast": f"a forecast of {figure_of(line['forecast'], 0)} nats",
    }
    parts = []
    for measure, text in values.items():
        if line["findings"] > line["tuned"] if measure == "likeness" else line[measure] is not None:
            ranked = line[f"{measure}_rank"]
            place = f"{place_of(line, measure, rivals)} of {len(rivals)}" if ranked else "no rank"
            parts.append(f"{text} ({place})" if len(rivals) > 1 else text)
    return in_words(parts) if parts else ""


def _led_by_the_key(lines: Sequence[Line], agents: Sequence[Line]) -> str:
    """Name the measures on which the answer key is ahead of every agent that was not tuned."""
    key, led = next((line for line in lines if line["agent"] == ANSWER_KEY), None), []
    for measure, sign in (("holds", 1), ("distance", -1), ("forecast", 1)):
        values = [sign * a[measure] for a in agents if a[measure] is not None and not a["tuned"]]
        if key and key[measure] is not None and values and sign * key[measure] > max(values):
            led.append("findings" if measure == "holds" else measure)
    return in_words(led) if led else ""


def _warnings(board: Leaderboard) -> Iterator[str]:
    if not board.is_current:
        yield (
            f"These runs were played for version {board.record.get('version', 1)} of the "
            f"leaderboard, and are scored as in version {VERSION}. Do not compare them with those "
            "in another folder."
        )
    for agent, scores in board.scores.items():
        entries, name = board.entries[agent], label_of(agent)
        failed = [env for env in entries if scores[env].failure and not entries[env].refusal]
        if not failed and not any(each.run for each in scores.values()):
            yield f"{name} was refused everywhere. {next(iter(entries.values())).refusal}"
        if failed:
            cause = scores[failed[0]].failure.splitlines()[-1]
            yield f"{name} failed on {in_words(failed)}, and so has no rank there: {cause}"
        if (lacking := [env for env in scores if env not in entries]) and board.is_current:
            yield f"{name} was not played on {in_words(lacking)}, and so has no rank there."
        for label in board.people:
            if failure := standings.failure_of(board.fit(agent, label)):
                yield f"{name} could not be fitted to {label}: {failure.splitlines()[-1]}"
        if board.people and next(iter(entries.values())).fit:
            yield f"{name} is not scored on people's choices, as its fit may have seen them."
        runs = [each.run for each in scores.values() if each.run]
        if any(run.record["unrepeatable"] for run in runs):
            yield f"{name} cannot be repeated."
        cautions = (n for run in runs for n in run.notes if n in run.record["cautions"].values())
        yield from (f"{name}: {caution}" for caution in dict.fromkeys(cautions))
    for about in board.people.values():
        yield from (f"{about['label']}: {note}" for note in about["notes"])


def _method(board: Leaderboard) -> Iterator[str]:
    yield (
        "Each agent plays its default preset, on the design that people took. Card sorting on "
        "images is shortened, and an agent without a preset for it sees its factors in place of "
        "pixels. The controls are `random`, `constant`, `parrot` (which repeats itself and never "
        "reads feedback), `win-stay`, and `answer-key` (which is told the right answers, and has a "
        "lapse rate that is fitted to people)."
    )
    yield (
        "Only scores that beat guessing are ranked, in the order of their lower bounds. An agent "
        "joins the tie above it unless a member of that tie beats it: the 95% interval of their "
        "difference, paired by person for the forecast, leaves out 0. It also stays behind if its "
        "lower bound is more than halfway from that tie's back to guessing. The interval of a "
        "count of findings adds the undecided ones."
    )
    yield (
        "Distance counts each measure once, from choices alone, and its interval includes people's "
        "standard errors. An agent that does not show the ability behind a measure is taken to be "
        f"no nearer on it than `{RANDOM}`. Halves of the people are small samples, and lie further "
        "apart than a perfect model would lie from them all."
    )
    yield (
        "Where an agent offers settings for a search and was not made for the experiment, its "
        f"defaults meet up to {protocol.CANDIDATES} other settings on other participants. Test "
        "accuracy alone picks the winner, whose results have the label `AGENT, tuned` in "
        "`findings.json`."
    )
    yield (
        f"An experiment's figures show up to {_IN_FIGURES} agents: your own, then those that hold "
        "the most. For any other, give its folder under `runs/` to `mnemogym evaluate`."
    )
    for label, about in board.people.items():
        if reason := about.get("no_forecast"):
            yield f"{label} has no forecast. {reason}"
    if board.people and board.is_current:
        yield (
            f"{BUDGET} So small a budget favours a preset that was already fitted to such data. A "
            "preset that was tuned on findings has seen group values that include the held-out "
            "people. A forecast's interval leaves out the randomness of the search."
        )


def _commands(board: Leaderboard) -> list[str]:
    budget, asked = board.record["budget"], board.record.get("participants", {})
    public = {*board.people} == {name for name, env in DATASETS.items() if env in board.envs}
    folders = () if public else tuple(about["folder"] for about in board.people.values())
    calls: dict[str, dict[str, Any]] = {}  # agents that differ in nothing else share a call
    for agent, entries in board.entries.items():
        entry, envs = next(iter(entries.values())), [e.env for e in entries.values()]
        if " " in agent and not (entry.fit or entry.code):  # in version 1, as `winn on pixels`
            continue
        # One that could have been fitted, and was not, had a command without the people.
        fitted = agent == RANDOM or all(
            board.fit(agent, label) or not board.scores[agent][about["env"]].run
            for label, about in board.people.items()
        )
        fitted = fitted and bool(board.people) and not entry.fit
        given = {
            "envs": () if {*envs} == {*PARADIGMS.names()} else envs,
            "model": entry.fit[1] if entry.fit else (),
            "settings": entry.settings,
            "prediction": fitted and public,
            "people": folders if fitted else (),
            **budget,
            "participants": asked.get(agent, budget["participants"]),
            "out": board.folder,
        }
        name = entry.fit[0] if entry.fit else entry.code or agent
        calls.setdefault(repr(given), {"agents": []} | given)["agents"].append(name)
    for given in calls.values():
        agents, usual = given["agents"], {*given["agents"]} == {*protocol.usual_agents()}
        given["agents"] = [] if usual else [name for name in agents if name != RANDOM] or agents
    codes = [entry.code or entry.agent for own in board.entries.values() for entry in own.values()]
    lines = (("compare", given) for given in calls.values())
    return rerun_lines(*lines, in_python=not all(map(is_importable, codes)))


def _illustrations(
    board: Leaderboard, env: str, scores: Mapping[str, Scores], report: Report
) -> Iterator[Picture | None]:
    """Draw an experiment's own figures for the user's agents, then for those that hold the most."""

    def interest(agent: str) -> tuple[bool, bool, int, float]:
        own = scores[agent]
        holds = sum(result.verdict == "holds" for result in own.results.values())
        return (
            ":" in agent,
            not board.rows[agent].reference,
            holds,
            own.skill.value if own.skill else 0,
        )

    played = [agent for agent in scores if scores[agent].run and agent != RANDOM]
    chosen = sorted(played, key=interest, reverse=True)[:_IN_FIGURES]
    runs = {label_of(agent): run for agent in chosen if (run := scores[agent].run)}
    report.palette = plot.palette([*report.palette, *runs])
    wanted = {finding.figure for finding in board.findings[env]}
    for figure in find_study(next(iter(runs.values()))).figures if runs else ():
        if figure.id in wanted:
            named = replace(figure, id=f"{env}-{figure.id}", caption=f"{env}. {figure.caption}")
            yield draw(named, runs, report.palette, like_people(runs.values(), figure.id))


def _draw_ranking(board: Leaderboard) -> matplotlib.figure.Figure:
    tables = {group.pattern: lines_of(board, group.pattern) for group in board.groups}
    every = [line for lines in tables.values() for line in lines]
    measures = [m for m in _PANELS if _has_panel(m, every)]
    tallest = max(len(_complete(tables[group.pattern], group)) for group in board.groups)
    size = (2.4 + 1.8 / len(measures), 1.5 + 0.22 * tallest)
    figure, panels = plot.panels(len(measures), len(tables), size, sharey="row")
    for number, group in enumerate(board.groups):
        lines, row = tables[group.pattern], panels[number * len(measures) :]
        agents = _complete(lines, group)
        for axes, measure in zip(row, measures, strict=False):
            _draw_measure(axes, measure, agents, [line for line in lines if line["reference"]])
            axes.set_visible(_has_panel(measure, lines))
        row[0].set_yticks(range(len(agents)), [plot.literal(standings.named(a)) for a in agents])
        for agent, label in zip(agents, row[0].get_yticklabels(), strict=True):
            if board.rows != board.played and not agent["published"]:
                label.set_fontweight("bold")
        row[0].set_ylim(max(len(agents), 1) - 0.4, -0.6)
        if len(tables) > 1:
            name = standings.name_of(board, group)
            row[0].set_ylabel(textwrap.fill(name[0].upper() + name[1:], 24), fontweight="bold")
    plot.legend(figure)
    return figure


def _has_panel(measure: str, lines: Sequence[Line]) -> bool:
    return measure == "skill" or any(line[measure] for line in lines)


def _complete(lines: Sequence[Line], group: Part) -> list[Line]:
    complete = (ln for ln in lines if not ln["reference"] and ln["paradigms"] == len(group.envs))
    return sorted(complete, key=standings.order)


def _draw_measure(axes: Any, measure: str, agents: Sequence[Line], levels: Sequence[Line]) -> None:
    shown = pd.DataFrame(agents, columns=list(levels[0])).dropna(subset=measure)
    places, values, colour = shown.index, shown[measure].astype(float), plot.COLOURS[0]
    if measure == "holds":
        axes.barh(places, values, 0.6, color=colour, label="not tuned on")
        if (tuned := shown["tuned_holds"].astype(float)).any():
            axes.barh(places, tuned, 0.6, values, fill=False, ec=colour, label="tuned on")
        axes.set_xlim(0, max(1, *(line["findings"] or 0 for line in levels)))
        axes.locator_params(axis="x", integer=True)
    else:
        ends = (shown[f"{measure}_{end}"].astype(float) for end in ("low", "high"))
        axes.hlines(places, *ends, color=colour, gid="interval")
        faces = ["white" if tuned and measure != "skill" else colour for tuned in shown["tuned"]]
        axes.scatter(values, places, 26, facecolors=faces, edgecolors=colour, zorder=3)
    for line in levels:
        name = line["agent"]
        again = name == RANDOM and measure != "distance"  # chance stands for it
        if name in _LEVELS and line[measure] is not None and not again:
            shade, style = _LEVELS[name]
            axes.axvline(line[measure], color=shade, ls=style, lw=1.2, label=label_of(name))
    if measure == "distance":
        axes.set_xlim(left=0)
    axes.set(title=_PANELS[measure][0], xlabel=_PANELS[measure][1])
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="y", color="#E8EAEE", linewidth=0.7)
    axes.set_axisbelow(True)
    axes.tick_params(axis="y", length=0)
