"""A report as CSV and as text, and the cells that the page shares. Names stay text in each."""

import csv
import io
import textwrap
from typing import Any

from tfagents_lite.reports import figures, labels
from tfagents_lite.reports.suites import Suite
from tfagents_lite.reports.tables import Report, Row, grouped

_CSV_COLUMNS = """
    table configuration env run seed statistic games runs unfinished from_step step return
    low high human_normalized evaluation published published_low published_high difference
    tolerance verdict reason rank measure score log column value hours
    published_deviation published_runs source
    suite threshold fraction other probability lead noise within_noise_of scale zero one
""".split()
CSV_START = ",".join(_CSV_COLUMNS[:3])
TITLES = {
    "left_out": "Left out",
    "ranking": "Ranking",
    "scores": "Final scores",
    "comparison": "Against Dopamine's published runs",
    "finals": "Against published final scores",
    "scales": "Scales",
    "runs": "Runs",
}
_LATEST_POINT = "configuration env step return published tolerance verdict".split()
_ON_SCORES = (
    "`return` is the mean of a run's last 100 training episodes, exploration included, and "
    "`evaluation` is the mean return of its final evaluation. Both are averaged over the "
    "seeds. `low` and `high` are the range of `return`."
)
_ON_RANKING = (
    "`lead` is how far a row is ahead of the next. `verdict` says whether the lead is clear "
    "of the noise between seeds, by a test at the 5% level."
)


def spreadsheet(report: Report) -> str:
    """Returns all tables as one, with a first column that says which a row is from."""
    text = io.StringIO()
    writer = csv.DictWriter(text, _CSV_COLUMNS)
    writer.writeheader()
    for name, rows in report.tables.items():
        for row in rows:
            writer.writerow({"table": name} | {k: _no_formula(row[k]) for k in row})
    return text.getvalue()


def summary(report: Report) -> str:
    """Returns the scores, the verdicts, the ranking, the aggregates and the notes."""
    latest = []
    for rows in grouped(report.tables["comparison"], "configuration", "env").values():
        within = sum(row["verdict"] == "within" for row in rows)
        shown = {key: rows[-1][key] for key in _LATEST_POINT}
        latest.append(shown | {"points_within": f"{within} of {len(rows)}"})
    all_rows = report.tables | {"comparison": latest}
    footnotes = {"scores": _ON_SCORES, "ranking": _ON_RANKING}
    parts = [
        f"{TITLES[name]}:\n{_text_table(all_rows[name])}\n"
        f"{textwrap.fill(footnotes.get(name, ''), 100)}".rstrip()
        for name in ("scores", "comparison", "finals", "ranking")
        if all_rows[name]
    ]
    for suite in report.suites:
        rows = aggregates(report, suite)
        has_intervals = any("[" in row["mean"] for row in rows)
        title = f"{heading(suite)} ({figures.unit(suite)}"
        title += ", with 95% intervals):" if has_intervals else "):"
        parts.append(f"{cell(title)}\n{_text_table(rows)}")
        pairs = improvement(report, suite, only_next=True)
        if pairs and suite.kind == report.suites[0].kind:
            parts.append(f"Probability of improvement:\n{_text_table(pairs)}")
    left_out = [
        f"Left out {row['run']}: {row['reason']}" for row in report.tables["left_out"]
    ]
    return "\n\n".join([*parts, *map(cell, report.notes + left_out)])


def heading(suite: Suite) -> str:
    return suite.name[0].upper() + suite.name[1:]


def aggregates(report: Report, suite: Suite) -> list[Row]:
    """Returns a row for each configuration, with a column for each statistic."""
    rows = [row for row in report.tables["aggregates"] if row["suite"] == suite.name]
    blank = dict.fromkeys(row["statistic"].rpartition(" of ")[0] for row in rows)
    return [
        {"configuration": name, "runs": own[0]["runs"], **blank}
        | {"unfinished": own[0]["unfinished"] or None}
        | {r["statistic"].rpartition(" of ")[0]: _estimate(r, "score") for r in own}
        for (name,), own in grouped(rows, "configuration").items()
    ]


def improvement(report: Report, suite: Suite, only_next: bool = False) -> list[Row]:
    return [
        {
            "X": row["configuration"],
            "Y": row["other"],
            "P(X beats Y)": _estimate(row, "probability"),
        }
        for row in figures.pairs(report, suite, only_next)
    ]


def columns(rows: list[Row]) -> dict[str, bool]:
    """Returns the columns that hold anything, and whether that is text."""
    used = [key for key in rows[0] if any(row[key] is not None for row in rows)]
    return {key: any(isinstance(row[key], str) for row in rows) for key in used}


def cell(value: Any) -> str:
    if isinstance(value, str):
        return labels.printable(value)
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else f"{value:,}"


def _estimate(row: Row, key: str) -> str:
    """Returns a number and its interval, all to the same decimal place."""
    numbers = [x for x in (row[key], row["low"], row["high"]) if x is not None]
    size = max(map(abs, numbers))
    form = ",.0f" if size >= 1000 else ".1f" if size >= 10 else ".3f"
    point, *ends = (format(x, ".3g" if 0 < size < 0.01 else form) for x in numbers)
    return f"{point} [{ends[0]}, {ends[1]}]" if ends else point


def _no_formula(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.lstrip().startswith(tuple("=+-@"))
    return f"'{value}" if is_formula else value


def _text_table(rows: list[Row]) -> str:
    padded = []
    for key, is_text in columns(rows).items():
        cells = [key, *(cell(row[key]) for row in rows)]
        width = max(map(len, cells))
        padded.append([c.ljust(width) if is_text else c.rjust(width) for c in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded))
