import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import mnemogym
from mnemogym.agents.llm import MODEL
from mnemogym.agents.llm.cohort import Transcript
from mnemogym.agents.llm.network import KeyValueCache, Network, shared_network
from mnemogym.envs import EXPERIMENTS, make_paradigm
from mnemogym.envs.paradigm import observation_space, vector
from mnemogym.errors import AgentError, UsageError
from mnemogym.fitting.estimator import Estimator
from mnemogym.fitting.likelihood import log_likelihood
from mnemogym.fitting.method import Method
from mnemogym.fitting.models import ModelSpec
from mnemogym.fitting.penalty import Penalty
from mnemogym.fitting.replay import read_sessions
from mnemogym.interface import Setup, Task, Tile, View
from mnemogym.runs import simulate
from mnemogym.wrappers.text import TextObservation

TREES = "EGO-Flesch-v0"
FEW = {"curriculum": "few=A6 B6", "test_trials": 4}


def play(model, out, env=TREES, options=FEW, participants=1, **settings):
    first = options.get("curriculum", "").partition("=")[0] or make_paradigm(env, {}).condition
    return mnemogym.train(
        "llm",
        env,
        participants=participants,
        conditions=[first],
        options=options,
        settings={"model": model, **settings},
        out=out,
        jobs=1,
        progress=False,
    )


def answers(run):
    table = run.table(asked=True)
    return table.loc[table["probe"] < 0 if "probe" in table else table.index, "p_action_1"]


def transcripts(run):
    file = Path(f"{run.folder}.jsonl")
    mnemogym.export(run, file)
    return [json.loads(line) for line in file.read_text().splitlines()]


def by_hand(model, text, keys):
    return every_key_by_hand(model, text, keys)[:, 1]


def every_key_by_hand(model, text, keys):
    """The keys' probabilities at each choice, from plain transformers on the whole of a text."""
    tokenizer = AutoTokenizer.from_pretrained(model)
    encoded = tokenizer(text, return_tensors="pt")
    places = [encoded.char_to_token(mark.end()) - 1 for mark in re.finditer("<<", text)]
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(model)(encoded["input_ids"]).logits[0]
    return logits[places][:, tokenizer.convert_tokens_to_ids(list(keys))].softmax(1).numpy()


@pytest.fixture
def passes(monkeypatch):
    """The number of tokens in each call of the network."""
    sizes, forward = [], Network.forward
    shared_network.cache_clear()

    def counted(self, tokens, *others, **caching):
        sizes.append(len(tokens))
        return forward(self, tokens, *others, **caching)

    monkeypatch.setattr(Network, "forward", counted)
    return sizes


@pytest.mark.parametrize("env", EXPERIMENTS)
def test_its_answers_are_those_of_the_model_on_the_exported_transcript(folder, model, env):
    options = dict(make_paradigm(env, {}).SHORT)
    if "WCST" in env:
        options |= {"block_trials": 4, "validation_trials": 2, "context_tests": "none"}
    run = play(model, "run", env, options)
    (line,) = transcripts(run)
    expected = by_hand(model, line["text"], line["keys"])
    assert np.ptp(expected) > 0.01
    assert answers(run).to_numpy() == pytest.approx(expected, abs=2e-4)
    assert run.notes == []


@pytest.mark.parametrize("kind", ["llama", "gpt2", "mistral", "mamba"])
@pytest.mark.filterwarnings("ignore:A session is longer")
def test_cached_and_uncached_probabilities_agree_through_probes_and_drops(folder, save_model, kind):
    model = save_model(folder / kind, kind=kind)
    options = {"sequences": 1, "rules_per_factor": 1, "block_trials": 2, "validation_trials": 2}
    options |= {"context_tests": "none"}
    cached, uncached = (
        play(model, f"run-{cache}", "WiNN-WCST-v0", options, cache=cache, context=300).table()
        for cache in (True, False)
    )
    assert cached["dropped_steps"].max() > 0 and np.ptp(cached["p_action_1"]) > 0.01
    assert cached["p_action_1"].to_numpy() == pytest.approx(uncached["p_action_1"], abs=2e-4)


def longrope(switch, **others):
    factors = {"short_factor": [1.0] * 8, "long_factor": [4.0] * 8, "factor": 2.0}
    return {"rope_type": "longrope", "original_max_position_embeddings": switch} | factors | others


SWITCH = 400
MSCALES = {"short_mscale": 1.0, "long_mscale": 1.5}
BY_LAYER = {"full_attention": longrope(SWITCH), "sliding_attention": longrope(SWITCH + 150)}
ENCODINGS = {
    "longrope": ("phi3", longrope(SWITCH), {"original_max_position_embeddings": SWITCH}),
    "scaled": ("phimoe", longrope(SWITCH, **MSCALES), {}),
    "by layer": ("gemma3_text", BY_LAYER, {"layer_types": [*BY_LAYER]}),
    "dynamic": ("llama", {"rope_type": "dynamic", "factor": 4.0}, {}),
    "yarn": ("llama", {"rope_type": "yarn", "factor": 4.0}, {}),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.filterwarnings("ignore:A session is longer")
def test_a_position_encoding_that_depends_on_length_gives_each_prompts_own_answer(
    folder, save_model, encoding, monkeypatch
):
    kind, rope, sizes = ENCODINGS[encoding]
    model = save_model(
        folder / "model", kind=kind, rope_parameters=rope, max_position_embeddings=700, **sizes
    )
    prompts, prompt = [], Transcript.prompt

    def noted(self, question):
        prompts.append((prompt(self, question), list(self.key_tokens)))
        return prompts[-1][0]

    monkeypatch.setattr(Transcript, "prompt", noted)
    run = play(model, "run", options={**FEW, "test_trials": 8})
    lengths = np.array([len(tokens) for tokens, _ in prompts])
    # The prompt grows past each switch, and falls below them when the oldest steps are dropped.
    assert lengths[0] < SWITCH < 600 < lengths.max() and run.table()["dropped_steps"].max() > 0
    network = AutoModelForCausalLM.from_pretrained(model)
    with torch.no_grad():
        logits = [network(torch.tensor([tokens])).logits[0, -1, keys] for tokens, keys in prompts]
    expected = torch.stack(logits).softmax(1).numpy()
    assert answers(run).to_numpy() == pytest.approx(expected[:, 1], abs=2e-4)
    scored = log_likelihood(run, "llm", model=model)["log_likelihood"].to_numpy()
    chosen = expected[np.arange(len(expected)), run.table(asked=True)["action"]]
    assert np.exp(scored) == pytest.approx(chosen, abs=2e-4)
    with pytest.raises(UsageError, match="takes 700 tokens"):  # where dynamic scaling would begin
        play(model, "longer", context=701)


def test_the_cache_is_right_on_either_side_of_the_switch_and_on_the_way_back(folder, save_model):
    model = save_model(folder / "model", rope_parameters=longrope(20))
    cache = KeyValueCache(Network(model, "main", "float32", "cpu"))
    network, tokens = AutoModelForCausalLM.from_pretrained(model), tuple(range(5, 30))
    for length in (19, 20, 21, 22, 21, 20, 19, 25):
        with torch.no_grad():
            logits = network(torch.tensor([tokens[:length]])).logits[0, -1]
        expected = float(logits[2] - logits[1])
        assert cache.log_odds(tokens[:length], (1, 2)) == pytest.approx(expected, abs=1e-3)


def test_three_keys_in_sessions_of_different_lengths_played_and_scored(model, passes):
    keys, lengths = ("Q", "B", "Z"), np.array([2, 4])
    task = Task(observation_space(vector(1), vector(1), vector(1), options=3), "match")
    setup = Setup(task, np.random.default_rng(0).spawn(2))
    cohort = MODEL.build([MODEL.config(model=model)] * 2, setup)
    cohort.read_instructions(["Choose.\n"] * 2, [keys] * 2)
    texts, played = ["Choose.\n"] * 2, []
    for t in range(4):
        steps = [f"You see item {member + t}\n" for member in range(2)]
        cohort.read_step(steps, [View("", options=(Tile(""),) * 3)] * 2)
        played.append(cohort.act({}))
        cohort.learn({}, np.array([t % 3] * 2), {})
        for member in np.flatnonzero(t < lengths):
            texts[member] += f"{steps[member]}You press <<{keys[t % 3]}>>.\n"
        cohort.finish(t + 1 >= lengths)
    assert len(passes) == lengths.sum()
    scored = cohort.score()
    for member, length in enumerate(lengths):
        expected = every_key_by_hand(model, texts[member], keys)
        assert np.array(played)[:length, member] == pytest.approx(expected, abs=2e-4)
        assert scored[member, :length] == pytest.approx(expected, abs=2e-4)


def test_each_token_is_read_once_and_a_recorded_session_in_one_pass(folder, model, passes):
    run = play(model, "run")
    text = transcripts(run)[0]["text"]
    tokens = len(AutoTokenizer.from_pretrained(model)(text[: text.rindex("<<") + 2])["input_ids"])
    assert len(passes) == 16 and sum(passes) == tokens
    passes.clear()
    scored = log_likelihood(run, "llm", model=model)
    assert passes == [tokens]
    p, action = answers(run), run.table(asked=True)["action"]
    expected = np.log(np.where(action == 1, p, 1 - p))
    assert scored["log_likelihood"].to_numpy() == pytest.approx(expected, abs=1e-3)


def test_people_are_scored_on_their_exported_transcripts_and_a_miss_has_no_outcome(folder, model):
    cards, options = "EpisodicPolicy-DuncanShohamy-v0", {"trials": 20}
    table = mnemogym.train(
        "random", cards, participants=1, options=options, jobs=1, progress=False
    ).table()
    table = table.drop(columns=["p_action_1", "p_correct", "correct", "reward"])
    table["action"] = table["action"].mask(table["trial"] == 13)
    people = mnemogym.import_trials(table, cards, options=options, out="people")
    scored = log_likelihood(people, "llm", draws=2, model=model, temperature=2, lapse=0.1)
    for line in transcripts(people):
        assert "You do not answer.\nYou see" in line["text"]
        p = by_hand(model, line["text"], line["keys"])
        p = 0.05 + 0.9 / (1 + ((1 - p) / p) ** 0.5)
        second = np.array(re.findall("<<(.)>>", line["text"])) == line["keys"][1]
        own = scored[scored["condition"] == line["condition"]]
        expected = np.log(np.where(second, p, 1 - p))
        assert own["log_likelihood"].to_numpy() == pytest.approx(expected, abs=1e-3)


def test_a_fit_recovers_the_temperature(folder, model, passes):
    run = play(model, "run", options={**FEW, "test_trials": 100}, participants=4, temperature=3)
    spec = ModelSpec.named("llm").freeing({}, {"model": model, "lapse": 0})
    estimator = Estimator(spec, [spec.for_run(run)], Method(), Penalty())
    sessions = read_sessions(run)
    found = estimator.examine(sessions)
    assert found == {"has_chance": False, "logistic": True}
    passes.clear()
    values, _ = replace(estimator, **found).search(sessions, "all", folder / "journal")
    assert 2 < values["temperature"] < 4.5
    assert len(passes) == 3  # one session is known from the examination


def test_a_long_session_keeps_the_instructions_and_the_latest_steps(folder, model, passes):
    with pytest.warns(UserWarning, match="oldest steps are dropped"):
        run = play(model, "run", context=300)
    assert max(passes) <= 300
    assert run.settings["context"] == 300 and run.settings["long_sessions"] == "drop-oldest"
    assert "300 tokens, so their oldest steps were dropped" in run.notes[0]

    (line,) = transcripts(run)
    instructions, rest = re.split(r"\n(?=You see:)", line["text"], maxsplit=1)
    steps = re.findall(r".*?>>\.\n", rest, re.S)
    tokenizer, dropped = AutoTokenizer.from_pretrained(model), run.table()["dropped_steps"]

    def size(first, last):
        text = f"{instructions}\n{''.join(steps[first : last + 1])}".removesuffix(">>.\n")[:-1]
        return len(tokenizer(text)["input_ids"])

    t = int(dropped.gt(0).idxmax())
    first, opening = int(dropped[t]), len(tokenizer(f"{instructions}\n")["input_ids"])
    assert size(0, t - 1) <= 300 < size(0, t)
    assert size(first, t) <= opening + (300 - opening) // 2 < size(first - 1, t)
    kept = f"{instructions}\n{''.join(steps[int(dropped.iloc[-1]) :])}"
    assert answers(run).iloc[-1] == pytest.approx(by_hand(model, kept, line["keys"])[-1], abs=2e-4)

    passes.clear()
    with pytest.warns(UserWarning, match="oldest steps are dropped"):
        scored = log_likelihood(run, "llm", draws=2, model=model, context=300)
    assert len(passes) == dropped.nunique()
    p = np.where(run.table()["action"] == 1, answers(run), 1 - answers(run))
    assert scored["log_likelihood"].to_numpy() == pytest.approx(np.log(p), abs=1e-3)

    with pytest.raises(AgentError, match=r"longer than the context.*long_sessions=drop-oldest"):
        play(model, "refused", context=300, long_sessions="refuse")
    with pytest.raises(AgentError, match="The instructions and one question take"):
        play(model, "cramped", context=20)


def test_a_run_is_extended_only_under_the_same_files(folder, save_model, snapshot):
    model = save_model(folder / "model")
    revision = play(model, "run").settings["revision"]
    (folder / "model/README.md").write_text("Notes change no weight.")
    assert play(model, "run", participants=2).settings["revision"] == revision
    save_model(folder / "model", seed=1)
    before = snapshot()
    with pytest.raises(UsageError, match=f"its revision is '{revision}'"):
        play(model, "run", participants=3)
    with pytest.raises(UsageError, match=f"not {revision}"):
        play(model, "other", revision=revision)
    assert snapshot() == before


def test_a_folder_that_changes_during_a_run_stops_it(folder, save_model, monkeypatch):
    model, store = save_model(folder / "model"), simulate.store_chunk

    def store_and_retrain(*arguments):
        store(*arguments)
        save_model(folder / "model", seed=1)

    monkeypatch.setattr(simulate, "store_chunk", store_and_retrain)
    with pytest.raises(UsageError, match="changed during the run"):
        play(model, "run", participants=2)
    assert len([*(folder / "run/trials").iterdir()]) == 1


def test_a_downloaded_model_is_recorded_by_its_commit(folder, model, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(folder / "hub"))
    repository = folder / "hub/models--lab--tiny"
    for commit in ("a" * 40, "b" * 40):
        shutil.copytree(model, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    assert play("lab/tiny", "run").settings["revision"] == "a" * 40
    (repository / "refs/main").write_text("b" * 40)
    with pytest.raises(UsageError, match=f"its revision is '{'a' * 40}'"):
        play("lab/tiny", "run", participants=2)
    assert play("lab/tiny", "run", participants=2, revision="a" * 40).finished
    with pytest.raises(UsageError, match="hf download lab/absent"):
        play("lab/absent", "other")


def edited(model, **entries):
    copy = Path(shutil.copytree(model, "edited"))
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | entries))
    return copy


def test_a_models_own_code_is_never_run(folder, model):
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    copy = edited(model, model_type="own", auto_map=classes)
    (copy / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w').close()")
    with pytest.raises(UsageError, match="needs code of its own"):
        play(copy, "run")
    assert [path.name for path in folder.iterdir()] == ["edited"]


def test_a_model_for_which_a_kernel_would_be_fetched_is_refused(folder, model, monkeypatch):
    monkeypatch.setattr("mnemogym.agents.llm.source.find_spec", lambda name: name == "kernels")
    with pytest.raises(UsageError, match="may download code"):
        play(edited(model, quantization_config={"quant_method": "mxfp4"}), "run")


def test_a_model_does_not_choose_its_own_attention_kernel(folder, model):
    run = play(edited(model, attn_implementation="./kernel"), "run")
    assert answers(run).tolist() == answers(play(model, "plain")).tolist()


@pytest.mark.parametrize(
    ("entries", "settings", "message"),
    [
        ({}, {"model": "./no/such/folder"}, "neither a folder nor a name"),
        ({}, {"model": "."}, "has no config.json"),
        ({}, {"context": 10_000}, "takes 8,192 tokens"),
        ({"model_type": "t5"}, {}, "no causal language model"),
        ({"model_type": "bert", "architectures": ["BertForMaskedLM"]}, {}, "no causal language"),
    ],
)
def test_a_bad_model_is_refused_before_any_work(folder, model, entries, settings, message):
    with pytest.raises(UsageError, match=message):
        play(out="run", **{"model": edited(model, **entries)} | settings)
    assert not (folder / "run").exists()


@pytest.mark.parametrize(
    ("lost", "message"),
    [("model.safetensors", "save_pretrained"), ("tokenizer*", "tokenizer"), ("", "lacks weights")],
)
def test_an_incomplete_folder_is_named_as_the_cause(folder, model, lost, message):
    copy = edited(model, num_hidden_layers=2 if lost else 3)
    for file in copy.glob(lost) if lost else ():
        file.unlink()
    with pytest.raises((UsageError, AgentError), match=message):
        play(copy, "run")


def test_without_the_extra_it_is_listed_and_says_what_to_install(folder):
    code = """
import sys
sys.modules["transformers"] = sys.modules["huggingface_hub"] = None
from mnemogym.cli import main
assert not main(["list", "llm"]) and "torch" not in sys.modules
sys.exit(main(["train", "--env", "EGO-Flesch-v0", "--agent", "llm", "--out", "run"]))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "long_sessions" in done.stdout and 'pip install "transformers>=' in done.stderr
    assert done.returncode and not (folder / "run").exists()


def test_in_a_users_loop_it_reads_what_the_wrapper_shows(model):
    env = TextObservation(gym.make(TREES, condition="few", **FEW))
    agent = mnemogym.make_agent("llm", env, model=model)
    for seed in (0, 1):  # a new session starts a new transcript
        observation, info = env.reset(seed=seed)
        text, given, ended = "", [], False
        while not ended:
            given.append(agent.act(observation)[1])
            action = len(given) % 2
            text += f"{observation}You press <<{info['keys'][action]}>>.\n"
            after, _, ended, _, info = env.step(action)
            agent.learn(observation, action, after)
            observation = after
        assert given == pytest.approx(by_hand(model, text, info["keys"]), abs=2e-4)
