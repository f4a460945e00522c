"""The spaces that a dataset gives, and the environments that a policy then fits."""

import gin
import numpy as np
import pytest
from gymnasium import spaces
from logged import NO_SPACES

from tfagents_lite import datasets, errors, specs
from tfagents_lite.datasets import Columns

SEEN = spaces.Box(-9, 9, (1,))


def of_table(*actions, action_space=None):
    named = {f"a{i}": column for i, column in enumerate(actions)}
    columns = Columns(["x"], list(named), action_space=action_space)
    table = {"x": range(len(actions[0])), **named}
    return datasets.read(columns.read(table), NO_SPACES)


def box(low, high):
    return spaces.Box(np.float32(low), np.float32(high))


@pytest.mark.parametrize(
    ("actions", "declared", "space", "choices"),
    [
        ([[2.0, 1, 3]], None, spaces.Discrete(3, start=1), ()),
        ([[10, 0, 5]], None, spaces.Discrete(3), ((0, 5, 10),)),
        ([["b", "A", "a", "a"]], None, spaces.Discrete(2), (("a", "b"),)),
        ([["True", "false"]], None, spaces.Discrete(2), ()),
        ([[0.5, -1]], None, box([-1], [0.5]), ()),
        ([list(range(33))], None, box([0], [32]), ()),
        ([[0, 1], [0.5, 2]], None, box([0, 0.5], [1, 2]), ()),
        ([[0, 1], [3, 2]], None, spaces.MultiDiscrete([2, 2], start=[0, 2]), ()),
        (
            [["on", "off"], [0.5, 2]],
            None,
            spaces.Tuple([spaces.Discrete(2), box([0.5], [2])]),
            (("off", "on"), ()),
        ),
        ([[0, 1]], {"low": -5, "high": 5}, box([-5], [5]), ()),
        ([[0, 1], [1, 2]], {"low": 0, "high": [1, 9]}, box([0, 0], [1, 9]), ()),
        ([[0.1, 0.1]], [0.5, 0.1], spaces.Discrete(2), ((0.5, 0.1),)),
        ([["1", "off"]], ["off", 1, 2], spaces.Discrete(3), (("off", 1, 2),)),
        ([[0, 3]], spaces.Discrete(9), spaces.Discrete(9), ()),
    ],
)
def test_the_action_space_of_a_table(actions, declared, space, choices):
    data = of_table(*actions, action_space=declared)
    assert (data.spec.action_space, data.spec.labels.choices) == (space, choices)
    assert specs.EnvSpec.from_json(data.spec.to_json()) == data.spec


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ([-1, 1], r"0.5 is not one of the actions \[-1, 1\]. For bounds"),
        ({"low": 0, "high": 0.25}, "0.5 is not a number from 0.0 to 0.25"),
        ({"low": 1, "high": 0}, "must be finite bounds"),
        (["a", "A"], "distinct choices"),
        ([[0, 1], [0, 1]], "describes 2 columns"),
    ],
)
def test_a_wrong_action_space_is_refused(declared, message):
    with pytest.raises(errors.UserError, match=message):
        of_table([0.5], action_space=declared)


def test_the_spaces_of_arrays(caplog):
    arrays = {
        "obs": {"image": np.ones((2, 8, 8), np.uint8), "cell": [3, 5], "x": [0.5, 2]},
        "acts": [[10], [0]],
    }
    data = datasets.read(arrays, NO_SPACES)
    assert data.spec.observation_space == spaces.Dict(
        image=spaces.Box(0, 255, (8, 8), np.uint8),
        cell=spaces.Discrete(3, start=3),
        x=box([0.5], [2]),
    )
    assert data.action.tolist() == [1, 0]
    assert "The actions, from the data, are one of [0, 10]" in caplog.text
    gin.bind_parameter("Columns.action_space", {"low": 0, "high": 20})
    assert datasets.with_spaces_of(arrays, NO_SPACES).action_space == box([0], [20])


def test_another_log_may_pass_inferred_bounds_with_a_warning(caplog):
    spec = of_table([0.5, -1]).spec
    assert datasets.read({"obs": [0], "acts": [3]}, spec).action == [[3]]
    assert "1 logged action(s) lie outside" in caplog.text


@pytest.mark.parametrize(
    ("actions", "declared", "space", "played"),
    [
        ([0.5, -1], None, box([-2], [2]), [[0.5], [-1]]),
        ([0.5, 0.25], None, spaces.Box(0.25, 0.5, (), np.float64), [0.5, 0.25]),
        ([2, 1], None, spaces.Discrete(4), [2, 1]),
        ([10, 0, 5], None, spaces.Discrete(11), [10, 0, 5]),
        ([2, -2], None, box([-2], [2]), [[2], [-2]]),
        ([10, 0], [0, 5, 10], spaces.Discrete(3), [2, 0]),
        ([0, 1], [1, 0], spaces.Discrete(2), [0, 1]),
        (["up", "down"], ["up", "down"], spaces.Discrete(2, start=1), [1, 2]),
    ],
)
def test_an_environment_that_includes_the_actions_plays_them(
    actions, declared, space, played
):
    data, env = of_table(actions, action_space=declared), specs.EnvSpec(SEEN, space)
    assert not data.spec.misfit(env)
    action = data.spec.translation_to(env)(data.action)
    assert (action.tolist(), action.dtype) == (played, space.dtype)


@pytest.mark.parametrize(
    ("actions", "space", "message"),
    [
        ([0.5, -3], box([-2], [2]), "do not include them"),
        ([0.5, 1], spaces.Discrete(2), "do not include them"),
        ([0.5, 1], box([0, 0], [1, 1]), "do not include them"),
        ([0, 5, 10], spaces.Discrete(3), "listing them in that order"),
        (["up", "down"], spaces.Discrete(2), "listing them in that order"),
    ],
)
def test_another_environment_is_refused(actions, space, message):
    assert message in of_table(actions).spec.misfit(specs.EnvSpec(SEEN, space))


def test_weights_fit_only_the_same_actions_and_columns():
    spec = of_table([0, 5, 10]).spec
    assert "were one of [0, 5, 10]" in spec.difference(of_table([0, 5, 20]).spec)
    assert "were one of" in spec.difference(specs.EnvSpec(SEEN, spaces.Discrete(3)))
    narrow = of_table([0.5, -1]).spec
    assert "action_space" in narrow.difference(specs.EnvSpec(SEEN, box([-2], [2])))
    wide = specs.EnvSpec(spaces.Box(0, 1, (2,)), box([-2], [2]))
    assert "observation_space" in narrow.misfit(wide)
