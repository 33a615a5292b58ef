from importlib.util import find_spec
from pathlib import Path

from mnemogym.cli.flags import Pairs, pairs
from mnemogym.envs import plain_id
from mnemogym.errors import UsageError
from mnemogym.people.recording import Recording
from mnemogym.report.commands import command, flag_words


def main(
    env: str,
    /,
    out: Path | None = None,
    participant: str | None = None,
    condition: str | None = None,
    short: bool = False,
    env_set: Pairs = (),
    pace: float = 1.2,
    seed: int = 0,
) -> None:
    """Take an experiment yourself, with the left and right arrow keys. Each answer is saved.

    Args:
        env: An environment, such as EGO-Flesch-v0.
        out: The run's folder, which several people can share; under runs/play if left out.
        participant: Your label; the next free player-N if left out. Name it again to go on.
        condition: The first one if left out.
        short: Take a version of a few minutes.
        env_set: One of the environment's options; repeat for more.
        pace: Seconds for which feedback stays, and any screen without a question.
        seed: With your label, it decides the schedule.
    """
    if find_spec("pygame") is None:
        raise UsageError("The window needs pygame-ce. Install the extra `play`.")
    from mnemogym.people.window import Window

    out = out or Path("runs", "play", plain_id(env) + "-short" * short)
    recording = Recording(env, out, participant, condition or "", pairs(env_set), short, seed)
    with Window(f"mnemogym: {plain_id(env)}", pace) as window:
        finished = recording.take(window)
    table = recording.table()
    if not (answers := table["action"].count()):
        print("There was no answer to save.")
        return
    print(f"The answers of {recording.participant} ({answers}) are saved in {out}.")
    if scored := table["correct"].count():
        print(f"Right: {table['correct'].sum():.0f} of the {scored} that had a better side.")
    if finished:
        print(f"For the findings: {command('evaluate', out)}")
        return
    flags = {"out": out, "participant": recording.participant, "condition": condition}
    words = flag_words(flags | {"env_set": env_set, "seed": seed or None})
    print(f"To go on: {command('play', env, *['--short'] * short, *words)}")
