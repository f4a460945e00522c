"""Lists a report's figures. The page shows them, and --figures saves each by itself."""

import collections
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tfagents_lite.reports import charts, measures
from tfagents_lite.reports.suites import Suite
from tfagents_lite.reports.tables import Report, Row, grouped

CURVES = "Learning curves"
HOURS = "Return against time"
WIDE = "wide"
NARROW = "narrow"

_MOST_PAIRS = 15


class Figure(NamedTuple):
    """A finished figure.

    Attributes:
        section: The heading that it stands under on the page, or its suite's name.
        name: Of its files, without the ending.
        screen: `WIDE` or `NARROW`, if the page shows it only on such a screen.
        files: Its content by format.
    """

    section: str
    name: str
    description: str
    screen: str
    files: dict[str, bytes]


class _Plan(NamedTuple):
    section: str
    name: str
    description: str
    draw: Callable[[], charts.Figure]
    screen: str = ""


def draw(report: Report, formats: Sequence[str]) -> list[Figure]:
    styles = charts.styles(report)
    plans = [plan for s in report.suites for plan in _of_suite(report, s, styles)]
    figures = []
    seen: collections.Counter[str] = collections.Counter()
    for plan in [*plans, *_of_environments(report, styles)]:
        name = stem = re.sub(r"[^a-z0-9]+", "-", plan.name.lower())[:120].strip("-")
        while seen[name]:
            seen[stem] += 1
            name = f"{stem}-{seen[stem]}"
        seen[name] += 1
        files = dict(zip(formats, charts.render(plan.draw, formats)))
        figures.append(Figure(plan.section, name, plan.description, plan.screen, files))
    return figures


def unit(suite: Suite) -> str:
    """Returns what a suite's scores are."""
    if not suite.is_raw:
        return f"{suite.scale} score"
    measure = suite.arenas[0].measure
    return (
        "return"
        if measure in (measures.RETURN, measures.TRAINING)
        else measure.lstrip("-")
    )


def pairs(report: Report, suite: Suite, only_next: bool = False) -> list[Row]:
    """Returns a row of 'improvement' for each pair, with the higher IQM first.

    Args:
        only_next: Whether to pair each one only with the next best that it has a row with.
    """
    iqms = {
        row["configuration"]: suite.sign * row["score"]
        for row in _rows(report, "aggregates", suite)
        if row["statistic"].startswith("IQM")
    }
    place = {name: i for i, name in enumerate(sorted(iqms, key=lambda n: -iqms[n]))}
    rows = sorted(
        (
            row
            for row in _rows(report, "improvement", suite)
            if place[row["configuration"]] < place[row["other"]]
        ),
        key=lambda row: (place[row["configuration"]], place[row["other"]]),
    )
    if only_next or len(rows) > _MOST_PAIRS:
        nearest = [own[0] for own in grouped(rows, "configuration").values()]
        nearest += [own[-1] for own in grouped(rows, "other").values()]
        kept = set(map(id, nearest))
        return [row for row in rows if id(row) in kept]
    return rows


def _of_suite(report: Report, suite: Suite, styles: charts.Styles) -> Iterator[_Plan]:
    if not suite.is_drawn:
        return
    title, scale = suite.name, unit(suite)

    def plan(name: str, chart: Callable, *arguments: object, screen: str = "") -> _Plan:
        drawing = functools.partial(chart, title, *arguments, styles)
        return _Plan(title, f"{name} {title}", f"{name}: {title}", drawing, screen)

    panels = _by_statistic(_rows(report, "aggregates", suite))
    seeds = {
        member.name: suite.sign * member.scores[suite.arenas[0]]
        for member in suite.members
        if suite.is_raw
    }
    yield plan("Intervals", charts.intervals, scale, panels, seeds, screen=WIDE)
    for name, rows in panels.items():
        yield plan(name, charts.intervals, scale, {name: rows}, seeds, screen=NARROW)
    for name, rows in _by_statistic(_rows(report, "aggregate_curves", suite)).items():
        yield plan(f"{name} curve", charts.aggregate_curve, f"{name} {scale}", rows)
    yield plan(
        "Profile", charts.profile, scale, suite.sign, _rows(report, "profiles", suite)
    )
    if rows := pairs(report, suite):
        yield plan("Improvement", charts.improvement, rows)


def _of_environments(report: Report, styles: charts.Styles) -> Iterator[_Plan]:
    for env in sorted({row["env"] for row in report.tables["curves"]}):
        drawing = functools.partial(charts.learning_curve, report, env, styles)
        description = f"Training return against steps on {env}"
        yield _Plan(CURVES, f"curve {env}", description, drawing)
    for (env,), rows in sorted(grouped(report.tables["hours"], "env").items()):
        description = f"Training return against time on {env}"
        drawing = functools.partial(charts.hours, rows, styles)
        yield _Plan(HOURS, f"hours {env}", description, drawing)
    for (column, log), own in grouped(report.tables["plots"], "column", "log").items():
        section = f"{column} in {log}"
        for (env,), rows in sorted(grouped(own, "env").items()):
            name = f"{log.removesuffix('.csv')} {column} {env}"
            drawing = functools.partial(charts.column, rows, styles)
            yield _Plan(section, name, f"{section} against steps on {env}", drawing)


def _rows(report: Report, table: str, suite: Suite) -> list[Row]:
    return [row for row in report.tables[table] if row["suite"] == suite.name]


def _by_statistic(rows: list[Row]) -> dict[str, list[Row]]:
    groups = grouped(rows, "statistic")
    return {name.rpartition(" of ")[0]: own for (name,), own in groups.items()}
