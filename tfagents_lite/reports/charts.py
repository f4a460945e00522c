"""Draws a report's rows with Matplotlib, at the size of a paper's column or page."""

import contextlib
import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import lines, style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tfagents_lite.reports import dopamine, labels, runs
from tfagents_lite.reports.tables import Report, Row, grouped

CREATOR = "tfagents-lite report"

_WIDTH = 4.2  # Inches, as are the heights.
_LINE = 0.17
# Okabe and Ito's colours, which colour-blind readers can tell apart, but for their yellow.
_COLOURS = (
    "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #332288 #882255 #999933 #555555"
).split()
_DASHES = ("-", "-.", ":")
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # A name may hold a $.
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.alpha": 0.3,
    "legend.frameon": False,
    "svg.fonttype": "none",  # Text stays text, which an editor can change.
    "svg.hashsalt": "same ids every time",
    "pdf.fonttype": 42,  # Some publishers refuse the default, Type 3.
}


class Style(NamedTuple):
    colour: str
    dashes: str
    is_published: bool = False


Styles = Mapping[str, Style]


def styles(report: Report) -> dict[str, Style]:
    """Gives each name one style for all figures. A preset's published runs share its colour."""
    found: dict[str, Style] = {}
    for i, label in enumerate(dict.fromkeys(_column(report.tables["scores"]))):
        cycle, place = divmod(i, len(_COLOURS))
        found[label] = Style(_COLOURS[place], _DASHES[cycle % len(_DASHES)])
    used = len(found)
    names = [m.name for suite in report.suites for m in suite.members if m.source]
    for name in dict.fromkeys(names + [_dopamines(k) for k, _ in report.published]):
        ours = found.get(name.rpartition(" (")[0])
        colour = ours.colour if ours else _COLOURS[used % len(_COLOURS)]
        used += not ours
        found[name] = Style(colour, "--", is_published=True)
    return found


def render(draw: Callable[[], Figure], formats: Sequence[str]) -> list[bytes]:
    """Returns the figure as 'svg' or 'pdf' files. The same figure gives the same bytes."""
    files = []
    with _own_settings():
        chart = draw()
        for name in formats:
            date = "Date" if name == "svg" else "CreationDate"
            file = io.BytesIO()
            chart.savefig(file, format=name, metadata={"Creator": CREATOR, date: None})
            files.append(file.getvalue())
    return files


def learning_curve(report: Report, env: str, styles: Styles) -> Figure:
    names = _column([row for row in report.tables["curves"] if row["env"] == env])
    names = list(dict.fromkeys(names))
    names += [
        _dopamines(label) for label, its_env in report.published if its_env == env
    ]
    chart, axes = _with_legend(env, names, styles)
    plot_learning(axes, report, env, styles)
    return chart


def plot_learning(axes: Axes, report: Report, env: str, styles: Styles) -> None:
    """A point stands in the middle of the steps that it averages."""
    end = max(row["step"] for row in report.tables["runs"] if row["env"] == env)
    fine, coarse = (
        _by_name([row for row in report.tables[table] if row["env"] == env])
        for table in ("curves", "comparison")
    )
    for label, rows in fine.items():
        colour = styles[label].colour
        if (published := report.published.get((label, env))) is not None:
            shown = published[:, : -(-end // dopamine.ITERATION_STEPS)]
            edges = np.arange(shown.shape[1] + 1) * dopamine.ITERATION_STEPS
            for run in shown:
                axes.stairs(
                    run, edges, baseline=None, color=colour, alpha=0.6, lw=0.8, ls="--"
                )
        if label in coarse:
            axes.plot(
                _middles(rows), _column(rows, "return"), c=colour, alpha=0.3, lw=1
            )
            rows = coarse[label]
        _line_and_band(axes, _middles(rows), rows, "return", styles[label])
    axes.set(ylabel="training return")
    _step_axis(axes, end)


def column(rows: list[Row], styles: Styles) -> Figure:
    """Draws the rows of 'plots' that are of one log, column and environment."""
    chart, axes = _lines(rows[0]["env"], rows, "step", "value", styles)
    phase = "evaluation" if rows[0]["log"] == runs.EVALUATIONS else "training"
    axes.set(ylabel=_wrapped(f"{rows[0]['column']} ({phase})", 30))
    _step_axis(axes, max(_column(rows, "step")))
    return chart


def hours(rows: list[Row], styles: Styles) -> Figure:
    """Draws one environment's rows of 'hours'."""
    chart, axes = _lines(rows[0]["env"], rows, "hours", "return", styles)
    axes.set(xlabel="hours", ylabel="training return", xlim=(0, None))
    return chart


def aggregate_curve(title: str, unit: str, rows: list[Row], styles: Styles) -> Figure:
    rows = [row | {"middle": x} for row, x in zip(rows, _middles(rows))]
    chart, axes = _lines(title, rows, "middle", "score", styles)
    axes.set(ylabel=_wrapped(unit, 26))
    _step_axis(axes, max(_column(rows, "step")))
    return chart


def profile(
    title: str, unit: str, sign: int, rows: list[Row], styles: Styles
) -> Figure:
    """`sign` is -1 if lower scores are better."""
    chart, axes = _lines(title, rows, "threshold", "fraction", styles)
    axes.set(
        xlabel=_wrapped(f"{unit} (τ)", 50),
        ylabel=f"fraction of runs {'above' if sign > 0 else 'below'} τ",
        ylim=(-0.02, 1.02),
    )
    axes.margins(x=0)
    axes.locator_params("x", nbins=5)
    return chart


def intervals(
    title: str,
    unit: str,
    panels: Mapping[str, list[Row]],
    seeds: Mapping[str, np.ndarray],
    styles: Styles,
) -> Figure:
    """Draws a panel of the rows of 'aggregates' for each statistic.

    Args:
        seeds: Scores to mark one by one, by the name of their configuration.
    """
    names = list(_by_name([row for rows in panels.values() for row in rows]))
    ticks = [_wrapped(name, 26) for name in names]
    width = _WIDTH + 1.2 * (len(panels) - 1)
    chart = _figure(width, 1.0 + _rows_height(ticks))
    grid = {"wspace": 0.08}
    all_axes = chart.subplots(
        1, len(panels), sharey=True, squeeze=False, gridspec_kw=grid
    )[0]
    for axes, (statistic, rows) in zip(all_axes, panels.items()):
        for row in rows:
            name = row["configuration"]
            y = names.index(name)
            _bar(axes, y, row, "score", styles[name])
            if name in seeds:
                ys = np.full(len(seeds[name]), y)
                axes.plot(seeds[name], ys, ".", c=styles[name].colour, ms=4, zorder=2)
        axes.set_title(statistic)
        axes.locator_params("x", nbins=3 if len(panels) > 2 else 4)
        axes.margins(x=0.08)
        _name_rows(axes, ticks)
    chart.supxlabel(_wrapped(f"{unit}, {title}", int(13 * width)), fontsize=9)
    return chart


def improvement(title: str, rows: list[Row], styles: Styles) -> Figure:
    """Draws each pair in the colour of its first configuration."""
    ticks = [
        _wrapped(row["configuration"], 34) + "\n" + _wrapped(f"vs {row['other']}", 34)
        for row in rows
    ]
    chart = _figure(_WIDTH, 0.9 + _rows_height(ticks))
    axes = chart.subplots()
    for y, row in enumerate(rows):
        _bar(axes, y, row, "probability", styles[row["configuration"]])
    axes.axvline(0.5, c="0.4", lw=0.8, ls=":")
    axes.set(xlim=(-0.05, 1.05), xticks=np.arange(5) / 4)
    axes.xaxis.set_major_formatter("{x:g}")
    _name_rows(axes, ticks)
    chart.suptitle(_wrapped(title, 48), fontsize=10)
    chart.supxlabel(
        "probability that a run of the first beats one of the second", size=9
    )
    return chart


@contextlib.contextmanager
def _own_settings() -> Iterator[None]:
    """Sets aside the user's matplotlibrc, which could pass names to LaTeX."""
    with style.context(_SETTINGS, after_reset=True):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            yield


def _figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def _with_legend(
    title: str, names: Sequence[str], styles: Styles
) -> tuple[Figure, Axes]:
    """The figure grows with its title and its legend, so that the axes keep their size."""
    title = _wrapped(title, 44)
    texts = [_wrapped(name, 52) for name in names]
    columns = max(1, min(3, 56 // (max(map(len, texts)) + 7)))
    count = -(-sum(text.count("\n") + 1 for text in texts) // columns)
    chart = _figure(_WIDTH, 2.7 + _LINE * (count + title.count("\n")))
    axes = chart.subplots()
    axes.set_title(title, y=1)
    axes.grid()
    handles = [
        lines.Line2D([], [], c=styles[name].colour, ls=styles[name].dashes, lw=1.8)
        for name in names
    ]
    legend = chart.legend(
        handles,
        ["name"] * len(names),
        loc="outside lower center",
        ncols=columns,
        labelspacing=0.3,
        columnspacing=1.2,
    )
    # Only now, as some versions of Matplotlib drop a label that starts with an underscore.
    for entry, text in zip(legend.get_texts(), texts):
        entry.set_text(text)
    return chart, axes


def _lines(
    title: str, rows: list[Row], x: str, y: str, styles: Styles
) -> tuple[Figure, Axes]:
    by_name = _by_name(rows)
    chart, axes = _with_legend(title, list(by_name), styles)
    for name, own in by_name.items():
        _line_and_band(axes, _column(own, x), own, y, styles[name])
    return chart, axes


def _line_and_band(
    axes: Axes, x: list[float], rows: list[Row], key: str, style: Style
) -> None:
    marker = "o" if len(rows) < 10 else None
    look: dict[str, Any] = {"c": style.colour, "ls": style.dashes, "marker": marker}
    axes.plot(x, _column(rows, key), lw=1.6, ms=4, zorder=3, clip_on=not marker, **look)
    if rows[0]["low"] is not None:
        low, high = _column(rows, "low"), _column(rows, "high")
        axes.fill_between(x, low, high, color=style.colour, alpha=0.18, lw=0)


def _bar(axes: Axes, y: int, row: Row, key: str, style: Style) -> None:
    """Draws an interval and its estimate. An estimate with no interval is a diamond."""
    if row["low"] is None:
        fill = "white" if style.is_published else style.colour
        axes.plot(row[key], y, "D", c=style.colour, mfc=fill, mew=1.4, ms=6, zorder=3)
        return
    width = row["high"] - row["low"]
    (bar,) = axes.barh(y, width, 0.6, row["low"], color=style.colour, alpha=0.6, lw=0)
    bar.sticky_edges.x.clear()
    axes.plot([row[key]] * 2, [y - 0.3, y + 0.3], c="black", lw=1.2, zorder=3)


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def _rows_height(names: Sequence[str]) -> float:
    return len(names) * (0.12 + _LINE * max(name.count("\n") + 1 for name in names))


def _step_axis(axes: Axes, end: int) -> None:
    axes.set(xlabel="agent steps", xlim=(0, max(end, 1)))
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.locator_params("x", nbins=5)


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(labels.printable(text), width, break_on_hyphens=False)


def _dopamines(label: str) -> str:
    return f"{label} (Dopamine)"


def _middles(rows: list[Row]) -> list[float]:
    return [(row["from_step"] + row["step"]) / 2 for row in rows]


def _column(rows: list[Row], key: str = "configuration") -> list:
    return [row[key] for row in rows]


def _by_name(rows: list[Row]) -> dict[str, list[Row]]:
    return {name: own for (name,), own in grouped(rows, "configuration").items()}
