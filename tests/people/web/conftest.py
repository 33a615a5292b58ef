import os
import shutil
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import sync_playwright

from mnemogym.api.serve import serve
from mnemogym.people.web.scripted import Client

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


class Visitor(Client):
    def take(self, answers):
        """Go on until the answers run out or the session ends, and return the state then."""
        answers, state = iter(answers), self.post("start")["state"]
        while screen := state.get("screen"):
            answer = None
            if screen["options"]:
                answer = next(answers, None) if state["step"] >= 0 else 0
                if answer is None:
                    break
            state = self.post("answer", step=state["step"], answer=answer, response_time=0.5)[
                "state"
            ]
        return state


@pytest.fixture
def visitor():
    """Return someone who makes the page's requests, at an address and with a link's parameters."""
    with ExitStack() as stack:
        yield lambda address, **link: stack.enter_context(closing(Visitor(address, **link)))


@pytest.fixture
def served(folder):
    """Serve `run` on a free port: by default six trees, without practice, pauses or pseudonyms."""

    def start(env="EGO-Flesch-v0", **given):
        usual = {"out": "run", "port": 0, "pace": 0, "practice": False, "keep_labels": True}
        if env == "EGO-Flesch-v0":
            usual["options"] = {"curriculum": "tiny=A2 B2", "test_trials": 2}
        return stack.enter_context(serve(env, **usual | given))

    with ExitStack() as stack:
        yield start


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
