from __future__ import annotations

import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mnemogym.api.serve import need_extra
from mnemogym.envs import plain_id
from mnemogym.flags import PAIRS
from mnemogym.report.commands import command, flag_words


def pairs(words: Sequence[str]) -> dict[str, str]:
    return PAIRS.read("--env-set", words)


def main(
    env: str,
    /,
    out: Path | None = None,
    participant: str | None = None,
    condition: str | None = None,
    short: bool = False,
    env_set: Sequence[str] = (),
    pace: float = 1.2,
    seed: int = 0,
    port: int = 0,
) -> None:
    """Take an experiment yourself, in your browser. Each answer is saved.

    Args:
        env: An environment, such as EGO-Flesch-v0.
        out: The run's folder, which several people can share; under runs/play if left out.
        participant: Your label; the next free player-N if left out. Name it again to go on.
        condition: The first one if left out.
        short: Take a version of a few minutes.
        env_set: One of the environment's options.
        pace: Seconds for which feedback stays, and any screen without a question.
        seed: With your label, it decides the schedule.
        port: The page's port; any free one if left out.
    """
    need_extra("play")
    from mnemogym.people.playing import Player
    from mnemogym.people.web.app import Page, make_app
    from mnemogym.people.web.server import address_of, listen, running

    out = out or Path("runs", "play", f"{plain_id(env)}-short" if short else plain_id(env))
    player = Player(env, out, participant, condition or "", pairs(env_set), short, seed)
    page = Page(player.paradigm.INSTRUCTIONS, player.recording.ratings, pace, stoppable=True)
    with (
        player.alone(),
        listen(port=port) as listener,
        running(make_app(player, page), listener),
        suppress(KeyboardInterrupt),
    ):
        link = f"{address_of(listener)}?participant=you"
        print(f"Take the experiment at {link}", flush=True)
        print("Escape on that page, or Ctrl-C here, stops and keeps your answers.", flush=True)
        webbrowser.open(link)
        while not player.over.wait(0.5):
            continue
    recording = player.recording
    table = recording.table()
    if not (answers := table["action"].count()):
        print("There was no answer to save.")
        return
    print(f"The answers of {recording.participant} ({answers}) are saved in {out}.")
    if scored := table["correct"].count():
        print(f"Right: {table['correct'].sum():g} of the {scored} that had a better side.")
    if recording.finished:
        print(f"For the findings: {command('evaluate', out)}")
        return
    flags = {"out": out, "participant": recording.participant, "condition": condition}
    words = flag_words(flags | {"env_set": env_set, "seed": seed or None})
    if short:
        words.insert(0, "--short")
    print(f"To go on: {command('play', env, *words)}")
