"""A leaderboard's folder, for reading: each agent's scores, and the table that ranks them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mnemogym.envs import PARADIGMS, plain_id
from mnemogym.errors import UsageError
from mnemogym.fitting.models import CHANCE
from mnemogym.fitting.references import HABIT, MIXTURE, RATES
from mnemogym.leaderboard import VERSION, halves
from mnemogym.leaderboard.folder import KIND, WINNER, Entry, read_entries
from mnemogym.leaderboard.prediction import result_file
from mnemogym.leaderboard.protocol import RANDOM
from mnemogym.leaderboard.scores import Scores, read_scores, shown_findings
from mnemogym.records import read_record, read_result
from mnemogym.studies.finding import Finding
from mnemogym.studies.result import Result, tally

ORACLE = "oracle"
_LEVELS = (ORACLE, halves.HALVES, HABIT, MIXTURE, RATES, RANDOM, CHANCE)
NOT_PLAYED = Scores(failure="It was not played on this paradigm.")
_COLUMNS = (
    *("agent", "reference", "skill", "skill_error", "skill_rank", "skill_after_search"),
    *("findings", "holds", "fails", "undecided", "tuned", "tuned_holds", "likeness_rank"),
    *("distance", "distance_untuned", "distance_rank", "prediction", "prediction_rank"),
    *("paradigms", "one_parameter_set"),
)
_WHOLE = ("findings", "holds", "fails", "undecided", "tuned", "tuned_holds", "paradigms")


class Leaderboard:
    """A folder that `compare` wrote.

    Where an agent refused a paradigm, failed on it or was not played, it scores as chance does.
    So all agents are ranked on the same paradigms and findings.

    Attributes:
        record: The content of `matrix.json`.
        entries: By agent, then by paradigm.
        scores: Those of each agent's defaults, likewise.
        winners: Those of the settings that won a search, likewise.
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
            self.scores.setdefault(agent, dict.fromkeys(self.envs, NOT_PLAYED))[env] = (
                Scores(failure=entry.refusal)
                if entry.refusal
                else read_scores(entry.folder(folder), agent)
            )
            if entry.searched:
                winner = read_scores(entry.folder(folder, WINNER), f"{agent}, {WINNER}")
                self.winners.setdefault(agent, {})[env] = winner

    @cached_property
    def findings(self) -> dict[str, list[Finding]]:
        """By paradigm. One about a paper's model may need probes that are left out here."""
        found = {}
        for env in self.envs:
            played = [own[env] for own in self.scores.values() if own[env].run]
            measured = {id for each in played for id, r in each.results.items() if r.estimate}
            shown = shown_findings(played[0].run or env if played else env)
            found[env] = [f for f in shown if f.source == "people" or f.id in measured]
        return found

    def about_people(self, env: str) -> list[Finding]:
        return [finding for finding in self.findings[env] if finding.source == "people"]

    def results(self, agent: str, envs: Sequence[str] = ()) -> list[Result]:
        """Return an agent's results on the findings about people."""
        own = (self.scores[agent][env].results.values() for env in envs or self.envs)
        return [result for each in own for result in each if result.finding.source == "people"]

    def distance(self, agent: str, env: str, tuned: bool = True) -> float:
        """Return the mean over a paradigm's findings, with or without those it was tuned on."""
        own, coin = self.scores[agent][env], self.scores.get(RANDOM, {}).get(env, NOT_PLAYED)
        left_out = () if tuned or not own.run else own.run.record["tuned_on"]
        distances = []
        for finding in self._graded(env):
            found = (each.results[finding.id].distance for each in (own, coin) if each.run)
            if finding.id not in left_out:
                distances.append(next((d for d in found if d is not None), np.nan))
        return _mean(distances)

    def _graded(self, env: str) -> list[Finding]:
        """Return the findings that have a published value and a spread between people."""
        return [f for f in self.about_people(env) if f.published is not None and f.published_sd]

    def references(self, label: str) -> pd.DataFrame:
        """Return each held-out person's log-likelihood under each reference level."""
        return pd.DataFrame(read_result(result_file(self.folder, self.people[label])) or {})

    def fit(self, agent: str, label: str) -> dict[str, Any]:
        """Return the fitted `values` and each person's `scores`, or a `failure`, or nothing."""
        if failure := self.scores[agent].get(self.people[label]["env"], NOT_PLAYED).failure:
            return {"failure": failure}
        return read_result(result_file(self.folder, self.people[label], agent)) or {}

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each agent and reference level, from the nearest to people."""
        table = pd.DataFrame([*map(self._agent, self.scores), *self._levels()])
        extra = sorted((name for name in table if ":" in name), key=lambda n: n.partition(":")[0])
        table = table.reindex(columns=[*_COLUMNS, *extra]).assign(version=VERSION)
        ranked = table[~table["reference"]]
        ties = ranked["distance"].rank(method="min", na_option="bottom") / (1 + len(ranked))
        better = {
            "skill": ranked["skill"],
            "likeness": (ranked["holds"] - ties).where(ranked["findings"] > 0),
            "distance": -ranked["distance"],
            "prediction": ranked["prediction"],
        }
        for name, values in better.items():
            table[f"{name}_rank"] = values.astype(float).rank(method="min", ascending=False)
        counts = [n for n in table if n.endswith("_rank") or n.startswith("participants:")]
        table = table.astype(dict.fromkeys([*_WHOLE, *counts], "Int64"))
        table = table.astype({"one_parameter_set": "boolean"})
        agents = table.loc[ranked.index].sort_values(["distance", "likeness_rank", "skill_rank"])
        levels = table[table["reference"]].set_index("agent", drop=False)
        levels = levels.loc[[name for name in _LEVELS if name in levels.index]]
        return pd.concat([agents, levels], ignore_index=True)

    def _agent(self, agent: str) -> dict[str, Any]:
        scores, results = self.scores[agent], self.results(agent)
        runs = {env: each.run for env, each in scores.items() if each.run}
        counts, skills = tally(results), [each.skill for each in scores.values() if each.skill]
        winners = {env: each for env, each in self.winners.get(agent, {}).items() if each.run}
        graded = [env for env in self.envs if self._graded(env)]
        untuned = [self.distance(agent, env, tuned=False) for env in graded]
        settings = [None if run.pretrained else run.settings for run in runs.values()]
        row = {
            "agent": agent,
            "reference": agent == RANDOM,
            "skill": self._skill(scores.values()),
            "skill_error": np.linalg.norm([s.error or 0 for s in skills]) / len(self.envs),
            "skill_after_search": self._skill((scores | winners).values()),
            "findings": sum(len(self.about_people(env)) for env in self.envs),
            "holds": counts.holds,
            "fails": counts.fails,
            "undecided": counts.undecided,
            "tuned": counts.tuned,
            "tuned_holds": sum(result.fitted and result.verdict == "holds" for result in results),
            "distance": _mean(self.distance(agent, env) for env in graded),
            "distance_untuned": _mean(value for value in untuned if not np.isnan(value)),
            "prediction": np.nan,
            "paradigms": len(runs),
            # A pretrained agent has other weights on each paradigm.
            "one_parameter_set": (
                all(each is not None and each == settings[0] for each in settings)
                if len(runs) > 1
                else None
            ),
        }
        for env, each in scores.items():
            row[f"skill:{env}"] = each.skill.value if each.skill else np.nan
            row[f"participants:{env}"] = each.run.record["participants"] if each.run else np.nan
            if env in graded:
                row[f"distance:{env}"] = self.distance(agent, env) if each.run else np.nan
        fits = {label: self.fit(agent, label) for label in self.people}
        total = 0.0
        for label, fit in fits.items():
            row[f"prediction:{label}"] = own = _mean(fit.get("scores", {}).values())
            total += _mean(self.references(label).get(CHANCE, ())) if "failure" in fit else own
        if any("scores" in fit for fit in fits.values()):
            row["prediction"] = total
        return row

    def _skill(self, scores: Iterable[Scores]) -> float:
        return _mean(each.skill.value if each.skill else 0.0 for each in scores)

    def _levels(self) -> list[dict[str, Any]]:
        rows: dict[str, dict[str, Any]] = {ORACLE: {"skill": 1.0}, CHANCE: {"skill": 0.0}}
        apart = {
            f"distance:{env}": _mean(d for f in graded if (d := halves.distance(f)) is not None)
            for env in self.envs
            if (graded := self._graded(env))
        }
        if apart:
            ids = [finding.id for env in self.envs for finding in self.about_people(env)]
            split = halves.stored()[halves.stored().index.isin(ids)]
            holds, fails = (round(split[verdict].sum()) for verdict in ("holds", "fails"))
            counts = {"holds": holds, "fails": fails, "undecided": len(split) - holds - fails}
            rows[halves.HALVES] = apart | {"distance": _mean(apart.values())}
            rows[halves.HALVES] |= (counts | {"findings": len(split)}) if len(split) else {}
        if self.people:
            levels = pd.DataFrame({label: self.references(label).mean() for label in self.people})
            for level, means in levels.iterrows():
                own = means.add_prefix("prediction:").to_dict()
                rows.setdefault(str(level), {}).update(own, prediction=means.sum(skipna=False))
        return [{"agent": name, "reference": True, **row} for name, row in rows.items()]


def _mean(values: Iterable[float]) -> float:
    listed = list(values)
    return float(np.mean(listed)) if listed else np.nan
