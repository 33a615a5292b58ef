import json
import runpy
from pathlib import Path

import pytest

import mnemogym

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "budget"), [("sb3_policy", {"steps": 2000}), ("torch_policy", {"rounds": 1})]
)
def test_a_policy_is_trained_and_scored_through_the_findings(folder, monkeypatch, name, budget):
    monkeypatch.syspath_prepend(EXAMPLES)
    main = runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]
    main(folder / "out", participants=2, conditions=("blocked",), **budget)
    findings = json.loads((folder / "out/sessions/findings.json").read_text())
    assert {finding["agent"] for finding in findings} == {f"{name}:Participant"}
    assert any(finding["measured"] is not None for finding in findings)
    assert mnemogym.load(folder / "out/sessions")["p_action_1"].nunique() > 10
    with pytest.raises(SystemExit, match="exists"):
        main(folder / "out")
