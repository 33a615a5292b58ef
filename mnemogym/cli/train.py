import shlex
from pathlib import Path

from mnemogym.cli.flags import DEFAULTS, LOCAL, UNFINISHED, JobFlags
from mnemogym.runs.train import train_all
from mnemogym.runs.workers import Workers


def main(
    env: str, agent: str, out: Path, run: JobFlags = DEFAULTS, workers: Workers = LOCAL
) -> None:
    """Play an agent through an experiment. The same command resumes a run, or extends it.

    Args:
        env: An environment, such as EGO-Beukers-v0.
        agent: An agent, such as ego, or your own as package.module:Class.
        out: The run's folder.
    """
    if train_all({out: run.job(env, agent)}, workers):
        print(f"The run is in {out}. For its verdicts: mnemogym evaluate {shlex.quote(str(out))}")
    else:
        print(UNFINISHED)
