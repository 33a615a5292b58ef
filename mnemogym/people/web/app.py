"""The HTTP API of the experiment's page. It reveals the current step, and never a later one."""

import json
import secrets
import sqlite3
import time
from collections import Counter
from collections.abc import Hashable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.responses import Response as File
from pydantic import BaseModel, Field
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mnemogym.errors import UsageError
from mnemogym.people.recording import Recording, Response
from mnemogym.people.web.links import GUEST, Link, Recruitment, filled, parameters
from mnemogym.people.web.roster import Full, Roster
from mnemogym.people.web.screens import screen, tile
from mnemogym.people.web.store import Person

MAX_BODY = 1_000  # bytes; an answer takes about 100
# A minute. An address may be a whole classroom.
RATES = {"requests": 30_000, "visits": 300, "arrivals": 300, "steps": 2_000}

_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src data:; frame-ancestors 'none'"),
    (b"referrer-policy", b"no-referrer"),  # the address holds a recruitment ID
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
# The types are ours to state: Windows may map .js to text/plain, which browsers refuse to run.
_FILES = {"index.html": "text/html", "page.css": "text/css", "page.js": "text/javascript"}
_UNSAVED = "The server cannot save just now. Your earlier answers are safe."


@dataclass(frozen=True)
class Page:
    """How the page presents an experiment.

    Attributes:
        pace: Seconds for which feedback stays, and any screen without a question.
        break_minutes: Minutes between breaks; 0 for none.
        stoppable: Whether Escape ends the session.
    """

    pace: float
    break_minutes: float = 0
    stoppable: bool = False

    def __post_init__(self) -> None:
        for name, high, unit in (("pace", 60, "seconds"), ("break_minutes", 600, "minutes")):
            if not 0 <= (value := getattr(self, name)) <= high:
                raise UsageError(f"`{name}=` is {value}. It must be from 0 to {high} {unit}.")


class Answer(BaseModel, strict=True, extra="forbid", allow_inf_nan=False):
    step: int
    answer: float | None = Field(None, ge=0)
    response_time: float | None = Field(None, ge=0)
    lost_focus: bool | None = None
    paused: bool | None = None


class Starting(BaseModel):
    ticket: str = ""


class Leaving(BaseModel):
    stopped: bool = False


class TooFast(Exception):
    """A rate limit was exceeded. The page waits, and retries."""


class Rates:
    """Request counts for the current minute, by kind of request and by client."""

    def __init__(self, limited: bool):
        self._limited, self._minute = limited, 0.0
        self._counts: Counter[tuple[str, Hashable]] = Counter()

    def spend(self, kind: str, who: Hashable) -> None:
        if (now := time.monotonic()) > self._minute + 60:
            self._minute = now
            self._counts.clear()
        self._counts[kind, who] += 1
        if self._limited and self._counts[kind, who] > RATES[kind]:
            raise TooFast


def make_app(roster: Roster, page: Page, recruitment: Recruitment, limited: bool = True) -> ASGIApp:
    """Return the application. `limited` is whether `RATES` hold.

    No handler awaits anything, so requests take turns, and two copies of an answer cannot race.
    """
    app, rates = FastAPI(openapi_url=None), Rates(limited)
    files = {name: Path(__file__).with_name("page").joinpath(name).read_bytes() for name in _FILES}
    said = {"unsaved": -60.0}  # when the experimenter was last told

    def link_of(request: Request) -> Link:
        if (link := recruitment.read(request.query_params)) is None:
            raise UsageError("This link names nobody. Please use the one that you were given.")
        rates.spend("steps", link.id)
        return link

    def state(request: Request, person: Person) -> dict[str, Any]:
        recording = roster.recording(person)
        place = {"step": recording.step, "steps": recording.steps}
        if not recording.finished:
            return place | {"screen": screen(recording)}
        # They may have come back by a link with fewer parameters.
        given = json.loads(person.link) | parameters(request.query_params)
        return place | {"completion_url": filled(recruitment.completion_url, given)}

    def about(request: Request, condition: str) -> dict[str, Any]:
        return asdict(page) | {
            "consent": roster.texts.consent,
            "instructions": roster.presented.instructions(condition),
            "ratings": roster.identity["ratings"],
            "n_options": roster.design.paradigm(condition).task().n_options,
            "may_end_early": roster.design.paradigm(condition).responds,
            "return_url": filled(recruitment.return_url, parameters(request.query_params)),
        }

    @app.post("/api/open")
    async def open_page(request: Request) -> JSONResponse:
        if recruitment.read(request.query_params) is None:
            return JSONResponse({"guest": f"{GUEST}{secrets.token_hex(12)}"})
        if person := roster.person(link := link_of(request)):
            now = state(request, person)
            return JSONResponse({"about": about(request, person.condition), "state": now})
        rates.spend("visits", request.client and request.client.host)
        recruitment.check_complete(request.query_params)
        condition, ticket = roster.offer(link)
        return JSONResponse({"about": about(request, condition), "state": None, "ticket": ticket})

    @app.post("/api/start")
    async def start(request: Request, given: Starting) -> JSONResponse:
        rates.spend("arrivals", request.client and request.client.host)
        if not roster.person(link := link_of(request)):
            recruitment.check_complete(request.query_params)
        person = roster.admit(link, given.ticket)
        return JSONResponse({"state": state(request, person)})

    @app.post("/api/answer")
    async def answer(request: Request, given: Answer) -> JSONResponse:
        if not (person := roster.person(link_of(request))):
            raise UsageError("This session has not begun. Please load the page again.")
        recording = roster.recording(person)
        counted = given.step == recording.step and not recording.finished
        if counted:
            _check_answer(recording, given.answer)
            roster.take(person, Response(**given.model_dump(exclude={"step"})))
        reply: dict[str, Any] = {"counted": counted, "state": state(request, person)}
        # A repeat of the last answer gets its reply again, as the first may never have arrived.
        stored = recording.responses.get(given.step)
        if given.step == recording.step - 1 and stored and stored.answer is not None:
            feedback = tile(recording.view(given.step).feedback)
            reply |= {"answer": stored.answer, "feedback": feedback}
        return JSONResponse(reply)

    @app.post("/api/leave")
    async def leave(request: Request, given: Leaving) -> JSONResponse:
        roster.leave(link_of(request), given.stopped)
        return JSONResponse({})

    @app.api_route("/{name:path}", methods=["GET", "HEAD"])
    async def page_file(name: str) -> File:
        name = name or "index.html"
        return File(files[name], media_type=_FILES[name]) if name in files else _refusal(404)

    async def refuse(request: Request, error: Exception) -> JSONResponse:
        if isinstance(error, TooFast):
            return _refusal(429)
        if isinstance(error, Full):
            url = filled(recruitment.return_url, parameters(request.query_params))
            return _refusal(400, str(error), full=True, return_url=url)
        return _refusal(400, str(error)) if isinstance(error, UsageError) else _refusal(422)

    async def unsaved(request: Request, error: Exception) -> JSONResponse:
        if time.monotonic() > said["unsaved"] + 60:
            said["unsaved"] = time.monotonic()
            roster.say(f"Cannot save ({error}). People's pages wait, and go on once you mend it.")
        return _refusal(507, _UNSAVED)

    for error in (UsageError, TooFast, RequestValidationError):
        app.add_exception_handler(error, refuse)
    for fault in (OSError, sqlite3.OperationalError):
        app.add_exception_handler(fault, unsaved)
    return _guarded(app, rates)


def _check_answer(recording: Recording, answer: float | None) -> None:
    if recording.asked != (answer is not None):
        raise UsageError(f"This step takes {'an' if recording.asked else 'no'} answer.")
    if recording.ratings and (answer or 0) > 1:
        raise UsageError("This step takes a rating from 0 to 1.")
    if not recording.ratings and answer not in (None, *range(recording.n_options)):
        raise UsageError(f"This step takes a choice from 0 to {recording.n_options - 1}.")


def _refusal(
    status: int, message: str = "The server could not take this request.", **more: Any
) -> JSONResponse:
    return JSONResponse({"message": message, **more}, status)


def _guarded(app: ASGIApp, rates: Rates) -> ASGIApp:
    """Refuse what is too large or too frequent before it is read, and add our headers."""

    def objection(scope: Scope) -> int | None:
        try:
            rates.spend("requests", (scope["client"] or [None])[0])
        except TooFast:
            return 429
        headers = Headers(scope=scope)
        if "transfer-encoding" in headers:
            return 411
        if int(headers.get("content-length", 0)) > MAX_BODY:
            return 413
        # Another site's page cannot send this type without our leave, which we never give.
        is_json = headers.get("content-type", "").startswith("application/json")
        return 415 if scope["method"] == "POST" and not is_json else None

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        status = objection(scope)
        await (_refusal(status) if status else app)(scope, receive, send_with_headers)

    return guarded
