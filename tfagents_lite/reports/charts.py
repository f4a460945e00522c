"""Draws a report's rows with Matplotlib, at the size of a paper's column or page."""

import contextlib
import io
import re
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

# Sizes in inches.
_WIDTH = 4.2
_AXIS_WIDTH = 3.3  # About what a figure of `_WIDTH` leaves for its axis.
_PANEL_WIDTH = 1.4
_LINE = 0.17
_LETTER = 0.08

# Okabe and Ito's colours, which colour-blind readers can tell apart, but for their yellow.
_COLOURS = (
    "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #332288 #882255 #999933 #555555"
).split()
# Each time that the colours run out, the dashes change.
_DASHES = ("-", "-.", ":")
_PUBLISHED_DASHES = ("--", (0, (1, 1)), (0, (4, 1, 1, 1, 1, 1)))
_LONGEST_WORD = 44  # Letters. A longer one is broken.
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
    """How the figures show a configuration, or somebody else's agent."""

    text: str
    colour: str
    dashes: str | tuple
    is_published: bool = False


Styles = Mapping[str, Style]


def styles(report: Report) -> dict[str, Style]:
    """Gives each name one style for all figures. A preset's published runs share its colour."""
    found: dict[str, Style] = {}
    ours = list(_by_name(report.tables["scores"]))
    for i, (label, text) in enumerate(zip(ours, _shortened(ours))):
        cycle, place = divmod(i, len(_COLOURS))
        found[label] = Style(text, _COLOURS[place], _DASHES[cycle % len(_DASHES)])
    used = len(found)
    names = [m.name for suite in report.suites for m in suite.members if m.source]
    for name in dict.fromkeys(names + [_dopamines(k) for k, _ in report.published]):
        if preset := found.get(name.rpartition(" (")[0]):
            cycle, colour = 0, preset.colour
        else:
            cycle, place = divmod(used, len(_COLOURS))
            colour = _COLOURS[place]
            used += 1
        dashes = _PUBLISHED_DASHES[cycle % len(_PUBLISHED_DASHES)]
        found[name] = Style(name, colour, dashes, is_published=True)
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
    key = []
    for label in _by_name([r for r in report.tables["curves"] if r["env"] == env]):
        key.append(_sample_line(styles[label]))
        if (label, env) in report.published:
            finer = styles[label]._replace(text=f"{styles[label].text}, in finer steps")
            key.append(_sample_line(finer, lw=1, alpha=0.3))
            key.append(_sample_line(styles[_dopamines(label)], lw=0.8))
    chart, axes = _with_legend(env, key)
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
    """Draws one environment's rows of 'hours', in a smaller unit if the runs were short."""
    longest = max(_column(rows, "hours"))
    units = (("hours", 1), ("minutes", 60), ("seconds", 3600))
    unit, per_hour = next((u for u in units if longest * u[1] >= 2), units[-1])
    rows = [row | {"time": row["hours"] * per_hour} for row in rows]
    chart, axes = _lines(rows[0]["env"], rows, "time", "return", styles)
    axes.set(xlabel=unit, ylabel="training return", xlim=(0, None))
    _fit_ticks(axes, _AXIS_WIDTH)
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
    axes.margins(x=0.02)
    _fit_ticks(axes, _AXIS_WIDTH)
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
    ticks = [_wrapped(styles[name].text, 26) for name in names]
    width = max(_WIDTH, _text_width(ticks) + 0.3 + _PANEL_WIDTH * len(panels))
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
        axes.margins(x=0.08)
        _fit_ticks(axes, (width - _text_width(ticks)) / len(panels) - 0.25)
        _name_rows(axes, ticks)
    chart.supxlabel(_wrapped(f"{unit}, {title}", int(13 * width)), fontsize=9)
    return chart


def improvement(title: str, rows: list[Row], styles: Styles) -> Figure:
    """Draws each pair in the colour of its first configuration."""
    ticks = [
        _wrapped(styles[row["configuration"]].text, 34)
        + "\n"
        + _wrapped(f"vs {styles[row['other']].text}", 34)
        for row in rows
    ]
    chart = _figure(max(_WIDTH, _text_width(ticks) + 1.8), 0.9 + _rows_height(ticks))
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


def _sample_line(style: Style, lw: float = 1.8, alpha: float = 1) -> lines.Line2D:
    """Returns an entry for a legend."""
    look: dict[str, Any] = {"c": style.colour, "ls": style.dashes}
    return lines.Line2D([], [], label=style.text, lw=lw, alpha=alpha, **look)


def _with_legend(title: str, key: Sequence[lines.Line2D]) -> tuple[Figure, Axes]:
    """The figure grows with its title and its legend, so that the axes keep their size."""
    title = _wrapped(title, 44)
    texts = [_wrapped(str(line.get_label()), 52) for line in key]
    columns = max(1, min(3, 56 // (max(map(len, texts)) + 7)))
    count = -(-sum(text.count("\n") + 1 for text in texts) // columns)
    chart = _figure(_WIDTH, 2.7 + _LINE * (count + title.count("\n")))
    axes = chart.subplots()
    axes.set_title(title, y=1)
    axes.grid()
    legend = chart.legend(
        key,
        ["name"] * len(key),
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
    chart, axes = _with_legend(title, [_sample_line(styles[n]) for n in by_name])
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


def _fit_ticks(axes: Axes, inches: float) -> None:
    """Gives an x axis of about that length as many ticks as leave their labels apart."""
    low, high = axes.get_xlim()
    for count in range(5, 0, -1):
        axes.locator_params("x", nbins=count)
        ticks = [tick for tick in axes.get_xticks() if low <= tick <= high]
        texts = axes.xaxis.get_major_formatter().format_ticks(ticks)
        spacing = np.diff(ticks).min(initial=high - low) / (high - low) * inches
        if spacing > _text_width(texts) + _LETTER:
            return
    axes.set_xticks([ticks[0], ticks[-1]])


def _text_width(texts: Sequence[str]) -> float:
    return _LETTER * max(len(line) for line in "\n".join(texts).split("\n"))


def _wrapped(text: str, width: int) -> str:
    """Breaks lines between words. A setting that is longer than `width` stays whole."""
    text = labels.printable(text)
    longest = min(max(map(len, text.split(" "))), _LONGEST_WORD)
    return textwrap.fill(text, max(width, longest), break_on_hyphens=False)


def _shortened(names: list[str]) -> list[str]:
    """Turns 'ppo, PPOAgent.gamma=0.9' into 'ppo, gamma=0.9', if the names stay distinct."""
    short = [re.sub(r", \w+Agent\.(?=\w+=)", ", ", name) for name in names]
    return short if len(set(short)) == len(names) else names


def _dopamines(label: str) -> str:
    return f"{label} (Dopamine)"


def _middles(rows: list[Row]) -> list[float]:
    return [(row["from_step"] + row["step"]) / 2 for row in rows]


def _column(rows: list[Row], key: str = "configuration") -> list:
    return [row[key] for row in rows]


def _by_name(rows: list[Row]) -> dict[str, list[Row]]:
    return {name: own for (name,), own in grouped(rows, "configuration").items()}
