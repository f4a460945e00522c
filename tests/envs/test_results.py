"""What an environment returns is read as it was meant, or refused by name."""

import contextlib
import functools

import gymnasium as gym
import numpy as np
import pytest
import toys
from gymnasium import spaces

import tfagents_lite
from tfagents_lite import UserError, specs
from tfagents_lite.envs import make_env

BYTE = spaces.Box(0, 255, (1,), np.uint8)
FLOAT = spaces.Box(-1, 1, (1,), np.float32)
ZERO = np.zeros(1, np.float32)


class Scripted(gym.Env):
    """Returns `start` from reset, and each of `steps` in turn."""

    action_space = spaces.Discrete(2)

    def __init__(self, *steps, space=FLOAT, start=None):
        self.observation_space = space
        self.steps = list(steps)
        self.start = (specs.zeros(space), {}) if start is None else start

    def reset(self, *, seed=None, options=None):
        return self.start

    def step(self, action):
        return self.steps.pop(0)


def play(env, count=1, num_envs=1, **options):
    with contextlib.closing(make_env(env, num_envs, **options)) as envs:
        envs.reset(0)
        action = specs.zeros(envs.spec.action_space, num_envs)
        return [envs.step(action) for _ in range(count)]


def showing(space, observation):
    return lambda: Scripted((observation, 0.0, False, False, {}), space=space)


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (BYTE, np.array([0.2]), r"0\.2 in its observation at step 1.*uint8"),
        (BYTE, np.array([300]), "300 in its observation"),
        (BYTE, [-1], "-1 in its observation"),
        (BYTE, np.array([np.nan]), "nan in its observation"),
        (spaces.Box(0, 1, (1,), bool), [2], "2 in its observation"),
        (spaces.Discrete(4), 4, r"4 in its observation.*Discrete\(4\)"),
        (spaces.Discrete(4), 1.5, r"1\.5 in its observation"),
        (spaces.MultiDiscrete([2, 2], start=[0, -1]), [1, 1], "1 in its observation"),
        (spaces.MultiBinary(2), np.int8([0, 2]), "2 in its observation"),
        (spaces.Box(0, 1, (1,), np.float64), np.array([1e300]), r"1e\+300.*float32"),
        (spaces.Box(0, 1, (1,), np.float16), np.array([1e6]), r"1000000\.0.*float16"),
        (FLOAT, ["0.5"], r"\['0\.5'\] as its observation"),
        (FLOAT, np.array([1j]), "needs numbers"),
        (FLOAT, None, "None as its observation"),
        (FLOAT, [[1, 2], [3]], r"as its observation.*shape \(1,\)"),
        (spaces.Dict(a=FLOAT, b=BYTE), {"a": ZERO}, r"needs a dict.*\['a', 'b'\]"),
        (spaces.Dict(a=BYTE), {"a": [0.5]}, r"0\.5 in its observation/a"),
        (spaces.Tuple([FLOAT, FLOAT]), (ZERO,), "needs a tuple of 2"),
    ],
)
def test_an_observation_that_its_space_cannot_hold_is_refused_with_its_value(
    space, observation, message
):
    with pytest.raises(UserError, match=message):
        play(showing(space, observation))
    with pytest.raises(UserError, match=message.replace("step 1", "step 0")):
        play(lambda: Scripted(space=space, start=(observation, {})))


@pytest.mark.parametrize(
    ("space", "observation", "expected"),
    [
        (FLOAT, np.array([7.5]), np.float32([[7.5]])),
        (BYTE, [255.0], np.uint8([[255]])),
        (spaces.Box(0, 1, (1,), np.int32), [9], np.int32([[9]])),
        (spaces.Discrete(2), True, np.int64([1])),
    ],
)
def test_other_dtypes_and_values_beyond_a_box_are_still_taken(
    space, observation, expected
):
    (step,) = play(showing(space, observation))
    np.testing.assert_array_equal(step.next_observation, expected, strict=True)


def test_a_worker_refuses_as_this_process_does_and_names_the_copy():
    made = []

    def env():
        """The trainer makes one copy to read its spaces. The worker's second is faulty."""
        made.append(None)
        observation = np.array([100 * len(made)])
        return toys.Anything(observation_space=BYTE, observe=lambda: observation)

    with pytest.raises(UserError, match="Environment 1 gave 300 in its observation"):
        play(env, num_envs=2, num_workers=1)


@pytest.fixture(params=["bare", "time_limit", "id"])
def play_script(request):
    """Gymnasium's wrappers see a result before we do, and fail in their own ways."""

    def play_it(make):
        if request.param == "id":
            gym.register("Scripted-v0", lambda: make(), max_episode_steps=9)
            return play("Scripted-v0")
        return play(make, max_episode_steps=9 if request.param != "bare" else None)

    yield play_it
    gym.registry.pop("Scripted-v0", None)


class Seedless(Scripted):
    def reset(self):
        return ZERO


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Scripted((ZERO, 0.0, False, {})), "step.*old Gym API"),
        (lambda: Scripted(start=ZERO), "reset.*old Gym API"),
        (Seedless, "reset.*old Gym API"),
        (lambda: Scripted((ZERO, 0.0, False, False, None)), "info"),
        (lambda: Scripted(start=(ZERO, None)), "reset.*dict"),
        (lambda: Scripted(None), "step"),
    ],
)
def test_a_result_of_the_wrong_form_is_refused(play_script, make, message):
    with pytest.raises(UserError, match=message):
        play_script(make)


def test_an_error_of_the_environment_s_own_is_left_as_it_is():
    class Faulty(Scripted):
        def step(self, action):
            _, _ = (1, 2, 3)

    with pytest.raises(ValueError, match="^too many values") as caught:
        play(Faulty, max_episode_steps=9)
    assert not isinstance(caught.value, UserError)


def test_arrays_of_one_element_serve_as_rewards_and_flags():
    scripts = [
        (ZERO, np.array([2.0]), np.array([False]), [[True]], {}),
        (ZERO, 3, np.True_, 0, {"lives": [3, 3]}),
    ]
    (step,) = play(lambda: Scripted(scripts.pop(0)), num_envs=2)
    assert step.reward.tolist() == [2, 3]
    assert step.terminated.tolist() == [False, True]
    assert step.truncated.tolist() == [True, False]


@pytest.mark.parametrize(
    ("reward", "terminated", "message"),
    [
        (np.array([1.0, 2.0]), False, r"array\(\[1\., 2\.\]\) as its reward"),
        ("1", False, "'1' as its reward"),
        (1e300, False, r"1e\+300 in its reward"),
        (0.0, np.array([False, True]), "as `terminated`"),
        (0.0, "False", "'False' as `terminated`"),
        (False, 0.5, r"0\.5 as `terminated`"),
    ],
)
def test_other_rewards_and_flags_are_refused(reward, terminated, message):
    with pytest.raises(UserError, match=message):
        play(lambda: Scripted((ZERO, reward, terminated, False, {})))


def test_one_object_cannot_be_two_open_copies(tmp_path):
    shared = toys.Counter()
    with pytest.raises(UserError, match="same object"):
        make_env(lambda: gym.Wrapper(shared), 2)
    train = functools.partial(
        tfagents_lite.train,
        tmp_path / "run",
        "dqn_cartpole",
        env=lambda: shared,
        steps=2,
    )
    with pytest.raises(UserError, match="same object"):
        train()
    assert not (tmp_path / "run").exists()
    assert train({"Runner.eval_episodes": 0}) == 2
    result = tfagents_lite.evaluate(tmp_path / "run", episodes=1, env=lambda: shared)
    assert result["mean_length"] == 3


def test_copies_must_share_their_action_space():
    sizes = [2, 3]
    with pytest.raises(UserError, match="different action spaces"):
        make_env(lambda: toys.Counter(action_space=spaces.Discrete(sizes.pop())), 2)


@pytest.mark.parametrize("limit", [50, 500])
def test_the_time_limit_is_replaced_for_a_factory_as_for_an_id(limit):
    def wrapped():
        return gym.wrappers.RecordEpisodeStatistics(gym.make("MountainCar-v0"))

    for env in ("MountainCar-v0", lambda: gym.make("MountainCar-v0"), wrapped):
        steps = play(env, limit, max_episode_steps=limit)
        assert [step.truncated.item() for step in steps].index(True) == limit - 1


def test_a_loaded_policy_checks_observations_as_training_does(tmp_path):
    tfagents_lite.train(tmp_path, "dqn_cartpole", {"Runner.eval_episodes": 0}, steps=1)
    policy = tfagents_lite.load(tmp_path)
    observation, info = gym.make("CartPole-v1").reset(seed=0)
    with pytest.raises(UserError, match="only the first value that reset"):
        policy.act((observation, info))
    with pytest.raises(UserError, match="act was given nan in its observation"):
        policy.act([0, np.nan, 0, 0])
    assert policy.act(observation.tolist()) == policy.act(observation)


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_only_a_terminal_observation_may_step_outside_its_space(ending):
    class Walk(toys.Toy):
        length, observation_space = 2, spaces.Discrete(2)

        def observe(self):
            return self.t

        def pay(self, action):
            return 1

    envs = make_env(lambda: Walk(ending=ending))
    envs.reset(0)
    envs.step(np.zeros(1, int))
    if ending == "terminated":
        assert envs.step(np.zeros(1, int)).next_observation == [1]
    else:  # It would be bootstrapped from.
        with pytest.raises(ValueError, match="gave 2 in its observation"):
            envs.step(np.zeros(1, int))
