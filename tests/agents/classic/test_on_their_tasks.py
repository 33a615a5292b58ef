"""The three models in the product's own loop."""

import numpy as np
import pytest

from mnemogym.agents import find_model
from mnemogym.core.design import Design
from mnemogym.core.play import play
from mnemogym.core.player import Player
from mnemogym.envs import PARADIGMS, TIERS, make_paradigm
from mnemogym.errors import UsageError
from mnemogym.studies import find_study

ENVS = {
    "rlwm": "Classic-RLWM-v0",
    "feature-rl": "Classic-HiddenFeature-v0",
    "two-step": "Classic-TwoStep-v0",
}
OPTIONS = {"rlwm": {"set_sizes": "2 6 3", "showings": 4}, "feature-rl": {"trials": 40}}
each_model = pytest.mark.parametrize("agent", ENVS)


def sessions_of(agent, count):
    design = Design(ENVS[agent], OPTIONS.get(agent, {"trials": 20}))
    return design.sessions("standard", range(count))


@each_model
def test_it_refuses_every_other_experiment_and_names_its_own(agent):
    model = find_model(agent)
    for env in {*PARADIGMS.names(), *TIERS} - {ENVS[agent]}:
        with pytest.raises(UsageError, match=f"Use it on {ENVS[agent]}|takes only two"):
            model.check_task(agent, model.config(), make_paradigm(env, {}).task())


@each_model
def test_members_with_their_own_settings_misses_and_lengths_answer_as_they_would_alone(agent):
    rng, sessions = np.random.default_rng(0), sessions_of(agent, 4)
    defaults = vars(find_model(agent).config())
    numeric = {name: value for name, value in defaults.items() if isinstance(value, float)}
    individuals = [{k: v * rng.uniform(0.5, 1) for k, v in numeric.items()} for _ in sessions]
    player = Player(agent, individuals=individuals, env=ENVS[agent])
    options = sessions[0].paradigm.task().n_options
    actions = [rng.integers(options, size=steps).astype(float) for steps in (40, 23, 40, 30)]
    for own in actions:
        own[rng.random(len(own)) < 0.15] = np.nan

    together = play(player, sessions, actions).main.probabilities()
    for i, (session, own) in enumerate(zip(sessions, actions, strict=True)):
        alone = play(player, [session], [own]).main.probabilities()[:, 0]
        assert together[: len(own), i] == pytest.approx(alone, abs=1e-12)
        assert np.ptp(alone) > 0.2


@pytest.mark.parametrize("agent", ["rlwm", "two-step"])
def test_defaults_from_fits_to_the_same_people_mark_every_finding_as_tuned(agent):
    findings = {finding.id for finding in find_study(ENVS[agent]).findings}
    for preset in find_model(agent).presets[ENVS[agent]].values():
        assert set(preset.tuned_on) == findings


def simulated(agent):
    return play(Player(agent, env=ENVS[agent]), sessions_of(agent, 1)).table()


def test_rlwm_reads_each_blocks_set_size_and_remembers_a_right_key():
    table = simulated("rlwm")
    assert table["wm_weight"] == pytest.approx(0.952 * np.minimum(1, 4 / table["set_size"]))
    again = (np.diff(table["picture"]) == 0) & (table["correct"][:-1] == 1)
    assert again.any()
    assert (table["wm_value"][1:][again & (table["correct"][1:] == 1)] == 1).all()


def test_feature_rl_numbers_its_weights_as_the_table_numbers_the_features():
    table = simulated("feature-rl")
    t = table["reward"].argmax()  # the first win
    card = [table[f"{name}_{table['action'][t]}"][t] for name in ("colour", "shape", "pattern")]
    weights = np.array([table[f"weight_{i}"][t] for i in range(9)])
    assert weights == pytest.approx(0.122 * np.eye(3)[card].ravel())


def test_two_step_is_surprised_by_rare_flights():
    table = play(Player("two-step"), Design(ENVS["two-step"]).sessions("standard", [0])).table()
    late = (table["stage"] == 2) & (table["flight"] > 75)
    expected = np.where(table["common"][late] == 1, 0.7, 0.3)
    assert np.exp(-table["surprise"][late]) == pytest.approx(expected)
