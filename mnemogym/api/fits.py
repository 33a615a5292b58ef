"""Accepting a fit wherever an agent is expected."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from mnemogym.agents import AGENTS
from mnemogym.api import PathArgument, listed
from mnemogym.errors import UsageError, unknown

if TYPE_CHECKING:
    from mnemogym.fitting.results import Fit
    from mnemogym.report.report import Report

FitLike: TypeAlias = "Report | PathArgument"


def is_fit(given: Any) -> bool:
    """Whether an argument given as an agent is a fit, or a fit's folder."""
    folder = getattr(given, "folder", given)
    if not isinstance(folder, str | PathLike) or folder in AGENTS.names():
        return False
    return Path(folder, "fit.json").expanduser().is_file()


def apart_from_fits(agents: Any, fit: Any = None) -> tuple[Any, list[Any]]:
    """Separate the fits from the other agents, and return (other agents, all fits)."""
    if isinstance(agents, Mapping):
        return agents, listed(fit)
    named = listed(agents)
    return [each for each in named if not is_fit(each)], [*listed(fit), *filter(is_fit, named)]


def models_of(fits: Sequence[Any], model: str | Sequence[str] | None) -> list[tuple[Fit, str]]:
    """Return the named models of some fits, or else all of them."""
    pairs = [(fit, name) for fit in map(_open_fit, fits) for name in fit.models]
    known = list(dict.fromkeys(name for _, name in pairs))
    names = [getattr(each, "__qualname__", each) for each in listed(model)]  # a class, in Python
    for name in names:
        if not fits:
            raise UsageError("`model=` picks one of a fit's models. Name a fit, or leave it out.")
        if not any(_is_named(each, name) for each in known):
            raise unknown("model of the fit", name, known)
    return [pair for pair in pairs if not names or any(_is_named(pair[1], n) for n in names)]


def one_of_a_fit(agent: Any, model: str | None) -> tuple[Fit, str] | None:
    """Return the fit and the name of its selected model, or None if the agent is not a fit."""
    pairs = models_of([agent] if is_fit(agent) else [], model)
    if pairs[1:]:
        names = ", ".join(name for _, name in pairs)
        raise UsageError(f"{pairs[0][0].folder} has several models: {names}. Name one in `model=`.")
    return next(iter(pairs), None)


def _is_named(model: str, name: str) -> bool:
    return name in (model, model.partition(":")[2])


def _open_fit(fit: Any) -> Fit:
    from mnemogym.fitting.results import Fit

    return Fit(Path(getattr(fit, "folder", fit)).expanduser())
