from pathlib import Path

from mnemogym.api.schedule import schedule
from mnemogym.cli.flags import Pairs, names, pairs


def main(
    env: str,
    /,
    out: Path,
    condition: tuple[str, ...] = (),
    env_set: Pairs = (),
    seed: int = 0,
    participants: int | None = None,
    participant: int = 0,
) -> None:
    """Write the schedules that a run's participants meet, one row a step.

    Edit the file, and give it to train, power or serve as --schedule.

    Args:
        env: An environment, such as EGO-Flesch-v0.
        out: A new CSV file.
        condition: The first one if left out; repeat for more.
        env_set: One of the environment's options; repeat for more.
        seed: The run's seed.
        participants: How many in each condition; one if left out.
        participant: The number of the first participant.
    """
    table = schedule(
        env,
        participants=participants,
        participant=participant,
        conditions=names(condition),
        options=pairs(env_set),
        seed=seed,
        out=out,
    )
    print(f"{out} has {len(table):,} steps.")
