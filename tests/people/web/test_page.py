"""The page, in the system's Chromium."""

import base64
import io
import mimetypes
import sqlite3
import time
import webbrowser
from contextlib import closing
from itertools import cycle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import mnemogym
from mnemogym.envs import EXPERIMENTS, PARADIGMS
from mnemogym.people.web.store import Store

CARDS = {"trials": 5, "lead_in": 1, "min_lag": 1, "p_old": 1}
SHORTEST = {
    "EGO-Momennejad-v0": {"learning_trajectories": 2, "relearning_trajectories": 1},
    "EGO-Beukers-v0": {"curriculum": "tiny=A1", "test_stories": 1},
    "EGO-Flesch-v0": {"curriculum": "tiny=A2 B2", "test_trials": 2},
    "EpisodicPolicy-DuncanShohamy-v0": CARDS,
    "EpisodicPolicy-LuckyColor-v0": CARDS,
    "Sparsity-Triads-v0": {"repetitions": 1},
    "Sparsity-GraphDistance-v0": {"repetitions": 1, "judgments": 1},
    "WiNN-WCST-v0": {"sequences": 1, "rules_per_factor": 1, "block_trials": 2},
}
KEYS = ("ArrowLeft", "ArrowRight")
WAITING = "#trial.asking, #notice:not([hidden]) :is(button:enabled, a)"


def question(page):
    """Pass any pages of text, and return the step that asks something; None at the end."""
    while True:
        found = page.wait_for_function(
            """(waiting) => document.querySelector("#trial.asking")?.dataset.step
                ?? (document.querySelector("#title").textContent === "Thank you" ? "end"
                : document.querySelector(waiting) && "text")""",
            arg=WAITING,
        ).json_value()
        if found != "text":
            return None if found == "end" else int(found)
        page.keyboard.press("Enter")
        page.wait_for_timeout(120)  # the page takes quicker presses for a held key


def finish(page, actions):
    """Answer to the end, and return the actions that were given after the practice."""
    given, actions = [], cycle(actions)
    while (step := question(page)) is not None:
        action = next(actions) if step >= 0 else 0
        page.keyboard.press(KEYS[action])
        if page.locator("#rating").is_visible():
            page.keyboard.press("Enter")
        given += [action] * (step >= 0)
    return given


def same(shown, tile):
    if tile is None or tile.image is None:
        return shown == (tile and tile.text)
    picture = Image.open(io.BytesIO(base64.b64decode(shown.partition(",")[2])))
    return np.array_equal(picture, tile.image)


def check_replay(env, options, rows, shown):
    """Step a Gymnasium environment through stored rows, and compare its views with the page's."""
    replay = gym.make(env, **options).unwrapped
    replay.reset(options={"schedule": rows})
    assert sorted(int(step) for step in shown if int(step) >= 0) == rows["trial"].tolist()
    for step, action in enumerate(rows["action"].fillna(0).astype(int)):
        before, screen = replay.paradigm.view(replay.rows()[0]), shown[str(step)]
        replay.step(action)
        assert screen["prompt"] == before.prompt and same(screen["stimulus"], before.stimulus)
        assert all(
            same(*pair) for pair in zip(screen["options"], before.options or (), strict=True)
        )
        assert same(screen["feedback"], replay.paradigm.view(replay.rows()[1]).feedback)


@pytest.mark.parametrize("env", SHORTEST)
def test_a_stored_session_replays_as_the_screens_that_were_shown(served, tab, env):
    server = served(env, options=SHORTEST[env], practice=env.startswith("EGO"))
    page = tab(f"{server.address}?participant=ann")
    given = finish(page, [1, 0, 1, 1, 0])
    rows = mnemogym.load("run")
    questions = rows.query("asked")
    assert questions["action"].tolist() == given
    assert (questions["response_time"] > 0).all() and not rows[["lost_focus", "paused"]].any().any()
    check_replay(env, SHORTEST[env], rows, page.evaluate("shown"))


def test_every_paradigm_is_taken_above():
    ours = list(EXPERIMENTS)
    assert set(SHORTEST) == set(ours)


def test_a_recruited_person_goes_from_consent_to_the_completion_link_by_touch(served, tab):
    consent = "<img src=x onerror=alert(1)> Zoë's study.\n\nYou may stop."
    Path("consent.txt").write_text(consent, "utf-8-sig")
    url = "https://example.org/complete?cc=A1&b=%22"
    server = served(consent="consent.txt", completion_url=url, break_minutes=1e-9)
    page = tab(f"{server.address}?PROLIFIC_PID=abc&STUDY_ID=s&SESSION_ID=t", phone=True)
    expect(page.locator("#text p")).to_have_text(consent.split("\n\n"))
    page.keyboard.press("Enter")  # no key agrees by accident
    page.get_by_text("I do not agree").tap()
    expect(page.locator("#text")).to_contain_text("Nothing about you was stored")
    assert server.summary().endswith("Unfinished: 0.") and not Path("run.key.csv").exists()
    page.reload()
    page.get_by_text("I agree").tap()
    for step, option in enumerate(["Accept", "Reject"] * 3):
        page.get_by_role("button", name="Continue" if step else "Begin").tap()  # after a break
        assert question(page) == step
        box = page.locator("#trial").evaluate("(t) => [t.scrollWidth, t.scrollHeight]")
        assert box == [360, 640]
        page.get_by_text(option, exact=True).tap()
    expect(page.get_by_role("link")).to_have_attribute("href", url)
    rows = mnemogym.load("run")
    assert rows["action"].tolist() == [1, 0] * 3
    assert rows["paused"].tolist() == [
        0,
        1,
        1,
        1,
        0,
        1,
    ]  # an announcement replaces a break
    with closing(sqlite3.connect("run.private/people.sqlite")) as database:
        assert database.execute("SELECT consent FROM people").fetchall() == [(consent,)]


def test_a_rating_is_the_sliders_place(served, tab):
    env = "EGO-Momennejad-v0"
    page = tab(served(env, options=SHORTEST[env]).address)  # a link that names nobody
    for place in ("80", "35"):
        question(page)
        page.locator("#slider").fill(place)
        page.get_by_text("Confirm", exact=True).click()
    assert question(page) is None
    probes = mnemogym.load("run").query("asked")
    assert probes["p_action_1"].tolist() == [0.8, 0.35]
    right = np.where(probes["correct_action"], [0.8, 0.35], [0.2, 0.65])
    assert probes["p_correct"].tolist() == pytest.approx(right)


def test_mishaps_lose_nothing_and_count_nothing_twice(served, tab):
    server = served(pace=0.2)
    page = tab(f"{server.address}?participant=ann")

    def answer(step, action):
        assert question(page) == step
        page.wait_for_timeout(120)  # an earlier key would be taken for a slip
        page.keyboard.press(KEYS[action])

    # A double press, and a key that is held down into the next question.
    assert question(page) == 0
    page.wait_for_timeout(120)
    press = "(keys) => keys.forEach((key) => dispatchEvent(new KeyboardEvent('keydown', key)))"
    page.evaluate(press, [{"key": KEYS[1]}, {"key": KEYS[0]}])
    assert question(page) == 1
    page.evaluate(press, [{"key": KEYS[1], "repeat": True}])
    page.evaluate("dispatchEvent(new Event('blur'))")
    # The answer arrives, and its reply does not.
    page.route("**/api/answer*", lambda route: (route.fetch(), route.abort()), times=1)
    answer(1, 0)
    # The answer does not arrive, and they reload.
    assert question(page) == 2
    page.route("**/api/answer*", lambda route: route.abort())
    answer(2, 1)
    expect(page.locator("#offline")).to_be_visible()
    page.goto("about:blank")
    page.unroute("**/api/answer*")
    page.go_back()
    assert question(page) == 3 and page.evaluate("shown[2].feedback")
    # Another tab answers first.
    other = tab(page.url)
    assert question(other) == 3
    other.wait_for_timeout(120)
    other.keyboard.press(KEYS[1])
    assert question(other) == 4
    other.close()
    answer(3, 0)
    expect(page.locator("#title")).to_have_text("Open in another tab")
    # The server goes away, and comes back.
    assert question(page) == 4
    server.stop()
    answer(4, 0)
    expect(page.locator("#offline")).to_be_visible()
    served(pace=0.2, port=int(server.address.split(":")[2].strip("/")))
    answer(5, 1)
    assert question(page) is None
    rows = mnemogym.load("run")
    assert rows["action"].tolist() == [1, 0, 1, 1, 0, 1]
    assert rows["lost_focus"].tolist()[:3] == [0, 1, 0]
    assert rows["paused"].tolist() == [0, 0, 1, 1, 1, 1]


def test_the_response_time_runs_from_the_frame_of_the_stimulus(served, tab):
    page = tab(f"{served().address}?participant=ann")
    # Frames and the key carry times of our choosing, so no real clock is measured.
    page.evaluate("""() => {
        const real = requestAnimationFrame;
        window.requestAnimationFrame = (go) =>
            real(() => go(document.querySelector("#trial[data-step]") ? 5000 : 1000));
    }""")
    question(page)
    for key, when in (("ArrowLeft", 4990), ("ArrowRight", 5432)):  # the first came too early
        page.evaluate(
            """([key, value]) => dispatchEvent(Object.defineProperty(
                new KeyboardEvent("keydown", {key}), "timeStamp", {value}))""",
            [key, when],
        )
    assert question(page) == 1
    with closing(sqlite3.connect("run.private/people.sqlite")) as database:
        stored = database.execute("SELECT answer, response_time FROM responses").fetchall()
    assert stored == [(1, 0.432)]


def test_play_opens_a_plugin_on_the_page_and_escape_stops_it(cli, module, tab, monkeypatch):
    module(
        "hills",
        """
        from dataclasses import replace

        import mnemogym
        from mnemogym.envs.flesch import Flesch

        class Hills(Flesch):
            def view(self, info):
                return replace(super().view(info), prompt="<b>Plant?</b>")

        mnemogym.register("Hills-v0", "hills:Hills")
        """,
    )

    def browse(link):
        page = tab(link)
        while question(page) < 1:
            page.keyboard.press(KEYS[1])
        expect(page.locator("#prompt")).to_have_text("<b>Plant?</b>")
        page.keyboard.press("Escape")
        expect(page.locator("#title")).to_have_text("Stopped")

    monkeypatch.setattr(webbrowser, "open", browse)
    monkeypatch.setattr(PARADIGMS, "paths", dict(PARADIGMS.paths))
    status, printed = cli("play", "hills:Hills-v0", "--short", "--pace", 0, "--out", "run")
    assert status == 0 and "To go on" in printed, printed
    assert mnemogym.load("run")["action"].tolist() == [1]
    del gym.registry["Hills-v0"]


def title(page):
    return page.locator("#title")


def test_someone_who_declines_or_finds_the_study_full_is_shown_the_way_back(served, tab):
    Path("consent.txt").write_text("May we?")
    back = "https://example.org/return?who={workerId}"
    address = served(consent="consent.txt", return_url=back, participants=1).address
    first = tab(f"{address}?workerId=W1")
    expect(title(first)).to_have_text("Consent")
    second = tab(f"{address}?workerId=W%262")  # the one place is held while the first reads
    expect(title(second)).to_have_text("This study is full")
    expect(second.get_by_role("link")).to_have_attribute("href", back.format(workerId="W%262"))
    with first.expect_response("**/api/leave*"):
        first.get_by_text("I do not agree").click()
    expect(first.get_by_role("link")).to_have_attribute("href", back.format(workerId="W1"))
    second.reload()
    expect(title(second)).to_have_text("Consent")


def test_a_link_that_was_not_filled_in_says_what_to_do(served, tab):
    page = tab(f"{served().address}?sona_id=%SURVEY_CODE%")
    expect(page.locator("#text")).to_contain_text("go back to where you were invited")


def test_the_next_person_at_a_browser_is_asked_and_gives_their_own_consent(served, tab):
    Path("consent.txt").write_text("May we?")
    address = served(consent="consent.txt").address
    page = tab(f"{address}?source=poster")
    page.get_by_text("I agree").click()
    assert question(page) == 0
    page.keyboard.press(KEYS[1])
    assert question(page) == 1
    page.goto(address)
    page.get_by_text("Yes, go on").click()
    assert question(page) == 1
    page.reload()
    page.get_by_text("No, I am new").click()
    page.get_by_text("I agree").click()
    assert finish(page, [0]) == [0] * 6
    key = pd.read_csv("run.key.csv", keep_default_na=False)
    assert key[["steps", "link"]].to_numpy().tolist() == [[1, "source=poster"], [6, ""]]
    page.get_by_text("Someone else wants to take part").click()
    expect(title(page)).to_have_text("Consent")


def test_the_page_runs_where_the_system_takes_scripts_for_plain_text(served, tab, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    expect(title(tab(served().address))).to_have_text("Instructions")


def test_a_hung_request_and_a_full_disk_are_explained_and_waited_out(served, tab, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    page, held = tab(f"{served().address}?id=7"), []
    page.route("**/api/answer*", lambda route: held.append(route), times=1)
    assert question(page) == 0
    page.keyboard.press(KEYS[1])
    expect(page.locator("#offline")).to_contain_text("Waiting for the server", timeout=10_000)
    with monkeypatch.context() as patch:
        patch.setattr(Store, "update", full)
        held[0].continue_()
        expect(page.locator("#offline")).to_contain_text("cannot save", timeout=10_000)
    assert finish(page, [0]) == [0] * 5
    expect(page.locator("#offline")).to_be_hidden()
    assert mnemogym.load("run")["action"].tolist() == [1, 0, 0, 0, 0, 0]


def test_a_slider_that_was_not_touched_is_no_answer(served, tab):
    env = "EGO-Momennejad-v0"
    page = tab(served(env, options=SHORTEST[env]).address, phone=True)
    for along in (0.99, 0.5):
        step = question(page)
        page.locator(".option").first.tap()
        page.get_by_text("Confirm", exact=True).tap()
        page.keyboard.press("Enter")
        expect(page.locator("#hint")).to_contain_text("slider")
        assert question(page) == step
        box = page.locator("#slider").bounding_box()
        page.locator("#slider").tap(position={"x": along * box["width"], "y": box["height"] / 2})
        page.get_by_text("Confirm", exact=True).tap()
    assert question(page) is None
    assert mnemogym.load("run").query("asked")["p_action_1"].tolist() == [1, 0.5]


def test_a_double_click_and_the_space_bar_skip_no_page(served, tab):
    Path("consent.txt").write_text("May we?")
    server = served(consent="consent.txt", practice=True)
    page = tab(f"{server.address}?id=7")
    page.get_by_text("I agree").click()
    expect(title(page)).to_have_text("Instructions")
    page.get_by_text("Begin", exact=True).dispatch_event("click", {"detail": 2})
    for key in ("Space", *KEYS):
        page.keyboard.press(key)
    page.wait_for_timeout(100)
    expect(page.get_by_text("Begin", exact=True)).to_be_enabled()
    assert server.summary().endswith("Unfinished: 0.")
    page.keyboard.press("Enter")
    expect(title(page)).to_have_text("Practice")


def test_a_held_key_answers_once_even_if_its_repeats_are_not_marked(served, tab):
    page = tab(f"{served().address}?id=7")
    keys = page.context.new_cdp_session(page)

    def send(kind, seconds):
        event = {"type": kind, "key": KEYS[1], "code": KEYS[1], "timestamp": start + seconds}
        keys.send("Input.dispatchKeyEvent", event)

    assert question(page) == 0
    page.keyboard.down(KEYS[1])
    assert question(page) == 1
    start = time.time()
    for kind, seconds in (("keyDown", 0), ("keyUp", 0.03), ("keyDown", 0.031), ("keyUp", 0.06)):
        send(kind, seconds)
    page.wait_for_timeout(200)
    assert finish(page, [0]) == [0] * 5
    assert mnemogym.load("run")["action"].tolist() == [1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("phone", [False, True])
def test_four_options_are_taken_by_key_or_tap_until_the_criterion_is_met(served, tab, phone):
    env, options = "Classic-CardSort-v0", {"criterion": 2, "n_rules": 1, "n_cards": 20}
    page = tab(served(env, options=options, practice=True).address, phone)
    colours = mnemogym.schedule(env, options=options)["colour"]
    # The first rule is colour: one error, and then two right in a row.
    actions = [(colours[0] + 1) % 4, colours[1], colours[2]]
    while (step := question(page)) is not None:
        action = int(actions[step]) if step >= 0 else 3
        option = page.locator(".option").nth(action)
        option.tap() if phone else page.keyboard.press(str(action + 1), delay=20)
        page.wait_for_timeout(20)
    rows = mnemogym.load("run")
    assert rows["action"].tolist() == actions and rows["correct"].tolist() == [0, 1, 1]
    (whole,) = Path("run/schedules").iterdir()
    assert pd.read_parquet(whole)["colour"].tolist() == colours.tolist()
