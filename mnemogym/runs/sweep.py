"""A grid or random search over settings and options, as one job for each cell."""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import product
from math import prod
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np

from mnemogym.core.seeds import derived_seed
from mnemogym.errors import UsageError, unknown
from mnemogym.files import folder_name
from mnemogym.runs.job import Job
from mnemogym.settings import check_whole

MAX_CELLS = 10_000


@dataclass(frozen=True)
class Range:
    """The range from which a random search samples a number, uniformly or log-uniformly."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        numbers = isinstance(self.low, Real) and isinstance(self.high, Real)
        if not (numbers and (0 if self.log else -np.inf) < self.low < self.high < np.inf):
            raise UsageError(
                f"Cannot draw from {self.low!r} to {self.high!r}. Give two numbers, the lower "
                "first, and both above 0 on a log scale."
            )

    def draw(self, rng: np.random.Generator, whole: bool) -> float:
        scale, back = (np.log, np.exp) if self.log else (float, float)
        value = float(back(rng.uniform(scale(self.low), scale(self.high))))
        return round(value) if whole else float(f"{value:.6g}")


Axis = Sequence[Any] | Range


@dataclass(frozen=True)
class Sweep:
    """A job, and what varies between its cells. Each cell plays all of the job's conditions.

    Attributes:
        job: What the cells have in common.
        settings: The values of each agent setting that varies.
        options: The values of each environment option that varies.
        samples: The number of cells of a random search. Without it, the grid is played in full.
        independent: Give each cell a different seed. Otherwise all cells get the same schedules.
    """

    job: Job
    settings: Mapping[str, Axis] = field(default_factory=dict)
    options: Mapping[str, Axis] = field(default_factory=dict)
    samples: int | None = None
    independent: bool = False

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a TOML file: the fields of `Job`, with `[vary.settings]` and `[vary.options]`."""
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot read {path} as TOML in UTF-8: {error}") from error
        for key, value in table.items():
            if key not in _KEYS:
                raise unknown(f"key in {path}:", key, _KEYS)
            if not isinstance(value, _KEYS[key]):
                raise UsageError(f"In {path}, {key} must be {_KINDS[_KEYS[key]]}.")
        if missing := [key for key in ("env", "agent") if key not in table]:
            raise UsageError(f'{path} lacks a line such as {missing[0]} = "...". Add it.')
        axes: dict[str, Any] = {}
        for kind, entries in table.pop("vary", {}).items():
            if kind not in ("settings", "options") or not isinstance(entries, dict):
                raise UsageError(f"In {path}, put {kind} under [vary.settings] or [vary.options].")
            axes[kind] = {name: as_axis(name, values) for name, values in entries.items()}
        own = {key: table.pop(key) for key in ("samples", "independent") if key in table}
        return cls(Job(**table), **axes, **own)

    def cells(self) -> dict[str, tuple[dict[str, Any], Job]]:
        """Return each cell's values and job, by the name of its folder."""
        return self._cells

    @cached_property
    def _cells(self) -> dict[str, tuple[dict[str, Any], Job]]:
        cells = {}
        for point in self._points():
            settings = {name: point[name] for name in self.settings}
            options = {name: point[name] for name in self.options}
            job = replace(
                self.job,
                settings={**self.job.settings, **settings},
                options={**self.job.options, **options},
            )
            job = job.checked()  # which gives the values their types
            values = {name: getattr(job.player.config, name) for name in settings}
            values |= {name: getattr(job.design.base, name) for name in options}
            name = _cell_name(values)
            seed = derived_seed(job.seed, name) if self.independent else job.seed
            cells[name] = values, replace(job, seed=seed)
        return cells

    def _points(self) -> list[dict[str, Any]]:
        axes = {**self.settings, **self.options}
        if not axes or not all(isinstance(a, Range) or len(a) for a in axes.values()):
            raise UsageError(
                "A sweep needs values to vary. Give a setting and its values as `grid=`."
            )
        if "condition" in axes:
            raise UsageError("Every cell plays all conditions. Name them with `conditions=`.")
        if both := self.settings.keys() & self.options.keys():
            raise UsageError(
                f"{min(both)} varies as a setting and as an option. Rename the setting."
            )
        for fixed, varied in ((self.job.settings, self.settings), (self.job.options, self.options)):
            if both := fixed.keys() & varied.keys():
                raise UsageError(f"{min(both)} is both set and varied. Choose one.")
        if self.samples is not None:
            check_whole("samples", self.samples, 1, MAX_CELLS)
            check_whole("seed", self.job.seed, 0, 2**63 - 1)
            rng = np.random.default_rng(derived_seed(self.job.seed, "search"))
            whole = self._whole_numbers()
            return [
                {
                    name: axis.draw(rng, name in whole)
                    if isinstance(axis, Range)
                    else axis[int(rng.integers(len(axis)))]
                    for name, axis in axes.items()
                }
                for _ in range(self.samples)
            ]
        lists = [axis for axis in axes.values() if not isinstance(axis, Range)]
        if len(lists) < len(axes):
            raise UsageError("A range is for a random search. Give the number of samples too.")
        if (size := prod(map(len, lists))) > MAX_CELLS:
            raise UsageError(
                f"This grid has {size:,} cells, and the limit is {MAX_CELLS:,}. "
                "Take fewer values, or a random search."
            )
        return [dict(zip(axes, point, strict=True)) for point in product(*lists)]

    def _whole_numbers(self) -> set[str]:
        job = self.job.checked()
        specs = (*fields(job.player.config), *fields(job.design.base))
        return {spec.name for spec in specs if spec.type in (int, int | None, "int", "int | None")}


_KINDS = {
    str: "text",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}
_KEYS: dict[str, type] = {
    **dict.fromkeys(("env", "agent", "preset", "device", "train_condition"), str),
    **dict.fromkeys(("participants", "seed", "steps", "models", "samples"), int),
    **dict.fromkeys(("settings", "options", "vary"), dict),
    "conditions": list,
    "independent": bool,
}


def as_range(name: str, bounds: Any) -> Range:
    """Read `(low, high)` or `(low, high, "log")`."""
    if isinstance(bounds, Range):
        return bounds
    if (
        not isinstance(bounds, tuple | list)
        or len(bounds) < 2
        or [*bounds[2:]] not in ([], ["log"])
    ):
        raise UsageError(
            f"Cannot read the bounds {bounds!r} of {name}. Write (0, 1), or (1, 9, 'log')."
        )
    return Range(bounds[0], bounds[1], len(bounds) == 3)


def as_axis(name: str, values: Any, random: bool = False) -> Axis:
    """Read a setting's values. In a `random` search a tuple is a range, as it is in a fit."""
    if isinstance(values, Range) or (random and isinstance(values, tuple)):
        return as_range(name, values)
    if isinstance(values, Mapping):
        if values.keys() - {"log"} == {"low", "high"}:
            return Range(**values)
    elif isinstance(values, Collection) and not isinstance(values, str):
        return values.tolist() if hasattr(values, "tolist") else list(values)
    raise UsageError(f"Give {name} a list of values, or a range such as {{low = 0.1, high = 1}}.")


def _cell_name(values: Mapping[str, Any]) -> str:
    """Name a cell's folder by its values, which is readable and stable when the grid grows."""
    return folder_name(",".join(f"{name}={value}" for name, value in sorted(values.items())))
