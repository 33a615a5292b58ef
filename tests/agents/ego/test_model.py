from pathlib import Path

import numpy as np
import pytest
import torch

import mnemogym
from mnemogym.agents import find_model
from mnemogym.errors import AgentError, UsageError

STORIES, TREES, REVALUATION = "EGO-Beukers-v0", "EGO-Flesch-v0", "EGO-Momennejad-v0"
FEW_STORIES = {"curriculum": "few=A3 B3", "test_stories": 1}

LAYERS = """
import torch
from torch import nn

class Leaky(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.eye(outputs, inputs))

    def forward(self, stimulus, state):
        state = (state + stimulus.tanh()) / 2
        return self.weight @ state, state

class Gru(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.cell, self.state_size = nn.GRUCell(inputs, outputs), outputs

    def forward(self, stimulus, state):
        state = self.cell(stimulus, state)
        return state, state

class Short(Leaky):
    def forward(self, stimulus, state):
        return stimulus[:2], state

class Branching(Leaky):
    def forward(self, stimulus, state):
        return (stimulus if stimulus.sum() > 0 else state), state

class Plain:
    pass
"""


@pytest.fixture
def layers(tmp_path, monkeypatch):
    (tmp_path / "some_layers.py").write_text(LAYERS)
    monkeypatch.syspath_prepend(tmp_path)


def test_a_read_by_hand(play):
    # With no gate and no learning the context is the state, so a read compares states twice.
    settings = {"gate_bias": -50, "learning_rate": 0, "retrieval_temperature": 0.5}
    states, following = [0, 1, 0, 0], [5, 6, 5, 6]
    schedule = {"story": [0] * 4, "state": states, "next_state": following}
    schedule |= {"left": [-1, -1, -1, 5], "right": [-1, -1, -1, 6]}
    run = play(STORIES, [0], "paper", settings, schedules=[schedule])
    # Two memories of 0 -> 5 match with exp(2) each, and one of 1 -> 6 with exp(0).
    assert run.p_action_1[0, 3] == pytest.approx(1 / (1 + 2 * np.exp(2)))


def test_an_answer_does_not_depend_on_what_follows(play):
    (schedule,) = play(STORIES, [0], **FEW_STORIES).schedules
    changed = {name: values.copy() for name, values in schedule.items()}
    changed["next_state"][-1] = schedule["left"][-1] + schedule["right"][-1]
    changed["next_state"][-1] -= schedule["next_state"][-1]
    run = play(STORIES, [0, 0], schedules=[schedule, changed])
    assert run.p_action_1[0, -1] == run.p_action_1[1, -1] != 0.5
    assert run.raw_last[:, -1].sum() > 1.1  # the last pass has seen either answer


def test_probes_leave_no_mark_on_the_context(play):
    few, many = (play(REVALUATION, [0], None, {"rollouts": n, "noise": 0}) for n in (1, 7))
    np.testing.assert_array_equal(few.numbers["context"], many.numbers["context"])
    assert (few.numbers["context"].any(axis=2) == ~few.asked).all()


def test_temperature_grades_the_choice_and_nothing_else(play):
    hard, soft = (play(TREES, [0], None, {"temperature": t}) for t in (0, 0.5))
    assert set(hard.p_action_1[0]) == {0, 1}
    np.testing.assert_allclose(soft.p_action_1, 1 / (1 + np.exp(-2 * hard.preference)), 1e-5)


def test_chained_reads_link_objects_that_were_never_shown_together(play):
    chained, single = (play("Sparsity-Triads-v0", range(10), None, s) for s in ({}, {"reads": 1}))
    unseen = chained.test & (chained.pair == "AC")
    assert chained.p_correct[unseen].mean() > 0.9
    assert single.p_correct[unseen].mean() < 0.65


@pytest.mark.parametrize(
    "env",
    [
        "Sparsity-GraphDistance-v0",
        "EpisodicPolicy-DuncanShohamy-v0",
        "EpisodicPolicy-LuckyColor-v0",
    ],
)
def test_it_beats_chance_away_from_home(play, env):
    run = play(env, range(10))
    assert np.nanmean(run.p_correct[run.test]) > 0.58


def test_a_swapped_layer_that_copies_the_stock_one_gives_its_numbers(play, layers):
    stock = play(STORIES, [0, 1], "paper", {"gate_bias": 0}, **FEW_STORIES)
    own = play(STORIES, [0, 1], "paper", {"context": "some_layers:Leaky"}, **FEW_STORIES)
    for name, values in stock.numbers.items():
        np.testing.assert_allclose(own.numbers[name], values, 1e-5, 1e-6, err_msg=name)


@pytest.mark.filterwarnings("ignore:There is a performance drop")  # PyTorch loops over GRU cells
@pytest.mark.parametrize("layer", ["custom_context:LearntGate", "some_layers:Gru"])
def test_a_swapped_layer_learns_from_its_participants_own_seed(play, layers, monkeypatch, layer):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples")
    settings, own = {"context": layer}, [{"learning_rate": 0}, {}, {}]
    global_state = torch.get_rng_state()
    together = play(STORIES, [0, 0, 1], "paper", settings, own, **FEW_STORIES)
    assert torch.equal(global_state, torch.get_rng_state())
    torch.rand(1)
    alone = play(STORIES, [1], "paper", settings, **FEW_STORIES)
    np.testing.assert_allclose(alone.raw_first[0], together.raw_first[2], atol=1e-6)
    for name, (still, learnt, other) in together.cohort.network.layer.parameters.items():
        assert not torch.equal(still, learnt), name
        assert not torch.equal(learnt, other), name


def test_a_diverging_participant_is_named(play):
    with pytest.raises(AgentError, match="for 1 on trial"):
        play(STORIES, [0, 1], own=[{}, {"learning_rate": 1e308}], **FEW_STORIES)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (STORIES, {"context": "gru"}, "Choose from: gated, rnn"),
        (STORIES, {"context": "absent:Layer"}, "Cannot load"),
        (STORIES, {"context": "some_layers:Plain"}, "no PyTorch module"),
        (STORIES, {"context": "some_layers:Short"}, r"shape \(2,\).*Return 9 and 9"),
        (STORIES, {"context": "some_layers:Branching"}, "no branch"),
        (STORIES, {"assembly": "rollout"}, "assembly=prediction"),
        (STORIES, {"time_weight": 0.1}, "only rollouts"),
        (STORIES, {"replay": True}, "semantic_units"),
        (STORIES, {"cue_entries": 9}, "leaves nothing"),
        (REVALUATION, {"state_weight": 0.9}, "more than 1"),
        (REVALUATION, {"context": "rnn"}, "would do nothing"),
        ("EpisodicPolicy-LuckyColor-v0", {"loss": "cross-entropy"}, "loss=squared"),
        ("WiNN-WCST-v0", {}, "images"),
    ],
)
def test_refusals(play, layers, env, settings, message):
    with pytest.raises(UsageError, match=message):
        play(env, [0], None, settings)


def test_the_estimate_of_memory_covers_a_session_and_its_probe(play):
    options = {"observation": "factors", "sequences": 1, "rules_per_factor": 1, "block_trials": 30}
    run = play("WiNN-WCST-v0", [0], **options)  # whose episodes hardly repeat
    held = sum(run.cohort.memory[name].nbytes for name in ("state", "context", "outcome"))
    held += sum(field.nbytes for field in run.cohort.network.kinds)
    estimate = find_model("ego").memory(run.cohort.config, run.paradigm.task(), run.asked.size)
    assert 2 * held <= estimate <= 4 * held


@pytest.mark.parametrize(("env", "options"), [(STORIES, {"noise": 0.2}), (TREES, {})])
def test_the_kernel_finds_each_kind_of_episode_once(play, env, options):
    cohort = play(env, [0, 1], "paper", **options).cohort
    kinds, memory = cohort.network.kinds, cohort.memory
    for who, count in enumerate(kinds.sorted):
        episodes = np.vstack([memory["state"][who], memory["outcome"][who]])[:, :count]
        assert count >= memory.filled[who] - 1
        assert kinds.found[who] == np.unique(episodes, axis=1).shape[1] <= 50
        table = np.vstack([kinds.states[who], kinds.outcomes[who]])
        np.testing.assert_array_equal(table[:, kinds.of[who, :count]], episodes)


def test_card_sorting_at_the_paper_s_length_is_refused_with_an_estimate(tmp_path):
    with pytest.raises(UsageError, match=r"about [\d,]+ CPU-hours.*sequences="):
        mnemogym.train("ego", "WiNN-WCST-v0", options={"observation": "factors"}, out=tmp_path)
