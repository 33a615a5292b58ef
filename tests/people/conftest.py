import pandas as pd
import pytest

import mnemogym
from mnemogym.envs import make_paradigm
from mnemogym.runs.job import Job
from mnemogym.runs.train import train
from mnemogym.runs.workers import Workers

# Invented trials. By hand, test accuracy is 1 for Zoë and 1/2 for 007, whose miss is an error.
TREES = """\
participant,condition,trial,phase,context,leafiness,branchiness,reward_if_accepted,action,response_time
Zoë,blocked,1,train,1,5,1,50,0,1.25
Zoë,blocked,2,train,2,1,2,-25,0,0.5
Zoë,blocked,4,test,1,4,4,25,1,0.75
Zoë,blocked,10,test,2,2,3,0,1,2.5
007,interleaved,1,train,1,1,1,-50,1,1.5
007,interleaved,2,test,2,3,5,50,,
007,interleaved,3,test,1,2,2,-25,0,0.25
"""


@pytest.fixture
def trees():
    return TREES


@pytest.fixture
def imported(cli, folder):
    """Import text, bytes or a file, and return the run's table, or the message of the refusal."""

    def run(content, *flags, env="EGO-Flesch-v0", name="trials.csv"):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        if content is not None:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        out = f"run-{len(list(folder.glob('run-*/run.json')))}"
        status, run.printed = cli("import", name, "--env", env, "--out", out, *flags)
        if status == 0:
            return mnemogym.load(out)
        assert status == 2 and not (folder / out).exists()
        return run.printed

    return run


@pytest.fixture
def guessed(folder):
    """Return the table of two coin-flipping participants, and the flags for its options."""

    def play(env):
        options = dict(make_paradigm(env, {}).SHORT)
        if env.startswith("WiNN"):
            options |= {"observation": "factors", "context_tests": "none"}
        condition = make_paradigm(env, options).condition
        job = Job(env, "random", 2, conditions=[condition], options=options)
        table = train(job, "guessed", Workers(1)).table()
        flags = [word for item in options.items() for word in ("--env-set", "{}={}".format(*item))]
        return table[table["probe"] < 0].reset_index(
            drop=True
        ) if "probe" in table else table, flags

    return play
