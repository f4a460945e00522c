import contextlib
import functools

import goal_toys
import gymnasium as gym
import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st

from tfagents_lite import errors, specs
from tfagents_lite.envs import make_env
from tfagents_lite.replay import Hindsight
from tfagents_lite.replay.hindsight import HindsightReplay

GAMMA = 0.5


def filled(
    env, steps, num_envs=1, capacity=500, n=1, hindsight=None, seed=0, **options
):
    """Returns a replay, and each environment's steps by their keys."""
    envs = make_env(env, num_envs, **options)
    replay = HindsightReplay(
        envs.spec,
        capacity,
        num_envs,
        n,
        GAMMA,
        seed=seed,
        hindsight=hindsight or Hindsight(),
    )
    envs.reset(seed)
    envs.spec.action_space.seed(seed)
    played = {}
    for _ in range(steps):
        space = envs.spec.action_space
        step = envs.step(np.array([space.sample() for _ in range(num_envs)]))
        replay.add(step)
        for key, row in zip(replay.storage.newest_keys - num_envs, specs.unbatch(step)):
            played[key] = row
    envs.close()
    return replay, played


def naive(played, key, num_envs, distance, n, says_terminated, stack, fill):
    """Returns the reward, the discount and the two stacks of goals, a step at a time."""
    before, after = 0, []
    while key - (before + 1) * num_envs in played:
        before += 1
    while (later := key + len(after) * num_envs) in played:
        after.append(played[later])
    assert 0 <= distance <= len(after)
    goal = after[0].observation["desired_goal"][0]
    if distance:
        goal, n = (
            after[distance - 1].next_observation["achieved_goal"][0],
            min(n, distance),
        )
    total, discount, length = 0, 1, 0
    for step in after[:n]:
        reward, ends = step.reward, step.terminated
        if distance:
            reached, crashed = (
                step.next_observation["achieved_goal"][0] == goal,
                reward < -1,
            )
            reward = reached - 1 - 5 * crashed
            ends = (reached or crashed) if says_terminated else ends
        total, discount, length = (
            total + discount * reward,
            discount * GAMMA,
            length + 1,
        )
        if ends:
            discount = 0
            break

    def stacked(age):
        return [
            goal * (back <= age or fill == "first") for back in reversed(range(stack))
        ]

    return total, discount, stacked(before), stacked(before + length), after[length - 1]


@given(
    num_envs=st.integers(1, 3),
    ring=st.sampled_from([7, 100]),
    n=st.integers(1, 4),
    says_terminated=st.booleans(),
    stack=st.integers(1, 3),
    fill=st.sampled_from(["zeros", "first"]),
    strategy=st.sampled_from(["future", "final"]),
    seed=st.integers(0, 99),
)
def test_relabelling_equals_a_naive_model(
    num_envs, ring, n, says_terminated, stack, fill, strategy, seed
):
    env = functools.partial(goal_toys.Line, says_terminated)
    options = {"stack_size": stack, "fill_behavior": fill}
    hindsight = Hindsight(strategy=strategy)
    replay, played = filled(
        env, 20, num_envs, ring * num_envs, n, hindsight, seed, **options
    )
    rows = np.flatnonzero(replay.storage.is_step)
    distances = replay.choose_goals(rows)
    replay.choose_goals = lambda _: distances
    stored = specs.map_nest(np.copy, replay.storage.columns)
    for row, distance in zip(specs.unbatch(replay.read(rows)), distances):
        reward, discount, goals, next_goals, last = naive(
            played, row.key, num_envs, distance, n, says_terminated, stack, fill
        )
        assert (row.reward, row.discount) == (reward, discount)
        assert row.observation["desired_goal"].ravel().tolist() == goals
        assert row.next_observation["desired_goal"].ravel().tolist() == next_goals
        achieved = row.next_observation["achieved_goal"].ravel()[-1]
        assert achieved == last.next_observation["achieved_goal"]
        if strategy == "final" and distance:
            assert row.key + distance * num_envs not in played
    np.testing.assert_equal(replay.storage.columns, stored)


def test_four_of_five_get_a_goal_from_anywhere_in_the_rest_of_a_long_episode():
    class Long(goal_toys.Point):
        length = 200

        def reached(self, achieved, desired):
            return False

    replay, _ = filled(Long, 250)
    distances = replay.choose_goals(np.full(20_000, 50))
    assert np.mean(distances == 0) == pytest.approx(0.2, abs=0.01)
    assert set(distances) == set(range(151))
    assert distances[distances > 0].mean() == pytest.approx(75.5, abs=1)


@pytest.mark.parametrize(
    ("options", "rewards"),
    [
        ({"wrappers": [functools.partial(toys.ScaleReward, factor=3)]}, {0, -3}),
        (
            {
                "wrappers": [functools.partial(toys.ScaleReward, factor=3)],
                "clip_rewards": True,
            },
            {0, -1},
        ),
        ({"num_workers": 1}, {0, -1}),
    ],
    ids=["wrapped", "clipped", "workers"],
)
def test_rewards_come_through_wrappers_and_from_beside_workers(options, rewards):
    replay, _ = filled("goal_toys:Point-v0", 30, **options)
    batch = replay.sample(100)
    assert set(batch.reward) == rewards
    np.testing.assert_equal(batch.reward == 0, batch.discount == 0)


def test_a_vector_environment_gives_its_rewards_too():
    def vector(num_envs):
        return gym.vector.SyncVectorEnv([goal_toys.Point] * num_envs)

    halve = functools.partial(gym.wrappers.TransformReward, func=lambda r: r / 2)
    replay, _ = filled(vector, 30, num_envs=2, batched=True, wrappers=[halve])
    assert set(replay.sample(100).reward) == {0, -0.5}


class PaysDouble(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, 2 * reward, *rest


class ReadsInfo(goal_toys.Point):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return -info["effort"]

    def step(self, action):
        return self.observe(), -1.0, False, False, {"effort": 1}


class GetsInfo(goal_toys.Point):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return info.get("is_success", False)


class AlwaysEnds(goal_toys.Point):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return True


class TakesNoInfo(goal_toys.Point):
    def compute_terminated(self, achieved_goal, desired_goal):
        return False


class NoMethod(toys.Anything):
    def __init__(self, **spaces):
        super().__init__(observation_space=gym.spaces.Dict(spaces))


BOX = gym.spaces.Box(0, 1, (1,))


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (toys.Counter, "needs a Dict observation"),
        (lambda: NoMethod(achieved_goal=BOX, desired_goal=BOX), "has none"),
        (
            lambda: NoMethod(achieved_goal=BOX, desired_goal=gym.spaces.Discrete(2)),
            "unlike",
        ),
        (lambda: PaysDouble(goal_toys.Point()), "paid -2, but compute_reward gives -1"),
        (ReadsInfo, r"reads info\['effort'\]"),
        (GetsInfo, r"reads info\['is_success'\]"),
        (AlwaysEnds, "the step did not terminate"),
        (TakesNoInfo, "compute_terminated must take the arguments"),
        (
            lambda: gym.wrappers.FrameStackObservation(goal_toys.Bits(), 2),
            "one number for a goal",
        ),
    ],
)
def test_what_cannot_be_relabelled_rightly_is_refused(env, message):
    with pytest.raises(errors.UserError, match=message):
        filled(env, 30)[0].sample(32)


@pytest.mark.parametrize(("every", "is_refused"), [(50, True), (150, False)])
def test_rare_wrong_rewards_add_up_over_batches(every, is_refused):
    class PaysBonus(gym.Wrapper):
        count = 0

        def step(self, action):
            observation, reward, *rest = self.env.step(action)
            self.count += 1
            return observation, reward + 10 * (self.count % every == 0), *rest

    replay, _ = filled(lambda: PaysBonus(goal_toys.Point()), 300)
    with pytest.raises(errors.UserError) if is_refused else contextlib.nullcontext():
        sizes = [len(replay.sample(2).reward) for _ in range(1000)]
        assert set(sizes) == {2}


def test_the_copy_that_gives_rewards_beside_workers_has_been_reset():
    class KnowsAfterReset(goal_toys.Bits):
        def reset(self, **options):
            self.bonus = 2
            return super().reset(**options)

        def compute_reward(self, *arguments):
            return super().compute_reward(*arguments) + self.bonus

    replay, _ = filled(KnowsAfterReset, 30, num_workers=1)
    assert set(replay.sample(100).reward) == {1, 2}


@pytest.mark.parametrize(("clip_rewards", "expected"), [(False, -5), (True, -1)])
def test_a_crash_still_costs_under_a_goal_that_it_reached(clip_rewards, expected):
    class Crashes(goal_toys.Bits):
        def step(self, action):
            observation, reward, *_ = super().step(action)
            return observation, reward - 5, True, False, {}

    always = Hindsight(goals_per_step=1e9)
    replay, _ = filled(Crashes, 10, hindsight=always, clip_rewards=clip_rewards)
    assert set(replay.sample(50).reward) == {expected}


def test_goals_that_lost_precision_in_float32_are_accepted():
    class FarFromZero(goal_toys.GoalToy):
        def __init__(self):
            super().__init__(gym.spaces.Box(990, 1010, (1,)), gym.spaces.Discrete(2))

        def draw(self):
            return self.np_random.uniform(999.9, 1000.1, 1)

        def move(self, action):
            return self.state + 0.02 * action - 0.01

        def reached(self, achieved, desired):
            return False

        def compute_reward(self, achieved, desired, info):
            return -100 * abs(achieved - desired).sum(axis=-1)

    assert filled(FarFromZero, 100)[0].sample(100).reward.min() < -1


@pytest.mark.parametrize("ignores_goal", [False, True])
def test_it_warns_if_no_new_goal_changes_a_reward(ignores_goal, caplog):
    class Task(goal_toys.Bits):
        def compute_reward(self, achieved, desired, info):
            desired = self.goal if ignores_goal else desired
            return super().compute_reward(achieved, desired, info)

    filled(functools.partial(Task, 40), 30)[0].sample(2_000)
    assert ("Hindsight is doing nothing" in caplog.text) == ignores_goal
