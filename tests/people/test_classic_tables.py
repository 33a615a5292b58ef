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
2,2,B,x,x,0,520,620,0,0,1,1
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
    sides = pd.concat([sides, sides.iloc[[1]].assign(left_alien="v")])
    rows = imported(sides, *WHO, env=FLIGHTS).iloc[:10]
    usual = imported(SHIPS, *WHO, env=FLIGHTS)
    equal(rows, **{name: usual[name] for name in ("left", "action", "planet", "reward")})


@pytest.mark.parametrize(
    ("env", "text", "unseen"), [(FEATURE, CARDS, "feature"), (FLIGHTS, SHIPS, "chance")]
)
def test_without_probabilities_a_table_fits_alike_and_is_not_simulated(imported, env, text, unseen):
    imported(table(text).drop(columns=table(text).filter(like=unseen)), *WHO, env=env)
    assert "can be fitted" in imported.printed
    with pytest.raises(UsageError, match=r"pays_0.*other choices would have brought"):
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
        (FLIGHTS, SHIPS.replace("2,2,B", "2,2,"), "Row 4 lacks left_ship, or has a ship without"),
        (FLIGHTS, SHIPS.replace("chance_3", "p4"), "no column chance_3"),
    ],
    ids=range(10),
)
def test_a_faulty_table_is_refused_by_its_row(imported, env, text, message):
    assert message in " ".join(imported(text, *WHO, env=env).split())
