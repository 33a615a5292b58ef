from contextlib import ExitStack, closing

import pytest

from mnemogym.api.serve import serve
from mnemogym.people.web.scripted import Client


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
    """Serve `run` on a free port: by default six trees, without practice or pauses."""

    def start(env="EGO-Flesch-v0", **given):
        usual = {"out": "run", "port": 0, "pace": 0, "practice": False}
        if env == "EGO-Flesch-v0":
            usual["options"] = {"curriculum": "tiny=A2 B2", "test_trials": 2}
        return stack.enter_context(serve(env, **usual | given))

    with ExitStack() as stack:
        yield start
