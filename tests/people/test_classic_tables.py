"""The classic experiments from invented tables with a row a trial."""

import io

import numpy as np
import pandas as pd
import pytest

import mnemogym
from mnemogym.errors import UsageError
from mnemogym.fitting.likelihood import log_likelihood
from mnemogym.runs.run import Run

LOAD, FEATURE, FLIGHTS = "Classic-RLWM-v0", "Classic-HiddenFeature-v0", "Classic-TwoStep-v0"
NAN = np.nan
WHO = ("--constant", "participant=a", "--constant", "condition=standard")
# The cat's key is 2, as it was right. The dog's is 1, as the others were wrong. The fig's is open.
PICTURES = """\
block,picture,action,reward,response_time
pets,dog.png,0,0,0.5
pets,cat.png,2,1,0.6
pets,dog.png,,,
pets,dog.png,2,0,0.7
fruit,fig.png,1,0,0.8
"""
CARDS = """\
colour_0,colour_1,colour_2,shape_0,shape_1,shape_2,pattern_0,pattern_1,pattern_2,action,reward,feature
red,blue,green,star,moon,sun,dots,lines,waves,0,0,red
blue,green,Red,sun,star,moon,waves,dots,lines,1,1,red
green,red,blue,moon,sun,star,lines,waves,dots,,,red
red,blue,green,star,moon,sun,dots,lines,waves,2,1,red
red,blue,green,star,moon,sun,dots,lines,waves,1,1,moon
"""
# Ship 1 usually flies to planet B, so the third flight is rare. Two responses are missed.
SHIPS = """\
left_ship,ship,planet,left_alien,alien,reward,response_time,response_time_2,chance_0,chance_1,chance_2,chance_3
1,1,B,y,x,1,500,600,0,0,0,1
1,2,A,w,v,0,510,610,1,1,0,1
2,2,B,x,x,0,520,620,0,0,0,1
2,,,,,,,,0,0,1,1
2,1,B,y,,,530,,0,0,1,1
"""


def table(text):
    return pd.read_csv(io.StringIO(text))


def equal(rows, **expected):
    for name, values in expected.items():
        np.testing.assert_array_equal(rows[name].to_numpy(), values, name)


def simulate():
    run = Run("run-0")
    return mnemogym.train(
        env=run.env, agent="random", schedule=run.table(), participants=1, jobs=1, progress=False
    ).table()


def test_blocks_get_their_opening_and_keys_follow_from_the_feedback(imported):
    rows = imported(PICTURES, *WHO, env=LOAD)
    equal(
        rows,
        block=[0, 0, 0, 0, 0, 1, 1],
        set_size=[2, 2, 2, 2, 2, 1, 1],
        picture=[-1, 1, 0, 1, 1, -1, 2],
        action=[NAN, 0, 2, NAN, 2, NAN, 1],
        correct=[NAN, 0, 1, 0, 0, NAN, 0],
        response_time=[NAN, 0.5, 0.6, NAN, 0.7, NAN, 0.8],
        drawn=[False] * 5 + [True] * 2,
    )
    assert rows["key"].tolist()[:5] == [-1, 1, 2, 1, 1] and rows["key"].iloc[-1] in (0, 2)
    assert "can be fitted" in imported.printed
    equal(simulate(), picture=rows["picture"])


def test_a_lab_with_more_pictures_gets_a_wider_stimulus(imported):
    trials = pd.DataFrame({"block": np.arange(80) // 4, "picture": np.arange(80) % 4})
    assert "drawn" not in imported(trials.assign(action=0, key=1), *WHO, env=LOAD)
    assert Run("run-0").options["pictures"] == 80
    assert len(log_likelihood("run-0", "random")) == 80
    assert simulate()["picture"].max() == 79


def test_the_cards_that_were_not_chosen_pay_by_the_hidden_feature(imported):
    sure = ("--env-set", "p_feature=1", "--env-set", "p_other=0")
    rows = imported(CARDS, *WHO, *sure, env=FEATURE)
    equal(rows, feature=[2, 2, 2, 2, 3], correct_action=[0, 2, 1, 0, 1], reward=[0, 1, 0, 1, 1])
    equal(rows, pays_0=[0, 0, 0, 1, 0], pays_1=[0, 1, 1, 0, 1], pays_2=[0, 1, 0, 1, 0])
    assert rows["drawn"].all() and "drawn at random" in imported.printed
    equal(simulate(), pays_2=rows["pays_2"])


def test_a_flight_becomes_two_steps(imported):
    rows = imported(SHIPS, *WHO, env=FLIGHTS)
    equal(
        rows,
        left=[0, 1, 0, 1, 1, 0, 1, 0, 1, 1],
        action=[0, 1, 1, 1, 0, 0, NAN, NAN, 1, NAN],
        asked=[1, 1, 1, 1, 1, 1, 1, 0, 1, 1],
        planet=[-1, 1, -1, 0, -1, 1, -1, -1, -1, 1],
        reward=[0, 1, 0, 0, 0, 0, 0, 0, 0, 0],
        response_time=[0.5, 0.6, 0.51, 0.61, 0.52, 0.62, NAN, NAN, 0.53, NAN],
    )
    first = rows[rows["stage"] == 1]
    equal(first, pairing=[1] * 5, pays_0=[0, 0, 0, 0, 0], pays_1=[0, 1, 0, 0, 0])
    equal(first, pays_2=[1, 0, 0, 1, 1])
    assert first["common"].iloc[[0, 1, 2, 4]].tolist() == [1, 1, 0, 1]
    assert simulate()["asked"].all()  # also where the person took no ship


def test_sides_serve_in_place_of_ships_and_aliens(imported):
    sides = table(SHIPS).drop(columns=["ship", "alien"])
    sides = sides.assign(action=[0, 1, 0, NAN, 1], action_2=[1, 1, 0, NAN, NAN])
    # Each alien must be on the left once, as nothing else names it.
    sides = pd.concat([sides, sides.iloc[[1]].assign(left_alien="v", reward=1)])
    rows = imported(sides, *WHO, env=FLIGHTS).iloc[:10]
    usual = imported(SHIPS, *WHO, env=FLIGHTS)
    equal(rows, **{name: usual[name] for name in ("left", "action", "planet", "reward")})


@pytest.mark.parametrize(
    ("env", "text", "unseen"), [(FEATURE, CARDS, "feature"), (FLIGHTS, SHIPS, "chance")]
)
def test_without_probabilities_a_table_fits_alike_and_is_not_simulated(imported, env, text, unseen):
    imported(table(text).drop(columns=table(text).filter(like=unseen)), *WHO, env=env)
    assert "can be fitted" in imported.printed and f"table lacks {unseen}" in imported.printed
    with pytest.raises(UsageError, match=f"would have brought. Import .* with {unseen}"):
        simulate()
    assert mnemogym.load("run-0").filter(like="pays_").columns.empty
    imported(text, *WHO, env=env)
    bare, whole = (log_likelihood(f"run-{i}", "lstm", 2)["log_likelihood"] for i in (0, 1))
    assert bare.nunique() > 1 and bare.tolist() == whole.tolist()


@pytest.mark.parametrize(
    ("env", "text", "message"),
    [
        (LOAD, PICTURES.replace("fruit,fig.png,1", "pets,cat.png,2"), "Row 6 has feedback that no"),
        (LOAD, PICTURES + "pets,cat.png,2,1,0.6\n", "Row 7 returns to an earlier block"),
        (LOAD, PICTURES.replace("2,1,0.6", "2,,0.6"), "Row 3 has a response, and no reward"),
        (LOAD, PICTURES.replace("reward", "points"), "no column reward"),
        (FEATURE, CARDS.replace("Red", "rot"), "4 colours"),
        (FEATURE, CARDS.replace("Red", "blue"), "Row 3, of participant"),
        (FEATURE, CARDS.replace("1,1,moon", "1,1,mond"), "Row 6 has a feature that is not"),
        (FLIGHTS, SHIPS.replace("2,,,", "2,0,,"), "3 ships"),
        (FLIGHTS, SHIPS.replace("v,0", "v,2"), "reward '2'. Use a whole number from 0 to 1"),
        (LOAD, PICTURES.replace("png,2,1", "png,3,1"), "to 2, or translate it with --recode"),
        (FLIGHTS, SHIPS.replace("2,2,B", "2,2,"), "Row 4 lacks left_ship, or has a ship without"),
        (FLIGHTS, SHIPS.replace("chance_3", "p4"), "no column chance_3"),
    ],
    ids=range(12),
)
def test_a_faulty_table_is_refused_by_its_row(imported, env, text, message):
    assert message in " ".join(imported(text, *WHO, env=env).split())


def flights(people=4, count=125, p_common=0.7):
    """Return guessers' flights. The red planet's aliens pay most, and purple sorts before it."""
    rng, size, chances = np.random.default_rng(0), people * count, np.array([0.75, 0.6, 0.4, 0.25])
    left_ship, ship, left_alien, alien = rng.integers(2, size=(4, size))
    planet = ship ^ (rng.random(size) >= p_common)
    return pd.DataFrame(
        {
            "participant": np.arange(size) // count,
            **{"left_ship": left_ship, "ship": ship, "planet": np.take(["red", "purple"], planet)},
            **{"left_alien": left_alien, "alien": alien},
            "reward": (rng.random(size) < chances[2 * planet + alien]).astype(int),
            **{f"chance_{i ^ 2}": chances[i] for i in range(4)},
        }
    )


def words(message):
    return " ".join(message.split())


def test_a_missed_ship_makes_no_dropout(imported):
    trials = flights(5, 30).astype({"ship": float, "alien": float}).iloc[:-2]
    trials.loc[7, ["ship", "alien"]] = NAN
    rows = imported(trials, "--exclude-dropouts", "--keep-labels", env=FLIGHTS)
    assert rows["participant"].unique().tolist() == ["0", "1", "2", "3"]


def test_chances_in_another_order_are_refused_and_the_numbering_is_printed(imported):
    swapped = flights().rename(columns={f"chance_{i}": f"chance_{i ^ 2}" for i in range(4)})
    assert "order chance_2, chance_3, chance_0, chance_1" in words(imported(swapped, env=FLIGHTS))
    flags = [word for i in range(4) for word in ("--column", f"chance_{i}=chance_{i ^ 2}")]
    rows = imported(swapped, *flags, env=FLIGHTS)
    assert "planets are numbered from 0: 'purple', 'red'" in words(imported.printed)
    assert rows["pays_2"].mean() == pytest.approx(0.75, abs=0.05)
    alike = flights().assign(**{f"chance_{i}": 0.9 for i in range(4)})
    assert "rewards contradict the chances" in words(imported(alike, env=FLIGHTS))


def test_flights_that_contradict_p_common_are_refused(imported):
    message = words(imported(flights(p_common=1), env=FLIGHTS))
    assert "100% of 500 flights" in message and "p_common is 0.7" in message
    assert "--env-set" in message
    imported(flights(p_common=1), "--env-set", "p_common=1", env=FLIGHTS)
    assert "probability p_common=1." in words(imported.printed)
    # Of two flights, a person's majority is common more often than 70% of the time.
    assert len(imported(flights(600, 2), env=FLIGHTS)) == 2400


def test_payoffs_that_contradict_the_options_are_refused(imported):
    action = np.random.default_rng(0).integers(3, size=300)
    trials = table(CARDS).iloc[[0] * 300].assign(action=action, reward=(action == 0) * 1)
    message = words(imported(trials, *WHO, env=FEATURE))
    assert "but p_feature is 0.8. 0% of" in message and "--env-set" in message
    imported(trials, *WHO, "--env-set", "p_feature=1", "--env-set", "p_other=0", env=FEATURE)
    assert "p_feature=1 and p_other=0." in words(imported.printed)


@pytest.mark.parametrize(("env", "text"), [(LOAD, PICTURES), (FEATURE, CARDS), (FLIGHTS, SHIPS)])
def test_practice_must_be_left_out(imported, env, text):
    trials = table(text).assign(phase=["practice"] + ["Test"] * 4)
    assert "Leave out practice with --exclude" in words(imported(trials, *WHO, env=env))
    rows = imported(trials, *WHO, "--exclude", "phase=practice", env=env)
    assert rows.equals(imported(table(text).iloc[1:], *WHO, env=env))


@pytest.mark.parametrize("key", [True, False])
def test_a_run_on_drawn_payoffs_says_so(imported, key):
    imported(table(PICTURES).assign(**{"key": [1, 2, 1, 1, 0]} if key else {}), *WHO, env=LOAD)
    mnemogym.export("run-0", "steps.csv")
    for schedule in (Run("run-0").table(), "steps.csv"):
        run = mnemogym.train("random", LOAD, schedule=schedule, jobs=1, progress=False)
        assert ("drawn at random" in " ".join(run.notes)) != key


def test_a_labs_own_columns_are_not_taken_for_our_steps(imported):
    usual, own = imported(SHIPS, *WHO, env=FLIGHTS), table(SHIPS).assign(stage="main")
    assert imported(own, *WHO, env=FLIGHTS).equals(usual)
    own = own.assign(left=1, pairing="a")
    assert imported(own, *WHO, "--column", "stage=", env=FLIGHTS).equals(usual)


def test_aliens_may_be_dealt_to_the_planets_anew_for_each_person(imported):
    trials = flights(2, 30)
    first = 2 * ((trials["planet"] == "red") ^ trials["participant"])
    dealt = {name: np.take(list("ABCD"), first + trials[name]) for name in ("left_alien", "alien")}
    assert imported(trials.assign(**dealt), env=FLIGHTS).equals(imported(trials, env=FLIGHTS))


def test_a_ship_must_be_on_the_side_that_was_chosen(imported):
    both = table(SHIPS).assign(action=[0, 1, 0, NAN, 1])
    assert imported(both, *WHO, env=FLIGHTS).equals(imported(SHIPS, *WHO, env=FLIGHTS))
    message = imported(both.assign(action=[0, 0, 0, NAN, 1]), *WHO, env=FLIGHTS)
    assert "Row 3 has a value of ship that is not on the side" in words(message)


def test_a_broken_off_block_keeps_its_set_size(imported):
    rows = imported(table(PICTURES).assign(set_size=[2, 2, 2, 2, 6]), *WHO, env=LOAD)
    equal(rows, set_size=[2] * 5 + [6] * 2)
    small = table(PICTURES).iloc[:4].assign(set_size=1)
    assert "Row 2 has a set_size that is not" in words(imported(small, *WHO, env=LOAD))


@pytest.mark.parametrize(("env", "text"), [(LOAD, PICTURES), (FEATURE, CARDS), (FLIGHTS, SHIPS)])
def test_a_miss_has_no_response_time(imported, env, text):
    times = np.where(table(text).filter(["action", "ship"]).isna().any(axis=1), -1, 0.5)
    trials = table(text).assign(response_time=times, response_time_2=times)
    rows = imported(trials, *WHO, env=env)
    equal(rows, response_time=np.where(rows["action"].isna(), NAN, 0.5))


def test_flights_whose_sides_were_not_recorded_keep_their_choices(imported):
    trials, sides = flights(1, 30), ("--constant", "left_ship=0", "--constant", "left_alien=0")
    rows = imported(trials.drop(columns=["left_ship", "left_alien"]), *sides, env=FLIGHTS)
    equal(rows, action=trials[["ship", "alien"]].to_numpy().ravel())
