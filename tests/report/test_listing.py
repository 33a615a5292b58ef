import subprocess
import sys

from mnemogym.agents import AGENTS
from mnemogym.envs import PARADIGMS, TIERS
from mnemogym.papers import PAPERS

PROGRAM = """
import sys
from mnemogym.cli import main
main(sys.argv[1:])
print("loaded:", *sorted({"torch", "numba", "pandas", "matplotlib", "scipy"} & set(sys.modules)))
"""


def printed(*words):
    command = [sys.executable, "-c", PROGRAM, *words]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def test_the_list_names_everything_and_loads_no_heavy_library():
    text = printed("list")
    assert all(name in text for name in [*PARADIGMS.paths, *TIERS, *AGENTS.paths, *PAPERS.paths])
    assert text.endswith("loaded:\n")


def test_a_wrong_folder_is_refused_before_any_heavy_library_loads(folder):
    assert printed("evaluate", "nowhere") == "loaded:\n"
