"""Whatever changes a score must raise the leaderboard's version.

After such a change, raise `leaderboard.VERSION` (and `studies.VERSION` if a finding changed), run
this file as a script to pin the new version, and publish again as docs/comparison.md describes.
"""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from zlib import crc32

import numpy as np
import pytest
from scipy.special import softmax

import mnemogym
from mnemogym import studies
from mnemogym.agents import agent_name
from mnemogym.core import play as core
from mnemogym.envs import CLASSICS, EXPERIMENTS
from mnemogym.envs.sessions import lay_out
from mnemogym.errors import UsageError
from mnemogym.leaderboard import VERSION, play, prediction, published
from mnemogym.leaderboard.protocol import Budget, default_job, search_jobs, usual_agents
from mnemogym.leaderboard.ranking import Leaderboard
from mnemogym.leaderboard.scores import shown_findings
from mnemogym.runs.workers import Workers

PINNED = Path(__file__).with_name("pinned.json")
IDS = [*EXPERIMENTS, *CLASSICS]
ADVICE = "A score has changed. See the top of this file."


class Probe:
    """A delta rule, which stands for any agent that stays as it is."""

    def __init__(self, task, rng):
        self.earns, self.gain = task.goal == "earn", rng.uniform(2, 8)
        self.keys = task.option_keys
        cue = task.size("option_0" if self.earns else "stimulus")
        self.weights = np.zeros((cue, task.size("feedback")))

    def act(self, observation):
        options = np.array([observation[key] for key in self.keys])
        expected = self.weights[:, -1] if self.earns else observation["stimulus"] @ self.weights
        return softmax(self.gain * options @ expected)

    def learn(self, observation, action, after):
        if after["feedback_shown"].any():
            cue = observation[f"option_{action}" if self.earns else "stimulus"]
            error = after["feedback"] - cue @ self.weights
            self.weights += 0.3 * np.outer(cue, error) / max(cue @ cue, 1)


def digest(*values):
    return crc32(json.dumps(values, sort_keys=True, default=str).encode())


def first_answers(job):
    """Return one participant's for at least 250 steps, and 50 past the first question."""
    (session,) = job.design.sessions(job.design.conditions[0], [0])
    asked = lay_out(session.paradigm, session.schedule).seen["asked"]
    steps = max(250, np.argmax(asked) + 50)
    played = core.play(job.player, [session], pause=lambda p: p.main.sessions.t >= steps).main
    return played.probabilities()[: played.sessions.t, 0, 1]


def what_it_gets(agent):
    """Return a digest of an agent's job on each paradigm, and the start of its answers."""
    found = {}
    for env in IDS:
        try:
            job = default_job(agent, env, Budget())
        except UsageError:
            continue
        player, searched = job.player, [each.settings for each in search_jobs(job)]
        chosen = {**player.preset.options, **job.options}, player.preset.tuned_on, searched
        found[env] = digest(asdict(player.config), job.design.participants, job.training, *chosen)
        if not job.training and "answers" not in found:
            found["answers"] = float(np.abs(first_answers(job) - 0.5).mean())
    return found


def scores(folder):
    """Return every number on the leaderboard of the probe, which also stands in for people."""
    env, quiet = "Sparsity-Triads-v0", {"progress": False}
    run = mnemogym.train(Probe, env, conditions=["hybrid"], participants=4, seed=1, jobs=1, **quiet)
    trials = run.table().drop(columns=["p_action_1", "p_correct", "correct", "reward"])
    people = mnemogym.import_trials(trials, env, out=folder / "lab", **quiet)
    agent, board = agent_name(Probe), folder / "board"
    play.compare([agent], IDS, board, Budget(2), Workers(1, **quiet), [people])
    board = Leaderboard(board)
    board.rows = board.played  # the published rows would move its ranks
    table = board.table.replace({"agent": {agent: "probe"}}).set_index("agent")
    cells = table.drop(columns=["version", "reference", "published"]).astype(float).stack().dropna()
    found = {" ".join(place): value for place, value in cells.items()}
    results = (r for each in board.scores[agent].values() for r in each.results.values())
    for result in (r for r in results if r.finding.source == "people"):
        finding, estimate = result.finding, result.estimate
        rule = (
            finding.rule.text,
            finding.published,
            finding.published_sd,
            finding.derived,
            result.verdict,
        )
        found[finding.id] = digest(*rule)
        if estimate:
            found[f"{finding.id} measured"] = estimate.value
            found[f"{finding.id} error"] = estimate.error or 0.0
    fitting = asdict(prediction.BUDGET), prediction.DATASETS
    return found | {"fitting": digest(*fitting), "findings": studies.VERSION}


def same(found, pinned):
    """Digests must be equal, and measures may differ as another processor rounds."""
    return found == pytest.approx(pinned, abs=2e-3, rel=0)


def test_the_pinned_version_is_the_present_one():
    assert json.loads(PINNED.read_bytes())["version"] == VERSION, ADVICE


def test_the_package_ships_this_versions_rows_of_every_agent(monkeypatch):
    monkeypatch.setattr(published, "FILE", Path(published.__file__).with_name("published.json"))
    findings = {env: [f for f in shown_findings(env) if f.source == "people"] for env in IDS}
    rows = published.read(findings, {})
    assert rows.keys() == set(usual_agents()), ADVICE
    assert all(row.outcomes.keys() == set(IDS) for row in rows.values()), ADVICE


def test_the_same_agent_gets_the_same_scores(folder):
    pinned = json.loads(PINNED.read_bytes())["scores"]
    assert scores(folder) == pytest.approx(pinned, abs=2e-3, rel=0), ADVICE


@pytest.mark.parametrize("agent", json.loads(PINNED.read_bytes())["agents"])
def test_a_built_in_agent_gets_the_same_work_and_answers_alike(agent):
    pinned = json.loads(PINNED.read_bytes())["agents"][agent]
    assert what_it_gets(agent) == pytest.approx(pinned, abs=2e-3, rel=0), ADVICE


if __name__ == "__main__":
    held = json.loads(PINNED.read_bytes())
    with tempfile.TemporaryDirectory() as scratch:
        now = {"scores": scores(Path(scratch))}
    now["agents"] = {agent: what_it_gets(agent) for agent in usual_agents()}
    kept = [(now["agents"].get(agent, {}), own) for agent, own in held["agents"].items()]
    unchanged = all(same(*each) for each in [*kept, (now["scores"], held["scores"])])
    if held["version"] >= VERSION and not unchanged:  # a new agent changes no score
        raise SystemExit("Scores have changed. Raise leaderboard.VERSION first.")
    PINNED.write_text(json.dumps({"version": VERSION, **now}, indent=1) + "\n")
