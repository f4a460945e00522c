import contextlib

import gin
import gymnasium as gym
import numpy as np
import pytest
import toys
from gymnasium import spaces

from tfagents_lite import errors, specs
from tfagents_lite.envs import ActionMaskFromInfo, make_env


def play(envs, count):
    return [
        envs.step(specs.zeros(envs.spec.action_space, envs.num_envs))
        for _ in range(count)
    ]


def started(*arguments, **options):
    envs = make_env(*arguments, **options)
    envs.reset(0)
    return envs


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_every_step_is_real_and_carries_the_true_last_observation(ending):
    steps = play(started(toys.Counter, kwargs={"ending": ending}), 6)
    assert [(s.observation.item(), s.next_observation.item()) for s in steps] == [
        (1, 2),
        (2, 3),
        (3, 4),
    ] * 2
    assert [s.reward.item() for s in steps] == [1] * 6
    assert [s.first.item() for s in steps] == [True, False, False] * 2
    assert [getattr(s, ending).item() for s in steps] == [False, False, True] * 2
    assert sum(s.terminated.item() + s.truncated.item() for s in steps) == 2


def test_a_termination_at_the_time_limit_is_a_termination():
    last = play(started("toys:Counter-v0", max_episode_steps=3), 3)[-1]
    assert last.terminated.item() and not last.truncated.item()


def test_an_environment_may_reuse_its_observation_array():
    class Reusing(toys.Counter):
        shared = np.zeros(1, np.float32)

        def observe(self):
            self.shared[:] = super().observe()
            return self.shared

    assert [s.next_observation.item() for s in play(started(Reusing), 4)] == [
        2,
        3,
        4,
        2,
    ]


def test_a_lost_life_ends_the_episode_but_not_the_game_or_its_score():
    envs = started(toys.Lives, clip_rewards=True, terminal_on_life_loss=True)
    steps = play(envs, 5)
    assert envs.backend.envs[0].restarts == 1
    steps += play(envs, 1)
    assert envs.backend.envs[0].restarts == 2
    assert [s.observation.item() for s in steps] == [0, 1, 2, 3, 4, 5]
    assert [s.terminated.item() for s in steps] == [False, True] * 3
    assert [s.reward.item() for s in steps] == [1, 0] * 3
    assert [(game.score, game.length) for game in envs.finished] == [(21, 6)]


def test_copies_episodes_and_evaluation_all_get_different_seeds():
    envs = started(toys.Counter, 2, kwargs={"spread": 10**4, "length": 1})
    bases = [x for step in play(envs, 3) for x in step.observation[:, 0]]
    envs.reset(0, evaluation=True)
    bases += [x for step in play(envs, 3) for x in step.observation[:, 0]]
    assert len(set(bases)) == 12


def test_workers_give_the_same_steps_with_gin_configured_wrappers():
    gin.parse_config(
        "make_env.wrappers = [@big/ScaleReward]\nbig/ScaleReward.factor = 5"
    )
    options = {"kwargs": {"spread": 99}}
    with contextlib.closing(
        started("toys:Counter-v0", 3, num_workers=2, **options)
    ) as envs:
        steps, state = play(envs, 4), envs.state()
        following = play(envs, 3)
        assert not envs.restore(state).any()
        np.testing.assert_equal(play(envs, 3), following)
    np.testing.assert_equal(steps, play(started("toys:Counter-v0", 3, **options), 4))
    assert steps[0].reward.tolist() == [5, 5, 5]


@pytest.mark.parametrize(
    ("failure", "error", "message"),
    [
        ("raise", ZeroDivisionError, "simulator broke"),
        ("exit", errors.UserError, "exit code 7"),
    ],
)
def test_a_failing_worker_ends_with_its_own_error(failure, error, message):
    envs = started(lambda: toys.Counter(fail_at=2, failure=failure), 2, num_workers=1)
    with contextlib.closing(envs), pytest.raises(error, match=message):
        play(envs, 3)


@pytest.mark.parametrize("source", ["observation", "reward"])
def test_values_that_are_not_finite_are_named_with_their_step(source):
    envs = started(toys.Counter, kwargs={"fail_at": 2, "failure": source})
    with pytest.raises(
        errors.UserError, match=f"Environment 0 gave .* its {source} at step 2"
    ):
        play(envs, 3)


def test_nested_spaces_are_put_back_in_mid_episode():
    options = {"kwargs": {"action_space": toys.EVERY_ACTION}}
    one, other = (started(toys.Anything, 2, **options) for _ in range(2))
    action = specs.batch(toys.EVERY_ACTION, [toys.EVERY_ACTION.sample()] * 2)
    for _ in range(7):
        one.step(action)
    assert not other.restore(one.state()).any()
    for _ in range(3):
        np.testing.assert_equal(one.step(action), other.step(action))
    assert one.finished == other.finished != []


def test_an_environment_that_cannot_be_put_back_starts_a_new_game():
    envs = started(toys.Unrepeatable)
    play(envs, 3)
    assert envs.restore(envs.state()).all() and envs.first.all()
    play(envs, 7)
    assert [(game.score, game.length) for game in envs.finished] == [(7, 7)]


def test_the_mask_moves_from_info_to_the_observation():
    env = ActionMaskFromInfo(toys.Masked())
    observation, info = env.reset(seed=0)
    assert env.observation_space.contains(observation)
    np.testing.assert_equal(
        observation, {"observation": 0, "action_mask": info["action_mask"]}
    )


def test_cartpole_without_velocities():
    full, hidden = (
        gym.make(name) for name in ("CartPole-v1", "tfagents_lite/CartPoleNoVel-v1")
    )
    full.reset(seed=0), hidden.reset(seed=0)
    np.testing.assert_equal(hidden.step(1)[0], full.step(1)[0] * [1, 0, 1, 0])


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("CartPol-v1", {}, "Did you mean 'CartPole-v1'"),
        ("ALE/pong-v5", {}, "Did you mean 'ALE/Pong-v5'"),
        ("no_such_module:Env-v0", {}, "no module 'no_such_module'.*PYTHONPATH"),
        ("toys:Unlisted-v0", {}, "toys must call gymnasium.register"),
        (None, {}, "--env"),
        ("CartPole-v1", {"kwargs": {"gravty": 1}}, "gravty"),
        ("CartPole-v1", {"fill_behavior": "last"}, "fill_behavior must be one of"),
        ("CartPole-v1", {"stack_size": 0}, "stack_size"),
        ("ALE/Pong-v5", {"kwargs": {"frameskip": 2}}, "frameskip"),
        (
            toys.Anything,
            {"kwargs": {"observation_space": spaces.Text(4)}},
            "Text.*not supported",
        ),
    ],
)
def test_mistakes_are_named(env, options, message):
    with pytest.raises(errors.UserError, match=message):
        make_env(env, **options)


def test_no_game_has_finished_after_a_reset():
    envs = started(lambda: toys.Counter(length=2))
    assert envs.finished == []
    play(envs, 2)
    assert len(envs.finished) == 1
    envs.reset(0)
    assert envs.finished == []
