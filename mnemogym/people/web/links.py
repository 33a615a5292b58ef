"""Identifying a participant from their URL, and building the links that return them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from mnemogym.errors import UsageError
from mnemogym.people.cells import Unfit, label

MAX_LINK = 2_000  # characters of a link's parameters
# The parameters that name a person, in small letters. The first that a link has counts.
_PLATFORMS = ("workerid", "sona_id", "survey_code", "participantid")
ID_PARAMETERS = ("prolific_pid", "id", "participant", *_PLATFORMS)
GUEST = "guest-"  # starts the ID that the page gives to someone whose link names nobody

_PLACEHOLDER = re.compile(r"\{([\w.-]+)\}")
# What platforms leave in a link that they did not fill in. %AB in `%ABC%` decodes to U+FFFD.
_UNFILLED = re.compile(
    r"[{}\ufffd]|%\w+%|^(%.*%|\[.*\]|<.*>|undefined|null|X{3,}|\w+_NOT_AVAILABLE)$"
)
_AGAIN = (
    "Please go back to where you were invited, and open the study from there. If you see this "
    "again, tell the researchers."
)


@dataclass(frozen=True)
class Link:
    """The person whom an address names.

    Attributes:
        id: Their recruitment ID or label.
        labelled: Whether it came as `participant`, the parameter for labels.
        others: The other parameters, under their names in small letters.
    """

    id: str
    labelled: bool = False
    others: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Recruitment:
    """How people arrive from a recruitment platform, and how they return to it.

    Attributes:
        id_parameter: The parameter that names a person, in place of `ID_PARAMETERS`.
        completion_url: For those who finish. `{name}` stands for that parameter of their link.
        return_url: For those who decline or find the study full, with the same placeholders.
    """

    id_parameter: str = ""
    completion_url: str = ""
    return_url: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.-]*", self.id_parameter):
            raise UsageError(
                f"`id_parameter=` is {self.id_parameter[:200]!r}. Give the parameter's name alone, "
                "such as workerId."
            )
        for name in ("completion_url", "return_url"):
            if url := getattr(self, name):
                _check_url(name, url)

    def read(self, query: Mapping[str, str]) -> Link | None:
        """Return the person in an address's parameters. None is a visitor who needs a guest ID."""
        given = parameters(query)
        names = [self.id_parameter.lower()] if self.id_parameter else ID_PARAMETERS
        if not self.id_parameter and given.keys() & _PLATFORMS:  # `id` may then be the study's
            names = [name for name in names if name != "id"]
        if name := next((name for name in names if name in given), ""):
            return Link(_checked(name, given.pop(name)), name == "participant", given)
        # A preview on Mechanical Turk has no workerId, and says so in assignmentId.
        if self.id_parameter or given.get("assignmentid", "").endswith("_NOT_AVAILABLE"):
            raise UsageError(f"This link does not say who you are. {_AGAIN}")
        return None

    def check_complete(self, query: Mapping[str, str]) -> None:
        """Refuse a newcomer who could not be given credit at the end."""
        given = parameters(query)
        for name in _PLACEHOLDER.findall(self.completion_url):
            if name.lower() not in given or given[name.lower()].startswith(GUEST):
                raise UsageError(
                    f"This link lacks your {name}, which you need for credit. {_AGAIN}"
                )
            _checked(name, given[name.lower()])


def filled(url: str, given: Mapping[str, str]) -> str:
    """Return an address with `parameters` in the place of its placeholders."""
    return _PLACEHOLDER.sub(lambda found: quote(given.get(found[1].lower(), ""), safe=""), url)


def parameters(query: Mapping[str, str]) -> dict[str, str]:
    if sum(len(name) + len(value) for name, value in query.items()) > MAX_LINK:
        raise UsageError(f"This link is too long. {_AGAIN}")
    return {name.lower(): value.strip() for name, value in query.items()}


def _checked(name: str, value: str) -> str:
    if not value or _UNFILLED.search(value) or value.lower() == name.lower():
        # Everyone would share this one session.
        raise UsageError(f"Your ID was not filled in: this link has {value[:50]!r}. {_AGAIN}")
    try:
        return label(value)
    except Unfit:
        raise UsageError(f"The ID in this link, {value[:50]!r}, is damaged. {_AGAIN}") from None


def _check_url(name: str, url: str) -> None:
    if not re.match(r"https?://[^/?#{}\[\]]+([/?#]|$)", url, re.IGNORECASE):
        raise UsageError(
            f"`{name}=` is {url[:200]!r}. Give a whole address that starts with https:// and a "
            "host's name."
        )
    # SONA hands out its address with XXXX in the place of the person's code.
    if re.search(r"[{}]|=XXXX(&|$)|\$\0", _PLACEHOLDER.sub("\0", urlsplit(url).geturl())):
        raise UsageError(
            f"`{name}=` has a placeholder that would not be filled in: {url[:200]!r}. Write the "
            "name of a parameter of people's links between single braces, as in "
            "survey_code={sona_id}."
        )
