import pytest
from support import QUICK_DQN
from toys import Counter

import tfagents_lite
from tfagents_lite import UserError


def train_with_file(tmp_path, text, bindings=()):
    """Puts `text` at line 3 of a gin file."""
    path = tmp_path / "mine.gin"
    path.write_text(f"include 'dqn_cartpole'\n# A comment.\n{text}\n")
    return tfagents_lite.train(tmp_path / "run", path, bindings, steps=1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Runner.agent = @DQNAgent()", "write @DQNAgent without parentheses"),
        ("make_env.wrappers = [@ClipReward()]", "write @ClipReward without paren"),
        ("make_env.wrappers = [@ResizeObservation]", "without 'shape'"),
        ("DQNAgent.network = @MLP()", "without parentheses"),
        ("MLP.hidden_sizes = [8,\n\n", "never closed"),
        ("MLP.hidden_sizes = [8\nRunner.steps = 5", "bracket left open"),
        ("make_env.env = '''CartPole-v1", "never closed"),
        ("import gin.tf.external_configurables", "Delete the line"),
        ("import no_such_module", "no module 'no_such_module'"),
        ("DQNAgent.batch_size = 10**10", "no arithmetic"),
        ("DQNAgent.gamma = 2", "gamma must be"),
        ("DQNAgent.gama = 0.5", "Did you mean 'gamma'"),
        ("DQNAgent.network = @NatureCNNN", "Did you mean 'NatureCNN'"),
        ("make_env.env = 'Hopper-v3'", "The latest is Hopper-v5"),
        ("make_env.env = 'GymV21Environment-v0'", "shimmy"),
        ("make_env.env = 'CartPol-v1'", "Did you mean 'CartPole-v1'"),
    ],
)
def test_a_mistake_in_a_gin_file_is_refused_with_its_line(text, cause, tmp_path):
    with pytest.raises(UserError, match=cause) as refusal:
        train_with_file(tmp_path, text)
    assert f"line 3 of {tmp_path / 'mine.gin'}: {text.splitlines()[0]}" in str(
        refusal.value
    )
    assert not (tmp_path / "run").exists()


def test_a_line_that_a_binding_overrides_is_not_blamed(tmp_path):
    with pytest.raises(UserError, match="gamma must be") as refusal:
        train_with_file(tmp_path, "DQNAgent.gamma = 0.5", "DQNAgent.gamma = 2")
    assert "mine.gin" not in str(refusal.value)


def test_a_call_in_a_binding_is_refused(tmp_path):
    with pytest.raises(UserError, match="write @DQNAgent without parentheses"):
        tfagents_lite.train(tmp_path, "dqn_cartpole", "Runner.agent = @DQNAgent()")


def test_a_missing_argument_in_the_users_own_code_keeps_its_traceback(tmp_path):
    def broken():
        return (lambda needed: None)()

    with pytest.raises(TypeError, match="needed"):
        tfagents_lite.train(tmp_path, "dqn_cartpole", QUICK_DQN, env=broken)


@pytest.mark.parametrize(
    "text",
    [
        "import dopamine.jax.agents.rainbow.rainbow_agent",
        "Runner.num_iterations = 200",
        "JaxRainbowAgent.num_atoms = 51",
        "atari_lib.create_atari_environment.game_name = 'Pong'",
        "DQNAgent.optimizer = @tf.train.AdamOptimizer()",
        "ReplayBuffer.max_capacity = 1_000_000",
    ],
)
def test_dopamines_names_point_to_the_migration_page(text, tmp_path):
    with pytest.raises(
        UserError, match="docs/start/from-dopamine-or-sb3.md"
    ) as refusal:
        train_with_file(tmp_path, text)
    assert "Did you mean" not in str(refusal.value)


def test_dopamines_names_point_there_from_python_too(tmp_path):
    with pytest.raises(UserError, match="docs/start/from-dopamine-or-sb3.md"):
        tfagents_lite.train(tmp_path, "dqn_cartpole", {"Runner.training_steps": 5})


def test_a_binding_that_a_scope_hides_is_refused_with_the_one_to_use(tmp_path):
    with pytest.raises(UserError, match=r"Bind learning_rate/LinearSchedule\.start\."):
        tfagents_lite.train(tmp_path, "dqn", "LinearSchedule.start = 1e-5", env=Counter)


@pytest.mark.parametrize(
    "binding", ["LinearSchedule.end = 1e-5", "LinearSchedule.start = 0.25"]
)
def test_a_scope_hides_only_what_it_binds_to_another_value(binding, tmp_path):
    text = "DQNAgent.learning_rate = @a/LinearSchedule()\na/LinearSchedule.start = 0.25"
    assert train_with_file(tmp_path, text, [*QUICK_DQN, binding]) == 1
