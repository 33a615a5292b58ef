"""Frozen, validated dataclasses for an agent's settings and a paradigm's options."""

import ast
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, Self, Union, get_args, get_origin, get_type_hints

import numpy as np

from mnemogym.errors import UsageError, unknown

_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def setting(default: Any, doc: str, *, low: float | None = None, high: float | None = None) -> Any:
    """Declare a field of `Settings`, with its default, its help text and its inclusive bounds."""
    return field(default=default, metadata={"doc": doc, "low": low, "high": high})


@dataclass(frozen=True)
class Settings:
    """Base class of a frozen dataclass whose fields are converted and validated on creation.

    Each field is converted to its annotated type, from a string if necessary, and checked against
    its bounds. This covers `bool`, `int`, `float`, `str`, `Literal[...]` and `X | None`. The
    subclass must validate fields of other types, and their values must be JSON-serialisable.
    """

    def __post_init__(self) -> None:
        hints = _hints(type(self))
        for spec in fields(self):
            value = _convert(spec.name, getattr(self, spec.name), hints[spec.name])
            if isinstance(value, Real):
                _check_range(spec.name, value, spec.metadata.get("low"), spec.metadata.get("high"))
            object.__setattr__(self, spec.name, value)

    @classmethod
    def of(cls, values: Mapping[str, Any], kind: str = "setting") -> Self:
        """Create an instance from a mapping. An unknown name raises a `UsageError`."""
        names = [spec.name for spec in fields(cls)]
        for name in values:
            if name not in names:
                raise unknown(kind, name, names)
        return cls(**values)


@dataclass(frozen=True)
class Derived:
    """A dataclass whose cached properties hold a user's code, and are dropped when it is copied.

    A worker must import the code itself, and a notebook's class may have been edited since.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {spec.name: getattr(self, spec.name) for spec in fields(self)}


def check_whole(name: str, value: Any, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise UsageError(
            f"{name}={value!r} is out of range. It must be a whole number from {low} to {high:,}."
        )


class Lazy(Sequence[Any]):
    """A sequence with one item per participant, whose items are created on first use."""

    def __init__(self, make: Callable[[int], Any], size: int):
        self._make, self._size = make, size

    @cached_property
    def _items(self) -> list[Any]:
        return [*map(self._make, range(self._size))]

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)


class Varied(Lazy):
    """The configs of a cohort, as one config and a column for each setting that differs."""

    def __init__(self, config: Settings, columns: Mapping[str, np.ndarray], size: int):
        self.config, self.columns = config, columns

        @cache
        def changed(*values: float) -> Settings:
            return replace(config, **dict(zip(columns, values, strict=True)))

        super().__init__(lambda i: changed(*(own.item(i) for own in columns.values())), size)

    def __getitem__(self, index: Any) -> Any:
        return (
            self._items[index] if isinstance(index, slice) else self._make(range(len(self))[index])
        )


def each(configs: Sequence[Settings], name: str) -> np.ndarray:
    """Return a numeric setting as an array with one value per participant of a cohort."""
    if isinstance(configs, Varied) and name in vars(configs.config):
        return np.full(len(configs), configs.columns.get(name, vars(configs.config)[name]), float)
    return np.array([getattr(config, name) for config in configs], dtype=np.float64)


def _convert(name: str, value: Any, hint: Any) -> Any:
    if get_origin(hint) in (Union, UnionType) and NoneType in get_args(hint):
        if value is None or (isinstance(value, str) and value.lower() == "none"):
            return None
        hint, *others = (option for option in get_args(hint) if option is not NoneType)
        hint = Any if others else hint
    if get_origin(hint) is Literal:
        choices = {str(choice): choice for choice in get_args(hint)}
        if str(value) not in choices:
            raise unknown(name, value, choices)
        return choices[str(value)]
    if hint is bool:
        if str(value).lower() not in _TRUTH:
            raise UsageError(f"{name}={value!r} must be true or false.")
        return _TRUTH[str(value).lower()]
    if hint is str:
        if not (isinstance(value, str) or hasattr(value, "__fspath__")):
            raise UsageError(f"{name}={value!r} must be text.")
        return str(value)
    value = _literal(value)
    return _number(name, value, hint) if hint in (int, float) else value


def _literal(value: Any) -> Any:
    """Read typed text such as `0.5` or `[(0, 1)]`; leave any other text as it is."""
    try:
        return ast.literal_eval(value) if isinstance(value, str) else value
    except (ValueError, SyntaxError):
        return value


def _number(name: str, value: Any, kind: type) -> Any:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise UsageError(f"{name}={value!r} must be a finite number, with a point for decimals.")
    if kind is int and not (isinstance(value, Integral) or float(value).is_integer()):
        raise UsageError(f"{name}={value} must be a whole number.")
    return kind(value)


def _check_range(name: str, value: Any, low: float | None, high: float | None) -> None:
    if (low is not None and value < low) or (high is not None and value > high):
        limits = [f"at {end} {x:,}" for end, x in (("least", low), ("most", high)) if x is not None]
        raise UsageError(f"{name}={value} is out of range. It must be {' and '.join(limits)}.")
