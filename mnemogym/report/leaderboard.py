"""The leaderboard's report: the ranking first, then each of its measures by paradigm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd

from mnemogym.commands import rerun_lines
from mnemogym.envs import leaderboard_ids
from mnemogym.files import as_csv
from mnemogym.fitting.models import CHANCE
from mnemogym.fitting.references import HABIT, MIXTURE, RATES
from mnemogym.leaderboard import VERSION, protocol
from mnemogym.leaderboard.halves import HALVES, SPLITS
from mnemogym.leaderboard.prediction import DATASETS, METHOD, MOST_FREE
from mnemogym.leaderboard.protocol import RANDOM
from mnemogym.leaderboard.ranking import NOT_PLAYED, ORACLE, Leaderboard
from mnemogym.leaderboard.scores import Scores
from mnemogym.registry import is_importable
from mnemogym.report.report import Picture, Report, draw
from mnemogym.report.table import NONE, Rounded, Table
from mnemogym.report.verdicts import in_words, plural
from mnemogym.studies import find_study, plot
from mnemogym.studies.estimate import mean
from mnemogym.studies.result import like_people, tally
from mnemogym.studies.study import Figure

Row = Mapping[str, Any]  # of `Leaderboard.table`, with None where it has no value

_IN_FIGURES = 3  # agents beside people, in each paradigm's own figures
_LINES = {
    ORACLE: ("#009E73", "-"),
    CHANCE: ("#888888", ":"),
    RANDOM: ("#888888", "--"),
    HALVES: (plot.PEOPLE, "-"),
    RATES: ("#E69F00", "--"),
    MIXTURE: ("#CC79A7", "-."),
    HABIT: ("#D55E00", "-"),
}


def leaderboard_report(folder: Path) -> Report:
    board = Leaderboard(folder)
    table = board.table
    rows: list[Row] = [
        {str(name): None if pd.isna(value) else value for name, value in row.items()}
        for row in table.to_dict("records")
    ]
    agents = [row["agent"] for row in rows if row["agent"] in board.scores]
    report = Report("Leaderboard", template="leaderboard.html", frame=table)
    report.files["leaderboard.csv"] = as_csv(table)
    report.headline, report.warnings = _headline(rows), list(_warnings(board))
    report.summary = _ranking(board, rows)
    report.key_tables = [report.summary]
    measures = (_skill(board, rows), _likeness(board, rows), _prediction(board, rows))
    report.tables = [each for each in measures if each.rows]
    details = (_participants(board, rows), _searches(board, rows), _fits(board), _refusals(board))
    report.appendix = [each for each in details if each.rows]
    report.notes, report.commands = list(_method(board)), _commands(board)

    caption = (
        "The agents on each measure, with the reference levels as lines. Bars on skill are 95% "
        "intervals. A hollow dot includes findings that the agent was tuned on."
    )
    pictures = [draw(Figure("leaderboard", caption, _draw_ranking), rows)]
    verdicts = {}
    for env, findings in board.findings.items():
        own = {agent: board.scores[agent][env] for agent in agents}
        searched = {agent: board.winners.get(agent, {}).get(env, NOT_PLAYED) for agent in agents}
        verdicts[env] = [{_label(a): s for a, s in d.items() if s.run} for d in (own, searched)]
        shown = [scores for group in verdicts[env] for scores in group.values()]
        report.results += [scores.results[finding.id] for scores in shown for finding in findings]
        pictures += _illustrations(board, env, own, report)
    report.pictures = [picture for picture in pictures if picture]
    report.context = {"findings": board.findings, "verdicts": verdicts}
    return report


def _label(agent: str) -> str:
    return agent.removeprefix("__main__:")


def _headings(envs: Sequence[str]) -> list[str]:
    """Return each ID without its family and version, unless two would then be alike."""
    short = [env.rpartition("-v")[0].rpartition("-")[2] or env for env in envs]
    return short if len(set(short)) == len(short) else list(envs)


def _figure(value: float | None, digits: int = 2, after: str = "") -> str:
    if value is None:
        return NONE
    return Rounded.of(f"{value:z.{digits}f}{after}".replace("-", "−"), value=value)


def _place(rank: int | None) -> str:
    if rank is None:
        return ""
    ending = {1: "st", 2: "nd", 3: "rd"}.get(0 if rank % 100 in (11, 12, 13) else rank % 10, "th")
    return f" ({rank}{ending})"


def _headline(rows: Sequence[Row]) -> str:
    def first(measure: str) -> Row | None:
        return next((row for row in rows if row[f"{measure}_rank"] == 1), None)

    def named(row: Row) -> str:
        return f"`{_label(row['agent'])}`"

    agents, levels = [r for r in rows if not r["reference"]], {r["agent"]: r for r in rows}
    several, sentences = len(agents) > 1, []
    if row := first("skill"):
        has = "has the most skill," if several else "has a skill of"
        sentences.append(f"{named(row)} {has} {_figure(row['skill'])} of the oracle's.")
    if row := first("likeness"):
        holds = f"{row['holds']} of {plural(row['findings'], 'finding')} about people"
        sentences.append(
            f"{named(row)} holds the most without having been tuned on them: {holds}."
            if several
            else f"It holds {holds}, not counting any that it was tuned on."
        )
    if row := first("distance"):
        who = f"{named(row)} is the nearest to people, at" if several else "It lies"
        tuned = f", and was tuned on {plural(row['tuned'], 'finding')}" if row["tuned"] else ""
        sentences.append(
            f"{who} {_figure(row['distance'])} standard deviations from them{tuned}; their own "
            f"halves lie {_figure(levels[HALVES]['distance'])} apart."
        )
    if row := first("prediction"):
        known = [r for r in rows if r["prediction"] is not None and r["reference"]]
        best = max(known, key=lambda level: level["prediction"])
        sentences.append(
            f"{named(row)} predicts their choices {'best, ' * several}with "
            f"{_figure(row['prediction'], 0)} nats, and the best reference level with "
            f"{_figure(best['prediction'], 0)}."
        )
    return " ".join(sentences) or "Only the reference levels have been played."


def _warnings(board: Leaderboard) -> Iterator[str]:
    if (version := board.record.get("version", 1)) != VERSION:
        yield (
            f"These runs were played for version {version} of the leaderboard, and are scored as "
            f"in version {VERSION}. Do not compare them with those in another folder."
        )
    for agent, scores in board.scores.items():
        entries = board.entries[agent]
        failed = [env for env in entries if scores[env].failure and not entries[env].refusal]
        if not failed and not any(each.run for each in scores.values()):
            yield f"{_label(agent)} was refused everywhere. {next(iter(entries.values())).refusal}"
        if failed:
            cause = scores[failed[0]].failure.splitlines()[-1]
            yield f"{_label(agent)} failed on {in_words(failed)}, which counts as chance: {cause}"
        lacking = [env for env in scores if env not in entries]
        variant = " " in agent and " (fitted" not in agent  # in version 1, as `winn on pixels`
        if lacking and not variant:
            yield f"{_label(agent)} was not played on {in_words(lacking)}, which counts as chance."
        for label, about in board.people.items():
            if scores[about["env"]].run and (failure := board.fit(agent, label).get("failure")):
                cause = failure.splitlines()[-1]
                yield f"{_label(agent)} failed to predict {label}, which counts as chance: {cause}"
        runs = [each.run for each in scores.values() if each.run]
        if any(run.record["unrepeatable"] for run in runs):
            yield f"{_label(agent)} cannot be repeated."
        cautions = (n for run in runs for n in run.notes if n in run.record["cautions"].values())
        yield from (f"{_label(agent)}: {caution}" for caution in dict.fromkeys(cautions))
    for about in board.people.values():
        yield from (f"{about['label']}: {note}" for note in about["notes"])


def _ranking(board: Leaderboard, rows: Sequence[Row]) -> Table:
    header = ["Agent", "Skill", "Findings that hold", "Tuned findings that hold", "Distance"]
    header += ["Prediction"] if board.people else []
    lines, alone = [], sum(not row["reference"] for row in rows) == 1
    for row in rows:
        row = {name: None if alone and name.endswith("_rank") else row[name] for name in row}
        holds = f"{row['holds']} of {row['findings']}{_place(row['likeness_rank'])}"
        line = [
            f"Reference: {row['agent']}" if row["reference"] else _label(row["agent"]),
            _figure(row["skill"], 2, _place(row["skill_rank"])),
            Rounded.of(holds, value=row["holds"]) if row["findings"] else NONE,
            f"{row['tuned_holds']} of {row['tuned']}" if row["tuned"] else NONE,
            _figure(row["distance"], 2, _place(row["distance_rank"])),
        ]
        if board.people:
            line.append(_figure(row["prediction"], 0, _place(row["prediction_rank"])))
        played = NONE if row["paradigms"] is None else f"{row['paradigms']} of {len(board.envs)}"
        one_set = {True: "yes", False: "no", None: NONE}[row["one_parameter_set"]]
        lines.append([*line, played, one_set])
    note = (
        "Skill is the mean return, from chance at 0 to the oracle at 1. Findings are those about "
        "people; any that an agent was tuned on are counted apart. Distance is the mean gap to "
        "people's values, tuned ones included, in standard deviations between people. "
    )
    if board.people:
        note += "Prediction is the log-likelihood of a held-out person, summed over the datasets; "
        note += "an agent that was not fitted has none. "
    note += "On a paradigm that an agent cannot take, it scores as chance does."
    header += ["Paradigms", "One set of parameters"]
    return Table(f"Leaderboard, version {VERSION}", header, lines, note, "leaderboard")


def _excuse(board: Leaderboard, agent: str, env: str) -> str:
    entry = board.entries[agent].get(env)
    return NONE if entry is None else "refused" if entry.refusal else "failed"


def _skill(board: Leaderboard, rows: Sequence[Row]) -> Table:
    def cell(agent: str, env: str) -> str:
        if not (scores := board.scores[agent][env]).run:
            return _excuse(board, agent, env)
        if scores.skill is None:
            return NONE
        value, error = scores.skill.value, scores.skill.error
        text = _figure(value) + ("" if error is None else f" ± {error:.2f}")
        return Rounded.of(text, value=value, error=error)

    played = sorted((r for r in rows if r["agent"] in board.scores), key=lambda r: -r["skill"])
    lines = [[_label(r["agent"]), *(cell(r["agent"], env) for env in board.envs)] for r in played]
    note = "The mean over conditions, ± one standard error. Chance is 0 and the oracle is 1."
    return Table("Skill", ["Agent", *_headings(board.envs)], lines, note)


def _likeness(board: Leaderboard, rows: Sequence[Row]) -> Table:
    def cell(row: Row, env: str) -> str:
        agent, distance = row["agent"], row.get(f"distance:{env}")
        if agent == HALVES:
            return NONE if distance is None else f"({distance:.2f})"
        if not board.scores[agent][env].run:
            return _excuse(board, agent, env)
        results = board.results(agent, [env])
        counts, tuned = tally(results), sum(r.fitted and r.verdict == "holds" for r in results)
        text = f"{counts.holds} + {tuned} tuned" if counts.tuned else str(counts.holds)
        if not counts.holds and any(result.cause == "chance" for result in results):
            text = "at chance"
        return text if distance is None else f"{text} ({distance:.2f})"

    envs = [env for env in board.envs if board.about_people(env)]
    sizes = [len(board.about_people(env)) for env in envs]
    lines = [
        [_label(row["agent"]), *(cell(row, env) for env in envs), _figure(row["distance_untuned"])]
        for row in rows
        if envs and row["agent"] in (*board.scores, HALVES)
    ]
    header = [f"{name} ({size})" for name, size in zip(_headings(envs), sizes, strict=True)]
    note = (
        "Under each paradigm and its number of findings about people: those that hold and, in "
        "brackets, the distance. There is none where the source gives only directions. The last "
        "column leaves out the findings that the agent was tuned on."
    )
    return Table("Likeness", ["Agent", *header, "Untuned distance"], lines, note)


def _prediction(board: Leaderboard, rows: Sequence[Row]) -> Table:
    scored = [r for r in rows if any(r[f"prediction:{n}"] is not None for n in board.people)]
    scored.sort(key=lambda row: np.inf if row["prediction"] is None else -row["prediction"])
    header = ["Agent"]
    lines = [[f"Reference: {r['agent']}" if r["reference"] else _label(r["agent"])] for r in scored]
    for label in board.people:
        levels = board.references(label)
        best = levels.mean().idxmax()
        header += [f"{label} ({len(levels)} people)", "Minus the best reference"]
        for row, line in zip(scored, lines, strict=True):
            name = row["agent"]
            fit = board.fit(name, label) if name in board.scores else {}
            own = pd.Series(fit["scores"]) if "scores" in fit else levels.get(name)
            if own is None:
                line += [_excuse(board, name, board.people[label]["env"]) if fit else NONE, NONE]
                continue
            lead = mean(own - levels[best])
            text = _figure(lead.value, 1) + f" ± {lead.error or 0:.1f}"
            paired = Rounded.of(text, value=lead.value, error=lead.error)
            line += [_figure(own.mean(), 1), NONE if name == best else paired]
    note = "Nats a held-out person; higher is better. ± is one standard error, paired by person."
    return Table("Prediction", header, lines, note)


def _participants(board: Leaderboard, rows: Sequence[Row]) -> Table:
    def cell(scores: Scores) -> str:
        if not (run := scores.run):
            return NONE
        models = (
            f" ({run.training['models']} × {run.training['steps']:,})" if run.pretrained else ""
        )
        return f"{run.record['participants']:,}{models}"

    agents = [row["agent"] for row in rows if row["agent"] in board.scores]
    lines = [[_label(agent), *map(cell, board.scores[agent].values())] for agent in agents]
    note = "In each condition. In brackets are a pretrained agent's models and the steps of each."
    return Table("Participants", ["Agent", *_headings(board.envs)], lines, note)


def _searches(board: Leaderboard, rows: Sequence[Row]) -> Table:
    lines = []
    for row in rows:
        for env, winner in board.winners.get(agent := row["agent"], {}).items():
            both = board.scores[agent][env], winner
            skills = [each.skill.value if each.skill else None for each in both]
            settings = _settings(board.entries[agent][env].searched or {})
            lines.append([_label(agent), env, settings, *map(_figure, skills)])
    header = ["Agent", "Paradigm", "Settings that won", "Skill at the defaults", "With these"]
    return Table("What the search found", header, lines, "It enters no ranking.", "search")


def _fits(board: Leaderboard) -> Table:
    lines = [
        [_label(agent), label, _settings(fit["values"]) if "values" in fit else fit["failure"]]
        for agent, scores in board.scores.items()
        for label, about in board.people.items()
        if (fit := board.fit(agent, label)) and scores[about["env"]].run
    ]
    return Table("Fitted values", ["Agent", "People", "Values"], lines)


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
                kind = "" if scores.run else f"{_excuse(board, agent, env).capitalize()}: "
                said.setdefault((_label(agent), kind + note), []).append(heading)
    lines = [[agent, ", ".join(envs), note] for (agent, note), envs in said.items()]
    return Table(
        "Adaptations, refusals and failures", ["Agent", "Paradigms", "Note"], lines, id="notes"
    )


def _method(board: Leaderboard) -> Iterator[str]:
    yield (
        "Each agent plays its default preset, on the design that people took. Card sorting has no "
        "findings about people, and counts for skill alone. It has the shortened protocol, so its "
        "verdicts are provisional, and an agent without a preset of its own sees its factors in "
        "place of pixels. A pretrained agent has other weights on each paradigm, so it does not "
        "keep one set of parameters."
    )
    yield (
        "An agent's distance is averaged over each paradigm's findings, and then over paradigms. "
        f"Where it has no measure, it takes that of `{RANDOM}`, so one that lies further away than "
        "that would come nearer by refusing the paradigm. Equal counts of findings are "
        f"ranked by distance. People's halves are the mean of {SPLITS} random splits, or follow "
        "from the published standard error where we have no trials. Halves are small samples, "
        "which leave many findings undecided and lie further apart than a perfect model would."
    )
    yield (
        "Where an agent offers settings for a search and was not made for the paradigm, its "
        f"defaults meet up to {protocol.CANDIDATES} other settings on other participants. Test "
        "accuracy alone picks the winner, whose results have the label `AGENT, tuned` in "
        "`findings.json`."
    )
    yield (
        f"A paradigm's figures show up to {_IN_FIGURES} agents: your own, then those that hold the "
        "most. For any other, give its folder under `runs/` to `mnemogym evaluate`."
    )
    if board.people:
        yield (
            "For prediction, each agent starts from its preset, and is fitted to "
            f"{METHOD.search_people} of the even-numbered people for {METHOD.generations} "
            f"generations of CMA-ES. Its temperature, its lapse rate and up to {MOST_FREE} of the "
            "settings that it offers for a search are free. It is scored on all odd-numbered "
            f"people, with {METHOD.draws} draws of its own chance. So small a budget favours a "
            "preset that was already fitted to such data. A preset that was tuned on findings has "
            "seen group values that include the held-out people."
        )


def _commands(board: Leaderboard) -> list[str]:
    budget, asked = board.record["budget"], board.record.get("participants", {})
    calls: dict[tuple[Any, ...], list[str]] = {}
    of_fits: list[tuple[str, Any]] = []
    for agent, entries in board.entries.items():
        envs = tuple(entries[env].env for env in board.envs if env in entries)
        if fit := next(iter(entries.values())).fit:
            given = {"agents": fit[0], "envs": envs, "model": fit[1], "out": board.folder}
            participants = asked.get(agent, budget["participants"])
            of_fits.append(("compare", budget | given | {"participants": participants}))
        elif " " not in agent:  # in version 1, as `winn on pixels`
            # One that could have been fitted, and was not, had a command without the people.
            fitted = agent == RANDOM or all(board.fit(agent, label) for label in board.people)
            key = asked.get(agent, budget["participants"]), envs, fitted
            calls.setdefault(key, []).append(agent)
    public = list(board.people) == [n for n, env in DATASETS.items() if env in board.envs]
    own = () if public else tuple(about["folder"] for about in board.people.values())
    usual = set(protocol.usual_agents())
    lines = []
    for (participants, envs, fitted), agents in calls.items():
        agents = [] if set(agents) == usual else [a for a in agents if a != RANDOM] or agents
        envs = () if list(envs) == leaderboard_ids() else envs
        predicts, people = fitted and bool(board.people) and public, own if fitted else ()
        given = {"agents": agents, "envs": envs, "prediction": predicts, "people": people}
        lines.append(
            ("compare", given | budget | {"participants": participants, "out": board.folder})
        )
    return rerun_lines(*lines, *of_fits, in_python=not all(map(is_importable, board.entries)))


def _illustrations(
    board: Leaderboard, env: str, scores: Mapping[str, Scores], report: Report
) -> Iterator[Picture | None]:
    """Draw a paradigm's own figures for the user's agents, then for those that hold the most."""

    def interest(agent: str) -> tuple[bool, int, float]:
        own = scores[agent]
        holds = sum(result.verdict == "holds" for result in own.results.values())
        return ":" in agent, holds, own.skill.value if own.skill else 0

    played = [agent for agent in scores if scores[agent].run and agent != RANDOM]
    chosen = sorted(played, key=interest, reverse=True)[:_IN_FIGURES]
    runs = {_label(agent): run for agent in chosen if (run := scores[agent].run)}
    report.palette = plot.palette([*report.palette, *runs])
    wanted = {finding.figure for finding in board.findings[env]}
    for figure in find_study(next(iter(runs.values()))).figures if runs else ():
        if figure.id in wanted:
            named = replace(figure, id=f"{env}-{figure.id}", caption=f"{env}. {figure.caption}")
            yield draw(named, runs, report.palette, like_people(runs.values(), figure.id))


def _draw_ranking(rows: Sequence[Row]) -> matplotlib.figure.Figure:
    agents = [row for row in rows if not row["reference"]]
    titles = {
        "skill": ("Skill", "Normalised return"),
        "holds": ("Likeness", "Findings about people that hold"),
        "distance": ("Distance to people (lower is nearer)", "Standard deviations between people"),
        "prediction": ("Prediction", "Held-out log-likelihood (nats)"),
    }
    measures = [m for m in titles if m == "skill" or any(row[m] for row in rows)]
    width = 2.5 + 1.4 / len(measures)
    figure, panels = plot.panels(len(measures), size=(width, 1.7 + 0.22 * len(agents)), sharey=True)
    colour = plot.COLOURS[0]
    for axes, measure in zip(panels, measures, strict=True):
        places = [y for y, row in enumerate(agents) if row[measure] is not None]
        values = np.array([agents[y][measure] for y in places], float)
        if measure == "holds":
            tuned = np.array([agents[y]["tuned_holds"] for y in places], float)
            axes.barh(places, values, 0.6, color=colour, label="not tuned on")
            if tuned.any():
                axes.barh(places, tuned, 0.6, values, fill=False, ec=colour, label="tuned on")
            axes.set_xlim(0, max(row["findings"] or 0 for row in rows))
            axes.locator_params(axis="x", integer=True)
        else:
            if measure == "skill":
                half = np.array([1.96 * agents[y]["skill_error"] for y in places])
                axes.hlines(places, values - half, values + half, color=colour, gid="interval")
            hollow = [measure == "distance" and agents[y]["tuned"] for y in places]
            faces = ["white" if each else colour for each in hollow]
            axes.scatter(values, places, 26, facecolors=faces, edgecolors=colour, zorder=3)
            for row in rows:
                again = row["agent"] == RANDOM and measure != "distance"  # chance stands for it
                if row["reference"] and row[measure] is not None and not again:
                    shade, style = _LINES[row["agent"]]
                    axes.axvline(row[measure], color=shade, ls=style, lw=1.2, label=row["agent"])
        if measure == "distance":
            axes.set_xlim(left=0)
        axes.set(title=titles[measure][0], xlabel=titles[measure][1])
        axes.grid(axis="y", color="#E8EAEE", linewidth=0.7)
        axes.set_axisbelow(True)
        axes.tick_params(axis="y", length=0)
    panels[0].set_yticks(range(len(agents)), [plot.literal(_label(r["agent"])) for r in agents])
    panels[0].set_ylim(max(len(agents), 1) - 0.4, -0.6)
    plot.legend(figure)
    return figure
