"""The numbers that a figure shows, read off its artists, so that a user's figure has them too."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colors import to_hex
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FixedLocator

COLUMNS = ["panel", "series", "mark", "x", "y", "low", "high", "value", "x_name", "y_name"]
_UNNAMED = re.compile(r"_*(child\d|container\d|nolegend_|$)")
_GUIDES = ("chance", "boundary")
_CENTRAL = ("bar", "line", "point")  # the marks to which an interval may belong

Marks = tuple[str, Any, Any, dict[str, Any]]  # their kind, artist, colour and columns


def figure_data(figure: Figure) -> pd.DataFrame:
    """Return a row for each bar, point and cell of an image.

    `low` and `high` are the ends of its interval or band, and `value` is an image's. `x_name` and
    `y_name` give the axis's label, or the nearest tick's where the ticks name groups.
    """
    panels = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    drawn = [(axes, list(_marks(axes))) for axes in panels]
    named = {
        _hex(colour): label
        for _, marks in drawn
        for _, artist, colour, _ in marks
        if (label := _label(artist)) and not artist.get_label().startswith("_")
    }
    tables = []
    for index, (axes, marks) in enumerate(drawn):
        parts = [
            pd.DataFrame(columns).assign(
                mark=kind, series=_label(artist) or named.get(_hex(colour), "")
            )
            for kind, artist, colour, columns in marks
        ]
        if parts := [part for part in parts if len(part)]:
            table = _join_intervals(pd.concat(parts, ignore_index=True).reindex(columns=COLUMNS))
            table["panel"] = _text(f"{index + 1} {axes.get_title()}")
            table["x_name"] = _names(axes, "x", table["x"])
            table["y_name"] = _names(axes, "y", table["y"])
            tables.append(table)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def _marks(axes: Axes) -> Iterator[Marks]:
    for bars in axes.containers:
        if isinstance(bars, BarContainer) and len(bars):
            places = np.array([bar.get_center() for bar in bars])
            places[:, int(bars.orientation == "vertical")] = bars.datavalues
            yield "bar", bars, bars[0].get_facecolor(), _xy(places)
    for line in axes.lines:
        points = np.asarray(line.get_xydata())
        if line.get_transform() == axes.transData:
            kind = "point" if line.get_linestyle() == "None" else "line"
            kind = "individual" if line.get_gid() == "individuals" else kind
            yield kind, line, line.get_color(), _xy(points)
        elif _label(line) or line.get_gid():  # across the whole panel, such as a published value
            across = line.get_transform() == axes.get_yaxis_transform()
            level = {"y": points[:1, 1]} if across else {"x": points[:1, 0]}
            yield "level", line, line.get_color(), level
    for each in axes.collections:
        if isinstance(each, PathCollection):
            yield "point", each, each.get_facecolor(), _xy(np.asarray(each.get_offsets()))
        elif isinstance(each, LineCollection) and each.get_transform() == axes.transData:
            ends = [_ends(line) for line in each.get_segments() if len(line) == 2]
            yield "interval", each, each.get_edgecolor(), dict(pd.DataFrame(ends))
        elif isinstance(each, PolyCollection) and each.get_paths():
            corners = pd.DataFrame(_xy(np.concatenate([p.vertices for p in each.get_paths()])))
            band = corners.groupby("x")["y"].agg(low="min", high="max").reset_index()
            yield "band", each, each.get_facecolor(), dict(band)
    for patch in axes.patches:
        if (
            isinstance(patch, Rectangle)
            and patch.get_data_transform() == axes.get_yaxis_transform()
        ):
            low, high = patch.get_bbox().intervaly
            yield "band", patch, patch.get_facecolor(), {"low": [low], "high": [high]}
    for image in axes.images:
        values: np.ndarray = np.ma.filled(np.ma.asarray(image.get_array(), float), np.nan)
        if values.ndim == 2:  # a photograph is no data
            left, right, bottom, top = image.get_extent()
            first, last = (bottom, top) if image.origin == "lower" else (top, bottom)
            row, column = (np.indices(values.shape).reshape(2, -1).T + 0.5).T
            x = left + (right - left) * column / values.shape[1]
            y = first + (last - first) * row / values.shape[0]
            yield "cell", image, "none", {"x": x, "y": y, "value": values.ravel()}


def _join_intervals(table: pd.DataFrame) -> pd.DataFrame:
    """Move each interval into the row of the one mark that it surrounds."""
    spans = table["mark"].isin(["interval", "band"])
    outlines = spans & table.duplicated(["mark", "x", "y", "low", "high"], keep="last")
    table = table[~(outlines & (table["series"] == ""))].copy()
    marks = table[table["mark"].isin(_CENTRAL)].round({"x": 9, "y": 9}).reset_index()
    for place, along in (("x", "y"), ("y", "x")):
        around = table[spans[table.index] & table[place].notna()].round({place: 9}).reset_index()
        pairs = around.merge(marks, on=place, suffixes=("", "_"))
        pairs = pairs[pairs[f"{along}_"].between(pairs["low"] - 1e-8, pairs["high"] + 1e-8)]
        own = pairs["series"] == pairs["series_"]
        pairs = pairs[own | ~(pairs["index"].isin(pairs["index"][own]) | (pairs["mark"] == "band"))]
        pairs = pairs.drop_duplicates("index", keep=False).drop_duplicates("index_")
        table.loc[pairs["index_"], ["low", "high"]] = pairs[["low", "high"]].to_numpy()
        table = table.drop(pairs["index"])
    return table


def _names(axes: Axes, which: str, places: pd.Series) -> list[str]:
    """Return an axis's label for each place, with the nearest tick's where ticks were named."""
    axis = getattr(axes, f"{which}axis")
    shared = getattr(axes, f"get_shared_{which}_axes")().get_siblings(axes)
    labels = (getattr(each, f"get_{which}label")() for each in (axes, *shared))
    label = _text(next(filter(None, labels), ""))
    ticks = np.asarray(axis.get_majorticklocs())
    texts = [_text(text) for text in axis.get_major_formatter().format_ticks(list(ticks))]
    plain = all(text in (f"{tick:g}", "") for tick, text in zip(ticks, texts, strict=True))
    if plain or not isinstance(axis.get_major_locator(), FixedLocator):
        return [label] * len(places)
    nearest = np.abs(places.to_numpy(float)[:, None] - ticks).argmin(axis=1)
    return [
        label if np.isnan(place) else " = ".join(filter(None, (label, texts[index])))
        for place, index in zip(places, nearest, strict=True)
    ]


def _ends(line: np.ndarray) -> dict[str, float]:
    (x0, y0), (x1, y1) = line
    if x0 == x1:
        return {"x": x0, "low": min(y0, y1), "high": max(y0, y1)}
    return {"y": y0, "low": min(x0, x1), "high": max(x0, x1)}


def _xy(points: np.ndarray) -> dict[str, Any]:
    return dict(zip("xy", np.asarray(points, float).reshape(-1, 2).T, strict=True))


def _label(artist: Any) -> str:
    """An underscore keeps a label out of the legend, and begins those that Matplotlib makes up."""
    label = artist.get_label() or ""
    if not _UNNAMED.match(label):
        return _text(label.removeprefix("_"))
    role = getattr(artist, "get_gid", str)()  # a group of bars has none
    return role if role in _GUIDES else ""


def _text(text: str) -> str:
    return " ".join(text.replace(r"\$", "$").split())


def _hex(colour: Any) -> str:
    if isinstance(colour, np.ndarray) and colour.ndim == 2:
        colour = colour[0] if len(colour) else "none"
    return to_hex(colour)
