"""Verdicts against the published final scores, and the return against hours."""

import csv

import pytest

from tfagents_lite import presets
from tfagents_lite.commands.report import report
from tfagents_lite.config import operative, parsing
from tfagents_lite.experiment.runner import Runner
from tfagents_lite.reports import configs, finals, games, matching


def write_run(folder, preset, game, steps, returns, evaluations="", more=""):
    """Its games are equally long, and each takes an hour."""
    folder.mkdir(parents=True)
    (folder / "config.gin").write_text(
        f"include '{preset}'\nmake_env.env = 'ALE/{game}-v5'\n{more}\n"
    )
    length = steps // len(returns)
    lines = [f"{length * i},{r},{length},{3600 * i}" for i, r in enumerate(returns, 1)]
    (folder / "episodes.csv").write_text(
        "\n".join(["step,return,length,seconds", *lines, ""])
    )
    (folder / "evaluations.csv").write_text(f"step,mean_return\n{evaluations}")


def table(folder, name, *columns):
    report([folder], str(folder / "report.html"))
    with (folder / "report.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["table"] == name]
    return [[row[column] for column in columns] for row in rows]


@pytest.mark.parametrize(
    ("score", "verdict"), [(327, "below"), (328, "within"), (443, "above")]
)
def test_pqn_is_judged_on_its_last_100_training_games(tmp_path, score, verdict):
    """Published: 384.9 +- 12.4, so 15% is the wider: 327.2 to 442.6."""
    returns = [0] * 100 + [score] * 100
    write_run(tmp_path / "a", "pqn_atari", "Breakout", 10_000_000, returns)
    assert table(tmp_path, "finals", "configuration", "score", "hours", "verdict") == [
        ["pqn_atari", f"{score}.0", "200.0", verdict]
    ]


def test_atari_100k_is_judged_on_the_finished_seeds_last_evaluations(tmp_path, capsys):
    """Published: 9.0 +- 3.1."""
    for seed, rows in enumerate(["9,0\n100000,2\n", "100000,4\n", "50000,99\n"]):
        more = f"Runner.seed = {seed}"
        write_run(
            tmp_path / f"{seed}", "drq_atari100k", "Boxing", 100_000, [-50], rows, more
        )
    assert table(tmp_path, "finals", "runs", "score", "tolerance", "verdict") == [
        ["2", "3.0", "6.2", "within"]
    ]
    out = capsys.readouterr().out
    assert "Agarwal et al. 2021" in out
    assert "an evaluation at its end, so it counts only 2 of the 3 runs." in out


def test_each_published_set_of_runs_gives_a_verdict(tmp_path, capsys):
    write_run(tmp_path / "a", "ppo_lstm_atari", "Breakout", 10_000_000, [90])
    assert table(tmp_path, "finals", "published", "verdict") == [
        ["113.42", "below"],
        ["128.92", "within"],
        ["138.98", "within"],
    ]
    assert "needs a finished run" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("game", "steps", "more", "note"),
    [
        ("Boxing", 1_000, "", "needs a finished run of 100,000 steps"),
        ("Boxing", 200_000, "Runner.steps = 200_000", "needs a finished run"),
        ("Enduro", 100_000, "", "No published final score of spr_atari100k"),
        ("Boxing", 100_000, "DQNAgent.epsilon_eval = 0.5", "DQNAgent"),
        ("Boxing", 100_000, "SelfPrediction.steps = 1", "DQNAgent"),
    ],
)
def test_another_run_gets_no_verdict(tmp_path, capsys, game, steps, more, note):
    write_run(
        tmp_path / "a", "spr_atari100k", game, steps, [1] * 10, f"{steps},9\n", more
    )
    assert table(tmp_path, "finals") == []
    assert note in capsys.readouterr().out


@pytest.mark.parametrize("preset", finals.published())
def test_the_config_that_a_run_saves_is_recognised(preset, tmp_path):
    with parsing.isolated():
        parsing.parse(preset, ["Runner.eval_episodes = 0"], {})
        runner = Runner()
        runner.build()
        saved = configs.read_settings(tmp_path, operative.config_text())
        runner.close()
    assert matching.nearest_preset(saved, finals.published(), True) == (preset, [])


def test_the_table_names_only_real_presets_and_games():
    assert finals.published().keys() <= presets.summaries().keys()
    for preset, rows in finals.published().items():
        names = {row["game"] for row in rows}
        assert names <= games.RANDOM_AND_HUMAN.keys()
        assert len(names) == 26 or not preset.endswith("100k")


def test_returns_are_averaged_over_windows_of_time(tmp_path):
    write_run(tmp_path / "a", "dqn_atari", "Pong", 4, [1, 5])
    write_run(tmp_path / "b", "dqn_atari", "Pong", 4, [3], more="Runner.seed = 1")
    # There are 40 windows in the 2 hours.
    assert table(tmp_path, "hours", "hours", "runs", "return", "low", "high") == [
        ["0.975", "2", "2.0", "1.0", "3.0"],
        ["1.975", "1", "5.0", "5.0", "5.0"],
    ]
    assert "against time on ALE/Pong-v5" in (tmp_path / "report.html").read_text()


def test_a_run_that_a_callback_ended_early_gets_no_verdict(tmp_path):
    write_run(tmp_path / "a", "pqn_atari", "Breakout", 5_000_000, [400] * 100)
    (tmp_path / "a/run.json").write_text('{"starts": [], "ended_by_callback": true}')
    assert table(tmp_path, "finals", "verdict") == []


def test_parallel_is_no_difference_from_a_preset_but_its_environments_alone_are(
    tmp_path,
):
    def differences(more):
        text = f"include 'spr_atari100k.gin'\n{more}\n"
        settings = configs.read_settings(tmp_path, text)
        return matching.nearest_preset(settings, ["spr_atari100k"])[1]

    assert differences("include 'parallel.gin'") == []
    assert differences("Runner.num_envs = 16") == ["Runner.num_envs"]
