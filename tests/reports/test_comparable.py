"""A report scores only whole runs, and pools only those that are known to be alike."""

import csv
import functools
import re
import shutil

import gymnasium as gym
import pytest
from support import TESTS

import tfagents_lite
from tfagents_lite import errors
from tfagents_lite.commands.report import report
from tfagents_lite.experiment import trackers
from tfagents_lite.reports import dopamine, finals

KEPT = TESTS.parent / "benchmarks/runs"
QUICK = {"Runner.eval_episodes": 0, "DQNAgent.jit_compile_actor": False}


def table(folder, name, column):
    report([folder], str(folder / "report.html"))
    with (folder / "report.csv").open(encoding="utf-8") as file:
        return [row[column] for row in csv.DictReader(file) if row["table"] == name]


def stored_run(folder, more="", source=TESTS / "fixtures/format_1/td3"):
    """Copies a run's logs and config, and adds bindings. TD3's has 4 episodes, by step 20."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("checkpoints"))
    with (folder / "config.gin").open("a") as file:
        file.write(f"\n{more}\n")
    return folder / "episodes.csv"


def edit(path, change):
    path.write_text(change(path.read_text()), newline="")


def reordered(text, pick):
    header, *lines = text.splitlines(keepends=True)
    return header + "".join(pick(lines))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace("step,return", "Step,Return"),
        lambda text: "TD3, first try\n" + text,
        lambda text: reordered(text, reversed),
    ],
)
def test_logs_saved_by_a_spreadsheet_give_the_same_report(tmp_path, resave):
    log = stored_run(tmp_path / "a")
    table(tmp_path, "runs", "run")
    clean = (tmp_path / "report.csv").read_text()
    edit(log, resave)
    edit(log.with_name("metrics.csv"), resave)
    table(tmp_path, "runs", "run")
    assert (tmp_path / "report.csv").read_text() == clean


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (
            lambda text: reordered(text, lambda rows: rows[:2]),
            "holds 2 of the 4 episodes",
        ),
        (
            lambda text: reordered(text, lambda rows: rows[1:]),
            "holds 3 of the 4 episodes",
        ),
        (lambda text: text[:-20], "holds 3 of the 4 episodes"),
        (lambda text: "", "holds 0 of the 4 episodes"),
        (lambda text: reordered(text, lambda rows: rows * 2), "6: it repeats line 2"),
        (lambda text: text + "25,-1,,,,\n30,-1,5,1,0,1\n", "line 6: length is ''"),
        (lambda text: text.replace("return", "score"), "no column 'return'"),
    ],
)
def test_a_bad_run_is_left_out_and_named(tmp_path, capsys, damage, reason):
    stored_run(tmp_path / "good")
    edit(stored_run(tmp_path / "bad", "Runner.seed = 9"), damage)
    assert table(tmp_path, "runs", "run") == [str(tmp_path / "good")]
    assert re.search(f"Left out .*bad: .*{reason}", capsys.readouterr().out)
    assert "<h2>Left out</h2>" in (tmp_path / "report.html").read_text()
    with pytest.raises(errors.UserError, match=reason):
        table(tmp_path / "bad", "runs", "run")


@pytest.mark.parametrize("name", ["config.gin", "episodes.csv"])
def test_a_run_that_lacks_a_file_is_named(tmp_path, name):
    stored_run(tmp_path / "good")
    stored_run(tmp_path / "bad").with_name(name).unlink()
    assert table(tmp_path, "left_out", "run") == [str(tmp_path / "bad")]


def test_without_metrics_a_gap_in_the_games_is_named(tmp_path, capsys):
    log = stored_run(tmp_path / "a")
    log.with_name("metrics.csv").unlink()
    table(tmp_path, "runs", "run")
    assert "in no row" not in capsys.readouterr().out
    edit(log, lambda text: reordered(text, lambda rows: rows[2:]))
    table(tmp_path, "runs", "run")
    assert "10 steps are in no row" in capsys.readouterr().out


def test_runs_given_python_objects_are_not_pooled(tmp_path, capsys):
    for steps in (5, 6):
        env = functools.partial(gym.make, "CartPole-v1", max_episode_steps=steps)
        folder = tmp_path / f"envs/{steps}"
        tfagents_lite.train(folder, "dqn_cartpole", QUICK, env=env, steps=12)
    assert table(tmp_path / "envs", "scores", "runs") == ["1", "1"]
    assert "Python object (make_env.env)" in capsys.readouterr().out

    bindings = QUICK | {"DQNAgent.learning_rate": lambda step: 1e-3}
    tfagents_lite.train(tmp_path / "rates/a", "dqn_cartpole", bindings, steps=12)
    shutil.copytree(tmp_path / "rates/a", tmp_path / "rates/b")
    assert table(tmp_path / "rates", "scores", "runs") == ["1", "1"]


def test_a_callback_keeps_runs_apart_and_a_tracker_does_not(tmp_path):
    class Freeze(tfagents_lite.Callback):
        def on_start(self, run):
            run.set("DQNAgent.learning_rate", 0.0)

    class Silent(trackers.Tracker):
        package = "json"

        def on_start(self, run):
            pass

    def train(name, seed, callbacks, steps=12):
        options = {"steps": steps, "seed": seed, "callbacks": callbacks}
        tfagents_lite.train(tmp_path / name, "dqn_cartpole", QUICK, **options)

    train("a", 0, [])
    train("b", 1, [], steps=6)
    train("b", 1, [Silent(1, None)])
    train("c", 2, [Freeze()])
    train("d", 3, [Freeze()], steps=6)
    train("d", 3, [Silent(1, None)])
    assert sorted(table(tmp_path, "scores", "runs")) == ["1", "1", "2"]


def test_trackers_in_a_config_keep_no_runs_apart(tmp_path):
    stored_run(tmp_path / "a", "Runner.callbacks = [@mine.Log, @MLflow(), @WandB]")
    stored_run(tmp_path / "b", "Runner.callbacks = [@mine.Log()]")
    change = "Runner.callbacks: [@Log] -> [@Log, @MLflow(), @WandB]"
    edit(
        tmp_path / "a/run.json",
        lambda text: text.replace('"changes": []', f'"changes": ["{change}"]'),
    )
    assert table(tmp_path, "scores", "runs") == ["2"]


def test_no_secret_reaches_the_page_the_csv_or_the_terminal(tmp_path, capsys):
    for number in range(3):  # In folders that an earlier release's sweep named.
        folder = tmp_path / f"make_env.kwargs=api_key_hunter{number}"
        kwargs = f"{{'api_key': 'hunter{number}', 'at': 'http://me:hunter@host'}}"
        log = stored_run(folder, f"make_env.kwargs = {kwargs}")
        change = "Shop.password: 'hunter' -> 'other'"
        edit(
            folder / "run.json",
            lambda text, change=change: text.replace(
                '"changes": []', f'"changes": ["{change}"]'
            ),
        )
    log.write_text("damaged")
    stored_run(tmp_path / "other", "Shop.token = hunter")
    stored_run(tmp_path / "plain")
    assert table(tmp_path, "scores", "runs") == ["1", "1", "1"]
    assert len(table(tmp_path, "left_out", "run")) == 2
    written = [path.read_text() for path in tmp_path.glob("report.*")]
    assert "hunter" not in "".join([*written, capsys.readouterr().out])


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ("A = %A\nShop.a = %A", "refers to itself"),
        (f"Shop.a = {'[' * 1000}{']' * 1000}", "nested over 100 deep"),
        (f"Shop.a = {'[' * 150}{']' * 150}", "nested over 100 deep"),
        (
            "\n".join(f"A{i} = [%A{i + 1}, %A{i + 1}]" for i in range(20))
            + "\nShop.a = %A0",
            "over 2,000,000 values",
        ),
        ("include '../../a/config'", "which is no preset"),
        ("#" * 2**20, "over 1 MiB"),
    ],
    ids=["cycle", "1000 deep", "150 deep", "doubling", "include", "long"],
)
def test_a_config_without_end_is_refused(tmp_path, more, reason):
    stored_run(tmp_path / "a", more)
    with pytest.raises(errors.UserError, match=reason):
        table(tmp_path, "runs", "run")


def test_a_run_whose_settings_changed_on_the_way_stands_apart(tmp_path):
    train = functools.partial(tfagents_lite.train, gin_files="dqn_cartpole")
    final = QUICK | {"DQNAgent.learning_rate": 0.5}
    train(tmp_path / "a", gin_bindings=QUICK | {"DQNAgent.learning_rate": 1}, steps=6)
    train(tmp_path / "a", gin_bindings=final, steps=12)
    train(tmp_path / "b", gin_bindings=final, steps=12, seed=1)
    labels = table(tmp_path, "scores", "configuration")
    assert labels[0] == "DQNAgent, DQNAgent.learning_rate until step 6=1"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Runner.steps = 10", "Runner.steps = 20"),
        ("import nets_a", "import nets_b"),
        ("Runner.callbacks = [@Freeze, @MLflow]", "Runner.callbacks = [@MLflow]"),
        ("Runner.eval_max_steps = 10", "Runner.seed = 9"),
        ("Runner.make_env = @mine", "Runner.seed = 9"),
        ("mine/make_env.env = 'A-v0'", "mine/make_env.env = 'B-v0'"),
        (
            "Runner.warm_start = 'a'",
            "Runner.warm_start = 'a'\nRunner.warm_start_checkpoint = 'best'",
        ),
        (
            "LinearSchedule.steps = None",
            "LinearSchedule.steps = None\nRunner.steps = 9\nRunner.seed = 9",
        ),
    ],
)
def test_any_setting_that_shapes_a_run_tells_it_apart(tmp_path, one, other):
    stored_run(tmp_path / "a", one)
    stored_run(tmp_path / "b", other)
    assert table(tmp_path, "scores", "runs") == ["1", "1"]


def test_compiling_keeps_no_runs_of_a_users_agent_apart(tmp_path):
    for seed, compiled in enumerate([True, False]):
        more = f"Runner.agent = @mine.Mine\nMine.jit_compile = {compiled}"
        stored_run(tmp_path / str(seed), f"{more}\nRunner.seed = {seed}")
    assert table(tmp_path, "scores", "runs") == ["2"]


def test_a_default_is_the_same_whether_it_is_written_or_absent(tmp_path, capsys):
    stored_run(tmp_path / "a")
    stored_run(tmp_path / "b", "TD3Agent.optimizer = @FusedAdam")
    edit(tmp_path / "b/config.gin", lambda text: re.sub(".*beta_1.*", "", text))
    assert table(tmp_path, "scores", "runs") == ["2"]
    assert re.search("has 2 runs of seed .* not independent", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("more", "label"),
    [
        ("include 'fast'\nDQNAgent.epsilon_eval = 0.5\nRunner.steps = 9", "iqn_atari"),
        ("rate = 5e-5\nDQNAgent.learning_rate = %rate", "iqn_atari"),
        ("ReplayBuffer.extras = {'a': 1}", "DQNAgent"),
        ("ImplicitQuantileValue.setting_of_a_later_release = 1", "DQNAgent"),
        ("Runner.num_envs = 256", "DQNAgent"),
        (
            "# DQNAgent.optimizer was a Python object, and must be given again.",
            "DQNAgent",
        ),
    ],
)
def test_any_other_setting_is_a_difference_from_a_published_agent(
    tmp_path, more, label
):
    (tmp_path / "config.gin").write_text(f"include 'iqn_atari'\n{more}\n")
    (tmp_path / "episodes.csv").write_text("step,return,length\n5,1.0,5\n")
    assert table(tmp_path, "scores", "configuration") == [label]


def test_the_kept_runs_are_their_published_agents(tmp_path):
    shutil.copytree(KEPT, tmp_path / "runs")
    labels = table(tmp_path, "scores", "configuration")
    assert len(labels) >= 3 and set(labels) <= {*dopamine.AGENTS, *finals.published()}


def test_the_readme_gives_the_final_scores_of_the_kept_runs(tmp_path):
    shutil.copytree(KEPT, tmp_path / "runs")
    readme = (TESTS.parent / "README.md").read_text(encoding="utf-8").splitlines()
    presets = table(tmp_path, "finals", "configuration")
    assert presets
    for preset, score in zip(presets, table(tmp_path, "finals", "score"), strict=True):
        (line,) = [line for line in readme if line.startswith(f"| `{preset}`")]
        assert f"**{float(score):.1f}**" in line


@pytest.mark.parametrize("preset", ["ppo_lstm_atari", "pqn_atari"])
def test_a_kept_agent_still_plays_breakout(preset):
    folder = KEPT / f"{preset}-Breakout-seed-0"
    before = sorted(folder.rglob("*"))
    cap = {"Runner.eval_max_steps": 1500}  # PQN can go on long after its last point.
    result = tfagents_lite.evaluate(folder, episodes=1, gin_bindings=cap)
    assert result["step"] == 10_000_000
    assert result["mean_return"] > 30  # Random play scores about 2.
    assert sorted(folder.rglob("*")) == before
