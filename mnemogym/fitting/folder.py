"""The models in the folder of a fit, a power analysis or a design. A folder may gain models."""

from collections.abc import Callable, Mapping
from typing import Any

from mnemogym.errors import OtherWorkError
from mnemogym.records import Folder, part_of

NOTHING_LEFT = "Nothing was left to do: {} already holds all of this."
_FITTED: dict[str, Any] = {"free": {}, "prior": {}}
_COMPARED = ("agent", "preset", "settings", "options", "individuals", "pretraining", *_FITTED)


def claim_models(
    folder: Folder,
    identity: Mapping[str, Any],
    models: Mapping[str, Mapping[str, Any]],
    vouch: Callable[[str], bool],
    defaults: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Refuse a folder of other work, note that these models are begun, and return its record.

    What the folder had finished stays readable until `finish` replaces it.

    Args:
        vouch: Replays the runs that a model left in the folder, and returns whether there are any.
            Before release 0.3.0 a folder kept no other full evidence of a model's code.
    """
    for name, about in _same_models(folder, folder.check(identity, defaults), models).items():
        with part_of(folder.path):
            vouched = "code" in about or vouch(name)
        if not vouched:
            reason = f"{folder.path} is unfinished, and does not record how {name} behaved."
            raise OtherWorkError(reason)
    with folder.locked(identity, defaults) as held:
        _same_models(folder, held, models)
        held = held or {**identity, "models": {}}
        if new := {name: about for name, about in models.items() if name not in held["models"]}:
            folder.write(held | {"begun": held.get("begun", {}) | new})
    return held


def finish(folder: Folder, record: Mapping[str, Any]) -> None:
    """Write the record of work that is done."""
    with folder.locked() as held:
        known = held.get("begun", {}) | held["models"]
        begun = {name: about for name, about in known.items() if name not in record["models"]}
        folder.write({**record, "begun": begun})


def _same_models(
    folder: Folder, held: Mapping[str, Any], models: Mapping[str, Mapping[str, Any]]
) -> dict[str, Any]:
    """Refuse models that differ from their namesakes in a record, and return those entries."""
    found: dict[str, Any] = {}
    for key in ("models", "begun"):
        known = held.get(key, {})
        same = {
            name: {**known[name], **{entry: about[entry] for entry in _COMPARED}}
            for name, about in models.items()
            if name in known
        }
        # A setting or option that is newer than the folder shows in the model's behaviour.
        newer = {name: about | _FITTED for name, about in same.items()}
        folder.check({key: known | same if key == "begun" else same}, {key: newer})
        found |= {name: known[name] for name in same}
    for name, about in found.items():
        if "code" in about:
            folder.check_code(name, about["code"], models[name]["code"])
    return found
