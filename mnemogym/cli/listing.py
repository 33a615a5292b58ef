import inspect
import re

from mnemogym.agents import AGENTS, find_model
from mnemogym.envs import PARADIGMS, TIERS, make_paradigm
from mnemogym.errors import unknown
from mnemogym.papers import PAPERS
from mnemogym.report import reference
from mnemogym.report.scorecard import show_table


def main(name: str | None = None, /) -> None:
    """Show the environments, agents and papers.

    Args:
        name: Show this one's options and findings, settings and presets, or runs.
    """
    if name is None:
        tables = reference.overview()
    elif name in PARADIGMS.names() or name in TIERS or re.search(r":.*-v\d+$", name):
        print(inspect.getdoc(make_paradigm(name, {})), end="\n\n")
        tables = reference.paradigm_tables(name)
    elif name in AGENTS.names() or ":" in name:
        print(find_model(name).summary, end="\n\n")
        tables = reference.agent_tables(name)
        tables += reference.paper_tables(name) if name in PAPERS.names() else []
    elif name in PAPERS.names():
        tables = reference.paper_tables(name)
    else:
        raise unknown(
            "name", name, sorted({*PARADIGMS.names(), *TIERS, *AGENTS.names(), *PAPERS.names()})
        )
    for table in tables:
        show_table(table)
