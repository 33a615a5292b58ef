"""What the page may ask, and what it is told: the step that is due, and never a later one."""

import base64
import secrets
import struct
import time
import zlib
from collections import Counter
from collections.abc import Hashable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

import numpy as np
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mnemogym.envs.paradigm import Tile
from mnemogym.errors import UsageError
from mnemogym.interface import Array
from mnemogym.people.recording import Recording, Response
from mnemogym.people.web.links import Link, read_link

MAX_BODY = 1_000  # bytes; an answer takes about 100
MAX_TEXT = 50_000  # characters of consent or instructions
# A minute. An address may be a whole classroom.
RATES = {"requests": 30_000, "arrivals": 300, "steps": 2_000}

_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src data:; frame-ancestors 'none'"),
    (b"referrer-policy", b"no-referrer"),  # the address holds a recruitment ID
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class Host(Protocol):
    """Keeps people's sessions. A `UsageError` of its methods is shown to the person."""

    def find(self, link: Link) -> Recording | None:
        """Return a person's session, or None if they are new and there is a place for them."""

    def admit(self, link: Link) -> Recording:
        """Return a person's session, and begin it if they are new."""

    def store(self, recording: Recording, response: Response) -> None:
        """Keep the response to the step that is due, and move the session on."""

    def leave(self, recording: Recording, stopped: bool) -> None:
        """Note that they have closed or reloaded the page, or `stopped` with Escape."""


@dataclass(frozen=True)
class Page:
    """How the page presents an experiment.

    Attributes:
        ratings: Whether questions are answered on a slider.
        pace: Seconds for which feedback stays, and any screen without a question.
        break_minutes: Minutes between breaks; 0 for none.
        completion_url: Where people go at the end. The page gets it only then.
        stoppable: Whether Escape ends the session.
    """

    instructions: str
    ratings: bool
    pace: float
    consent: str = ""
    break_minutes: float = 0
    completion_url: str = ""
    stoppable: bool = False

    def __post_init__(self) -> None:
        for name, high, unit in (("pace", 60, "seconds"), ("break_minutes", 600, "minutes")):
            if not 0 <= (value := getattr(self, name)) <= high:
                raise UsageError(f"`{name}=` is {value}. It must be from 0 to {high} {unit}.")
        for name in ("consent", "instructions"):
            if (size := len(getattr(self, name))) > MAX_TEXT:
                raise UsageError(f"`{name}=` has {size:,} characters. Keep to {MAX_TEXT:,}.")
        if self.completion_url and urlsplit(self.completion_url).scheme not in ("http", "https"):
            raise UsageError(
                f"`completion_url=` is {self.completion_url[:200]!r}. Give a whole address that "
                "starts with https://."
            )


class Answer(BaseModel, strict=True, extra="forbid", allow_inf_nan=False):
    step: int
    answer: float | None = Field(None, ge=0, le=1)
    response_time: float | None = Field(None, ge=0)
    lost_focus: bool | None = None
    paused: bool | None = None


class Leaving(BaseModel):
    stopped: bool = False


class TooFast(Exception):
    """A rate was exceeded. The page waits, and asks again."""


class Rates:
    """Counts of this minute, by what was done and who did it."""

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


def make_app(host: Host, page: Page, limited: bool = True) -> ASGIApp:
    """Return the application. `limited` is whether `RATES` hold.

    No handler awaits anything, so requests take turns, and two copies of an answer cannot race.
    """
    app, rates = FastAPI(openapi_url=None), Rates(limited)
    about = {name: value for name, value in asdict(page).items() if name != "completion_url"}

    def link_of(request: Request) -> Link:
        if (link := read_link(request.query_params)) is None:
            raise UsageError("This link names nobody. Please use the one that you were given.")
        rates.spend("steps", link.name)
        return link

    def session_of(request: Request) -> Recording:
        if (recording := host.find(link_of(request))) is None:
            raise UsageError("This session has not begun. Please load the page again.")
        return recording

    def state(recording: Recording) -> dict[str, Any]:
        place = {"step": recording.step, "steps": recording.steps}
        if recording.finished:
            return place | {"completion_url": page.completion_url}
        return place | {"screen": screen(recording)}

    @app.post("/api/open")
    async def open_page(request: Request) -> JSONResponse:
        if read_link(request.query_params) is None:
            return JSONResponse({"guest": f"guest-{secrets.token_hex(12)}"})
        recording = host.find(link_of(request))
        return JSONResponse({"about": about, "state": recording and state(recording)})

    @app.post("/api/start")
    async def start(request: Request) -> JSONResponse:
        rates.spend("arrivals", request.client and request.client.host)
        return JSONResponse({"state": state(host.admit(link_of(request)))})

    @app.post("/api/answer")
    async def answer(request: Request, given: Answer) -> JSONResponse:
        recording = session_of(request)
        counted = given.step == recording.step and not recording.finished
        if counted:
            _check_answer(recording, given.answer)
            host.store(recording, Response(**given.model_dump(exclude={"step"})))
        reply: dict[str, Any] = {"counted": counted, "state": state(recording)}
        # A repeat of the last answer gets its reply again, as the first may never have arrived.
        stored = recording.responses.get(given.step)
        if given.step == recording.step - 1 and stored and stored.answer is not None:
            feedback = _tile(recording.view(given.step).feedback)
            reply |= {"answer": stored.answer, "feedback": feedback}
        return JSONResponse(reply)

    @app.post("/api/leave")
    async def leave(request: Request, given: Leaving) -> JSONResponse:
        host.leave(session_of(request), given.stopped)
        return JSONResponse({})

    async def refuse(request: Request, error: Exception) -> JSONResponse:
        if isinstance(error, TooFast):
            return _refusal(429)
        return _refusal(400, str(error)) if isinstance(error, UsageError) else _refusal(422)

    for error in (UsageError, TooFast, RequestValidationError):
        app.add_exception_handler(error, refuse)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return _guarded(app, rates)


def _check_answer(recording: Recording, answer: float | None) -> None:
    if recording.asked != (answer is not None):
        raise UsageError(f"This step takes {'an' if recording.asked else 'no'} answer.")
    if not recording.ratings and answer not in (None, 0, 1):
        raise UsageError("This step takes a choice: 0 or 1.")


def screen(recording: Recording) -> dict[str, Any]:
    """Return what the page is to show of the step that is due."""
    view, asked = recording.view(recording.step), recording.asked
    return {
        "prompt": view.prompt,
        "stimulus": _tile(view.stimulus),
        "options": [_tile(tile) for tile in view.options or _SIDES] if asked else None,
        "feedback": None if asked else _tile(view.feedback),
        "pausable": recording.pausable,
    }


_SIDES = Tile("Left"), Tile("Right")  # for a question whose view names no options


def _tile(tile: Tile | None) -> dict[str, str] | None:
    """A picture goes without its words, which may name the very features that are to be learnt."""
    if tile is None:
        return None
    if (image := tile.image) is None:
        return {"text": tile.text}
    return {"image": f"data:image/png;base64,{base64.b64encode(_png(image)).decode()}"}


def _png(image: Array) -> bytes:
    """Pillow tries every filter on each row, which takes four times as long and saves nothing."""
    if image.dtype != np.uint8 or image.shape[2:] != (3,):
        raise UsageError(
            f"A tile's image is {image.dtype}, of shape {image.shape}. The paradigm's `view` must "
            "give uint8, of shape (height, width, 3)."
        )
    height, width, _ = image.shape
    rows = np.zeros((height, 1 + 3 * width), np.uint8)  # each begins with its filter: none
    rows[:, 1:] = image.reshape(height, -1)
    header = struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)  # 8-bit RGB
    packer = zlib.compressobj(1, memLevel=4)  # flat colours need only a small table
    chunks = b"IHDR" + header, b"IDAT" + packer.compress(rows.data) + packer.flush(), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )


def _refusal(status: int, message: str = "The server could not take this request.") -> JSONResponse:
    return JSONResponse({"message": message}, status)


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
        json = headers.get("content-type", "").startswith("application/json")
        return 415 if scope["method"] == "POST" and not json else None

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        status = objection(scope)
        await (_refusal(status) if status else app)(scope, receive, send_with_headers)

    return guarded
