"""What environments, replay and agents exchange: spaces, nests of arrays and steps."""

from tfagents_lite.specs.env_spec import (
    ACTION_MASK,
    CHANNELS_FIRST_IF_FEW,
    FILL_BEHAVIORS,
    GOAL_KEYS,
    UNKNOWN,
    EnvSpec,
    Task,
)
from tfagents_lite.specs.flat import element_columns, elements
from tfagents_lite.specs.gym_spaces import (
    batch,
    children,
    choices,
    nest_of,
    value_range,
    zeros,
)
from tfagents_lite.specs.labels import Labels
from tfagents_lite.specs.nests import (
    Nest,
    from_leaves,
    leaves,
    leaves_by_path,
    map_nest,
    named_leaves,
    paths,
    take,
    unbatch,
    where,
)
from tfagents_lite.specs.step import FrameRows, Step

__all__ = [
    "ACTION_MASK",
    "CHANNELS_FIRST_IF_FEW",
    "FILL_BEHAVIORS",
    "GOAL_KEYS",
    "UNKNOWN",
    "EnvSpec",
    "FrameRows",
    "Labels",
    "Nest",
    "Step",
    "Task",
    "batch",
    "children",
    "choices",
    "element_columns",
    "elements",
    "from_leaves",
    "leaves",
    "leaves_by_path",
    "map_nest",
    "named_leaves",
    "nest_of",
    "paths",
    "take",
    "unbatch",
    "value_range",
    "where",
    "zeros",
]
