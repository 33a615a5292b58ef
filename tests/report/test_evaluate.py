import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import mnemogym
from mnemogym.report.evaluate import evaluate

TRAIN = ("train", "--env", "EGO-Beukers-v0", "--jobs", 1, "--participants", 20)
TWO = ("--condition", "blocked", "--condition", "interleaved")
LEAD = "beukers-blocked-beats-interleaved"


def findings(folder):
    records = json.loads(Path(folder, "findings.json").read_text())
    return {(record["agent"], record["id"]): record for record in records}


def test_findings_are_measured_on_the_table_beside_people(cli):
    for agent in ("latent-cause", "random"):
        cli(*TRAIN, *TWO, "--agent", agent, "--out", agent)
    status, printed = cli("evaluate", "latent-cause", "random")
    assert status == 0 and LEAD in printed and "latent-cause/report.html" in printed
    found = findings("latent-cause")
    test = mnemogym.load("latent-cause").query("phase == 'test'")
    means = test.groupby("condition")["p_correct"].mean()
    lead = found["latent-cause", LEAD]
    assert lead["measured"] == pytest.approx(means["blocked"] - means["interleaved"])
    assert lead["difference"] == pytest.approx(lead["measured"] - (0.8919 - 0.6135))
    assert (lead["verdict"], lead["fitted"], lead["source"]) == ("holds", True, "people")
    assert found["random", LEAD]["reason"] == "Accuracy is at chance."
    unplayed = found["latent-cause", "beukers-early-accuracy"]
    assert (unplayed["verdict"], unplayed["measured"]) == ("not-applicable", None)
    page = Path("latent-cause/report.html").read_text()
    assert page.index("data:image/png") < page.index("Verdicts") < page.index("Run it again")
    assert all(
        link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="(.*?)"', page)
    )


def test_another_layout_gets_no_verdict_against_people(cli):
    cli(*TRAIN, *TWO, "--agent", "latent-cause", "--env-set", "layout=paper", "--out", "run")
    cli("evaluate", "run")
    assert findings("run")["latent-cause", LEAD]["reason"] == "It needs the option layout=human."


def test_users_text_stays_text_and_the_printed_command_repeats_the_run(cli, module):
    module(
        "mine",
        """
        class Named:
            def __init__(self, name=""): pass
            def act(self, observation): return [0.3, 0.7]
            def learn(self, observation, action, after): pass
        """,
    )
    text = "<script>x</script> [/b] $\\bad$ `touch x`"
    cli(*TRAIN, *TWO, "--agent", "mine:Named", "--set", f"name={text}", "--out", "my run")
    status, printed = cli("evaluate", "my run", "--label", text)
    page = Path("my run/report.html").read_text()
    assert status == 0 and "[/b]" in printed and "<script>" not in page

    words = shlex.split(evaluate("my run").commands[0])
    shutil.move("my run", "before")
    assert cli(*words[1:], "--jobs", 1)[0] == 0
    assert_frame_equal(mnemogym.load("my run"), mnemogym.load("before"))
