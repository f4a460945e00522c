"""A report as one self-contained HTML page."""

import base64
from collections.abc import Iterator, Sequence
from html import escape

from tfagents_lite.reports import figures, output, ranking, scales
from tfagents_lite.reports.figures import Figure
from tfagents_lite.reports.suites import Suite
from tfagents_lite.reports.tables import Report, Row, grouped

START = '<!doctype html>\n<meta name="generator" content="tfagents-lite">'

_HEAD = """
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Training report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 78rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
p, li { color: #555; max-width: 52rem } ul { padding-left: 1.2rem }
nav { display: flex; flex-wrap: wrap; gap: .2rem 1.2rem } a { color: #0072b2 }
.charts { display: grid; gap: 1.5rem; align-items: start; margin: 1rem 0;
          grid-template-columns: repeat(auto-fill, minmax(min(22rem, 100%), 1fr)) }
img { max-width: 100% } img:not(.wide) { width: 100% }
.wide { grid-column: 1 / -1 } .narrow { display: none }
@media (max-width: 48rem) { .wide { display: none } .narrow { display: block } }
.table { max-height: 32rem; overflow: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; border-bottom: 1px solid #ddd; text-align: right;
         overflow-wrap: normal }
td { white-space: nowrap } .text { text-align: left; white-space: normal }
td.name { overflow-wrap: anywhere; min-width: 10rem }
th { position: sticky; top: 0; background: #f3f3f3 }
td[colspan] { font-weight: bold; padding-top: .7rem }
@media (max-width: 48rem) { th, td { padding: .25rem .3rem } }
</style>
<h1>Training report</h1>
"""
_METHODS = {
    "left_out": "These runs are in no curve or score.",
    "ranking": (
        "The score is the mean over seeds of the measure, and low and high are its range. A "
        "measure that starts with '-' is better when lower. The lead is over the next row, "
        "and is clear if it exceeds the noise, which is half the width of Welch's 95% "
        "interval. Over all environments, a permutation test judges the lead. Finished "
        "configurations come first, then a tune's trials, whose scores are partly luck, and "
        "then the unfinished. Those with a seed that has no score come last among their kind."
    ),
    "scores": (
        "A run's return is the mean of its last 100 training episodes; low and high are the "
        "range over seeds. Evaluation is the mean of each run's final one. Human-normalised "
        "returns are 0 for random play and 1 for a human tester (scores from DQN Zoo)."
    ),
    "comparison": (
        "Mean training return over each 250,000 steps that a run has completed. The tolerance "
        "is 3 standard deviations of the published runs (with five, about their 95% prediction "
        "interval), or 15% of their mean if that is wider. Expect a correct run to miss about "
        "one point in twenty. Published results: The Dopamine Authors, Apache-2.0."
    ),
    "finals": (
        "The mean over finished seeds of the last evaluation (Atari 100k) or of the last 100 "
        "training episodes, beside each published set of runs. The tolerance is 2 of their "
        "standard deviations, or 15% of their mean if that is wider."
    ),
    "scales": "The environments of each comparison, and the scores that count as 0 and 1.",
    "runs": "The CSV file beside this page has these tables, and the points of the figures.",
}
# A narrow screen shows only the first few.
_RANKING_COLUMNS = """
    rank configuration score verdict lead noise within_noise_of low high runs unfinished
""".split()
_SCORES = {
    "evaluation": "A run's score is its final evaluation.",
    "training": "A run's score is the mean return of its last 100 training episodes.",
}
_BY_ITERATION = "A run's score is its mean training return over its last 250,000 steps."
_SCALES = {
    scales.HUMAN: "On each game, 0 is random play and 1 is a human tester.",
    scales.GIVEN: "On each environment, --score_range gave the returns that are 0 and 1.",
    scales.OBSERVED: (
        "On each environment, 0 is the worst score that one of these runs had at any time, "
        "and 1 is the best final score. So the numbers compare only these configurations."
    ),
}
_OVER_SEVERAL = (
    "The median and the mean are of the environments' means. The IQM is the mean of the "
    "middle half of all runs. The optimality gap is how far a run falls short of 1, so "
    "lower is better."
)
_ON_ONE = "Each dot is a run. The IQM is the mean of the middle half of the runs."
_INTERVALS = "Bars and bands are 95% bootstrap intervals, and a diamond is an estimate that has none."
_CURVES = "A line is the mean over seeds, and a band is their range."
_PUBLISHED = (
    " Dashed lines are Dopamine's published runs, averaged per 250,000 steps. Against them, "
    "the bold line is averaged likewise, and the faint one more finely."
)


def html(report: Report, drawn: Sequence[Figure]) -> str:
    sections = list(_sections(report, drawn))
    links = "".join(
        f'<a href="#s{i}">{escape(title)}</a>' for i, (title, _) in enumerate(sections)
    )
    parts = [START + _HEAD, f"<nav>{links}</nav>"]
    for i, (title, body) in enumerate(sections):
        parts += [f'<section id="s{i}"><h2>{escape(title)}</h2>', *body, "</section>"]
    return "\n".join(parts) + "\n"


def _sections(
    report: Report, drawn: Sequence[Figure]
) -> Iterator[tuple[str, list[str]]]:
    by_section: dict[str, list[Figure]] = {}
    for figure in drawn:
        by_section.setdefault(figure.section, []).append(figure)
    if report.notes:
        items = [f"<li>{escape(output.cell(note))}</li>" for note in report.notes]
        yield "Notes", ["<ul>", *items, "</ul>"]
    yield from _tables(report, "left_out", "ranking")
    for suite in report.suites:
        tables = output.aggregates(report, suite), output.improvement(report, suite)
        body = [f"<p>{_method(suite)}</p>", *_images(by_section.pop(suite.name, []))]
        yield output.heading(suite), body + [_table(rows) for rows in tables if rows]
    for title, own in by_section.items():
        method = _CURVES + _PUBLISHED * bool(
            report.published and title == figures.CURVES
        )
        yield title, [f"<p>{method}</p>", *_images(own)]
    yield from _tables(report, "scores", "comparison", "finals", "scales", "runs")


def _method(suite: Suite) -> str:
    scale = [_ON_ONE] if suite.is_raw else [_SCALES[suite.scale], _OVER_SEVERAL]
    score = _BY_ITERATION if suite.by_iteration else _SCORES[suite.kind]
    return " ".join([score, *scale, *[_INTERVALS] * suite.is_drawn])


def _images(drawn: Sequence[Figure]) -> Iterator[str]:
    if not drawn:
        return
    yield '<div class="charts">'
    for figure in drawn:
        svg = base64.b64encode(figure.files["svg"]).decode()
        yield (
            f'<img class="{figure.screen}" alt="{escape(figure.description)}" '
            f'src="data:image/svg+xml;base64,{svg}">'
        )
    yield "</div>"


def _tables(report: Report, *names: str) -> Iterator[tuple[str, list[str]]]:
    for name in names:
        if rows := report.tables[name]:
            table = _ranking(rows) if name == "ranking" else _table(rows)
            yield output.TITLES[name], [f"<p>{_METHODS[name]}</p>", table]


def _ranking(rows: list[Row]) -> str:
    """Names each environment and its measure once, above its rows."""
    used = output.columns(rows)
    columns = {key: used[key] for key in _RANKING_COLUMNS if key in used}
    # A long table scrolls, so the ranking over all environments goes to its top.
    rows = sorted(rows, key=lambda row: row["env"] != ranking.ALL)
    lines = []
    for (env, measure), own in grouped(rows, "env", "measure").items():
        title = escape(output.cell(f"{env}, by {measure}"))
        lines.append(f"<tr><td class=text colspan={len(columns)}>{title}</td></tr>\n")
        lines += [_line("td", columns, row) for row in own]
    return _with_header(columns, lines)


def _table(rows: list[Row]) -> str:
    columns = output.columns(rows)
    return _with_header(columns, [_line("td", columns, row) for row in rows])


def _with_header(columns: dict[str, bool], lines: list[str]) -> str:
    header = _line("th", columns, {key: key.replace("_", " ") for key in columns})
    return f'<div class="table"><table>\n{header}{"".join(lines)}</table></div>'


def _line(tag: str, columns: dict[str, bool], row: Row) -> str:
    cells = []
    for key, is_text in columns.items():
        look = (
            ' class="text name"' if key == "configuration" else " class=text" * is_text
        )
        cells.append(f"<{tag}{look}>{escape(output.cell(row[key]))}</{tag}>")
    return f"<tr>{''.join(cells)}</tr>\n"
