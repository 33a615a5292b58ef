"""Scripted participants: programs that make the page's requests, for dry runs and benchmarks."""

import json
from contextlib import closing
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

from mnemogym.errors import UsageError
from mnemogym.people.web.links import Link
from mnemogym.people.web.roster import Roster
from mnemogym.runs.run import Run
from mnemogym.runs.trials import without_probes


class Client:
    """One participant's connection. `link` holds the parameters of their address."""

    def __init__(self, address: str, **link: str):
        self._connection = HTTPConnection(urlsplit(address).netloc, timeout=30)
        self._query = urlencode(link)

    def post(self, path: str, **body: Any) -> dict[str, Any]:
        """Return the server's reply. After an `OSError`, the next request connects anew."""
        headers = {"Content-Type": "application/json"}
        try:
            self._connection.request(
                "POST", f"/api/{path}?{self._query}", json.dumps(body).encode(), headers
            )
            reply = self._connection.getresponse()
            content = reply.read()
        except BaseException:
            self.close()
            raise
        if reply.status != 200:
            raise UsageError(f"The server answered {reply.status}: {content.decode()}")
        return json.loads(content)

    def close(self) -> None:
        self._connection.close()


def fill_places(address: str, roster: Roster, model: Run) -> None:
    """Send a scripted participant to each place, with the answers of a model's participant.

    The model must have met the same schedules, as it has in a run with the same seed.
    """
    design, table = roster.design, without_probes(model.table())
    column = "p_action_1" if roster.identity["ratings"] else "action"
    answers = table.groupby(["condition", "participant"], observed=True)[column].agg(list)
    for index in range(design.participants * len(design.conditions)):
        label = f"simulated-{index + 1:03}"
        with closing(Client(address, participant=label)) as client:
            state = client.post("start")["state"]
            person = roster.person(Link(label, labelled=True))
            assert person
            own = answers[person.condition, person.number]
            while screen := state.get("screen"):
                step = state["step"]
                answer = (float(own[step]) if step >= 0 else 0) if screen["options"] else None
                state = client.post("answer", step=step, answer=answer)["state"]
