"""Draws one environment's learning curves. Names go in the page, never in the picture."""

import io
from collections.abc import Mapping

import matplotlib
import numpy as np
from matplotlib import figure, ticker
from matplotlib.axes import Axes

from tfagents_lite.reports import dopamine
from tfagents_lite.reports.tables import Report, Row


def colours(report: Report) -> dict[str, str]:
    labels = dict.fromkeys(row["configuration"] for row in report.tables["scores"])
    palette = matplotlib.colormaps["tab10"]
    return {
        label: matplotlib.colors.to_hex(palette(i % 10))
        for i, label in enumerate(labels)
    }


def draw(report: Report, env: str, colour_of: Mapping[str, str]) -> bytes:
    """Returns an SVG."""
    chart = figure.Figure(figsize=(5.2, 3.2), layout="constrained")
    plot(chart.subplots(), report, env, colour_of)
    picture = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "same ids every time"}):
        chart.savefig(picture, format="svg", metadata={"Date": None})
    return picture.getvalue()


def plot(axes: Axes, report: Report, env: str, colour_of: Mapping[str, str]) -> None:
    """A point stands in the middle of the steps that it averages."""
    end = max(row["step"] for row in report.tables["runs"] if row["env"] == env)
    for label, colour in colour_of.items():
        fine = _rows(report, "curves", label, env)
        coarse = _rows(report, "comparison", label, env)
        if (published := report.published.get((label, env))) is not None:
            shown = published[:, : -(-end // dopamine.ITERATION_STEPS)]
            edges = np.arange(shown.shape[1] + 1) * dopamine.ITERATION_STEPS
            for run in shown:
                axes.stairs(
                    run, edges, baseline=None, color=colour, alpha=0.6, lw=0.8, ls="--"
                )
        for rows in filter(None, (fine, coarse)):
            x = [(row["from_step"] + row["step"]) / 2 for row in rows]
            mean = [row["return"] for row in rows]
            low = [row["low"] for row in rows]
            high = [row["high"] for row in rows]
            if rows is fine and coarse:
                axes.plot(x, mean, color=colour, alpha=0.3, lw=1)
                continue
            marker = "o" if len(rows) < 10 else None
            axes.plot(x, mean, color=colour, lw=2, marker=marker, zorder=3)
            axes.fill_between(x, low, high, color=colour, alpha=0.2, lw=0)
    axes.set(xlabel="agent steps", ylabel="training return", xlim=(0, max(end, 1)))
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)


def _rows(report: Report, table: str, label: str, env: str) -> list[Row]:
    rows = report.tables[table]
    return [row for row in rows if row["configuration"] == label and row["env"] == env]
