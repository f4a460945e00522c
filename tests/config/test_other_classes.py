import sys
import types

import pytest
from support import QUICK_DQN, rows

import tfagents_lite
from tfagents_lite import UserError
from tfagents_lite.experiment import checkpoints

WRAPPERS = """
import gymnasium

class Bonus(gymnasium.RewardWrapper):
    def __init__(self, env, amount=0):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount
"""
BONUS = [
    "import other_package.wrappers",
    "make_env.wrappers = [@other_package.wrappers.Bonus]",
    "other_package.wrappers.Bonus.amount = 1",
]
CELL = """
import gin, keras

@gin.configurable
class NotebookEncoder(keras.layers.Dense):
    def __init__(self, units={units}):
        super().__init__(units)
"""


@pytest.fixture
def other_package(tmp_path, monkeypatch):
    (tmp_path / "other_package").mkdir()
    for name in ("wrappers", "more_wrappers"):
        (tmp_path / "other_package" / f"{name}.py").write_text(WRAPPERS)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in [name for name in sys.modules if name.startswith("other_package")]:
        del sys.modules[name]


def train(folder, *bindings):
    tfagents_lite.train(
        folder, "dqn_cartpole", [*QUICK_DQN, *bindings], env="toys:Counter-v0", steps=3
    )


def test_another_packages_class_is_bound_saved_and_found_again(tmp_path, other_package):
    train(tmp_path / "run", "import other_package.more_wrappers", *BONUS)
    assert rows(tmp_path / "run")[0]["return"] == "6.0"  # 3 steps of 1 + 1.
    assert tfagents_lite.evaluate(tmp_path / "run", episodes=1)["mean_return"] == 6
    assert tfagents_lite.train(tmp_path / "run", steps=6) == 6


def test_another_packages_class_reaches_a_worker(tmp_path, other_package):
    train(tmp_path / "run", *BONUS, "make_env.num_workers = 1")
    assert rows(tmp_path / "run")[0]["return"] == "6.0"


def test_another_packages_class_needs_its_import_in_every_run(tmp_path, other_package):
    train(tmp_path / "first", *BONUS)
    with pytest.raises(UserError, match="`import other_package.wrappers` first"):
        train(tmp_path / "second", *BONUS[1:])


def test_a_keras_layer_is_bound_by_its_full_name(tmp_path):
    bindings = [
        "import keras.layers",
        "DQNAgent.network = @keras.layers.Dense",
        "keras.layers.Dense.units = 5",
        "Runner.eval_episodes = 0",
    ]
    tfagents_lite.train(tmp_path, "dqn_cartpole", bindings, steps=1)
    kernel = checkpoints.read_weights(tmp_path, "last")["parts"]["q"][0]
    assert kernel["value"].shape == (4, 5)
    assert tfagents_lite.load(tmp_path).act([0, 0, 0, 0]) in (0, 1)


def test_a_notebook_cell_can_define_a_configurable_again(tmp_path):
    notebook = types.ModuleType("__main__")
    for units in (3, 5):
        exec(CELL.format(units=units), vars(notebook))
    bindings = {"Runner.eval_episodes": 0, "DQNAgent.min_replay_history": 9}
    (tmp_path / "cell.gin").write_text("DQNAgent.network = @NotebookEncoder")
    files = ["dqn_cartpole", tmp_path / "cell.gin"]
    tfagents_lite.train(tmp_path / "run", files, bindings, steps=1)
    assert "NotebookEncoder.units = 5" in (tmp_path / "run/config.gin").read_text()
