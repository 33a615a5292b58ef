"""A leaderboard's folder, for reading: each agent's scores, and the table that ranks them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mnemogym.envs import CLASSICS, PARADIGMS, plain_id
from mnemogym.errors import UsageError
from mnemogym.fitting.models import CHANCE
from mnemogym.fitting.references import HABIT, HABIT_ALONE, MIXTURE, RATES
from mnemogym.leaderboard import VERSION, halves, prediction, published
from mnemogym.leaderboard.distance import counted
from mnemogym.leaderboard.folder import KIND, WINNER, Entry, read_entries
from mnemogym.leaderboard.protocol import CONTROLS, RANDOM
from mnemogym.leaderboard.rows import FAILED, REFUSED, Fitted, Outcome, Row, paired
from mnemogym.leaderboard.scores import Scores, read_scores, shown_findings
from mnemogym.leaderboard.ties import Score, ranks
from mnemogym.records import read_record
from mnemogym.studies.finding import Finding

ORACLE = "oracle"
LEVELS = (ORACLE, halves.HALVES, HABIT, MIXTURE, RATES, HABIT_ALONE, CHANCE)
NO_RUN = Scores(failure="It was not played on this experiment.")
MEASURES = ("skill", "likeness", "distance", "forecast")  # those that are ranked
_COUNTS = ("holds", "fails", "undecided", "tuned", "tuned_holds")
_ENDS = ("", "_low", "_high", "_rank")
_SKILL, _DISTANCE, _FORECAST = ([m + e for e in _ENDS] for m in ("skill", "distance", "forecast"))
_OVERALL = (
    *(*_SKILL, "skill_error", "skill_after_search", "findings", *_COUNTS, "likeness_rank"),
    *(*_DISTANCE, "distance_untuned", "distance_paradigms", *_FORECAST, "prediction"),
    *("paradigms", "one_parameter_set"),
)
_WHOLE = ("findings", *_COUNTS, "paradigms", "distance_paradigms", "participants")


@dataclass(frozen=True)
class Part:
    """Some experiments and datasets on which agents are ranked.

    Attributes:
        pattern: How its columns are named, with `{}` for the measure.
        columns: The measures that it has in the table.
    """

    envs: Sequence[str]
    labels: Sequence[str]
    pattern: str = "{}"
    columns: Sequence[str] = _OVERALL


class Leaderboard:
    """A folder that `compare` wrote.

    A mean or a sum exists only where all of its parts do, and a rank only for an agent that took
    every experiment of the part and beats guessing. So nothing is gained by refusing or failing.

    Attributes:
        record: The content of `matrix.json`.
        entries: By agent, then by environment ID.
        scores: Each agent's scores with its default settings, by environment ID.
        winners: The scores of the settings that won a search, in the same form.
        people: What the record says of each run of people that is predicted, by its label.
    """

    def __init__(self, folder: Path):
        self.folder, self.record = folder, read_record(folder, KIND)
        if not (entries := read_entries(folder)):
            raise UsageError(f"No agent has finished in {folder} yet. Repeat its command.")
        order = {name: place for place, name in enumerate(PARADIGMS.names())}
        envs = dict.fromkeys(plain_id(entry.env) for entry in entries)
        self.envs = sorted(envs, key=lambda env: order.get(env, len(order)))
        self.people = {about["label"]: about for about in self.record.get("people", ())}
        self.entries: dict[str, dict[str, Entry]] = {}
        self.scores: dict[str, dict[str, Scores]] = {}
        self.winners: dict[str, dict[str, Scores]] = {}
        for entry in entries:
            agent, env = entry.agent, plain_id(entry.env)
            self.entries.setdefault(agent, {})[env] = entry
            self.scores.setdefault(agent, dict.fromkeys(self.envs, NO_RUN))[env] = (
                Scores(failure=entry.refusal)
                if entry.refusal
                else read_scores(entry.folder(folder), agent)
            )
            if entry.searched:
                winner = read_scores(entry.folder(folder, WINNER), f"{agent}, {WINNER}")
                self.winners.setdefault(agent, {})[env] = winner

    @property
    def is_current(self) -> bool:
        return self.record.get("version", 1) == VERSION

    @cached_property
    def findings(self) -> dict[str, list[Finding]]:
        """By experiment. One about a paper's model may need probes that are left out here."""
        found = {}
        for env in self.envs:
            played = [own[env] for own in self.scores.values() if own[env].run]
            measured = {id for each in played for id, r in each.results.items() if r.estimate}
            shown = shown_findings(played[0].run or env if played else env)
            found[env] = [f for f in shown if f.source == "people" or f.id in measured]
        return found

    @cached_property
    def about_people(self) -> dict[str, list[Finding]]:
        return {env: [f for f in own if f.source == "people"] for env, own in self.findings.items()}

    def with_distance(self, envs: Sequence[str]) -> list[str]:
        """Return the experiments on which a distance can rest."""
        return [env for env in envs if counted(self.about_people[env])]

    def with_forecast(self, labels: Sequence[str]) -> list[str]:
        return [label for label in labels if "forecast" in self.references[label]]

    @cached_property
    def references(self) -> dict[str, dict[str, pd.DataFrame]]:
        """By dataset and measure, each held-out person's log-likelihood under each level."""
        stored = {k: prediction.read_references(self.folder, v) for k, v in self.people.items()}
        return {k: {m: pd.DataFrame(each) for m, each in own.items()} for k, own in stored.items()}

    def fit(self, agent: str, label: str) -> dict[str, Any]:
        """Return what `prediction.read_scores` does, or nothing if the agent has no run there."""
        about = self.people[label]
        played = self.scores[agent].get(about["env"], NO_RUN).run
        return prediction.read_scores(self.folder, about, agent) if played else {}

    @cached_property
    def played(self) -> dict[str, Row]:
        """The rows of the agents in the folder."""
        return {agent: self._row(agent) for agent in self.scores}

    @cached_property
    def rows(self) -> dict[str, Row]:
        """The same, with the published rows of all other agents."""
        others = published.read(self.about_people, self.people) if self.is_current else {}
        return self.played | {
            agent: row for agent, row in others.items() if agent not in self.played
        }

    @cached_property
    def groups(self) -> list[Part]:
        """The parts that have overall ranks. The classic experiments stand apart from the rest."""
        classic = [env for env in self.envs if env in CLASSICS]
        groups = filter(None, ([env for env in self.envs if env not in classic], classic))
        return [
            Part(envs, [k for k, about in self.people.items() if about["env"] in envs], pattern)
            for envs, pattern in zip(groups, ("{}", "classic_{}"), strict=False)
        ]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each agent, from the best forecast and distance; then the reference levels."""
        parts = list(self.groups)
        for env in self.envs:
            columns = [*_SKILL, *(("holds", "likeness_rank") if self.about_people[env] else ())]
            columns += [*(_DISTANCE if self.with_distance([env]) else ()), "participants"]
            parts.append(Part([env], (), "{}:" + _literal(env), columns))
        for label, about in self.people.items():
            columns = [*(_FORECAST if self.with_forecast([label]) else ()), "prediction"]
            parts.append(Part([about["env"]], [label], "{}:" + _literal(label), columns))
        table = pd.concat([self._columns(part) for part in parts], axis=1).dropna(how="all")
        controls = [agent for agent, row in self.rows.items() if row.reference]
        agents = table.drop([*controls, *LEVELS], errors="ignore").sort_values(
            ["forecast_rank", "distance_rank", "paradigms", "distance", "holds", "skill"],
            ascending=[True, True, False, True, False, False],
            kind="stable",
        )
        controls.sort(key=lambda agent: CONTROLS.index(agent) if agent in CONTROLS else -1)
        names = [*agents.index, *controls, *(name for name in LEVELS if name in table.index)]
        about_each = {
            "agent": names,
            "reference": [name not in agents.index for name in names],
            "published": [name in self.rows and self.rows[name].published for name in names],
        }
        parts_of = [pd.DataFrame(about_each), table.loc[names].reset_index(drop=True)]
        return pd.concat([*parts_of, pd.DataFrame({"version": [VERSION] * len(names)})], axis=1)

    def _row(self, agent: str) -> Row:
        outcomes, fits = {}, {}
        for env, entry in self.entries[agent].items():
            if (own := self.scores[agent][env]).run:
                guessing = self.scores.get(RANDOM, {}).get(env, NO_RUN)
                winner = self.winners.get(agent, {}).get(env, NO_RUN)
                outcomes[env] = Outcome.of(own, self.about_people[env], guessing, winner)
            else:
                outcomes[env] = Outcome(REFUSED if entry.refusal else FAILED)
        for label, levels in self.references.items():
            if stored := self.fit(agent, label):
                chance = levels.get("forecast", {}).get(CHANCE)
                fits[label] = Fitted.of(
                    stored, chance, levels.get("prediction", {}).get(HABIT_ALONE)
                )
        code = next(iter(self.entries[agent].values())).code or agent
        return Row(outcomes, fits, reference=code in CONTROLS)

    def _columns(self, part: Part) -> pd.DataFrame:
        cells = {agent: self._cells(row, part) for agent, row in self.rows.items()}
        cells |= self._levels(part)
        guessing = cells.get(RANDOM, {}).get("distance"), cells[CHANCE].get("forecast")
        chance = dict(zip(MEASURES, (Score(0), Score(0), *guessing), strict=True))
        rivals = [
            agent
            for agent, row in self.rows.items()
            if not row.reference and cells[agent]["paradigms"] == len(part.envs)
        ]
        for measure, level in chance.items():
            scores = {a: cells[a][measure] for a in rivals if cells[a].get(measure)}
            if measure == "distance":
                scores = {agent: Score.total([score], -1) for agent, score in scores.items()}
                level = level and Score.total([level], -1)
            scores = {a: score for a, score in scores.items() if not level or score.beats(level)}
            for agent, rank in ranks(scores, level.value if level else None).items():
                cells[agent][f"{measure}_rank"] = rank
        table = pd.DataFrame([*map(_flat, cells.values())], list(cells), part.columns)
        kinds = {n: "Int64" if n in _WHOLE or n.endswith("_rank") else float for n in part.columns}
        kinds |= {name: "boolean" for name in part.columns if name == "one_parameter_set"}
        return table.astype(kinds).rename(columns=part.pattern.format)

    def _cells(self, row: Row, part: Part) -> dict[str, Any]:
        outcomes = [row.on(env) for env in part.envs]
        played = [outcome for outcome in outcomes if not outcome.excuse]
        # Where the oracle earns no more than chance, nobody has a skill.
        skilled = [outcome for outcome in outcomes if outcome.excuse or outcome.skill]
        measured = [row.on(env) for env in self.with_distance(part.envs)]
        untuned = [each.distance_untuned for each in measured if each.distance_untuned is not None]
        settings = {outcome.settings for outcome in played}
        cells: dict[str, Any] = {n: sum(getattr(each, n) for each in played) for n in _COUNTS}
        cells = cells if played else {}
        cells |= {
            "findings": sum(len(self.about_people[env]) for env in part.envs),
            "paradigms": len(played),
            "participants": outcomes[0].participants,
            "one_parameter_set": (len(settings) == 1 and None not in settings)
            if played[1:]
            else None,
            "forecast": _total([row.fit(n).forecast for n in self.with_forecast(part.labels)]),
            "prediction": _sum([row.fit(label).prediction for label in part.labels]),
        }
        if played and cells["findings"] > cells["tuned"]:
            cells["likeness"] = Score(cells["holds"], above=cells["undecided"])
        if skill := _total([each.skill for each in skilled], mean=True):
            errors = [each.skill_error or 0 for each in skilled]
            cells |= {"skill": skill, "skill_error": np.linalg.norm(errors) / len(skilled)}
            cells["skill_after_search"] = np.mean([e.skill_after_search or 0 for e in skilled])
        if distance := _total([each.distance for each in measured], mean=True):
            cells |= {"distance": distance, "distance_paradigms": len(measured)}
            cells["distance_untuned"] = np.mean(untuned) if untuned else None
        return cells

    def _levels(self, part: Part) -> dict[str, dict[str, Any]]:
        cells: dict[str, dict[str, Any]] = {name: {} for name in LEVELS}
        cells[ORACLE]["skill"], cells[CHANCE]["skill"] = 1.0, 0.0
        apart = [
            halves.distance(counted(self.about_people[e])) for e in self.with_distance(part.envs)
        ]
        if (total := _sum(apart)) is not None:
            cells[halves.HALVES] = {
                "distance": total / len(apart),
                "distance_paradigms": len(apart),
            }
        forecasts = [self.references[n]["forecast"] for n in self.with_forecast(part.labels)]
        predictions = [self.references[n].get("prediction", {}) for n in part.labels]
        for name, own in cells.items():
            scores = [paired(t[name], t[CHANCE]) if name in t else None for t in forecasts]
            own["forecast"] = _total(scores)
            own["prediction"] = _sum([t[name].mean() if name in t else None for t in predictions])
        return cells


def _total(parts: Sequence[Score | None], mean: bool = False) -> Score | None:
    known = [part for part in parts if part]
    if not parts or len(known) < len(parts):
        return None
    return Score.total(known, 1 / len(known) if mean else 1)


def _sum(parts: Sequence[float | None]) -> float | None:
    return None if not parts or None in parts else sum(filter(None, parts))


def _flat(cells: Mapping[str, Any]) -> dict[str, Any]:
    """Give each score's value and interval columns of their own."""
    flat = dict(cells)
    for name, score in cells.items():
        if isinstance(score, Score):
            low, high = score.interval or (None, None)
            flat |= {name: score.value, f"{name}_low": low, f"{name}_high": high}
    return flat


def _literal(name: str) -> str:
    return name.replace("{", "{{").replace("}", "}}")
