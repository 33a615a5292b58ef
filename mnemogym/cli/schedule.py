from pathlib import Path

import pandas as pd

from mnemogym.cli.flags import Pairs, pairs
from mnemogym.envs import make_paradigm
from mnemogym.files import write_new
from mnemogym.runs.job import check_whole
from mnemogym.runs.seeds import participant_stream
from mnemogym.runs.spreadsheet import as_csv


def main(
    env: str,
    /,
    out: Path,
    condition: str = "",
    env_set: Pairs = (),
    seed: int = 0,
    participant: int = 0,
) -> None:
    """Write the schedule that one participant of a run meets, one row a step.

    Args:
        env: An environment, such as EGO-Flesch-v0.
        out: A new CSV file.
        condition: The first one if left out.
        env_set: One of the environment's options; repeat for more.
        seed: The run's seed.
        participant: The participant's number.
    """
    check_whole("seed", seed, 0, 2**63 - 1)
    check_whole("participant", participant, 0, 2**31)
    paradigm = make_paradigm(env, {"condition": condition} | pairs(env_set))
    table = pd.DataFrame(paradigm.draw(participant_stream(seed, paradigm, participant, "schedule")))
    write_new(out, as_csv(table))
    print(f"{out} has the {len(table):,} steps of a session of {paradigm.condition}.")
