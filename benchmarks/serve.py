"""200 scripted participants at one answer a second, with the server killed and started again.

It takes about 50 seconds on the clock. The trees are served, so each reply holds a new picture.
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPException
from tempfile import TemporaryDirectory
from threading import Thread
from urllib.parse import urlsplit

import numpy as np

import mnemogym
from benchmarks.ratio import Ratio
from mnemogym.people.web.scripted import Client

PEOPLE, ANSWERS = 200, 30
ARRIVING, KILLED_AT, GIVE_UP_AT = 10, 18, 90  # seconds; all are under way from 10 to 30
LIMIT = 0.1  # seconds, for 95% of replies
SERVE = (
    *("serve", "EGO-Flesch-v0", "--no-practice", "--keep-labels"),
    *("--env-set", "curriculum=load=A10 B10", "--env-set", f"test_trials={ANSWERS - 20}"),
)


def _start(out: str, port: int | None) -> tuple[subprocess.Popen, str]:
    words = [sys.executable, "-m", "mnemogym", *SERVE, "--out", out, "--port", str(port)]
    server = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)
    first = server.stdout.readline()
    Thread(target=server.stdout.read, daemon=True).start()
    return server, first.split()[-1]


def _participant(address: str, number: int, actions: np.ndarray, began: float) -> list[float]:
    """Take a session as the page does. Return each reply's seconds; NaN after a retry."""
    waits, due = [], began + ARRIVING * number / PEOPLE
    answers = [{"step": step, "answer": int(action)} for step, action in enumerate(actions)]
    with closing(Client(address, participant=f"simulated-{number:03}")) as client:
        for path, body in [("start", {}), *(("answer", answer) for answer in answers)]:
            time.sleep(max(0, due - time.monotonic()))
            sent, tries = time.monotonic(), 0
            while True:
                try:
                    client.post(path, **body)
                    break
                except (OSError, HTTPException):
                    if time.monotonic() > began + GIVE_UP_AT:
                        raise
                    time.sleep(min(0.25 * 2**tries, 4))
                    tries += 1
            waits.append(np.nan if tries else time.monotonic() - sent)
            due = time.monotonic() + 1 if tries else sent + 1
    return waits


def measure() -> list[Ratio]:
    actions = np.random.default_rng(0).integers(2, size=(PEOPLE, ANSWERS))
    with TemporaryDirectory() as folder, ThreadPoolExecutor(PEOPLE) as pool:
        out = f"{folder}/run"
        server, address = _start(out, 0)
        try:
            began = time.monotonic()
            people = [pool.submit(_participant, address, *one, began) for one in enumerate(actions)]
            time.sleep(KILLED_AT)
            server.kill()
            server.wait()
            killed = time.monotonic()
            server, _ = _start(out, urlsplit(address).port)
            down = time.monotonic() - killed
            waits = np.array([person.result() for person in people])
        finally:
            server.kill()
            server.wait()
        stored = mnemogym.load(out).pivot(index="participant", columns="trial", values="action")
    if not np.array_equal(stored, actions):
        raise RuntimeError("The stored answers are not those that were sent.")
    median, most = np.nanpercentile(waits, [50, 95])
    detail = (
        f"median {1000 * median:.0f} ms, 95% under {1000 * most:.0f} ms; back {down:.1f} s after "
        f"a kill, which {np.isnan(waits).sum()} requests waited for; all {actions.size:,} answers "
        "stored"
    )
    what = f"serve, 95th percentile of replies to {PEOPLE} participants"
    return [Ratio(what, f"{1000 * LIMIT:.0f} ms", LIMIT / most, detail)]
