"""What decides whether a measure gets a verdict, and whether that verdict counts."""

import hashlib
import json
from dataclasses import fields, replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym import studies
from mnemogym.envs import CLASSICS, EXPERIMENTS, make_paradigm
from mnemogym.envs.flesch import Flesch
from mnemogym.errors import UsageError
from mnemogym.runs.run import Run
from mnemogym.studies import find_study, trials
from mnemogym.studies.accuracy import FinalAccuracy
from mnemogym.studies.estimate import mean
from mnemogym.studies.finding import Finding, above
from mnemogym.studies.measures import accuracy, answers, left_out
from mnemogym.studies.result import Tally, judge, tally
from mnemogym.studies.trials import Trials

REVALUATION, STORIES, TREES = "EGO-Momennejad-v0", "EGO-Beukers-v0", "EGO-Flesch-v0"
QUIET = {"jobs": 1, "progress": False}
VARIANTS = """
    from dataclasses import dataclass
    import mnemogym
    from mnemogym.envs.beukers import Beukers

    @dataclass(frozen=True)
    class Same(Beukers):
        '''Nothing changed.'''

    @dataclass(frozen=True)
    class Briefer(Beukers):
        '''Shorter blocks under the old name.'''
        CURRICULA = {**Beukers.CURRICULA, "blocked": "(A10 B10)x8"}

    mnemogym.register("Unchanged-v0", "story_variants:Same")
    mnemogym.register("Briefer-v0", "story_variants:Briefer")
"""


def results(data):
    return {result.finding.id: result for result in judge(data)}


def people(scores):
    """Return trials of the stories from {(participant, condition): test answers}."""
    rows = [
        {"participant": who, "condition": condition, "trial": trial, "phase": "test", "correct": x}
        for (who, condition), answered in scores.items()
        for trial, x in enumerate(answered)
    ]
    return Trials(pd.DataFrame(rows), STORIES)


def test_a_changed_design_is_measured_and_not_counted():
    options = {"relearning_trajectories": 3}
    changed = results(
        mnemogym.train("model-based", REVALUATION, participants=8, options=options, **QUIET)
    )
    partial = changed["momennejad-reversal-is-partial"]
    assert (partial.verdict, partial.cause, partial.marks) == (
        "not-applicable",
        "design",
        ("other design",),
    )
    assert partial.estimate.value > 0 and "relearning_trajectories=3" in partial.reason
    assert tally(changed.values()).total == 0
    assert changed["momennejad-choice-reward"].cause == "experiment"

    options = {"relearning_trajectories": 20}  # the default, spelt out
    same = results(
        mnemogym.train("model-based", REVALUATION, participants=8, options=options, **QUIET)
    )
    assert same["momennejad-reversal-is-partial"].verdict == "fails"


def test_a_tuned_verdict_is_shown_and_counted_apart():
    found = results(mnemogym.train("hybrid", REVALUATION, participants=8, **QUIET))
    tuned = [result for result in found.values() if result.fitted]
    assert {r.finding.id for r in tuned} == {
        "momennejad-ratio",
        "momennejad-reward-beats-transition",
    }
    assert all(r.verdict != "not-applicable" and not r.record()["counted"] for r in tuned)
    assert tally(tuned) == Tally(0, 0, 0, tuned=2, not_applicable=0)
    assert tally(found.values()).total == 4


def test_a_variant_inherits_findings_unless_its_sessions_differ(module, monkeypatch):
    monkeypatch.setattr(mnemogym.envs.PARADIGMS, "paths", dict(mnemogym.envs.PARADIGMS.paths))
    module("story_variants", VARIANTS)

    def level(env):
        run = mnemogym.train("latent-cause", env, participants=2, conditions="blocked", **QUIET)
        return results(run)["beukers-blocked-accuracy"]

    usual, same = level(STORIES), level("story_variants:Unchanged-v0")
    assert (same.estimate, same.verdict) == (usual.estimate, usual.verdict) and not same.cause
    run = mnemogym.train("random", "Briefer-v0", participants=2, conditions="blocked", **QUIET)
    del mnemogym.envs.PARADIGMS.paths["Briefer-v0"]  # as in another process
    assert "differs from that of EGO-Beukers-v0" in results(run)["beukers-blocked-accuracy"].reason
    older = Run(run.folder, {k: v for k, v in run.record.items() if k != "changes"})
    assert "after registering that variant" in results(older)["beukers-blocked-accuracy"].reason


@pytest.mark.parametrize("env", EXPERIMENTS)
def test_a_variant_that_pays_otherwise_has_another_design(env, monkeypatch):
    monkeypatch.setattr(mnemogym.envs.PARADIGMS, "paths", dict(mnemogym.envs.PARADIGMS.paths))
    usual = type(make_paradigm(env, {}))

    class Same(usual):
        pass

    class Generous(usual):
        def script(self, schedule):
            laid_out = super().script(schedule)
            return replace(laid_out, rewards=2 * laid_out.rewards)

    def reason(variant):
        mnemogym.register(f"Like{env}", variant)
        arguments = {"options": usual.SHORT, "conditions": usual().studied_conditions()[0]}
        run = mnemogym.train("random", f"Like{env}", participants=2, **arguments, **QUIET)
        return next(each for each in find_study(run).findings if each.design).design(run)

    assert reason(Same) == ""
    assert f"differs from that of {env} in reward" in reason(Generous)


def test_a_variant_that_draws_otherwise_is_not_counted(monkeypatch):
    monkeypatch.setattr(mnemogym.envs.PARADIGMS, "paths", dict(mnemogym.envs.PARADIGMS.paths))

    class Reversed(type(make_paradigm(TREES, {}))):
        def draw(self, rng):
            schedule = super().draw(rng)
            schedule["reward_if_accepted"][schedule["phase"] == "test"] *= -1
            return schedule

    mnemogym.register("Reversed-v0", Reversed)
    run = mnemogym.train("random", "Reversed-v0", participants=2, conditions="blocked", **QUIET)
    result = results(run)["flesch-blocked-accuracy"]
    assert (result.cause, result.estimate.value) == ("design", 0.5)


class NoCue(Flesch):
    def script(self, schedule):
        blind = super().script(schedule | {"garden": schedule["garden"] * 0})
        return replace(super().script(schedule), seen=blind.seen)


class Mirrored(Flesch):
    ENCODING_ONLY = True

    def script(self, schedule):
        script = super().script(schedule)
        return replace(script, seen={**script.seen, "stimulus": script.seen["stimulus"][:, ::-1]})


class MirroredAgain(Mirrored):
    pass


class MirroredWithoutCue(NoCue, Mirrored):
    pass


class DeclaredOverNoCue(NoCue):
    ENCODING_ONLY = True


class DeclaredAndUnpaid(Mirrored):
    ENCODING_ONLY = True

    def script(self, schedule):
        return replace(super().script(schedule), rewards=np.zeros((len(schedule["phase"]), 2)))


class Dark(Flesch):
    def picture(self, code):
        return super().picture(code) * 0


class HalfWithoutCue(NoCue):
    """The first seed's participant is in the half that keeps the cue."""

    def script(self, schedule):
        spared = schedule["garden"][0] == Flesch().draw(np.random.default_rng(0))["garden"][0]
        return (Flesch if spared else NoCue).script(self, schedule)


class Told(Flesch):
    def instructions(self):
        return "Leaves matter in the north, and branches in the south."


@pytest.mark.parametrize(
    ("variant", "options", "words"),
    [
        (NoCue, {}, "what is seen (stimulus)"),
        (HalfWithoutCue, {}, "what is seen (stimulus)"),
        (Mirrored, {}, ""),
        (MirroredAgain, {"observation": "blobs"}, ""),
        (MirroredWithoutCue, {}, "True` in NoCue"),
        (DeclaredOverNoCue, {}, "True` in NoCue"),
        (DeclaredAndUnpaid, {}, "in reward"),
        (Dark, {}, ""),
        (Dark, {"observation": "pixels"}, "what is seen (pictures)"),
        (Told, {}, "what is seen (instructions)"),
    ],
)
def test_a_change_to_what_is_seen_is_another_design_unless_declared(
    variant, options, words, monkeypatch
):
    monkeypatch.setattr(mnemogym.envs.PARADIGMS, "paths", dict(mnemogym.envs.PARADIGMS.paths))
    monkeypatch.delitem(gym.registry, f"{variant.__name__}-v0", raising=False)
    monkeypatch.setattr(Flesch, "conditions", lambda self: ("blocked",))  # for speed
    mnemogym.register(env := f"{variant.__name__}-v0", variant)
    table = people({("a", "blocked"): [1, 1, 0], ("b", "blocked"): [1, 1, 1]}).answers
    result = results(Trials(table, env, options))["flesch-blocked-accuracy"]
    assert result.cause == ("design" if words else "") and words in result.reason


def test_a_variant_beyond_a_measure_gets_the_reason_and_its_other_findings():
    table = people(
        {(who, c): [1, 1, who == "a"] for who in "ab" for c in ("blocked", "interleaved")}
    )
    tree = {"context": 3, "leafiness": 9, "branchiness": 9, "reward_if_accepted": 25}
    data = Trials(table.answers.assign(**tree), "ThreeGardens-v0")
    data.record.update(lineage=["ThreeGardens-v0", TREES], changes={})
    found = results(data)
    assert "written for EGO-Flesch-v0" in found["flesch-blocking-lowers-congruency"].reason
    assert found["flesch-blocked-accuracy"].estimate.value == pytest.approx(5 / 6)


def test_a_tier_is_not_held_to_people():
    table = people({("a", "blocked"): [1, 1, 0], ("b", "blocked"): [1, 1, 1]}).answers
    found = judge(Trials(table, "EGO-BeukersEasy-v0"))
    assert found and {result.cause for result in found} == {"design"}


@pytest.mark.parametrize(("test_trials", "cause"), [(200, ""), (50, "design")])
def test_imported_sessions_are_checked_against_the_design(test_trials, cause):
    paradigm, rng = make_paradigm(TREES, {"test_trials": test_trials}), np.random.default_rng(0)
    table = pd.concat(pd.DataFrame(paradigm.draw(rng)).assign(participant=name) for name in "abc")
    action = (table["reward_if_accepted"] > 0) ^ (rng.random(len(table)) < 0.1)
    table = table.assign(condition="blocked", trial=table.index, action=action.astype(int))
    result = results(mnemogym.import_trials(table, TREES))["flesch-blocked-accuracy"]
    assert result.cause == cause and result.estimate.value == pytest.approx(0.9, abs=0.06)
    assert not cause or "has 50 test steps, and one of the source study has 200" in result.reason


def test_equal_people_decide_nothing_until_they_are_many():
    def equal(n):
        groups = {"blocked": [1, 1], "interleaved": [1, 0]}
        return people({(f"{c}{i}", c): x for c, x in groups.items() for i in range(n)})

    found = results(equal(2))
    assert {result.verdict for result in found.values()} == {"undecided", "not-applicable"}
    assert found["beukers-blocked-beats-interleaved"].estimate.interval is None
    # Clopper and Pearson's interval for 2 of 2 begins at 0.158.
    assert found["beukers-blocked-accuracy"].estimate.interval == pytest.approx(
        (0.158, 1), abs=1e-3
    )
    assert results(equal(100))["beukers-blocked-accuracy"].verdict == "fails"


def test_an_interval_of_accuracy_ends_at_1():
    estimate = FinalAccuracy("blocked")(people({(i, "blocked"): [1, i > 0] for i in range(4)}))
    assert estimate.value + estimate.error > 0.99 and estimate.interval[1] == 1


def test_whoever_answered_nothing_is_named_and_left_out():
    nan = np.nan
    table = pd.DataFrame(
        {
            "participant": [*"aabbcc", "d"],
            "phase": ["train", "test"] * 3 + ["train"],
            "action": [1, 1, nan, 0, nan, nan, 1],
            "correct": [1, 1, 0, 0, 0, 0, 1],
        }
    ).assign(condition="blocked", trial=range(7))
    data = Trials(table, STORIES)
    assert accuracy(data, condition="blocked", phase="test").tolist() == [1, 0]
    assert set(answers(data)["participant"]) == set("abd")
    silent, untested = left_out(data)
    assert silent.endswith("nothing: c (blocked).") and untested.endswith("test: d (blocked).")


class Leaning:
    """Leans to the right, and logs columns and a representation under names that we use."""

    def act(self, observation):
        return [0.3, 0.7]

    def learn(self, observation, action, after):
        pass


class Logging(Leaning):
    def columns(self):
        names = ("preference", "score", "unit", "retrieved", "choice", "card_familiarity")
        return dict.fromkeys(names, 9.0)

    def representations(self, catalogue):
        return {"hidden": np.ones(7), "context": np.ones(7)}


@pytest.mark.parametrize(
    "env", [REVALUATION, "EpisodicPolicy-DuncanShohamy-v0", "Sparsity-Triads-v0"]
)
def test_what_an_agent_logs_moves_no_finding(env):
    plain, logging = (
        [
            (r.estimate, r.verdict)
            for r in judge(mnemogym.train(agent, env, participants=3, **QUIET))
        ]
        for agent in (Leaning, Logging)
    )
    assert plain == logging


def test_own_curricula_get_rows_that_no_tally_counts():
    scores = {"blocked": [1, 0, 0, 1], "mine": [1, 1, 1, 0], "yours": [1, 0, 0, 0]}
    table = people({(f"{c}{i}", c): [*x, i] for c, x in scores.items() for i in (0, 1)}).answers
    found = judge(Trials(table, STORIES, {"curriculum": "mine=A5 B5; yours=I10"}))
    own = {r.finding.id: r.estimate.value for r in found if r.finding.source == "user"}
    expected = {"mine-beats-yours": 0.4, "mine-beats-blocked": 0.2, "yours-beats-blocked": -0.2}
    assert own == pytest.approx(expected)
    assert (
        tally(found[:3]) == Tally(0, 0, 0, 0, 0) and found[0].finding.figure == "beukers-accuracy"
    )


def test_a_finding_from_python_takes_the_run_and_replaces_its_earlier_self(monkeypatch):
    monkeypatch.setattr(studies, "_REGISTERED", [])

    def rightwards(run):
        return mean(run.table(asked=True).set_index("participant")["p_action_1"])

    mine = Finding(
        "leans", "It leans to the right.", "model", "Me", rightwards, above(0.9), pattern=False
    )
    run = mnemogym.train(Leaning, REVALUATION, participants=2, **QUIET)
    for rule, verdict in ((above(0.9), "fails"), (above(0.6), "holds")):
        mnemogym.register_study(replace(mine, rule=rule), REVALUATION)
        assert [r.verdict for r in judge(run) if r.finding.id == "leans"] == [verdict]
    with pytest.raises(UsageError, match="built in"):
        mnemogym.register_study(replace(mine, id="momennejad-ratio"), REVALUATION)
    with pytest.raises(UsageError, match="EGO-Beukers-v0"):
        mnemogym.register_study(mine, "EGO-Beuker-v0")
    with pytest.raises(UsageError, match="env="):
        mnemogym.register_study(mine)


def test_a_run_read_in_parts_gives_the_measures_of_its_whole_table(monkeypatch):
    monkeypatch.setattr("mnemogym.studies.estimate.RESAMPLES", 10)
    monkeypatch.setattr("mnemogym.runs.run._ROWS_AT_ONCE", 1)
    conditions = ["blocked", "interleaved"]
    run = mnemogym.train(Leaning, TREES, participants=70, conditions=conditions, **QUIET)
    assert len(list(trials.parts(run, "blocked"))) > 1
    whole = Trials(run.table(), TREES, agent="mine", unit=["condition", "participant"])
    in_parts, at_once = ([r.estimate and r.estimate.value for r in judge(x)] for x in (run, whole))
    assert in_parts == pytest.approx(at_once) and "answers" not in vars(run)


@pytest.mark.parametrize("env", EXPERIMENTS)
def test_every_option_is_named_by_a_finding_or_known_to_leave_the_design_alone(env):
    harmless = {"condition", "shuffle_roles", "curriculum", "correlation"}  # they pick conditions
    harmless |= {"observation", "cue_width", "objects", "shapes_file", "cache_dir"}  # the encoding
    harmless |= {"lists", "validation_trials", "context_tests"}
    named = {name for finding in find_study(env).findings for name in finding.options}
    assert {spec.name for spec in fields(make_paradigm(env, {}))} - harmless == named


@pytest.mark.parametrize(("envs", "pinned"), [(EXPERIMENTS, "adc8696e"), (CLASSICS, "0dbb003e")])
def test_the_version_rises_with_any_change_of_a_rule(envs, pinned):
    rules = [
        (f.id, f.rule.text, f.published, sorted(f.options), [each.claim for each in f.requires])
        for env in envs
        for f in find_study(env).findings
    ]
    digest = hashlib.sha256(json.dumps(rules).encode()).hexdigest()[:8]
    assert (studies.VERSION, digest) == (4, pinned)
