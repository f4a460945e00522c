import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from tfagents_lite import datasets, errors, specs
from tfagents_lite.envs.stacking import FrameStacker

SPEC = specs.EnvSpec(spaces.Box(-9, 9, (1,)), spaces.Discrete(3, start=1))
CLEAN = {
    "observations": np.float32([[1], [2], [3], [4], [5]]),
    "actions": np.array([1, 2, 3, 1, 2]),
    "episode_starts": np.array([True, False, False, True, False]),
}
WITH_LAST = np.float32([[1], [2], [3], [-1], [4], [5], [-1]])


def content(source, spec=SPEC):
    data = datasets.read(source, spec, cloning=True)
    rows = np.flatnonzero(data.has_action)
    return data.stacks(rows), data.action[rows], data.age[rows] == 0


@pytest.mark.parametrize(
    "changes",
    [
        {"observations": CLEAN["observations"].astype(np.float64)},
        {"observations": [1, 2, 3, 4, 5]},
        {"actions": CLEAN["actions"][:, None]},
        {"actions": CLEAN["actions"].astype(float)},
        {"episode_starts": [0.0, 0, 0, 1, 0]},
        {"observations": WITH_LAST},
        {"observations": WITH_LAST, "episode_starts": [1, 0, 0, 0, 1, 0, 0]},
        {"rewards": np.zeros(2)},
    ],
)
def test_ordinary_data_equals_clean_data(changes, tmp_path):
    np.savez_compressed(tmp_path / "my démo.npz", **CLEAN | changes)
    for source in (CLEAN | changes, tmp_path / "my démo.npz"):
        for ours, clean in zip(content(source), CLEAN.values()):
            np.testing.assert_array_equal(ours, clean, strict=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observations": [1, 2, np.nan, 4, 5]}, "observations, row 2: .* not finite"),
        ({"observations": np.zeros((5, 2))}, r"observations have rows of shape \(2,\)"),
        ({"observations": [[1], [2, 3]]}, "observations have rows of unequal shapes"),
        ({"actions": [1, 2, 3, 0, 1]}, "actions, row 3: 0 is outside Discrete"),
        ({"actions": [1, 2.5, 3, 1, 1]}, "actions, row 1: 2.5 is not whole"),
        ({"actions": list("abcde")}, "actions must be an array of numbers"),
        ({"actions": [1, 2]}, "5 observations, 2 actions and 5 episode_starts"),
        ({"observations": np.zeros(6)}, "6 observations, 5 actions"),
        ({"observations": [], "actions": []}, "empty"),
        ({"episode_starts": [0, 3]}, "episode_starts, row 1"),
    ],
)
def test_bad_data_is_refused_by_field_and_row(changes, message):
    with pytest.raises(errors.UserError, match=message):
        content(CLEAN | changes)


def test_bad_files_are_refused(tmp_path):
    path = tmp_path / "demo.npz"

    def refused(message):
        with pytest.raises(errors.UserError, match=message):
            content(path)

    refused("does not exist")
    np.savez(path, seen=CLEAN["observations"], actions=CLEAN["actions"])
    refused(r"no 'observations', only \['actions', 'seen'\]")
    np.savez(path, **CLEAN | {"actions": np.array([{}] * 5)})
    refused("'actions' in .* holds pickled objects")
    for size in (200, 0):
        path.write_bytes(path.read_bytes()[:size])
        refused("empty, cut off")


def test_a_dataset_too_large_for_memory_is_refused_with_both_sizes(
    tmp_path, free_memory
):
    np.savez_compressed(
        tmp_path / "big.npz", observations=np.zeros(2_000_000), actions=np.ones(1)
    )
    free_memory(5_000_000)
    with pytest.raises(errors.UserError, match="needs 16.0 MB of memory, and 5.0 MB"):
        content(tmp_path / "big.npz")


def test_nested_fields_are_read_and_an_illegal_action_is_named(tmp_path):
    space = spaces.Dict(x=SPEC.observation_space, action_mask=spaces.MultiBinary(3))
    fields = {
        "observations/x": [1, 2],
        "observations/action_mask": [[1, 0, 0], [1, 0, 1]],
    }
    np.savez(tmp_path / "demo.npz", actions=[1, 2], **fields)
    with pytest.raises(errors.UserError, match="actions, row 1: 2 is ruled out"):
        content(tmp_path / "demo.npz", specs.EnvSpec(space, SPEC.action_space))


@given(st.lists(st.booleans(), max_size=12), st.sampled_from(specs.FILL_BEHAVIORS))
def test_frames_are_held_once_and_stacked_as_an_actor_would(starts, fill):
    first = np.array([True, *starts])
    frames = np.arange(1, len(first) + 1, dtype=np.uint8)[:, None]
    spec = specs.EnvSpec(
        spaces.Box(0, 255, (1,), np.uint8), spaces.Discrete(1), 3, fill
    )
    source = {"observations": frames, "actions": 0 * first, "episode_starts": first}
    stacker = FrameStacker(spec, 1)
    seen = [stacker.push(frames[[t]], first[[t]])[0] for t in range(len(first))]
    np.testing.assert_array_equal(content(source, spec)[0], np.array(seen), strict=True)
    assert np.shares_memory(datasets.read(source, spec).observation, frames)
