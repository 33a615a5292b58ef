"""Findings and figures, computed from the table of trials."""

from mnemogym.registry import locate, plugins
from mnemogym.studies.study import Study

STUDIES = {
    "EGO-Momennejad-v0": "mnemogym.studies.momennejad:STUDY",
    "EGO-Beukers-v0": "mnemogym.studies.beukers:STUDY",
    "EGO-Flesch-v0": "mnemogym.studies.flesch:STUDY",
    "EpisodicPolicy-DuncanShohamy-v0": "mnemogym.studies.cards:DUNCAN_SHOHAMY",
    "EpisodicPolicy-LuckyColor-v0": "mnemogym.studies.cards:LUCKY_COLOR",
    "Sparsity-Triads-v0": "mnemogym.studies.triads:STUDY",
    "Sparsity-GraphDistance-v0": "mnemogym.studies.graph_distance:STUDY",
    "WiNN-WCST-v0": "mnemogym.studies.wcst:STUDY",
}


def find_study(env: str) -> Study:
    """Return our study of a paradigm, joined by those of installed packages. It may be empty."""
    paths = [*([STUDIES[env]] if env in STUDIES else []), *plugins("studies").values()]
    studies = [study for study in map(locate, paths) if study.env == env]
    return Study(
        env,
        [finding for study in studies for finding in study.findings],
        [figure for study in studies for figure in study.figures],
    )
