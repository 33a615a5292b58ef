"""Findings and figures, computed from the table of trials."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mnemogym import envs
from mnemogym.errors import UsageError
from mnemogym.registry import locate, plugins
from mnemogym.studies.study import Study

if TYPE_CHECKING:
    from mnemogym.studies.estimate import Estimate
    from mnemogym.studies.finding import Finding
    from mnemogym.studies.trials import Trials

# Of our findings. It rises whenever the same trials would get another measure or verdict.
VERSION = 4

STUDIES = {
    "EGO-Momennejad-v0": "mnemogym.studies.momennejad:STUDY",
    "EGO-Beukers-v0": "mnemogym.studies.beukers:STUDY",
    "EGO-Flesch-v0": "mnemogym.studies.flesch:STUDY",
    "EpisodicPolicy-DuncanShohamy-v0": "mnemogym.studies.cards:DUNCAN_SHOHAMY",
    "EpisodicPolicy-LuckyColor-v0": "mnemogym.studies.cards:LUCKY_COLOR",
    "Sparsity-Triads-v0": "mnemogym.studies.triads:STUDY",
    "Sparsity-GraphDistance-v0": "mnemogym.studies.graph_distance:STUDY",
    "WiNN-WCST-v0": "mnemogym.studies.wcst:STUDY",
    "Classic-CardSort-v0": "mnemogym.studies.card_sort:STUDY",
    "Classic-RLWM-v0": "mnemogym.studies.memory_load:STUDY",
    "Classic-HiddenFeature-v0": "mnemogym.studies.hidden_feature:STUDY",
    "Classic-TwoStep-v0": "mnemogym.studies.two_step:STUDY",
}
_REGISTERED: list[Study] = []


def register_study(study: Study | Finding | Sequence[Finding], env: str | None = None) -> None:
    """Add findings or figures to an environment and its variants, for this Python process.

    Registering an ID again replaces the earlier entry, so a notebook's cell can be run twice.

    Args:
        study: A `Study`, a `Finding`, or a list of findings.
        env: The environment ID. It is not needed for a `Study`, which has one.
    """
    from mnemogym.studies.finding import Finding

    if not isinstance(study, Study):
        if env is None:
            raise UsageError("A finding belongs to a paradigm. Give that paradigm's id as `env=`.")
        study = Study(env, study if isinstance(study, Sequence) else [study])
    elif env not in (None, study.env):
        raise UsageError(f"This study is of {study.env}, not of {env}. Leave `env=` out.")
    if not all(isinstance(finding, Finding) for finding in study.findings):
        raise UsageError("Give a Study, a Finding or a list of Findings.")
    ids = envs.lineage(study.env)
    ours = _joined(ids[0], [locate(STUDIES[name]) for name in ids if name in STUDIES])
    taken = {each.id for each in ours.findings} & {each.id for each in study.findings}
    taken |= {each.id for each in ours.figures} & {each.id for each in study.figures}
    if taken:
        raise UsageError(f"{min(taken)} is built in. Give yours another id.")
    _REGISTERED.append(replace(study, env=ids[0]))


def find_study(env: Trials | str) -> Study:
    """Return the findings and figures of a paradigm, or of a run's. There may be none.

    They are ours, those of installed packages and those registered from Python, for the paradigm
    and for each one that it derives from.
    """
    from mnemogym.studies.trials import lineage

    ids = lineage(env)
    paths = [*(STUDIES[name] for name in ids if name in STUDIES), *plugins("studies").values()]
    studies = [*map(locate, paths), *_REGISTERED]
    inherited = [_inherited(each) for name in ids[:0:-1] for each in studies if each.env == name]
    return _joined(ids[0], [*inherited, *(each for each in studies if each.env == ids[0])])


def people_accuracy(env: str, options: Mapping[str, Any] | None = None) -> dict[str, Estimate]:
    """Return people's test accuracy by condition, where we have their statistics for this design.

    The `sd` of each estimate is the spread between people.
    """
    from mnemogym.studies.accuracy import FinalAccuracy
    from mnemogym.studies.estimate import Estimate
    from mnemogym.studies.result import departure

    return {
        each.measure.condition: Estimate.from_error(
            each.published, each.published_error, round((sd / each.published_error) ** 2)
        )
        for each in find_study(env).findings
        if isinstance(each.measure, FinalAccuracy) and each.measure.minus is None
        if each.published and each.published_error and (sd := each.published_sd)
        if not departure(each, env, options or {})
    }


def _inherited(study: Study) -> Study:
    """Adapt a study to a variant, which may change the design or break a measure or figure."""
    from mnemogym.studies.accuracy import FinalAccuracy
    from mnemogym.studies.estimate import Missing
    from mnemogym.studies.measures import other_sessions

    def tolerant(function: Any) -> Any:
        def call(*data: Any) -> Any:
            try:
                return function(*data)
            except (LookupError, TypeError, ValueError) as error:
                if isinstance(error, UsageError):
                    raise
                raise Missing(f"It is written for {study.env}, and fails here: {error}") from error

        return function if isinstance(function, FinalAccuracy) else call

    def inherit(finding: Finding) -> Finding:
        def design(data: Trials) -> str:
            return (finding.design and finding.design(data)) or other_sessions(data, study.env)

        bound = finding.options or finding.design  # to the source study's design
        return replace(finding, measure=tolerant(finding.measure), design=design if bound else None)

    findings = [*map(inherit, study.findings)]
    figures = [replace(each, draw=tolerant(each.draw)) for each in study.figures]
    return Study(study.env, findings, figures, {k: tolerant(m) for k, m in study.measures.items()})


def _joined(env: str, studies: Sequence[Study]) -> Study:
    """Merge studies. A later finding or figure replaces an earlier one with the same ID."""
    findings = {finding.id: finding for study in studies for finding in study.findings}
    figures = {figure.id: figure for study in studies for figure in study.figures}
    measures = {name: measure for study in studies for name, measure in study.measures.items()}
    return Study(env, list(findings.values()), list(figures.values()), measures)
