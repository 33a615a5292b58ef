"""The page, in the system's Chromium."""

import base64
import io
import os
import shutil
import sqlite3
import webbrowser
from contextlib import closing
from itertools import cycle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import mnemogym
from mnemogym.envs import PARADIGMS, leaderboard_ids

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
# Keeps each step as it first appeared, and its feedback when that did.
WATCHER = """
window.shown = {};
const read = (tile) => tile && (tile.querySelector("img")?.src ?? tile.textContent);
new MutationObserver(() => {
  const trial = document.querySelector("#trial:not([hidden])");
  if (!trial) return;
  const step = (shown[trial.dataset.step] ??= {
    prompt: trial.querySelector("#prompt").textContent,
    stimulus: read(trial.querySelector("#stage .tile:not(.feedback)")),
    options: [...trial.querySelectorAll(".option .tile")].map(read),
  });
  step.feedback = read(trial.querySelector(".feedback"));
}).observe(document, { subtree: true, childList: true });
"""


@pytest.fixture(scope="module")
def browser():
    path = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Install Chromium, on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def tab(browser):
    """Open an address in a new tab. No tab may raise an error, or load from another server."""
    faults, contexts = [], []

    def open_tab(address, phone=False):
        if not contexts:
            size = {"width": 360, "height": 640} if phone else {"width": 800, "height": 600}
            contexts.append(browser.new_context(viewport=size, has_touch=phone, is_mobile=phone))
        page, home = contexts[0].new_page(), address.partition("?")[0]
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith(home) or faults.append(sent.url))
        page.add_init_script(WATCHER)
        page.goto(address)
        return page

    yield open_tab
    contexts[0].close()
    assert not faults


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
        page.keyboard.press("Space")


def finish(page, actions):
    """Answer to the end, and return the actions that were given after the practice."""
    given, actions = [], cycle(actions)
    while (step := question(page)) is not None:
        action = next(actions) if step >= 0 else 0
        page.keyboard.press(KEYS[action])
        page.keyboard.press("Enter")  # which only a rating needs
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
    ours = [env for env in leaderboard_ids() if PARADIGMS.path(env).startswith("mnemogym.envs.")]
    assert set(SHORTEST) == set(ours)


def test_a_recruited_person_goes_from_consent_to_the_completion_link_by_touch(served, tab):
    consent = "<img src=x onerror=alert(1)> Zoë's study.\n\nYou may stop."
    Path("consent.txt").write_text(consent, "utf-8-sig")
    url = "https://example.org/complete?cc=A1&b=%22"
    server = served(consent="consent.txt", completion_url=url, break_minutes=1e-9)
    page = tab(f"{server.address}?PROLIFIC_PID=abc&STUDY_ID=s&SESSION_ID=t", phone=True)
    expect(page.locator("#text p")).to_have_text(consent.split("\n\n"))
    page.keyboard.press("Space")  # no key agrees by accident
    page.get_by_text("I do not agree").tap()
    expect(page.locator("#text")).to_contain_text("nothing was stored")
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
    assert rows["action"].tolist() == [1, 0] * 3 and rows["paused"].tolist() == [0, 1, 1, 1, 1, 1]
    with closing(sqlite3.connect("run/responses.sqlite")) as database:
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
        page.keyboard.press(KEYS[action])

    # A double press, and a key that is held down into the next question.
    assert question(page) == 0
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
    assert finish(page, [1]) == [1]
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
    for key, time in (("ArrowLeft", 4990), ("ArrowRight", 5432)):  # the first came too early
        page.evaluate(
            """([key, value]) => dispatchEvent(Object.defineProperty(
                new KeyboardEvent("keydown", {key}), "timeStamp", {value}))""",
            [key, time],
        )
    assert question(page) == 1
    with closing(sqlite3.connect("run/responses.sqlite")) as database:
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
