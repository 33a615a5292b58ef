import pytest

import mnemogym
from mnemogym.errors import UsageError
from mnemogym.papers.reproduce import Arms

ARM, OTHER = "revaluation-model-based", "revaluation-successor"


def reproduce(arms, participants, **more):
    more |= {"out": "paper", "jobs": 1, "progress": False}
    return mnemogym.reproduce("ego", arms=arms, participants=participants, **more)


def test_a_reproduction_grows_by_participants_and_says_what_was_not_played(folder):
    assert reproduce(ARM, 2, shard="0/1") is None
    table = reproduce(ARM, 3).table.set_index("id")
    assert table.loc["momennejad-reward-revalues", "n"] == 3
    assert set(table["cause"][table["measured"].isna()]) == {"not-played"}
    assert "momennejad-choice-reward" not in table.index  # it is of the other experiment
    with pytest.raises(UsageError, match="its seed is 0, not 1"):
        reproduce(ARM, 3, seed=1)


def test_a_stopped_extension_leaves_the_finished_runs_readable(folder, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    reproduce(ARM, 2, shard="0/1")
    monkeypatch.setattr("mnemogym.runs.simulate.store_chunk", stop)
    with pytest.raises(KeyboardInterrupt):
        reproduce(OTHER, 2)
    assert {r.agent for r in Arms("paper").results() if r.estimate} == {"model-based"}
