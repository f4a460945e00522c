import sys
import types

import gymnasium as gym
import keras
import numpy as np
import pytest
import tensorflow as tf
import toys
from gymnasium import spaces
from support import QUICK_DQN, balance, demonstrate

import tfagents_lite
from tfagents_lite import UserError
from tfagents_lite.agents import Agent, Choice
from tfagents_lite.agents.experience.protocol import UpdateSchedule
from tfagents_lite.commands import cli
from tfagents_lite.commands.check import probing, timing
from tfagents_lite.config import parsing
from tfagents_lite.experiment.runner import Runner
from tfagents_lite.optimizers import FusedAdam


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(probing, "PLAY_STEPS", 100)
    monkeypatch.setattr(timing, "SAMPLE_SECONDS", 0.01)
    monkeypatch.setattr(timing, "LEARNING_SECONDS", 0)


class Idle(Agent):
    """A user's own agent, which takes action 0 and learns nothing."""

    def __init__(self, task):
        super().__init__(task, FusedAdam, 0.1, None, False, False)
        self.layer = keras.layers.Dense(3)
        self.layer(np.zeros((1, 7)))
        self.parts = {"mine": [self.layer]}

    def policy(self, observation, first, memory, rng, mode):
        return Choice(tf.zeros(first.shape, tf.int64), memory)

    def observe(self, step):
        self.steps += len(step.first)


def check_env(env, **bindings):
    bindings = {"Runner.agent": Idle, "Runner.eval_episodes": 0, **bindings}
    return tfagents_lite.check([], bindings, env=env)


def check_dqn(*bindings, **options):
    return tfagents_lite.check("dqn_cartpole", [*QUICK_DQN, *bindings], **options)


class Scaled(toys.Counter):
    observed = paid = 1.0

    def observe(self):
        return np.float32([self.observed])

    def pay(self, action):
        return self.paid * action


class Remembers(toys.Counter):
    """Pays by how many episodes it has played."""

    episodes = 0

    def start(self):
        super().start()
        self.episodes += 1

    def pay(self, action):
        return self.episodes / 10


def test_the_command_prints_its_findings_and_writes_nothing(
    tmp_path, monkeypatch, capsys, caplog
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    bindings = [*QUICK_DQN, "DQNAgent.dueling = False", "Runner.eval_episodes = 2"]
    flags = [f"--gin_bindings={binding}" for binding in bindings]
    cli.main(["check", "--gin_files=dqn_cartpole", "--steps=700", "--seed=1", *flags])
    printed = capsys.readouterr().out
    # (4 + 1) * 8 + (8 + 1) * 8 + (8 + 1) * 2 = 130.
    assert "q: input [4], 130 parameters" in printed
    for text in ("Discrete(2)", "Device", "Memory", "Disk", "for 700 steps"):
        assert text in printed
    assert printed.endswith("The run can start.\n")
    assert not caplog.records
    assert not list(tmp_path.iterdir())


def test_a_users_own_agent_is_checked():
    findings = check_env(toys.Counter)
    assert findings.networks == {"mine": ([7], 24)}  # (7 + 1) * 3.
    assert findings.exact_resume
    assert findings.warnings == []


def test_an_offline_agent_needs_no_environment():
    class Offline(Idle):
        offline = True

        def update(self):
            self.steps += 1

    findings = check_env(None, **{"Runner.agent": Offline})
    assert findings.time.learning > 0
    assert "Random play" not in str(findings)


def test_cloning_is_checked():
    bindings = {
        "BCAgent.dataset": demonstrate(gym.make("CartPole-v1", 10), balance, 3),
        "BCAgent.jit_compile": False,
        "BCAgent.jit_compile_actor": False,
    }
    findings = tfagents_lite.check("bc", bindings, env="CartPole-v1")
    assert findings.networks["policy"].input_shape == [4]
    assert findings.time.learning > 0
    assert findings.warnings == []


def test_random_play_takes_only_legal_actions_of_any_space():
    masked = ["make_env.wrappers = [@ActionMaskFromInfo]", "make_env.stack_size = 2"]
    assert check_dqn(*masked, env=toys.Masked).warnings == []
    bindings = {
        "make_env.kwargs": {"action_space": toys.EVERY_ACTION},
        "Runner.agent": Idle,
        "Runner.eval_episodes": 0,
    }
    with parsing.isolated():
        parsing.parse([], bindings, {"make_env.env": toys.Anything})
        probe = probing.probe(Runner())
    assert len(probe.games) == 20  # The toy itself refuses an action outside.


def test_one_environment_object_can_be_checked():
    env = toys.Counter()
    assert check_env(lambda: env).exact_resume


@pytest.mark.parametrize(
    ("env", "fault"),
    [
        (lambda: toys.Counter(fail_at=2, failure="observation"), "nan"),
        (lambda: toys.Counter(observation_space=spaces.Box(0, 1, (2,))), "shape"),
        ("CartPol-v1", "Unknown environment"),
        (None, "Name an environment"),
    ],
)
def test_a_faulty_environment_is_refused(env, fault):
    with pytest.raises(UserError, match=fault):
        check_env(env)


def test_a_mask_that_allows_nothing_is_refused():
    class Stuck(toys.Counter):
        observation_space = spaces.Dict(action_mask=spaces.MultiBinary(2))

        def observe(self):
            return {"action_mask": np.int8([self.t != 1, 0])}

    with pytest.raises(UserError, match="allows no action"):
        check_env(Stuck)


def test_a_fault_in_the_settings_gives_a_non_zero_exit(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    flags = ["--gin_files=dqn_cartpole", "--gin_bindings=PPOAgent.gamma=0.5"]
    with pytest.raises(SystemExit, match="PPOAgent.gamma would do nothing"):
        cli.main(["check", *flags])


def test_an_update_that_fails_after_a_long_warm_up_is_found():
    with pytest.raises(UserError, match="Try a lower learning_rate"):
        check_dqn(
            "DQNAgent.min_replay_history = 40_000",
            "ScalarValue.loss_type = 'mse'",
            env=lambda: Scaled(paid=1e30),
        )


@pytest.mark.parametrize(
    ("env", "warning", "exact"),
    [
        (toys.Unrepeatable, "ignores its seed", False),
        (Remembers, "keeps state from one episode to the next", False),
        (lambda: Scaled(observed=1e3), "observation is far from unit scale", True),
        (lambda: Scaled(observed=1e-4), "observation is far from unit scale", True),
        (lambda: Scaled(paid=-500), "Rewards are far from unit scale", True),
        (lambda: Scaled(paid=1e-4), "Rewards are far from unit scale", True),
        (lambda: Scaled(length=-1), "No episode ended in 100 random steps", True),
        (
            lambda: toys.Counter(observation_space=spaces.Box(0, 2, (1,))),
            "gave 3, outside [0, 2]",
            True,
        ),
    ],
)
def test_what_hampers_a_run_is_one_warning(env, warning, exact, caplog):
    findings = check_env(env)
    (only,) = findings.warnings
    assert warning in only
    assert only in caplog.text
    assert findings.exact_resume == exact


def test_drawing_from_numpys_global_stream_is_ignoring_the_seed():
    class Global(toys.Counter):
        def pay(self, action):
            return np.random.random()

    np.random.seed(1)
    assert "ignores its seed" in check_env(Global).warnings[0]
    assert np.random.random() == np.random.RandomState(1).random()


def test_a_mask_left_in_info_is_a_warning():
    assert "@ActionMaskFromInfo" in check_env("Taxi-v4").warnings[0]


def test_what_a_setting_mends_is_no_warning():
    mended = {"make_env.clip_rewards": True, "make_env.max_episode_steps": 1_000}
    assert check_env(lambda: Scaled(paid=500, length=-1), **mended).warnings == []
    bindings = {
        "PPOAgent.normalize_observations": True,
        "PPOAgent.normalize_rewards": True,
        "PPOAgent.jit_compile": False,
        "PPOAgent.jit_compile_actor": False,
        "Runner.eval_episodes": 0,
    }
    findings = tfagents_lite.check(
        "ppo_cartpole", bindings, env=lambda: Scaled(observed=1e3, paid=1e3)
    )
    assert findings.warnings == []
    assert list(findings.networks) == ["policy", "value"]


@pytest.mark.parametrize(("vmax", "warned"), [(1.5, True), (1.75, False)])
def test_returns_beyond_a_categorical_support_are_a_warning(vmax, warned):
    findings = check_dqn(
        "DQNAgent.value = @CategoricalValue",
        f"CategoricalValue.vmax = {vmax}",
        "DQNAgent.gamma = 0.5",
        env=toys.Counter,
    )
    # Three rewards of 1: 1 + 0.5 + 0.25 = 1.75. Undiscounted, it would be 3.
    assert ["from 1 to 1.75" in text for text in findings.warnings] == [True] * warned


@pytest.mark.parametrize(("side", "warned"), [(12, True), (32, False)])
def test_an_image_too_small_for_its_encoder_is_a_warning(side, warned):
    findings = tfagents_lite.check(
        "dqn_cartpole",
        [
            *(binding for binding in QUICK_DQN if "MLP" not in binding),
            "DQNAgent.network = @NatureCNN",
            "NatureCNN.filters = [2, 2, 2]",
        ],
        env=lambda: toys.PixelDoor(side=side),
    )
    # Strides of 4 and 2 leave 2 pixels of 12, and 4 of 32.
    assert ["2 x 2 pixels" in text for text in findings.warnings] == [True] * warned
    assert findings.networks["q"].input_shape == [side, side, 1]


def test_a_run_that_ends_before_it_learns_is_a_warning():
    (warning,) = check_dqn(steps=1).warnings
    assert "before its first update at step 30" in warning


def test_ales_open_games_make_a_resume_inexact_without_a_warning():
    findings = check_env("ALE/Pong-v5")
    assert not findings.exact_resume
    assert "open games" in str(findings)
    assert findings.warnings == []


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves only when a test adds to `now`."""
    clock = types.SimpleNamespace(now=0.0)
    clock.perf_counter = lambda: clock.now
    monkeypatch.setattr(timing, "time", clock)
    return clock


def clocked(clock, period):
    """Returns bindings with known costs: 1 s to step, 2 s for the network, 8 s to update."""

    class Env(toys.Counter):
        def pay(self, action):
            clock.now += 1
            return 1

    class Clocked(Idle):
        def __init__(self, task):
            super().__init__(task)
            self.update_schedule = UpdateSchedule(1_000, period)
            self.compiling = 5

        def set(self, name, value):
            assert name == "min_replay_history"
            self.update_schedule = UpdateSchedule(value, period)

        def act(self, observation, first):
            return np.zeros(1, np.int64)  # As if at random, which costs nothing.

        def make_actor(self, num_envs, mode):
            def act(observation, first):
                clock.now += 2
                return np.zeros(num_envs, np.int64)

            return types.SimpleNamespace(act=act, seed=lambda seed: None)

        def observe(self, step):
            super().observe(step)
            is_warm = self.steps > self.update_schedule.learning_starts
            if is_warm and self.steps % period == 0:
                clock.now += 8 + self.compiling
                self.compiling = 0

    return {"Runner.agent": Clocked, "make_env.env": Env, "Runner.steps": 3_000}


def test_the_time_counts_warm_up_updates_the_network_and_evaluations(clock):
    evaluations = {
        "Runner.eval_period": 2_000,
        "Runner.eval_episodes": 2,
        "Runner.eval_num_envs": 1,
    }
    time = tfagents_lite.check([], clocked(clock, period=4) | evaluations).time
    assert time.warmup == 1_000 * 1
    assert time.learning == 2_000 * (1 + 2 + 8 / 4)
    # At steps 2,000 and 3,000: two episodes of three steps.
    assert time.evaluation == 2 * 2 * 3 * (1 + 2)


def test_an_update_too_far_off_is_not_waited_for(clock):
    bindings = clocked(clock, period=2_000) | {"Runner.eval_episodes": 0}
    (warning,) = tfagents_lite.check([], bindings).warnings
    assert "Learning is untried" in warning
    assert clock.now < 500  # The update is nearly 2,000 s away.


def test_a_misnamed_mask_and_risky_layers_are_warned_of():
    class Risky(Idle):
        def __init__(self, task):
            super().__init__(task)
            self.parts["mine"] += [
                keras.layers.BatchNormalization(),
                keras.layers.Flatten(data_format="channels_first"),
            ]

    space = spaces.Dict(legal=spaces.MultiBinary(2), bits=spaces.MultiBinary(2))
    found = check_env(
        lambda: toys.Anything(observation_space=space, pay=float),
        **{"Runner.agent": Risky},
    )
    mask, norm, layout = found.warnings
    assert "'legal' looks like an action mask" in mask
    assert "batch normalisation" in norm
    assert "channels first" in layout
