"""Reference tables of environments, agents and papers, for `mnemogym list` and the manual."""

import inspect
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Literal, get_args, get_origin, get_type_hints

from mnemogym.agents import AGENTS, find_model
from mnemogym.agents.model import ELSEWHERE, Preset
from mnemogym.envs import PARADIGMS, TIERS, make_paradigm
from mnemogym.papers import PAPERS
from mnemogym.report.table import Table, number
from mnemogym.settings import Settings

_MOST_NAMED = 12  # of the findings that a preset was tuned on


def overview() -> list[Table]:
    """Return the tables of `mnemogym list`, without the slow import of any model or paper."""
    paradigms = {env: make_paradigm(env, {}) for env in PARADIGMS.names()}
    environments = [
        [env, ", ".join(paradigm.conditions()), (inspect.getdoc(paradigm) or "").split("\n")[0]]
        for env, paradigm in paradigms.items()
    ]
    tiers = [[env, tier.middle, _assignments(tier.options)] for env, tier in TIERS.items()]
    agents = [[name, AGENTS.summary(name) or find_model(name).summary] for name in AGENTS.names()]
    papers = [[name, PAPERS.summary(name) or PAPERS.load(name).citation] for name in PAPERS.names()]
    return [
        Table("Environments", ["ID", "Conditions", "Task"], environments),
        Table("Tiers", ["ID", "Version of", "Options"], tiers),
        Table("Agents", ["Name", "Model"], agents),
        Table("Papers", ["Name", "Citation"], papers),
    ]


def paradigm_tables(env: str) -> list[Table]:
    from mnemogym.studies import find_study

    paradigm = make_paradigm(env, {})
    options = _fields(paradigm)
    options[0][2] = ", ".join(paradigm.conditions())
    columns = [
        [name, ", ".join(column.choices) or _span(column.low, column.high), column.doc]
        for name, column in paradigm.COLUMNS.items()
    ]
    findings = [
        [f.id, f.claim, f.source, number(f.published, f.published_error), f.rule.text]
        for f in find_study(env).findings
    ]
    return [
        Table("Options", ["Option", "Default", "Values", "Meaning"], options),
        Table("Schedule", ["Column", "Values", "Meaning"], columns),
        Table("Findings", ["ID", "Claim", "Source", "Published", "Rule"], findings),
    ]


def agent_tables(name: str) -> list[Table]:
    model = find_model(name)
    presets = [
        [
            "elsewhere" if env == ELSEWHERE else env,
            label,
            preset.origin,
            _assignments({**preset.settings, **preset.options}),
            _preset_notes(preset),
        ]
        for env, named in model.presets.items()
        for label, preset in named.items()
    ]
    header = ["Paradigm", "Preset", "Origin", "Values", "Notes"]
    tables = [
        Table(
            f"Settings of {name}",
            ["Setting", "Default", "Values", "Meaning"],
            _fields(model.config()),
        ),
        Table(f"Presets of {name} (a paradigm's first is its default)", header, presets),
    ]
    return [table for table in tables if table.rows]


def paper_tables(name: str) -> list[Table]:
    from mnemogym.runs.sweep import Sweep

    paper = PAPERS.load(name)
    default, rows = paper.arms(False), []
    for label, arm in {**default, **paper.arms(True)}.items():
        job = arm.job if isinstance(arm, Sweep) else arm
        varied = ", ".join([*arm.settings, *arm.options]) if isinstance(arm, Sweep) else ""
        rows.append([label, job.env, job.agent, varied, "" if label in default else "--full"])
    return [
        Table(
            f"The runs of the paper {name}, which --arm selects",
            ["Name", "Paradigm", "Agent", "Varies", "Only with"],
            rows,
        )
    ]


def _preset_notes(preset: Preset) -> str:
    if len(preset.tuned_on) > _MOST_NAMED:
        return f"{preset.knows} Tuned on {len(preset.tuned_on)} findings, which reports mark."
    tuned = f" Tuned on {', '.join(preset.tuned_on)}." if preset.tuned_on else ""
    return preset.knows + tuned


def _fields(defaults: Settings) -> list[list[str]]:
    hints, rows = get_type_hints(type(defaults)), []
    for spec in fields(defaults):
        hint, about = hints[spec.name], spec.metadata
        values = _span(about.get("low"), about.get("high"))
        if get_origin(hint) is Literal:
            values = ", ".join(map(str, get_args(hint)))
        rows.append([spec.name, str(getattr(defaults, spec.name)), values, about.get("doc", "")])
    return rows


def _span(low: float | None, high: float | None) -> str:
    first, last = (f"{x:,.10g}" if x is not None and abs(x) < 1e18 else "" for x in (low, high))
    if first and last:
        return f"{first} to {last}"
    return f"from {first}" if first else f"up to {last}" if last else ""


def _assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
