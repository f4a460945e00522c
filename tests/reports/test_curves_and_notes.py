"""Curves rest on fair samples of episodes, and a note says what a report leaves out."""

import json
import re

import pytest

from tfagents_lite.commands.report import report
from tfagents_lite.reports import dopamine, runs, score_table, tables


def write(
    folder, episodes="", env="A-v0", more="", evaluations="", steps=400, copies=2
):
    """Each episode is 'step,return,env', and each evaluation is 'step,return'."""
    folder.mkdir(parents=True)
    (folder / "config.gin").write_text(
        f"{more}\nRunner.steps = {steps}\nRunner.num_envs = {copies}\n"
        f"make_env.env = {env!r}\n"
    )
    rows = [f"{episode},1,{episode.partition(',')[0]}" for episode in episodes.split()]
    for name, lines in {
        "episodes.csv": ["step,return,env,length,seconds", *rows],
        "evaluations.csv": ["step,mean_return", *evaluations.split()],
    }.items():
        (folder / name).write_text("\n".join(lines) + "\n")


def build(root, reference=None, **options):
    return tables.build(runs.find([root]), reference, **options)


def pick(result, table, *keys, statistic=None):
    rows = [row for row in result.tables[table] if row.get("statistic") == statistic]
    return [tuple(row[key] for key in keys) for row in rows]


def noted(result, words):
    return any(words in note for note in result.notes)


def two_by_two(root, episodes, **options):
    for gamma in (0.1, 0.2):
        for env in ("A-v0", "B-v0"):
            more = f"PPOAgent.gamma = {gamma}"
            write(root / f"{gamma}{env}", episodes, env, more, **options)


def test_episodes_count_from_when_every_copy_has_finished_one(tmp_path):
    two_by_two(tmp_path, "10,-99,0 20,99,0 200,1,0 200,3,1 400,8,1")
    result = build(tmp_path)
    # At step 400, copy 0 still counts with its 1, beside the 8 of copy 1.
    assert set(pick(result, "curves", "step", "return")) == {(200, 2), (400, 4.5)}
    assert set(pick(result, "hours", "return")) == {(2,), (4.5,)}
    assert set(pick(result, "runs", "return")) == {(4,)}
    assert set(pick(result, "scales", "zero", "one")) == {(2, 4)}
    curve = pick(result, "aggregate_curves", "step", statistic="IQM of training")
    assert min(curve) == (200,)
    assert noted(result, "which is by step 200.")


def test_copies_that_restart_together_make_no_waves(tmp_path):
    # In each round, copy 0 fails early and scores 0, and the other three score 8.
    rounds = [f"{t - 150},0,0 {t},8,1 {t},8,2 {t},8,3" for t in (200, 400)]
    two_by_two(tmp_path, " ".join(rounds), copies=4, evaluations="400,7")
    result = build(tmp_path)
    # The episodes that ended in each window would alone give 8, 0 and 8.
    assert set(pick(result, "curves", "step", "return")) == {
        (200, 6),
        (250, 6),
        (400, 6),
    }
    assert set(pick(result, "hours", "return")) == {(6,)}
    assert set(pick(result, "scales", "measure", "zero")) == {
        ("mean_return", 6),
        ("training return", 6),
    }


def test_the_final_return_counts_every_copy_when_there_are_over_100(tmp_path):
    # Half of the copies failed at step 300, and the last 100 episodes all reached the limit.
    first = [f"200,5,{copy}" for copy in range(200)]
    last = [f"300,0,{c}" if c < 100 else f"400,8,{c}" for c in range(200)]
    write(tmp_path / "a", " ".join(first + last), copies=200)
    assert pick(build(tmp_path), "runs", "return") == [(4,)]


def test_every_seed_is_in_every_point_of_a_curve(tmp_path):
    for seed, episodes in enumerate(
        ["100,1,0 200,1,0 300,3,0 400,1,0", "200,9,0 400,7,0"]
    ):
        write(tmp_path / str(seed), episodes, more=f"Runner.seed = {seed}", copies=1)
    result = build(tmp_path)
    # The seed with short episodes would alone give 1 at step 100, and 3 at step 300.
    assert pick(result, "curves", "step", "return") == [(200, 5), (300, 6), (400, 4)]
    assert pick(result, "hours", "return") == [(5,), (6,), (4,)]


@pytest.mark.parametrize(("steps", "last"), [(400, 5), (1000, 1)])
def test_against_time_only_a_finished_seed_keeps_its_last_mean(tmp_path, steps, last):
    for seed, (score, seconds) in enumerate([(9, 10), (1, 40)]):
        folder = tmp_path / str(seed)
        write(folder, more=f"Runner.seed = {seed}", steps=steps, copies=1)
        (folder / "episodes.csv").write_text(
            f"step,return,length,seconds\n200,{score},200,5\n400,{score},200,{seconds}\n"
        )
    assert pick(build(tmp_path), "hours", "return")[-1] == (last,)


def test_a_run_has_no_return_while_a_copy_is_in_its_first_episode(tmp_path):
    write(tmp_path / "short", "10,9,0 400,9,1", copies=3)
    result = build(tmp_path)
    assert pick(result, "runs", "return") == [(None,)] and not result.tables["curves"]
    assert noted(result, f"no training return or curve for {tmp_path / 'short'},")


def test_a_log_that_names_no_copies_keeps_all_its_episodes(tmp_path):
    write(tmp_path / "a")
    (tmp_path / "a/episodes.csv").write_text("step,return,length\n10,1,5\n400,3,195\n")
    assert pick(build(tmp_path), "runs", "return") == [(2,)]


@pytest.mark.parametrize(
    ("episodes", "expected"),
    [
        ("250000,5,1 100,1,0 260000,9,0", [(250_000, 3)]),  # The early episode counts.
        ("100,1,0 200,5,1", []),
    ],
)
def test_dopamines_windows_count_every_episode_and_start_at_a_stated_step(
    tmp_path, episodes, expected
):
    more = "include 'c51_atari'"
    write(tmp_path / "a", episodes, "ALE/Pong-v5", more, steps=10**6, copies=1)
    points = [{"Iteration": 0, "Value": 1, "Agent": "C51"}] * 2
    (tmp_path / "pong.json").write_text(json.dumps(points))
    result = build(tmp_path, dopamine.Reference(str(tmp_path)))
    assert pick(result, "comparison", "step", "return") == expected
    assert noted(result, "published point, which is at step 250,000.") == (not expected)


@pytest.mark.parametrize("steps", [380, 1000])  # It has finished, or it has not.
def test_the_steps_after_the_last_whole_window_join_it(tmp_path, steps):
    episodes = "100,0,0 372,9,0 376,9,0 381,-6,0"
    two_by_two(tmp_path, episodes, steps=steps, copies=1)
    result = build(tmp_path)
    assert pick(result, "curves", "from_step", "step", "return")[-1] == (370, 381, 4)
    assert set(pick(result, "scales", "zero", "one")) == {(0, 3)}
    keys = ("from_step", "step", "score")
    curve = pick(result, "aggregate_curves", *keys, statistic="IQM of training")
    assert curve[-1] == (370, 381, pytest.approx(4 / 3))


def evaluated(root, first, second):
    for env in ("A-v0", "B-v0"):
        for seed, evaluations in enumerate((first, second)):
            more = f"Runner.seed = {seed}"
            write(root / f"{env}{seed}", "400,0,0", env, more, evaluations, copies=8)
    return build(root, score_ranges=["0:1"], plotted=["mean_return"])


def test_evaluations_that_were_due_together_are_one_point(tmp_path):
    result = evaluated(tmp_path, "200,1 400,5", "100,0 207,3 404,7")
    curve = pick(
        result, "aggregate_curves", "step", "score", statistic="IQM of evaluation"
    )
    assert curve == [(200, 2), (400, 6)] and not noted(result, "no evaluation curve")
    assert pick(result, "plots", "runs", "value")[:3] == [(1, 0), (2, 2), (2, 6)]


def test_a_note_says_why_there_is_no_evaluation_curve(tmp_path):
    result = evaluated(tmp_path, "200,1 400,5", "208,3 400,7")
    assert not pick(result, "aggregate_curves", statistic="IQM of evaluation")
    assert noted(result, "There is no evaluation curve of")


def test_other_peoples_ids_need_no_module_and_the_unmatched_are_named(tmp_path):
    write(tmp_path / "a", "400,1,0", "my.ferry:Ferry-v0", copies=1)
    (tmp_path / "x.csv").write_text("env,score\nFerry-v0,1\nFerry-v0,2\nFerry-v1,3\n")
    result = build(tmp_path, others=[str(tmp_path / "x.csv")])
    assert [member.name for member in result.suites[0].members][1:] == ["x.csv"]
    assert noted(
        result, "on Ferry-v1 are left out, because yours are on my.ferry:Ferry-v0."
    )
    assert score_table.key("cheetah:run") != score_table.key("walker:run")


@pytest.mark.parametrize("env", [None, "A-v0"])
def test_a_run_from_a_table_alone_is_told_how_to_get_a_score(tmp_path, env):
    more = "include 'iql'\nIQLAgent.dataset = 'a.csv'\nColumns.action = ['valve']"
    write(tmp_path / "preset=iql/seed-0", env=env, more=more, copies=1)
    result = build(tmp_path)
    assert noted(result, "`tfagents-lite estimate`") == (env is None)
    assert not noted(result, "depart")


def test_a_saved_plot_says_which_log_it_is_from(tmp_path):
    write(tmp_path / "a", evaluations="400,1")
    (tmp_path / "a/metrics.csv").write_text("step,mean_return\n400,1\n")
    out = str(tmp_path / "r.html")
    report([tmp_path], out, plot=["mean_return"], figures=str(tmp_path))
    for log, phase in {"metrics": "training", "evaluations": "evaluation"}.items():
        picture = (tmp_path / f"{log}-mean-return-a-v0.svg").read_text()
        assert f"mean_return ({phase})" in picture


def test_the_pages_ranking_starts_with_the_score_and_the_verdict(tmp_path):
    for gamma in (0.1, 0.2):
        more = f"PPOAgent.gamma = {gamma}"
        write(tmp_path / str(gamma), more=more, evaluations=f"400,{gamma}")
    report([tmp_path], str(tmp_path / "r.html"))
    page = (tmp_path / "r.html").read_text().partition("<h2>Ranking")[2]
    headers = re.findall("<th[^>]*>([^<]*)", page)
    assert headers[:4] == ["rank", "configuration", "score", "verdict"]
    assert "A-v0, by mean_return" in page
