import csv
import errno
import functools
import http.server
import json
import sys
import threading

import pytest
from support import TESTS, run

from tfagents_lite import errors
from tfagents_lite.commands.report import report
from tfagents_lite.config import operative, parsing
from tfagents_lite.experiment.runner import Runner
from tfagents_lite.reports import configs, dopamine, matching
from tfagents_lite.storage import archive


def write_run(folder, returns, game="Boxing", preset="rainbow_atari", more=""):
    """Writes a run whose games last 125,000 steps each."""
    folder.mkdir(parents=True)
    (folder / "config.gin").write_text(
        f"include '{preset}'\nimport never_imported\n"
        f"make_env.env = 'ALE/{game}-v5'\n{more}\n"
    )
    lines = [f"{125_000 * i},{r},125000,1.0\n" for i, r in enumerate(returns, 1)]
    (folder / "episodes.csv").write_text(
        "step,return,length,seconds\n" + "".join(lines)
    )


def made(tmp_path, table, folders=("runs",), **options):
    report([tmp_path / f for f in folders], str(tmp_path / "report.html"), **options)
    with (tmp_path / "report.csv").open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row["table"] == table]


def pick(rows, *keys):
    return [[row[key] for key in keys] for row in rows]


@pytest.fixture
def reference(tmp_path):
    """Rainbow's five runs average 10 and then 20, with a deviation of 2."""
    points = [
        {"Iteration": i, "Value": 10 * (i + 1) + offset + shift, "Agent": agent}
        for agent, shift in (("C51", 500), ("Rainbow", 0))
        for offset in (-2, -2, 0, 2, 2)
        for i in range(3)
    ]
    (tmp_path / "published").mkdir()
    (tmp_path / "published/boxing.json").write_text(json.dumps(points))
    return str(tmp_path / "published")


def test_only_whole_windows_of_a_matching_agent_are_compared(
    tmp_path, reference, capsys
):
    write_run(tmp_path / "runs/a", [10, 20, 12, 14, 99])
    write_run(tmp_path / "runs/b", [10, 20], more="DQNAgent.dueling = True")
    write_run(tmp_path / "runs/c", [10, 20], more="AtariProtocol.noop_frames = 30")
    write_run(tmp_path / "runs/d", [10, 20], game="Pong")
    rows = made(tmp_path, "comparison", reference=reference)
    assert pick(
        rows, "step", "return", "published", "difference", "tolerance", "verdict"
    ) == [
        ["250000", "15.0", "10.0", "5.0", "6.0", "within"],
        ["500000", "13.0", "20.0", "-7.0", "6.0", "below"],
    ]
    printed = capsys.readouterr().out
    for note in (
        "in DQNAgent.dueling.",
        "in AtariProtocol.noop_frames.",
        "Rainbow on Pong",
        "1 of 2",
    ):
        assert note in printed


def test_seeds_are_pooled_and_other_settings_are_not(tmp_path):
    for seed, (boxing, pong) in enumerate([(12.1, -20.7), (36.1, 14.6)]):
        write_run(tmp_path / f"runs/b{seed}", [boxing], more=f"Runner.seed = {seed}")
        write_run(
            tmp_path / f"runs/p{seed}", [pong], "Pong", more=f"Runner.seed = {seed}"
        )
    for gamma in (0.5, 0.9):
        write_run(tmp_path / f"runs/{gamma}", [0], more=f"DQNAgent.gamma = {gamma}")
    assert pick(
        made(tmp_path, "scores", ["runs", "runs/b0"]), "configuration", "runs", "low"
    ) == [
        ["DQNAgent, DQNAgent.gamma=0.5", "1", "0.0"],
        ["DQNAgent, DQNAgent.gamma=0.9", "1", "0.0"],
        ["rainbow_atari", "2", "12.1"],
        ["rainbow_atari", "2", "-20.7"],
    ]
    # Normalised, Boxing's runs score 1 and 3, and Pong's 0 and 1.
    rows = made(tmp_path, "aggregates")
    assert pick(rows[:2], "statistic") == [["median of training"], ["IQM of training"]]
    median, iqm = pick(rows[:2], "human_normalized", "low", "high")
    assert list(map(float, median)) == pytest.approx([1.25, 0.5, 2])
    assert float(iqm[0]) == pytest.approx(1)


def test_names_stay_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    name = "=1+<img src=x onerror=alert(1)>$\\frac$\x1b[2J"
    write_run(tmp_path / name, [1, 2], more=f"make_env.env = {name!r}")
    report([name])
    page = (tmp_path / "report.html").read_text()
    assert "<img src=x" not in page and "&lt;img src=x" in page
    assert "http" not in page and "\x1b" not in capsys.readouterr().out
    rows = csv.DictReader((tmp_path / "report.csv").read_text().splitlines())
    assert [[r["run"], r["env"]] for r in rows if r["run"]] == [["'" + name] * 2]


def test_logs_as_they_are_found(tmp_path):
    write_run(tmp_path / "runs/a", [1, 2])
    write_run(tmp_path / "runs/just_started", [], game="Pong")
    clean, log = made(tmp_path, "runs"), tmp_path / "runs/a/episodes.csv"
    assert pick(clean, "return", "unfinished") == [["1.5", "1"], ["", "1"]]
    text = log.read_text()
    for changed in (
        "\ufeff" + text.replace("\n", "\r\n\r\n"),
        text.strip(),
        text + "375000,9",
    ):
        log.write_text(changed)
        assert made(tmp_path, "runs") == clean
    log.write_text(text + "375000,oops,1,1\n")
    (bad,) = made(tmp_path, "left_out")
    assert "episodes.csv, line 4: return is 'oops'" in bad["reason"]


def test_mistakes_are_named_and_nothing_else_is_overwritten(tmp_path, reference):
    write_run(tmp_path / "runs/a", [1, 2])
    with pytest.raises(errors.UserError, match="holds no run"):
        made(tmp_path, "runs", ["published"])
    with pytest.raises(
        errors.UserError, match="episodes.csv exists, and is not a report"
    ):
        report([tmp_path / "runs"], str(tmp_path / "runs/a/episodes.html"))
    with pytest.raises(errors.UserError, match="not a folder of Dopamine's JSON"):
        made(tmp_path, "runs", reference=str(tmp_path / "runs"))
    (tmp_path / "published/boxing.json").write_text("<html>")
    with pytest.raises(errors.UserError, match="not one of Dopamine's result files"):
        made(tmp_path, "runs", reference=reference)


def test_a_full_disk_is_named_and_leaves_the_earlier_report(tmp_path, monkeypatch):
    write_run(tmp_path / "runs/a", [1, 2])
    made(tmp_path, "runs")
    before = {path: path.read_bytes() for path in tmp_path.glob("report.*")}
    write_run(tmp_path / "runs/b", [3, 4])
    write = archive.write_atomically

    def fill_at_the_csv(path, content):
        if path.suffix == ".csv":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(archive, "write_atomically", fill_at_the_csv)
    with pytest.raises(errors.UserError, match="Could not write .*No space left"):
        made(tmp_path, "runs")
    assert {p: p.read_bytes() for p in tmp_path.iterdir() if p.name != "runs"} == before


def test_an_address_is_downloaded_once(tmp_path, reference, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_run(tmp_path / "runs/a", [10, 20])
    write_run(tmp_path / "absent", [10, 20], game="Pong")
    handler = functools.partial(
        http.server.SimpleHTTPRequestHandler, directory=reference
    )
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        rows = made(tmp_path, "comparison", ["runs", "absent"], reference=address)
        server.shutdown()
    assert len(rows) == 1 and made(tmp_path, "comparison", reference=address) == rows
    with pytest.raises(errors.UserError, match="Cannot download .*/pong.json"):
        made(tmp_path, "comparison", ["absent"], reference=address)


def test_stored_runs_are_reported_without_tensorflow(tmp_path):
    arguments = ["report", str(TESTS / "fixtures/format_1"), f"--out={tmp_path}/a.html"]
    code = "import sys; from tfagents_lite.commands import cli; cli.main(); assert 'tensorflow' not in sys.modules"
    result = run([sys.executable, "-c", code, *arguments])
    assert result.returncode == 0, result.stderr
    assert all(
        f"\n{name}Agent " in result.stdout
        for name in ("BC", "DQN", "PPO", "SAC", "TD3")
    )


@pytest.mark.parametrize("preset", [*dopamine.AGENTS, "dqn_nature_atari"])
def test_a_real_config_matches_its_own_published_agent(preset, tmp_path):
    with parsing.isolated():
        parsing.parse(preset, "Runner.eval_episodes = 0", {"Runner.steps": 10})
        runner = Runner()
        runner.build()
        runner.close()
        (tmp_path / "config.gin").write_text(operative.config_text())
    nearest, differences = matching.nearest_preset(
        configs.read_settings(tmp_path / "config.gin"), dopamine.AGENTS
    )
    if preset in dopamine.AGENTS:
        assert (nearest, differences) == (preset, [])
    else:
        assert differences
