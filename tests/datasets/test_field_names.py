import numpy as np
import pytest
from gymnasium import spaces

from tfagents_lite import datasets, errors, specs

SPEC = specs.EnvSpec(spaces.Discrete(4), spaces.Discrete(2))
ARRAYS = {"observations": np.arange(4), "actions": np.zeros(4, int)}
STARTS = np.array([1, 0, 1, 0])


@pytest.fixture(params=["dict", "npz"])
def read(request, tmp_path):
    def read_with(**more):
        np.savez(tmp_path / "a.npz", **ARRAYS, **more)
        source = ARRAYS | more if request.param == "dict" else tmp_path / "a.npz"
        return datasets.read(source, SPEC)

    return read_with


@pytest.mark.parametrize(
    "name", ["Episode_Starts", "episode_start", "episode starts", "ep_start", "starts"]
)
def test_a_misspelt_episode_starts_is_refused(read, name):
    with pytest.raises(errors.UserError, match=f"'{name}'.* mean 'episode_starts'"):
        read(**{name: STARTS})


@pytest.mark.parametrize("name", ["is_done", "terminal_flags", "episode_ids"])
def test_episodes_that_another_field_marks_are_never_joined(read, name):
    with pytest.raises(errors.UserError, match=f"'{name}'.*joined into one"):
        read(**{name: STARTS})
    assert len(read(episode_starts=STARTS, **{name: STARTS}).starts) == 2


def test_other_fields_are_not_read(read):
    assert len(read(rewards=STARTS, states=STARTS).starts) == 1
