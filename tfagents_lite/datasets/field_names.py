"""What the arrays of a dataset are called, here and in other libraries."""

import difflib
import logging
import re
from collections.abc import Collection

from tfagents_lite import errors

_log = logging.getLogger(__name__)

# Ours come first, then those of Stable Baselines, imitation, D4RL, Minari and Gymnasium.
_NAMES = {
    "observations": ("observations", "obs"),
    "actions": ("actions", "acts"),
    "episode_starts": ("episode_starts",),
    "rewards": ("rewards", "rews"),
    "next_observations": ("next_observations", "next_obs"),
    "terminals": ("terminals", "terminations", "terminated"),
    "timeouts": ("timeouts", "truncations", "truncated"),
    "dones": ("dones", "terminal"),  # These are set at either kind of ending.
    "indices": ("indices",),
}
_CLONED = ("observations", "actions", "episode_starts")
_MARKERS = {"episode_starts", "terminals", "timeouts", "dones", "indices"}
_ENDINGS = "done|termina|truncat|timeout"


def find(names: Collection[str], cloning: bool) -> dict[str, str]:
    """Returns which of `names` holds each field, by our name for the field.

    Args:
        cloning: Leave out what a clone has no use for.
    """
    found = {}
    for field, spellings in _NAMES.items():
        if present := [name for name in spellings if name in names]:
            found[field] = present[0]
    for field in ("observations", "actions"):
        if field not in found:
            raise errors.UserError(
                f"The dataset has no '{field}', only {sorted(names)}."
            )
    if "terminal" not in names:  # Only imitation's files mean episodes by `indices`.
        found.pop("indices", None)
    if cloning and "episode_starts" in found:
        return {field: found[field] for field in _CLONED}
    for name in sorted(set(names) - {*found.values()}):
        _check_unread(name, found)
    if cloning:
        found.pop("rewards", None)
    return found


def _check_unread(name: str, found: Collection[str]) -> None:
    """Refuses a field that seems to say where episodes end, if nothing else says it."""
    letters = "".join(filter(str.isalpha, name.lower()))
    spellings = ("episodestarts", "epstarts")
    is_near = difflib.get_close_matches(letters, spellings, cutoff=0.85)
    if "episode_starts" not in found and (is_near or letters in ("start", "starts")):
        raise errors.UserError(
            f"The dataset has a field '{name}', which would not be read. Did you mean "
            "'episode_starts'?"
        )
    if _MARKERS.isdisjoint(found):
        if re.search(f"{_ENDINGS}|episode|^is(first|last)$", letters):
            raise errors.UserError(
                f"The dataset's '{name}' suggests several episodes, but it is not read, so "
                "they would be joined into one. Give 'episode_starts', or 'terminals' and "
                "'timeouts', with a flag for each step."
            )
    elif re.search(_ENDINGS, letters) and not {"terminals", "timeouts"} <= {*found}:
        _log.warning(
            "The dataset's '%s' is not read. If it marks endings, name it 'terminals' or "
            "'timeouts'.",
            name,
        )
