"""What scores a run, and which settings that score depends on.

A measure is a column of evaluations.csv, after '-' if lower is better. The best weights,
`tune` and `report` all choose by one.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

VALIDATION = "-validation_loss"
RETURN = "mean_return"
TRAINING = "training return"  # Only a report has it: the mean of a run's last episodes.

# The settings that decide which data a validation score is of.
VALIDATING = re.compile(r".*\.(dataset|validation_fraction)")


def default(row: Mapping[str, Any]) -> str:
    """Returns the measure of a run that has such an evaluation, and names none itself."""
    return VALIDATION if row.get("validation_loss") not in (None, "") else RETURN


def validates(measure: str) -> bool:
    """Returns whether the measure comes from held-out data, and not from episodes."""
    return measure.removeprefix("-").startswith("validation_")


def score(row: Mapping[str, Any], measure: str) -> float | None:
    """Returns a finite number for which higher is better, if the row has one."""
    try:
        value = float(row[measure.removeprefix("-")])
    except (KeyError, ValueError):
        return None
    return sign(measure) * value if math.isfinite(value) else None


def sign(measure: str) -> int:
    return -1 if measure.startswith("-") else 1
