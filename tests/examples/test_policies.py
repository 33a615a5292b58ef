import json
import runpy
from pathlib import Path

import pytest

import mnemogym

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("agent", "budget"),
    [("sb3_policy:TrainedPPO", {"steps": 2000}), ("torch_policy:TrainedGRU", {"rounds": 1})],
)
def test_a_policy_is_trained_and_scored_through_the_findings(folder, monkeypatch, agent, budget):
    name = agent.partition(":")[0]
    monkeypatch.syspath_prepend(EXAMPLES)
    main = runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]
    main(folder / "out", participants=2, conditions=("blocked",), **budget)
    findings = json.loads((folder / "out/sessions/findings.json").read_text())
    assert {finding["agent"] for finding in findings} == {agent}
    assert any(finding["measured"] is not None for finding in findings)
    assert mnemogym.load(folder / "out/sessions")["p_action_1"].nunique() > 10
    with pytest.raises(SystemExit, match="exists"):
        main(folder / "out")


def test_a_memory_module_is_compared_with_ours_on_equal_steps(folder, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    main = runpy.run_path(str(EXAMPLES / "sb3_own_memory.py"))["main"]
    main(("EGO-MomennejadEasy-v0",), steps=280, models=1, out=folder)
    records = [json.loads(file.read_text()) for file in sorted(folder.glob("*/*/run.json"))]
    assert [r["settings"]["memory"] for r in records] == [None, "sb3_own_memory:LearnedAttention"]
    assert records[0]["pretraining"] == records[1]["pretraining"]
    assert capsys.readouterr().out.count("Suite score") == 2
