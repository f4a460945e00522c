"""Runs the pages for users of other libraries, and the two examples that they show."""

import collections
import functools
import inspect
import json
import re
import runpy
import shutil
import sys
import types

import gymnasium as gym
import numpy as np
import pytest
from pages import blocks, shell
from support import TESTS, rows

import tfagents_lite
from tfagents_lite import agents, envs, networks, optimizers, replay, specs
from tfagents_lite.experiment import runner

EXAMPLES = TESTS.parent / "examples"
TF_AGENTS = "docs/start/from-tf-agents.md"
OTHERS = "docs/start/from-dopamine-or-sb3.md"

# A block that is added to a page fails here, until it has a name and a test.
TRIAL, PY_ENVIRONMENT, REWRITE, TRAIN, SERVE, LOOP, BANDIT, SELF_PLAY = (
    text for _, text in blocks(TF_AGENTS)
)
RAINBOW, SB3_CODE, SCHEDULE = (text for _, text in blocks(OTHERS))

FIRST, MID, LAST = range(3)
TimeStep = collections.namedtuple("TimeStep", "step_type reward discount observation")
Spec = collections.namedtuple("Spec", "shape dtype minimum maximum")


class PyEnvironment:
    """Stands in for TF-Agents' class, which cannot be installed beside Keras 3."""

    def __init__(self, handle_auto_reset=False):
        self.resets_itself, self.ended = handle_auto_reset, False

    def reset(self):
        self.ended = False
        return self._reset()

    def step(self, action):
        if self.ended and self.resets_itself:
            return self.reset()
        result = self._step(action)
        self.ended = result.step_type == LAST
        return result


def time_step(step_type, discount, observation, reward=0.0):
    return TimeStep(step_type, reward, discount, observation)


@pytest.fixture
def stand_in(monkeypatch):
    """Provides the few names of tf_agents that the page uses."""
    modules = {
        "environments.py_environment": {"PyEnvironment": PyEnvironment},
        "specs.array_spec": {"BoundedArraySpec": Spec},
        "trajectories.time_step": {
            "restart": functools.partial(time_step, FIRST, 1.0),
            "transition": functools.partial(time_step, MID, 1.0),
            "termination": functools.partial(time_step, LAST, 0.0),
            "truncation": functools.partial(time_step, LAST, 1.0),
        },
    }
    for path, members in modules.items():
        package, module = path.split(".")
        holder = types.SimpleNamespace(**{module: types.SimpleNamespace(**members)})
        monkeypatch.setitem(sys.modules, f"tf_agents.{package}", holder)


@pytest.fixture
def cistern(tmp_path, monkeypatch):
    """Saves the rewrite as the page says, and works in its folder."""
    (tmp_path / "cistern.py").write_text(REWRITE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("cistern", None)
    gym.registry.pop("Cistern-v0", None)


def execute(code):
    """Runs a block of Python, and returns its variables."""
    variables = {"__name__": "page"}
    exec(code, variables)
    return variables


def test_the_rewrite_gives_the_steps_of_the_py_environment(stand_in, cistern):
    old = execute(PY_ENVIRONMENT)["Cistern"](seed=7)
    new = gym.make("cistern:Cistern-v0")
    seen, pumps = old.observation_spec(), old.action_spec()
    box = gym.spaces.Box(seen.minimum, seen.maximum, seen.shape, seen.dtype)
    assert new.observation_space == box
    assert new.action_space == gym.spaces.Discrete(
        pumps.maximum - pumps.minimum + 1, start=pumps.minimum
    )

    rng, endings = np.random.default_rng(0), collections.Counter()
    expected, (observation, _) = old.reset(), new.reset(seed=7)
    for _ in range(2000):
        np.testing.assert_array_equal(observation, expected.observation, strict=True)
        # Careless at times, so that episodes end in both ways.
        careful = 2 if observation[0] < 0.5 else 0
        action = careful if rng.random() < 0.5 else rng.integers(3)
        if expected.step_type == LAST:
            expected, (observation, _) = old.step(action), new.reset()
            assert expected.step_type == FIRST
            continue
        expected = old.step(action)
        observation, reward, terminated, truncated, _ = new.step(action)
        assert reward == expected.reward
        assert terminated == (expected.discount == 0)
        assert (terminated or truncated) == (expected.step_type == LAST)
        endings.update(terminated=terminated, truncated=truncated)
    assert min(endings["terminated"], endings["truncated"]) >= 5


def test_the_rewrite_trains_and_its_export_runs_the_pumps(cistern, tmp_path):
    printed = shell(TRAIN, tmp_path)
    (result,) = [json.loads(x) for x in printed.splitlines() if x.startswith("{")]
    assert result["mean_return"] > 46  # Always running one pump earns about 29.
    assert execute(SERVE)["pumps"].numpy().tolist() == [2, 0]


def test_the_loop_in_place_of_a_driver_learns_from_its_steps(cistern, capsys):
    variables = execute(LOOP)
    assert variables["agent"].steps == 2000
    assert "'loss'" in capsys.readouterr().out
    # Most steps earn 1, and new Q-values are near 0.
    assert variables["agent"].q_values(np.float32([[0.5]])).min() > 0.7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "run", "steps", "binding"),
    [
        (TRIAL, "trial", 5000, "DQNAgent.double_dqn = True"),
        (RAINBOW, "rainbow", 2000, "DQNAgent.update_horizon = 5"),
    ],
    ids=["tf-agents", "dopamine"],
)
def test_a_pages_first_command_trains(script, run, steps, binding, tmp_path):
    shell(script, tmp_path)
    folder = tmp_path / "runs" / run
    assert binding in (folder / "config.gin").read_text()
    last = rows(folder, "metrics")[-1]
    assert int(last["step"]) == steps and float(last["loss"]) > 0


def test_the_sb3_code_runs_and_both_schedules_fall_alike(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = execute(SB3_CODE)
    assert variables["action"] in (0, 1)
    # The preset has the block's rate too, so give the block another one to replace.
    bindings = ["learning_rate/LinearSchedule.start = 0.5", SCHEDULE]
    tfagents_lite.train("runs/gin", "ppo", bindings, env="CartPole-v1", steps=4096)
    for run in ("runs/ppo", "runs/gin"):
        rates = [float(row["learning_rate"]) for row in rows(run, "metrics")]
        assert rates == pytest.approx([5e-4, 0])  # At steps 2,048 and 4,096.


@pytest.mark.parametrize("page", [TF_AGENTS, OTHERS])
def test_the_settings_in_our_column_of_the_tables_exist(page):
    modules = agents, envs, networks, optimizers, replay, runner
    lines = (TESTS.parent / page).read_text(encoding="utf-8").splitlines()
    ours = " ".join(line.split("|")[2] for line in lines if line.startswith("|"))
    settings = re.findall(r"`([A-Z]\w+|make_env)\.(\w+)", ours)
    assert len(settings) > 5
    for owner, name in settings:
        found = next(getattr(m, owner) for m in modules if hasattr(m, owner))
        assert name in inspect.signature(found).parameters


def run_example(script, folder):
    shutil.copytree(EXAMPLES, folder / "examples")
    return shell(script, folder)


def test_the_bandit_beats_every_single_offer_and_nears_the_optimum(tmp_path):
    printed = run_example(BANDIT, tmp_path)
    blind, learnt, best = map(float, re.findall(r": (\S+)$", printed, re.MULTILINE))
    assert (blind, best) == (0.438, 0.7)  # As the page says.
    assert best - 0.02 < learnt <= best


@pytest.fixture(scope="module")
def self_play():
    return runpy.run_path(str(EXAMPLES / "self_play.py"))


def results_by_side(env, act, games):
    """Returns the shares of games won and lost, when moving first and when second."""
    results = [], []
    for seed in range(games):
        (view, _), over = env.reset(seed=seed), False
        side = np.count_nonzero(view["board"])
        while not over:
            action = act(view)
            assert view["board"][action] == 0
            view, reward, over, _, _ = env.step(action)
        results[side].append(reward)
    assert min(map(len, results)) > 0.4 * games
    return np.array([[r.count(1) / len(r), r.count(-1) / len(r)] for r in results])


def test_random_tic_tac_toe_has_the_known_odds(self_play):
    env = self_play["TicTacToe"]()
    # Over the whole game tree, the first player wins 737 in 1,260 and the second 363.
    first, second = 737 / 1260, 363 / 1260
    results = results_by_side(env, env.opponent, 4000)
    np.testing.assert_allclose(results, [[first, second], [second, first]], atol=0.03)


def test_self_play_beats_the_fixed_opponent_from_both_sides(self_play, tmp_path):
    printed = run_example(SELF_PLAY, tmp_path)
    assert int(re.search(r"won (\d+) of 1000", printed)[1]) > 850  # Random play: 437.
    policy = tfagents_lite.load(tmp_path / "runs/self_play")
    won, lost = results_by_side(self_play["TicTacToe"](), policy.act, 1000).T
    assert won[0] > 0.92 and won[1] > 0.75  # Random play: 0.58 and 0.29.
    assert lost.max() < 0.12


def test_the_opponent_in_training_is_the_agent_itself(self_play, tmp_path, monkeypatch):
    make_actor, task, views = agents.PPOAgent.make_actor, specs.Task, []

    def watched(agent, num_envs, mode):
        actor = make_actor(agent, num_envs, mode)

        def act(view, first):
            views.append(view["board"][0].sum())
            return actor.act(view, first)

        return types.SimpleNamespace(act=act) if mode is agents.Mode.SAMPLE else actor

    def short(spec, num_envs, total_steps, seed):
        return task(spec, num_envs, 200, seed)

    monkeypatch.setattr(agents.PPOAgent, "make_actor", watched)
    monkeypatch.setattr(specs, "Task", short)
    monkeypatch.setattr(self_play["TicTacToe"], "opponent", None)
    monkeypatch.setitem(
        self_play["main"].__globals__, "evaluate", lambda *_, **__: {"returns": []}
    )
    self_play["main"](tmp_path)
    # It replies to most moves. From its own side, it has as many marks or one fewer.
    assert len(views) > 150 and set(views) == {0, -1}
