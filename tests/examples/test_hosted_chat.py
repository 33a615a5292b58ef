import json
import re
import runpy
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest

import mnemogym
from mnemogym.errors import AgentError

KEY = "made-up-key-0123"


class Mock(BaseHTTPRequestHandler):
    """Accepts trees in the north garden, rejects them in the south, and rambles after a loss."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        question = body["messages"][-1]["content"]
        letter = re.findall(r"\[(.)\]", question)["north" in question]
        content = "Let me think." if re.search(r"[-−]\d", question) else f"[{letter}]."
        self.send_response(200 if self.headers["Authorization"] == f"Bearer {KEY}" else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": content}}]}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(folder, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Mock) as server:
        server.requests = []
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def play(server):
    return mnemogym.train(
        "hosted_chat:Chat",
        "EGO-Flesch-v0",
        participants=1,
        conditions=["few"],
        options={"curriculum": "few=A6 B6", "test_trials": 2},
        settings={"url": f"http://127.0.0.1:{server.server_port}/chat/completions", "model": "m"},
        out="run",
        jobs=1,
        progress=False,
    )


def test_a_hosted_model_plays_and_its_key_is_never_stored(server, monkeypatch, snapshot):
    monkeypatch.setenv("CHAT_API_KEY", f"{KEY}\n")
    table = play(server).table()
    # The session follows two examinations, or three if the first had to import a library.
    assert len(server.requests) in (3 * 14, 4 * 14)
    system, *turns = server.requests[-1]["messages"]
    questions, replies = ([turn["content"] for turn in turns[i::2]] for i in (0, 1))
    expected = [0.5 if re.search(r"[-−]\d", text) else float("north" in text) for text in questions]
    assert table["p_action_1"].tolist() == expected and {*expected} == {0, 0.5, 1}
    assert table["unclear"].tolist() == [p == 0.5 for p in expected]
    keys = re.findall(r"pressing (.) for the first option or (.)", system["content"])[0]
    assert replies == [keys[action] for action in table["action"][:-1]]

    server.requests.clear()
    play(server)
    assert len(server.requests) == 3 * 14  # two examinations, and the replay
    assert not any(KEY.encode() in content for content in snapshot().values() if content)


def test_a_refused_key_stops_the_run_and_is_not_shown(server, monkeypatch, folder):
    monkeypatch.setenv("CHAT_API_KEY", "wrong-key")
    with pytest.raises(AgentError, match="401"):
        play(server)
    assert "wrong-key" not in (folder / "run/error.txt").read_text()


def test_a_missed_response_is_not_told_as_a_key():
    chat = runpy.run_path(str(Path(__file__).parents[2] / "examples/hosted_chat.py"))["Chat"]
    agent = chat(url="unused", model="m")
    agent.read_instructions("", ("B", "C"))
    for missed in (True, False):
        agent.read_step("A question\n", None)
        if missed:
            agent.miss()
        agent.learn({"asked": [1]}, 0, {})
    assert [turn["content"] for turn in agent.messages[2::2]] == ["(no answer)", "B"]
