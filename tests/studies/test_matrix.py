import json
import re
from pathlib import Path

from mnemogym.leaderboard.matrix import stored_pairs
from mnemogym.runs.run import Run

# It looks up what followed a state, unless `blind`; and it cannot cope with payoffs.
AGENT = """
import numpy as np

class Lookup:
    SEARCH = {"blind": (True, False)}

    def __init__(self, task, blind=True):
        assert task.goal == "match", "no payoffs, please"
        self.blind, self.links = blind, np.zeros((task.size("stimulus"), task.size("feedback")))

    def act(self, observation):
        known = observation["stimulus"] @ self.links
        lead = 0 if self.blind else known @ (observation["option_1"] - observation["option_0"])
        return [0.5 - np.sign(lead) / 2, 0.5 + np.sign(lead) / 2]

    def learn(self, observation, action, after):
        self.links += np.outer(observation["stimulus"], after["feedback"])
"""


def test_a_users_agent_is_searched_judged_and_set_beside_ours(cli, module):
    module("mine", AGENT)
    words = ("compare", "--env", "Sparsity-Triads-v0,EGO-Momennejad-v0", "--participants", 5)
    for agent in ("mine:Lookup", "successor"):
        status, printed = cli(*words, "--agent", agent, "--jobs", 1, "--out", "grid")
        assert status == 0
    assert "at chance" in printed
    pairs = {(pair.row, pair.env.split("-")[1]): pair for pair in stored_pairs(Path("grid"))}
    assert pairs["successor", "Momennejad"].home and pairs["successor", "Momennejad"].tuned is None
    assert pairs["successor", "Triads"].refusal

    searched = pairs["mine:Lookup", "Triads"]
    assert searched.tuned == {"blind": False}
    seeds = [
        Run(searched.folder(Path("grid"), name)).record["seed"] for name in ("search-1", "tuned")
    ]
    assert seeds[0] != seeds[1]

    records = json.loads(Path("grid/findings.json").read_text())
    verdicts = {(record["label"], record["id"]): record["verdict"] for record in records}
    assert verdicts["mine:Lookup", "triads-studied-beats-inferred"] == "not-applicable"
    assert verdicts["mine:Lookup, tuned", "triads-studied-beats-inferred"] == "holds"
    # The successor representation follows rewards, and cannot follow transitions.
    assert verdicts["successor", "momennejad-reward-revalues"] == "holds"
    assert verdicts["successor", "momennejad-transition-revalues"] == "fails"

    page = Path("grid/report.html").read_text()
    assert "no payoffs, please" in page and "human numbers" in page
    links = set(re.findall(r'href="#(.*?)"', page))
    assert links <= set(re.findall(r'id="(.*?)"', page)) and any("figure-" in to for to in links)
