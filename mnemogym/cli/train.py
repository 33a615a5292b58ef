import math
import shlex
from pathlib import Path

from mnemogym.api.train import train
from mnemogym.cli.flags import DEFAULTS, LOCAL, UNFINISHED, Pairs, RunFlags, pairs
from mnemogym.envs import plain_id
from mnemogym.runs.workers import Workers


def main(
    env: str,
    agent: str = "sb3-relational-ppo",
    out: Path | None = None,
    schedule: Path | None = None,
    run: RunFlags = DEFAULTS,
    train_env_set: Pairs = (),
    workers: Workers = LOCAL,
) -> None:
    """Play an agent through an experiment. The same command resumes a run, or extends it.

    Args:
        env: An environment, such as EGO-Beukers-v0.
        agent: An agent, such as ego, or your own as package.module:Class.
        out: The run's folder; runs/ENV/AGENT if left out.
        schedule: A table with a hand-made design, as `mnemogym schedule` writes one.
        train_env_set: For a pretrained agent, an option that applies in training alone.
    """
    out = out or Path("runs", plain_id(env), agent.replace(":", "."))
    arguments = run.arguments() | vars(workers)
    done = train(
        agent, env, schedule=schedule, train_options=pairs(train_env_set), out=out, **arguments
    )
    if not done.finished or workers.shard:
        print(UNFINISHED)
        return
    folder = shlex.quote(str(out))
    if done.pretrained and schedule is None:
        from mnemogym.runs.scores import normalized_returns

        if math.isfinite(score := normalized_returns(done).mean()):
            print(f"Normalised return on fresh sessions: {score:.2f} (chance is 0, the oracle 1)")
        print(f"For the learning curves: tensorboard --logdir {folder}")
    print(f"The run is in {out}. For its verdicts: mnemogym evaluate {folder}")
