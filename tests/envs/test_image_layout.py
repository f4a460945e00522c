"""Which axis of an image holds its channels."""

import functools

import numpy as np
import pytest
import toys
from gymnasium import spaces

from tfagents_lite import UserError
from tfagents_lite.envs import make_env
from tfagents_lite.networks.preprocessing import preprocess


def showing(*shape):
    space = spaces.Box(0, 255, shape, np.uint8)
    return functools.partial(toys.Anything, observation_space=space)


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((12, 32, 32), {}, [32, 32, 12]),
        ((12, 32, 32), {"stack_size": 2}, [32, 32, 24]),
        ((3, 32, 48), {}, [32, 48, 3]),
        ((8, 8, 119), {}, [8, 8, 119]),
        ((9, 9, 9), {}, [9, 9, 9]),
        ((12, 32, 32), {"image_layout": "channels_last"}, [12, 32, 32]),
        ((12, 32, 48), {"image_layout": "channels_first"}, [32, 48, 12]),
    ],
)
def test_the_encoder_gets_the_channels_last(shape, options, expected):
    spec = make_env(showing(*shape), **options).spec
    assert preprocess(spec, spec.blank_stack(1)).shape[1:] == expected


def test_an_unknown_layout_is_refused():
    with pytest.raises(UserError, match="image_layout must be one of"):
        make_env(showing(3, 8, 8), image_layout="CHW")
