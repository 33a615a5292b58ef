"""What a subclass changes in the paradigms that it derives from, found by playing both."""

from contextlib import suppress
from dataclasses import fields
from typing import Any

import numpy as np

from mnemogym.envs import TIERS, lineage, make_paradigm
from mnemogym.envs.paradigm import MAX_BYTES, Paradigm, View
from mnemogym.envs.sessions import Sessions
from mnemogym.errors import UsageError

Changes = dict[str, dict[str, str]]
"""By the ID of an ancestor and then by condition, the first thing in which a session differs."""

_SEEDS = 8  # a change that reaches half of the participants escapes them once in 256 times
_DRAWN = 16  # steps, over all sessions, whose pictures are compared, as drawing is slow
_ENCODING = (
    "If that is only another encoding of the same information, set `ENCODING_ONLY = True` in {}"
)


def changes(env: str, paradigm: Paradigm) -> Changes:
    """Return where a variant is another design. A run stores this, as the class may not outlive it.

    Each ancestor is given the variant's options, so an option that both have is no change.
    """
    ids = lineage(env)
    if ids[0] in TIERS:  # a tier has other defaults, and nothing else
        return {}
    found = {name: _by_condition(paradigm, type(make_paradigm(name, {}))) for name in ids[1:]}
    return {name: differing for name, differing in found.items() if differing}


def _by_condition(paradigm: Paradigm, ancestor: type[Paradigm]) -> dict[str, str]:
    found = {
        condition: _change(variant, ancestor)
        for condition in paradigm.conditions()
        for variant in paradigm.mixture([condition])
    }
    return {condition: what for condition, what in found.items() if what}


def _change(variant: Paradigm, ancestor: type[Paradigm]) -> str:
    usual = _as(ancestor, variant)
    if usual.condition != variant.condition:
        return ""  # no finding of the ancestor is about a condition that it lacks
    (design, seen), (usual_design, usual_seen) = _session(variant), _session(usual)
    if what := _first_difference(design, usual_design):
        return what
    if not _first_difference(seen, usual_seen):
        return ""
    # A declaration excuses the class that makes it, and neither its parents nor its subclasses.
    child = variant
    while (cls := type(child)) is not ancestor:
        parent = _as(next(base for base in cls.__mro__[1:] if issubclass(base, ancestor)), child)
        added = set(cls.__mro__) - set(type(parent).__mro__)  # with its mixins
        excused = any(vars(each).get("ENCODING_ONLY") for each in added)
        if not excused and (what := _first_difference(_session(child)[1], _session(parent)[1])):
            return f"what is seen ({what}). {_ENCODING.format(cls.__name__)}"
        child = parent
    return ""


def _as(cls: type[Paradigm], paradigm: Paradigm) -> Paradigm:
    """Return a parent class under a variant's options, or under those of them that it accepts."""
    options = {spec.name: getattr(paradigm, spec.name) for spec in fields(cls)}
    with suppress(UsageError):
        return cls(**options)
    accepted: dict[str, Any] = {}
    for name in sorted(options, key="condition".__eq__):  # other options may add the condition
        with suppress(UsageError):
            cls(**accepted, **{name: options[name]})
            accepted[name] = options[name]
    return cls(**accepted)


def same_trials(first: Paradigm, second: Paradigm) -> bool:
    """Whether two paradigms differ at most in how their stimuli look."""
    (ours, one), (usual, other) = _trials(first), _trials(second)
    shown = np.array_equal(one.column("feedback_shown"), other.column("feedback_shown"))
    return shown and not _first_difference(ours, usual)


def _trials(paradigm: Paradigm) -> tuple[dict[str, Any], Sessions]:
    """Return the trials and rewards of some seeds' sessions, and those as they were played.

    They are played with random actions. The first is also played with each shift of its actions,
    so that every action is taken on every step.
    """
    count = paradigm.task().n_options
    seeds = range(min(_SEEDS, max(MAX_BYTES // paradigm.session_bytes(), 1)))
    schedules = paradigm.draw_each([np.random.default_rng(seed) for seed in seeds])
    sessions = Sessions.of(paradigm, schedules[:1] * (count - 1) + schedules)
    rng, members = np.random.default_rng(1), np.arange(len(sessions))
    while (paradigm.responds or sessions.forks) and not sessions.over:  # or no action matters
        sessions.advance((rng.integers(count) + members) % count * sessions.asked())
    design = {
        "length": sessions.lengths,
        **sessions.history(),
        "reward": sessions.column("rewards"),
    }
    return design, sessions


def _session(paradigm: Paradigm) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the `_trials` of some seeds' sessions, and what is seen in them."""
    design, sessions = _trials(paradigm)
    seen: dict[str, Any] = {key: sessions.column(key) for key in sessions.task.observation_space}
    who = np.resize(np.arange(len(sessions)), _DRAWN)
    steps = (np.linspace(0, 1, _DRAWN) * (sessions.lengths[who] - 1)).astype(int)
    if sessions.task.pixels:
        seen["pictures"] = [paradigm.picture(code) for code in seen["stimulus"][who, steps]]
    seen["instructions"] = paradigm.instructions()
    seen["the screen"] = [*map(_shown, map(sessions.view, who.tolist(), steps))]
    return design, seen


def _shown(view: View) -> str:
    tiles = filter(None, (view.stimulus, *(view.options or ()), view.feedback))
    drawn = [(tile.text, tile.image is None or hash(tile.image.tobytes())) for tile in tiles]
    return repr((view.prompt, view.notice, drawn))


def _first_difference(ours: dict[str, Any], usual: dict[str, Any]) -> str:
    return next((k for k in usual if k in ours and not np.array_equal(ours[k], usual[k])), "")
