"""Datasets in the forms that Minari publishes, written here by Minari itself."""

import contextlib
import json
import sys
import tomllib

import gin
import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from support import TESTS

import tfagents_lite
from tfagents_lite import datasets, errors, specs
from tfagents_lite.datasets import minari_io
from tfagents_lite.envs import make_env
from tfagents_lite.storage import disk

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")
ID = "published/task-v0"
ACTIONS = spaces.Discrete(6)
VIEW = spaces.Box(0, 255, (7, 7, 3), np.uint8)
GRID = spaces.Dict(image=VIEW, direction=spaces.Discrete(4), mission=spaces.Text(20))
GRID_STEPS = {
    "image": np.full((3, 7, 7, 3), 5, np.uint8),
    "direction": np.arange(3),
    "mission": ["go"] * 3,
}


def fields(observations):
    """Returns an episode of two steps."""
    return {
        "observations": observations,
        "actions": np.array([1, 0]),
        "rewards": np.ones(2),
        "terminations": np.array([False, True]),
        "truncations": np.zeros(2, bool),
    }


def publish(space, observations, actions=ACTIONS, **options):
    episode = EpisodeBuffer(**fields(observations), infos={})
    made = minari.create_dataset_from_buffers(
        ID, [episode], observation_space=space, action_space=actions, **options
    )
    return made.storage.data_path


def claim_version(data, version):
    metadata = json.loads((data / "metadata.json").read_text())
    del metadata["jpeg_encoding"]
    metadata["minari_version"] = version
    (data / "metadata.json").write_text(json.dumps(metadata))


def test_the_extra_can_download_and_read_published_datasets():
    project = tomllib.loads((TESTS.parent / "pyproject.toml").read_text())["project"]
    assert "minari[arrow,hdf5,hf]" in project["optional-dependencies"]["minari"][0]


@pytest.mark.parametrize(
    ("keys", "seen"),
    [
        (None, {"image": np.zeros((7, 7, 3)), "direction": 1}),
        (["direction"], {"direction": 1}),
        ("image", np.zeros((7, 7, 3))),
    ],
    ids=["numbers", "list", "one"],
)
def test_a_dataset_with_text_is_cloned_from_the_chosen_keys(
    tmp_path, caplog, keys, seen
):
    publish(GRID, GRID_STEPS, data_format="arrow")
    bindings = {"BCAgent.dataset": ID, "BCAgent.jit_compile_actor": False}
    bindings |= {"MinariObservations.keys": keys} if keys else {}
    tfagents_lite.train(tmp_path, "bc", bindings, steps=1)
    assert ("will not see 'mission'" in caplog.text) == (keys is None)
    assert tfagents_lite.load(tmp_path).act(seen) in ACTIONS


def test_one_key_can_stand_for_an_environments_whole_observation():
    publish(GRID, GRID_STEPS)
    spec = specs.EnvSpec(VIEW, ACTIONS)
    with pytest.raises(errors.UserError, match="Bind MinariObservations.keys"):
        datasets.read(ID, spec)
    gin.bind_parameter("MinariObservations.keys", "imag")
    with pytest.raises(errors.UserError, match="Did you mean 'image'"):
        datasets.read(ID, spec)
    gin.bind_parameter("MinariObservations.keys", "image")
    assert (datasets.read(ID, spec).stacks(np.arange(2)) == 5).all()


def test_a_missing_package_is_named(monkeypatch):
    publish(GRID, GRID_STEPS, data_format="arrow")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "minari.dataset._storages.arrow_storage")
    with pytest.raises(errors.UserError, match="needs another package: pyarrow"):
        minari_io.open_dataset(ID)


def test_raw_atari_screens_become_the_frames_that_the_game_gives():
    with gym.make("ALE/Pong-v5") as env:
        screens = np.array([env.reset(seed=0)[0]] * 3)
        publish(env.observation_space, screens, env=env, jpeg_encoding=False)
    with contextlib.closing(make_env("ALE/Pong-v5", in_process=True)) as envs:
        envs.reset(0)
    frames = datasets.read(ID, envs.spec).stacks(np.array([0]))
    np.testing.assert_allclose(frames.astype(int), envs.observation, atol=1)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"frameskip": 1}, "frameskip of 1"),
        ({"full_action_space": True}, "full_action"),
    ],
)
def test_raw_atari_screens_of_another_protocol_are_refused(kwargs, message):
    with gym.make("ALE/Pong-v5", **kwargs) as env:
        screens = np.zeros((3, 210, 160, 3), np.uint8)
        publish(env.observation_space, screens, env.action_space, env=env)
    with contextlib.closing(make_env("ALE/Pong-v5")) as envs:
        with pytest.raises(errors.UserError, match=message):
            datasets.read(ID, envs.spec)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
@pytest.mark.parametrize(("version", "jpeg"), [("0.5.2", False), ("0.5.3", True)])
def test_images_of_an_older_minari_load(data_format, version, jpeg):
    space = spaces.Box(0, 255, (32, 32), np.uint8)
    images = np.full((3, 32, 32), 7, np.uint8)
    data = publish(space, images, data_format=data_format, jpeg_encoding=jpeg)
    claim_version(data, version)
    read = datasets.read(ID, specs.EnvSpec(space, ACTIONS))
    assert (read.stacks(np.arange(2)) == 7).all()


def test_a_dataset_of_a_newer_minari_is_not_called_damaged():
    claim_version(publish(GRID, GRID_STEPS), "9.0.0")
    with pytest.raises(errors.UserError, match="was made by Minari 9.0.0"):
        minari_io.open_dataset(ID)


def test_a_name_that_minari_takes_for_no_id_is_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = specs.EnvSpec(spaces.Discrete(3), ACTIONS)
    for name in ("a/x-v0", "ab/x-v0", "plain"):
        with disk.new_folder(minari_io.destination(name)) as folder:
            add = minari_io.writer(name, folder, spec, None, "test")
            add(**fields(np.arange(3)))
        assert datasets.read(name, spec).is_step.sum() == 2
    assert list(minari.list_local_datasets()) == ["ab/x-v0"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "plain"]


def test_a_dataset_among_minaris_own_opens_whatever_its_name():
    folder = publish(GRID, GRID_STEPS).parents[1]
    folder.rename(folder.with_name("a"))
    assert minari_io.open_dataset("a/task-v0").total_steps == 2
