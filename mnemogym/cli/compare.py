from pathlib import Path

from mnemogym.agents import AGENTS
from mnemogym.cli.flags import LOCAL, names
from mnemogym.envs import PARADIGMS
from mnemogym.leaderboard.matrix import Budget, compare
from mnemogym.report.evaluate import evaluate
from mnemogym.report.scorecard import show
from mnemogym.runs.workers import Workers

_BUDGET = Budget()


def main(
    out: Path,
    agent: tuple[str, ...] = (),
    env: tuple[str, ...] = (),
    budget: Budget = _BUDGET,
    workers: Workers = LOCAL,
) -> None:
    """Put agents on every paradigm, and report which human findings each one reproduces.

    Args:
        out: The comparison's folder. Further agents can be added to it.
        agent: Only this one, such as package.module:Class; repeat for more.
        env: Only this environment; repeat for more.
    """
    compare(names(agent) or AGENTS.names(), names(env) or PARADIGMS.names(), out, budget, workers)
    show(evaluate(out), out)
