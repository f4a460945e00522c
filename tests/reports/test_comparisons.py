"""Configurations are compared on the same environments, and a figure can stand by itself."""

import csv
import itertools
import json
import re
from xml.etree import ElementTree

import pytest

from tfagents_lite import errors
from tfagents_lite.commands import cli
from tfagents_lite.commands.report import report
from tfagents_lite.reports import dopamine, output, runs, tables

BOXING, FREEWAY, PONG = (f"ALE/{game}-v5" for game in ("Boxing", "Freeway", "Pong"))


def write(root, name, env, finals, more="", steps=20, end=None, start=0, first_seed=0):
    """Writes a sweep's runs. Each scores `start` half way, and one of `finals` at its end."""
    end = end or steps
    for seed, final in enumerate(finals, first_seed):
        folder = root / f"preset={name}" / env.replace("/", "_") / f"seed-{seed}"
        folder.mkdir(parents=True)
        own = more if "include" in more else f"Mine.name = {name!r}\n{more}"
        (folder / "config.gin").write_text(
            f"{own}\nRunner.steps = {steps}\nRunner.seed = {seed}\nmake_env.env = {env!r}\n"
        )
        half = end // 2
        (folder / "episodes.csv").write_text(
            f"step,return,length\n{half},{start},{half}\n{end},{final},{half}\n"
        )
        (folder / "evaluations.csv").write_text(
            f"step,mean_return,info/cost\n{half},{start},{start}\n{end},{final},{final}\n"
        )


def build(root, reference=None, **options):
    return tables.build(runs.find([root]), reference, **options)


def pick(result, table, *keys, suite="evaluation", statistic=""):
    """Returns cells of the rows whose suite and statistic start so, with rounded numbers."""
    return [
        tuple(round(row[k], 3) if isinstance(row[k], float) else row[k] for k in keys)
        for row in result.tables[table]
        if row.get("suite", suite).startswith(suite)
        if row.get("statistic", "").startswith(statistic)
    ]


def members(result, kind="evaluation"):
    return [
        (suite.envs, [member.name for member in suite.members])
        for suite in result.suites
        if suite.kind == kind
    ]


def noted(result, words):
    return any(words in note for note in result.notes)


@pytest.fixture
def two_tasks(tmp_path):
    """From the start to the best run, a scores 0.5, 1 and 1, 1; b 0.25, 0.5 and 0.5, 0.75."""
    write(tmp_path, "a", "A-v0", [50, 100])
    write(tmp_path, "b", "A-v0", [25, 50])
    write(tmp_path, "a", "B-v0", [-1, -1], start=-5)
    write(tmp_path, "b", "B-v0", [-3, -2], start=-5)
    return tmp_path


def test_other_environments_run_from_the_worst_score_ever_to_the_best_at_the_end(
    two_tasks,
):
    result = build(two_tasks)
    assert pick(result, "scales", "env", "zero", "one") == [
        ("A-v0", 0, 100),
        ("B-v0", -5, -1),
    ]
    assert pick(result, "aggregates", "statistic", "score", "human_normalized")[:4] == [
        ("median of evaluation", 0.875, None),
        ("IQM of evaluation", 1, None),
        ("mean of evaluation", 0.875, None),
        ("optimality gap of evaluation", 0.125, None),
    ]
    # On A-v0, a has 3 wins and a tie in 4 pairs. Its worst redraw ties there.
    keys = ("configuration", "other", "probability", "low", "high")
    assert pick(result, "improvement", *keys) == [
        ("a", "b", 0.938, 0.75, 1),
        ("b", "a", 0.062, 0, 0.25),
    ]
    profiles = pick(result, "profiles", "threshold", "configuration", "fraction")
    assert [row[1:] for row in profiles if row[0] == 0.5] == [("a", 0.75), ("b", 0.25)]
    assert noted(result, "The intervals are likely too narrow")


def test_an_aggregate_curve_has_the_same_scale_at_each_step(two_tasks):
    result = build(two_tasks)
    keys = ("configuration", "step", "score", "low", "high")
    assert pick(result, "aggregate_curves", *keys, statistic="median")[:2] == [
        ("a", 10, 0, 0, 0),
        ("a", 20, 0.875, 0.75, 1),
    ]
    # It starts when every run has ended a game, and holds that until the next. The best
    # final training score is the mean of both games, which the last one doubles.
    training = pick(
        result, "aggregate_curves", *keys[:3], suite="training", statistic="median"
    )
    assert training[:11] == [("a", step, 0) for step in range(10, 20)] + [
        ("a", 20, 1.75)
    ]


@pytest.mark.parametrize(("limit", "zero"), [(10, -90), (9, -5)])
def test_training_sets_no_zero_for_evaluations_that_are_cut_shorter(
    tmp_path, limit, zero
):
    for name, env in itertools.product("ab", ("A-v0", "B-v0")):
        write(tmp_path, name, env, [-1], f"Runner.eval_max_steps = {limit}", start=-5)
    for log in tmp_path.rglob("episodes.csv"):
        log.write_text("step,return,length\n10,-90,10\n20,-20,10\n")
    assert pick(build(tmp_path), "scales", "zero") == [(zero,), (zero,)]


def test_given_ranges_replace_those_of_the_runs(two_tasks):
    result = build(two_tasks, score_ranges=["B-v0=-9:-1", "0:200"])
    # a's means are 75 / 200 and 1.
    assert pick(result, "aggregates", "score", statistic="mean")[0] == (0.688,)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["A-v0=5"], "Cannot read"),
        (["A-v0=5:5"], "Cannot read"),
        (["0:inf"], "Cannot read"),
        (["A-v1=0:1"], "Did you mean 'A-v0'"),
        (["A-v0=0:1", "A-v0=0:2"], "two ranges"),
    ],
)
def test_a_bad_range_is_refused(two_tasks, flags, message):
    with pytest.raises(errors.UserError, match=message):
        build(two_tasks, score_ranges=flags)


def test_a_configuration_alone_needs_a_scale_from_outside(two_tasks):
    alone = build(two_tasks / "preset=a")
    assert not alone.suites and noted(alone, "--score_range gives them one")
    assert build(two_tasks / "preset=a", score_ranges=["0:1"]).tables["aggregates"]


def test_a_cost_is_better_when_lower_on_one_environment_and_on_two(tmp_path):
    more = "Runner.best_by = '-info/cost'"
    write(tmp_path, "a", "A-v0", [1, 2, 3, 4, 10], more, start=21)
    write(tmp_path, "b", "A-v0", [11] * 5, more, start=21)
    result = build(tmp_path)
    rows = pick(result, "aggregates", "statistic", "score", "low", "high")
    assert [row[:2] for row in rows[:2]] == [
        ("IQM of evaluation", 3),
        ("mean of evaluation", 4),
    ]
    assert all(low <= score <= high for _, score, low, high in rows)
    assert pick(result, "improvement", "configuration", "probability")[0] == ("a", 1)
    assert ("a", 3, 0.4) in pick(
        result, "profiles", "configuration", "threshold", "fraction"
    )
    assert pick(result, "ranking", "lead", "verdict")[0] == (7, "clear")

    write(tmp_path, "a", "B-v0", [0], more, start=4)
    write(tmp_path, "b", "B-v0", [2], more, start=4)
    result = build(tmp_path)
    assert pick(result, "scales", "zero", "one") == [(21, 1), (4, 0)]
    assert pick(result, "aggregates", "score", statistic="mean") == [(0.925,), (0.5,)]


def test_one_seed_gives_estimates_and_claims_no_more(tmp_path):
    for env in ("A-v0", "B-v0"):
        write(tmp_path, "a", env, [9])
        write(tmp_path, "b", env, [1])
    result = build(tmp_path)
    for table in ("aggregates", "aggregate_curves", "profiles", "improvement"):
        assert set(pick(result, table, "low", "high")) == {(None, None)}
    assert pick(result, "ranking", "verdict") == [("too few seeds",), (None,)] * 3
    assert noted(result, "Some intervals are missing")


def test_runs_that_all_score_alike_are_all_the_best(tmp_path):
    for name in "ab":
        for env in ("A-v0", "B-v0"):
            write(tmp_path, name, env, [0, 0])
    assert pick(build(tmp_path), "aggregates", "score", statistic="IQM") == [(1,), (1,)]


def test_a_ranking_says_which_leads_are_noise(tmp_path, capsys):
    for name, mean in {"a": 9, "b": 4, "c": 2, "d": 1}.items():  # The margin is 2.267.
        write(tmp_path, name, "A-v0", [mean - 1, mean, mean + 1])
    write(tmp_path, "e", "A-v0", [0, 1, 2], end=10)
    assert pick(
        build(tmp_path), "ranking", "lead", "noise", "verdict", "within_noise_of"
    ) == [
        (5, 2.267, "clear", None),
        (2, 2.267, "within noise", "rank 3"),
        (1, 2.267, "within noise", "ranks 2, 4"),
        (None, None, None, "rank 3"),  # The next is unfinished.
        (None, None, None, None),
    ]
    report([tmp_path], str(tmp_path / "report.html"))
    written = [(tmp_path / f"report.{end}").read_text() for end in ("html", "csv")]
    assert all("ranks 2, 4" in text for text in [*written, capsys.readouterr().out])


def test_copies_of_a_seed_are_no_evidence(tmp_path):
    for copy in "wxyz":
        write(tmp_path / copy, "a", "A-v0", [9])
        write(tmp_path / copy, "b", "A-v0", [1])
    assert pick(build(tmp_path), "ranking", "runs", "verdict")[0] == (
        4,
        "too few seeds",
    )


def test_the_terminal_says_what_a_return_is_and_why_it_ranks(two_tasks):
    next(two_tasks.glob("*/A-v0/*/evaluations.csv")).unlink()
    result = build(two_tasks)
    printed = output.summary(result)
    assert "`return` is the mean of a run's last 100 training episodes" in printed
    assert (
        "on A-v0 uses training returns, because a run finished with no eval" in printed
    )
    assert result.suites[0].kind == "training" and noted(
        result, "for want of a final score"
    )


def test_a_lost_game_is_dropped_and_an_ablation_shrinks_nothing(tmp_path):
    envs = [f"ALE/{game}-v5" for game in "Alien Amidar Boxing Hero Pong".split()]
    for name, own in {"whole": envs, "gap": envs[:4], "few": envs[:2]}.items():
        for env in own:
            write(tmp_path, name, env, [1])
    result = build(tmp_path)
    assert members(result) == [
        (envs[:4], ["gap", "whole"]),
        (envs[:2], ["few", "gap", "whole"]),
        (envs, ["whole"]),
    ]
    assert noted(result, "The comparison of gap and whole leaves out ALE/Pong-v5")


def test_other_tasks_and_unfinished_runs_meet_nobody(two_tasks):
    for env in ("A-v0", "B-v0"):
        write(two_tasks, "easy", env, [999], "eval/make_env.kwargs = {'level': 0}")
        write(two_tasks, "a", env, [999], end=10, first_seed=5)
    result = build(two_tasks)
    assert members(result) == [(["A-v0", "B-v0"], ["a", "b"])]
    assert members(result, "training") == [(["A-v0", "B-v0"], ["a", "b", "easy"])]
    assert pick(result, "scales", "one") == [(100,), (-1,)]
    assert noted(result, "2 unfinished run(s) are left out")


def test_a_sweep_names_its_configurations_by_preset(tmp_path):
    for gamma in (0.5, 0.9):
        more = (
            f"include 'dqn_cartpole'\nDQNAgent.gamma = {gamma}\nDQNAgent.batch_size = 8"
        )
        write(tmp_path / str(gamma), "dqn_cartpole", "A-v0", [1], more)
    write(tmp_path, "ppo_cartpole", "A-v0", [1, 2], "include 'ppo_cartpole'")
    (tmp_path / "preset=ppo_cartpole/A-v0/seed-1").rename(tmp_path / "by_hand")
    result = build(tmp_path)
    assert pick(result, "scores", "configuration", "runs") == [
        ("dqn_cartpole, DQNAgent.gamma=0.5", 1),
        ("dqn_cartpole, DQNAgent.gamma=0.9", 1),
        ("ppo_cartpole", 2),
    ]
    assert [note for note in result.notes if "depart" in note] == [
        "The runs of dqn_cartpole depart from that preset in DQNAgent.batch_size."
    ]


def test_a_table_from_python_is_not_named_by_columns_that_it_did_not_have(tmp_path):
    python = "# BCAgent.dataset was a Python object, and must be given again.\n"
    from_gin = "BCAgent.dataset = 'a.csv'\nColumns.action = ['valve']"
    for name, more in {"a": python + "Columns.action = ()", "b": from_gin}.items():
        write(tmp_path, "x", "A-v0", [1], more.replace("BCAgent", "IQLAgent"))
        (tmp_path / "preset=x").rename(tmp_path / name)
    names = [name for (name,) in pick(build(tmp_path), "scores", "configuration")]
    assert len(names) == 2 and all(
        "dataset=" in n and "Columns" not in n for n in names
    )


def atari_100k(root, more="", steps=100_000):
    for env in (BOXING, PONG):
        write(root, "mine", env, [5, 7], f"include 'der_atari100k'\n{more}", steps)


def test_shipped_means_give_only_a_median_and_a_mean_on_the_same_games(tmp_path):
    atari_100k(tmp_path)
    result = build(tmp_path)
    rows = pick(
        result, "aggregates", "configuration", "statistic", "games", "score", "low"
    )
    # Its means are 77.4 on Boxing and 13.7 on Pong: (77.3 / 12 + 34.4 / 35.3) / 2.
    assert [
        row[1:] for row in rows if row[0] == "bbf_atari100k (Schwarzer et al. 2023)"
    ] == [
        ("median of evaluation", 2, 3.708, None),
        ("mean of evaluation", 2, 3.708, None),
    ]
    assert set(pick(result, "profiles", "configuration")) == {("mine",)}
    assert not result.tables["improvement"] and noted(
        result, "Only each game's mean ships"
    )


@pytest.mark.parametrize(
    ("more", "steps"),
    [("AtariProtocol.sticky_action_probability = 0.25", 100_000), ("", 200_000)],
)
def test_shipped_means_need_their_protocol_and_their_steps(tmp_path, more, steps):
    atari_100k(tmp_path, more, steps)
    assert members(build(tmp_path)) == [([BOXING, PONG], ["mine"])]


def test_other_peoples_runs_are_compared_on_the_games_that_they_share(tmp_path):
    for env in (BOXING, FREEWAY, PONG):
        write(tmp_path, "mine", env, [5, 7])
    text = "agent,game,score\nX,boxing,6\nX,boxing,8\nX,pong,0\nX,hero,9\nY,hero,1\n"
    (tmp_path / "theirs.csv").write_text(text)
    result = build(tmp_path, others=[str(tmp_path / "theirs.csv")])
    assert members(result) == [
        ([BOXING, FREEWAY, PONG], ["mine"]),
        ([BOXING, PONG], ["mine", "X (theirs)"]),
    ]
    assert pick(result, "improvement", "probability")[0] == (0.625,)  # (1/4 + 1) / 2.
    assert noted(result, "Y (theirs)") and noted(result, "cannot check")


def test_dopamines_runs_are_cut_off_where_ours_end(tmp_path):
    (tmp_path / "published").mkdir()
    for env, game, returns in ((BOXING, "boxing", 12.1), (FREEWAY, "freeway", 29.6)):
        write(tmp_path, "mine", env, [1, 2], "include 'c51_atari'", 500_000)
        points = [
            {"Iteration": i, "Value": value, "Agent": agent}
            for agent in ("C51", "C51", "IQN", "IQN")
            for i, value in enumerate([0, returns, 999])
        ]
        (tmp_path / f"published/{game}.json").write_text(json.dumps(points))
    result = build(tmp_path, dopamine.Reference(str(tmp_path / "published")))
    options = {"suite": "training on 2 games, with Dopamine", "statistic": "mean"}
    # Ours score 1.5 in that window: (1.4 / 12 + 1.5 / 29.6) / 2. Both games would give half.
    assert pick(result, "aggregates", "configuration", "runs", "score", **options) == [
        ("mine", 4, 0.084),
        ("c51_atari (Dopamine)", 4, 1),
    ]
    options["statistic"] = "IQM"
    curve = pick(result, "aggregate_curves", "step", "score", **options)
    assert curve[-2:] == [(250_000, -0.004), (500_000, 1)]


def test_each_figure_is_saved_with_its_names_as_text_and_in_one_colour(tmp_path):
    names = ["_first", "$x^$ <&>"]
    for score, name in enumerate(names):
        write(tmp_path, name, "A-v0", [score, 5])
    out = [f"--out={tmp_path}/r.html", f"--figures={tmp_path}/paper"]
    cli.main(["report", str(tmp_path), *out])
    pictures = sorted((tmp_path / "paper").glob("*.svg"))
    assert {"curve-a-v0", "profile-evaluation-on-a-v0"} <= {p.stem for p in pictures}
    for path in pictures:
        texts = ElementTree.parse(path).getroot().itertext()
        assert set(names) <= {text.removeprefix("vs ") for text in texts}
        # '$' sorts first, so it has the first colour. It also leads the one pair.
        colours = set(re.findall("#0072b2|#d55e00", path.read_text()))
        assert colours == {"#0072b2"} or "improvement" not in path.name
        assert "#0072b2" in colours
        pdf = path.with_suffix(".pdf").read_bytes()
        assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
    with (tmp_path / "r.csv").open(encoding="utf-8") as file:
        assert {"profiles", "improvement"} <= {
            row["table"] for row in csv.DictReader(file)
        }


def test_figures_replace_only_a_reports_own(tmp_path):
    write(tmp_path, "a", "A-v0", [1])
    options = {"out": str(tmp_path / "r.html"), "figures": str(tmp_path / "paper")}
    report([tmp_path], **options)
    before = {path: path.read_bytes() for path in (tmp_path / "paper").iterdir()}
    report([tmp_path], **options)
    assert {
        path: path.read_bytes() for path in (tmp_path / "paper").iterdir()
    } == before
    (tmp_path / "paper/curve-a-v0.pdf").write_text("Mine.")
    with pytest.raises(errors.UserError, match="is not a report's figure"):
        report([tmp_path], **options)
    assert (tmp_path / "paper/curve-a-v0.pdf").read_text() == "Mine."
