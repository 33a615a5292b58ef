"""Writing a report into a folder without overwriting the user's files."""

import json
from base64 import b64encode
from collections.abc import Collection, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Literal

from mnemogym.errors import UsageError
from mnemogym.files import atomic, write_text

Format = Literal["pdf", "svg", "png"]

_INDEX = ".report.json"  # for each file that a report wrote, its digest and that report's title


def written(folder: Path) -> dict[str, str]:
    """Return the files that a report wrote and nobody has changed since, with its title."""
    if not (folder / _INDEX).exists():
        return dict.fromkeys(_embedded(folder), "")
    index = {}
    with suppress(ValueError):  # without a sound index, every file counts as the user's
        index = json.loads((folder / _INDEX).read_bytes())
    present = (path for pattern in ("*", "figures/*", "tables/*") for path in folder.glob(pattern))
    names = (path.relative_to(folder).as_posix() for path in present if path.is_file())
    return {
        name: index[name]["title"]
        for name in names
        if name in index and index[name]["digest"] == _digest((folder / name).read_bytes())
    }


def report_files(folder: Path) -> list[Path]:
    """Return the files to delete when a folder's report must go. Some may not exist."""
    return [folder / name for name in (*written(folder), "report.html", "findings.json", _INDEX)]


def put(
    folder: Path,
    title: str,
    files: Mapping[str, bytes],
    outdated: Collection[str],
    reserved: Collection[str] = (),
) -> None:
    """Write a report's files, and remove the `outdated` ones that they do not replace.

    A file that no report wrote, or that was changed since, is replaced only if it is `reserved`.
    """
    ours = written(folder)
    for name, content in files.items():
        path = folder / name
        free = name in ours or name in reserved or not path.exists()
        if not (free or (path.is_file() and path.read_bytes() == content)):
            raise UsageError(
                f"{path} is your own file, or you have changed it, and the report would replace "
                "it. Move it, or give the report another folder."
            )
    for name, content in files.items():
        with atomic(folder / name) as scratch:
            scratch.write_bytes(content)
    for name in set(outdated) - files.keys():
        (folder / name).unlink(missing_ok=True)
    titles = {name: ours[name] for name in ours if name not in outdated}
    index = {
        name: {"title": its, "digest": _digest((folder / name).read_bytes())}
        for name, its in (titles | dict.fromkeys(files, title)).items()
    }
    write_text(folder / _INDEX, json.dumps(index, indent=1) + "\n")


def _embedded(folder: Path) -> list[str]:
    """Release 0.1.0 kept no index, but its page holds a copy of each figure that it wrote."""
    page = (folder / "report.html").read_bytes() if (folder / "report.html").is_file() else b""
    return [
        f"figures/{path.name}"
        for path in folder.glob("figures/*.png")
        if f'id="figure-{path.stem}"'.encode() in page and b64encode(path.read_bytes()) in page
    ]


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]
