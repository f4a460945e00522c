"""A saved figure can be read by itself: its labels are whole, apart and all there."""

import itertools
import json

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from tfagents_lite.reports import charts, dopamine, figures, runs, tables

LONG_SETTING = "entropy_coefficient=0.0001"


def write(folder, more, score, env="A-v0", steps=20, seconds=10):
    folder.mkdir(parents=True)
    (folder / "config.gin").write_text(
        f"{more}\nRunner.steps = {steps}\nmake_env.env = {env!r}\n"
    )
    (folder / "episodes.csv").write_text(
        f"step,return,length,seconds\n{steps},{score},{steps},{seconds}\n"
    )


def sweep(root, scores):
    """Writes two configurations with long names, each with a seed for each score."""
    for weight, (seed, score) in itertools.product((1e-4, 3e-4), enumerate(scores)):
        more = (
            f"include 'ppo'\nPPOAgent.entropy_coefficient = {weight}\n"
            f"Runner.seed = {seed}"
        )
        write(root / f"{weight}-{seed}", more, score)


@pytest.fixture
def draw(tmp_path, monkeypatch):
    """Gives a function that lays out the figures of the runs, by the start of their names."""

    def lay_out(drawing, formats):
        with charts._own_settings():
            chart = drawing()
            FigureCanvasAgg(chart).draw()
        return [chart]

    def by_name(reference=None):
        drawn = figures.draw(tables.build(runs.find([tmp_path]), reference), ["chart"])
        return {one.name.partition("-")[0]: one.files["chart"] for one in drawn}

    monkeypatch.setattr(charts, "render", lay_out)
    return by_name


def legend(chart):
    return [text.get_text() for text in chart.legends[0].get_texts()]


@pytest.mark.parametrize("scores", [(-121_000, -106_000), (0.00011, 0.00019), (0, 500)])
def test_the_numbers_on_an_axis_do_not_overlap(tmp_path, draw, scores):
    sweep(tmp_path, scores)
    for name, chart in draw().items():
        for axes in chart.axes:
            low, high = axes.get_xlim()
            boxes = [
                label.get_window_extent()
                for label in axes.get_xticklabels()
                if low <= label.get_position()[0] <= high
            ]
            assert len(boxes) >= 2, name
            assert all(a.x1 < b.x0 for a, b in itertools.pairwise(boxes)), name


@pytest.mark.parametrize(
    ("seconds", "unit"),
    [(40, "seconds"), (2400, "minutes"), (144_000, "hours")],
)
def test_time_has_a_unit_that_suits_the_runs(tmp_path, draw, seconds, unit):
    write(tmp_path / "a", "", 1, seconds=seconds)
    (axes,) = draw()["hours"].axes
    assert axes.get_xlabel() == unit
    assert axes.lines[0].get_xdata() == pytest.approx([39.5])  # The last of 40 windows.


def test_a_setting_is_shown_whole_and_without_its_agent(tmp_path, draw):
    sweep(tmp_path, (1, 2))
    drawn = draw()
    assert legend(drawn["curve"])[0] == f"PPOAgent, {LONG_SETTING}"
    for name in ("intervals", "improvement"):
        assert LONG_SETTING in drawn[name].axes[0].get_yticklabels()[0].get_text()


def test_names_stay_long_if_the_short_ones_would_be_equal():
    names = ["mine, AAgent.gamma=1", "mine, BAgent.gamma=1"]
    assert charts._shortened(names) == names


def test_the_legend_names_all_three_lines_beside_dopamines_runs(tmp_path, draw):
    write(tmp_path / "a", "include 'c51_atari'", 1, "ALE/Pong-v5", steps=250_000)
    points = [{"Iteration": 0, "Value": 1, "Agent": "C51"}] * 2
    (tmp_path / "pong.json").write_text(json.dumps(points))
    assert legend(draw(dopamine.Reference(str(tmp_path)))["curve"]) == [
        "c51_atari",
        "c51_atari, in finer steps",
        "c51_atari (Dopamine)",
    ]


def test_other_peoples_agents_differ_in_their_dashes_when_the_colours_run_out(tmp_path):
    write(tmp_path / "a", "", 1)
    rows = [f"agent{i},A-v0,{score}\n" for i in range(15) for score in (1, 2)]
    (tmp_path / "x.csv").write_text("agent,env,score\n" + "".join(rows))
    result = tables.build(runs.find([tmp_path]), None, others=[str(tmp_path / "x.csv")])
    looks = {(style.colour, style.dashes) for style in charts.styles(result).values()}
    assert len(looks) == 16


def test_a_profiles_first_and_last_drop_are_clear_of_the_frame(tmp_path, draw):
    sweep(tmp_path, (1, 2))
    (axes,) = draw()["profile"].axes
    thresholds, (low, high) = axes.lines[0].get_xdata(), axes.get_xlim()
    assert low < min(thresholds) and max(thresholds) < high
